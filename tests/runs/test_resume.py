"""Whatever cuts a run short, no finished episode is lost and it goes on."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tanks import TASK, Tank

import poise
from poise.errors import InputError, PlantError, PoiseError
from poise.learners.nfq import NFQ
from poise.store import Run
from poise.task import Ending

WIND = {"plant.effects.disturbance": {"amplitude": 0.3, "period": 7}}


def outcome(folder):
    run = Run(folder)
    files = [path.read_text() for path in sorted((run.folder / "episodes").glob("*.csv"))]
    summary = run.summary | {"learn_seconds": 0, "folder": "", "next_steps": ""}
    return (
        files,
        run.controller.to_json(),
        summary,
        run.progress.drop(columns=["learn_seconds", "remarks"]).to_csv(),
    )


@pytest.mark.parametrize(
    "options",
    [
        {"overrides": {"learner.nfq": {"exploration": 0.2, "rerun_share": 0.3}, **WIND}},
        {"overrides": {"episode_steps": 2}, "test_every": 2, "episodes": 3},
    ],
    ids=["reruns", "tests"],
)
def test_a_crash_at_any_write_changes_nothing_once_resumed(learn, monkeypatch, options):
    copies, sync = [], os.fsync

    def copy_and_sync(file):
        copies.append(shutil.copytree("run", f"crash-{len(copies)}"))
        sync(file)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", copy_and_sync)
        learn(**options)
    assert len(copies) > 12
    for copy in copies:
        learn(out=copy, resume=True, **options)
        assert outcome(copy) == outcome("run"), copy


@pytest.mark.parametrize("name", ["checkpoint.npz", "progress.csv"])
def test_what_can_be_rebuilt_is_rebuilt(learn, name):
    learn()
    before = outcome("run")
    Path("run", name).write_bytes(b"\x00junk\n1,2\n")
    with pytest.raises(InputError, match=f"{name}.*Delete it"):
        learn(resume=True)
    Path("run", name).unlink()
    learn(resume=True)
    assert outcome("run") == before


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: {"height": 1.0}, "no reading of 'level'"),
        (lambda: {"level": np.nan}, "finite"),
    ],
)
def test_a_faulty_plant_leaves_its_steps_and_a_chosen_controller(learn, fault, message):
    with pytest.raises(PlantError, match=message) as error:
        learn(plant=(tank := Tank({66: fault})), episodes=5)
    assert "keeps 4 episodes" in error.value.__notes__[0]
    assert "poise learn run --resume" in error.value.__notes__[0]
    assert tank.closed
    run = Run("run")
    assert [len(played) for played in run.played] == [20, 20, 20, 5]
    assert run.played[-1].ending == Ending.STOPPED
    assert "did best" in run.controller.origin.verdict
    assert learn(resume=True, episodes=None).plant_steps == 85


def test_ctrl_c_while_learning_loses_nothing(learn, monkeypatch):
    learn(out="whole")
    iterate, lines = NFQ._iterate, []

    def interrupted(learner, *arguments):
        result = iterate(learner, *arguments)
        if learner.iterations == 3:
            signal.raise_signal(signal.SIGINT)
        return result

    with monkeypatch.context() as patch:
        patch.setattr(NFQ, "_iterate", interrupted)
        with pytest.raises(KeyboardInterrupt):
            learn(say=lines.append)
    assert lines[-1].startswith("Stopped. run keeps 3 episodes")
    learn(resume=True)
    assert outcome("run") == outcome("whole")


def test_ctrl_c_waits_for_an_episode_that_is_being_written(learn, monkeypatch):
    sync = os.fsync

    def interrupted(file):
        if Path("run/episodes/00002.csv.tmp").exists():
            signal.raise_signal(signal.SIGINT)
        sync(file)

    monkeypatch.setattr(os, "fsync", interrupted)
    with pytest.raises(KeyboardInterrupt):
        learn()
    assert len(Run("run").played) == 2


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("name", ["episodes/00003.csv", "checkpoint.npz", "summary.json"])
def test_a_full_disk_is_named_and_spoils_nothing(learn, name):
    learn(out="whole")
    with pytest.raises(PoiseError, match="No space left"):
        learn(plant=Tank({50: lambda: Path(f"run/{name}.tmp").symlink_to("/dev/full")}))
    assert len(Run("run").played) >= 2
    learn(resume=True)
    assert outcome("run") == outcome("whole")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_no_episode_is_played_that_the_disk_has_no_room_for(learn):
    def fill_disk(line):
        if line.startswith("episode 2"):
            Path("run/.reserve").symlink_to("/dev/full")

    with pytest.raises(PoiseError, match="No space left"):
        learn(plant=(tank := Tank()), say=fill_disk)
    assert tank.steps == sum(map(len, Run("run").played)) == 40


@pytest.mark.parametrize("learner", ["q", "gng-q", "adhdp", "random"])
def test_other_learners_go_on_as_if_nothing_had_happened(learn, learner):
    def interrupt(line):
        if line.startswith("episode 2"):
            raise KeyboardInterrupt

    options = {"learner": learner, "overrides": {"sensors.level.working_range": [0, 10]}}
    learn(out="whole", **options)
    with pytest.raises(KeyboardInterrupt):
        learn(say=interrupt, **options)
    learn(resume=True, **options)
    assert outcome("run") == outcome("whole")


DOOMED = """
import os, signal

class Doomed(Tank):
    live = True

    def step(self, commands):
        if self.steps == 33 and not os.path.exists("killed"):
            open("killed", "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        with open("steps", "a") as file:
            print(self.level, file=file)
        return super().step(commands)
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_sigkill_on_a_live_plant_loses_no_step(project):
    (project / "rig.py").write_text((project / "rig.py").read_text() + DOOMED)
    keys = ["--set", "interval=0.02", "--set", "plant.class=rig.py:Doomed"]
    command = ["learn", "project/tank.toml", "--learner", "nfq", "--out", "run", "--yes", *keys]
    ended = subprocess.run([sys.executable, "-m", "poise", *command], capture_output=True)
    assert ended.returncode == -signal.SIGKILL, ended.stderr
    first, cut = Run("run").played
    assert (len(first), cut.ending) == (20, Ending.STOPPED)
    assert cut.readings[-2, 0] == float(Path("steps").read_text().split()[-1])
    assert poise.learn("run", resume=True, episodes=3, yes=True).plant_steps == 40 + len(cut)
    np.testing.assert_array_equal(Run("run").played[1].readings, cut.readings)


def test_the_options_and_overrides_of_the_run_are_the_defaults(learn):
    learn(seed=5, overrides={"episode_steps": 7}, episodes=2)
    learned = poise.learn(TASK, out="run", resume=True, episodes=3, plant=Tank(), say=None)
    assert (learned.learner, learned.seed, learned.plant_steps) == ("nfq", 5, 21)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "begun with --seed 0"),
        ({"learner": "random"}, "begun with --learner nfq"),
        ({"test_every": 1}, "begun without --test-every"),
        ({"overrides": {"sensors.level.tolerance": 2}}, "differs in sensors.level.tolerance"),
        ({"cost": lambda *signals: 0.0}, "without the argument `cost`"),
        ({"plant": None}, "with the argument `plant`"),
        ({"out": "typo"}, "typo: this is not a run"),
    ],
)
def test_it_goes_on_only_as_it_began(learn, change, message):
    learn(episodes=1)
    with pytest.raises(InputError, match=message):
        learn(resume=True, **change)
    assert Run("run").summary["episodes"] == 1
