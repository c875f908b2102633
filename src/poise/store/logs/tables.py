"""Text files, workbooks, MATLAB files and DataFrames, as tables of the wanted columns."""

import csv
import io
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes
from python_calamine import CalamineError

from poise.arrays import Indices, Mask
from poise.errors import InputError, suggest
from poise.store.logs import cells
from poise.store.logs.columns import (
    HEAD_ROWS,
    Layout,
    Rows,
    applicable,
    choose_layout,
    row_wants,
    signal_wants,
)
from poise.task import Task

MAX_BYTES = 1_000_000_000
MAX_LINE = 100_000  # characters in one of the first lines
BLANKS = r"\s+"
_WORDS = re.compile(r'"[^"]*"|\S+(?: [(\[][^()\[\]]*[)\]])?')  # `Time (s)` is one name
_DATE_AND_CLOCK = rb"(?m)(?<!\S)(\d+[-./]\d+[-./]\d+ \d+:\S+(?: [AP]M)?)"
_MONITOR = rb"(?m)^\d\d:\d\d:\d\d\.\d{3} -> "  # Arduino's serial monitor puts it before each line
_BAD = ["Bad", "BAD", "bad"]  # any other word does as well, but is slower to read


@dataclass(frozen=True)
class Table:
    source: str
    task: Task  # as it applies to this table
    layout: Layout
    columns: Mapping[str, pd.Series]  # by the keys of the layout
    rows: Indices  # the row numbers that an editor or a spreadsheet shows
    garbled: Mask  # rows with the wrong number of cells
    decimal: str | None = None


def read_tables(path: Path, task: Task) -> list[Table]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: it is over {MAX_BYTES:,} bytes. Export a shorter time.")
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _workbook(path, task)
        if path.suffix.lower() == ".mat":
            return [_matlab(path, task)]
        return [_text(path, task)]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Check the path.") from None


def frame_table(frame: pd.DataFrame, task: Task, source: str) -> Table:
    """Return the table of a DataFrame. A named index, or one of times, counts as a last column."""
    if frame.index.name or isinstance(frame.index, pd.DatetimeIndex | pd.TimedeltaIndex):
        name = frame.index.name or "time"
        frame = frame if name in frame else frame.assign(**{str(name): frame.index})
    names = [str(name) if not isinstance(name, int) else "" for name in frame.columns]
    task = applicable(task, names)
    head = [names, *_texts(frame)]
    _, layout = choose_layout([head], task)
    layout.require(source)
    return _table(source, task, layout, frame, 1, task.log.decimal)


def _texts(frame: pd.DataFrame) -> list[list[str]]:
    head = frame.iloc[:HEAD_ROWS].astype(object)
    return [["" if pd.isna(cell) else str(cell) for cell in row] for row in head.to_numpy()]


def _table(
    source: str,
    task: Task,
    layout: Layout,
    data: pd.DataFrame,
    first: int,
    decimal: str | None,
    garbled: Mask | None = None,
) -> Table:
    """Keep the wanted columns, without blank rows or a last row of totals."""
    if garbled is None:
        garbled = np.zeros(len(data), bool)
        data = data.set_axis(range(data.shape[1]), axis=1)
    blank = np.arange(len(data))
    for place in sorted(data, key=lambda place: not pd.api.types.is_numeric_dtype(data[place])):
        blank = blank[cells.empty(data[place].iloc[blank])]
    kept = np.delete(np.arange(len(data)), blank)
    if len(kept) and cells.where(data.iloc[kept[-1]], r"(grand )?(totals?|sum|average):?$").any():
        kept = kept[:-1]
    if not len(kept):
        raise InputError(f"{source}: it has no rows of data. Export the log again.")
    columns = {key: data[places[0]].iloc[kept] for key, places in layout.places.items()}
    columns = {key: column.infer_objects() for key, column in columns.items()}
    return Table(source, task, layout, columns, kept + first, garbled[kept], decimal)


def _decode(path: Path) -> bytes:
    """Return a file as UTF-8, with one kind of line end."""
    encodings = ["utf_8", "utf_16", "cp1252"]
    readings = from_bytes(path.read_bytes(), cp_isolation=encodings, threshold=np.inf)
    text = min(readings, key=lambda text: text.encoding == "cp1252", default=None)
    if text is None or str(text).count("\0", 0, 4000) > 40:
        raise InputError(
            f"{path}: this is not text in UTF-8, UTF-16 or Windows-1252. "
            "Save it as CSV in UTF-8, as .xlsx or as .mat."
        )
    return str(text).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").encode()


def _splits(lines: list[str]) -> Iterator[tuple[str, Rows]]:
    """Yield the lines as each separator would split them. Of equal ones the first is taken."""

    def usual(pattern: str) -> bool:
        return sum(bool(re.search(pattern, line)) for line in lines) > sum(map(bool, lines)) / 2

    for separator in ";\t,|":
        if any(separator in line for line in lines):
            rows = (
                csv.reader([line], delimiter=separator, skipinitialspace=True) for line in lines
            )
            yield separator, [next(row, []) for row in rows]
    # Blanks do not separate if something else does. A comma between digits may be a decimal mark.
    if usual(r"[;|]|\D,|,\D|,\S*,") or (usual("\t") and not usual(r"\s\s")):
        return
    words = [[word.strip('"') for word in _WORDS.findall(line.lstrip("#% "))] for line in lines]
    yield BLANKS, words
    spaced = [re.split(r"\s{2,}|\t", line.strip("#% ")) for line in lines]  # names with blanks
    is_data = [any(map(cells.looks_like_data, row)) for row in words]
    yield BLANKS, [w if data else s for w, s, data in zip(words, spaced, is_data, strict=True)]


def _text(path: Path, task: Task) -> Table:
    content = _decode(path)
    if not content.strip():
        raise InputError(f"{path}: the file is empty. Export the log again.")
    if re.match(_MONITOR, content):
        content = re.sub(_MONITOR, b"", content)
    reader = io.BytesIO(content)
    raw = [line for _ in range(HEAD_ROWS) if (line := reader.readline(MAX_LINE))]
    lines = [line.decode(errors="replace").rstrip("\n") for line in raw]
    task, splits = applicable(task, next(csv.reader(lines[:1]))), list(_splits(lines))
    index, layout = choose_layout([rows for _, rows in splits], task)
    layout.require(str(path))
    separator, rows = splits[index]
    body = content[sum(map(len, raw[: layout.first])) :]
    del content, reader
    widths = sorted(len(row) for row in rows[layout.first :] if any(row)) or [0]
    width = widths[len(widths) // 2]
    if separator == BLANKS and width > len(layout.names):  # one name over a date and its time
        body = re.sub(_DATE_AND_CLOCK, rb'"\1"', body)
    width = max(
        len(layout.names), 0 if separator == BLANKS else _usual_filled(rows[layout.first :])
    )
    if separator != BLANKS and width > len(layout.names) and any(layout.names):
        raise InputError(
            f"{path}: the header has {len(layout.names)} names, but row {layout.first + 1} and "
            f"most others have {width} cells. Name every column, and if the numbers have decimal "
            "commas, separate them by semicolons."
        )
    sample = [cell for row in rows[layout.first :] for cell in row]
    decimal = task.log.decimal or cells.decimal_mark(sample)
    if not decimal and separator == ";" and cells.in_doubt(sample):
        decimal = ","
    # A header of our own, with one column more, catches the rows that have too many cells.
    header = (" " if separator == BLANKS else separator).join(map(str, range(width + 1)))
    used = sorted({0, width - 1, width, *(places[0] for places in layout.places.values())})
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            data = pd.read_csv(
                io.BytesIO(b"%s\n%s" % (header.encode(), body)),
                sep=separator,
                usecols=used,
                index_col=False,
                decimal="," if decimal == "," != separator else ".",
                dtype={str(layout.places[k][0]): str for k in ("log.tag",) if k in layout.places},
                keep_default_na=False,
                na_values=[""]
                if task.log.max_gap or "log.quality" in layout.places
                else ["", *_BAD],
                skip_blank_lines=False,
                skipinitialspace=True,
            ).set_axis(used, axis=1)
    except pd.errors.ParserError as error:
        cause = re.sub(
            r"row (\d+)", lambda m: f"row {int(m[1]) + layout.first}", str(error).strip()
        )
        raise InputError(f"{path}: {cause}. Look for a quote that is never closed.") from None
    garbled = ~cells.empty(data[width])
    if separator == BLANKS:  # an empty cell leaves no trace but a short row
        last = cells.empty(data[width - 1])
        garbled |= last & (2 * last.sum() < len(last))
    return _table(str(path), task, layout, data, layout.first + 1, decimal, garbled)


def _usual_filled(rows: Rows) -> int:
    """Return up to which cell most rows are filled."""
    ends = sorted(max(i + 1 for i, cell in enumerate(row) if cell) for row in rows if any(row))
    return ends[len(ends) // 2] if ends else 0


def _workbook(path: Path, task: Task) -> list[Table]:
    try:
        quietly = warnings.catch_warnings(action="ignore", category=DeprecationWarning)
        with quietly, pd.ExcelFile(path, engine="calamine") as book:
            names = [str(name) for name in book.sheet_names]
            sheets = {
                name: pd.read_excel(book, name, header=None, keep_default_na=False, na_values=[""])
                for name in names
                if name == (task.log.sheet or name)
            }
    except (CalamineError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: this is no workbook ({error}). Save it again.") from None
    if not sheets:
        wanted = task.log.sheet or ""
        raise InputError(f"{path}: there is no sheet '{wanted}'. {suggest(wanted, names)}")
    layouts = {name: choose_layout([_texts(data)], task)[1] for name, data in sheets.items()}
    best = max(layouts, key=lambda name: layouts[name].rank)
    tables = []
    for name, layout in layouts.items():
        if name == best or (not layout.missing and layout.readable > 0):
            source, data = f"{path}, sheet '{name}'", sheets[name].iloc[layout.first :]
            layout.require(source)
            tables.append(_table(source, task, layout, data, layout.first + 1, task.log.decimal))
    return tables


def _matlab(path: Path, task: Task) -> Table:
    from scipy.io import loadmat

    try:
        variables = dict(_vectors("", loadmat(path, simplify_cells=True)))
    except Exception as error:  # a damaged file raises many kinds
        raise InputError(
            f"{path}: this MATLAB file cannot be read ({error}). Save it with save(..., '-v7')."
        ) from None
    if not variables:
        raise InputError(
            f"{path}: it holds no numeric vectors or matrices. Save a table, a timeseries or an "
            "iddata object as plain arrays, or use writetable."
        )
    ends = [name.rpartition(".")[2] for name in variables]
    given = {want.column for want in (signal_wants(task) | row_wants(task)).values()}
    columns = {  # a struct's field goes by its own name, if no other has it
        name if name in given or ends.count(end) > 1 else end: pd.Series(values)
        for (name, values), end in zip(variables.items(), ends, strict=True)
    }
    return frame_table(pd.DataFrame(columns), task, str(path))


def _vectors(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield every vector: `y`, a struct's `data.y`, or a matrix's `m(2)`."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _vectors(f"{name}.{key}".lstrip("."), item)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.size:
        if value.ndim == 1:
            yield name, value.astype(float)
        elif value.ndim == 2:
            for place, vector in enumerate(value.T if len(value) >= len(value.T) else value, 1):
                yield f"{name}({place})", vector.astype(float)
