"""Riedmiller's Table 1: `nfq` on the cart-pole, 500 episodes, tested after each.

    python benchmarks/nfq_table.py FOLDER [--seeds N]

It plays the episodes and tests of `poise learn cartpole --learner nfq --test-every 1 --seed S`.
A run without tests is the same until its reruns begin, so it is branched off there. Each finished
seed is kept in FOLDER and not repeated; with `--seeds 0` the table is only printed.
"""

import argparse
import time
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from poise.control.loop import run_test
from poise.control.scores import score
from poise.learners.nfq import NFQ
from poise.learners.training import Training
from poise.plants import open_plant, open_task
from poise.task import Ending

EPISODES = 500
BRANCH = 449  # the last episode that a run without tests learns from
FRESH_SEED = 1000  # of starts that neither learning nor the choice has seen


def fresh(task, controller, name):
    steps = 2 * task.episode_steps
    tests = run_test(task, open_plant(task), controller, starts=100, steps=steps, seed=FRESH_SEED)
    result = score(task, tests, steps)
    return {f"{name}_successes": result.successes, f"{name}_outside": result.seconds_outside}


def without_tests(tested: Training) -> dict:
    task = tested.learner.task
    learner = NFQ(task, tested.learner.seed, EPISODES)
    learner.restore(tested.learner.snapshot())
    training = Training(learner, open_plant(task), episodes=[*tested.episodes], played=BRANCH)
    while not training.over:
        training.step()
    choice = training.choose()
    row = {"rerun_episode": choice.episode, "rerun_trusted": choice.good}
    return row | fresh(task, choice.controller, "rerun")


def run(seed: int) -> tuple[dict, pd.DataFrame]:
    task = open_task("cartpole")
    training = Training(NFQ(task, seed, EPISODES, tested=True), open_plant(task), test_every=1)
    curve, steps, hits, began = [], 0, 0, time.process_time()
    while not training.over:
        test = training.step()
        steps += len(training.episodes[-1])
        hits += training.episodes[-1].ending == Ending.FAILURE
        so_far = {"plant_steps": steps, "plant_seconds": steps * task.interval, "rail_hits": hits}
        curve.append({"seed": seed, "episode": training.played, **so_far, **asdict(test)})
        if training.played == BRANCH:
            branch = without_tests(training)
    best, choice = training.best
    row = {
        "seed": seed,
        "episode": choice.episode,
        "successes": best.successes,
        "outside": best.seconds_outside,
        **fresh(task, choice.controller, "fresh"),
        "first_perfect": next((r["episode"] for r in curve if r["successes"] == 100), None),
        "last_successes": test.successes,
        **so_far,
        **branch,
        "cpu_seconds": time.process_time() - began,
    }
    return row, pd.DataFrame(curve).drop(columns=["starts", "mean_return", "mean_reward"])


def markdown(table: pd.DataFrame) -> str:
    def spread(column, digits):
        return f"{table[column].mean():.{digits}f} ({table[column].std():.{digits}f})"

    def line(*cells):
        return f"| {' | '.join(map(str, cells))} |"

    def outcome(name, prefix, episode):
        successes = table[f"{prefix}successes"].dropna()
        perfect = f"{(successes == 100).sum()} of {len(successes)}"
        held = f"{successes.mean():.1f}, {successes.min():.0f}"
        return line(name, perfect, held, spread(episode, 0), spread(f"{prefix}outside", 2))

    lines = [
        "| | Runs that hold all starts | Starts held: mean, worst | Episode | Seconds outside |",
        "|---|--:|--:|--:|--:|",
        line("Published", "10 of 10", "100, 100", "392 (80.7)", "3.23 (0.16)"),
        outcome("Best in the tests", "", "episode"),
        outcome("The same, on fresh starts", "fresh_", "episode"),
        outcome("Chosen without tests, on fresh starts", "rerun_", "rerun_episode"),
        "",
        "| Seed | Best episode | Held | Outside (s) | Fresh: held | Fresh: outside (s) "
        "| Without tests: held | Last controller: held | Plant time (min) | Rail hits |",
        "|--:" * 10 + "|",
    ]
    for row in table.itertuples():
        tested = row.episode, row.successes, f"{row.outside:.2f}"
        confirmed = row.fresh_successes, f"{row.fresh_outside:.2f}", f"{row.rerun_successes:.0f}"
        rest = row.last_successes, f"{row.plant_seconds / 60:.0f}", row.rail_hits
        lines.append(line(row.Index, *tested, *confirmed, *rest))
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for seed in range(options.first, options.first + options.seeds):
        if not (path := options.folder / f"row-{seed}.csv").exists():
            row, curve = run(seed)
            curve.to_csv(options.folder / f"curve-{seed}.csv", index=False)
            pd.DataFrame([row]).to_csv(path, index=False)
            print(row, flush=True)
    table = pd.concat(map(pd.read_csv, sorted(options.folder.glob("row-*.csv")))).set_index("seed")
    print(markdown(table.sort_index()))


if __name__ == "__main__":
    main()
