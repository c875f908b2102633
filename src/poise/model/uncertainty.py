"""How wrong the plant may be: one answer for learning, tuning, testing and the verdict."""

from dataclasses import dataclass

import numpy as np

from poise.arrays import Array, Mask
from poise.model.model import Model
from poise.task import Task
from poise.words import duration

GAIN = (0.6, 1.5)
DELAY_SHARE, LEAST_DELAY = 0.4, 2  # of the dead time, and steps
LOAD = 0.1
EDGES = np.array([(-1, 0), (1, 0), (0, 1), (1, 1), (1, 0.5), (0.5, 1), (-1, 1), (0.5, 0.5)]).T
"""Plants at its edge: how far towards the highest gain or the lowest, and to the most dead time."""
RESERVE, WIDE_RESERVE = 0.75, 0.55  # of a margin may be claimed; the rest is for the model's error


def required(task: Task) -> Mask:
    """Whether the task states the low gain, the high gain and the dead time."""
    return np.array([bool(task.uncertainty.gain)] * 2 + [bool(task.uncertainty.dead_time)])


def reserve(model: Model) -> float:
    """The margins of a linear model with continuous commands are the surest."""
    smooth = all(actuator.range for actuator in model.task.actuators.values())
    return RESERVE if smooth and model.dynamics.linear else WIDE_RESERVE


@dataclass(frozen=True)
class Uncertainty:
    gain: tuple[float, float]
    delay: float  # more steps of dead time
    load: float  # a share of each command's span

    @classmethod
    def of(cls, task: Task, dead_time: float) -> "Uncertainty":
        """Return the task's, for a plant with so many steps of dead time."""
        stated, usual = task.uncertainty, max(LEAST_DELAY, DELAY_SHARE * dead_time)
        delay = usual if stated.dead_time is None else stated.dead_time / task.interval
        return cls(stated.gain or GAIN, delay, LOAD if stated.load is None else stated.load)

    def share(self, shares: Array) -> "Uncertainty":
        """Return so much of the low gain, the high gain, the delay and the load."""
        low, high, delay, load = map(float, shares)
        gain = self.gain[0] ** low, self.gain[1] ** high
        return Uncertainty(gain, self.delay * delay, self.load * load)

    def summary(self, interval: float) -> dict[str, object]:
        """Return it with the keys and units of `[uncertainty]`."""
        numbers = (*self.gain, self.delay * interval, self.load)
        low, high, seconds, load = (float(f"{number:.3g}") for number in numbers)
        return {"gain": [low, high], "dead_time": seconds, "load": load}

    def words(self, interval: float) -> str:
        return (
            f"{self.gain[0]:.2f} to {self.gain[1]:.2f} times the gain, "
            f"{duration(self.delay * interval)} more dead time, or a load of {self.load:.1%}"
        ).replace(".0%", "%")

    def gains(self, places: Array) -> Array:
        """Return the gains that lie so far, from −1 to 1, towards the lowest or the highest."""
        return np.where(places < 0, self.gain[0] ** -places, self.gain[1] ** places)
