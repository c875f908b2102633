"""The progress of learning, and the model's forecasts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poise.report.drawing import (
    BLUE,
    GREEN,
    ORANGE,
    RED,
    Chart,
    around,
    grid,
    legend,
    line,
    named,
    shown_sensors,
    time_unit,
)
from poise.task import Task


def progress(task: Task, table: NDArray[Any], chosen: int | None) -> Chart:
    """Draw each episode's score, and each test's, against the plant time spent so far."""
    length, unit = time_unit(table["plant_seconds"].max())
    time = table["plant_seconds"] / length
    column, sign, label = "cost", 1, "cost of\nthe episode"
    if task.rewarded:
        sign, label = -1, "return"
    elif task.has_goal_set:
        column, label = "seconds_outside", "seconds outside\nthe goal"
    tested = ~np.isnan(table["test_successes"])
    chart, panels = grid(2 if tested.any() else 1, 1, 1.7, sharex=True)
    axes = panels[0, 0]
    scores, failed = sign * table[column], table["ending"] == "failure"
    marker = "o" if len(time) < 100 else ""
    line(axes, time, scores, color=BLUE, marker=marker, markersize=3, label="learning episode")
    if failed.any():
        axes.plot(time[failed], scores[failed], "x", color=RED, label="crossed a limit")
    axes.set_ylabel(label)
    if sign > 0 and scores.min() >= 0:
        axes.set_ylim(0, 1.1 * scores.max() or 1)
    if tested.any():
        successes = table["test_successes"][tested]
        panels[1, 0].plot(time[tested], successes, ".-", color=ORANGE, label="test")
        panels[1, 0].set(ylabel="successful\ntest starts", ylim=(-5, 105))
    for moment in time[table["episode"] == chosen]:
        for axes in panels.flat:
            axes.axvline(moment, color=GREEN, linestyle="--", label="chosen controller")
    panels[-1, 0].set(xlabel=f"plant time ({unit})", xlim=(0, 1.02 * time.max()))
    legend(chart)
    return chart


def forecasts(task: Task, stretches: Sequence[Mapping[str, Any]]) -> Chart:
    """Draw stretches of readings, end to end, each with the model's forecast from its start."""
    sensors = shown_sensors(task)
    chart, panels = grid(len(sensors), 1, 1.25, sharex=True)
    spans = [np.ptp(stretch["time"]) for stretch in stretches]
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
        axes.set_ylabel(named(task, name))
        if not np.nanmax(real) - np.nanmin(real):  # or rounding would look like a poor model
            axes.update_datalim([(0, real[0] * share) for share in (0.95, 1.05)], updatex=False)
    panels[-1, 0].set_xlabel(f"time ({unit})")
    legend(chart)
    return chart
