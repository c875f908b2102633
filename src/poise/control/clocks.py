"""The clocks that pace the control loop."""

from typing import Protocol

from poise.plants.protocol import Plant
from poise.task import Task


class Clock(Protocol):
    def start(self) -> float:
        """Begin an episode, and return the time of its first readings."""

    def wait(self) -> float:
        """Wait until the next readings are due, and return their time in seconds."""


class SimulatedClock:
    """Time passes without waiting."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._step = 0

    def start(self) -> float:
        self._step = 0
        return 0.0

    def wait(self) -> float:
        self._step += 1
        return self._step * self._interval


def clock_for(task: Task, plant: Plant) -> Clock:
    return SimulatedClock(task.interval)
