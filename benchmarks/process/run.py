"""Learn on a process within its budget, and compare with the best PID and the optimum.

python benchmarks/process/run.py --plant cstr --seeds 0 1 2 [--learner pid] [--csv FILE]

iae/pid and travel/pid are ratios to the PID of references.json, opt/pid is the optimum's ratio, and
steady is the worst sensor's steady error in tolerances. `met` says whether iae/pid is within `aim`,
travel/pid within 2 and steady within 1; beside a PID, whether it is within `aim` with no limit hit.
"""

import argparse
import json
import time
from contextlib import closing
from pathlib import Path

import pandas as pd
from cases import CASES, HERE

from poise.learners import DEFAULT, learner_class
from poise.learners.training import Training
from poise.plants import open_plant
from poise.task import Ending, override
from poise.task.files import parse_settings


def compare(name, policy, limit_hits=0):
    """Yield a row for each schedule."""
    for schedule, reference in json.loads((HERE / "references.json").read_text())[name].items():
        result, pid = CASES[name].measure(policy, schedule), reference["pid"]
        ratio, moved = result["iae"] / pid["iae"], result["travel"] / pid["travel"]
        hits = limit_hits + result["test_limit_hits"]
        if "optimum" in reference:
            optimum = reference["optimum"]["iae"] / pid["iae"]
            aim = 0.85 if optimum < 0.7 else 1.05
            met = ratio <= aim and moved <= 2 and result["steady"] <= 1
        else:
            optimum, aim = float("nan"), 2 / 3
            met = ratio <= aim and not hits
        yield {
            "plant": name,
            "schedule": schedule,
            "iae/pid": ratio,
            "aim": aim,
            "opt/pid": optimum,
            "travel/pid": moved,
            "steady": result["steady"],
            "limit_hits": hits,
            "met": met,
        }


def run(name, learner, seed, episodes, settings):
    task, began = override(CASES[name].task(), parse_settings(settings)), time.process_time()
    with closing(open_plant(task)) as plant:
        method = learner_class(learner)(task, seed, episodes or CASES[name].episodes)
        training = Training(method, plant)
        while not training.over:
            training.step()
        controller = training.choose().controller
    steps = sum(map(len, training.episodes))
    used = {"seed": seed, "plant_steps": steps, "cpu_seconds": time.process_time() - began}
    hits = sum(episode.ending == Ending.FAILURE for episode in training.episodes)
    return [row | used for row in compare(name, controller, hits)]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--plant", choices=CASES, nargs="+", default=list(CASES))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10))
    parser.add_argument("--learner", default=DEFAULT)
    parser.add_argument("--episodes", type=int, help="in place of the plant's budget")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--csv", type=Path, help="append each finished row to this file")
    options = parser.parse_args()
    tables = []
    for name in options.plant:
        for seed in options.seeds:
            table = pd.DataFrame(run(name, options.learner, seed, options.episodes, options.set))
            print(table.round(3).to_string(index=False, header=not tables), flush=True)
            if options.csv:
                table.to_csv(options.csv, mode="a", index=False, header=not options.csv.exists())
            tables.append(table)
    groups = pd.concat(tables).drop(columns="seed").groupby(["plant", "schedule"], sort=False)
    print("\nMeans over the seeds:", groups.mean().round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
