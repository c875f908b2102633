"""The default learner with its defaults. These fail if it gets much worse."""

import numpy as np
import pytest
from lags import Lag, lag_task, trained

from poise.control.loop import run_test
from poise.control.scores import score
from poise.learners.pid import pid_controller
from poise.plants import open_plant, open_task
from poise.task.signals import Baseline

MOVING = {"sensors.y.target": None, "sensors.y.target_range": [-1, 1], "episode_steps": 150}


class Coupled(Lag):
    """Two lags. Each command acts on both, and the second one three steps late."""

    def reset(self, seed, count, start):
        self.late = [0.0] * 3
        super().reset(seed, count, start)
        self.y = np.vstack([self.y, -self.y])
        return self.read()

    def send(self, commands):
        self.late.append(commands[1].copy())
        u, v = commands[0], self.late.pop(0)
        super().send(np.array([u + 0.6 * v, v - 0.5 * u]))


def played(task, plant, controller):
    """Return the successes of 20 starts, the mean error and the mean travel."""
    episodes = run_test(task, plant, controller, starts=20, steps=400, seed=7)
    error = np.mean([abs(e.readings[1:] - e.targets).mean() for e in episodes])
    travel = np.mean([abs(np.diff(e.commands, axis=0)).mean() for e in episodes])
    return score(task, episodes, 400).successes, error, travel


def test_a_swing_up():
    task = open_task("cartpole")
    training = trained(task, open_plant(task), None)
    controller = training.choose().controller
    result = score(
        task, run_test(task, open_plant(task), controller, starts=50, steps=400, seed=7), 400
    )
    assert training.played <= 14 and controller.origin.trusted
    assert result.successes >= 48 and result.seconds_outside < 4


@pytest.fixture(scope="module")
def late():
    task = lag_task(MOVING | {"sensors.y.limits": None}, effort=1)
    training = trained(task, Lag(0.95, 0.05, delay=6, noise=0.015), None)
    return task, training.choose().controller, training.played


def test_a_noisy_loop_with_dead_time_beats_a_pi_with_less_travel(late):
    task, controller, episodes = late
    plant = Lag(0.95, 0.05, delay=6, noise=0.015)
    rule = pid_controller(task, {"u": Baseline(sensor="y", kp=1.5, ki=0.15)})  # Skogestad's
    (held, error, travel), (_, its_error, its_travel) = (
        played(task, plant, c) for c in (controller, rule)
    )
    assert (held, controller.origin.trusted) == (20, True)
    assert episodes <= 5 and len(controller.head.weights) <= 1000
    assert error < 0.95 * its_error and travel < its_travel


@pytest.mark.parametrize(
    ("gain", "delay", "load"), [(0.6, 6, 0), (1.5, 6, 0), (1, 9, 0), (1, 6, 0.4)]
)
def test_it_survives_the_uncertainty(late, gain, delay, load):
    task, controller, _ = late
    assert played(task, Lag(0.95, 0.05 * gain, delay, 0.015, load), controller)[0] == 20


def test_it_neither_winds_up_nor_bumps(late):
    controller = late[1]
    controller.reset()
    for _ in range(500):  # in manual, far from its target
        sent = controller.act({"y": -0.5}, {"y": 0.8}, applied={"u": -0.5})["u"]
    assert sent == pytest.approx(-0.5, abs=0.4)
    controller.reset()
    assert controller.act({"y": 0.3}, {"y": 0.3}, applied={"u": 1.7})["u"] == pytest.approx(1.7)


def test_two_actuators():
    second = {
        "sensors.z": {"target_range": [-1, 1], "tolerance": 0.1},
        "actuators.v.range": [-2, 2],
    }
    task, plant = lag_task(MOVING | second, effort=1), Coupled(0.9, 0.1, noise=0.01)
    training = trained(task, plant, None)
    controller = training.choose().controller
    held, error, _ = played(task, plant, controller)
    assert (held, controller.origin.trusted) == (20, True)
    assert training.played <= 6 and error < 0.025


class Pole(Lag):
    """It falls over by a factor of e in five steps."""

    def reset(self, seed, count, start):
        self.speed = 0.0
        super().reset(seed, count, start)
        self.y = self.y / 20
        return self.read()

    def send(self, commands):
        self.queue.append(commands.copy())
        self.speed = self.speed + 0.04 * self.y + 0.02 * self.queue.popleft()
        self.y = self.y + self.speed


def test_an_unstable_machine_survives_one_more_step_though_not_all_the_uncertainty():
    task = lag_task({"sensors.y.target": 0, "sensors.y.limits": [-1, 1], "episode_steps": 100}, 1)
    controller = trained(task, Pole(delay=1, noise=0.001), None).choose().controller
    assert played(task, Pole(delay=2, noise=0.001), controller)[0] == 20
