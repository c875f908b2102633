"""`poise init` gives files that work as they are, and never overwrites."""

import json
import re
from pathlib import Path

import pytest

import poise
from poise.cli import main
from poise.plants import open_plant
from poise.task import read_task


@pytest.mark.parametrize("name", ["oven", "oven.toml", "rigs/oven v1.2", 'Öfen "a\\b"'])
def test_the_task_finds_its_plant_under_any_name(name, tmp_path):
    files = poise.init(tmp_path / name)
    assert files.task == tmp_path / f"{name.removesuffix('.toml')}.toml"
    assert 0.09 < open_plant(read_task(files.task)).reset(0, 1, {})[0, 0] < 0.81


def test_it_names_all_ten_steps_and_each_optional_line_works(tmp_path):
    path = poise.init(tmp_path / "tank").task
    text = path.read_text()
    assert sorted(map(int, re.findall(r"# Step (\d+)", text))) == list(range(1, 11))
    path.write_text(re.sub(r"(?m)^#(?=\S)", "", text).replace("levels = [", "#"))
    task = read_task(path)
    assert (task.actuators["pump"].range, task.cost.kind) == ((0, 100), "distance")
    assert open_plant(task).reset(0, 1, {"level": [0.2]})[0, 0] == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("existing", ["oven.toml", "oven_plant.py"])
def test_nothing_is_overwritten(existing, tmp_path):
    (tmp_path / existing).write_text("mine")
    with pytest.raises(poise.InputError, match=f"{existing}: .*Nothing was written"):
        poise.init(tmp_path / "oven")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {existing: "mine"}


@pytest.mark.parametrize(("name", "status"), [("oven", 0), (".", 2), ("", 2)])
def test_the_command(name, status, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as done:
        main(["init", name, "--json"])
    assert done.value.code == status
    if status == 0:
        assert Path(json.loads(capsys.readouterr().out)["task"]).is_file()
