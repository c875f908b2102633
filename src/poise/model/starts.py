"""Where rollouts in the model start."""

from functools import cached_property

import numpy as np

from poise.arrays import Array, Indices
from poise.model.loop import ClosedLoop
from poise.task.schedule import draw_starts, draw_targets

WIDE = 1.5
NEAR = 0.4  # of the way from a rest to a state of the data, at most


class Starts:
    """Draws boards of plants that the data allow, whose controller has just begun."""

    def __init__(self, loop: ClosedLoop, rng: np.random.Generator) -> None:
        self.loop, self.model, self.task, self.rng = loop, loop.model, loop.task, rng
        self._keys = self.model.dynamics.memory
        bands = [sensor.guard_band or (-np.inf, np.inf) for sensor in self.task.sensors.values()]
        self._low, self._high = np.array(bands).T

    def board(self, memory: Array, targets: Array | None = None) -> Array:
        """Return plants with this memory, whose controller has yet to begin."""
        count = memory.shape[1]
        board = self.loop.board(self.model.draw(count, self.rng), memory)
        board[self.loop.cells["breakaway"]] *= self.rng.uniform(0, 2, count)
        if targets is None:
            targets = draw_targets(self.task, self.rng, count)
        self.loop.aim(board, targets[: len(self._low)].clip(*self.task.target_bounds[:, :, None]))
        return board

    def _under_way(self, memory: Array, targets: Array | None = None) -> Array:
        board = self.board(memory, targets)
        self.loop.begin(board, under_way=True)
        return board

    def _states(self, count: int) -> Array:
        """Draw the memory from rows of the data in which the observer knows it."""
        data = self.model.data
        known = np.flatnonzero(data.age >= np.minimum(4, data.age + data.left - 1))
        return self.model.observer.states[:, self.rng.choice(known, count)]

    @cached_property
    def beginnings(self) -> Indices:
        """The rows at which episodes began from rest. For logs, any that are off the limits."""
        data = self.model.data
        rows = np.flatnonzero(data.age == 0)[[episode.from_rest for episode in data.episodes]]
        if len(rows):
            return rows
        rows = np.flatnonzero((data.age == 0) | (len(data.episodes) < 5))
        safe = np.all((self._low <= data.readings[rows]) & (data.readings[rows] <= self._high), 1)
        return rows[safe] if safe.any() else rows

    def first(self, count: int, rows: Indices | None = None, *, wide: bool = False) -> Array:
        """Standing still, at about one of the `beginnings`; or `wide`, also well beyond them."""
        model, task, rng, seen = self.model, self.task, self.rng, self.model.data.readings
        here = seen[rng.choice(self.beginnings, count) if rows is None else rows]
        apart = task.changes(here, seen[rng.choice(self.beginnings, count)])
        apart *= [name in model.dynamics.equations for name in task.sensors]
        low = np.minimum(self._low, seen[self.beginnings].min(axis=0))
        high = np.maximum(self._high, seen[self.beginnings].max(axis=0))
        shares = rng.uniform(-0.3, 0.5, (count, 1))
        shares = shares + wide * WIDE * rng.standard_t(3, apart.shape) / np.sqrt(
            len(self.beginnings)
        )
        readings = (here + apart * shares).clip(low, high).T
        signals = dict(zip(task.sensors, readings, strict=True)) | draw_starts(task, rng, count)
        for name, actuator in task.actuators.items():
            bias, slopes = model.holding(name)
            usual = np.full(count, bias) + sum(signals[n] * k for n, k in slopes.items())
            signals[name] = usual.clip(*actuator.bounds)
        memory = model.still(np.array(list(signals.values())))
        loads = [key[0] == "model load" for key in self._keys]
        memory[loads] = self._states(count)[loads]
        board = self.board(memory)
        self.loop.begin(board)
        # Counted from a cold start's command, a changed gain would give itself away at once.
        for name, rests in zip(task.actuators, model.rest_commands, strict=True):
            board[self.loop.cells["pivot", name]] = rests.mean()
        return board

    def seen(self, count: int) -> Array:
        """As the plant was at some step."""
        return self._under_way(self._states(count))

    def at_rest(self, count: int, places: Indices | None = None) -> Array:
        """On target, under the command that holds it there: at any of the rests, or at these."""
        if places is None:
            places = self.rng.integers(self.model.rests.shape[1], size=count)
        signals = self.model.rests[:, places]
        return self._under_way(self.model.still(signals), signals)

    def released(self, count: int) -> Array:
        """A load has held the reading beyond its target with the command off, and has just gone.

        There are none unless it is a single loop whose command at rest follows its target.
        """
        task, rests = self.task, self.model.rests
        actuator, *others = task.actuators.values()
        if others or len(task.sensors) > 1 or np.ptp(rests[1]) < 0.05 * np.ptp(actuator.bounds):
            return self.at_rest(0)
        targets = rests[:, self.rng.integers(rests.shape[1], size=count)]
        signals = targets.copy()
        away = np.sign(
            (rests[0, 2] - rests[0, 1]) * (rests[1, 2] - rests[1, 1]) * (signals[1] - actuator.idle)
        )
        signals[0] += away * np.ptp(rests[0]) * self.rng.uniform(0, 0.4, count)
        signals[0], signals[1] = signals[0].clip(self._low[0], self._high[0]), actuator.idle
        return self._under_way(self.model.still(signals), targets)

    def near(self, count: int) -> Array:
        """Moving as the plant has, but close to a rest."""
        signals = self.model.rests[:, self.rng.integers(self.model.rests.shape[1], size=count)]
        still = self.model.still(signals)
        gap = self._states(count) - still
        for name in (name for name, sensor in self.task.sensors.items() if sensor.period):
            gap[self._places(name)] -= np.round(gap[self._places(name)])
        return self._under_way(still + gap * NEAR * self.rng.random(count) ** 2, signals)

    def anywhere(self, count: int) -> Array:
        """Moving as the plant has, but anywhere in the working range."""
        dynamics, rng, memory = self.model.dynamics, self.rng, self._states(count)
        for name in dynamics.equations:
            unit, places = dynamics.units[name], self._places(name)
            if name in self.task.controlled:
                values = rng.uniform(*self.model.span(name), count)
                memory[places] = unit.inward(values)
            elif not self.task.controlled:
                memory[places] = rng.choice(memory[places[0]], count)
        for cosine, sine in dynamics.circles:
            angle = rng.uniform(0, 2 * np.pi, count)
            memory[self._places(cosine)], memory[self._places(sine)] = np.cos(angle), np.sin(angle)
        return self._under_way(memory)

    def _places(self, name: str) -> list[int]:
        """Return where the memory holds a reading."""
        keys = {("value", name, 0), ("shown", name)}
        return [place for place, key in enumerate(self._keys) if key in keys]
