"""A fitted model, and its forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poise.arrays import Array, Indices
from poise.control.episode import Episode
from poise.formula import Cells
from poise.learners.model.data import Steps
from poise.learners.model.dynamics import Dynamics, Stepper
from poise.learners.model.endings import Endings
from poise.task.state import remember


@dataclass(frozen=True)
class Model:
    dynamics: Dynamics
    simplest: Dynamics  # nearly as good, with the least memory: it shows what a state needs
    endings: Endings | None  # only if the plant reports endings of its own, and has done so
    costs: tuple[float, float]  # the cheapest and the dearest step so far, endings apart
    error: float  # of forecasts over the data, as a share of the error of "nothing changes"
    dead_time: int  # steps until the slowest actuator's command has had a strong effect

    def forecast(self, episode: Episode, starts: Sequence[int] | Indices, horizon: int) -> Array:
        """Run free from some steps of an episode, under its commands.

        Element [h, sensor, i] forecasts reading `starts[i] + h + 1`.
        """
        steps = Steps(self.dynamics.task, [episode], self.dynamics.features)
        return free_run(self.dynamics, steps, np.asarray(starts), horizon)


def open_loop(dynamics: Dynamics) -> tuple[Stepper, slice, slice]:
    """Return a stepper that takes its commands as they are, and its rows of readings and those."""
    task, cells = dynamics.task, Cells()
    readings = cells.block(("reading", name) for name in task.sensors)
    commands = cells.block(("command", name) for name in task.actuators)
    stepper = Stepper(
        dynamics, cells, lambda _: None, lambda s: remember(s, task, dynamics.features)
    )
    return stepper, readings, commands


def free_run(dynamics: Dynamics, steps: Steps, starts: Indices, horizon: int) -> Array:
    stepper, readings, commands = open_loop(dynamics)
    board = steps.board(stepper.cells, starts)
    forecast = np.empty((horizon, *board[readings].shape))
    for ahead in range(horizon):
        board[commands] = steps.commands[:, np.minimum(starts + ahead, len(steps) - 1)]
        stepper.step(board, None, noisy=False)
        forecast[ahead] = board[readings]
    return forecast
