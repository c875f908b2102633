"""A control law: a state, then a head, then commands that keep every hard rule of the task."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import PositiveInt

from poise.arrays import Array
from poise.control.pid import ROUNDING, note_command
from poise.control.state import Feature, describe, remember
from poise.formula import Cells, Key, Sheet, Value, tanh, total
from poise.task import Actuator, Config, Task
from poise.task.costs import error

FADE = 0.9  # what is left after a step of the bump that taking over would have made
LEAK = 0.1
TRIFLE = 0.003  # of a trade: noise alone keeps a command so far from its end
EDGE = 0.95  # of an authority


class Trim(Config):
    """Integral action that shifts a target until no steady offset is left."""

    steps: PositiveInt  # a lasting error is added once in this many steps
    slack: float  # a smaller mean error is left alone, or a coarse sensor would make it hunt
    band: float  # errors count up to this size, so that a large step winds up little
    limit: float  # the largest shift


class Reset(Config):
    """Integral action as automatic reset: the head adds to a running mean of the applied command.

    That mean cannot leave the actuator's range, so nothing winds up.
    """

    steps: PositiveInt  # over which the mean is taken
    bias: float  # where it starts if no command was in force,
    slopes: dict[str, float] = {}  # noqa: RUF012 (plus so much for each unit of these readings)


class Trade(Config):
    """Moves of some commands that lower their cost, such as less heating with less cooling."""

    moves: dict[str, float]  # they go on until one command is off, or full
    pace: float  # the share of the way there that is asked for


class Law(Config):
    """All of a controller but its head. The head's outputs are, in this order:

    a cost for each combination of `choices`, of which the lowest is taken, and the unsquashed
    command of each actuator in `continuous`. Any other actuator follows its baseline.
    """

    task: Task
    features: tuple[Feature, ...] = ()
    choices: dict[str, tuple[float, ...]] = {}  # noqa: RUF012 (pydantic copies it)
    """The commands to choose from, or for an actuator in `incremental` their changes."""
    incremental: tuple[str, ...] = ()
    action_scaling: dict[str, tuple[float, float]] | None = None
    """If given, the head is a Q function: it gets the action too, with this centre and scale."""
    continuous: tuple[str, ...] = ()
    trims: dict[str, Trim] = {}  # noqa: RUF012
    resets: dict[str, Reset] = {}  # noqa: RUF012
    """For these continuous actuators, the head's output is a share of the span to add."""
    offset_free: bool = False
    """Whether the head's output at rest is taken off theirs, so that they stay only on target."""
    gaps: dict[str, float] = {}  # noqa: RUF012
    """For these sensors, so small an error counts as none."""
    trades: tuple[Trade, ...] = ()

    @classmethod
    def direct(cls, task: Task, features: Sequence[Feature] = ()) -> Self:
        """Return the law that chooses among all levels, and sets every range."""
        actuators = task.actuators.items()
        return cls(
            task=task,
            features=tuple(features),
            choices={name: actuator.levels for name, actuator in actuators if actuator.levels},
            continuous=tuple(name for name, actuator in actuators if actuator.range),
        )

    @cached_property
    def actions(self) -> Array:
        """One row for each combination of the choices; the last actuator's vary fastest."""
        return np.array(list(itertools.product(*self.choices.values())) if self.choices else [])

    @property
    def copies(self) -> int:
        """How many times the head is evaluated in a step."""
        return len(self.actions) if self.action_scaling else 1 + self.offset_free

    @property
    def input_count(self) -> int:
        return len(self.features) + len(self.action_scaling or ())

    @property
    def output_count(self) -> int:
        """The outputs of all evaluations together."""
        return (len(self.actions) + len(self.continuous)) * (1 + self.offset_free)

    def output(self, index: int, *, at_rest: bool = False) -> Key:
        """Return the cell of one of the head's outputs."""
        return "output", index * (1 + self.offset_free) + at_rest


class Circuit:
    """A law compiled onto one board: `sense`, then the head, then `actuate`.

    The `inputs` rows hold the head's inputs, each `law.copies` times in a row. Setting the cell
    `handover` gives the plant to the baselines.
    """

    def __init__(self, law: Law) -> None:
        task = law.task
        self.cells = cells = Cells()
        self.readings = cells.block(("reading", name) for name in task.sensors)
        self.targets = cells.block(("target", name) for name in task.sensors)
        self.commands = cells.block(("command", name) for name in task.actuators)
        self.inputs = cells.block(("input", i) for i in range(law.input_count * law.copies))
        self.outputs = cells.block(("output", i) for i in range(law.output_count))
        sheet = Sheet(cells)
        sense(sheet, law)
        self.sense = sheet.compile()
        sheet = Sheet(cells)
        actuate(sheet, law)
        self.actuate = sheet.compile()


def sense(sheet: Sheet, law: Law) -> None:
    """Update the memory, and set the head's inputs."""
    biases, means = {}, []
    for name, reset in law.resets.items():
        parts = (sheet["reading", sensor] * slope for sensor, slope in reset.slopes.items())
        biases[name] = (total(sheet, parts) + reset.bias).clip(*law.task.actuators[name].bounds)
        means.append(Feature(kind="mean_command", of=name, steps=reset.steps))
    if law.resets:
        sheet["taking over"] = sheet["running"].pick(0, sheet["inherited"])
    drifts = tuple(Feature(kind="rate", of=name, steps=t.steps) for name, t in law.trims.items())
    free = _can_act(sheet, law) if law.trims else sheet.value(0)
    remember(sheet, law.task, [*law.features, *drifts, *means], biases)
    for name, trim in law.trims.items():
        off, shift = error(sheet, law.task, name), sheet["trim", name]
        usual = sheet["mean error", name]
        sheet["mean error", name] = usual + (off - usual) / trim.steps
        # An error that is new, or already on its way out, needs no help.
        drift = abs(sheet["rate", name, trim.steps]) * (2 * trim.steps * law.task.interval)
        stalled = (drift.at_least(trim.slack) < abs(usual)) * (abs(off - usual) < abs(usual))
        moved = (shift + stalled * off.clip(-trim.band, trim.band) / trim.steps).clip(
            -trim.limit, trim.limit
        )
        sheet["trim", name] = (free | (abs(moved) < abs(shift))).pick(moved, shift)
    present(sheet, law)


def _can_act(sheet: Sheet, law: Law) -> Value:
    """Whether enough of the last commands were the head's, and not at a bound, for trims to act."""
    free = []
    for name in law.continuous:
        actuator = law.task.actuators[name]
        (low, high), told = actuator.bounds, sheet["inherited"]
        sent = (sheet["running"] | told).pick(sheet["command", name], actuator.rest)
        apart = told * abs(sent - sheet["own command", name]) + abs(sheet["transfer", name])
        held = apart > ROUNDING * (high - low)
        if actuator.baseline:
            held |= sheet["handover"]
        if actuator.authority:
            held |= abs(sent - sheet["baseline", name, 1]) > EDGE * actuator.authority
        free.append((abs(sent - (low + high) / 2) < 0.495 * (high - low)) > held * sheet["running"])
    return total(sheet, free) > min(len(law.trims), len(free)) - 0.5


def present(sheet: Sheet, law: Law) -> None:
    """Set the head's inputs from the memory and the targets."""
    inputs: list[Value | float] = []
    for feature in law.features:
        gap = law.gaps.get(feature.of, 0)
        inputs += [describe(sheet, law.task, feature, gap)] * (law.copies - law.offset_free)
        if law.offset_free:
            inputs.append(describe(sheet, law.task, feature, at_rest=True))
    for column, (centre, scale) in enumerate((law.action_scaling or {}).values()):
        inputs += list((law.actions[:, column] - centre) / scale)
    for index, value in enumerate(inputs):
        sheet["input", index] = value


def actuate(sheet: Sheet, law: Law, *, bumpless: bool = False) -> None:
    """Turn the head's outputs into commands.

    With `bumpless`, also a continuous one without automatic reset goes on from somebody else's.
    """
    task = law.task
    wishes = _best_action(sheet, law)
    for name in law.incremental:
        wishes[name] += sheet["command", name]
    fading = law.continuous if bumpless or law.trims else tuple(law.resets)
    for index, name in enumerate(law.continuous, len(law.actions)):
        actuator, share = task.actuators[name], tanh(sheet[law.output(index)])
        low, high = actuator.bounds
        if name in law.resets:
            wishes[name] = _beside_the_mean(sheet, law, name, index)
        elif actuator.authority:
            wishes[name] = sheet["baseline", name, 1] + actuator.authority * share
        else:
            wishes[name] = (low + high) / 2 + (high - low) / 2 * share
        if name in fading:
            wishes[name] += _transfer(sheet, name, high - low, wishes[name])

    astray = sheet["handover"]
    for name, sensor in task.sensors.items():
        if band := sensor.guard_band:
            astray |= sheet["reading", name].outside(*band)
    for name, actuator in task.actuators.items():
        if actuator.baseline:
            baseline = sheet["baseline", name, 1]
            reach = astray.pick(0, actuator.authority or 2 * float(np.ptp(actuator.bounds)))
            wish = wishes.get(name, baseline).clip(baseline - reach, baseline + reach)
            if actuator.levels:  # a level beyond the authority gives way to the baseline's
                wish = (abs(wish - wishes.get(name, baseline)) > 0).pick(baseline, wish)
        else:
            wish = sheet.value(wishes.get(name, actuator.rest))
        command = possible(sheet, name, actuator, wish, task.interval)
        if actuator.baseline:
            note_command(sheet, name, command, led=1 - astray if name in wishes else None)
        sheet["command", name] = command
        if name in fading:
            sheet["own command", name] = command


def effort(sheet: Sheet, law: Law, index: int) -> Value:
    """Return a continuous output of the head, less what it would be at rest."""
    output = sheet[law.output(index)]
    return output - sheet[law.output(index, at_rest=True)] if law.offset_free else output


def _beside_the_mean(sheet: Sheet, law: Law, name: str, index: int) -> Value:
    actuator, mean = law.task.actuators[name], sheet["mean_command", name, law.resets[name].steps]
    low, high = actuator.bounds
    demand = mean + effort(sheet, law, index) * min(
        high - low, 2 * (actuator.authority or math.inf)
    )
    for trade in (trade for trade in law.trades if name in trade.moves):
        demand += _room(sheet, law, trade) * (trade.pace * trade.moves[name])
    if actuator.authority:  # hand a lasting load to the baseline, or no authority would be left
        apart, room = sheet["baseline", name, 1] - mean, actuator.authority / 4
        demand += LEAK * (apart - apart.clip(-room, room))
    return demand.clip(low, high)


def _room(sheet: Sheet, law: Law, trade: Trade) -> Value:
    """Return how many times its moves the mean commands can still make."""
    room = sheet.value(1)
    for name, move in trade.moves.items():
        actuator, mean = law.task.actuators[name], ("mean_command", name, law.resets[name].steps)
        end = actuator.full if move * (actuator.full - actuator.off) > 0 else actuator.off
        room = room.at_most((end - sheet[mean]) / move)
    return (room - TRIFLE).at_least(0)


def _transfer(sheet: Sheet, name: str, span: float, demand: Value) -> Value:
    """Return what to add to go on from somebody else's command. It fades out."""
    last = sheet["command", name]
    apart = last - sheet["own command", name]
    gap = FADE * (sheet["transfer", name] + apart * (abs(apart) > ROUNDING * span))
    gap = sheet["taking over"].pick(last - demand, sheet["own", name] * gap)
    sheet["transfer", name], sheet["own", name] = gap, 1
    return gap


def _best_action(sheet: Sheet, law: Law) -> dict[str, Value]:
    """Return the choices whose cost is lowest; of equal ones, the first."""
    if not law.choices:
        return {}
    lowest, best = sheet[law.output(0)], [sheet.value(value) for value in law.actions[0]]
    for index in range(1, len(law.actions)):
        cost = sheet[law.output(index)]
        best = [(cost < lowest).pick(*pair) for pair in zip(law.actions[index], best, strict=True)]
        lowest = lowest.at_most(cost)
    return dict(zip(law.choices, best, strict=True))


def possible(sheet: Sheet, name: str, actuator: Actuator, wish: Value, interval: float) -> Value:
    """Return the command nearest to the wish that range, levels, rate and relay times allow."""
    last, step = sheet["command", name], (actuator.rate_limit or math.inf) * interval
    if not actuator.levels:
        wish = wish.clip(last - step, last + step) if actuator.rate_limit else wish
        return wish.clip(*actuator.bounds)
    levels = sorted(actuator.levels)
    command = sheet.value(levels[0])
    for below, level in itertools.pairwise(levels):
        up = wish > (below + level) / 2
        if actuator.rate_limit:
            reach = step + 1e-6 * max(map(abs, actuator.bounds))  # room for single precision
            up = (up | (last > below + reach)) * (last > level - reach)
        command = up.pick(level, command)
    if actuator.min_on or actuator.min_off:
        return sheet["lock", name, 1].pick(last, command)
    return command
