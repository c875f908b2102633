"""Learners on a live plant."""

import time

import numpy as np
import pytest
from devices import Rig, at_step, live_task, permitted

import poise
from poise.control.clocks import GAP
from poise.learners import learner_class
from poise.learners.training import Training

SPANNED = {"state.rates": False, "interval": 0.02, "episode_steps": 6}


@pytest.mark.parametrize("name", ["q", "ng-q", "gng-q", "adhdp"])
@pytest.mark.parametrize("stall", [2, 5], ids=["midway", "last"])
def test_an_agent_learns_from_every_step_but_one_across_a_gap(name, stall):
    task = live_task(changes=SPANNED)
    agent, costs = learner_class(name)(task, 0), []
    advance = agent.advance
    agent.advance = lambda state, cost, *rest: costs.append(cost) or advance(state, cost, *rest)
    rig, kept = Rig(y=3, gain=0.01), []
    with permitted(task, rig) as plant:
        observers = at_step(stall, lambda: time.sleep(3 * task.interval))
        Training(agent, plant, observers=observers, keep=kept.append).play()
    gaps = np.diff(kept[0].time) > GAP * task.interval
    assert gaps[stall]
    assert np.isfinite(costs).sum() == task.episode_steps - gaps.sum()


def test_a_cost_function_alone_is_rehearsed_for_and_only_sees_real_readings(tmp_path):
    def cost(readings, commands, targets):
        seen.add(readings["y"])
        return abs(readings["y"])

    seen, aimless = set(), {"sensors.y": {"target": None, "tolerance": None}, "interval": 0.1}
    task = live_task(changes=SPANNED | aimless | {"cost_function": cost, "episode_steps": 3})
    options = {"learner": "q", "episodes": 1, "yes": True, "say": None}
    assert poise.learn(task, plant=Rig(y=3), out=tmp_path / "run", **options).plant_steps == 3
    assert seen == {3}
