"""The episodes that a model is fitted to, end to end and in units of their own spread."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise
from typing import Literal, NamedTuple, TypeVar, cast

import numpy as np

from poise.arrays import Array, Indices, Mask
from poise.control.episode import Episode
from poise.formula import Value
from poise.model.history import informative
from poise.model.holds import hold_of, to_come, updates
from poise.task import Ending, Task

Signal = TypeVar("Signal", Value, Array)
Knots = tuple[float, ...]

MAX_STEPS = 6000  # more steps hardly improve so small a model
STRETCH = 250
LIVELY = 0.25  # of the commands' largest moves
SITTING = 0.01  # of the steps: a reading that spends so many at its extreme may be at a stop


def thin(task: Task, episodes: Sequence[Episode], most: int = MAX_STEPS) -> list[Episode]:
    """Return all the episodes, or about `most` steps of them.

    Of a long history, those are the informative stretches. Of many short episodes, half are spread
    evenly, and the rest are those in which the commands moved most, or that the plant ended.
    """
    episodes = list(filter(len, episodes))
    if sum(map(len, episodes)) <= most:
        return episodes
    if not task.rewarded and max(map(len, episodes)) > task.episode_steps:
        return informative(task, episodes, most)
    pieces = [e.part(k, k + STRETCH) for e in episodes for k in range(0, len(e), STRETCH)]
    wanted = max(2, most * len(pieces) // sum(map(len, pieces)))
    moved = np.array([piece.commands.std(axis=0) for piece in pieces])
    worth = (moved / (moved.max(axis=0) + 1e-30)).mean(axis=1)
    order = np.argsort(
        -worth - [piece.ending == Ending.TERMINAL for piece in pieces], kind="stable"
    )
    even = np.linspace(0, len(pieces) - 1, wanted // 2).astype(int)
    return [pieces[k] for k in sorted(list(dict.fromkeys([*even, *order]))[:wanted])]


def lively(moves: Array) -> Mask:
    """Return which moves are large. In a log's quiet stretches there is only noise to foresee."""
    return np.asarray(moves >= LIVELY * np.quantile(moves, 0.95))


class Variable(NamedTuple):
    """What an equation may depend on: a signal or its change in one step, `lag` steps ago."""

    kind: Literal["value", "change", "sine", "cosine", "target"]
    name: str
    lag: int = 0


@dataclass(frozen=True)
class Unit:
    """A model takes a signal as (value − centre) / scale, and its changes over `pace` too."""

    centre: float
    scale: float
    pace: float = 1.0
    quantum: float = 0.0  # a coarse sensor's step, in its own unit
    grid: float = 0.0  # one of the values that it can show
    hold: float = 0.0  # the steps between a slow sensor's updates
    curve: tuple[Knots, Knots] | None = None  # some of those values, and what they are bent to

    def inward(self, value: Signal) -> Signal:
        """Return a signal as the model takes it."""
        scaled = (value - self.centre) / self.scale
        return _along(scaled, *self.curve) if self.curve else scaled

    def outward(self, value: Signal) -> Signal:
        straight = _along(value, *self.curve[::-1]) if self.curve else value
        return straight * self.scale + self.centre


def _along(value: Signal, xs: Knots, ys: Knots) -> Signal:
    """Interpolate, and go straight on beyond the ends."""
    slopes = (np.diff(ys) / np.diff(xs)).tolist()
    result = (value - xs[0]) * slopes[0] + ys[0]
    for knot, (before, after) in zip(xs[1:], pairwise(slopes), strict=False):
        result = result + (value - knot).clip(0, np.inf) * (after - before)
    return cast(Signal, result)


class Data:
    """A row for each reading of the episodes, with the command that was sent on it.

    Between a slow sensor's updates its readings are `guesses`, or else lie on straight lines.
    """

    def __init__(
        self,
        task: Task,
        episodes: Sequence[Episode],
        units: dict[str, Unit] | None = None,
        guesses: dict[str, Array] | None = None,
    ) -> None:
        self.task, self.episodes = task, episodes
        self.age = np.concatenate([np.arange(len(e) + 1) for e in episodes])
        self.left = np.concatenate([np.arange(len(e), -1, -1) for e in episodes])
        """How many steps of its episode are still to come."""
        self.readings = np.concatenate([e.readings for e in episodes])
        self.commands, self.targets = (
            np.concatenate([np.vstack([rows, rows[-1:]]) for rows in part])
            for part in zip(*((e.commands, e.targets) for e in episodes), strict=True)
        )
        earlier = np.arange(len(self)) - (self.age > 0)
        changes, holds = task.changes(self.readings[earlier], self.readings), {}
        shown = self.readings.copy()
        self.fresh: dict[str, Mask] = {}
        """For each slow sensor, the rows in which it has updated."""
        for index, (name, moves) in enumerate(zip(task.sensors, changes.T, strict=True)):
            # A disturbance that steps at a beat may really do so.
            driven = task.sensors[name].targets or task.sensors[name].disturbance is False
            holds[name] = units[name].hold if units else hold_of(moves * bool(driven), self.age)
            if holds[name]:
                self.fresh[name] = fresh = updates(moves, self.age, holds[name])
                line = shown[:, index] + to_come(moves, fresh, self.age)
                self.readings[:, index] = np.where(fresh, line, (guesses or {}).get(name, line))
        changes = task.changes(self.readings[earlier], self.readings)
        moving = [p for p in zip(task.sensors, self.readings.T, strict=True) if np.ptp(p[1])]
        self.circles = [
            (a, b)
            for (a, x), (b, y) in combinations(moving * task.rewarded, 2)
            if abs(x * x + y * y - 1).max() < 1e-4
        ]
        """The pairs of readings that are the cosine and the sine of one angle."""
        self.units = units or self._units(changes, shown, holds)
        signals = zip(self.units.items(), [*self.readings.T, *self.commands.T], strict=True)
        self.values = {name: unit.inward(row) for (name, unit), row in signals}
        self.moves = dict(zip(task.sensors, changes.T, strict=True))
        """Each reading's change since the row before. `changes` has it in the model's units."""
        self.changes = {name: row / self.units[name].scale for name, row in self.moves.items()}
        for name in (name for name in task.sensors if self.units[name].curve):
            self.changes[name] = self.values[name] - self.values[name][earlier]

    def __len__(self) -> int:
        return len(self.age)

    @cached_property
    def switches(self) -> list[str]:
        """The readings without a target that have only two values, as a contact has."""
        columns = zip(self.task.sensors.items(), self.readings.T, strict=True)
        return [
            n for (n, s), seen in columns if not s.targets and len(np.unique(seen)) <= 2 < len(seen)
        ]

    @property
    def contacts(self) -> list[str]:
        """The switches that change how a Gymnasium environment moves."""
        return self.switches * (self.task.rewarded and len(self.switches) < len(self.task.sensors))

    @cached_property
    def touching(self) -> Mask:
        """The rows in which a contact is not as it was at first."""
        closed = [self.values[name] != self.values[name][0] for name in self.contacts]
        return np.asarray(np.any([np.zeros(len(self), bool), *closed], axis=0))

    @property
    def under_way(self) -> bool:
        """Whether some stretches begin with a past that is not known, as in a log."""
        return not (self.task.rewarded or all(episode.from_rest for episode in self.episodes))

    @property
    def whole_state(self) -> bool:
        """Whether the readings are the whole state, as Gymnasium's are by convention."""
        return self.task.rewarded and not self.task.state.model_fields_set

    def _units(self, changes: Array, shown: Array, holds: dict[str, float]) -> dict[str, Unit]:
        units = {}
        columns = zip(self.task.sensors.items(), shown.T, changes.T, strict=True)
        for (name, sensor), values, moves in columns:
            centre, scale = float(values.mean()), float(values.std())
            if sensor.period:
                centre, scale = 0.0, sensor.period  # in turns
            elif any(name in pair for pair in self.circles):
                centre, scale = 0.0, 1.0
            elif scale <= 1e-7 * abs(centre):
                scale = abs(centre) + 1
            elif abs(centre) < scale:  # a natural zero makes for fewer terms
                centre = 0.0
            pace = float(np.sqrt(np.mean(moves**2))) / scale or 1.0
            units[name] = Unit(centre, scale, pace, _quantum(values), float(values[0]), holds[name])
        for (name, actuator), sent in zip(
            self.task.actuators.items(), self.commands.T, strict=True
        ):
            low, high = actuator.bounds
            centre = 0.0 if low == -high else float(sent.mean())
            units[name] = Unit(centre, max(float(sent.std()), 0.02 * (high - low)))
        return units

    def column(self, variable: Variable) -> Array:
        """Return a variable in each row. Before its episode, a signal had its first value."""
        kind, name, lag = variable
        unit = self.units[name]
        rows = np.arange(len(self)) - np.clip(lag, -self.left, self.age)
        if kind == "change":
            return np.asarray(self.changes[name][rows] / unit.pace)
        if kind == "target":
            aims: Array = self.targets[rows, list(self.task.sensors).index(name)]
            return unit.inward(aims)
        values: Array = self.values[name][rows]
        if kind == "value":
            return values
        return np.asarray((np.sin if kind == "sine" else np.cos)(2 * np.pi * values))

    def moves_around(self, rows: Indices, steps: int) -> Array:
        """Return how far the commands move within so many steps of each row, in their units."""
        sent = np.array([self.values[name] for name in self.task.actuators])
        around = (rows + np.arange(-steps, steps)[:, None]).clip(0)
        return np.asarray(np.ptp(sent[:, around], axis=1).max(axis=0))

    def jitter(self, name: str) -> float:
        """Return about the most that a reading's white noise can be, in the model's unit."""
        bends = np.diff(self.changes[name], 2)[self.age[2:] > 2]
        usual = np.quantile(np.abs(bends), 0.5) / 0.6745 / np.sqrt(20) if len(bends) else 0.0
        return float(max(usual, self.units[name].quantum / self.units[name].scale / np.sqrt(12)))

    def stride(self, name: str, share: float) -> float:
        """Return the change that a reading stays within in this share of the steps."""
        return float(np.quantile(abs(self.moves[name]), share))

    @cached_property
    def stops(self) -> dict[str, list[tuple[int, float, Mask]]]:
        """Where each reading may be at an end stop: the side, the value, and those rows."""
        return {n: [] if n in self.switches else self._stops(n) for n in self.task.sensors}

    def _stops(self, name: str) -> list[tuple[int, float, Mask]]:
        values, reach, found = self.values[name], 2.5 * self.jitter(name), []
        reach = min(reach, 0.01 * np.ptp(values)) if len(np.unique(values)) > 20 else -1
        for side in () if self.task.sensors[name].period else (-1, 1):
            there = side * values >= (side * values).max() - 2 * reach
            exactly = np.sum((side * values == (side * values).max()) & (self.age > 0))
            if np.sum(there[1:] & there[:-1]) > max(3, SITTING * len(self)) or (
                exactly > 1 and not self.units[name].quantum
            ):
                there = (
                    side * values == (side * values).max() if exactly > 3 or reach < 0 else there
                )
                found.append((side, float(np.median(values[there])), there))
        return found


def _quantum(values: Array) -> float:
    """Return the step in which the values lie, or 0 if they do not."""
    gaps = np.diff(np.unique(values))
    gaps = gaps[gaps > 1e-9 * np.ptp(values)]
    if len(gaps) < 4:
        return 0.0
    step = float(gaps[gaps < 1.5 * gaps.min()].mean())
    return step if np.quantile(np.abs(gaps / step - np.round(gaps / step)), 0.8) < 0.05 else 0.0
