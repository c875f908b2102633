"""Episodes as CSV: exact, open to pandas, and readable wherever a crash cuts them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from tanks import Tank, episode, tank_task

from poise.errors import InputError
from poise.learners.nfq import NFQ
from poise.learners.training import Training
from poise.plants import open_plant, open_task
from poise.store.episodes import Journal, read_episodes, read_journal, recast, write_episodes
from poise.task import Ending

NUMBERS = st.floats(allow_nan=False, allow_infinity=False)
REWARDED = tank_task({"cost.kind": "reward"})


def plain(episodes):
    return [{key: np.asarray(value).tolist() for key, value in vars(e).items()} for e in episodes]


@st.composite
def rewarded_episodes(draw):
    levels, commands, targets, rewards = draw(
        arrays(float, (4, draw(st.integers(2, 5))), elements=NUMBERS)
    )
    more = {"rewards": rewards[1:], "from_rest": draw(st.booleans())}
    return episode(levels, commands[1:], draw(st.sampled_from(Ending)), targets[1:, None], **more)


def test_episodes_read_back_exactly():
    @given(st.lists(rewarded_episodes(), min_size=1, max_size=3))
    def check(episodes):
        write_episodes(Path("e.csv"), REWARDED, episodes)
        assert plain(read_episodes(Path("e.csv"), REWARDED)) == plain(episodes)

    check()


def test_pandas_opens_them_and_a_command_stands_beside_the_reading_it_answered():
    write_episodes(Path("e.csv"), tank_task(), [episode([1, 1.5, 21], [1, -1], Ending.FAILURE)], 7)
    assert pd.read_csv("e.csv").fillna({"pump": 99, "event": ""}).drop(
        columns="level_target"
    ).to_dict("list") == {
        "episode": [7, 7, 7],
        "time": [0, 1, 2],
        "level": [1, 1.5, 21],
        "pump": [1, -1, 99],
        "event": ["start", "", "failure"],
    }


@pytest.mark.parametrize("name", ["time", "event", 'a,"b"', "°C", "=1+1"])
def test_any_name_of_a_sensor_will_do_and_stays_text(name):
    sensors = {name: {"target": 5.0}}
    task = open_task({"interval": 1, "sensors": sensors, "actuators": {"u": {"levels": [0, 1]}}})
    written = [episode([1, 2], [1])]
    write_episodes(Path("e.csv"), task, written)
    assert plain(read_episodes(Path("e.csv"), task)) == plain(written)
    assert not any(column.startswith("=") for column in pd.read_csv("e.csv"))


def test_a_journal_cut_at_any_byte_gives_its_whole_steps():
    task, path = tank_task({"episode_steps": 3}), Path("journal.csv")
    journal = Journal(path, task)
    training = Training(NFQ(task, 0), open_plant(task, Tank()), observers=[journal])
    training.play()
    journal.end(Ending.TIMEOUT)
    journal.close()
    [played], data, lengths = training.episodes, path.read_bytes(), []
    assert plain(read_journal(path, task).values()) == plain([played])
    for end in range(len(data) - 1):
        path.write_bytes(data[:end])
        found = read_journal(path, task).get(1)
        lengths.append(len(found or ()))
        if found:
            assert found.ending == Ending.STOPPED
            np.testing.assert_array_equal(found.readings, played.readings[: len(found) + 1])
            np.testing.assert_array_equal(found.commands, played.commands[: len(found)])
    assert lengths == sorted(lengths)
    assert set(lengths) == {0, 1, 2, 3}


def test_another_task_finds_its_signals_by_name_and_judges_the_ending_anew():
    old = tank_task({"sensors.flow.unit": "l/s"})
    stored = [episode([[1, 7], [21, 8]], [1], Ending.FAILURE, target=[5, 0])]
    sensors = {"flow": {"target": 3.0}, "level": {"limits": [0, 30]}}
    new = open_task({"interval": 1, "sensors": sensors, "actuators": {"pump": {"range": [0, 1]}}})
    [seen] = recast(stored, old, new, "old")
    assert seen.readings.tolist() == [[7, 1], [8, 21]]
    assert seen.targets.tolist() == [[3, 0]]
    assert seen.ending == Ending.TIMEOUT
    assert recast(stored, old, old, "old")[0].ending == Ending.FAILURE


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sensors.levels.unit": "m"}, "no sensor 'levels'. Did you mean 'level'"),
        ({"interval": 2}, "recorded every 1 s"),
        ({"cost.kind": "reward"}, "no rewards"),
    ],
)
def test_a_task_that_the_episodes_cannot_serve_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        recast([episode([1, 2], [1])], tank_task(), tank_task(change), "old")
