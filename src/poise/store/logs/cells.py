"""Numbers from cells as people save them."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

from poise.arrays import Array, Mask

TRUE = {"true", "on", "yes", "auto", "automatic", "running", "open", "wahr", "vrai"}
FALSE = {"false", "off", "no", "manual", "man", "stopped", "closed", "falsch", "faux"}
_DATA = re.compile(r"[-+]?[.,]?\d+(?:[-+.,:/ ]\d+|[eE][-+]?\d+|T\d+)*\.?(?:Z| ?[AaPp][Mm])?")
_GROUPED = {  # by decimal mark: numbers with the other mark, or a blank, between thousands
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(?:[, ']\d{3})+(?:\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(?:[. ']\d{3})+(?:,\d*)?"),
}
_FRACTION = {
    ".": re.compile(r"[-+]?\d*(?:[, ']\d{3})*\.\d+(?:[eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?\d*(?:[. ']\d{3})*,\d+(?:[eE][-+]?\d+)?"),
}


def plain(cell: object) -> str:
    """Return a cell's text in lower case, with ordinary digits, blanks and minus signs."""
    return unicodedata.normalize("NFKC", str(cell)).replace("−", "-").strip(' \t"').lower()


def looks_like_data(cell: str) -> bool:
    """Whether a cell is a number, a time, or true or false."""
    cell = cell.strip() if cell.isascii() else plain(cell)
    return bool(_DATA.fullmatch(cell)) or cell.lower() in ("true", "false")


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the mark that most cells can only be using. 1,234 and 1.234 show nothing."""
    votes = {".": 0, ",": 0}
    for cell in map(plain, cells):
        for mark, other in (".,", ",."):
            votes[mark] += bool(
                _FRACTION[mark].fullmatch(cell) and not _GROUPED[other].fullmatch(cell)
            )
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def in_doubt(cells: Iterable[str]) -> str | None:
    """Return a cell that a comma could make either a thousand times larger or smaller."""
    return next((c for c in cells if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", c.strip())), None)


def numbers(column: pd.Series, decimal: str, truth: tuple[float, float] = (0, 1)) -> Array:
    """Return a column as floats, with NaN for whatever is no finite number, true or false."""
    if pd.api.types.is_bool_dtype(column):
        return np.asarray(
            truth[0] + (truth[1] - truth[0]) * column.to_numpy(float, na_value=np.nan)
        )
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(float, na_value=np.nan)
    else:
        codes, cells = pd.factorize(column)
        values = np.array([*(_number(cell, decimal, truth) for cell in cells), np.nan])[codes]
    return np.where(np.isfinite(values), values, np.nan)


def _number(cell: object, decimal: str, truth: tuple[float, float]) -> float:
    text = str(cell)
    if decimal == "." or "." not in text:
        try:
            return float(text.replace(decimal, "."))
        except ValueError:
            pass
    text = plain(text)
    if text in TRUE or text in FALSE:
        return truth[text in TRUE]
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^-\d{decimal}]", "", text)
    try:
        return float(text.replace(decimal, "."))
    except ValueError:
        return np.nan


def where(column: pd.Series, pattern: str) -> Mask:
    """Return which cells match a pattern from their start, in their `plain` form."""
    codes, cells = pd.factorize(column)
    return np.array([bool(re.match(pattern, plain(cell))) for cell in [*cells, ""]])[codes]


def empty(column: pd.Series) -> Mask:
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.is_datetime64_any_dtype(column):
        return column.isna().to_numpy()
    return where(column, "$")
