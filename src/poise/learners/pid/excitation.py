"""Test signals that show a plant's dynamics while keeping away from its limits."""

import numpy as np

from poise.arrays import Array
from poise.control.controller import Controller
from poise.control.heads import Dice
from poise.control.law import Law
from poise.task import Task

DITHER = 0.25  # of an actuator's span: the most that is added to a loop with no stated authority
LOOK_AHEAD = 4  # steps over which a reading is extrapolated towards its guard band
MEMORY = 500  # steps from which the way back is estimated


class Excitation(Controller):
    """Random steps, held for short and long times, on top of each actuator's loop if it has one.

    Near a limit a loop takes over, as in any controller. An actuator without one is moved the way
    that has so far brought that reading back.
    """

    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        actuators = dict(task.actuators)
        for name, actuator in actuators.items():
            if actuator.baseline and actuator.range and not actuator.authority:
                reach = DITHER * float(np.ptp(actuator.range))
                actuators[name] = actuator.model_copy(update={"authority": reach})
        task = task.model_copy(update={"actuators": actuators})
        self._rng = rng
        self._free = np.array([a.baseline is None for a in actuators.values()])
        bands = [sensor.guard_band or (-np.inf, np.inf) for sensor in task.sensors.values()]
        self._low, self._high = np.array(bands).T
        super().__init__(Law(task=task, continuous=tuple(actuators)), Dice(len(actuators), 0))

    def reset(self, count: int = 1) -> None:
        super().reset(count)
        self._shares = np.zeros(len(self._free))
        self._left = np.zeros(len(self._free))
        self._seen: list[Array] = []
        self._sent: list[Array] = []

    def think(self) -> None:
        self._seen.append(self._readings[:, 0].copy())
        self._sent.append(self.commands[:, 0].copy())
        due = self._left <= 0
        # Holds lengthen as the episode goes on: the way back must be known before it is needed.
        longest = min(self.task.episode_steps / 5, 2 + len(self._seen))
        self._left[due] = np.exp(self._rng.uniform(0, np.log(max(longest, 2)), due.sum()))
        self._shares[due] = self._rng.uniform(-1, 1, due.sum())
        self._left -= 1
        back = self._way_back()
        turned = self._free & (back != 0)
        self._shares[turned], self._left[turned] = back[turned], 1
        self.outputs[:, 0] = np.arctanh(0.9999 * self._shares)

    def _way_back(self) -> Array:
        """Return for each actuator the end of its range that leads back into the guard band."""
        seen, sent = np.array(self._seen[-MEMORY:]), np.array(self._sent[-MEMORY:])
        earlier = seen[-min(len(seen), 1 + LOOK_AHEAD)]
        ahead = 2 * seen[-1] - earlier
        wanted = (ahead < self._low) * 1.0 - (ahead > self._high)
        if len(seen) < 2 * LOOK_AHEAD or not wanted.any():
            return np.zeros(len(self._free))
        # Regress each reading's change over a few steps on the commands and on where it was.
        change = seen[LOOK_AHEAD:] - seen[:-LOOK_AHEAD]
        pushes = sum(sent[1 + k : len(sent) - LOOK_AHEAD + 1 + k] for k in range(LOOK_AHEAD))
        causes = np.column_stack([pushes, seen[:-LOOK_AHEAD, wanted != 0]])
        causes = (causes - causes.mean(axis=0)) / (causes.std(axis=0) + 1e-12)
        effects = np.linalg.lstsq(causes, change - change.mean(axis=0), rcond=1e-3)[0]
        pull = effects[: len(self._free)] / (change.std(axis=0) + 1e-12) @ wanted
        back: Array = np.sign(pull) * (np.abs(pull) > 0.2 * np.abs(pull).max())
        return back
