"""Score the controllers that `nfq-dyna` hands back, with its defaults.

python benchmarks/dyna/run.py FOLDER [--case cartpole ...] [--seeds 100 101 ...]

Each finished run adds a line to FOLDER/runs.jsonl, and is not repeated. Then a table is printed.
"""

import argparse
import json
import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from poise.control.loop import run_test
from poise.control.scores import score
from poise.learners import learner_class
from poise.learners.training import Training
from poise.plants import open_plant, open_task
from poise.task import Ending, override

HERE = Path(__file__).parent
WIND = {"plant.effects.disturbance": {"amplitude": 2, "period": 6.85}}


@dataclass
class Case:
    """With `episodes` it plays just so many. Otherwise it stops by itself, within `steps`."""

    task: str
    episodes: int | None = None
    steps: int = 10**9
    overrides: dict = field(default_factory=dict)


CASES = {
    "cartpole": Case("cartpole", 20),
    "dead-time": Case("cartpole", 40, overrides={"plant.effects.dead_time": 2}),
    "ball": Case("ball", 5),
    "ball-wind": Case("ball", 5, overrides=WIND),
    "ball-dead-time": Case("ball", 5, overrides={"plant.effects.dead_time": 5}),
    "Pendulum-v1": Case("gym:Pendulum-v1", 3),
    "CartPole-v1": Case("gym:CartPole-v1", steps=1000),
    "Acrobot-v1": Case("gym:Acrobot-v1", steps=4000),
    "MountainCar-v0": Case("gym:MountainCar-v0", steps=10_000),
    **{path.stem: Case(str(path), steps=3000) for path in sorted(HERE.glob("*.toml"))},
}


def test(task, controller):
    """Use 100 starts of twice an episode; for a reward, 20 episodes from the seeds 1000 on."""
    starts, steps = (100, 2 * task.episode_steps) if task.has_goal_set else (20, task.episode_steps)
    with closing(open_plant(task)) as plant:
        played = run_test(task, plant, controller, starts=starts, steps=steps, seed=1000)
    return score(task, played, steps)


def run(name, seed):
    case = CASES[name]
    task = open_task(case.task, case.overrides)
    pauses, curve, used = [], [], 0
    with closing(open_plant(task)) as plant:
        training = Training(learner_class("nfq-dyna")(task, seed, case.episodes), plant)
        while not training.over and used + task.episode_steps <= case.steps:
            began = time.process_time()
            training.step()
            pauses.append(time.process_time() - began)
            used = sum(map(len, training.episodes))
            if name == "cartpole":
                curve.append((used, test(task, training.learner.controller()).successes))
    began = time.process_time()
    choice = training.choose()
    seconds = sum(pauses) + time.process_time() - began
    result = test(task, choice.controller)
    tests = task.tests if name == "cartpole" else {}
    more = {key: test(override(task, keys), choice.controller) for key, keys in tests.items()}
    return {
        "case": name,
        "seed": seed,
        "episodes": training.played,
        "plant_steps": used,
        "limit_hits": sum(episode.ending == Ending.FAILURE for episode in training.episodes),
        "successes": result.successes,
        "seconds_outside": result.seconds_outside,
        "mean_return": result.mean_return if task.rewarded else None,
        "mean_reward": None if task.rewarded else result.mean_reward,
        **{key: other.successes for key, other in more.items()},
        "called_good": None if choice.good is None else int(choice.good),
        "cpu_seconds": seconds,
        "longest_pause": max(pauses[1:] or pauses),  # the first may include loading the kernels
        "weights_kB": choice.controller.head.weights.nbytes / 1000,
        "curve": curve,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--case", choices=CASES, nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(200, 210))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    path = options.folder / "runs.jsonl"
    path.touch()
    for seed in options.seeds:
        for name in options.case:
            done = map(json.loads, path.read_text().splitlines())
            if not any((row["case"], row["seed"]) == (name, seed) for row in done):
                line = json.dumps(run(name, seed))
                with path.open("a") as file:
                    print(line, file=file)
    rows = pd.read_json(path, lines=True).drop(columns=["curve"])
    for name, group in rows.groupby("case", sort=False):
        table = group.drop(columns=["case", "seed"]).dropna(axis=1, how="all")
        print(f"\n{name}, {len(group)} seeds")
        print(table.agg(["median", "mean", "min", "max"]).round(4).to_string())


if __name__ == "__main__":
    main()
