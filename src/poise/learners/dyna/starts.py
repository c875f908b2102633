"""Where rollouts in the model start."""

import numpy as np

from poise.arrays import Array, Indices
from poise.formula import Cells
from poise.learners.model.data import Steps
from poise.task.schedule import draw_targets

AS_SEEN, FIRST, AT_GOAL, ANYWHERE = range(4)
SHARES = (0.2, 0.15, 0.35, 0.3)
GAIN_ERROR = 0.05
LOAD = 0.05  # of half a command's span


def draw_boards(
    steps: Steps, cells: Cells, spans: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Indices]:
    """Draw states from the data, and move some to the goal and some across the working range.

    Returns their board, and the kind of each.
    """
    task = steps.task
    kind = rng.choice(len(SHARES), count, p=SHARES)
    columns = rng.choice(np.flatnonzero(steps.reliable), count)
    firsts = np.flatnonzero(steps.reliable & (steps.age == 0))
    if len(firsts):
        columns = np.where(kind == FIRST, rng.choice(firsts, count), columns)
    board = steps.board(cells, columns)
    board[[cells["target", name] for name in task.sensors]] = draw_targets(task, rng, count)
    at_goal, anywhere = kind == AT_GOAL, kind == ANYWHERE

    speed = np.select(
        [at_goal, anywhere], [0.3 * rng.random(count) ** 2, 1.3 * rng.random(count)], 1
    )
    for key, row in cells.items():
        match key if task.controlled else None:
            case ("rate" | "past_rate", *_):
                board[row] *= speed
            case ("command", str(name), *_):
                board[row, at_goal & (columns % 2 == 0)] = task.actuators[name].rest

    for (name, sensor), (low, high) in zip(task.sensors.items(), spans, strict=True):
        if sensor.targets:
            reading = board[cells["reading", name]]
            off = (
                (sensor.tolerance or (high - low) / 20) * rng.normal(size=count) * rng.random(count)
            )
            reading[at_goal] = (board[cells["target", name]] + off).clip(low, high)[at_goal]
            reading[anywhere] = rng.uniform(low, high, anywhere.sum())

    if not task.controlled:  # with no goal to go by, mix the readings of different steps
        mixed = np.flatnonzero(anywhere)
        for name in task.sensors:
            board[cells["reading", name], mixed] = rng.choice(
                board[cells["reading", name]], len(mixed)
            )
        for pair in steps.circles:
            angle = rng.uniform(0, 2 * np.pi, len(mixed))
            for name, values in zip(pair, (np.cos(angle), np.sin(angle)), strict=True):
                board[cells["reading", name], mixed] = values
    for name in task.sensors:
        if ("last", name) in cells:
            board[cells["last", name]] = board[cells["reading", name]]

    # The plant will differ from the model. A continuous controller meets errors in only a tenth of
    # its rollouts: guarding against them passes sensor noise on, and its trim removes offsets.
    continuous = any(actuator.range for actuator in task.actuators.values())
    tracking = any(not sensor.period for sensor in task.controlled.values())
    affected = rng.random(count) < (0.1 if continuous else 1)
    for name, actuator in task.actuators.items():
        gain, load = rng.uniform(-1, 1, (2, count)) * affected
        board[cells["gain", name]] = GAIN_ERROR * gain
        board[cells["load", name]] = LOAD * load if tracking and actuator.range else 0
    return board, kind
