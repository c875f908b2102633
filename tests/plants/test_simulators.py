"""The built-in simulators, against published values and independent integration."""

import random

import numpy as np
import pytest
import tclab
from scipy.integrate import solve_ivp

from poise.errors import InputError, PlantError
from poise.plants import open_plant, open_task
from poise.plants.simulated.ball import height
from poise.task.files import BUILTIN

EXACT = {"plant.delay": 0, "plant.noise": 0}


def play(name, commands, overrides=None, seed=0, count=1, **start):
    """Return the readings as (steps + 1, sensors, count)."""
    plant = open_plant(open_task(name, overrides))
    rows = [plant.reset(seed, count, {k: np.full(count, v) for k, v in start.items()}).copy()]
    for command in commands:
        plant.send(np.zeros(count) + np.reshape(command, (-1, 1)))
        rows.append(plant.read().copy())
    return np.array(rows)


@pytest.mark.parametrize("name", [path.stem for path in BUILTIN.glob("*.toml")])
def test_every_builtin_task_repeats_with_its_seed(name):
    task = open_task(name)
    commands = [[actuator.bounds[1] for actuator in task.actuators.values()]] * 8
    first = play(name, commands, seed=3)
    assert first.shape == (9, len(task.sensors), 1)
    assert np.array_equal(first, play(name, commands, seed=3))
    assert first[-1, 0] != first[0, 0]


def test_cartpole_gives_the_reference_values_of_its_model():
    x = play("cartpole", [12] * 501, EXACT | {"interval": 0.001}, position=0, angle=np.pi)[:, 0, 0]
    speed = np.gradient(x, 0.001)
    assert x[[100, 300, 500]] == pytest.approx([0.023, 0.104, 0.189], abs=5e-4)
    assert speed[[100, 300, 500]] == pytest.approx([0.358, 0.421, 0.423], abs=5e-4)


def test_cartpole_agrees_with_an_adaptive_solver_through_a_fall():
    def rates(time, state, volts):
        _, speed, angle, spin = state
        m, length, motor = 0.461056, 0.264746, speed * 4.8 / 0.0185
        k = 0.0315336 if volts * motor >= 0 and abs(volts) < 0.065364 * abs(motor) else 0.065364
        force = 0.157212 / 1.23 * 4.8 / 0.0185 * (volts - k * motor)
        sine, cosine = np.sin(angle), np.cos(angle)
        mass = 1.05956 + m + 0.00997089 / 0.0185**2 - m * cosine**2
        cart = (force + m * length * spin**2 * sine - m * 9.81 * sine * cosine) / mass
        return speed, cart, spin, (9.81 * sine - cart * cosine) / length

    commands, state, last = [12, 12, 0, 0, -12, -12, -12, 0, 12, 0] * 2, [0, 0, 0.3, 0], 0
    for command in commands:
        for seconds, volts in ((0.01, 0.6 * last), (0.04, 0.6 * command)):
            state = solve_ivp(rates, (0, seconds), state, args=(volts,), rtol=1e-9).y[:, -1]
        last = command
    x, angle = play("cartpole", commands, {"plant.noise": 0}, position=0, angle=0.3)[-1, :, 0]
    assert x == pytest.approx(state[0], abs=1e-5)
    assert np.exp(1j * angle) == pytest.approx(np.exp(1j * state[2]), abs=1e-4)


def test_a_batch_of_cartpoles_moves_like_single_ones():
    commands = [12, -12, 0, 12] * 5
    batch = play("cartpole", commands, EXACT, count=37, position=0.1, angle=2)
    assert np.allclose(batch, play("cartpole", commands, EXACT, position=0.1, angle=2), atol=1e-10)


def test_cartpole_starts_and_noise_have_their_stated_sizes():
    position, angle = play("cartpole", [], EXACT, count=4000)[0]
    assert 0.199 < np.abs(position).max() <= 0.2
    assert 0.339 < (np.pi - np.abs(angle)).max() <= 0.34
    noisy = play("cartpole", [12] * 6, count=4000, position=0, angle=3)
    assert noisy[0].std(axis=1) == pytest.approx([0.0002, 0.002], rel=0.05)
    assert noisy[-1, 0].std() > 0.0005  # the command's noise has moved the carts apart


def test_a_push_comes_once_at_its_time_and_to_both_sides():
    pushed = EXACT | {"plant.push": 1.0, "plant.push_at": 0.1}
    angles = play("cartpole", [0] * 3, pushed, count=20, position=0, angle=0)[:, 1]
    assert not angles[:3].any()
    assert np.abs(angles[3]) == pytest.approx(0.05, rel=0.03)
    assert set(np.sign(angles[3])) == {-1, 1}


def test_a_diverging_cartpole_is_an_error_and_not_a_reading():
    with pytest.raises(PlantError, match="diverged"):
        play("cartpole", [1e12] * 5)


def test_the_ball_follows_the_slope_of_its_ground():
    def rates(time, state):
        slope = (height(state[0] + 1e-6) - height(state[0] - 1e-6)) / 2e-6
        return state[1], 4 - 9.81 * np.sin(np.arctan(slope))

    truth = solve_ivp(rates, (0, 1), [0.25, 0], rtol=1e-9, atol=1e-11).y[:, -1]
    assert play("ball", [4] * 20)[-1, :, 0] == pytest.approx(truth, abs=1e-4)


def test_the_ball_stops_dead_at_the_ends():
    assert play("ball", [20] * 3, position=0.99, velocity=3)[-1, :, 0].tolist() == [1, 0]


def test_a_task_may_use_some_sensors_in_any_order():
    task = open_task("ball").model_dump(exclude_unset=True)
    turned = task | {"sensors": dict(reversed(task["sensors"].items()))}
    assert np.array_equal(play(turned, [4, 4]), play("ball", [4, 4])[:, ::-1])
    assert play("ball", [4], {"sensors.velocity": None}).shape == (2, 1, 1)


def test_tclab_is_the_package_s_model_and_leaves_the_global_random_alone(capsys):
    random.seed(5)
    state = random.getstate()
    readings = play("tclab", [[80, 20]] * 30)[-1, :, 0]
    assert random.getstate() == state
    assert not capsys.readouterr().out
    lab = tclab.TCLabModel(synced=False)
    lab.Q1(80), lab.Q2(20)
    lab.update(lab.tlast + 300)
    assert readings == pytest.approx([lab.T1, lab.T2], abs=0.33)
    assert readings[0] > readings[1] + 10


@pytest.mark.parametrize(
    ("name", "overrides", "words"),
    [
        ("cartpole", {"plant.kind": "cartpol"}, "Did you mean 'cartpole'"),
        ("cartpole", {"plant": None}, "no plant to drive"),
        ("cartpole", {"plant.noize": 0}, "plant.noize.*Did you mean 'noise'"),
        ("cartpole", {"plant.delay": 0.2}, "longer than a step"),
        ("cartpole", {"sensors.angel": {"unit": "rad"}}, "no such sensor. Did you mean 'angle'"),
        ("ball", {"cost.kind": "reward"}, "reports no reward"),
        ("tclab", {"sensors.T1.start": 40}, "room temperature"),
    ],
)
def test_a_wrong_plant_table_is_explained(name, overrides, words):
    with pytest.raises(InputError, match=words):
        open_plant(open_task(name, overrides))
