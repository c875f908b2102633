"""Noise on the action that dies away, and may wake when the learned values stop fitting."""

from collections import deque
from itertools import islice

import numpy as np
from pydantic import Field

from poise.arrays import Array
from poise.task import Config

RECENT = 4  # windows too new to compare with, or a misfit that builds up would raise its own bar


class ExplorationSettings(Config):
    noise: float = Field(1.0, ge=0)
    """The deviation of the first noise on an action, where 1 is half the actuator's span."""
    noise_steps: int = Field(500, ge=1)
    """The noise falls evenly to zero over this many steps."""
    wake: bool = False
    """Whether exploration starts again when the learned values stop fitting."""
    wake_window: int = Field(250, ge=1)
    """The misfit is the sum of the values' errors over this many steps."""
    wake_history: int = Field(60, ge=1, le=100_000)
    """A misfit is compared with those of this many earlier windows, since the last waking."""
    wake_ratio: float = Field(1.5, gt=0)
    """Exploration wakes if two in a row are worse than this many times the largest of them."""


class Exploration:
    """Errors of coarse values are large but cancel, and some windows are always far worse than
    most. So a misfit keeps its sign, and is compared with the worst of the past, not the mean."""

    def __init__(self, settings: ExplorationSettings) -> None:
        self.settings = settings
        self._steps = self._heard = 0
        self._misfit = 0.0
        self._past: deque[float] = deque(maxlen=settings.wake_history + RECENT)

    def next_level(self) -> float:
        """Count a step, and return the deviation of its noise."""
        left = 1 - self._steps / self.settings.noise_steps
        self._steps += 1
        return self.settings.noise * left if left > 0 else 0.0

    def wakes_on(self, surprise: float) -> bool:
        """Hear by how much a step was worse than its value said. Return whether that woke it."""
        self._misfit += surprise
        self._heard += 1
        if self._heard < self.settings.wake_window:
            return False
        misfit, past = self._misfit, self._past
        self._misfit, self._heard = 0.0, 0
        bar = self.settings.wake_ratio * max(
            map(abs, islice(past, self.settings.wake_history)), default=0
        )
        if len(past) == past.maxlen and min(misfit, past[-1]) > bar:
            past.clear()
            self._steps = 0
            return True
        past.append(misfit)
        return False

    def snapshot(self) -> Array:
        return np.array([self._steps, self._heard, self._misfit, *self._past])

    def restore(self, snapshot: Array) -> None:
        steps, heard, self._misfit, *past = snapshot.tolist()
        self._steps, self._heard = int(steps), int(heard)
        self._past = deque(past, self._past.maxlen)
