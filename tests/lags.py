"""Plants with known laws, for the tests of the model and the default learner."""

from collections import deque

import numpy as np
from sketches import sketch

from poise.control.loop import run_test
from poise.learners import learner_class
from poise.learners.excitation import Excitation
from poise.learners.training import Training


class Lag:
    """y' = pole y + gain (u + load), with u `delay` steps late, read as offset + unit y."""

    batched, live = True, False

    def __init__(self, pole=0.8, gain=0.4, delay=0, noise=0.0, load=0.0, unit=1.0, offset=0.0):
        vars(self).update(locals())

    def reset(self, seed, count, start):
        self.rng = np.random.default_rng(seed)
        self.y = self.rng.uniform(-1, 0, (1, count))
        self.queue = deque([0.0] * self.delay)
        return self.read()

    def send(self, commands):
        self.queue.append(commands.copy())
        self.y = self.pole * self.y + self.gain * (self.queue.popleft() + self.load)

    def read(self):
        return self.offset + self.unit * (self.y + self.noise * self.rng.normal(size=self.y.shape))

    def stop(self):
        pass


class Sticky(Lag):
    valve = 0.0

    def send(self, commands):
        self.valve = np.clip(self.valve, commands - 0.1, commands + 0.1)
        super().send(self.valve)


def probed(task, plant, starts=3, steps=100, seed=0):
    probe = Excitation(task, np.random.default_rng(seed))
    return [
        run_test(task, plant, probe, starts=1, steps=steps, seed=seed + k)[0] for k in range(starts)
    ]


def lag_task(changes=None, effort=0.25):
    keys = {"sensors.y.tolerance": 0.1, "learner.nfq-dyna.effort": effort, **(changes or {})}
    return sketch(keys, episode_steps=50)


def trained(task, plant, episodes, seed=0):
    training = Training(learner_class("nfq-dyna")(task, seed, episodes), plant)
    while not training.over:
        training.step()
    return training
