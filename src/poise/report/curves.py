"""Figures over time: progress, episodes, and forecasts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from poise.arrays import Array
from poise.control.episode import Episode
from poise.report.drawing import (
    BLUE,
    GREEN,
    GREY,
    MOST_ACTUATORS,
    ORANGE,
    RED,
    Chart,
    around,
    grid,
    legend,
    line,
    named,
    shortened,
    shown_sensors,
    time_unit,
)
from poise.task import Ending, Sensor, Task

MOST_BANDS = 400  # changes of a target for which the goal band is still drawn exactly


def progress(task: Task, table: pd.DataFrame, chosen: int | None) -> Chart:
    """Draw each episode's score, and each test's, against the plant time spent so far."""
    length, unit = time_unit(table["plant_seconds"].max())
    time = table["plant_seconds"].to_numpy(float) / length
    column, sign, label = "cost", 1, "cost of\nthe episode"
    if task.rewarded:
        sign, label = -1, "return"
    elif task.has_goal_set:
        column, label = "seconds_outside", "seconds outside\nthe goal"
    tested = table["test_successes"].notna().to_numpy()
    chart, panels = grid(1 + tested.any(), 1, 1.7, sharex=True)
    axes = panels[0, 0]
    scores, failed = sign * table[column].to_numpy(float), table["ending"].eq("failure").to_numpy()
    marker = "o" if len(time) < 100 else ""
    line(axes, time, scores, color=BLUE, marker=marker, markersize=3, label="learning episode")
    if failed.any():
        axes.plot(time[failed], scores[failed], "x", color=RED, label="crossed a limit")
    axes.set_ylabel(label)
    if sign > 0 and scores.min() >= 0:
        axes.set_ylim(bottom=0)
    if tested.any():
        successes = table["test_successes"].to_numpy(float)[tested]
        panels[1, 0].plot(time[tested], successes, ".-", color=ORANGE, label="test")
        panels[1, 0].set(ylabel="successful\ntest starts", ylim=(-5, 105))
    for moment in time[table["episode"].eq(chosen or 0)]:
        for axes in panels.flat:
            axes.axvline(moment, color=GREEN, linestyle="--", label="chosen controller")
    panels[-1, 0].set(xlabel=f"plant time ({unit})", xlim=(0, 1.02 * time.max()))
    legend(chart)
    return chart


def traces(
    task: Task,
    columns: Mapping[str, Sequence[Episode]],
    others: Mapping[str, tuple[str, Episode]] | None = None,
) -> Chart:
    """Draw a row for each signal. A column has episodes end to end, and maybe a named rival's."""
    sensors, actuators = shown_sensors(task), list(task.actuators)[:MOST_ACTUATORS]
    chart, panels = grid(len(sensors + actuators), len(columns), 1.15, sharex="col", sharey="row")
    for column, (title, episodes) in zip(panels.T, columns.items(), strict=True):
        axes_of = dict(zip(sensors + actuators, column, strict=True))
        length, unit = time_unit(sum(map(len, episodes)) * task.interval)
        if other := (others or {}).get(title):
            label = shortened(other[0], 30).lstrip("_")
            _signals(task, axes_of, [other[1]], length, color=GREY, label=label, alpha=0.7)
        _signals(task, axes_of, episodes, length)
        column[0].set_title(shortened(title, 110 // len(columns)))
        column[-1].set_xlabel(f"time ({unit})")
    for name, row in zip(sensors + actuators, panels, strict=True):
        row[0].set_ylabel(named(task, name, width=16))
        if name in task.sensors:
            _limits(row, task.sensors[name])
        else:
            low, high = task.actuators[name].bounds
            row[0].update_datalim([(0, low), (0, high)], updatex=False)
    legend(chart)
    return chart


def _signals(
    task: Task, axes_of: Mapping[str, Axes], episodes: Sequence[Episode], unit: float, **other: Any
) -> None:
    def joined(parts: list[Array]) -> Array:
        """Give each episode a row for each reading, and then one of NaN, which breaks the line."""
        rows = ([p, p[-1:]][: 1 + (len(p) == len(e))] for p, e in zip(parts, episodes, strict=True))
        return np.concatenate([row for some in rows for row in (*some, some[-1][:1] * np.nan)])

    readings, targets = (
        joined([e.readings for e in episodes]),
        joined([e.targets for e in episodes]),
    )
    commands = joined([e.commands for e in episodes])
    lengths = np.array([len(episode) + 2 for episode in episodes])
    time = np.cumsum(~np.isnan(readings[:, 0])) - 1 - np.repeat(np.arange(len(lengths)), lengths)
    time = time * task.interval / unit
    failures = (np.cumsum(lengths) - 2)[[episode.ending == Ending.FAILURE for episode in episodes]]
    for name, axes in axes_of.items():
        if name in task.actuators:
            sent = commands[:, list(task.actuators).index(name)]
            style = other or {"color": ORANGE, "label": "command"}
            line(axes, time, sent, drawstyle="steps-post", linewidth=0.9, **style)
            continue
        index, sensor = list(task.sensors).index(name), task.sensors[name]
        values = around(readings[:, index], sensor.usual_target, sensor.period)
        jumps = np.flatnonzero(abs(np.diff(values)) > (sensor.period or np.inf) / 2) + 1
        broken = np.insert(time, jumps, time[jumps]), np.insert(values, jumps, np.nan)
        line(axes, *broken, **(other or {"color": BLUE, "label": "reading"}))
        if sensor.targets and not other:
            _goal(axes, time, around(targets[:, index], sensor.usual_target, sensor.period), sensor)
        low, high = sensor.limits or (-np.inf, np.inf)
        if crossed := [at for at in failures if not low <= readings[at, index] <= high]:
            axes.plot(time[crossed], values[crossed], "x", color=other.get("color", RED))


def _goal(axes: Axes, time: Array, targets: Array, sensor: Sensor) -> None:
    time, targets = time[~np.isnan(targets)], targets[~np.isnan(targets)]
    changes = np.flatnonzero(np.diff(targets, prepend=np.inf))
    kept = np.append(changes[:: 1 + len(changes) // MOST_BANDS], len(time) - 1)
    time, targets = time[kept], targets[kept]
    axes.plot(time, targets, color=GREEN, linewidth=0.8, drawstyle="steps-post", label="target")
    if reach := sensor.tolerance:
        band = targets - reach, targets + reach
        axes.fill_between(time, *band, step="post", color=GREEN, alpha=0.2, lw=0, label="goal band")


def _limits(row: Sequence[Axes], sensor: Sensor) -> None:
    """Draw the limits that are near. One that would flatten the readings is given in words."""
    low, high = row[0].get_ylim()
    for limit in filter(np.isfinite, sensor.limits or ()):
        if 2 * low - high <= limit <= 2 * high - low:
            for axes in row:
                axes.axhline(limit, color=RED, linestyle="--", linewidth=0.9, label="limit")
            row[0].autoscale(axis="y")
        else:
            text, side = (
                (f"limit {limit:g} ↑", "top") if limit > high else (f"limit {limit:g} ↓", "bottom")
            )
            place = {"ha": "right", "va": side, "transform": row[-1].transAxes}
            row[-1].text(1, float(limit > high), text, color=RED, size=8, **place)


def forecasts(task: Task, stretches: Sequence[Mapping[str, Any]]) -> Chart:
    """Draw stretches of readings, end to end, each with the model's forecast from its start."""
    sensors = shown_sensors(task)
    chart, panels = grid(len(sensors), 1, 1.15, sharex=True)
    spans = [np.ptp(stretch["time"]) + task.interval for stretch in stretches]
    length, unit = time_unit(sum(spans))
    for name, axes in zip(sensors, panels[:, 0], strict=True):
        period = task.sensors[name].period
        parts = []
        for stretch, start in zip(stretches, np.cumsum(spans) - spans, strict=True):
            time = (np.array(stretch["time"]) - stretch["time"][0] + start) / length
            real, predicted = (np.array(stretch[k][name], float) for k in ("readings", "predicted"))
            if period:
                real, predicted = (np.unwrap(y, period=period) for y in (real, predicted))
                predicted += around(predicted[0], real[0], period) - predicted[0]
            parts.append(np.column_stack([[time, real, predicted], [np.nan] * 3]))
        time, real, predicted = np.hstack(parts)
        axes.plot(time, real, color=BLUE, label="measured")
        axes.plot(time, predicted, "--", color=ORANGE, label="predicted")
        starts = np.array([part[:2, 0] for part in parts]).T
        axes.plot(*starts, "o", color=ORANGE, markersize=3.5, label="start of a forecast")
        axes.set_ylabel(named(task, name, width=16))
    panels[-1, 0].set_xlabel(f"time ({unit})")
    legend(chart)
    return chart
