"""`poise.make_env`: any task as a Gymnasium environment."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from poise.errors import InputError, need
from poise.learners.training import TARGET_DRAWS
from poise.plants import open_plant, open_task
from poise.plants.opening import TaskSource
from poise.task.schema import CostFunction

if TYPE_CHECKING:
    from poise.control.environment import TaskEnv


def make_env(
    task: TaskSource,
    *,
    continuous: bool = False,
    overrides: Mapping[str, Any] | None = None,
    plant: object | None = None,
    cost: CostFunction | None = None,
) -> "TaskEnv":
    """Return a task on its simulated plant as a Gymnasium environment.

    If every actuator has levels, an action is the number of one combination of them. Otherwise,
    or with `continuous`, it has a value from −1 to 1 for each actuator, and the nearest level is
    sent. `plant` is an object to use in place of the task's `[plant]`.
    """
    gymnasium = need("gymnasium", "gym")
    from poise.control.environment import TaskEnv

    chosen = open_task(task, overrides, cost)
    opened = open_plant(chosen, plant)
    if opened.live:
        opened.close()
        raise InputError(
            f"{chosen.source}: its plant is live, and an environment keeps neither real time nor "
            "the safe values. Give the task a simulated plant."
        )
    env = TaskEnv(chosen, opened, TARGET_DRAWS, continuous)
    again = partial(make_env, chosen, continuous=continuous, plant=plant)
    env.spec = gymnasium.envs.registration.EnvSpec("Poise-v0", lambda: again())
    return env
