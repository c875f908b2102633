"""What earns trust, what takes it away, and where that shows."""

import json

import pytest
from lags import Lag, lag_task, probed
from tanks import TASK, Tank

import poise
from poise.assess.verdict import Evidence, judge
from poise.control.controller import Controller
from poise.control.law import Law
from poise.control.loop import run_test
from poise.control.scores import score
from poise.learners.pid import pid_controller
from poise.model.fitting import fit_model
from poise.plants import open_plant, open_task
from poise.task.signals import Baseline

PLANT = Lag(0.9, 0.1, delay=3, noise=0.005)


def verdict_on(kp, ki, changes=None, **evidence):
    task = lag_task({"episode_steps": 100, **(changes or {})})
    controller = pid_controller(task, {"u": Baseline(sensor="y", kp=kp, ki=ki)})
    return judge(task, Evidence(controller, fit_model(task, probed(task, PLANT)), **evidence))


def test_a_calm_loop_is_trusted_under_the_whole_default_uncertainty():
    verdict = verdict_on(1, 0.2)
    assert verdict.trusted
    assert verdict.uncertainty == {"gain": [0.6, 1.5], "dead_time": 1.0, "load": 0.1}
    assert "has not been tried on the plant" in str(verdict)


def test_a_tight_loop_claims_only_what_it_survives_on_the_plant():
    verdict, task = verdict_on(3, 0.4), lag_task()
    high = verdict.uncertainty["gain"][1]
    assert verdict.trusted and 1 < high < 1.5 and "which is less than" in str(verdict)
    controller = pid_controller(task, {"u": Baseline(sensor="y", kp=3, ki=0.4)})
    tests = run_test(task, Lag(0.9, 0.1 * high, 3), controller, starts=5, steps=300, seed=0)
    assert score(task, tests, 300).successes == 5


def test_an_uncertainty_that_the_task_states_must_be_reached():
    verdict = verdict_on(3, 0.4, {"uncertainty.gain": [0.9, 2]})
    assert not verdict.trusted
    assert "`uncertainty.gain`" in str(verdict)


@pytest.mark.parametrize(("kp", "ki"), [(1, 0), (7, 1)])
def test_an_offset_or_an_oscillation_is_not_trusted(kp, ki):
    assert not verdict_on(kp, ki).trusted


def test_every_target_counts():
    assert not verdict_on(1, 0.2, {"sensors.y.target_range": [0, 3]}).trusted


def test_without_a_goal_set_it_must_beat_doing_nothing():
    task = open_task("gym:Pendulum-v1")
    plant, idle = open_plant(task), Controller(Law(task=task), None)
    played = score(task, run_test(task, plant, idle, starts=2, steps=200, seed=0), 200)
    verdict = judge(
        task, Evidence(idle, fit_model(task, probed(task, plant, 2, 200)), played=played)
    )
    assert not verdict.trusted
    assert "than doing nothing" in str(verdict)


class Rig(Tank):
    broken = False

    def step(self, commands):
        return super().step({name: value * (not Rig.broken) for name, value in commands.items()})


@pytest.mark.filterwarnings("ignore:NOT TRUSTED")
def test_a_failed_test_takes_trust_away_everywhere_until_a_pass(tmp_path, monkeypatch):
    def told():
        poise.export_controller(run, "c", tmp_path / "c")
        header = next((tmp_path / "c").glob("*.h")).read_text()
        summary = json.loads((run / "summary.json").read_text())
        return [poise.load(run).origin.trusted, summary["trusted"], "POISE_TRUSTED 1" in header]

    run = tmp_path / "run"
    poise.learn(TASK, learner="pid", plant=Rig(), out=run, say=None)
    assert told() == [True] * 3
    with monkeypatch.context() as patch:
        patch.setattr(Rig, "broken", True)
        poise.evaluate(run, plant=Rig(), starts=20)
    assert told() == [False] * 3
    assert "Not ready" in poise.open_report(run).verdict.headline
    poise.evaluate(run, plant=Tank(), starts=20)  # another plant
    poise.evaluate(run, plant=Rig(), starts=2)  # too few starts
    assert told() == [False] * 3
    poise.evaluate(run, plant=Rig(), starts=20)
    assert told() == [True] * 3


def test_targets_far_beyond_the_data_get_no_trust():
    keys = {"sensors.y.limits": None, "actuators.u.baseline": {"sensor": "y", "kp": 1, "ki": 0.5}}
    near, far = (lag_task(keys | {"sensors.y.target": target}) for target in (0.2, 3))
    gentle = lag_task({"sensors.y.limits": None, "actuators.u.range": [-0.2, 0.2]})
    episodes = probed(gentle, Lag(noise=0.002))
    for task in near, far:
        verdict = judge(task, Evidence(pid_controller(task), fit_model(task, episodes)))
        assert verdict.trusted == (task is near)
    assert "nowhere near" in str(verdict)
