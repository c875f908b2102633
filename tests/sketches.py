"""Small tasks, controllers and a plant for the tests of the core."""

import numpy as np

from poise.control.controller import Controller
from poise.control.episode import Episode
from poise.control.law import Law
from poise.task import Ending, Task, validate
from poise.task.files import merge

TANK = {
    "interval": 0.5,
    "episode_steps": 10,
    "sensors": {"y": {"target": 1.0, "tolerance": 0.25, "limits": [-4, 6]}},
    "actuators": {"u": {"range": [-2, 2], "safe": 0}},
}


def sketch(changes=None, **top):
    """Return a task with one sensor, y, and one actuator, u, with dotted keys changed."""
    return validate(Task, merge(TANK, changes or {}) | top, "tank.toml")


def relay(levels, changes=None):
    return sketch({"actuators.u.range": None, "actuators.u.levels": levels, **(changes or {})})


def baseline_only(task):
    return Controller(Law(task=task), None)


def episode(readings, commands=None, target=1.0, ending=Ending.TIMEOUT, **more):
    """Return an episode of one sensor and one actuator."""
    steps = len(readings) - 1
    return Episode(
        time=0.5 * np.arange(steps + 1),
        readings=np.array(readings, float)[:, None],
        commands=np.array([0] * steps if commands is None else commands, float).reshape(-1, 1),
        targets=np.full((steps, 1), target),
        ending=ending,
        **more,
    )


class Integrator:
    """A plant whose reading moves by its command in each step."""

    live = False

    def __init__(self, batched=True):
        self.batched = batched
        self.seeds, self.stops = [], 0

    def reset(self, seed, count, start):
        self.seeds.append(seed)
        self.y = np.zeros((1, count)) + start.get("y", 0)
        return self.y

    def send(self, commands):
        self.y = self.y + commands

    def read(self):
        return self.y

    def stop(self):
        self.stops += 1

    def close(self):
        pass
