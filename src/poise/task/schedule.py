"""Where episodes start, and which targets they get."""

import numpy as np

from poise.arrays import Array
from poise.task.schema import Task

Targets = dict[int, Array]
"""From each step named on, the targets are these: one row a sensor, one column a plant."""


def draw_targets(task: Task, rng: np.random.Generator, count: int) -> Array:
    """Draw every target evenly from its range. A sensor without a target gets 0."""
    low, high = task.target_bounds
    return rng.uniform(low[:, None], high[:, None], (len(low), count))


def plan_targets(
    task: Task, rng: np.random.Generator, count: int, steps: int, episode: int, draws: int = 1
) -> Targets:
    """Follow the task's schedule, or without one draw targets `draws` times in the episode."""
    if not task.schedule:
        return {steps * part // draws: draw_targets(task, rng, count) for part in range(draws)}
    current = {name: sensor.usual_target for name, sensor in task.sensors.items()}
    plan = {0: list(current.values())}
    for change in sorted(task.schedule, key=lambda change: (change.seconds, change.episode)):
        if change.episode <= episode:
            current |= change.targets
            plan[task.steps_in(change.seconds)] = list(current.values())
    return {step: np.repeat(np.array([values]).T, count, axis=1) for step, values in plan.items()}


def draw_starts(
    task: Task, rng: np.random.Generator, count: int, episode: int | None = None
) -> dict[str, Array]:
    """Draw the sensors that have a start set. Early learning episodes start nearer the goal."""
    growth = 1.0 if episode is None else min(1.0, (episode + 1) / max(task.grow_starts, 1))
    starts: dict[str, Array] = {}
    for name, sensor in task.sensors.items():
        if sensor.start is not None:
            low, high = sensor.start if isinstance(sensor.start, tuple) else (sensor.start,) * 2
            middle = (low + high) / 2
            centre = sensor.usual_target if sensor.targets else middle
            if sensor.period:  # grow the short way round
                centre += round((middle - centre) / sensor.period) * sensor.period
            starts[name] = centre + growth * (rng.uniform(low, high, count) - centre)
    return starts
