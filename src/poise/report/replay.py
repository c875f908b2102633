"""What the page needs to replay episodes of the cart-pole and the ball. Lengths are in metres."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from poise.arrays import Array
from poise.control.episode import Episode, judge_steps
from poise.plants.simulated.ball import height
from poise.plants.simulated.cartpole import POLE_LENGTH
from poise.task import Ending, Task

MOST_FRAMES = 2000


def replay(task: Task, episodes: Mapping[str, Episode]) -> dict[str, Any] | None:
    """Return the scene and each episode's frames, or None for a plant that has no picture.

    A frame has the place of the base and of the bob, the push from -1 to 1, and 1 in the goal.
    """
    kind = task.plant.get("kind")
    needed = {"cartpole": {"position", "angle"}, "ball": {"position"}}.get(str(kind))
    if not needed or not needed <= task.sensors.keys():
        return None
    position, reach = task.sensors["position"], np.abs(next(iter(task.actuators.values())).bounds)
    if kind == "cartpole":
        ends = np.clip(position.limits or (-0.25, 0.25), -2, 2)
        ground = np.array([ends, [0, 0]])
        view = [
            ends[0] - 1.15 * POLE_LENGTH,
            -1.2 * POLE_LENGTH,
            np.ptp(ends) + 2.3 * POLE_LENGTH,
            2.4 * POLE_LENGTH,
        ]
    else:
        ground = np.array([x := np.linspace(0, 1, 81), height(x)])
        view = [-0.3, -1.05, 1.6, 1.1]

    def frames(episode: Episode) -> Array:
        readings = dict(zip(task.sensors, episode.readings.T, strict=True))
        x = readings["position"]
        if kind == "cartpole":
            places = [
                x,
                0 * x,
                x + POLE_LENGTH * np.sin(readings["angle"]),
                POLE_LENGTH * np.cos(readings["angle"]),
            ]
        else:
            places = [x, height(x)] * 2
        judged = judge_steps(task.model_copy(update={"cost_function": None}), [episode])
        push = np.append(episode.commands[:, 0], 0) / reach.max()
        return np.column_stack([*places, push, np.append(0, judged.in_goal)])[:MOST_FRAMES]

    return {
        "cart": kind == "cartpole",
        "interval": task.interval,
        "view": [float(number) for number in view],
        "ground": " ".join(f"{x:.3f},{-y:.3f}" for x, y in ground.T),
        "episodes": [
            {
                "title": title,
                "frames": frames(episode).round(3).tolist(),
                "target": float(episode.targets[0, list(task.sensors).index("position")]),
                "failed": episode.ending == Ending.FAILURE and len(episode) < MOST_FRAMES,
            }
            for title, episode in episodes.items()
        ],
        "tolerance": position.tolerance or 0.005,
    }
