"""How readings answer their targets, in the measures of process control."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from poise.arrays import Array
from poise.control.episode import Episode
from poise.task import Ending, Sensor, Task

STEADY_SHARE = 0.25  # of the time under one target: its end, where the steady error is taken
SETTLING_SHARE = 0.05  # of a step: the settling band of a sensor that has no tolerance


@dataclass(frozen=True)
class Tracking:
    """How one sensor followed its target. A step is a start or a change of its target."""

    iae: float  # the integrated absolute error of a start, in its unit times seconds
    steady_error: float  # the mean absolute error late under each target
    overshoot: float | None  # per cent of the step; None without steps, or if it wraps around
    settling_seconds: float | None  # of the steps that settled
    target_steps: int
    unsettled: int


def errors(task: Task, episodes: Sequence[Episode], steps: int) -> tuple[Array, Array, Array]:
    """Return the targets, and the errors before and after each step: (starts, steps, sensors).

    After a failure the last error stays, so that failing early is no gain. After any other early
    ending there is no error.
    """
    targets, before, after = np.zeros((3, len(episodes), steps, len(task.sensors)))
    for index, episode in enumerate(episodes):
        end = len(episode)
        targets[index, :end], targets[index, end:] = episode.targets, episode.targets[-1]
        before[index, :end] = task.changes(episode.targets, episode.readings[:-1])
        after[index, :end] = task.changes(episode.targets, episode.readings[1:])
        if episode.ending == Ending.FAILURE:
            before[index, end:] = after[index, end:] = after[index, end - 1]
    return targets, before, after


def tracking(task: Task, episodes: Sequence[Episode], steps: int) -> dict[str, Tracking]:
    """Measure each sensor that has a target, in episodes that were meant to last `steps` steps."""
    targets, before, after = errors(task, episodes, steps)
    changes = 1 + np.flatnonzero(np.diff(targets, axis=1).any(axis=(0, 2)))
    stretches = list(pairwise([0, *changes.tolist(), steps]))
    return {
        name: _track(
            sensor, task.interval, stretches, *(a[..., i] for a in (targets, before, after))
        )
        for i, (name, sensor) in enumerate(task.sensors.items())
        if sensor.targets
    }


def _track(
    sensor: Sensor,
    interval: float,
    stretches: list[tuple[int, int]],
    targets: Array,
    before: Array,
    after: Array,
) -> Tracking:
    steady, overshoots, settling = [], [], []
    for first, end in stretches:
        late = int(np.ceil(STEADY_SHARE * (end - first)))
        steady.append(np.abs(after[:, end - late : end]).mean())
        stepped = np.abs(before[:, first]) > (sensor.tolerance or 0)
        if first:
            stepped &= targets[:, first] != targets[:, first - 1]
        size, error = before[stepped, first, None], after[stepped, first:end]
        overshoots += (100 * (-error / size).max(axis=1, initial=0)).tolist()
        outside = np.abs(error) > (sensor.tolerance or SETTLING_SHARE * np.abs(size))
        taken = 1 + (outside * np.arange(1, end - first + 1)).max(axis=1, initial=0)
        # Passing through the band at the very end is not settling.
        settling += (interval * taken[taken <= end - first - late + 1]).tolist()
    return Tracking(
        iae=float(np.abs(after).sum(axis=1).mean() * interval),
        steady_error=float(np.mean(steady)),
        overshoot=float(np.mean(overshoots)) if overshoots and not sensor.period else None,
        settling_seconds=float(np.mean(settling)) if settling else None,
        target_steps=len(overshoots),
        unsettled=len(overshoots) - len(settling),
    )


def travel(task: Task, episodes: Sequence[Episode]) -> dict[str, float]:
    """Return how far each actuator moved in a start, after its first command."""
    moved = [np.abs(np.diff(episode.commands, axis=0)).sum(axis=0) for episode in episodes]
    return dict(zip(task.actuators, np.mean(moved, axis=0).tolist(), strict=True))


def margins(task: Task, episodes: Sequence[Episode]) -> dict[str, float]:
    """Return each limited reading's least distance from a limit; it is negative beyond one."""
    low, high = task.limit_bounds
    least = np.min([np.minimum(e.readings - low, high - e.readings).min(0) for e in episodes], 0)
    return {name: float(m) for name, m in zip(task.sensors, least, strict=True) if np.isfinite(m)}
