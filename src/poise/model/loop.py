"""A controller and the model on one board, where trying things costs no plant time."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np

from poise.arrays import Array
from poise.control.heads import Head
from poise.control.law import Law, actuate, sense
from poise.formula import Cells, Key, Sheet, Value, tanh, total, wrap
from poise.formula.rollout import COLUMNS, Rollout, Stage
from poise.model.data import Variable
from poise.model.model import Model
from poise.nets import MLP
from poise.task.costs import judge

FOREVER = 1e30
BREAKAWAY = 0.5  # see `Parameters`; the usual one, and half of the most


@cache
def _normals() -> Array:
    return np.random.default_rng(0).standard_normal(2**21, np.float32)


class ClosedLoop:
    """Each column is a plant of its own, which these cells make differ from the model:

    ("gain", actuator) multiplies its command's distance from ("pivot", actuator), and
    ("load", actuator) is added, as a share of its span, and so is ("kick", actuator), which dies
    away within a few steps. "delay" is more dead time, of up to `delay`
    steps. ("offset", sensor) is added to a reading. A target heads for ("aim", sensor) by at most
    ("ramp", sensor) a step, and a disturbance goes that share of the way there. "roughness" scales
    the jolts, and "fine" takes a coarse sensor's steps away.

    After each step ("true", sensor) is the reading without its noise, the task's judgement is on
    the board, and `then` has run.
    """

    def __init__(
        self,
        model: Model,
        law: Law,
        delay: float = 0.0,
        then: Callable[[Sheet], None] = lambda sheet: None,
        least_noise: Mapping[str, float] | None = None,
    ) -> None:
        self._least_noise = least_noise or {}
        self.model, self.law, self.task = model, law, model.task
        self.dynamics = dynamics = model.dynamics
        self.cells = cells = Cells()
        self._taps = math.ceil(delay)
        self.inputs = cells.block(("input", i) for i in range(law.input_count * law.copies))
        self.outputs = cells.block(("output", i) for i in range(law.output_count))
        self._noises = [("noise", name) for name in self.task.sensors]
        self._noises += [(kind, name) for name in dynamics.equations for kind in ("jolt", "drift")]
        if model.endings:
            self._ends = cells.block(("end input", name) for name in model.endings.inputs)
            kinds = [*range(len(model.endings.costs)), *model.endings.contacts]
            self._chances = cells.block(("chance", kind) for kind in kinds)
        acting, moving, judging, observing = (Sheet(cells) for _ in range(4))
        for name in self.task.actuators:
            acting["previous", name] = acting["command", name]
        actuate(acting, law)
        dynamics.drive(acting, {n: self._perturbed(acting, n) for n in self.task.actuators})
        self._move(moving)
        self._observe(moving)
        self._observe(observing)
        judging = judging if model.endings else moving
        judge(judging, self.task, learning=False)
        then(judging)
        self._formulas = [sheet.compile() for sheet in (acting, moving, judging)]
        self._observing = Rollout([Stage(observing.compile())], [], [])
        self._memory = [cells[key] for key in dynamics.memory]
        self.board(dynamics.estimate, np.zeros((len(self._memory), 1)))

    def _perturbed(self, sheet: Sheet, name: str) -> Value:
        command = sheet["command", name]
        if self._taps:  # a delay between two whole steps mixes their commands
            line = [command, *(sheet["on its way", name, lag] for lag in range(self._taps))]
            for lag in range(self._taps):
                sheet["on its way", name, lag] = line[lag]
            shares = ((1 - abs(sheet["delay"] - lag)).at_least(0) for lag in range(len(line)))
            command = total(sheet, map(Value.__mul__, line, shares))
        unit, span = self.dynamics.units[name], float(np.ptp(self.task.actuators[name].bounds))
        gain, pivot = sheet["gain", name], sheet["pivot", name]
        load = sheet["load", name] + sheet["kick", name]
        shift = pivot * (1 - gain) + load * span - unit.centre
        sheet["kick", name] *= 0.7
        return command * (gain / unit.scale) + shift / unit.scale

    def _jolts(self, sheet: Sheet) -> dict[str, Value]:
        """Return the jolts, and let the loads wander."""
        dynamics, names, jolts = self.dynamics, list(self.dynamics.equations), {}
        # What the model misses while all moves fast does not trouble the plant at rest.
        speed = total(sheet, (abs(sheet["change", name, 0]) for name in names)) / len(names)
        busy = (speed - 0.15).clip(0, 1)

        def drawn(kind: str, shares: Array, calm: float, usual: float) -> Value:
            parts = (
                sheet[kind, n] * k for n, k in zip(names, shares, strict=True) if abs(k) > 0.05
            )
            size = min(calm, usual) + busy * max(usual - calm, 0)
            return total(sheet, parts) * (size * sheet["roughness"])

        mixing = np.eye(len(names)) if dynamics.mixing is None else dynamics.mixing
        for name, shares in zip(names, mixing, strict=True):
            usual, calm = dynamics.noises[name], dynamics.calms.get(name, dynamics.noises[name])
            jolts[name] = drawn("jolt", shares, calm.jolt, usual.jolt)
            calm_kick = calm.wander * (1 - usual.smooth)
            sheet["model drift", name] += drawn("drift", shares, calm_kick, usual.kick)
        return jolts

    def _move(self, sheet: Sheet) -> None:
        dynamics, jolts, given = self.dynamics, self._jolts(sheet), {}
        for name in dynamics.disturbances:
            unit, now = dynamics.units[name], sheet[Variable("value", name)]
            aim = unit.inward(sheet["aim", name])
            given[name] = now + (aim - now) * sheet["ramp", name]
        for name in self.model.endings.contacts if self.model.endings else ():
            chance, luck = sheet["chance", name], 0.5 + 0.5 * tanh(0.85 * sheet["noise", name])
            low, high = dynamics.spans[Variable("value", name)]
            drawn = (chance > luck).pick(high, low)
            given[name] = (chance > 0).pick(drawn, given[name])  # 0 before the first step
        dynamics.advance(sheet, jolts, given)
        for name, sensor in self.task.sensors.items():
            sheet["before", name] = sheet["reading", name]
            if sensor.target_range:
                gap, ramp = sheet["aim", name] - sheet["target", name], sheet["ramp", name]
                sheet["target", name] += gap.clip(-ramp, ramp)

    def _observe(self, sheet: Sheet) -> None:
        for name, sensor in self.task.sensors.items():
            unit = self.dynamics.units[name]
            noise = self.dynamics.calms.get(name, self.dynamics.noises[name])
            true = unit.outward(sheet[self.dynamics.shown(name)])
            sheet["true", name] = true = true + sheet["offset", name]
            white = (noise.sensor * unit.scale) ** 2 - unit.quantum**2 / 12
            reading = true + sheet["noise", name] * math.sqrt(
                max(white, self._least_noise.get(name, 0) ** 2)
            )
            if unit.quantum > noise.sensor * unit.scale:
                steps = (reading - unit.grid) / unit.quantum
                rounding = (steps + 0.5).floor() - (steps * 64).floor() / 64  # it has no gradient
                reading += rounding * ((1 - sheet["fine"]) * unit.quantum)
            if unit.hold:
                due = sheet["update in", name] < 0.5
                sheet["update in", name] += due * unit.hold - 1
                reading = due.pick(reading, sheet["reading", name])
            sheet["reading", name] = wrap(reading, sensor.period)
        if endings := self.model.endings:
            for name, centre, scale in zip(
                endings.inputs, endings.centre, endings.scale, strict=True
            ):
                signal = sheet["true" if name in self.task.sensors else "command", name]
                sheet["end input", name] = (signal - centre[0]) / scale[0]
        sense(sheet, self.law)

    def board(self, parameters: Array, memory: Array) -> Array:
        """Return plants with these parameters and this memory, and no controller yet."""
        cells, task, units = self.cells, self.task, self.dynamics.units
        usual: dict[Key, float] = dict.fromkeys([*self._noises, "inherited", "delay", "fine"], 0.0)
        usual |= {"roughness": self.model.roughness, "breakaway": BREAKAWAY}
        for name, sensor in task.sensors.items():
            usual["target", name] = usual["aim", name] = sensor.usual_target
            usual["ramp", name] = FOREVER if sensor.targets else 1.0
        usual |= {("gain", name): 1.0 for name in task.actuators}
        rows = [cells[key] for key in usual]
        board = self.dynamics.board(cells, parameters)
        board[self._memory], board[rows] = memory, np.array(list(usual.values()))[:, None]
        for name in [*self.dynamics.disturbances, *task.actuators]:
            keys: list[Key] = [("aim", name)]
            if name in task.actuators:
                keys = [("on its way", name, lag) for lag in range(self._taps)]
                keys += [("pivot", name), ("command", name)]
            value = units[name].outward(board[cells["value", name, 0]])
            board[[cells[key] for key in keys]] = value
        return board

    def aim(self, board: Array, targets: Array) -> None:
        """Give targets that hold from now on: a row for each sensor."""
        for name, row in zip(self.task.sensors, targets, strict=True):
            if name in self.task.controlled:
                board[[self.cells["target", name], self.cells["aim", name]]] = row

    def begin(self, board: Array, *, under_way: bool = False) -> None:
        """Give the controller its first readings; or `under_way`, those of the step before too."""
        once = np.empty((1, 0, 1))
        if under_way:
            cells, dynamics, now = self.cells, self.dynamics, board[self._memory]
            board[cells["inherited"]] = 1
            for name in dynamics.equations:
                pace = dynamics.units[name].pace
                board[cells["shown", name]] -= board[cells["change", name, 0]] * pace
            self._observing.run(board, once)
            board[self._memory] = now
        self._observing.run(board, once)

    def rollout(
        self, head: Head | None, watched: Sequence[Key], member: int = 0, given: Sequence[Key] = ()
    ) -> Rollout:
        """Return the steps. Without a net as the head, they keep the outputs that they find."""
        acting, moving, judging = self._formulas
        first = Stage(acting, head if isinstance(head, MLP) else None, self.inputs, self.outputs)
        first = first if first.net else Stage(acting)
        stages = [first, self.dynamics.stage(self.cells, moving, member)]
        if self.model.endings:
            stages.append(Stage(judging, self.model.endings.net, self._ends, self._chances))
        rows = ([self.cells[key] for key in keys] for keys in ([*self._noises, *given], watched))
        return Rollout(stages, *rows)

    def run(
        self,
        head: Head | None,
        board: Array,
        series: Array,
        watched: Sequence[Key],
        given: Sequence[Key],
    ) -> Array:
        """Step under any head. The nets of the model's ensemble share the columns."""
        members = min(self.members, board.shape[1])
        trace = np.empty((len(series), len(watched), board.shape[1]), np.float32)
        for member in range(members):
            part, lines = board[:, member::members].copy(), series[:, :, member::members]
            rollout = self.rollout(head, watched, member, given)
            if head is None or isinstance(head, MLP):
                trace[:, :, member::members] = rollout.run(part, lines)
            else:
                width = self.law.copies * part.shape[1]
                inputs, outputs = (part[k].reshape(-1, width) for k in (self.inputs, self.outputs))
                for step, line in enumerate(lines):
                    head.forward(inputs, outputs)
                    trace[step, :, member::members] = rollout.run(part, line[None])[0]
            board[:, member::members] = part
        return trace

    def work(self, head: MLP) -> float:
        """Return about the seconds of one plant's step: counted, so that runs are repeatable."""
        nets = self.dynamics.residual.nets[:1] if self.dynamics.residual else []
        weights = len(head.weights) * self.law.copies + sum(len(net.weights) for net in nets)
        lines = sum(len(each.code) for each in self._formulas[: 2 + bool(self.model.endings)])
        return 1.1e-10 * lines + 1.8e-11 * weights

    @property
    def members(self) -> int:
        return len(self.dynamics.residual.nets) if self.dynamics.residual else 1

    def noise(self, steps: int, rng: np.random.Generator, columns: int = COLUMNS) -> Array:
        """Return a series for a rollout."""
        shape, normals = (steps, len(self._noises), columns), _normals()
        first = rng.integers(max(len(normals) - math.prod(shape), 1000))
        window = normals[first : first + math.prod(shape)]
        return (
            window.reshape(shape) if len(window) == math.prod(shape) else np.resize(window, shape)
        )
