"""Gymnasium both ways: its environments as plants, and tasks as its environments."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from sketches import relay, sketch

import poise
from poise.errors import InputError, PlantError
from poise.plants import open_plant, open_task

WIND = {"plant.effects.disturbance": {"amplitude": 2, "period": 6.85}}


class Mirror(gymnasium.Env):
    """Shows the action that it got."""

    def __init__(self, actions):
        self.action_space = {
            "several": spaces.MultiDiscrete([2, 3], start=[0, -1]),
            "box": spaces.Box(np.float32([0, -1]), np.float32([1, 1])),
            "endless": spaces.Box(-np.inf, np.inf, (2,)),
        }[actions]
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(2), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return action.astype(float), float(1 if action[0] else np.nan), False, False, {}


gymnasium.register("Mirror-v0", Mirror, max_episode_steps=5, disable_env_checker=True)


class Adder:
    def reset(self, seed=None):
        self.y = 0.0
        return {"y": 0.0}

    def step(self, commands):
        self.y += commands["u"]
        return {"y": self.y}


def test_the_task_comes_from_the_spaces_and_the_spec():
    task = open_task("gym:CartPole-v1")
    assert (task.interval, task.episode_steps, task.rewarded) == (0.02, 500, True)
    assert task.actuators["action"].levels == (0, 1)
    assert task.sensors["obs0"].working_range == pytest.approx((-4.8, 4.8))
    assert task.sensors["obs1"].working_range is None
    assert open_task("gym:Pendulum-v1").actuators["action"].range == (-2, 2)


@pytest.mark.parametrize(
    ("name", "action", "ending"),
    [("CartPole-v1", 1, [1, 0]), ("Pendulum-v1", np.float32([0.5]), [0, 1])],
)
def test_a_plant_repeats_its_environment_and_tells_the_endings_apart(name, action, ending):
    env, plant = gymnasium.make(name), open_plant(open_task(f"gym:{name}"))
    assert np.array_equal(plant.reset(7, 1, {})[:-3, 0], env.reset(seed=7)[0])
    while not plant.read()[-2:].any():
        plant.send(np.reshape(action, (1, 1)).astype(float))
        assert np.array_equal(plant.read()[:, 0], np.hstack(env.step(action)[:4]))
    assert plant.read()[-2:, 0].tolist() == ending


@pytest.mark.parametrize(("actions", "sent"), [("several", [1, -1]), ("box", [0.25, -0.5])])
def test_several_actions_arrive_in_the_environment_s_own_type(actions, sent):
    plant = open_plant(open_task("gym:Mirror-v0", {"plant.options.actions": actions}))
    plant.reset(0, 1, {})
    plant.send(np.array([sent], float).T)
    assert plant.read()[:2, 0].tolist() == sent
    with pytest.raises(PlantError, match="finite reward"):
        plant.send(np.zeros((2, 1)))


@pytest.mark.parametrize(
    ("name", "overrides", "words"),
    [
        ("Pendulm-v1", {}, "Did you mean: `Pendulum`"),
        ("FrozenLake-v1", {}, "needs a vector"),
        ("Mirror-v0", {"plant.options.actions": "endless"}, "finite bounds"),
        ("CartPole-v1", {"sensors.obs3": None}, "has 4, and the task has 3"),
        ("CartPole-v1", {"sensors.obs0.start": 0}, "chooses its own starts"),
    ],
)
def test_an_environment_that_does_not_fit_is_explained(name, overrides, words):
    with pytest.raises(InputError, match=words):
        open_plant(open_task(f"gym:{name}", overrides))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("cartpole", {}),
        ("cartpole", {"continuous": True}),
        ("ball", {"overrides": WIND}),
        ("tclab", {}),
        ("gym:CartPole-v1", {}),
    ],
)
def test_tasks_pass_gymnasium_s_own_check(name, options):
    check_env(poise.make_env(name, **options))


def test_observations_rewards_and_a_failure_by_hand():
    env = poise.make_env(relay([-5, 0, 1]), plant=Adder())
    assert env.reset(seed=0)[0].tolist() == [0, 0, 0]  # reading, rate and last command
    seen, *rest, _ = env.step(2)
    assert (seen.tolist(), rest) == ([1, 2, 1], [0, False, False])
    assert env.step(0)[1:4] == (-0.01, False, False)
    assert env.step(0)[1:4] == (-1.01, True, False)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


def test_a_time_out_is_a_truncation_and_rate_limits_hold():
    env = poise.make_env(sketch({"actuators.u.rate_limit": 1, "episode_steps": 2}), plant=Adder())
    env.reset(seed=0)
    first, second = env.step([1.0]), env.step([1.0])
    assert (first[0][2], second[0][2]) == (0.5, 1)
    assert (first[2:4], second[2:4]) == ((False, False), (False, True))


def test_a_continuous_action_gets_the_nearest_level():
    env = poise.make_env("cartpole", continuous=True)
    env.reset(seed=0)
    assert [env.step([share])[0][-1] for share in (-0.9, 0.4, 0.6)] == [-12, 0, 12]
    with pytest.raises(InputError, match="will not do"):
        env.step([np.nan])


def test_a_live_plant_is_no_environment():
    rig = Adder()
    rig.live = True
    with pytest.raises(InputError, match="live"):
        poise.make_env(sketch(), plant=rig)
