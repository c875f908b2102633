"""A table's cells as numbers on one time axis, whether the table is wide or long."""

import re

import numpy as np
import pandas as pd

from poise.arrays import Array, Indices, Mask
from poise.errors import InputError
from poise.store.logs import cells, times
from poise.store.logs.columns import (
    EVENT,
    TIME_NAMES,
    Layout,
    command_key,
    find,
    fold,
    match,
    signal_wants,
)
from poise.store.logs.resample import Signals
from poise.store.logs.tables import Table
from poise.store.logs.traces import Trace, align
from poise.store.tally import Tally

EVENTS = {"from rest": "start$", "log.terminated": "terminal$"}
MISREAD_SHARE = 0.02  # more unreadable cells with digits than this are a format, not mishaps


def read_signals(table: Table, tally: Tally) -> Signals:
    tally.rows = len(table.rows)
    time = times.seconds(table, tally.notes)
    if np.isnan(time).mean() > 0.5:
        first = int(np.argmax(np.isnan(time)))
        raise InputError(
            f"{_cell(table, 'log.time', first)}, which is no time. Write seconds, or a date and "
            "time such as 2024-01-31 08:00:00, or name another column as `log.time`."
        )
    spoilt = table.garbled | np.isnan(time)
    if "log.quality" in table.columns:
        spoilt |= cells.where(table.columns["log.quality"], "bad|uncertain")
    if "log.tag" in table.columns:
        return align(_long(table, time, spoilt, tally), table.task, tally)
    return _wide(table, time, spoilt, tally)


def _wide(table: Table, time: Array, spoilt: Mask, tally: Tally) -> Signals:
    task, everywhere = table.task, np.arange(len(time))
    keys = [key for key in signal_wants(task) if key in table.columns]
    values = {key: _numbers(table, key, key, everywhere) for key in keys}
    absent = {key: cells.empty(table.columns[key]) for key in keys}
    # The last reading of an episode needs no command.
    last = np.all([absent[command_key(name)] for name in task.actuators], axis=0)
    ends = np.r_[np.diff(values.get("log.episode", np.zeros(len(time)))) != 0, True]
    for key in {"log.terminated", "log.truncated"} & set(keys):
        values[key] = np.where(absent[key], 0, values[key])
        ends |= (values[key] > 0) | np.r_[False, values[key][:-1] > 0]
    bad = {key: np.isnan(values[key]) for key in keys}
    for key in keys:
        if task.log.max_gap:
            bad[key] &= ~absent[key]
        elif not key.endswith(".column") or key.startswith("actuators"):
            bad[key] &= ~(last & ends)
        values[key][spoilt & (key != "log.episode")] = np.nan
    _count_bad(table, bad, spoilt, time, tally)
    if "log.time" not in table.columns and not task.log.spacing:
        unused = [p for name in TIME_NAMES[:-1] for p in find(name, table.layout.names)]
        if unused:
            tally.notes.append(
                f"Its column '{table.layout.names[unused[0]].strip()}' was not used, and rows are "
                "taken to be one interval apart; if they are not, name it as `log.time`."
            )

    timed = np.flatnonzero(np.isfinite(time))  # any other row leaves a gap, unless it was no row
    if task.log.max_gap:
        stored = {key: timed[(~absent[key] | spoilt)[timed]] for key in keys}
        traces = {key: Trace.in_order(time[at], values[key][at]) for key, at in stored.items()}
        return align(traces, task, tally)
    order = timed if "log.episode" in keys else timed[times.in_order(time[timed], tally.notes)]
    time = times.separate(times.steady(time[order], task.interval, tally.notes))
    columns = {key: column[order] for key, column in values.items()}
    kept = np.r_[np.diff(time) != 0, True] | ends[order]
    tally.repeated = int((~kept).sum())
    return Signals(time[kept], {key: column[kept] for key, column in columns.items()})


def _long(table: Table, time: Array, spoilt: Mask, tally: Tally) -> dict[str, Trace]:
    codes, tags = pd.factorize(table.columns["log.tag"])
    wants = signal_wants(table.task)
    given = [str(want.column) for want in wants.values()]
    same = str.strip if len(set(map(fold, given))) < len(set(given)) else fold
    spellings = {same(str(tag)): str(tag) for tag in tags}
    merged, distinct = pd.factorize(np.array([spellings[same(str(tag))] for tag in tags], object))
    codes, names = np.where(np.isfinite(time), np.r_[merged, -1][codes], -1), list(distinct)
    found = Layout(wants, names, places=match(wants, names))
    found.require(table.source, "tag")
    traces, bad, used = {}, np.zeros(len(time), bool), np.isnan(time)
    for key, (place,) in found.places.items():
        rows = np.flatnonzero(codes == place)
        values = _numbers(table, "log.value", key, rows)
        bad[rows], used[rows] = np.isnan(values), True
        traces[key] = Trace.in_order(time[rows], np.where(spoilt[rows], np.nan, values))
    _count_bad(table, {"log.value": bad}, spoilt & used, time, tally)
    return traces


def _numbers(table: Table, column_key: str, key: str, rows: Indices) -> Array:
    """Return the values of the signal `key`, or refuse a column that holds something else."""
    task, column = table.task, table.columns[column_key].iloc[rows]
    if key == "log.episode":
        return np.asarray(pd.factorize(column.ffill())[0], float)
    if key in EVENTS and task.log.terminated == EVENT:
        return np.asarray(cells.where(column, EVENTS[key]), float)
    if key == "log.in_service" and (serving := task.log.in_service_values):
        texts = "|".join(re.escape(cells.plain(value)) for value in serving)
        listed = np.isin(cells.numbers(column, "."), [v for v in serving if not isinstance(v, str)])
        return np.asarray(cells.where(column, f"({texts})$") | listed, float)
    decimal = table.decimal
    if decimal is None and not pd.api.types.is_numeric_dtype(column):
        sample = [str(cell) for cell in column.dropna().unique()]
        commas = [cell for cell in sample if "," in cell][:200]
        decimal = cells.decimal_mark([*commas, *sample[:: len(sample) // 200 + 1]])
        if decimal is None and (doubt := cells.in_doubt(commas)):
            first = rows[np.argmax((column == doubt).to_numpy())]
            raise InputError(
                f"{_cell(table, column_key, first)}, where the comma may be a decimal mark or "
                'may group thousands. Set `log.decimal` to "," or ".".'
            )
    truth = (0.0, 1.0)
    for name, actuator in task.actuators.items():
        if key == command_key(name):
            truth = (actuator.bounds[0] if actuator.levels else actuator.off, actuator.bounds[1])
    values = cells.numbers(column, decimal or ".", truth)
    unread = np.flatnonzero(np.isnan(values))
    misread = unread[cells.where(column.iloc[unread], r".*\d")]
    hopeless = len(unread) == len(values) and key not in ("log.truncated", "log.terminated")
    if hopeless or len(misread) > max(3, MISREAD_SHARE * len(values)):
        first, count = (unread[0], "no cell") if hopeless else (misread[0], len(misread))
        extent = "no cell there is a number" if hopeless else f"{count:,} such cells are no numbers"
        remedy = "Write plain numbers such as -1234.5, or name another column as"
        if key == "log.in_service":
            remedy = "List the values that mean in service as `log.in_service_values`, or change"
        raise InputError(
            f"{_cell(table, column_key, rows[first])}, and {extent}. {remedy} `{key}`."
        )
    return values


def _cell(table: Table, key: str, index: int) -> str:
    return f"{table.source}: {_content(table, key, index)}"


def _content(table: Table, key: str, index: int) -> str:
    cell = table.columns[key].iloc[index]
    holds = "no value" if pd.isna(cell) else f"{str(cell).strip()[:60]!r}"
    return f"row {table.rows[index]} has {holds} in column '{table.layout.label(key)}'"


def _count_bad(table: Table, bad: dict[str, Mask], spoilt: Mask, time: Array, tally: Tally) -> None:
    rows = np.flatnonzero(np.any([spoilt, *bad.values()], axis=0))
    tally.bad_rows = len(rows)
    examples = []
    for row in rows[:3]:
        keys = [key for key in bad if bad[key][row]] + ["log.time"] * bool(np.isnan(time[row]))
        if table.garbled[row]:
            examples.append(f"row {table.rows[row]} has the wrong number of cells")
        elif keys or "log.quality" in table.columns:
            examples.append(_content(table, [*keys, "log.quality"][0], row))
    if examples:
        tally.notes.append(f"Bad cells: {'; '.join(examples)}{'; and more' * (len(rows) > 3)}.")
