import inspect

import pytest
import tomli_w
from tanks import TASK, Tank

import poise
import poise.jobs.learn


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """Work in an empty folder, and leave out the report, which takes longer than these runs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(poise.jobs.learn, "leave_report", lambda folder: None)


@pytest.fixture
def learn():
    """Return `poise.learn` for a short run of `nfq` on the tank."""

    def call(task=TASK, **options):
        usual = {"out": "run", "learner": "nfq", "episodes": 4, "plant": Tank(), "say": None}
        return poise.learn(task, **usual | options)

    return call


@pytest.fixture
def project(tmp_path):
    """Return a folder with the tank's task file, and its plant in rig.py."""
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "rig.py").write_text(f"import numpy as np\n\n\n{inspect.getsource(Tank)}")
    plant = {"kind": "python", "class": "rig.py:Tank"}
    (folder / "tank.toml").write_text(tomli_w.dumps(TASK | {"plant": plant}))
    return folder
