"""Seconds from a log's time column, in an order that can be trusted."""

import re
import warnings

import numpy as np
import pandas as pd

from poise.arrays import Array, Indices
from poise.errors import InputError
from poise.store.logs import cells
from poise.store.logs.columns import fold
from poise.store.logs.tables import Table
from poise.task import Task

DAY = 86400.0
BURST = 8  # intervals
UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": DAY}
_SPELLINGS = {
    "ns": "ns|nanos|nanoseconds",
    "us": "us|μs|usec|micros|microseconds",
    "ms": "ms|msec|millis|milliseconds",
    "s": "s|secs?|seconds",
    "min": "mins?|minutes",
    "h": "h|hrs?|hours",
    "d": "d|days",
}
_EPOCHS = {"ns": 1e17, "us": 1e14, "ms": 1e11}  # an epoch time above this is in that unit
_CLOCK = re.compile(
    r"(\d+):(\d+)(?::(\d+))?(?:[.,:](\d+))? ?(?:([ap])\.?m\.?)? ?(?:[a-z]*)(?:([-+]\d\d):?(\d\d)?)?"
)
_NUMERIC_DATE = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(\d{4}|\d\d)")


def seconds(table: Table, notes: list[str]) -> Array:
    """Return each row's time, or NaN where it cannot be read."""
    task, column = table.task, table.columns.get("log.time")
    if column is None:
        return np.arange(len(table.rows)) * (task.log.spacing or task.interval)
    date = table.columns.get("log.time's date")
    sample = column.iloc[:: max(1, len(column) // 200)].dropna()
    numeric = np.isfinite(cells.numbers(sample, table.decimal or ".")).sum() > len(sample) / 2
    if pd.api.types.is_timedelta64_dtype(column) and date is None:
        return np.asarray(column.dt.total_seconds())
    if numeric and date is None:
        values = cells.numbers(column, table.decimal or ".")
        if np.isnan(values).all():
            return values
        unit = task.log.time_unit or _unit(values, table.layout.label("log.time"), task, notes)
        return np.asarray((values - np.nanmin(values)) * UNITS[unit])
    if date is None and (stamps := _iso(column, sample)) is not None:
        return np.asarray((stamps - stamps.min()).dt.total_seconds())
    days, clocks = _halves(column)
    clock = _clock(clocks)
    if date is not None:
        days = _halves(date)[0]
    if not days.any():  # only the time of day, which starts again at midnight
        turns = np.diff(pd.Series(clock).ffill().to_numpy(), prepend=np.nan)
        return np.asarray(clock + DAY * np.cumsum(1 * (turns < -DAY / 2) - (turns > DAY * 0.9)))
    codes, dates = pd.factorize(days)
    return np.asarray(_dates(list(dates), table.source, task, notes)[codes] + clock)


def _unit(values: Array, label: str, task: Task, notes: list[str]) -> str:
    size, span = np.nanmedian(np.abs(values)), np.nanmax(values) - np.nanmin(values)
    for unit, least in _EPOCHS.items():
        if size > least:
            return unit
    for unit, spellings in _SPELLINGS.items():
        if len(label) > 1 and re.search(rf"(?<![^\W_])({spellings})[)\]]?$", fold(label)):
            return unit
    if size > 20_000 and 0 < span < task.interval * 2:  # as seconds there would be no step at all
        notes.append("Its time is taken as a spreadsheet's count of days (`log.time_unit`).")
        return "d"
    if abs(usual_spacing(np.unique(values)) / 1000 / task.interval - 1) < 0.1:
        notes.append("Its time is taken as milliseconds (`log.time_unit`).")
        return "ms"
    return "s"


def _iso(column: pd.Series, sample: pd.Series) -> pd.Series | None:
    """Return the stamps if they are ISO 8601, which is quick to read."""
    if pd.to_datetime(sample, format="ISO8601", utc=True, errors="coerce").notna().mean() > 0.9:
        stamps = pd.to_datetime(column, format="ISO8601", utc=True, errors="coerce")
        if stamps.isna().any() and not pd.api.types.is_datetime64_any_dtype(column):
            padless = column.astype(str).str.strip()
            return pd.to_datetime(padless, format="ISO8601", utc=True, errors="coerce")
        return stamps
    return None


def _halves(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Split stamps into the date and the time of day. Either may be empty."""
    texts = column.astype(object).where(column.notna(), "").astype(str).tolist()
    colons = [text.find(":") for text in texts]
    cuts = [
        len(text) if colon < 0 else colon - 1 - text[max(colon - 2, 0) : colon - 1].isdigit()
        for text, colon in zip(texts, colons, strict=True)
    ]
    days = [text[:cut].strip(" ,T_") for text, cut in zip(texts, cuts, strict=True)]
    clocks = [text[cut:] for text, cut in zip(texts, cuts, strict=True)]
    return np.array(days, object), np.array(clocks, object)


def _clock(texts: np.ndarray) -> Array:
    codes, clocks = pd.factorize(texts)
    return np.array([_time_of_day(clock) for clock in clocks])[codes]


def _time_of_day(text: str) -> float:
    found = _CLOCK.fullmatch(text.strip().lower() or "0:0")  # a spreadsheet leaves out midnight
    if not found:
        return np.nan
    hour, minute, second, fraction, half, zone, zone_minutes = found.groups()
    if second is None and fraction:  # minutes and seconds only
        hour, minute, second = "0", hour, minute
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    offset = int(zone) * 3600 + int(zone[0] + (zone_minutes or "0")) * 60 if zone else 0
    return hours * 3600 + int(minute) * 60 + float(f"{second or 0}.{fraction or 0}") - offset


def _dates(dates: list[str], source: str, task: Task, notes: list[str]) -> Array:
    """Return seconds since the first date, with day and month the way round that they show."""
    day_first, month_first = (_days(dates, first) for first in (True, False))
    chosen = task.log.day_first
    if chosen is None:
        unread = [np.isnan(days).sum() for days in (day_first, month_first)]
        following = [(np.abs(np.diff(days)) == 1).sum() for days in (day_first, month_first)]
        if unread[0] != unread[1] or any("." in date for date in dates):
            chosen = bool(unread[0] <= unread[1])
        elif following[0] != following[1]:
            chosen = bool(following[0] > following[1])
            order = "day" if chosen else "month"
            notes.append(
                f"Its dates are taken {order} first, as days then follow (`log.day_first`)."
            )
        elif not np.array_equal(np.argsort(day_first), np.argsort(month_first)):
            examples = " and ".join(f"'{date}'" for date in dates[:2])
            raise InputError(
                f"{source}: in dates such as {examples}, day and month cannot be told apart, and "
                "the order of the rows depends on it. Set `log.day_first` to true or false."
            )
    days = day_first if chosen else month_first
    return np.asarray((days - np.nanmin(days, initial=np.inf)) * DAY)


def _days(dates: list[str], day_first: bool) -> Array:
    def ordered(found: re.Match[str]) -> str:
        day, month = (found[1], found[3]) if day_first else (found[3], found[1])
        return f"{found[4]:>4}-{month}-{day}".replace("  ", "20")

    spelt = pd.Series(
        [_NUMERIC_DATE.sub(ordered, d) if _NUMERIC_DATE.fullmatch(d) else d for d in dates]
    )
    is_iso = spelt.str.fullmatch(r"\d{4}-\d+-\d+")
    with warnings.catch_warnings(action="ignore"):
        stamps = pd.to_datetime(spelt.where(is_iso), format="%Y-%m-%d", errors="coerce").fillna(
            pd.to_datetime(spelt.where(~is_iso), format="mixed", errors="coerce")
        )
    return np.asarray((stamps - stamps.min()).dt.total_seconds() / DAY)


def usual_spacing(time: Array) -> float:
    """Return the mean time between rows, without gaps, repeats and restarts."""
    steps = np.diff(time)
    steps = steps[steps > 0]
    if not len(steps):
        return 0.0
    middle = float(np.quantile(steps, 0.5, method="lower"))
    return float(steps[(steps > 0.25 * middle) & (steps < 1.75 * middle)].mean())


def in_order(time: Array, notes: list[str]) -> Indices:
    """Return the order of the rows. A clock that now and then starts again keeps the file's."""
    steps = np.diff(time)
    back, forward = (steps < 0).sum(), (steps > 0).sum()
    order = np.arange(len(time))
    if back > 9 * forward:
        notes.append("Its rows were newest first, and were turned round.")
        return order[::-1]
    if back > forward / 3 and len(np.unique(time)) > 0.9 * len(time):
        notes.append("Its rows were out of order, and were sorted by time.")
        return np.argsort(time, kind="stable")
    return order


def steady(time: Array, interval: float, notes: list[str]) -> Array:
    """Even out stamps that came in bursts, as from a buffered port, but one interval on average."""
    steps = np.diff(time)
    near = (steps >= 0) & (steps < BURST * interval)
    if not near.any() or abs(steps[near].mean() / interval - 1) > 0.03:
        return time
    if (steps[near] > 1.5 * interval).mean() < 0.1:  # so many missing rows would show in the mean
        return time
    notes.append(
        f"Its stamps come in bursts, and were evened out; a gap under {BURST} intervals is unseen."
    )
    return np.asarray(time[0] + np.r_[0, np.cumsum(np.where(near, interval, steps))])


def separate(time: Array, *, often: bool = False) -> Array:
    """Give rows with the same stamp times of their own, where the stamps are merely coarse.

    What is still repeated afterwards was written twice. With `often`, so was any rare repeat.
    """
    steps, tick = np.diff(time), usual_spacing(time)
    if not tick or steps.all():
        return time
    if (steps == 0).mean() > 0.25:
        firsts = np.flatnonzero(np.r_[True, steps != 0])
        sizes = np.diff(firsts, append=len(time))
        apart = np.diff(time[firsts], append=np.inf)
        whole = (apart > 0) & (apart < 1.5 * tick)
        inner = whole & np.r_[False, whole[:-1]]
        # The first and last stamps of a stretch hold only some of their rows.
        counts = np.where(inner, sizes, np.maximum(sizes, np.median(sizes)))
        late = np.where(whole & ~inner, counts - sizes, 0)
        place = np.arange(len(time)) - np.repeat(firsts - late, sizes)
        return np.asarray(time + place * np.repeat(np.where(whole, apart, tick) / counts, sizes))
    if often:
        return time
    # A stamp that was rounded the wrong way leaves a hole beside the repeat.
    hole = np.abs(steps / tick - 2) < 0.5
    early = (steps == 0) & np.r_[hole[1:], False]
    late = (steps == 0) & np.r_[False, hole[:-1]] & ~early
    return np.asarray(time + tick * (1 * np.r_[False, early] - np.r_[late, False]))
