"""The transitions and the Bellman targets, against values worked out by hand."""

import numpy as np
import pytest
from tanks import episode, tank_task, wandering

from poise.errors import InputError
from poise.learners.nfq import NFQ
from poise.learners.nfq import batch as batch_module
from poise.learners.nfq.iteration import targets_of
from poise.learners.nfq.values import worth
from poise.plants import open_task
from poise.task import Ending

RANGE = {"actuators.pump.levels": None, "actuators.pump.range": [0, 100]}
MOVING = {"sensors.level.target": None, "sensors.level.target_range": [2, 8]}


def transitions(task, episodes):
    return NFQ(task, 0).sampler.extend(None, episodes, np.random.default_rng(0))


def targets(task, episodes):
    """Return the targets when the three actions are worth 0.7, 0.4 and 0.9 everywhere."""
    batch = transitions(task, episodes)

    def q(states):
        return np.array([[0.7], [0.4], [0.9]]) * np.ones(states.shape[1])

    return targets_of(q, batch, worth(task, batch))


def test_the_defaults_are_the_recipe_of_section_6():
    learner = NFQ(open_task("cartpole"), 0)
    law, settings = learner.controller().law, learner.settings
    assert [(f.kind, f.of) for f in law.features] == [
        ("value", "position"),
        ("value", "angle"),
        ("rate", "position"),
        ("rate", "angle"),
        ("command", "voltage"),
    ]
    assert learner.controller().head.sizes == (6, 20, 20, 1)
    assert 0.49 < np.abs(learner.controller().head.weights).max() <= 0.5
    assert (settings.epochs, settings.hints, settings.exploration) == (300, 100, 0)
    assert (settings.episodes_per_update, settings.iterations, learner.budget) == (1, 1, 500)
    played = episode([[0.1, 3], [0.11, -3.1]], [12], target=0)
    batch = transitions(learner.task, [played])
    np.testing.assert_allclose(
        batch.successors[:, 0], [0.11, -3.1, 0.2, (2 * np.pi - 6.1) * 20, 12]
    )
    hints = learner.sampler.hints(batch, np.random.default_rng(0))
    assert hints.T.tolist() == [[0, 0, 0, 0, 0, action] for action in (-12, 0, 12)]
    assert worth(learner.task, batch).span == (0, 1)


def test_a_goal_that_is_held_costs_nothing_and_has_a_future():
    played = episode([2, 3, 5, 21], [1, 1, 1], Ending.FAILURE)
    np.testing.assert_allclose(targets(tank_task(), [played]), [0.41, 0.4, 1.01])
    discounted = targets(tank_task({"discount": 0.5}), [played])
    np.testing.assert_allclose(discounted, [0.21, 0.2, 0.51])


def test_a_terminal_goal_has_only_its_terminal_cost():
    task = tank_task({"goal": "terminal", "cost.goal": 0.25, "discount": 0.8})
    np.testing.assert_allclose(targets(task, [episode([2, 3, 5], [1, 1])]), [0.33, 0.2])


def test_a_pseudo_terminal_goal_needs_a_slow_arrival():
    task = tank_task({"goal": "pseudo-terminal", "sensors.level.rate_tolerance": 0.5})
    np.testing.assert_allclose(targets(task, [episode([3, 5, 5.1], [1, 0])]), [0.41, 0])


def test_the_inner_goal_has_no_future():
    played = episode([3, 5, 5.1, 5.4, 5.7], [1, 0, 1, 1])
    np.testing.assert_allclose(targets(tank_task(inner_goal=0.5), [played]), [0.4, 0, 0, 0.4])


@pytest.mark.parametrize("ending", [Ending.TIMEOUT, Ending.GAP, Ending.STOPPED])
def test_running_out_of_time_or_data_is_no_ending(ending):
    np.testing.assert_allclose(targets(tank_task(), [episode([1, 2], [1], ending)]), [0.41])


def test_only_a_plants_own_ending_is_worth_zero():
    task = tank_task({"cost.kind": "reward", "discount": 0.5})
    ends = Ending.TERMINAL, Ending.TIMEOUT
    played = [episode([1, 2], [1], ending, rewards=np.array([-2.0])) for ending in ends]
    np.testing.assert_allclose(targets(task, played), [2, 2.2])


@pytest.mark.parametrize(
    ("overrides", "cost"),
    [
        ({"cost.kind": "distance", "cost.step": 50}, None),
        ({}, lambda readings, commands, targets: -1000 + readings["level"]),
        ({}, lambda readings, commands, targets: 3.0),
    ],
)
def test_failure_is_never_a_way_to_save_costs(overrides, cost):
    task = tank_task(overrides, cost)
    batch = transitions(task, [episode([2, 19, 21], [1, 1], Ending.FAILURE)])
    prices = worth(task, batch)
    assert prices.failure > batch.costs.max() / (1 - prices.discount)
    assert prices.failure <= prices.bounds[1]


def test_no_state_or_transition_mixes_two_episodes():
    task = tank_task({"sensors.level.limits": None, "state.reading_history": 3})
    batch = transitions(task, wandering(1, 10, 0, 0) + wandering(1, 10, 1000, 1000))
    assert len(batch) == 20
    assert np.abs(batch.successors[0] - batch.states[0]).max() <= 0.5
    assert np.abs(batch.states[1:]).max() <= 1


def test_a_command_is_paired_with_the_reading_that_it_led_to():
    commands = np.random.default_rng(0).integers(-1, 2, 30)
    batch = transitions(tank_task(), [episode([0, *commands], commands)])
    assert batch.successors[0].tolist() == batch.actions[0].tolist() == commands.tolist()


def test_a_state_whose_past_is_unknown_is_left_out():
    played = episode([1, 2, 3, 4, 5], [1] * 4, from_rest=False)
    assert transitions(tank_task(), [played]).states[:2].tolist() == [[2, 3, 4], [1, 1, 1]]


def test_a_long_log_is_cut_and_sampled_evenly(monkeypatch):
    monkeypatch.setattr(batch_module, "PIECE", 300)
    task = tank_task({"sensors.level.limits": None}, max_transitions=400)
    batch = transitions(task, [episode(np.arange(2001), [1] * 2000)])
    assert len(batch) == 400
    assert (batch.successors[0] == batch.states[0] + 1).all()
    assert (batch.states[1, batch.states[0] > 0] == 1).all()
    assert np.histogram(batch.states[0], 4, (0, 2000))[0].min() > 70


def test_every_transition_teaches_other_targets():
    batch = transitions(tank_task(MOVING, relabel=8), wandering(10, 20))
    level, error = batch.successors[0], batch.successors[-1]
    assert len(batch) == 9 * 200
    np.testing.assert_allclose(level - error, batch.states[0] - batch.states[-1])
    assert np.histogram(level - error, 6, (2, 8))[0].min() > 100
    assert ((level - error >= 2) & (level - error <= 8)).all()
    assert (batch.costs == 0.01 * (np.abs(error) > 1)).all()


def test_a_range_has_increments_and_its_integrator_in_the_state():
    more = {"actuators.pump.increments": [-60, 0, 60], "state.command_history": 0}
    task = tank_task(RANGE | more)
    batch = transitions(task, [episode([0] * 5, [60, 100, 40, 47])])
    assert batch.states[-1].tolist() == [0, 60, 100, 40]
    assert batch.actions[0].tolist() == [60, 60, -60, 7]  # the second ran into the range's end


def test_default_increments_fit_the_range_and_the_rate_limit():
    def choices(more):
        return NFQ(tank_task(RANGE | more), 0).controller().law.choices["pump"]

    assert choices({}) == (-25, -3.125, 0, 3.125, 25)
    assert choices({"actuators.pump.rate_limit": 8}) == (-8, -1, 0, 1, 8)
    with pytest.raises(InputError, match=r"729 actions.*nfq-dyna"):
        choices({f"actuators.valve{index}.range": [0, 1] for index in range(5)})


def test_a_locked_relay_teaches_that_every_choice_leaves_it_as_it_is():
    task = tank_task({"actuators.pump.min_on": 100})
    actions = transitions(task, [episode([0] * 61, [1] * 60)]).actions[0]
    assert actions[0] == 1
    assert set(actions[1:]) == {-1, 0, 1}
