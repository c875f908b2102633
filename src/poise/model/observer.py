"""Runs the model beside recorded episodes: corrected by each reading, or free from some step on."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from poise.arrays import Array, Indices
from poise.formula import Cells, Key, Sheet, Value, wrap
from poise.formula.rollout import Rollout, Stage
from poise.model.data import Data, Variable
from poise.model.dynamics import Dynamics
from poise.model.noise import Noise
from poise.model.terms import variables_of


class Observer:
    """A Kalman filter with gains from each equation's linear part. Units are the model's."""

    def __init__(
        self, dynamics: Dynamics, data: Data, noises: Mapping[str, Noise] | None = None
    ) -> None:
        self.dynamics, self.data, self.cells = dynamics, data, Cells()
        task, self._noises = dynamics.task, noises or dynamics.noises
        # The noise is fitted row by row, so there a slow sensor's guessed readings count too.
        self._seen = {
            name: (data.age > 0) & (data.fresh.get(name, True) | bool(noises))
            for name in dynamics.equations
        }
        given: dict[Key, Array] = {"first": (data.age == 0).astype(float)}
        before = np.arange(len(data)) - (data.age > 0)
        for name in task.actuators:
            given["sent", name] = data.values[name][before]
        for index, name in enumerate(task.sensors):
            given["observed", name] = data.values[name]
            if Variable("target", name) in dynamics.variables:
                given["target", name] = data.targets[before, index]
        self._ungained = len(given)
        deviations = []
        for name in dynamics.equations:
            *gains, deviation = self._gains(name)
            given |= {("gain", name, place): gain for place, gain in enumerate(gains)}
            deviations.append(deviation)
        self.deviations = np.array(deviations).T
        """(rows, equations): how large each innovation is expected to be."""
        self._given = [self.cells[key] for key in given]
        self._series = np.array(list(given.values()), np.float32).T[:, :, None].copy()
        first, second = Sheet(self.cells), Sheet(self.cells)
        dynamics.drive(first, {name: first["sent", name] for name in task.actuators})
        self._step(second)
        self._formulas = first.compile(), second.compile()
        self._memory = [self.cells[key] for key in dynamics.memory]
        dynamics.board(self.cells, dynamics.estimate)

    def _gains(self, name: str) -> Array:
        dynamics, data = self.dynamics, self.data
        lags = [
            factor.variable.lag
            for term in dynamics.equations[name]
            for factor in term
            if factor.variable.name in dynamics.task.actuators
        ]
        depth, pace = dynamics.depth("change", name), dynamics.units[name].pace
        seen = self._seen[name]
        return self._noises[name].gains(depth, data.age, seen, max(lags, default=0), pace).T

    def _step(self, sheet: Sheet) -> None:
        dynamics = self.dynamics
        observed = {name: sheet["observed", name] for name in dynamics.task.sensors}
        loads = {name: sheet["model load", name] for name in dynamics.equations}

        def believed(name: str, change: Value) -> Value:
            period = dynamics.task.sensors[name].period and 1.0
            miss = wrap(observed[name] - sheet["shown", name] - change, period)
            return change + sheet["gain", name, 1] * miss

        dynamics.advance(sheet, {}, observed, believed)
        for name in dynamics.equations:
            period = dynamics.task.sensors[name].period and 1.0
            miss = sheet["innovation", name] = wrap(observed[name] - sheet["shown", name], period)
            depth, pace = dynamics.depth("change", name), dynamics.units[name].pace
            inert = Variable("change", name) in variables_of(dynamics.equations[name])
            sheet["missed", name] = loads[name] + sheet["gain", name, int(inert)] * miss
            sheet[Variable("value", name)] += sheet["gain", name, 0] * miss
            sheet["shown", name] += sheet["gain", name, 0] * miss
            for lag in range(depth):
                sheet[Variable("change", name, lag)] += sheet["gain", name, lag + 1] / pace * miss
            sheet["model load", name] += sheet["gain", name, depth + 1] * miss
            sheet["model drift", name] += sheet["gain", name, depth + 2] * miss
        for key in dynamics.memory:
            match key:
                case "value" | "shown", str(name), *_:
                    start = observed[name] if name in observed else sheet["sent", name]
                case _:
                    start = sheet.value(0)
            sheet[key] = sheet["first"].pick(start, sheet[key])

    def _rollout(self, watched: Sequence[Key], member: int = 0) -> Rollout:
        first, second = self._formulas
        stages = [Stage(first), self.dynamics.stage(self.cells, second, member)]
        return Rollout(stages, self._given, [self.cells[key] for key in watched])

    @cached_property
    def _innovating(self) -> Rollout:
        return self._rollout([("innovation", name) for name in self.dynamics.equations])

    def innovations(self, parameters: Array) -> Array:
        """Return each reading less its prediction, in deviations: (rows, equations, columns)."""
        missed = self._innovating.run(self.dynamics.board(self.cells, parameters), self._series)
        seen = np.array(list(self._seen.values())).T
        with np.errstate(over="ignore", invalid="ignore"):  # a trial's parameters may run away
            missed *= (seen / self.deviations).astype(np.float32)[:, :, None]
        return missed

    def trace(self, watched: Sequence[Key]) -> Array:
        """Return some cells after each row's reading: (cells, rows)."""
        board = self.dynamics.board(self.cells, self.dynamics.estimate)
        return self._rollout(watched).run(board, self._series)[:, :, 0].T

    @cached_property
    def states(self) -> Array:
        """The estimate of each cell of the model's memory, in each row."""
        return self.trace(self.dynamics.memory)

    def forecast(self, starts: Indices, horizon: int, *, loaded: bool = True) -> Array:
        """Run free from some rows, under the recorded commands and disturbances.

        Unless `loaded`, it takes the wandering load to be 0.
        Returns (horizon, equations, starts): how far each reading was above its forecast, in its
        own unit.
        """
        dynamics, cells = self.dynamics, self.cells
        board = dynamics.board(cells, np.repeat(dynamics.estimate, len(starts), axis=1))
        board[self._memory] = self.states[:, starts]
        for name in dynamics.equations:
            board[[cells["model load", name], cells["model drift", name]]] *= loaded
        rows = starts + np.minimum(np.arange(1, horizon + 1)[:, None], self.data.left[starts])
        series = self._series[rows, :, 0].transpose(0, 2, 1).copy()
        series[:, self._ungained :] = 0
        missed = self._innovating.run(board, series).astype(float)
        for index, name in enumerate(dynamics.equations):
            seen, unit = self.data.values[name][rows], dynamics.units[name]
            missed[:, index] = unit.outward(seen) - unit.outward(seen - missed[:, index])
        return missed
