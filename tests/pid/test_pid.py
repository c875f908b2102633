"""The `pid` learner, on plants whose good gains are known."""

from collections import deque

import numpy as np
import pytest

import poise
from poise.errors import InputError
from poise.learners.pid import PID, describe, pid_controller
from poise.learners.training import Training
from poise.model.fitting import fit_model
from poise.plants import open_plant, open_task
from poise.task import Ending
from poise.task.signals import Baseline

LOOP = {
    "interval": 2,
    "episode_steps": 50,
    "sensors": {"y": {"unit": "°C", "target_range": [-60, -40], "tolerance": 1}},
    "actuators": {"u": {"unit": "%", "range": [0, 100], "safe": 0}},
}


class Cooler:
    """Gain −1, a time constant of 20 s and a dead time of 4 s."""

    def reset(self, seed=None):
        self.y, self.pipe, self.rng = 0.0, deque([0, 0]), np.random.default_rng(seed)
        return {"y": self.y}

    def step(self, commands):
        self.pipe.append(commands["u"])
        self.y += (1 - np.exp(-0.1)) * (-self.pipe.popleft() - self.y)
        return {"y": self.y + 0.02 * self.rng.normal()}


class Crossed:
    """Each command acts mostly on the other's reading, and the units differ by thousands."""

    def reset(self, seed=None):
        self.y = np.zeros(2)
        return {"a": 0.0, "b": 0.0}

    def step(self, commands):
        self.y += 0.2 * (np.array([[0.3, 1], [1, 0.2]]) @ [commands["u"], commands["v"]] - self.y)
        return {"a": 1000 * self.y[0], "b": -self.y[1]}


def train(task, rig, episodes=None, overrides=None):
    task = open_task(task, overrides)
    training = Training(PID(task, 0, episodes), open_plant(task, rig))
    while not training.over:
        training.step()
    return training


@pytest.fixture(scope="module")
def cooled():
    return train(LOOP, Cooler(), 3)


def test_tuned_gains_beat_skogestad_s_rule_which_knows_the_plant(cooled):
    choice = cooled.choose()
    # For a dead time of 4 s and half an interval: kp = 20 / (2 * 5) and Ti = 20 s.
    rule = pid_controller(open_task(LOOP), {"u": Baseline(sensor="y", kp=-2, ki=-0.1, bias=50)})
    done = poise.evaluate(choice.controller, rule, plant=Cooler(), starts=5, robustness=True)
    tuned, ruled = ([t.sensors["y"].iae for t in each.tests.values()] for each in done.controllers)
    assert choice.controller.origin.trusted and done.controllers[0].tests["standard"].successes == 5
    assert sum(tuned) < sum(ruled) and tuned[0] < 1.05 * ruled[0]


def test_the_printed_gains_are_the_controller_s_with_form_and_units(cooled):
    choice = cooled.choose()
    pid = choice.controller.task.actuators["u"].baseline
    assert f"u holds y: kp = {pid.kp} %/°C, ki = {pid.ki} %/(°C·s)" in choice.reason
    assert "u = bias + kp e + ki integral(e) - kd dy/dt" in choice.reason


def test_a_resumed_learner_goes_on_as_the_first_would(cooled):
    resumed = PID(cooled.learner.task, 0, 3)
    resumed.restore(cooled.learner.snapshot())
    assert resumed.policy(3).task == cooled.learner.policy(3).task
    assert resumed.choose(cooled.episodes).reason == cooled.choose().reason


def test_loops_are_paired_by_their_effect():
    task = {
        "interval": 1,
        "episode_steps": 30,
        "sensors": {
            "a": {"target": 500, "tolerance": 20},
            "b": {"target": -0.4, "tolerance": 0.02},
        },
        "actuators": {"u": {"range": [-1, 1]}, "v": {"range": [-1, 1]}},
    }
    controller = train(task, Crossed(), 2).choose().controller
    u, v = (actuator.baseline for actuator in controller.task.actuators.values())
    assert (u.sensor, v.sensor) == ("b", "a")
    assert u.kp < 0 < v.kp
    assert poise.evaluate(controller, plant=Crossed(), starts=1).result.successes == 1


def test_the_user_s_gains_are_kept_and_need_no_test_signal():
    given = {"actuators.u.baseline": {"sensor": "y", "kp": -1.5, "ki": -0.05}}
    training = train(LOOP, Cooler(), overrides=given)
    assert training.played <= 5
    assert "kp = -1.5 %/°C" in describe(training.choose().controller.task)
    assert np.abs(np.diff(training.episodes[0].commands[35:, 0])).max() < 2


def test_test_signals_keep_within_the_authority():
    given = {"baseline": {"sensor": "y", "kp": -0.5, "bias": 50}, "authority": 10}
    training = train(LOOP, Cooler(), 2, {"actuators.u": given, "learner.pid.retune": True})
    for played in training.episodes:
        baseline = 50 - 0.5 * (played.targets - played.readings[:-1])
        assert 5 < np.abs(played.commands - baseline).max() <= 10 + 1e-9
        assert played.ending == Ending.TIMEOUT


def test_a_target_out_of_reach_is_not_called_good():
    choice = train(LOOP, Cooler(), 2, {"actuators.u.range": [0, 20]}).choose()
    assert choice.controller.origin.trusted is False
    assert "beyond the actuators' reach" in choice.controller.origin.verdict


def test_a_task_without_a_target_is_refused():
    with pytest.raises(InputError, match="no sensor has one"):
        PID(open_task("gym:Pendulum-v1"), 0)


def test_a_long_run_seldom_fits_a_model_also_if_resumed_and_ends_on_all_its_data(monkeypatch):
    def noted(task, episodes, rng):
        fitted.append(len(episodes))
        return fit_model(task, episodes, rng)

    fitted, episodes = [], train(LOOP, Cooler(), 1).episodes * 12
    monkeypatch.setattr("poise.learners.pid.learner.fit_model", noted)
    monkeypatch.setattr(PID, "usual_episodes", 2)
    learner = PID(open_task(LOOP), 0, 12)
    for count in range(1, 13):
        snapshot, learner = learner.snapshot(), PID(learner.task, 0, 12)
        learner.restore(snapshot)
        learner.learn(episodes[:count])
    learner.choose(episodes)
    assert fitted == [1, 2, 4, 8, 12]


class Belt(Cooler):
    """Mostly dead time. It starts empty, with nothing on its way."""

    def reset(self, seed=None):
        self.y, self.pipe = 0.0, deque([0] * 12)
        return {"y": self.y}

    def step(self, commands):
        self.pipe.append(commands["u"])
        self.y += 0.4 * (-self.pipe.popleft() - self.y)
        return {"y": self.y}


def test_a_cold_start_behind_a_long_dead_time_keeps_off_the_limit():
    keys = {"episode_steps": 200, "sensors.y.limits": [-85, 10]}
    controller = train(LOOP, Belt(), 3, keys).choose().controller
    done = poise.evaluate(controller, plant=Belt(), starts=10, robustness=False)
    assert done.controllers[0].tests["standard"].successes == 10
