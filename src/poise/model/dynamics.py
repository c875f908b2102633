"""One step of the model, as a formula on a board.

Its state is each reading without its noise, that reading's last changes, a load on it, and the
commands and disturbances that are still on their way. A change is a sparse polynomial of these,
plus a net on what that misses. The parameters are rows of the board, so each column can be
another plant.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import mul
from typing import Any

import numpy as np

from poise.arrays import Array
from poise.formula import Cells, Formula, Sheet, Value, cosine, sine, total, wrap
from poise.formula.rollout import Stage
from poise.model.data import Unit, Variable
from poise.model.noise import Noise
from poise.model.terms import Factor, Polynomial, Term, variables_of
from poise.nets import MLP
from poise.task import Task

COST = ""  # the name of a learned cost among the equations; no sensor can have it
ROOM = 0.3  # of its span: how far beyond the data the products and the nets see a reading
PLAY = ("stiction", "friction", "backlash")  # the parts that keep a loop from being quite still
FAR = 1e9  # a stop that is never reached

Name = tuple[Any, ...]  # of a cell or a parameter: its kind, and whose it is
Parameters = dict[Name, float]
"""These, in the model's units. All but the first kind are there only if the data call for them.

("term", sensor, term)          a coefficient
("clip", factor, end)           where a bend lies
("stiction", actuator)          the valve follows only once the command is this far from it
("backlash", sensor)            the same, between the state and the reading
("friction", sensor)            dry friction takes so much off the size of each change
("stop", sensor, side)          the reading goes no further
("hidden stop", sensor, side)   nor does its change plus ("lead", sensor) times itself, which is
                                where a lag is heading: a valve at its end, or a tank that spills

What friction holds takes more to break free, by the share in the cell "breakaway". Data hardly show
that, yet it makes loops hunt. So it is 0 in a fit, and drawn for each plant in a closed loop.
"""


@dataclass(frozen=True)
class Residual:
    """Nets on what the polynomials miss. They differ where the data leave the answer open."""

    inputs: list[Variable]
    nets: list[MLP]
    scales: dict[str, float]  # of the outputs, by the equation that each adds to


@dataclass(frozen=True)
class Dynamics:
    task: Task
    units: dict[str, Unit]
    equations: dict[str, list[Term]]  # of each sensor that is no disturbance
    parameters: Parameters
    noises: dict[str, Noise]  # of every sensor
    spans: dict[Variable, tuple[float, float]]  # of the data
    circles: list[tuple[str, str]]  # cosines and sines, which long rollouts must not let drift
    cost: Polynomial = field(default_factory=dict)  # of a step, if the task does not state it
    potential: Polynomial = field(default_factory=dict)  # its rise in a step adds to the cost
    residual: Residual | None = None
    mixing: Array | None = None  # makes the equations' jolts from independent ones
    calms: dict[str, Noise] = field(default_factory=dict)  # the noise while little moves
    expected: dict[Name, tuple[float, float]] = field(default_factory=dict)  # mean and deviation

    @property
    def disturbances(self) -> list[str]:
        return [name for name in self.task.sensors if name not in self.equations]

    @cached_property
    def variables(self) -> list[Variable]:
        terms = [
            *(term for terms in self.equations.values() for term in terms),
            *self.cost,
            *self.potential,
        ]
        more = self.residual.inputs if self.residual else []
        return list(dict.fromkeys([*variables_of(terms), *more]))

    def has(self, *kinds: str) -> bool:
        """Whether there is a parameter of any of these kinds."""
        return any(key[0] in kinds for key in self.parameters)

    @property
    def linear(self) -> bool:
        terms = (term for terms in self.equations.values() for term in terms)
        bent = any(len(term) > 1 for term in terms) or any(u.curve for u in self.units.values())
        return not (bent or self.residual or self.has(*PLAY, "clip"))

    def depth(self, kind: str, name: str) -> int:
        """Return how many steps of a signal's past the state holds."""
        return 1 + max([0, *(v.lag for v in self.variables if v[:2] == (kind, name))])

    @cached_property
    def memory(self) -> list[Name]:
        """The cells of the state."""
        keys: list[Name] = []
        for name in [*self.task.sensors, *self.task.actuators]:
            keys += [Variable("value", name, lag) for lag in range(self.depth("value", name))]
        for name in self.equations:
            keys += [Variable("change", name, lag) for lag in range(self.depth("change", name))]
            keys += [("model load", name), ("model drift", name), ("shown", name)]
        return keys

    def shown(self, name: str) -> Name:
        """Return the cell of a reading without its noise."""
        return ("shown", name) if name in self.equations else Variable("value", name)

    def drive(self, sheet: Sheet, commands: Mapping[str, Value]) -> None:
        """The first half of a step: take in commands, in the model's units."""
        for name, command in commands.items():
            if ("stiction", name) in self.parameters:
                slack = abs(sheet["parameter", ("stiction", name)])
                command = sheet[Variable("value", name)].clip(command - slack, command + slack)
            self._push(sheet, "value", name, command)
        if self.residual:
            sheet.cells.block(("net input", v) for v in self.residual.inputs)
            sheet.cells.block(("net output", name) for name in self.residual.scales)
            for variable in self.residual.inputs:
                sheet["net input", variable] = self._factor(sheet, Factor(variable), True)

    def advance(
        self,
        sheet: Sheet,
        jolts: Mapping[str, Value],
        given: Mapping[str, Value],
        believed: Callable[[str, Value], Value] = lambda name, change: change,
    ) -> None:
        """The second half. `jolts` add to the changes, and `given` are the new disturbances.

        Later equations take a change as it is `believed` to have been.
        """
        changes = {}
        for name, terms in self.equations.items():
            parts = (self._term(sheet, t) * sheet["parameter", ("term", name, t)] for t in terms)
            change = total(sheet, parts) + self._net(sheet, name) + sheet["model load", name]
            changes[name] = self._stopped(sheet, name, change + jolts.get(name, 0.0))
            sheet[Variable("change", name, -1)] = (
                believed(name, changes[name]) / self.units[name].pace
            )
        if self.cost:
            parts = (self._term(sheet, term, True) * value for term, value in self.cost.items())
            sheet["running cost"] = total(sheet, parts) + self._net(sheet, COST)
            sheet["learned cost"] = sheet["running cost"] - self._height(sheet)
        for name, change in changes.items():
            self._push(sheet, "change", name, change / self.units[name].pace)
            sheet.forget(Variable("change", name, -1))
            value = sheet[Variable("value", name)] + change
            sheet[Variable("value", name)] = wrap(value, self.task.sensors[name].period and 1.0)
            noise = self.noises[name]
            sheet["model drift", name] *= noise.smooth
            sheet["model load", name] *= noise.lasting
            sheet["model load", name] += sheet["model drift", name]
        for name in self.disturbances:
            self._push(sheet, "value", name, given[name])
        for pair in 2 * self.circles:  # two steps of Newton's method for the radius
            x, y = (sheet[Variable("value", name)] for name in pair)
            for name in pair:
                sheet[Variable("value", name)] *= (1.5 - (x * x + y * y) / 2).at_least(0.3)
        if self.potential:
            sheet["height"] = self._height(sheet)
            sheet["learned cost"] += sheet["height"]
        for name in self.equations:
            value = sheet[Variable("value", name)]
            if ("backlash", name) in self.parameters:
                slack = abs(sheet["parameter", ("backlash", name)])
                value = sheet["shown", name].clip(value - slack, value + slack)
            sheet["shown", name] = value

    def stage(self, cells: Cells, formula: Formula, member: int = 0) -> Stage:
        """Return the stage that runs one of the nets, and then a formula that advances."""
        if not self.residual:
            return Stage(formula)
        inputs = cells.block(("net input", variable) for variable in self.residual.inputs)
        outputs = cells.block(("net output", name) for name in self.residual.scales)
        return Stage(formula, self.residual.nets[member % len(self.residual.nets)], inputs, outputs)

    def board(self, cells: Cells, parameters: Array) -> Array:
        """Return a board with a column for each of those of `parameters`."""
        rows = [cells["parameter", key] for key in self.parameters]
        board = np.zeros((len(cells), parameters.shape[1]), np.float32)
        board[rows] = parameters
        return board

    @property
    def estimate(self) -> Array:
        """The parameters as one column."""
        return np.array(list(self.parameters.values()))[:, None]

    def _push(self, sheet: Sheet, kind: str, name: str, value: Value) -> None:
        for lag in range(self.depth(kind, name) - 1, 0, -1):
            sheet[kind, name, lag] = sheet[kind, name, lag - 1]
        sheet[kind, name, 0] = value

    def _height(self, sheet: Sheet) -> Value:
        return total(sheet, (self._term(sheet, t, True) * k for t, k in self.potential.items()))

    def _net(self, sheet: Sheet, name: str) -> Value | float:
        scale = self.residual.scales.get(name) if self.residual else None
        return sheet["net output", name] * scale if scale else 0.0

    def _stopped(self, sheet: Sheet, name: str, change: Value) -> Value:
        """Return a change within the stops, and within reach of the data."""
        value, pace = sheet[Variable("value", name)], self.units[name].pace
        most = 3 * pace * max(map(abs, self.spans[Variable("change", name)]))
        change = change.clip(-most, most)
        if ("friction", name) in self.parameters:
            slack = abs(sheet["parameter", ("friction", name)])
            stuck = abs(sheet[Variable("change", name)]) < 1e-4
            free = abs(change) > slack * (1 + stuck * sheet["breakaway"])
            change = free * (change - change.clip(-slack, slack))
        for kind in ("hidden stop", "stop"):
            for side, within in ((-1, Value.at_least), (1, Value.at_most)):
                if (kind, name, side) in self.parameters:
                    lead = sheet["parameter", ("lead", name)] if kind == "hidden stop" else 1.0
                    change = within(change, sheet["parameter", (kind, name, side)] - value * lead)
        return change

    def _term(self, sheet: Sheet, term: Term, fixed: bool = False) -> Value:
        factors = [self._factor(sheet, factor, len(term) > 1, fixed) for factor in term]
        return reduce(mul, factors) if factors else sheet.value(1)

    def _factor(self, sheet: Sheet, factor: Factor, bounded: bool, fixed: bool = False) -> Value:
        kind, name, _ = variable = factor.variable
        if kind in ("sine", "cosine"):
            return (sine if kind == "sine" else cosine)(sheet[Variable("value", name)])
        if kind == "target":
            return self.units[name].inward(sheet["target", name])
        value = sheet[variable]
        if kind == "change" and factor.clip:  # growing on, a hinge could make a fast plant run away
            value = value.clip(*self.spans[Variable(kind, name)])
        elif bounded and name in self.task.sensors:
            low, high = self.spans[Variable(kind, name)]
            value = value.clip(low - ROOM * (high - low), high + ROOM * (high - low))
        if factor.clip:
            bottom, top = (self._end(sheet, factor, end, fixed) for end in (0, 1))
            value = value.clip(bottom, top) - factor.foot(bottom, top)
        return value

    def _end(self, sheet: Sheet, factor: Factor, end: int, fixed: bool) -> Value | float:
        key = "clip", factor, end
        return sheet["parameter", key] if key in self.parameters and not fixed else factor.clip[end]
