"""Task files: what is read, what is refused, and with which words."""

import math

import numpy as np
import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st
from sketches import TANK, relay, sketch

from poise.errors import InputError, need
from poise.task import override, read_task, task_data
from poise.task.files import MAX_BYTES, differences, merge, parse_settings

TEXT = """\
interval = 0.05
[plant]
kind = "python"
class = "rig.py:Rig"
[sensors."TIC1.PV"]
unit = "°C"
target = 40
tolerance = 0.5
limits = [-inf, 90]
[actuators.heater]
levels = [0, 100]
"""
PID = {"sensor": "y", "kp": 1}
LEVELS = {"actuators.u.range": None, "actuators.u.levels": [0, 2]}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "oven.toml").write_text(TEXT, encoding="utf-8")
    return tmp_path / "oven.toml"


def test_a_file_is_read_in_engineering_units(path):
    task = read_task(path)
    assert task.sensors["TIC1.PV"].limits == (-math.inf, 90)
    assert task.actuators["heater"].levels == (0, 100)
    assert task.plant["class"] == f"{path.resolve().parent / 'rig.py'}:Rig"
    assert (task.episode_steps, task.goal, task.cost_kind) == (200, "hold", "time")


def test_a_file_saved_on_windows_is_the_same_task(path):
    clean = read_task(path)
    path.write_bytes(TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_task(path) == clean


def test_a_task_survives_being_written_again(path):
    task = read_task(path)
    path.write_text(tomli_w.dumps(task_data(task)), encoding="utf-8")
    assert read_task(path) == task


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (TEXT.encode("utf-16"), "Save it as UTF-8"),
        (TEXT.replace("0.05", "0,05").encode(), r"line 1.*decimal point"),
        (TEXT.replace('"TIC1.PV"', "TIC1.PV").encode(), "put the name in quotes"),
        ((TEXT + "episode_steps = 9").encode(), r"heater.episode_steps: .*above the first \["),
        (TEXT.replace(" 40", "\xa040").encode(), r"line 7.*target =\\xa040"),
        (b"", "interval: this key is missing"),
        (b"#" * (MAX_BYTES + 1), "Is it the right file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(path, content, words):
    path.write_bytes(content)
    with pytest.raises(InputError, match=words) as refusal:
        read_task(path)
    assert str(refusal.value).startswith(str(path))


def test_a_misspelt_name_suggests_a_file_or_a_built_in_task(path):
    with pytest.raises(InputError, match="Did you mean 'cartpole'"):
        read_task("cartpol")
    with pytest.raises(InputError, match=r"Did you mean '.*oven\.toml'"):
        read_task(path.with_suffix(""))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"sensors.y.tolerence": 1}, "sensors.y.tolerence: there is no such key. Did you mean 'to"),
        ({"Interval": 1, "interval": None}, "Interval: there is no such key. Did you mean 'inter"),
        ({"tolerance": 1}, "Move it under [sensors.NAME]"),
        ({"actuators.u.kp": 1}, "Move it under [actuators.NAME.baseline]"),
        ({"actuators.u.baseline": {**PID, "kii": 1}}, "baseline.kii: there is no such key"),
        ({"schedule": [{"targets": {"y": 1}, "second": 1}]}, "schedule.1.second: there is no"),
        ({"interval": 0}, "interval: 0 will not do. It should be greater than 0"),
        ({"interval": math.nan}, "finite"),
        ({"learner": "nfq"}, "learner: 'nfq' will not do. It should be a table"),
        ({"goal": "keep"}, "'hold', 'terminal' or 'pseudo-terminal'"),
        ({"sensors.y.target": 7}, "sensors.y: the goal (7) lies outside the limits"),
        ({"sensors.y.limits": [6, -4]}, "with low below high"),
        ({"sensors.y.limits": [6]}, "wrong length"),
        ({"sensors.y.limits": [0, 1, 2]}, "wrong length"),
        ({"sensors.y.start": [0, 9]}, "the start (0 to 9) lies outside"),
        ({"sensors.y.target": None}, "a tolerance but no target"),
        ({"sensors.y.target_range": [2, 3]}, "outside `target_range`"),
        ({"sensors.y.target": None, "sensors.y.tolerance": None}, "no sensor has a target"),
        ({"sensors.y.tolerance": None, "goal": "terminal"}, "needs a goal set"),
        ({"sensors.y.tolerance": None, "sensors.y.rate_tolerance": 1}, "narrows a goal set"),
        ({"goal": "pseudo-terminal"}, "Add a `rate_tolerance`"),
        ({"sensors.y.guard": [0, 2]}, "nothing would take over"),
        ({"sensors.y.guard": [2, 3]}, "the target lies outside the guard"),
        ({"actuators.u.levels": [0, 1]}, "either `levels"),
        ({**LEVELS, "actuators.u.levels": [0, 0]}, "two or more different"),
        ({**LEVELS, "actuators.u.levels": list(range(513))}, "513 actions, and the limit is 512"),
        ({**LEVELS, "actuators.u.rate_limit": 3.9}, "forbids the step of 2"),
        ({"actuators.u.safe": 3}, "`safe` lies outside"),
        ({"actuators.u.min_on": 3}, "are for relays"),
        ({"actuators.u.authority": 1}, "Add `baseline`"),
        ({"actuators.y.range": [0, 1]}, "a sensor has this name too"),
        ({"actuators.u.baseline": {"kp": 1}}, "give either `sensor`"),
        ({"actuators.u.baseline": {**PID, "ki": -1}}, "the same sign"),
        ({"actuators.u.baseline": {"reading": "y", "kp": 1}}, "has no gains"),
        ({"actuators.u.baseline": {"sensor": "Y"}}, "with a target. Did you mean 'y'?"),
        ({"state.rates": ["z"]}, "state.rates: 'z' is not a sensor"),
        ({"schedule": [{"targets": {"y": 2}}]}, "a `target_range` that includes it"),
    ],
)
def test_a_wrong_key_is_refused_with_the_remedy(changes, words):
    with pytest.raises(InputError) as refusal:
        sketch(changes)
    first = str(refusal.value).splitlines()[0]
    assert first.startswith("tank.toml: ")
    assert words in first
    assert not first.endswith(("?.", ".."))


KEYS = ["interval", "sensors", "sensors.y", "state.rates", "schedule", "cost", "tests", "log.time"]
KEYS += [f"sensors.y.{key}" for key in ("target", "limits", "start", "column", "target_range")]
KEYS += [f"actuators.u{key}" for key in ("", ".range", ".levels", ".baseline", ".increments")]
anything = st.recursive(
    st.floats() | st.integers() | st.booleans() | st.sampled_from(["", "y", "1,5"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("yu"), inner),
    max_leaves=4,
)


@pytest.mark.parametrize("key", KEYS)
@given(value=anything)
def test_any_value_gives_a_usable_task_or_a_message(key, value):
    try:
        task = sketch({key: value})
    except InputError as error:
        assert str(error).startswith("tank.toml: ")
    else:
        assert override(task, {}) == task


def test_settings_are_toml_values_or_else_text():
    given = ["interval = 0.1", "plant.port=COM3", "sensors.y.limits=[0, inf]", "plant.note=a=b"]
    assert list(parse_settings(given).values()) == [0.1, "COM3", [0, math.inf], "a=b"]
    with pytest.raises(InputError, match="key=value"):
        parse_settings(["interval"])


def test_overrides_replace_add_and_remove_keys(path):
    changes = {"sensors.TIC1.PV.tolerance": 2, "sensors.TIC1.PV.limits": "none", "cost.step": 1}
    for task in read_task(path, changes), override(read_task(path), changes):
        (sensor,) = task.sensors.values()
        assert (sensor.tolerance, sensor.limits, sensor.target) == (2, None, 40)
        assert task.cost.step == 1


def test_merging_leaves_the_original_alone():
    merge(TANK, {"sensors.y.target": 3})
    assert TANK["sensors"]["y"]["target"] == 1


def test_differences_are_named_by_their_dotted_keys():
    changed = merge(TANK, {"sensors.y.limits": None, "cost.step": 1, "interval": 0.5})
    assert differences(TANK, changed) == ["cost.step", "sensors.y.limits"]


def test_times_round_up_to_steps_but_not_by_a_rounding_error():
    task = sketch({"interval": 0.01})
    assert [task.steps_in(seconds) for seconds in (0, 0.07, 0.071)] == [0, 7, 8]


def test_changes_take_the_short_way_only_round_a_period():
    task = sketch({"sensors.angle.period": 360})
    assert task.changes(np.array([350.0, 350]), np.array([10.0, 10])).tolist() == [-340, 20]


def test_the_default_guard_lies_a_fifth_of_the_way_to_the_target():
    assert sketch().sensors["y"].guard_band == (-3, 5)
    assert sketch({"sensors.y.limits": [-math.inf, 6]}).sensors["y"].guard_band == (-math.inf, 5)


def test_an_actuator_rests_at_its_safe_value_or_nearest_to_zero():
    assert sketch({"actuators.u.safe": 1}).actuators["u"].rest == 1
    assert relay([-3, 2, 9], {"actuators.u.safe": None}).actuators["u"].rest == 2


def test_a_missing_package_names_its_extra():
    with pytest.raises(InputError, match=r"pip install '\.\[gym\]'"):
        need("poise.no_such_module", "gym")
