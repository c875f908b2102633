"""The model against plants whose laws are known."""

from dataclasses import replace

import numpy as np
import pytest
from lags import Lag, lag_task, probed

from poise.control.loop import run_test
from poise.learners.model import ModelPlant, fit_model
from poise.learners.model.data import thin
from poise.learners.model.terms import fit_polynomial
from poise.learners.probing import Probe
from poise.plants import open_plant, open_task
from poise.task import Ending


class Swing(Lag):
    """A pendulum with hardly any friction."""

    def reset(self, seed, count, start):
        self.speed = 0.0
        return super().reset(seed, count, start)

    def send(self, commands):
        self.speed = 0.99 * self.speed - 0.035 * np.sin(self.y) + 0.004 * commands
        self.y = self.y + self.speed


def fit(task, episodes):
    return fit_model(task, episodes, np.random.default_rng(0))


@pytest.mark.parametrize("seed", range(3))
def test_a_sparse_law_is_found_among_many_features_despite_glitches(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(15, 600))
    y = 0.5 + 2 * x[1] - 0.7 * x[9] + 1.5 * x[0] * x[2] + 0.01 * rng.normal(size=600)
    y[::100] += 5
    first = np.arange(15) < 4
    found = fit_polynomial(x, y, np.arange(600), 1, factors=first, remembered=~first)
    large = {term: value for term, value in found.items() if abs(value) > 0.02}
    assert large == pytest.approx({(): 0.5, (1,): 2, (9,): -0.7, (0, 2): 1.5}, abs=0.02)


@pytest.mark.parametrize("delay", [0, 1, 4, 9])
def test_dead_time_is_found_and_forecasts_match_an_unseen_episode(delay):
    task, plant = lag_task(), Lag(delay=delay, noise=0.01)
    model = fit(task, probed(task, plant))
    assert model.dead_time == delay
    (unseen,) = probed(task, plant, starts=1, seed=9)
    forecast = model.forecast(unseen, [20, 40], 15)
    for column, start in enumerate([20, 40]):
        assert forecast[:, 0, column] == pytest.approx(
            unseen.readings[start + 1 : start + 16, 0], abs=0.06
        )


def test_a_plant_without_memory_gets_none():
    task = lag_task()
    kinds = {feature.key for feature in fit(task, probed(task, Lag())).simplest.features}
    assert kinds == {("value", "y", 1), ("command", "u", 0)}


def test_a_noisy_sensor_does_not_shorten_the_time_constant():
    task, plant = lag_task({"sensors.y.limits": None}), Lag(pole=0.97, gain=0.03, noise=0.15)
    model = fit(task, probed(task, plant, steps=400))
    (unseen,) = probed(task, Lag(pole=0.97, gain=0.03), starts=1, steps=200, seed=9)
    error = model.forecast(unseen, [100], 100)[:, 0, 0] - unseen.readings[101:, 0]
    assert np.sqrt(np.mean(error**2)) < 0.075  # half the noise


def test_a_pendulum_whose_rate_is_mostly_noise_is_forecast_to_within_that_noise():
    task, noisy = lag_task({"sensors.y.limits": None}), Swing(noise=0.04)
    # The same seed gives the same commands, so the clean run is the truth behind the noisy one.
    (seen,), (truth,) = (probed(task, plant, 1, 300, seed=9) for plant in (noisy, Swing()))
    starts, errors = np.arange(40, 270, 10), []
    for seed in range(5):
        model = fit(task, probed(task, noisy, steps=300, seed=seed))
        missed = model.forecast(seen, starts, 20)[-1, 0] - truth.readings[starts + 20, 0]
        errors.append(np.sqrt(np.mean(missed**2)))
    assert np.median(errors) < 0.04  # fits to single steps miss by 0.07


def test_a_model_plant_follows_the_real_one_in_the_loop():
    task, plant = lag_task(), Lag(delay=2)
    episodes = probed(task, plant, starts=1)
    dreamed = ModelPlant(fit(task, episodes), episodes)
    again = probed(task, dreamed, starts=1)[0]
    assert again.readings[:30] == pytest.approx(episodes[0].readings[:30], abs=1e-3)


def test_an_environments_reward_and_ending_are_learned():
    task = open_task("gym:CartPole-v1")
    episodes = probed(task, open_plant(task), starts=30)
    model = fit(task, episodes)
    assert model.costs == (-1, -1)
    upright, fallen = model.endings.chances(np.array([[0, 0, 0, 0], [0, -1, 0.26, 2]]).T)[0]
    assert upright < 0.05
    assert fallen > 0.9


def test_thinning_keeps_the_stretch_in_which_something_happened():
    task = lag_task({"sensors.y.limits": None})
    (long,) = probed(task, Lag(), starts=1, steps=6000)
    commands = np.zeros_like(long.commands)
    commands[3500:3600] = long.commands[3500:3600]
    kept = thin([replace(long, commands=commands)], most=2000)
    assert sum(map(len, kept)) <= 2000
    assert any(piece.commands.any() for piece in kept)


def test_the_probe_moves_the_cart_and_stays_off_the_rails():
    task = open_task("cartpole")
    for seed in range(8):
        probe = Probe(task, np.random.default_rng(seed))
        (episode,) = run_test(task, open_plant(task), probe, starts=1, steps=200, seed=seed)
        assert episode.ending == Ending.TIMEOUT
        assert np.ptp(episode.readings[:, 0]) > 0.05
        assert set(episode.commands[:, 0]) == {-12, 0, 12}


def test_the_probe_rests_until_a_reading_that_kept_rising_is_back():
    task = lag_task({"sensors.y.limits": [-10, 10], "actuators.u.safe": -0.25})
    probe = Probe(task, np.random.default_rng(0))
    readings = [0] * 20 + [7, 7.5, 8, 8.5, 8.4, 8.2, 7.9, 7.5, 7, 5, 4, 3]
    sent = [probe.decide(np.array([[y]], float), np.ones((1, 1))).item() for y in readings]
    assert sent[22:29] == pytest.approx([-0.25] * 7, abs=1e-3)
    assert sent[-1] != pytest.approx(-0.25, abs=1e-3)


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
        model = fit(task, probed(task, plant, starts=2, seed=seed) + held)
        assert model.endings.chances(starts).max() < 0.5


def test_a_logged_reading_that_overflows_stops_there_in_the_model():
    task = lag_task({"sensors.y.limits": None})
    (free,) = probed(task, Lag(noise=0.01), starts=1, steps=600)
    log = replace(free, readings=free.readings.clip(max=2), from_rest=False)
    full = replace(log, commands=np.full_like(log.commands, log.commands.max()))
    assert fit(task, [log]).forecast(full, [100], 50).max() == 2
    unbounded = replace(free, from_rest=False)
    assert fit(task, [unbounded]).dynamics.reading_bounds[0, 1] > free.readings.max()
