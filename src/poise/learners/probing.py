"""Excites a plant of which nothing is known yet, and keeps off its limits as well as it can."""

import numpy as np

from poise.arrays import Array
from poise.control.controller import Controller
from poise.control.heads import Dice
from poise.control.law import Law
from poise.task import Task

LAGS = 5  # of the commands, in the small linear model that foresees a limit
AHEAD = 8
BLIND_STEPS = 10  # until there is such a model, commands alternate and so cancel
ROWS = 300


class Probe:
    """Holds random commands for random times. Every hard rule of the task applies to them."""

    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        self.task, self.rng = task, rng
        actuators = task.actuators.items()
        law = Law(
            task=task,
            choices={name: actuator.levels for name, actuator in actuators if actuator.levels},
            continuous=tuple(name for name, actuator in actuators if actuator.range),
        )
        self._controller = Controller(law, Dice(law.output_count, 0))
        self.take_over = self._controller.take_over
        low, high = np.array([actuator.bounds for _, actuator in actuators]).T
        self._middle, self._half = (low + high) / 2, (high - low) / 2
        self._chosen = [index for index, (_, a) in enumerate(actuators) if a.levels]
        self._continuous = [index for index, (_, a) in enumerate(actuators) if a.range]
        bands = [sensor.guard_band or (-np.inf, np.inf) for sensor in task.sensors.values()]
        self._limited = np.flatnonzero(np.isfinite(bands).any(axis=1))
        self._bands = np.array(bands)[self._limited]
        self.reset()

    def reset(self, count: int = 1) -> None:
        self._controller.reset(count)
        self._shares = np.zeros(len(self._middle))  # each command, from -1 to 1 over its span
        self._holds = np.zeros(len(self._middle))
        self._readings: list[Array] = []
        self._sent: list[Array] = []

    def decide(self, readings: Array, targets: Array) -> Array:
        controller, law = self._controller, self._controller.law
        self._readings.append(readings[self._limited, 0])
        self._draw()
        if len(self._limited) and len(self._sent) >= BLIND_STEPS:
            self._shield()
        controller.sense(readings, targets)
        if law.choices:
            wish = (self._middle + self._half * self._shares)[self._chosen]
            controller.outputs[: len(law.actions), 0] = np.abs(law.actions - wish).sum(axis=1)
        controller.outputs[len(law.actions) :, 0] = np.arctanh(
            0.9999 * self._shares[self._continuous]
        )
        commands = controller.actuate()
        self._sent.append((commands[:, 0] - self._middle) / self._half)
        return commands

    def _draw(self) -> None:
        rng, count, step = self.rng, len(self._shares), len(self._sent)
        if len(self._limited) and step < BLIND_STEPS:
            signs = rng.choice([-1.0, 1.0], count)
            self._shares = -self._shares if step % 2 else signs
            return
        longest = np.clip(self.task.episode_steps / 6, 4, 30)
        if len(self._limited):
            longest = min(longest, step / 3)
        self._holds -= 1
        due = self._holds <= 0
        self._holds[due] = np.round(longest ** rng.random(count))[due]
        self._shares[due] = rng.uniform(-1.5, 1.5, count).clip(-1, 1)[due]

    def _shield(self) -> None:
        """If holding these commands would leave a guard band, take those that do so least."""
        count = len(self._shares)
        options = np.vstack(
            [
                self._shares,
                np.zeros(count),
                np.eye(count),
                -np.eye(count),
                np.ones(count),
                -np.ones(count),
            ]
        )
        sent = np.vstack([np.zeros((LAGS, count)), self._sent[-ROWS:]])
        lagged = np.hstack([sent[LAGS - lag : len(sent) - lag] for lag in range(LAGS)])
        harm = np.zeros(len(options))
        for series, (low, high) in zip(
            np.array(self._readings[-ROWS - 1 :]).T, self._bands, strict=True
        ):
            change = np.diff(series, prepend=series[0])
            unit = change.std() + 1e-30
            x = np.c_[change[:-1] / unit, lagged, np.ones(len(lagged))]
            weights = np.linalg.solve(x.T @ x + 0.05 * np.eye(x.shape[1]), x.T @ change[1:] / unit)
            rate, level = change[-1] / unit, series[-1]
            past = np.tile(lagged[-1], (len(options), 1))
            for _ in range(AHEAD):
                past = np.hstack([options, past[:, :-count]])
                rate = np.clip(weights[0], -1, 1) * rate + past @ weights[1:-1] + weights[-1]
                level = level + unit * rate
                harm += np.abs(level - level.clip(low, high)) / unit
        if harm[0] > harm.min():
            self._shares, self._holds[:] = options[harm.argmin()], 2
