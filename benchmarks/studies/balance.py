"""ADHDP on its home task: how many trials until it balances the pole for 6,000 steps?

python benchmarks/studies/balance.py
"""

from pathlib import Path

import pandas as pd

from poise.control.loop import run_test
from poise.learners.online import ADHDP
from poise.learners.training import Training
from poise.plants import open_plant, open_task

SEEDS, TRIALS, STARTS = 30, 200, 3


def run(seed: int, noise: float) -> dict:
    task = open_task(Path(__file__).with_name("pole.toml"), {"learner.adhdp.noise": noise})
    plant, steps = open_plant(task), task.episode_steps
    training, balanced = Training(ADHDP(task, seed, TRIALS), plant), False
    while not (balanced or training.over):
        training.step()
        balanced = len(training.episodes[-1]) == steps
    tests = run_test(task, plant, training.learner.controller(), starts=STARTS, steps=steps, seed=0)
    held = all(len(test) == steps for test in tests)
    return {"noise": noise, "balanced": balanced, "trials": training.played, "frozen_holds": held}


if __name__ == "__main__":
    runs = pd.DataFrame([run(seed, noise) for noise in (1.0, 0.0) for seed in range(SEEDS)])
    how = {"balanced": "sum", "trials": ["median", "mean", "max"], "frozen_holds": "sum"}
    print(f"Of {SEEDS} seeds:", runs.groupby("noise").agg(how).to_string(), sep="\n")
