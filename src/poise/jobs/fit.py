"""`poise.fit`: a controller from logs alone, with a verdict."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from poise.compiling import announce_compiling, watch_compiling
from poise.control.controller import Controller
from poise.errors import InputError
from poise.jobs.prior import read_prior
from poise.jobs.progress import Say
from poise.learners import DEFAULT, learner_class
from poise.learners.protocol import Learner
from poise.learners.training import stamp
from poise.plants import open_task
from poise.plants.opening import TaskSource
from poise.report import leave_report
from poise.review import Evidence, Verdict, judge
from poise.review.advice import in_words, plan
from poise.review.verdict import FILE
from poise.store import Run, RunWriter, Setup, default_folder
from poise.store.checkpoint import LEARNER
from poise.store.logs import Sources, read_logs
from poise.task.schema import CostFunction
from poise.words import quoted, tell, what_next


@dataclass(frozen=True)
class Fit:
    """A fitted controller, its verdict, and the run directory that holds both."""

    controller: Controller
    verdict: Verdict
    folder: Path
    summary: dict[str, Any]  # what the command prints with `--json`

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        run = plant = quoted(self.folder)
        where = "the task's [plant]"
        if not Run(self.folder).task.plant:
            plant, where = f"{run} --task FILE", "the [plant] of a task file"
        steps = {f"poise evaluate {plant}": f"test it on {where}"}
        if self.trusted:
            steps[f"poise run {plant} --shadow"] = "watch what it would send"
            steps[f"poise export {run} --to c --out export"] = "get it as C"
        else:
            again = (
                "with the old logs and the new" if self.verdict.experiment else "with that change"
            )
            steps["poise fit TASK LOG..."] = f"again, {again}"
        where = f"The controller and its report are in {self.folder}"
        return "\n".join([str(self.verdict), where, what_next(steps)])

    @property
    def trusted(self) -> bool:
        return self.verdict.trusted

    @property
    def transitions(self) -> int:
        return int(self.summary["transitions"])


def fit(
    task: TaskSource,
    *logs: Sources,
    out: str | Path | None = None,
    learner: str | None = None,
    seed: int = 0,
    prior: str | PathLike[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    cost: CostFunction | None = None,
    say: Say | None = tell,
) -> Fit:
    """Learn a controller from logs, judge it, and write a run. No plant is touched.

    A log is a file, an earlier run, a DataFrame, a dict of columns, an `Episode`, or a list of
    these. An untrusted controller is handed back too, marked as such. `prior` is a run on a
    simulator of the plant, to start from. `say` gets the progress; None is silent.
    """
    task = open_task(task, overrides, cost)
    learner = learner or DEFAULT
    method = learner_class(learner)
    if not method.fits_logs:
        raise InputError(
            f"The learner '{learner}' learns only while it drives a plant. "
            "Fit with nfq-dyna, nfq or pid."
        )
    fitter = method(task, seed)
    fitter.prior = read_prior(fitter, prior)
    fitted = _fit(fitter, logs, out or default_folder(task), say)
    leave_report(fitted.folder)  # only now, when the logs no longer take up memory
    return fitted


def _fit(fitter: Learner, logs: Sources, out: str | Path, say: Say | None) -> Fit:
    task, learner, seed = fitter.task, fitter.name, fitter.seed
    with RunWriter(out) as writer:
        writer.check_free()
        data = read_logs(task, logs)
        evidence = Evidence(task, data, seed)
        for name, sent in zip(task.actuators, evidence.commands.T, strict=True):
            if not np.ptp(sent):
                advice = in_words(plan(evidence, "commands"), evidence)
                raise InputError(
                    f"{data.summary}\nThe actuator '{name}' is constant, at {sent[0]:g}, so the "
                    f"log cannot show what it does. Check its `column`. {advice}"
                )
        if say:
            say(f"Fitting {learner} to {data.transitions:,} transitions.")
        began = time.perf_counter()
        with watch_compiling(announce_compiling if say else None) as compiling:
            fitter.learn(data.episodes)
            choice = stamp(fitter.choose(data.episodes), fitter, data.episodes)
        seconds = time.perf_counter() - began - compiling.seconds
        verdict, choice = judge(evidence, choice, fitter.remarks(), learner)
        controller = choice.controller
        summary = {
            "transitions": data.transitions,
            "trusted": verdict.trusted,
            "verdict": verdict.summary,
            "stability": controller.origin.stability,
            "uncertainty": controller.origin.uncertainty,
            "next_experiment": verdict.next_experiment,
            "episodes": len(data.episodes),
            "learner": learner,
            "seed": seed,
            "learn_seconds": seconds,
            "folder": str(writer.folder),
            "errors": verdict.errors,
            "performance": verdict.performance and asdict(verdict.performance),
            "findings": list(map(asdict, verdict.findings)),
            "logs": list(map(asdict, data.tallies)),
        }
        # Nothing is written until here, so a fit that fails leaves its directory free.
        sources = tuple(tally.source for tally in data.tallies)
        setup = Setup(
            command="fit",
            learner=learner,
            seed=seed,
            logs=sources,
            prior=fitter.prior.source if fitter.prior else None,
        )
        writer.begin(task, setup, data.recorded, fitter.prior)
        writer.write(FILE, verdict.to_json())
        writer.keep_checkpoint({LEARNER + key: array for key, array in fitter.snapshot().items()})
        writer.finish(controller, summary, choice.exhibits)
    return Fit(controller, verdict, writer.folder, summary)
