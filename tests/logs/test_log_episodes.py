"""Splitting and resampling: what becomes a transition, and what never does."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poise.control.episode import Episode
from poise.control.loop import run_test
from poise.errors import InputError
from poise.learners import learner_class
from poise.plants import open_plant, open_task
from poise.store import RunWriter, Setup
from poise.store.logs import read_logs
from poise.task import Ending


def task(**overrides):
    data = {
        "interval": 1,
        "sensors": {"y": {"target_range": [0, 10], "tolerance": 1}},
        "actuators": {"u": {"range": [-100, 100]}},
        "log": {"time": "t"},
    }
    return open_task(data, overrides)


def ramp(rows=20, **columns):
    count = np.arange(float(rows))
    return pd.DataFrame({"t": count, "y": count, "u": count % 3, **columns})


def lengths(logs):
    return [len(episode) for episode in logs.episodes]


def test_a_command_is_paired_with_the_reading_that_it_led_to():
    u = np.random.default_rng(0).normal(size=20)
    (episode,) = read_logs(task(), ramp(u=u, y=np.r_[0, u[:-1]])).episodes
    np.testing.assert_array_equal(episode.readings[1:], episode.commands)
    assert episode.ending == Ending.GAP


@given(st.integers(0, 99), st.sampled_from([0.1, 0.25, 0.37, 0.9, None]))
def test_resampling_keeps_an_integrator_exact(seed, spacing):
    rng = np.random.default_rng(seed)
    steps = np.full(60, spacing) if spacing else rng.uniform(0.01, 0.9, 60)
    u = rng.choice([0.0, 100.0], 60)
    log = {"t": np.r_[0, np.cumsum(steps)], "y": np.r_[0, np.cumsum(u * steps)], "u": u}
    (episode,) = read_logs(task(), log).episodes
    np.testing.assert_allclose(np.diff(episode.readings, axis=0), episode.commands, atol=1e-6)


@pytest.mark.parametrize("long", [False, True])
def test_a_short_pulse_keeps_its_duty(long):
    t = np.sort(np.r_[np.arange(200.0), 5.25, 5.5])
    log = pd.DataFrame({"t": t, "y": 1.0, "u": 100.0 * (t == 5.25)})
    if long:
        log = log.melt("t")
        log = log[np.where(log.variable == "u", log.value.diff() != 0, log.t % 1 == 0)]
    (episode,) = read_logs(task(), log).episodes
    np.testing.assert_allclose(episode.commands[:, 0], 25 * (np.arange(199) == 5))


def test_a_stored_change_never_shows_before_its_time():
    rows = [(0, "y", 1), (0, "u", 0), (7, "u", 50), (9.5, "y", 5), (12, "y", 6), (90, "y", 0)]
    logs = read_logs(task(**{"log.max_gap": 20}), pd.DataFrame(rows, columns=["t", "tag", "v"]))
    (episode,) = logs.episodes
    assert episode.readings[:, 0].tolist() == [1] * 10 + [5, 5, 6]
    assert episode.commands[:, 0].tolist() == [0] * 7 + [50] * 5
    assert "split at 1 gap" in logs.summary
    assert "bridged" in logs.summary


def test_an_angle_is_resampled_the_short_way_round():
    t = 0.4 * np.arange(50)
    log = {"t": t, "y": 100 * t % 360, "u": t}
    (episode,) = read_logs(task(**{"sensors.y.period": 360}), log).episodes
    np.testing.assert_allclose(np.diff(episode.readings[:, 0]) % 360, 100)


def test_spacing_stands_in_for_a_time_column():
    logs = read_logs(task(log={"time": None, "spacing": 0.25}), ramp(9))
    assert logs.episodes[0].readings[:, 0].tolist() == [0, 4, 8]


SPLITS = {
    "a missing row": (ramp().drop(10), {}, [9, 8], "1 gap"),
    "a missing row, long": (ramp().drop(10).melt("t"), {}, [9, 8], "1 gap"),
    "a missing command, long": (ramp().melt("t").drop(30), {}, [10, 8], "1 gap"),
    "a clock put back": (ramp(t=np.arange(20) % 10), {}, [9, 9], "1 gap"),
    "an episode column": (ramp(episode=["a"] * 10 + ["b"] * 10), {}, [9, 9], "2 episodes"),
    "an empty cell": (ramp().replace({"y": {10: np.nan}}), {}, [9, 8], "row 11 has no value"),
    "infinity": (ramp().replace({"y": {10: np.inf}}), {}, [9, 8], "1 row with an empty or bad"),
    "Bad": (ramp().replace({"y": {10: "Bad Input"}}), {}, [9, 8], "row 11 has 'Bad Input'"),
    "quality": (ramp(quality=["Good"] * 10 + ["Bad"] + ["Good"] * 9), {}, [9, 8], "row 11"),
    "out of service": (
        ramp(mode=["AUTO"] * 8 + ["MAN"] * 4 + ["AUTO"] * 8),
        {"log.in_service": "mode"},
        [8, 7],
        "4 rows out of service",
    ),
    "own words for it": (
        ramp(mode=["CAS"] * 8 + ["IMAN"] * 4 + ["cas"] * 8),
        {"log.in_service": "mode", "log.in_service_values": ["CAS"]},
        [8, 7],
        "4 rows out of service",
    ),
}


@pytest.mark.parametrize("case", SPLITS)
def test_a_split_is_counted(case):
    log, overrides, expected, words = SPLITS[case]
    logs = read_logs(task(**overrides), log)
    assert lengths(logs) == expected
    assert words in logs.summary


@pytest.mark.parametrize("separator", [",", " "])
@pytest.mark.parametrize("cells", [["10", "1"], ["10", "1011", "11", "2"]])
def test_a_garbled_line_is_not_read_as_numbers(tmp_path, separator, cells):
    lines = ramp().to_csv(index=False, sep=separator).splitlines()
    lines[11] = separator.join(cells)
    (tmp_path / "log.txt").write_text("\n".join(lines))
    logs = read_logs(task(), tmp_path / "log.txt")
    assert all(10 not in episode.time[:-1] for episode in logs.episodes)
    assert "row 12 has" in logs.summary


def test_no_episode_spans_two_logs():
    logs = read_logs(task(), [ramp(), ramp(t=np.arange(20, 40), y=1000)])
    assert [np.ptp(episode.readings) for episode in logs.episodes] == [19, 0]


def test_set_points_are_kept_as_recorded_and_held_to_the_task():
    logs = read_logs(task(**{"sensors.y.target_column": "sp"}), ramp(4, sp=[2, 7, 30, 30]))
    assert logs.recorded[0].targets[:, 0].tolist() == [2, 7, 30]
    assert logs.episodes[0].targets[:, 0].tolist() == [2, 7, 10]


def test_a_table_of_transitions_keeps_its_endings():
    count = np.arange(12)
    log = ramp(12, y=count % 4, reward=count, terminated=count == 3, truncated=count == 7)
    logs = read_logs(task(**{"cost.kind": "reward"}), log)
    assert [e.ending for e in logs.episodes] == [Ending.TERMINAL, Ending.GAP, Ending.GAP]
    assert logs.episodes[0].rewards.tolist() == [0, 1, 2, 3]
    np.testing.assert_allclose(logs.episodes[0].readings[:, 0], [0, 1, 2, 3, 4], atol=1e-9)
    assert "estimated" in logs.summary


def test_an_ending_may_stand_beside_the_last_reading():
    log = ramp(3, u=[1, 2, None], reward=[None, 5, 6], terminated=[False, False, True])
    (episode,) = read_logs(task(**{"cost.kind": "reward"}), log).episodes
    assert (episode.ending, episode.rewards.tolist()) == (Ending.TERMINAL, [5, 6])


@pytest.mark.parametrize("name", ["tclab", "gym:CartPole-v1"])
def test_a_run_and_its_log_give_the_same_transitions(tmp_path, name):
    old = open_task(name)
    policy = learner_class("random")(old, 0).controller()
    played = run_test(old, open_plant(old), policy, starts=3, steps=40, seed=0)
    with RunWriter(tmp_path) as writer:
        writer.begin(old, Setup(command="fit", learner="nfq", seed=0), played)
    new = open_task(name, {f"sensors.{next(iter(old.sensors))}.column": "another log's name"})
    for source in (tmp_path, tmp_path / "logs.csv", played):
        for read, episode in zip(read_logs(new, source).episodes, played, strict=True):
            np.testing.assert_allclose(read.readings, episode.readings)
            np.testing.assert_allclose(read.commands, episode.commands)
            assert (read.ending == Ending.TERMINAL) == (episode.ending == Ending.TERMINAL)
            assert read.from_rest
            assert np.array_equal(read.rewards, episode.rewards)
    slower = read_logs(open_task(name, {"interval": 2 * old.interval}), tmp_path)
    assert lengths(slower) == [len(episode) // 2 for episode in played]


def test_an_episode_that_does_not_fit_the_task_is_refused():
    episode = Episode(
        np.arange(3), np.zeros((2, 1)), np.zeros((2, 1)), np.zeros((2, 1)), Ending.GAP
    )
    with pytest.raises(InputError, match=r"`readings` must be finite and of shape \(3, 1\)"):
        read_logs(task(), episode)
