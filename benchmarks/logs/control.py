"""Controllers from logs, on the true plant: TCLab against `pid`, and CartPole-v1.

python benchmarks/logs/control.py [--seeds 3]
"""

import argparse
import tempfile
from contextlib import closing

import numpy as np
import recordings as make
from verdicts import STARTS, works

import poise
from poise.control.loop import run_test
from poise.control.scores import score
from poise.plants import open_plant, open_task


def fitted(task, log, **options):
    with tempfile.TemporaryDirectory() as folder:
        return poise.fit(task, log, out=folder, say=None, **options)


def tclab(seed):
    """An hour of open-loop steps, with a row every second, which the fit resamples to 10 s."""
    log = make.steps(open_task("tclab", {"interval": 1}), seed, 3600, (30, 240))
    task = open_task("tclab", {"log.spacing": 1})
    steps = 2 * task.episode_steps
    for learner in ("nfq-dyna", "pid"):
        fit = fitted(task, log, learner=learner, seed=seed)
        with closing(open_plant(task)) as plant:
            tests = run_test(task, plant, fit.controller, starts=STARTS, steps=steps, seed=1000)
        result = score(task, tests, steps)
        error = np.mean([np.abs(test.readings[1:] - test.targets).mean() for test in tests])
        print(
            f"TCLab, seed {seed}, {learner}: trusted {fit.trusted}, "
            f"{result.successes} of {STARTS}, {result.seconds_outside:.0f} s outside, "
            f"mean error {error:.3f} °C",
            flush=True,
        )


def cart_pole(seed):
    task = open_task("gym:CartPole-v1")
    fit = fitted(task, make.random_rows(task, seed), seed=seed)
    result = works(task, fit.controller)[1]
    print(f"CartPole-v1, seed {seed}: trusted {fit.trusted}, {result}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    for seed in range(parser.parse_args().seeds):
        tclab(seed)
        cart_pole(seed)


if __name__ == "__main__":
    main()
