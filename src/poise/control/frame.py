"""One step of a batch of plants, as the loop and its observers see it."""

import math

import numpy as np

from poise.arrays import Array
from poise.errors import InputError
from poise.formula import Cells, Key, Sheet
from poise.task import Task
from poise.task.costs import judge


class Frame:
    """The readings after a step, the commands and targets of that step, and its judgement.

    The arrays are views of one board, with a column for each plant. They are overwritten by the
    next step. Step 0 has the first readings and no commands yet. Once a step is judged and has
    become the past, `before` and `previous` equal its readings and commands.
    """

    def __init__(self, task: Task, count: int, *, learning: bool) -> None:
        self.task = task
        self.step = 0
        self.time = 0.0
        self.intervals = 0.0  # since the last readings; more than `GAP` of them are no step
        self.from_rest = True  # False if the episode took over a plant that was under way
        self.cells = cells = Cells()
        readings = cells.block(("reading", name) for name in task.sensors)
        reported = cells.block(["reward", "terminated", "truncated"] if task.rewarded else [])
        before = cells.block(("before", name) for name in task.sensors)
        targets = cells.block(("target", name) for name in task.sensors)
        commands = cells.block(("command", name) for name in task.actuators)
        previous = cells.block(("previous", name) for name in task.actuators)
        sheet = Sheet(cells)
        judge(sheet, task, learning=learning)
        self._judge = sheet.compile()
        # A plant of a batch keeps its first ending while the others go on.
        sheet["ended"] = sheet["ended"].pick(sheet["ended"], sheet["ending"])
        for name in task.sensors:
            sheet["before", name] = sheet["reading", name]
        for name in task.actuators:
            sheet["previous", name] = sheet["command", name]
        self._advance = sheet.compile()

        self.board = board = np.zeros((len(cells), count))
        self.reported = board[readings.start : reported.stop]
        self.readings, self.before, self.targets = board[readings], board[before], board[targets]
        self.commands, self.previous = board[commands], board[previous]
        self.cost, self.in_goal = self.row("cost"), self.row("in_goal")
        self.ending, self.ended = self.row("ending"), self.row("ended")

    def row(self, key: Key) -> Array:
        row: Array = self.board[self.cells[key]]
        return row

    def begin(self, reported: Array) -> None:
        """Start over from a plant's first readings."""
        self.board[:] = self.intervals = self.step = 0
        self.reported[:] = reported
        self.before[:] = self.readings
        self.previous[:] = self.commands[:] = [[a.rest] for a in self.task.actuators.values()]

    def judge(self, *, advance: bool = True) -> None:
        """Fill in `cost`, `in_goal` and `ending`. With `advance`, this step becomes the past."""
        (self._advance if advance else self._judge).run(self.board)
        if self.task.cost_function:
            self.cost[:] = [self._own_cost(column) for column in range(len(self.cost))]

    def _own_cost(self, column: int) -> float:
        task = self.task
        assert task.cost_function is not None
        readings = dict(zip(task.sensors, self.readings[:, column].tolist(), strict=True))
        commands = dict(zip(task.actuators, self.commands[:, column].tolist(), strict=True))
        targets = {name: float(self.row(("target", name))[column]) for name in task.controlled}
        try:
            cost = float(task.cost_function(readings, commands, targets))
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The cost function raised {error!r} for {readings}. It must take the readings, "
                "commands and targets as three dicts, and return a number."
            ) from error
        if not math.isfinite(cost):
            raise InputError(f"The cost function gave {cost} for {readings}. Keep it finite.")
        return cost
