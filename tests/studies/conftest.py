import pytest

RIG = """\
import os, random
from pathlib import Path
from physics import GAIN

class Tank:
    def __init__(self, fault=None, log=None):
        self.fault, self.log = fault, log
        if fault == "turns live":
            self.live = True

    def reset(self, seed=None):
        self.note("reset")
        self.level = random.Random(seed).random()
        return {"level": self.level}

    def step(self, commands):
        if self.fault == "raises":
            raise RuntimeError("the pump is stuck")
        if self.fault == "dies":
            os._exit(3)
        self.level += GAIN * commands["pump"]
        return {"level": self.level}

    def note(self, word):
        if self.log:
            with Path(self.log).open("a") as file:
                print(word, file=file)

class LiveTank(Tank):
    live = True

    def __init__(self, **options):
        super().__init__(**options)
        self.note("created")
"""
TASK = """\
interval = 1
episode_steps = 20
plant = { kind = "python", class = "rig.py:Tank" }
sensors.level = { target = 0.5, tolerance = 0.1, working_range = [-1, 2] }
actuators.pump = { levels = [-1, 0, 1], safe = 0 }
"""
STUDY = """\
task = "tank.toml"
seeds = 2
episodes = 3
test_starts = 2
figures = []
"""


@pytest.fixture
def write_study(tmp_path):
    """Return a function that writes a study of a user's own plant, which imports a neighbour."""

    def write(more="", top='learners = ["q", "random"]'):
        folder = tmp_path / "mine"
        folder.mkdir(exist_ok=True)
        files = {"rig.py": RIG, "physics.py": "GAIN = 0.05", "tank.toml": TASK}
        for name, text in (files | {"trial.toml": f"{STUDY}{top}\n{more}"}).items():
            (folder / name).write_text(text, encoding="utf-8")
        return folder / "trial.toml"

    return write


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    """The page has tests of its own, and takes longer than these studies."""
    monkeypatch.setattr("poise.jobs.study.leave_report", lambda folder: None)
