"""`act`, its refusals, and the controller as plain data."""

import copy
import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sketches import baseline_only, episode, relay, sketch

from poise.control.controller import FORMAT, Controller, Origin
from poise.control.episode import judge_steps
from poise.control.heads import Codebook, Dice
from poise.control.law import Law
from poise.control.state import Feature, plain_features
from poise.errors import InputError
from poise.nets import MLP

MOVING = {"sensors.y": {"target": None, "target_range": [0, 2], "limits": [-math.inf, 6]}}
READINGS = np.random.default_rng(0).uniform(0, 2, 20).tolist()


def actor(changes=MOVING):
    task = sketch(changes)
    law = Law(task=task, features=plain_features(task), continuous=("u",))
    return Controller(law, MLP((law.input_count, 5, 1), 0, "linear"), Origin(learner="test"))


def q_function(seed=1):
    task = relay([-1, 0, 1])
    law = Law(
        task=task,
        features=plain_features(task),
        choices={"u": (-1, 0, 1)},
        action_scaling={"u": (0.5, 2)},
    )
    return Controller(law, MLP((4, 6, 1), seed, spread=1))


def table():
    features = [Feature(kind="value", of="y")]
    law = Law(task=relay([0, 100]), features=features, choices={"u": (0, 100)})
    return Controller(law, Codebook([[0], [2]], [[1, 0], [0, 1]]))


def dice():
    return Controller(Law(task=sketch(), continuous=("u",)), Dice(1, seed=3))


def pid():
    return baseline_only(sketch({"actuators.u.baseline": {"sensor": "y", "kp": 1, "ki": 0.1}}))


def play(controller):
    return [controller.act({"y": reading}, {"y": 1})["u"] for reading in READINGS]


@given(st.integers(0, 999))
def test_a_q_function_is_asked_once_for_each_action(seed):
    controller = q_function(seed)
    before, last = READINGS[0], 0
    for reading in READINGS:
        rows = [[reading, (reading - before) / 0.5, last, (u - 0.5) / 2] for u in (-1, 0, 1)]
        before, last = reading, controller.head.predict(rows).argmin() - 1
        assert controller.act({"y": reading, "unused": None}) == {"u": last}


def test_a_codebook_takes_the_nearest_units_best_action():
    assert [table().act({"y": y})["u"] for y in (-9, 0.9, 1.1, 5)] == [100, 100, 0, 0]


def test_dice_cover_the_range_evenly():
    controller = dice()
    controller.reset(20_000)
    sent = controller.decide(np.zeros((1, 1)), np.zeros((1, 1)))
    assert np.histogram(sent, 4, (-2, 2))[0] == pytest.approx([5000] * 4, rel=0.05)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (({},), "reading of 'y' is missing"),
        (({"y": None},), "no number"),
        (({"y": 10**400},), "no number"),
        (([0.5],), "Give a dict"),
        (({"y": 0}, {"y": 2.00001}, {"u": 1}), "target 2.00001 of 'y' is outside the learned"),
        (({"y": 0}, {"y": math.nan}), "target nan of 'y'"),
        (({"y": 0}, {"y": 2, "Y": 1}), "Did you mean 'y'"),
        (({"y": 0}, 1.5), "by name"),
        (({"y": 0}, {"y": 2}, {"v": 1}), "'v' takes no applied command"),
    ],
)
def test_a_refused_call_changes_nothing(arguments, words):
    controller = actor()
    play(controller)
    before = controller.board.copy()
    with pytest.raises(InputError, match=words):
        controller.act(*arguments)
    np.testing.assert_array_equal(controller.board, before)


def test_a_target_that_rounding_puts_past_the_end_of_its_range_is_taken():
    controller, beyond = actor(), float(np.nextafter(np.float32(2), np.float32(3)))
    assert controller.act({"y": 0}, {"y": beyond}) == pytest.approx(actor().act({"y": 0}, {"y": 2}))
    assert not controller.status


def test_a_moving_target_is_needed_once_and_holds_until_reset():
    once, always = actor(), actor()
    once.act({"y": 0}, {"y": 2})
    always.act({"y": 0}, {"y": 2})
    assert once.act({"y": 1}) == always.act({"y": 1}, {"y": 2})
    once.reset()
    with pytest.raises(InputError, match="target of 'y' is missing"):
        once.act({"y": 0})


def test_a_usual_target_serves_when_none_is_given():
    changes = {"sensors.y": {"target": 0.5, "target_range": [0, 2]}}
    usual = actor(changes).act({"y": 1})
    assert usual == actor(changes).act({"y": 1}, {"y": 0.5})
    assert usual != actor(changes).act({"y": 1}, {"y": 1})


def test_rows_of_a_data_frame_serve_as_dicts():
    given = {"y": 0.3}, {"y": 2}, {"u": 1}
    assert actor().act(*map(pd.Series, given)) == actor().act(*given)


def test_reset_forgets_the_past_and_act_follows_a_batch():
    controller = actor()
    first = play(controller)
    assert play(controller) != first
    controller.reset()
    assert play(controller) == first
    controller.reset(5)
    assert play(controller) == first


@pytest.mark.parametrize("make", [actor, q_function, table, dice, pid])
def test_a_stored_controller_acts_exactly_the_same(make):
    controller = make()
    text = controller.to_json()
    json.loads(text, parse_constant=pytest.fail)  # strict JSON, even with an infinite limit
    loaded = Controller.from_json(text, "controller.json")
    assert play(loaded) == play(controller)
    assert loaded.to_json() == text


@pytest.mark.parametrize("make", [actor, q_function, pid])
def test_a_deep_copy_goes_on_by_itself(make):
    controller = make()
    play(controller)
    assert play(copy.deepcopy(controller)) == play(controller)


def test_a_stored_controller_has_nothing_of_the_plant():
    text = actor({"plant": {"kind": "opcua", "password": "hunter2"}}).to_json()
    assert "hunter2" not in text


@pytest.mark.parametrize("name", ["actor", "q-function", "codebook", "oven"])
def test_a_controller_in_format_1_still_acts_as_it_did(name):
    """These files never change. Together they have every kind of feature and of learned head."""
    path = Path(__file__).parent / "format-1" / f"{name}.json"
    controller = Controller.from_json(path.read_bytes(), name)
    for row in pd.read_csv(path.with_suffix(".csv")).to_dict("records"):
        commands = controller.act(row, {next(iter(controller.task.sensors)): row["target"]})
        assert commands == pytest.approx({name: row[name] for name in commands}, abs=1e-4)


def test_a_later_format_asks_for_an_upgrade():
    with pytest.raises(InputError, match=r"c\.json: .* later Poise"):
        Controller.from_json(json.dumps({"format": FORMAT + 1}), "c.json")


@pytest.mark.parametrize(
    ("make", "damage"),
    [
        (actor, lambda data: data.pop("format")),
        (actor, lambda data: data.update(head=None)),
        (actor, lambda data: data["head"].update(kind="pickle")),
        (actor, lambda data: data["head"]["weights"].pop()),
        (actor, lambda data: data["head"].update(weights=[math.nan] * 31)),
        (actor, lambda data: data["features"].pop()),
        (actor, lambda data: data["features"][0].update(of="z")),
        (actor, lambda data: data["features"][0].update(scale=0)),
        (actor, lambda data: data.update(continuous=["v"])),
        (table, lambda data: data.update(choices={"v": [0, 100]})),
        (table, lambda data: data["head"].update(centres=[[math.inf], [0]])),
        (table, lambda data: data["head"].update(centres=[[[0]], [[1]]])),
    ],
)
def test_a_damaged_controller_is_refused(make, damage):
    data = json.loads(make().to_json())
    damage(data)
    with pytest.raises(InputError, match=r"c\.json: this controller is damaged\. Restore"):
        Controller.from_json(json.dumps(data), "c.json")


@given(st.binary(max_size=9) | st.integers(0, 900).map(lambda n: actor().to_json()[:n]))
def test_a_cut_or_foreign_file_is_refused(content):
    with pytest.raises(InputError, match="damaged"):
        Controller.from_json(content, "c.json")


def test_a_controller_of_a_cost_function_alone_does_not_claim_a_reward():
    aimless = {"sensors.y": {"target": None, "tolerance": None}, "cost_function": lambda *_: 1}
    stored = Controller.from_json(actor(aimless).to_json(), "test")
    again = Controller.from_json(stored.to_json(), "test")
    assert not again.task.rewarded
    with pytest.raises(InputError, match="pass it again as `cost`"):
        judge_steps(again.task, [episode([0, 1])])
