"""Real-world effects that a task file can put on any simulated plant (Stephan et al.)."""

import itertools
import math
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from poise.arrays import Array
from poise.errors import InputError, suggest
from poise.plants.protocol import Plant
from poise.plants.simulated.base import BLOCK_VALUES, normals
from poise.task import Config, Task, validate

MAX_DEAD_TIME = 1000

Sizes = NonNegativeFloat | dict[str, NonNegativeFloat]
Amounts = float | dict[str, float]


class Disturbance(Config):
    """`[plant.effects.disturbance]`: a hidden sine wave that is added to the commands."""

    amplitude: Amounts
    """In the command's unit."""
    period: PositiveFloat
    """In seconds. The phase runs on from one episode to the next."""


class Load(Config):
    """`[plant.effects.load]`: a hidden constant that is added to the commands."""

    size: Amounts
    """In the command's unit."""
    seconds: NonNegativeFloat = 0.0
    """It appears this long into each episode."""


class Effects(Config):
    """`[plant.effects]`. A size is one number for all, or a table such as `{ level = 0.1 }`."""

    dead_time: int = Field(0, ge=0, le=MAX_DEAD_TIME)
    """Commands reach the plant this many steps late."""
    reading_dead_time: int = Field(0, ge=0, le=MAX_DEAD_TIME)
    """Readings reach the controller this many steps late."""
    gain: Amounts = 1.0
    """Multiplies the commands; for a range without 0, their distance from its middle."""
    actuator_noise: Sizes = 0.0
    """The deviation of Gaussian noise on the commands."""
    sensor_noise: Sizes = 0.0
    """The deviation of Gaussian noise on the readings."""
    quantisation: Sizes = 0.0
    """Readings are rounded to multiples of this, after the noise."""
    disturbance: Disturbance | None = None
    """A hidden sine wave, such as wind."""
    load: Load | None = None
    """A hidden step."""
    saturate: bool = False
    """Whether the commands are kept within the actuators' ranges after all these effects."""


def read_effects(task: Task) -> Effects:
    return validate(Effects, task.plant.get("effects", {}), task.source, "plant.effects")


class Affected:
    """A plant seen through effects. A reward and an ending pass through as they are."""

    live = False

    def __init__(self, task: Task, plant: Plant, effects: Effects) -> None:
        self.inner, self._effects = plant, effects
        self.batched = plant.batched
        self._sensors = len(task.sensors)
        self._rest = np.array([[actuator.rest] for actuator in task.actuators.values()])
        self._bounds = np.array([a.bounds for a in task.actuators.values()]).T[:, :, None]
        low, high = self._bounds
        self._pivot = np.where(low * high > 0, (low + high) / 2, 0)
        wave = effects.disturbance or Disturbance(amplitude=0, period=1)
        load = effects.load or Load(size=0)
        self._gain = _column(task, "actuators", "gain", effects.gain, 1.0)
        self._jitter = _column(task, "actuators", "actuator_noise", effects.actuator_noise)
        self._amplitude = _column(task, "actuators", "disturbance.amplitude", wave.amplitude)
        self._load = _column(task, "actuators", "load.size", load.size)
        self._noise = _column(task, "sensors", "sensor_noise", effects.sensor_noise)
        self._quantum = _column(task, "sensors", "quantisation", effects.quantisation)
        self._turns_per_step = task.interval / wave.period
        self._load_step = task.steps_in(load.seconds)
        self._scales = bool((self._gain != 1).any())
        self._adds = self._scales or bool(np.any([self._jitter, self._amplitude, self._load]))
        self._blurs = bool(np.any([self._noise, self._quantum]))
        self.steps = 0  # of all episodes so far: the wave's clock

    def reset(self, seed: int, count: int, start: Mapping[str, Array]) -> Array:
        effects = self._effects
        # Each effect has a stream of its own, so that adding one leaves the others as they were.
        self._offsets = self._draw_offsets(np.random.default_rng([seed, 1]), count, self.steps)
        self._normals = normals(np.random.default_rng([seed, 2]), self._sensors, count)
        self._commands = deque([np.repeat(self._rest, count, axis=1)] * effects.dead_time)
        first = self._blur(self.inner.reset(seed, count, start))
        self._readings = deque([first[: self._sensors].copy()] * effects.reading_dead_time)
        return first

    def send(self, commands: Array) -> None:
        if self._commands:
            self._commands.append(commands.copy())
            commands = self._commands.popleft()
        if self._scales:
            commands = commands * self._gain
        if self._adds:
            commands = commands + next(self._offsets)
        if self._effects.saturate:
            commands = commands.clip(*self._bounds)
        self.steps += 1
        self.inner.send(commands)

    def read(self) -> Array:
        reported = self._blur(self.inner.read())
        if not self._readings:
            return reported
        self._readings.append(reported[: self._sensors].copy())
        return np.concatenate([self._readings.popleft(), reported[self._sensors :]])

    def stop(self) -> None:
        self.inner.stop()

    def close(self) -> None:
        self.inner.close()

    def _draw_offsets(self, rng: np.random.Generator, count: int, past: int) -> Iterator[Array]:
        """Yield all that is added to the commands. A batch meets the wave at every phase."""
        length = 1 + BLOCK_VALUES // (8 * self._rest.size * count)
        for first in itertools.count(0, length):
            steps = np.arange(first, first + length)[:, None, None]
            turns = (past + steps) * self._turns_per_step + np.arange(count) / count
            yield from (
                self._pivot * (1 - self._gain)
                + self._amplitude * np.sin(math.tau * turns)
                + self._load * (steps >= self._load_step)
                + self._jitter * rng.standard_normal((length, self._rest.size, count))
            )

    def _blur(self, reported: Array) -> Array:
        if not self._blurs:
            return reported
        readings = reported[: self._sensors] + self._noise * next(self._normals)
        coarse = self._quantum > 0
        rounded = np.round(readings / np.where(coarse, self._quantum, 1)) * self._quantum
        return np.concatenate([np.where(coarse, rounded, readings), reported[self._sensors :]])


def _column(
    task: Task,
    table: Literal["sensors", "actuators"],
    key: str,
    given: Amounts,
    otherwise: float = 0.0,
) -> Array:
    names = getattr(task, table)
    sizes = given if isinstance(given, dict) else dict.fromkeys(names, given)
    for name in sizes:
        if name not in names:
            raise InputError(
                f"{task.source}: plant.effects.{key}: '{name}' is not among the {table}. "
                f"{suggest(name, names)}"
            )
    return np.array([[sizes.get(name, otherwise)] for name in names], float)


def rewind(plant: Plant, steps: int = 0) -> None:
    """Put a hidden wave where it is after so many steps, so that a seed repeats an episode."""
    while isinstance(plant, Affected):
        plant.steps = steps
        plant = plant.inner


@contextmanager
def rewound(plant: Plant) -> Iterator[None]:
    """Let the block meet a hidden wave from its beginning, and then put the wave back."""
    steps = plant.steps if isinstance(plant, Affected) else 0
    rewind(plant)
    try:
        yield
    finally:
        rewind(plant, steps)
