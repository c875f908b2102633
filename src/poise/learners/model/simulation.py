"""A model in the place of a plant, so that the one loop can try controllers on it."""

from collections.abc import Mapping, Sequence

import numpy as np

from poise.arrays import Array
from poise.control.episode import Episode
from poise.learners.model.data import Steps, thin
from poise.learners.model.model import Model, open_loop


class ModelPlant:
    """Starts where the episodes started, or for logs anywhere in them.

    `member` picks one net of the ensemble in place of their mean. Each plant's actuators are off
    by a gain error of up to `gain`, and by a load of up to `load` times half their span. With
    `hush`, each plant gets a random part of the noise.
    """

    batched = True
    live = False

    def __init__(
        self,
        model: Model,
        episodes: Sequence[Episode],
        member: int | None = None,
        *,
        gain: float = 0.0,
        load: float = 0.0,
        hush: bool = False,
    ) -> None:
        self._hush = hush
        self.model, self.member, self._errors = model, member, {"gain": gain, "load": load}
        self._task = task = model.dynamics.task
        self._stepper, self._readings, self._commands = open_loop(model.dynamics)
        episodes = thin(episodes)
        self._steps = steps = Steps(task, episodes, model.dynamics.features)
        firsts = np.flatnonzero(steps.age == 0)[[episode.from_rest for episode in episodes]]
        self._starts = firsts if len(firsts) else np.flatnonzero(steps.reliable)

    def reset(self, seed: int, count: int, start: Mapping[str, Array]) -> Array:
        rng = np.random.default_rng(seed)
        cells = self._stepper.cells
        self._board = self._steps.board(cells, rng.choice(self._starts, count))
        self._stepper.shuffle_noise(self._board, rng, hush=self._hush)
        for name, values in start.items():
            for key in cells.keys() & {("reading", name), ("last", name)}:
                self._board[cells[key]] = values
        for kind, size in self._errors.items():
            for name in self._task.actuators:
                self._board[cells[kind, name]] = rng.uniform(-size, size, count)
        return self.read()

    def send(self, commands: Array) -> None:
        self._board[self._commands] = commands
        self._stepper.step(self._board, self.member)

    def read(self) -> Array:
        readings = self._board[self._readings]
        if not self._task.rewarded:
            return readings.astype(float)
        cost, ended = self._board[self._stepper.cells["learned cost"]], np.zeros(len(readings[0]))
        if endings := self.model.endings:
            chances = endings.chances(readings)
            ended = chances.max(axis=0) > 0.5
            cost = np.where(ended, endings.costs[chances.argmax(axis=0)], cost)
        return np.vstack([readings, -cost, ended, np.zeros(len(cost))])

    def stop(self) -> None:
        """Nothing moves between episodes."""

    def close(self) -> None:
        """There is nothing to let go of."""
