"""`poise.study`: compare learners over scenarios and seeds."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from poise.errors import InputError
from poise.report import leave_report
from poise.studies.folder import StudyFolder
from poise.studies.optimum import check_solvable
from poise.studies.plan import MAX_CELLS, Plan, check_count, plan_study
from poise.studies.pools import open_pool
from poise.studies.results import StudyResult, publish
from poise.studies.spec import StudySource
from poise.studies.tables import outline

log = logging.getLogger("poise")


def study(
    study: StudySource,
    out: str | Path | None = None,
    *,
    seeds: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    scenarios: Sequence[str] | None = None,
    learners: Sequence[str] | None = None,
    episodes: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> StudyResult:
    """Run a study: a file, a built-in name, or a dict of a study file's keys.

    Runs that are already finished in `out` are kept, unless their task or terms have changed.
    A run that fails is logged and listed in the result's `failures`, and the others go on.
    `scenarios` and `learners` pick a part, `episodes` caps every budget, and `overrides`
    replaces task keys. `progress` hears how many runs are done, and how many there are.
    """
    check_count("jobs", jobs, MAX_CELLS)
    plan = plan_study(
        study,
        seeds=seeds,
        episodes=episodes,
        scenarios=scenarios,
        learners=learners,
        overrides=overrides,
    )
    _check_ball(plan)
    folder = StudyFolder(
        Path("runs", f"study-{plan.name}") if out is None else Path(out), plan.name
    )
    with open_pool(jobs, scheduler) as pool, folder.claimed():
        cells = {cell.key: cell for cell in plan.cells}
        folder.begin(outline(plan), {key: cell.label for key, cell in cells.items()})
        outcomes = {key: outcome for key in cells if (outcome := folder.load(key))}
        progress(len(outcomes), len(cells))
        with closing(pool([cell for key, cell in cells.items() if key not in outcomes])) as running:
            for outcome in running:
                outcomes[outcome.key] = outcome
                if outcome.error is None:
                    folder.keep(outcome)
                else:
                    place = "{scenario}, {learner}, seed {seed}".format(**cells[outcome.key].label)
                    log.warning("%s failed: %s", place, outcome.error)
                progress(len(outcomes), len(cells))
        result = publish(plan, outcomes, folder)
        return replace(result, report=leave_report(folder.path))


def _check_ball(plan: Plan) -> None:
    """Refuse what only the ball has, for another plant."""
    for name, task in plan.tasks.items():
        if plan.study.optimum:
            check_solvable(task, f"{plan.source}, scenario '{name}'")
        for number, figure in enumerate(plan.study.figures or (), 1):
            drawn = figure.kind == "ball" and name in (figure.scenarios or [name])
            if drawn and task.plant.get("kind") != "ball":
                raise InputError(
                    f"{plan.source}: figures.{number}: the scenario '{name}' has no ball to draw. "
                    "Choose another kind of figure."
                )
