import itertools

import numpy as np
import pytest

from poise.plants import open_plant, open_task
from poise.studies.optimum import optima

STEPS = 9


@pytest.mark.parametrize("dead_time", [0, 3])
def test_it_agrees_with_trying_every_sequence_of_forces(dead_time):
    changes = {"sensors.position.start": 0.65, "plant.effects.dead_time": dead_time}
    task = open_task("ball", {"episode_steps": STEPS, **changes})
    sequences = np.array(list(itertools.product([-4.0, 0.0, 4.0], repeat=STEPS)))
    plant, costs = open_plant(task), 0
    plant.reset(0, len(sequences), {"position": np.full(len(sequences), 0.65)})
    for forces in sequences.T:
        plant.send(forces[None].copy())
        costs += abs(plant.read()[0] - 0.75) / STEPS
    assert optima({"a": task}, {"a": 1})["a"] == pytest.approx([-costs.min()], abs=5e-4)


def test_it_follows_the_schedule_and_is_silent_on_random_targets():
    free = {"episode_steps": 2, "sensors.position.target_range": [0.25, 0.75]}
    planned = free | {"schedule": [{"episode": 1, "targets": {"position": 0.25}}]}
    tasks = {"free": open_task("ball", free), "planned": open_task("ball", planned)}
    found = optima(tasks, dict.fromkeys(tasks, 2))
    assert list(found) == ["planned"]
    assert found["planned"] == pytest.approx([-0.51, -0.01], abs=0.005)
