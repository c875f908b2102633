"""Effects, seen through a plant that reads back the command that reached it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sketches import sketch

import poise
from poise.errors import InputError
from poise.learners import learner_class
from poise.learners.training import Training
from poise.plants import open_plant, open_task
from poise.plants.effects import rewind


class Echo:
    def reset(self, seed=None):
        return {"y": 7.0}

    def step(self, commands):
        return {"y": commands["u"]}


def affected(changes=None, **effects):
    return open_plant(sketch(changes, plant={"effects": effects}), Echo())


def play(plant, commands, seed=0):
    plant.reset(seed, 1, {})
    sent, readings = np.zeros((1, 1)), []
    for sent[0, 0] in commands:  # one array again and again, as the loop has it
        plant.send(sent)
        readings.append(plant.read()[0, 0])
    return np.array(readings)


@given(st.integers(0, 5), st.integers(0, 5), st.lists(st.floats(-2, 2), min_size=1, max_size=12))
def test_dead_times_shift_the_series_and_nothing_leaks_into_the_next_episode(late, old, commands):
    plant = affected({"actuators.u.safe": 0.5}, dead_time=late, reading_dead_time=old)
    expected = ([7.0] * old + [0.5] * late + commands)[: len(commands)]
    assert play(plant, commands).tolist() == play(plant, commands).tolist() == expected


def test_the_wave_runs_on_across_episodes_until_it_is_rewound():
    plant = affected(disturbance={"amplitude": 2, "period": 6.85})
    wave = 2 * np.sin(2 * np.pi * 0.5 * np.arange(1207) / 6.85)
    assert np.r_[play(plant, [0] * 7), play(plant, [0] * 1200)] == pytest.approx(wave)
    rewind(plant, 3)
    assert play(plant, [0] * 5) == pytest.approx(wave[3:8])


def test_gain_and_load_combine_with_dead_time():
    plant = affected(gain=0.5, load={"size": -1, "seconds": 1.0}, dead_time=1)
    assert play(plant, [2, 2, 2, 2]).tolist() == [0, 1, 0, 0]


def test_the_gain_of_a_range_without_zero_turns_about_its_middle():
    coolant = {"actuators.u": {"range": [290, 310], "safe": 290}}
    assert play(affected(coolant, gain=1.5), [300, 310]).tolist() == [300, 315]
    assert play(affected(coolant, gain=1.5, saturate=True), [292, 310]).tolist() == [290, 310]


@pytest.mark.parametrize("kind", ["sensor_noise", "actuator_noise"])
def test_noise_has_its_size_and_follows_the_seed(kind):
    plant = affected(**{kind: 0.3})
    noise = play(plant, [0] * 3000)
    assert noise.std() == pytest.approx(0.3, rel=0.05)
    assert np.array_equal(noise[:9], play(plant, [0] * 9))
    assert not np.array_equal(noise[:9], play(plant, [0] * 9, seed=1))


def test_readings_are_rounded_after_the_noise():
    assert play(affected(quantisation=0.5), [0.2, 0.3, -1.3]).tolist() == [0, 0.5, -1.5]
    assert set(play(affected(quantisation=1, sensor_noise=0.1), [0.5] * 50)) == {0, 1}


def test_an_effect_may_name_one_signal_of_a_batched_plant():
    plant = open_plant(open_task("ball", {"plant.effects.sensor_noise": {"velocity": 0.1}}))
    position, velocity = plant.reset(0, 2000, {})
    assert (position == 0.25).all()
    assert velocity.std() == pytest.approx(0.1, rel=0.1)


def test_a_reward_is_neither_blurred_nor_delayed():
    effects = {"plant.effects": {"sensor_noise": 1, "reading_dead_time": 2}}
    plant = open_plant(open_task("gym:CartPole-v1", effects))
    plant.reset(0, 1, {})
    plant.send(np.ones((1, 1)))
    assert plant.read()[4:, 0].tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("effects", "words"),
    [
        ({"deadtime": 1}, "Did you mean 'dead_time'"),
        ({"dead_time": 0.5}, "plant.effects.dead_time"),
        ({"sensor_noise": {"u": 1}}, "'u' is not among the sensors"),
        ({"sensor_noise": -1}, "plant.effects.sensor_noise"),
        ({"disturbance": {"amplitude": 1}}, "disturbance.period: this key is missing"),
    ],
)
def test_wrong_effects_are_explained(effects, words):
    with pytest.raises(InputError, match=words):
        affected(**effects)


def test_a_live_plant_gets_no_effects():
    rig = Echo()
    rig.live = True
    with pytest.raises(InputError, match="only for simulated"):
        open_plant(sketch(plant={"effects": {"gain": 2}}), rig)


def test_tests_meet_the_same_wave_and_take_none_of_it_from_learning():
    effects = {"disturbance": {"amplitude": 2, "period": 6.85}}
    task, played = sketch({"episode_steps": 2}, plant={"effects": effects}), []
    for every in (None, 1):
        training = Training(learner_class("random")(task, 0), open_plant(task, Echo()), every)
        first, second = training.step(), training.step()
        played.append(training.episodes[1].readings.tolist())
    assert first == second
    assert played[0] == played[1]


@pytest.mark.parametrize("every", [None, 1])
@pytest.mark.parametrize("own", [False, True], ids=["batched", "class"])
def test_a_resumed_run_meets_the_wave_where_an_unbroken_one_does(tmp_path, monkeypatch, own, every):
    monkeypatch.setattr("poise.jobs.learn.leave_report", lambda folder: None)
    wind = {"episode_steps": 3, "plant.effects.disturbance": {"amplitude": 2, "period": 6.85}}
    options = {"learner": "q", "test_every": every, "overrides": wind, "say": None}
    task, rig = (sketch(), Echo()) if own else ("ball", None)
    for name, episodes, resume in ("whole", 3, False), ("cut", 2, False), ("cut", 3, True):
        out = tmp_path / name
        poise.learn(task, out=out, episodes=episodes, resume=resume, plant=rig, **options)
    whole, cut = (poise.Run(tmp_path / name).played[-1] for name in ("whole", "cut"))
    assert whole.readings.tolist() == cut.readings.tolist()
