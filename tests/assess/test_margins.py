"""The margins that are found by simulation, against those of linear theory."""

import numpy as np
import pytest
from lags import Lag, Sticky, lag_task, probed

from poise.assess.stability import Stability
from poise.learners.pid import pid_controller
from poise.model.fitting import fit_model
from poise.task.signals import Baseline

TASK = lag_task({"sensors.y.limits": None, "episode_steps": 150})


def loop_of(kp, ki, pole, gain, delay):
    """Return frequencies in radians a step, and the loop's response at them."""
    frequencies = np.geomspace(1e-3, np.pi, 20_000)
    z = np.exp(1j * frequencies)
    return frequencies, (kp + ki * TASK.interval * z / (z - 1)) * gain / (z - pole) / z**delay


@pytest.mark.parametrize(("kp", "ki", "delay"), [(1, 0.2, 3), (0.6, 0.3, 5), (3, 0.6, 1)])
def test_a_pi_loop_gets_its_margins_and_they_lean_to_the_safe_side(kp, ki, delay):
    model = fit_model(TASK, probed(TASK, Lag(0.9, 0.1, delay, noise=0.003), steps=150))
    controller = pid_controller(TASK, {"u": Baseline(sensor="y", kp=kp, ki=ki)})
    found = Stability(model, controller).margins
    frequencies, loop = loop_of(kp, ki, 0.9, 0.1, delay)
    phase = np.unwrap(np.angle(loop))
    turned, crossed = np.argmax(phase < -np.pi), np.argmax(abs(loop) < 1)
    assert 0.8 < found.gain[1] * abs(loop[turned]) < 1.02
    assert 0.75 < found.delay * frequencies[crossed] / (np.pi + phase[crossed]) < 1.02
    assert found.peak == pytest.approx(abs(1 / (1 + loop)).max(), rel=0.05)
    assert found.gain[0] == 0


def test_an_unstable_plant_has_a_lower_gain_margin():
    task = lag_task({"actuators.u.baseline": {"sensor": "y", "kp": 2, "ki": 0.1}})
    guided = lag_task(
        {"actuators.u.baseline": {"sensor": "y", "kp": 2}, "actuators.u.authority": 1}
    )
    model = fit_model(task, probed(guided, Lag(1.1, 0.2, noise=0.003)))
    assert Stability(model, pid_controller(task)).margins.gain[0] == pytest.approx(0.3, abs=0.06)


def test_a_loop_that_oscillates_has_none():
    model = fit_model(TASK, probed(TASK, Lag(0.9, 0.1, 3, noise=0.003), steps=150))
    controller = pid_controller(TASK, {"u": Baseline(sensor="y", kp=7, ki=1)})
    assert not Stability(model, controller).margins.stable


def test_a_sticking_valve_does_not_hide_the_sensitivity_peak():
    model = fit_model(TASK, probed(TASK, Sticky(0.9, 0.1, 3, noise=0.003), steps=150))
    controller = pid_controller(TASK, {"u": Baseline(sensor="y", kp=1.5, ki=0.2)})
    assert model.dynamics.has("stiction")
    assert Stability(model, controller).margins.peak > 1.2
