"""Dry friction, a bent reading and contacts: what no short polynomial expresses."""

import gymnasium
import numpy as np
import pytest
from lags import Lag, lag_task, probed, trained

from poise.control.loop import run_test
from poise.model.fitting import fit_model
from poise.model.response import PlantModel
from poise.plants import open_plant, open_task

FREE = lag_task({"sensors.y.limits": None, "episode_steps": 150})


class Slide(Lag):
    """A mass that stays put unless the command exceeds `friction`."""

    def __init__(self, friction):
        super().__init__(noise=2e-4)
        self.friction = friction

    def reset(self, seed, count, start):
        self.speed = 0.0
        return super().reset(seed, count, start)

    def send(self, commands):
        free, slack = 0.7 * self.speed + 0.02 * commands, 0.02 * self.friction
        self.speed = free - free.clip(-slack, slack)
        self.y = self.y + self.speed


def test_dry_friction_holds_the_model_as_it_holds_the_plant():
    model = fit_model(FREE, probed(FREE, Slide(0.4), steps=200))
    assert model.dynamics.has("friction")
    weak, strong = (PlantModel(model).simulate({"u": [u] * 30}, {"y": 0})["y"] for u in (0.3, 1))
    assert abs(weak.iloc[-1]) < 0.02
    assert strong.iloc[-1] - strong.iloc[-2] == pytest.approx(0.02 * 0.6 / 0.3, rel=0.05)
    assert not fit_model(FREE, probed(FREE, Slide(0), steps=200)).dynamics.has("friction")


class Titration(Lag):
    def read(self):
        return np.arcsinh(6 * self.y) + 0.004 * self.rng.normal(size=self.y.shape)


def test_a_bent_reading_is_straightened():
    plant = Titration(0.9, 0.1, delay=2)
    model = fit_model(FREE, probed(FREE, plant, steps=200))
    (unseen,) = probed(FREE, plant, starts=1, steps=200, seed=9)
    starts = np.arange(10, 170)
    missed = model.forecast(unseen, starts, 20)[-1, :, 0] - unseen.readings[starts + 20, 0]
    assert np.sqrt(np.mean(missed**2)) < 0.05 * unseen.readings.std()
    for reading in 0, 1.5:
        a, b, c, *_ = PlantModel(model).linearise({"y": reading})
        gain = (c @ np.linalg.solve(np.eye(len(a)) - a, b)).item()
        assert gain == pytest.approx(6 / np.cosh(reading), rel=0.25)


def test_a_linear_plant_gets_no_curve():
    for seed in range(4):
        model = fit_model(FREE, probed(FREE, Lag(0.9, 0.1, 2, 0.02), steps=200, seed=seed))
        assert not model.dynamics.units["y"].curve


class Drop(gymnasium.Env):
    """A weight on a jet. Two steps after it touches, it has either landed or broken."""

    observation_space = gymnasium.spaces.Box(-9, 9, (3,), float)
    action_space = gymnasium.spaces.Box(0, 1, (1,), float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.touched = np.array([self.np_random.uniform(0.1, 0.6), 0, 0]), []
        return self.state.copy(), {}

    def step(self, action):
        height, speed, _ = self.state
        speed += 0.06 * action[0] - 0.04
        height += 0.1 * speed
        self.touched += [speed] * bool(height <= 0 or self.touched)
        self.state = np.array([0, 0, 1] if len(self.touched) > 1 else [height, speed, height <= 0])
        if len(self.touched) == 3:
            return self.state.copy(), 20.0 if self.touched[0] > -0.3 else -20.0, True, False, {}
        return self.state.copy(), -0.1, False, False, {}


def test_a_hard_touch_is_avoided_though_the_ending_comes_later():
    rig = gymnasium.wrappers.TimeLimit(Drop(), 100)
    task = open_task(rig, {"learner.nfq-dyna.effort": 0.5})
    training = trained(task, open_plant(task, rig), 14)
    controller = training.choose().controller
    episodes = run_test(task, open_plant(task, rig), controller, starts=20, steps=100, seed=7)
    assert sum(episode.rewards[-1] == 20 for episode in episodes) >= 16
