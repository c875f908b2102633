"""Unusual tasks and data must give a controller that acts, not a crash."""

import math

import numpy as np
import pytest
from lags import Lag, lag_task, probed, trained
from sketches import episode

from poise.control.loop import run_test
from poise.learners import learner_class
from poise.learners.training import judged
from poise.model.fitting import fit_model
from poise.task import Ending


class Wider(Lag):
    """The lag, with its commands summed and a second reading that `extra` makes of the first."""

    def __init__(self, extra):
        super().__init__(noise=0.01)
        self.extra = extra

    def send(self, commands):
        super().send(commands.sum(axis=0, keepdims=True))

    def read(self):
        y = super().read()
        return np.vstack([y, self.extra(y)])


@pytest.mark.parametrize(
    "keys",
    [
        {"actuators.v.levels": [-1, 0, 1], "actuators.v.min_on": 2, "actuators.v.switch_cost": 1},
        {
            "actuators.v.range": [0, 1],
            "actuators.u.rate_limit": 1,
            "sensors.y.rate_limits": [-9, 9],
        },
        {"actuators.u.baseline": {"reading": "z"}, "actuators.u.authority": 0.5},
        {"goal": "terminal", "sensors.y.rate_tolerance": 0.2, "discount": 0.5},
        {"sensors.y.tolerance": None, "sensors.z.limits": [-math.inf, 50]},
    ],
)
def test_every_kind_of_task_learns(keys):
    task = lag_task({"sensors.z.unit": "%", **keys}, effort=0.02)
    controller = trained(task, Wider(lambda y: 0.5 * (1 - y)), 2).choose().controller
    commands = controller.act({"y": 0.0, "z": 0.5})
    for name, actuator in task.actuators.items():
        assert actuator.bounds[0] <= commands[name] <= actuator.bounds[1]


def test_a_reading_that_never_moved_changes_little_when_it_does():
    task = lag_task({"sensors.z.unit": "bar"}, effort=0.1)
    controller = trained(task, Wider(lambda y: np.full_like(y, 3.0)), 1).choose().controller
    commands = []
    for z in (3.0, 3.01):
        controller.reset()
        commands.append(controller.act({"y": 0.9, "z": z})["u"])
    assert commands[1] == pytest.approx(commands[0], abs=0.02)


@pytest.mark.parametrize("readings", [[5.9, 7], [0, 0], [0, 0, 0, 0], [7, 8, 9]])
def test_the_shortest_and_dullest_data_are_survived(readings):
    learner = learner_class("nfq-dyna")(lag_task(effort=0.02), 0)
    episodes = [episode(readings, ending=Ending.FAILURE if readings[-1] else Ending.TIMEOUT)]
    learner.learn(episodes)
    choice = judged(learner.choose(episodes), learner, episodes)
    assert choice.controller.origin.trusted is False
    assert -2 <= choice.controller.act({"y": 0.0})["u"] <= 2


def test_episodes_that_derail_the_fit_leave_the_last_model_in_place():
    task, plant = lag_task({"sensors.y.limits": None}), Lag(noise=0.003)
    training = trained(task, plant, 2)
    training.episodes += probed(task, Lag(0.99, 0, noise=2), starts=12, steps=50)
    assert fit_model(task, training.episodes).poor
    training.learn()
    controller = training.learner.controller()
    (episode,) = run_test(task, plant, controller, starts=1, steps=100, seed=7)
    assert abs(episode.readings[60:] - episode.targets[-1]).max() < 0.1


class Fed(Lag):
    """Its second reading is a load, which differs from run to run and moves only if `moving`."""

    moving = False

    def reset(self, seed, count, start):
        self.load, self.steps = np.random.default_rng(seed).uniform(-0.5, 0.5), 0
        return super().reset(seed, count, start)

    def read(self):
        self.steps += 1
        self.load *= -1 if self.moving and self.steps % 20 == 0 else 1
        return np.vstack([super().read(), [[self.load]]])


def test_learning_waits_a_while_for_a_disturbance_to_move():
    task, played = lag_task({"sensors.d.disturbance": True, "sensors.y.limits": None}, 0.5), []
    for moving in True, False:
        plant = Fed(noise=0.003)
        plant.moving = moving
        played.append(trained(task, plant, None).played)
    assert played[0] < 6 <= played[1] < 10
