"""The loop on a plant whose every step can be worked out by hand, and the scores."""

import numpy as np
import pytest
from sketches import Integrator, baseline_only, episode, sketch

from poise.control import loop
from poise.control.episode import judge_steps
from poise.control.loop import run_test
from poise.control.scores import score
from poise.errors import PlantError
from poise.task import Ending


def halving(changes=None, kp=0.5):
    """Return a task whose baseline halves the integrator's error in each step."""
    return sketch({"actuators.u.baseline": {"sensor": "y", "kp": kp}, **(changes or {})})


def run(task, plant=None, starts=1, steps=4, **more):
    policy = baseline_only(task)
    return run_test(task, plant or Integrator(), policy, starts=starts, steps=steps, seed=7, **more)


def test_command_k_is_sent_on_reading_k_and_leads_to_the_next():
    (played,) = run(halving(), steps=3)
    assert played.time.tolist() == [0, 0.5, 1, 1.5]
    assert played.readings[:, 0].tolist() == [0, 0.5, 0.75, 0.875]
    assert played.commands[:, 0].tolist() == [0.5, 0.25, 0.125]
    assert played.ending == Ending.TIMEOUT


def test_a_new_target_acts_from_its_step_on():
    schedule = [{"seconds": 1, "targets": {"y": 2}}]
    (played,) = run(halving({"sensors.y.target_range": [0, 2], "schedule": schedule}, kp=1))
    assert played.targets[:, 0].tolist() == [1, 1, 2, 2]
    assert played.readings[:, 0].tolist() == [0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("task", "ending", "steps"),
    [(halving({"goal": "terminal"}), Ending.GOAL, 2), (halving(kp=-2), Ending.FAILURE, 3)],
)
def test_a_goal_or_a_failure_stops_the_plant(task, ending, steps):
    plant = Integrator()
    (played,) = run(task, plant, steps=50)
    assert (played.ending, len(played), plant.stops) == (ending, steps, 1)
    assert plant.y[0, 0] == played.readings[-1, 0]


def test_the_plant_is_stopped_when_it_raises():
    class Broken(Integrator):
        def read(self):
            raise PlantError("no reply")

    plant = Broken()
    with pytest.raises(PlantError):
        run(halving(), plant)
    assert plant.stops == 1


def test_batches_of_any_size_give_the_same_episodes(monkeypatch):
    moving = {"start": [-4, 6], "target_range": [0, 2]}
    task, single = halving({"goal": "terminal", "sensors.y": moving}), Integrator(batched=False)
    results = [run(task, starts=7), run(task, single, starts=7)]
    monkeypatch.setattr(loop, "BATCH_VALUES", 120)
    several = Integrator()
    results.append(run(task, several, starts=7))
    assert single.seeds == list(range(7, 14))
    assert 1 < len(several.seeds) < 7
    assert len({len(played) for played in results[0]}) > 1
    for first, *others in zip(*results, strict=True):
        for other in others:
            assert other.ending == first.ending
            np.testing.assert_array_equal(other.readings, first.readings)


def test_observers_see_the_costs_that_are_later_derived():
    task, seen = halving({"cost.kind": "distance"}), []
    episodes = run(task, observers=[lambda frame: seen.append(frame.cost[0])])
    assert seen[1:] == judge_steps(task, episodes).cost.tolist()
    assert seen[1] == 0.005


@pytest.mark.parametrize(
    ("readings", "successes", "hits", "seconds", "cost"),
    [
        ([0, 0, 0, 1, 1], 1, 0, 1.0, 0.02),
        ([0, 1, 1, 0, 1], 0, 0, 0.5, 0.01),
        ([0, 1, 1, 1, 0], 0, 0, 0.5, 0.01),
        ([0, 1, 7], 0, 1, 1.5, 1.01),  # the time after a failure counts as outside
        ([0, 1, 1, 1], 0, 0, 0.5, 0),  # cut short
        ([1], 0, 0, 2.0, 0),
    ],
)
def test_success_is_the_whole_second_half_in_the_goal(readings, successes, hits, seconds, cost):
    result = score(sketch(), [episode(readings)], steps=4)
    assert (result.successes, result.limit_hits) == (successes, hits)
    assert (result.seconds_outside, result.mean_cost) == pytest.approx((seconds, cost))
    assert result.mean_return is None


def test_a_terminal_goal_only_has_to_be_reached():
    task = sketch({"goal": "terminal", "cost.goal": 0.5})
    result = score(task, [episode([0, 0, 1]), episode([0] * 5)], steps=4)
    assert (result.starts, result.successes, result.seconds_outside) == (2, 1, (0.5 + 2) / 2)
    assert result.mean_cost == pytest.approx((0.51 + 0.04) / 2)


def test_without_a_goal_set_there_is_a_return_but_no_success():
    task = sketch({"sensors.y.tolerance": None, "cost.step": 1})
    result = score(task, [episode([0, 0, 3]), episode([0, 2, 1])], steps=2)
    assert (result.successes, result.seconds_outside) == (None, None)
    assert (result.mean_return, result.mean_reward) == (-2, -1)


def test_success_ranks_before_safety_and_safety_before_speed():
    fast, slow, lost, crashed = [0, 1, 1, 1, 1], [0, 0, 0, 1, 1], [0] * 5, [0, 1, 1, 1, 7]
    ranks = [score(sketch(), [episode(path)], 4).rank for path in (fast, slow, lost, crashed)]
    assert ranks == sorted(set(ranks))


def test_only_the_true_ends_of_a_cut_episode_keep_their_meaning():
    whole = episode([0, 1, 2, 7], [1, 1, 5], ending=Ending.FAILURE)
    head, tail = whole.part(0, 2), whole.part(2, 3)
    assert (head.from_rest, head.ending, len(head)) == (True, Ending.GAP, 2)
    assert (tail.from_rest, tail.ending) == (False, Ending.FAILURE)
    assert (tail.readings.tolist(), tail.commands.tolist()) == ([[2], [7]], [[5]])
