"""Fit good and poor logs, and try every controller on the true plant.

    python benchmarks/logs/verdicts.py [--seed 0] [--learner NAME] [--only WORD...] [--quick]

A controller works if at least 16 of 20 starts succeed and none crosses a limit, or if its mean
return over 20 starts reaches the mark of a Gymnasium environment.
"""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

import recordings as make
from rigs import RIGS

import poise
from poise.control.loop import run_test
from poise.control.scores import score
from poise.plants import open_plant, open_task
from poise.review import Evidence, review_data
from poise.review.verdict import ADVICE
from poise.store.logs import read_logs

STARTS = 20
SHOWN = ("prediction", "support", "comparison", "learner")  # with --only
MARKS = {"gym:CartPole-v1": 475, "gym:Pendulum-v1": -250}


def cases(seed):
    """Yield the plant's name, its task, the kind of log, whether that is good, and the log."""
    for rig in RIGS:
        task, name = open_task(rig.task()), rig.__name__
        steps = make.steps(task, seed)
        yield name, task, "steps", True, steps
        yield name, task, "set-point steps", True, make.set_point_steps(task, rig.gains, seed)
        yield name, task, "steps added to a PI", True, make.added_steps(task, rig.gains, seed)
        yield name, task, "one step", False, make.one_step(task, seed)
        yield name, task, "constant", False, make.constant(task, seed)
        yield name, task, "tight loop", False, make.tight_loop(task, rig.gains, seed)
        yield name, task, "shuffled", False, make.shuffled(steps, seed)
        other = make.steps(task, seed + 100)
        yield name, task, "wrong column", False, make.wrong_column(task, steps, other)
        if name in ("Oven", "Tank"):
            yield name, task, "100 rows", False, steps[:100]
            most = 0.4 * task.actuators["u"].bounds[1]
            narrow = open_task(task, {"actuators.u.range": [0, most]})
            yield name, task, "small commands", False, make.steps(narrow, seed)
        if name in ("Oven", "Servo"):
            fixed = {"target_range": None, "target": rig.sensor.usual_target}
            held = open_task(task, {"sensors.y": fixed, "log.spacing": rig.interval / 5})
            yield name, held, "loop under load", False, make.disturbed_loop(rig, seed)
    for name in ("cstr", "four-tank"):
        task = open_task(Path(__file__).parents[1] / "process" / f"{name}.toml")
        yield name, task, "steps", True, make.steps(task, seed)
    task = open_task("cartpole")
    yield "cartpole", task, "random, hanging", False, make.random_rows(task, seed, 200)
    task = open_task("tclab")
    for hours in (1, 2):
        log = make.steps(task, seed + hours, 360 * hours, (3, 24))
        yield "TCLab", task, f"steps, {hours} h", True, log
    yield "TCLab", task, "one step", False, make.one_step(task, seed, 360)
    yield "TCLab", task, "wrong column", False, log.assign(Q2=log.Q1)
    for name in MARKS:
        task = open_task(name)
        logs = [make.random_rows(task, seed + number) for number in range(2)]
        yield name, task, "random", True, logs[0]
        yield name, task, "wrong column", False, make.wrong_column(task, *logs)
    yield name, task, "steps", True, make.steps(task, seed, 2000, (2, 15))


def works(task, controller):
    steps = 2 * task.episode_steps
    with closing(open_plant(task)) as plant:
        tests = run_test(task, plant, controller, starts=STARTS, steps=steps, seed=1000)
    result = score(task, tests, steps)
    if task.rewarded:
        return result.mean_return >= MARKS[task.source], f"return {result.mean_return:.0f}"
    good = result.successes >= 0.8 * STARTS and not result.limit_hits
    return good, f"{result.successes} of {STARTS}"


def condemned(task, log, seed):
    """Return the problems of the data that make the verdict untrusted, whatever the controller."""
    findings = review_data(Evidence(task, read_logs(task, log), seed))
    return sorted({finding.topic for finding in findings if finding.level == "problem"} - ADVICE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--learner", default="nfq-dyna")
    parser.add_argument("--only", nargs="+", default=[""], help="words of the plant or the log")
    parser.add_argument("--quick", action="store_true", help="fit none that its data condemn")
    options = parser.parse_args()
    rows = []
    print("| Plant | Log | Good | Trusted | Problems | On the plant | Works | CPU s |")
    for name, task, kind, good, log in cases(options.seed):
        if not any(word in f"{name} {kind}" for word in options.only):
            continue
        if options.quick and (problems := condemned(task, log, options.seed)):
            rows.append((good, False, False))
            print(f"| {name} | {kind} | {good} | False | {', '.join(problems)} | | | |", flush=True)
            continue
        began = time.process_time()
        try:
            with tempfile.TemporaryDirectory() as folder:
                fit = poise.fit(
                    task, log, out=folder, say=None, learner=options.learner, seed=options.seed
                )
            seconds, trusted = time.process_time() - began, fit.trusted
            if len(options.only) > 1 or options.only[0]:
                print(*(f for f in fit.verdict.findings if f.topic in SHOWN), sep="\n")
            problems = {f.topic for f in fit.verdict.findings if f.level == "problem"}
            working, result = works(task, fit.controller)
        except poise.InputError:
            seconds, trusted, problems, working, result = 0, False, {"refused"}, False, ""
        rows.append((good, trusted, working))
        cells = [name, kind, good, trusted, ", ".join(sorted(problems)), result, working]
        print("|", " | ".join(map(str, cells)), f"| {seconds:.1f} |", flush=True)
    trusted = [working for _, trusted, working in rows if trusted]
    good = [trusted for good, trusted, _ in rows if good]
    print(f"{len(rows)} logs. Trusted controllers that work: {sum(trusted)} of {len(trusted)}.")
    print(f"Good logs that are trusted: {sum(good)} of {len(good)}.")


if __name__ == "__main__":
    main()
