"""The model against plants whose laws are known."""

from dataclasses import replace

import numpy as np
import pytest
from lags import Lag, Sticky, lag_task, probed

from poise.control.controller import Controller
from poise.control.law import Law
from poise.control.loop import run_test
from poise.model.data import Data, Variable, thin
from poise.model.fitting import fit_model
from poise.model.response import PlantModel
from poise.plants import open_plant, open_task


class Swing(Lag):
    """A pendulum with hardly any friction."""

    def reset(self, seed, count, start):
        self.speed = 0.0
        return super().reset(seed, count, start)

    def send(self, commands):
        self.speed = 0.99 * self.speed - 0.035 * np.sin(self.y) + 0.004 * commands
        self.y = self.y + self.speed


class Two(Lag):
    """Two actuators with dead times of their own, and a second reading that nothing affects."""

    def reset(self, seed, count, start):
        self.z, self.late = np.zeros((1, count)), [0.0] * 5
        return super().reset(seed, count, start)

    def send(self, commands):
        self.late.append(commands[1:].copy())
        super().send(commands[:1] - 0.5 * self.late.pop(0) + self.z)
        self.z = 0.95 * self.z + 0.1 * self.rng.normal(size=self.z.shape)

    def read(self):
        return np.vstack([super().read(), self.z])


class Coarse(Lag):
    def read(self):
        return np.round(super().read() / 0.25) * 0.25


class Wandering(Lag):
    def send(self, commands):
        self.load = 0.97 * self.load + 0.03 * self.rng.normal()
        super().send(commands)


def step_response(model, steps, **more):
    course = PlantModel(model).simulate({"u": np.ones(steps + 1), **more}, {"y": 0.0})
    return course["y"].to_numpy()[1:]


@pytest.mark.parametrize("delay", [0, 1, 4, 9])
def test_dead_time_is_found_and_forecasts_match_an_unseen_episode(delay):
    task, plant = lag_task(), Lag(delay=delay, noise=0.01)
    model = fit_model(task, probed(task, plant))
    assert model.dead_time == delay
    (unseen,) = probed(task, plant, starts=1, seed=9)
    forecast = model.forecast(unseen, [20, 40], 15)
    for column, start in enumerate([20, 40]):
        assert forecast[:, column, 0] == pytest.approx(
            unseen.readings[start + 1 : start + 16, 0], abs=0.06
        )


def test_a_plant_without_memory_gets_none():
    task = lag_task()
    found = fit_model(task, probed(task, Lag())).dynamics.variables
    assert set(found) == {Variable("value", "y"), Variable("value", "u")}


def test_each_actuator_has_its_own_dead_time_and_a_disturbance_is_an_input():
    task = lag_task({"actuators.v.range": [-2, 2], "sensors.z.unit": "", "sensors.y.limits": None})
    episodes = probed(task, Two(delay=1, noise=0.01))
    model = fit_model(task, episodes)
    assert model.dead_times == {"u": 1, "v": 6}
    assert model.dynamics.disturbances == ["z"]
    assert model.forecast(episodes[0], [30], 40)[:, 0] == pytest.approx(
        episodes[0].readings[31:71], abs=0.06
    )


def test_stiction_is_found_only_where_it_is():
    task = lag_task({"sensors.y.limits": None})
    sticky, smooth = (fit_model(task, probed(task, p(noise=0.01))).dynamics for p in (Sticky, Lag))
    slack = abs(sticky.parameters["stiction", "u"]) * sticky.units["u"].scale
    assert slack == pytest.approx(0.1, rel=0.2)
    assert {kind for kind, *_ in smooth.parameters} == {"term"}


def test_a_coarse_sensor_is_seen_through():
    task = lag_task({"sensors.y.limits": None})
    model = fit_model(task, probed(task, Coarse(pole=0.95, gain=0.05), steps=300))
    assert model.dynamics.units["y"].quantum == 0.25
    assert step_response(model, 60) == pytest.approx(1 - 0.95 ** np.arange(1, 61), abs=0.05)


def test_feedback_and_a_wandering_load_do_not_bias_the_step_response():
    pi = {"sensor": "y", "kp": 0.5, "ki": 0.1}
    steps = [{"seconds": 30 * k, "targets": {"y": (-1) ** k}} for k in range(20)]
    task = lag_task(
        {"sensors.y.target_range": [-1, 1], "actuators.u.baseline": pi, "schedule": steps}
    )
    plant = Wandering(pole=0.9, gain=0.1, delay=3, noise=0.02)
    logged = run_test(task, plant, Controller(Law(task=task), None), starts=1, steps=1200, seed=1)
    model = fit_model(task, logged)
    assert model.dead_time == 3
    assert step_response(model, 43)[3:] == pytest.approx(1 - 0.9 ** np.arange(1, 41), abs=0.1)


def test_more_data_leave_the_parameters_less_open():
    task, spreads = lag_task({"sensors.y.limits": None}), []
    for starts in (1, 16):
        model = fit_model(task, probed(task, Lag(noise=0.1), starts))
        spreads.append(model.members.std(axis=1).max())
    assert 0 < spreads[1] < spreads[0] / 2


def test_the_linear_model_has_the_plants_pole_and_gain_in_its_units():
    task = lag_task({"sensors.y.target": 5.001, "sensors.y.limits": None})
    model = PlantModel(fit_model(task, probed(task, Lag(delay=2, unit=1e-3, offset=5))))
    a, b, c, d, dt = model.linearise({"y": 5.001})
    assert max(abs(np.linalg.eigvals(a))) == pytest.approx(0.8, abs=1e-3)
    assert c @ np.linalg.solve(np.eye(len(a)) - a, b) + d == pytest.approx(2e-3, rel=0.01)
    assert (dt, model.rest()["u"]) == pytest.approx((task.interval, 0.5), rel=0.01)
    assert model.to_control().dcgain() == pytest.approx(2e-3, rel=0.01)


def test_a_noisy_sensor_does_not_shorten_the_time_constant():
    task, plant = lag_task({"sensors.y.limits": None}), Lag(pole=0.97, gain=0.03, noise=0.15)
    model = fit_model(task, probed(task, plant, steps=400))
    (unseen,) = probed(task, Lag(pole=0.97, gain=0.03), starts=1, steps=200, seed=9)
    error = model.forecast(unseen, [100], 100)[:, 0, 0] - unseen.readings[101:, 0]
    assert np.sqrt(np.mean(error**2)) < 0.075  # half the noise


def test_a_pendulum_whose_rate_is_mostly_noise_is_forecast_to_within_that_noise():
    task, noisy = lag_task({"sensors.y.limits": None}), Swing(noise=0.04)
    # The same seed gives the same commands, so the clean run is the truth behind the noisy one.
    (seen,), (truth,) = (probed(task, plant, 1, 300, seed=9) for plant in (noisy, Swing()))
    starts, errors = np.arange(40, 270, 10), []
    for seed in range(5):
        model = fit_model(task, probed(task, noisy, steps=300, seed=seed))
        missed = model.forecast(seen, starts, 20)[-1, :, 0] - truth.readings[starts + 20, 0]
        errors.append(np.sqrt(np.mean(missed**2)))
    assert np.median(errors) < 0.04  # fits to single steps miss by 0.07


def test_an_environments_reward_and_ending_are_learned():
    task = open_task("gym:CartPole-v1")
    episodes = probed(task, open_plant(task), starts=30)
    model = fit_model(task, episodes)
    assert model.costs == (-1, -1)
    unseen = probed(task, open_plant(task), starts=20, seed=100)
    first, last = (
        model.endings.chances(np.array([e.readings[k] for e in unseen]).T) for k in (5, -1)
    )
    assert first.max() < 0.1
    assert np.median(last) > 0.7


def test_thinning_keeps_the_stretch_in_which_something_happened():
    task = lag_task({"sensors.y.limits": None})
    (long,) = probed(task, Lag(), starts=1, steps=6000)
    commands = np.zeros_like(long.commands)
    commands[3500:3600] = long.commands[3500:3600]
    kept = thin(task, [replace(long, commands=commands)], most=2000)
    assert sum(map(len, kept)) <= 2000
    assert any(piece.commands.any() for piece in kept)


class Balance:
    def reset(self, count=1):
        pass

    def decide(self, readings, targets):
        return 1.0 * (np.array([[0.1, 0.3, 3, 1]]) @ readings > 0)


def test_two_falls_and_a_long_balance_put_no_ending_where_episodes_start():
    task = open_task("gym:CartPole-v1")
    plant, starts = open_plant(task), np.random.default_rng(0).uniform(-0.05, 0.05, (4, 200))
    for seed in range(0, 24, 3):
        held = run_test(task, plant, Balance(), starts=1, steps=500, seed=seed + 2)
        model = fit_model(task, probed(task, plant, starts=2, seed=seed) + held)
        assert model.endings.chances(starts).max() < 0.5


def test_a_logged_reading_that_overflows_stops_there_in_the_model():
    task = lag_task({"sensors.y.limits": None})
    (free,) = probed(task, Lag(noise=0.01), starts=1, steps=600)
    log = replace(free, readings=free.readings.clip(max=2), from_rest=False)
    full = replace(log, commands=np.full_like(log.commands, log.commands.max()))
    assert fit_model(task, [log]).forecast(full, [100], 50).max() == pytest.approx(2, abs=0.01)
    assert not any(Data(task, [free]).stops.values())
