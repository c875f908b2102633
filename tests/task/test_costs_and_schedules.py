"""Costs and endings against hand-computed values; target schedules and start sets."""

import numpy as np
import pytest
from sketches import episode, relay, sketch

from poise.control.episode import judge_steps
from poise.errors import InputError
from poise.task import Ending
from poise.task.schedule import draw_starts, plan_targets

NONE, GOAL, FAILURE = Ending.NONE, Ending.GOAL, Ending.FAILURE
MOVING = {"sensors.y.target": None, "sensors.y.target_range": [0, 4]}


def judged(task, readings, learning=True, **more):
    return judge_steps(task, [episode(readings, **more)], learning=learning)


def test_equation_4_charges_by_the_next_reading_and_edges_are_inside():
    frame = judged(sketch(), [1, 0, 0.75, 1.25, 1.26, 6, 6.01])
    assert frame.cost.tolist() == [0.01, 0, 0, 0.01, 0.01, 0.01]
    assert frame.in_goal.tolist() == [0, 1, 1, 0, 0, 0]
    assert frame.ending.tolist() == [NONE] * 5 + [FAILURE]


def test_failure_wins_where_the_goal_band_passes_a_limit():
    frame = judged(sketch({"sensors.y.limits": [0, 1.1], "goal": "terminal"}), [0, 1.2])
    assert (frame.ending[0], frame.in_goal[0]) == (FAILURE, 0)


@pytest.mark.parametrize(
    ("goal", "learning", "last"),
    [
        ("hold", True, NONE),
        ("terminal", True, GOAL),
        ("terminal", False, GOAL),
        ("pseudo-terminal", True, GOAL),
        ("pseudo-terminal", False, NONE),
    ],
)
def test_a_goal_at_rest_ends_the_episode_as_the_task_says(goal, learning, last):
    task = sketch({"goal": goal, "sensors.y.rate_tolerance": 0.5})
    frame = judged(task, [0, 1, 1.2], learning)  # at 2, then 0.4 a second
    assert frame.in_goal.tolist() == [0, 1]
    assert frame.ending.tolist() == [NONE, last]


def test_errors_and_rates_wrap_around():
    changes = {"period": 360, "limits": None, "tolerance": 5, "rate_limits": [-20, 20]}
    frame = judged(sketch({"sensors.y": changes}), [354, 358, 2, 13])
    assert frame.in_goal.tolist() == [1, 1, 0]
    assert frame.ending.tolist() == [NONE, NONE, FAILURE]


def test_a_distance_cost_is_the_weighted_error():
    task = sketch({"cost": {"kind": "distance", "step": 2}, "sensors.y.weight": 3})
    assert judged(task, [0, 0.5, 3]).cost.tolist() == [3, 12]


def test_switching_costs_from_rest_but_not_from_an_unknown_past():
    task = relay([0, 1], {"actuators.u.switch_cost": 5})
    for from_rest, first in (True, 0.05), (False, 0):
        frame = judged(task, [1] * 4, commands=[1, 1, 0], from_rest=from_rest)
        assert frame.cost.tolist() == [first, 0, 0.05]


def test_a_plants_own_reward_and_ending_are_kept_but_a_time_out_is_no_ending():
    task, rewards = sketch({"cost.kind": "reward"}), np.array([2.0, -3.0])
    for ending, last in (Ending.TERMINAL, Ending.TERMINAL), (Ending.TIMEOUT, NONE):
        frame = judged(task, [0, 0, 0], rewards=rewards, ending=ending)
        assert frame.cost.tolist() == [-2, 3]
        assert frame.ending.tolist() == [NONE, last]


def test_no_step_spans_two_episodes():
    task = sketch({"sensors.y.limits": None, "sensors.y.rate_limits": [-1, 1]})
    frame = judge_steps(task, [episode([0, 0]), episode([5]), episode([1000, 1000])])
    assert frame.ending.tolist() == [NONE, NONE]


def test_a_cost_function_gets_readings_commands_and_targets():
    task = sketch(cost_function=lambda y, u, r: 100 * y["y"] + 10 * u["u"] + r["y"])
    assert judged(task, [0, 3], commands=[2]).cost.tolist() == [321]


@pytest.mark.parametrize("function", [lambda y: 0, lambda *_: np.nan, lambda *_: None])
def test_a_faulty_cost_function_is_named(function):
    with pytest.raises(InputError, match="The cost function"):
        judged(sketch(cost_function=function), [0, 0])


def test_a_schedule_changes_targets_by_time_and_by_episode():
    late = {"episode": 3, "targets": {"y": 4}}
    timed = {"seconds": 1.2, "targets": {"y": 0.5}}
    task = sketch({**MOVING, "schedule": [timed, late]})
    for played, first in (2, 2), (3, 4):
        plan = plan_targets(task, np.random.default_rng(0), 2, 10, played)
        assert {step: rows.tolist() for step, rows in plan.items()} == {
            0: [[first, first]],
            3: [[0.5, 0.5]],
        }


def test_without_a_schedule_targets_cover_their_range():
    task = sketch({**MOVING, "sensors.load": {}})
    plan = plan_targets(task, np.random.default_rng(0), 500, 30, 0, draws=3)
    assert list(plan) == [0, 10, 20]
    moving, load = plan[10]
    assert 0 <= moving.min() < 0.1 < 3.9 < moving.max() <= 4
    assert not load.any()


@pytest.mark.parametrize(("played", "span"), [(0, (1.5, 2)), (3, (3, 5)), (9, (3, 5))])
def test_starts_grow_from_the_target(played, span):
    task = sketch({"sensors.y.start": [3, 5], "grow_starts": 4})
    starts = draw_starts(task, np.random.default_rng(0), 500, played)["y"]
    assert (starts.min(), starts.max()) == pytest.approx(span, abs=0.02)


def test_tests_use_the_whole_start_set_and_an_angle_grows_the_short_way():
    task = sketch({"sensors.y": {"start": 341, "period": 360, "limits": None}, "grow_starts": 4})
    rng = np.random.default_rng(0)
    assert draw_starts(task, rng, 1)["y"] == 341
    assert draw_starts(task, rng, 1, episode=0)["y"] == 356
