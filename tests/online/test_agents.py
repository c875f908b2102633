import io
import math

import numpy as np
import pytest
from sketches import Integrator, relay, sketch

import poise
from poise.control.controller import Controller
from poise.control.loop import run_test
from poise.control.scores import score
from poise.errors import InputError
from poise.learners import learner_class
from poise.learners.online.exploration import Exploration, ExplorationSettings
from poise.learners.online.q import q_step
from poise.learners.training import Training
from poise.plants import open_plant, open_task

LEARNING = ["q", "ng-q", "gng-q", "adhdp"]
AGENTS = [*LEARNING, "random"]
RANGE = {"actuators.force": {"levels": None, "range": [-4, 4]}}


def train(name, task, episodes, plant=None, seed=0):
    training = Training(learner_class(name)(task, seed, episodes), plant or open_plant(task))
    while not training.over:
        training.step()
    return training


def reward(training, last):
    task = training.learner.task
    return score(task, training.episodes[-last:], task.episode_steps).mean_reward


def test_a_q_step_by_hand():
    values = np.array([[1.0, 2.0], [4.0, 3.0], [8.0, 6.0]])
    credit, shares, outputs = np.array([1, 0.5, 0]), np.array([0, 0, 1.0]), np.zeros(2)
    assert q_step(values, credit, 1, 2.0, 0.5, 0.1, 2, shares, outputs) == (3, 1)  # target 5
    assert values == pytest.approx(np.array([[1, 2.3], [4, 3.1], [8, 6]]))
    assert list(credit) == [0, 0, 1] and list(outputs) == [8, 6]
    q_step(values, credit, 1, math.nan, 0.5, 0.1, 0, shares, outputs)
    assert list(values[2]) == [8, 6]


@pytest.mark.parametrize("name", ["q", "ng-q", "gng-q"])
def test_the_q_agents_get_the_ball_over_the_hill(name):
    assert reward(train(name, open_task("ball"), 60), last=10) > -0.2  # random gets -0.45


class Stuck(Integrator):
    def send(self, commands):
        pass


def stuck_values(changes):
    settings = {"discount": 0.9, "state.rates": False, "learner.q.rate": 0.5, **changes}
    head = train("q", relay([0, 1], settings), 100, Stuck()).learner.controller().head
    return head.values[head.values.any(axis=1)]


def test_a_time_out_is_no_ending():
    assert stuck_values({}) == pytest.approx(np.full((1, 2), 0.01 / (1 - 0.9)), rel=1e-3)


def test_a_failure_has_its_terminal_cost_and_no_future():
    values = stuck_values({"sensors.y.limits": [0.5, 6]})
    assert values == pytest.approx(np.full((1, 2), 0.01 + 0.9 * 1))


def test_rewards_for_staying_alive_teach_it_to():
    lengths = [len(e) for e in train("q", open_task("gym:CartPole-v1"), 300).episodes]
    assert np.mean(lengths[-50:]) > 3 * np.mean(lengths[:10])


@pytest.mark.parametrize("name", AGENTS)
def test_a_run_resumes_exactly_also_after_a_survey(name):
    task = open_task("cartpole", {"episode_steps": 150, f"learner.{name}": wakeful(name)})
    whole = train(name, task, 8)
    for cut in (1, 5):
        first = Training(learner_class(name)(task, 0, 8), open_plant(task))
        for _ in range(cut):
            first.step()
        np.savez(file := io.BytesIO(), **first.learner.snapshot())
        learner = learner_class(name)(task, 0, 8)
        learner.restore(np.load(io.BytesIO(file.getvalue())))
        rest = Training(learner, open_plant(task), episodes=first.episodes, played=cut)
        while not rest.over:
            rest.step()
        assert np.array_equal(rest.episodes[-1].commands, whole.episodes[-1].commands)
        assert learner.controller().to_json() == whole.learner.controller().to_json()


def wakeful(name):
    return {} if name == "random" else {"wake": True, "wake_window": 7, "wake_history": 2}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("q", {"rate": 1e-300}),
        ("ng-q", {"rate": 1e-300, "first_move": 1e-300, "last_move": 1e-300}),
        (
            "gng-q",
            {"rate": 1e-300, "winner_move": 1e-300, "neighbour_move": 0, "insert_every": 999},
        ),
        ("adhdp", {"critic_error": 1e9, "actor_error": 1e9}),
        ("adhdp", {"critic_error": 1e9, "actor_error": 1e9, "biases": True}),
    ],
)
def test_the_stored_controller_acts_as_the_agent_would_without_learning(name, settings):
    short = {"episode_steps": 40, **RANGE, f"learner.{name}.biases": settings.get("biases")}
    trained = train(name, open_task("ball", short), 20).learner
    task = open_task("ball", short | {f"learner.{name}": settings | {"noise": 0}})
    still = Training(learner_class(name)(task, 0), open_plant(task))
    still.learner.restore(trained.snapshot())
    still.play()
    stored = Controller.from_json(trained.controller().to_json(), "test")
    (test,) = run_test(task, open_plant(task), stored, starts=1, steps=40, seed=0)
    assert test.commands == pytest.approx(still.episodes[0].commands, abs=1e-3)


@pytest.mark.parametrize("name", AGENTS)
def test_it_learns_saves_loads_and_evaluates_like_any_other(name, tmp_path):
    short = {"episode_steps": 30}
    poise.learn("ball", learner=name, episodes=2, overrides=short, out=tmp_path / "run", say=None)
    assert poise.load(tmp_path / "run").act({"position": 0.3, "velocity": 0})["force"] in (-4, 0, 4)
    assert poise.evaluate(tmp_path / "run", starts=2).result.mean_return < 0


@pytest.mark.parametrize("name", LEARNING)
def test_no_agent_sees_the_target(name):
    task = open_task("ball", {"sensors.position.target_range": [0.2, 0.8], **RANGE})
    controller = train(name, task, 2).learner.controller()
    for position in np.linspace(0, 1, 9):
        readings = {"position": position, "velocity": 0.3}
        low, high = (controller.act(readings, {"position": target}) for target in (0.2, 0.8))
        assert low == high


@pytest.mark.parametrize("name", AGENTS)
def test_exploration_keeps_within_the_authority_while_the_target_moves(name):
    baseline = {"baseline": {"sensor": "y", "kp": 0.5}, "authority": 0.1}
    task = sketch({"actuators.u": baseline, "sensors.y.target_range": [0, 2], "episode_steps": 30})
    episodes = train(name, task, 10, Integrator()).episodes
    off = [e.commands - 0.5 * (e.targets - e.readings[:-1]) for e in episodes]
    assert 0.05 < np.abs(off).max() <= 0.1 + 1e-9


def test_the_random_agent_is_even():
    levels = np.concatenate([e.commands for e in train("random", open_task("ball"), 6).episodes])
    assert np.unique(levels, return_counts=True)[1] == pytest.approx([1000] * 3, rel=0.1)
    forces = np.concatenate(
        [e.commands for e in train("random", open_task("ball", RANGE), 6).episodes]
    )
    assert np.histogram(forces, 4, (-4, 4))[0] == pytest.approx([750] * 4, rel=0.1)


def test_the_noise_falls_to_zero_once_and_wakes_only_on_a_new_misfit():
    settings = ExplorationSettings(noise_steps=4, wake_window=2, wake_history=3, wake_ratio=2)
    exploration = Exploration(settings)
    assert [exploration.next_level() for _ in range(6)] == [1, 0.75, 0.5, 0.25, 0, 0]
    usual, cancelling, once = [1, 0] * 9, [50, -50] * 2, [3, 0, 1, 0, 3, 0]
    assert not any(map(exploration.wakes_on, usual + cancelling + once))
    assert exploration.next_level() == 0
    assert [exploration.wakes_on(1), exploration.wakes_on(2)] == [False, True]
    assert exploration.next_level() == 1


def test_waking_helps_when_the_target_moves():
    moved = {
        "sensors.position.target_range": [0.25, 0.75],
        "schedule": [{"episode": 100, "targets": {"position": 0.25}}],
    }
    asleep, awake = (
        reward(train("q", open_task("ball", moved | {"learner.q.wake": wake}), 110), last=8)
        for wake in (False, True)
    )
    assert awake > asleep + 0.1


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"learner.q.cells": 500}, "learner.q.cells"), ({"learner.q.levels": 999}, "999 actions")],
)
def test_too_large_a_table_is_refused_at_once(changes, words):
    with pytest.raises(InputError, match=words):
        learner_class("q")(sketch(changes), 0)
