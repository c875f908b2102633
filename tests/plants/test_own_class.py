"""A user's class as a plant, and the conformance check on it."""

import numpy as np
import pytest
import tomli_w
from sketches import TANK, sketch

import poise
from poise.errors import InputError, PlantError
from poise.plants import is_live, open_plant, open_task
from poise.plants.python import ClassPlant

RIG = """
from __future__ import annotations
from dataclasses import dataclass

@dataclass
class Rig:
    size: float = SIZE

    def reset(self, seed=None):
        return {"y": self.size, "unused": "text"}

    def step(self, commands):
        return {"y": 1 / commands["u"]}
"""


def task_file(folder, source=RIG, size=1, **plant):
    folder.mkdir(exist_ok=True)
    (folder / "rig.py").write_text(source.replace("SIZE", str(size)))
    table = {"kind": "python", "class": "rig.py:Rig"} | plant
    (folder / "task.toml").write_text(tomli_w.dumps(TANK | {"plant": table}))
    return folder / "task.toml"


def first_reading(file):
    return open_plant(open_task(file)).reset(0, 1, {})[0, 0]


class Tank:
    def reset(self, seed=None, start=None):
        self.rng = np.random.default_rng(seed)
        self.y = (start or {}).get("y", 0.0)
        return {"y": self.y}

    def step(self, commands):
        self.y += 0.1 * commands["u"] + 0.01 * self.rng.normal()
        return {"y": self.y}


def test_files_of_one_name_stay_apart_and_options_reach_the_class(tmp_path):
    assert first_reading(task_file(tmp_path / "a", size=2)) == 2
    assert first_reading(task_file(tmp_path / "b", size=3)) == 3
    assert first_reading(task_file(tmp_path / "b", options={"size": 4})) == 4


def test_a_class_may_come_from_a_module_in_the_working_folder(tmp_path, monkeypatch):
    file = task_file(tmp_path, **{"class": "some_lab:Rig"})
    (tmp_path / "some_lab.py").write_text(RIG.replace("SIZE", "5"))
    monkeypatch.chdir(tmp_path)
    assert first_reading(file) == 5


@pytest.mark.parametrize(
    ("source", "plant", "words"),
    [
        (RIG, {"class": "rig.py"}, 'Write it as "rig.py:Rig"'),
        (RIG, {"class": "other.py:Rig"}, "there is no file .*other.py"),
        (RIG, {"class": "no_such_rig:Rig"}, 'write "no_such_rig.py:Rig"'),
        (RIG, {"class": "rig.py:Rigg"}, "Did you mean 'Rig'"),
        (RIG, {"options": {"sise": 1}}, "plant.options.*sise"),
        ("\nimport no_such_thing", {}, r"no_such_thing.*\(rig.py, line 2\)"),
        ("def broken(:", {}, "SyntaxError.*line 1"),
        ("class Rig:\n def reset(self): pass", {}, "no method `step`"),
    ],
)
def test_a_class_that_cannot_be_used_is_explained(tmp_path, source, plant, words):
    with pytest.raises(InputError, match=words):
        first_reading(task_file(tmp_path, source, **plant))


def test_an_exception_names_the_method_and_the_line(tmp_path):
    plant = open_plant(open_task(task_file(tmp_path)))
    with pytest.raises(PlantError, match=r"Rig.step raised ZeroDivisionError.*rig.py, line 13"):
        plant.send(np.zeros((1, 1)))


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ({"Y": 1}, r"no reading of 'y', only \['Y'\]"),
        ({"y": float("nan")}, "nan for 'y'"),
        ({"y": float("inf")}, "inf for 'y'"),
        ({"y": None}, "None for 'y'"),
        (None, "returned None. Return a dict"),
    ],
)
def test_a_reading_that_cannot_be_used_is_named(reply, words):
    rig = Tank()
    rig.step = lambda commands: reply
    plant = open_plant(sketch(), rig)
    plant.send(np.zeros((1, 1)))
    with pytest.raises(PlantError, match=words):
        plant.read()


def test_a_class_may_report_its_own_reward_and_ending():
    rig = Tank()
    rig.step = lambda commands: {"y": 2, "reward": -3, "terminated": True}
    plant = open_plant(sketch({"cost.kind": "reward"}), rig)
    assert plant.reset(0, 1, {})[:, 0].tolist() == [0, 0, 0, 0]
    plant.send(np.zeros((1, 1)))
    assert plant.read()[:, 0].tolist() == [2, -3, 1, 0]


def test_start_sets_go_only_to_a_class_that_takes_them(tmp_path):
    starting = {"sensors.y.start": [1, 2]}
    assert open_plant(sketch(starting), Tank()).reset(0, 1, {"y": np.array([1.5])}) == 1.5
    with pytest.raises(InputError, match="takes no `start`"):
        open_plant(open_task(task_file(tmp_path), starting))


def test_a_live_class_is_known_and_checked_without_being_created(tmp_path):
    file = task_file(tmp_path, "class Rig:\n live = True\n def __init__(self): raise OSError")
    assert is_live(open_task(file))
    found = poise.check_plant(file)
    assert (found.steps, found.problems) == (0, [])
    assert "not driven" in str(found)


@pytest.mark.parametrize(("live", "reading"), [(True, 2), (False, 1)])
def test_only_a_live_rig_is_asked_for_fresh_readings(live, reading):
    rig = Tank()
    rig.live, rig.step, rig.read = live, lambda commands: {"y": 1}, lambda: {"y": 2}
    plant = ClassPlant(sketch(), rig)
    plant.send(np.zeros((1, 1)))
    assert plant.read() == reading


def test_a_sound_plant_passes_the_check():
    found = poise.check_plant(sketch({"sensors.y.start": [1, 2]}), Tank())
    assert (found.ok, found.notes, found.steps) == (True, [], 50)


class Deaf(Tank):
    def step(self, commands):
        return super().step({"u": 0})


class Frozen(Tank):
    def step(self, commands):
        return {"y": self.y}


class Unseeded(Tank):
    def reset(self, seed=None, start=None):
        return super().reset(None, start)


class Stubborn(Tank):
    def reset(self, seed=None, start=None):
        return super().reset(seed, {"y": 100})


class Diverging(Tank):
    def step(self, commands):
        return {"y": float("nan")}


@pytest.mark.parametrize(
    ("rig", "words"),
    [
        (Deaf, "Problem: The command 'u' changed no reading"),
        (Frozen, "Problem: The command 'u' changed no reading"),
        (Unseeded, "Note: The same seed and commands gave other readings"),
        (Stubborn, "Problem: 'y' starts at 100, outside its limits"),
        (Stubborn, "Note: 'y' was to start at"),
        (Diverging, "Problem: Diverging.step gave nan"),
    ],
)
def test_the_check_finds_each_fault(rig, words):
    assert words in str(poise.check_plant(sketch({"sensors.y.start": [1, 2]}), rig()))
