"""A small plant and its tasks, for the tests of `nfq` and of runs."""

import numpy as np

from poise.control.episode import Episode
from poise.plants import open_task
from poise.task import Ending

TASK = {
    "interval": 1.0,
    "episode_steps": 20,
    "sensors": {"level": {"target": 5.0, "tolerance": 1.0, "limits": [-20.0, 20.0]}},
    "actuators": {"pump": {"levels": [-1, 0, 1], "safe": 0}},
    "learner": {"nfq": {"epochs": 60}},
}


class Tank:
    """The level changes by half the command. `events` maps a step, counted overall, to a call."""

    def __init__(self, events=None):
        self.events, self.steps, self.closed = events or {}, 0, False

    def reset(self, seed=None):
        self.level = np.random.default_rng(seed).uniform(1, 9)
        return {"level": self.level}

    def step(self, commands):
        self.steps += 1
        self.level += commands["pump"] / 2
        return self.events.get(self.steps, dict)() or {"level": self.level}

    def close(self):
        self.closed = True


def tank_task(overrides=None, cost=None, **settings):
    nfq = {f"learner.nfq.{key}": value for key, value in settings.items()}
    return open_task(TASK, (overrides or {}) | nfq, cost)


def episode(levels, commands, ending=Ending.TIMEOUT, target=5.0, **more):
    levels, commands = np.array(levels, float), np.array(commands, float)
    return Episode(
        time=np.arange(len(levels), dtype=float),
        readings=levels.reshape(len(levels), -1),
        commands=commands.reshape(len(commands), -1),
        targets=np.zeros((len(commands), levels[0].size)) + target,
        ending=ending,
        **more,
    )


def wandering(count, steps, low=1, high=9, seed=0):
    """Return episodes of the tank under random commands."""
    rng = np.random.default_rng(seed)
    commands = rng.integers(-1, 2, (count, steps))
    starts = rng.uniform(low, high, count)
    return [
        episode(start + np.append(0, sent.cumsum() / 2), sent)
        for start, sent in zip(starts, commands, strict=True)
    ]
