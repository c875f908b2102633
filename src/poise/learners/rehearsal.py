"""A dry run on made-up readings, so that a live plant never waits for the compiler."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from poise.arrays import Array
from poise.errors import PoiseError
from poise.learners.protocol import Learner
from poise.learners.training import Training
from poise.task import Task, override

STEPS = 60
BRIEF = {"learner.nfq-dyna.effort": 0.01}  # its first rounds already use every kernel
WANDER = 1e-3  # of the room that a reading has


class _StandIn:
    """A plant whose readings follow the commands a little, well inside the limits."""

    batched = False
    live = False

    def __init__(self, task: Task) -> None:
        self._task, self._rng = task, np.random.default_rng(0)
        limits = task.limit_bounds
        usual = np.array([sensor.usual_target for sensor in task.sensors.values()])
        self._room = np.minimum(limits[1] - limits[0], 1 + abs(usual))[:, None]
        margin = self._room[:, 0] / 4
        self._centre = usual.clip(limits[0] + margin, limits[1] - margin)[:, None]
        self._largest = np.array([[np.abs(a.bounds).max()] for a in task.actuators.values()])
        self._state = 0.0

    def reset(self, seed: int, count: int, start: Mapping[str, Array]) -> Array:
        return self.read()

    def send(self, commands: Array) -> None:
        self._state = 0.8 * self._state + float(np.mean(commands / self._largest))

    def read(self) -> Array:
        wander = WANDER * self._rng.normal(self._state, 0.05, self._centre.shape)
        reported = np.array([[self._state], [0], [0]])[: 3 * self._task.rewarded]
        return np.vstack([self._centre + self._room * wander, reported])

    def stop(self) -> None:
        pass

    def close(self) -> None:
        pass


def rehearse(learner: Learner) -> None:
    """Take another learner of this kind through all that it does while it has the plant."""
    # The user's own cost function need not cope with made-up readings.
    cost = learner.task.cost_function and (lambda readings, *_: sum(readings.values()))
    task = override(learner.task, {"episode_steps": STEPS, "cost_function": cost, **BRIEF})
    training = Training(type(learner)(task, 0, episodes=1), _StandIn(task))
    with suppress(PoiseError):  # it may rightly find that such data teach nothing
        training.step()
        training.play()  # with what it has learned
