"""From a study file to its cells, with everything checked before any of them runs."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import poise
from poise.errors import InputError, suggest
from poise.learners import learner_class
from poise.plants import is_live, open_plant, open_task
from poise.plants.protocol import Plant
from poise.studies.parcel import Parcel, pack
from poise.studies.spec import MAX_EPISODES, MAX_SEEDS, Study, StudySource, Terms, read_study
from poise.task import Task

MAX_CELLS = 100_000


@dataclass(frozen=True)
class Cell:
    """One learner with one seed in one scenario: all that a worker needs."""

    scenario: str
    learner: str
    method: str
    task: Task
    terms: Terms
    parcel: Parcel
    seed: int = 0

    @property
    def label(self) -> dict[str, Any]:
        return {"scenario": self.scenario, "learner": self.learner, "seed": self.seed}

    @cached_property
    def key(self) -> str:
        """Changes with all that decides the result, so that a stale one is never resumed."""
        terms = self.terms.model_dump(exclude={"set"})
        facts = [self.label, self.method, terms, self.parcel.digest]
        return f"{self.method}-{hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]}"

    @property
    def scores(self) -> list[str]:
        """The scores that its task and terms define, the most telling first."""
        goal, tested = self.task.has_goal_set, self.terms.test_every > 0
        return [
            *(["success_rate", "seconds_outside"] if goal else []),
            *(["mean_return"] if self.task.rewarded else []),
            *(["mean_reward", "mean_return"] if self.task.cost_kind != "time" else []),
            *(["solved", "best_success_rate", "best_seconds_outside"] if goal and tested else []),
            *["mean_cost", "steps", "limit_hits", "plant_steps", "chosen_episode"],
        ]


@dataclass(frozen=True)
class Plan:
    name: str
    source: str  # for messages
    study: Study
    tasks: dict[str, Task]  # of each scenario that runs, without any learner's overrides
    cells: list[Cell]  # seed by seed, so that a study that is cut short is still even
    scores: list[str]

    @property
    def learners(self) -> list[str]:
        running = {cell.learner for cell in self.cells}
        return [name for name in self.study.learners if name in running]


def plan_study(
    source: StudySource,
    *,
    seeds: int | None = None,
    episodes: int | None = None,
    scenarios: Sequence[str] | None = None,
    learners: Sequence[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Plan:
    """Return the cells to run. `episodes` caps every budget."""
    check_count("seeds", seeds, MAX_SEEDS)
    check_count("episodes", episodes, MAX_EPISODES)
    study, path = read_study(source)
    name, shown = (path.stem, str(source)) if path else ("study", "the study")
    scenarios = _pick(shown, scenarios, study.scenarios, "scenario")
    learners = _pick(shown, learners, study.learners, "learner")
    counts = {place: seeds or study.scenarios[place].seeds or study.seeds for place in scenarios}
    if (total := sum(counts.values()) * len(learners)) > MAX_CELLS:
        raise InputError(f"{shown}: {total:,} runs are over the limit of {MAX_CELLS:,}. Split it.")

    tasks, firsts, last = {}, [], Terms(set=dict(overrides or {}))
    for place in scenarios:
        scenario = study.scenarios[place]
        where = scenario.task or study.task
        if path and ((beside := path.parent / where).is_file() or where.endswith(".toml")):
            where = str(beside)
        with _blaming(f"{shown}, scenario '{place}'"):
            tasks[place] = open_task(where, _combine(study, scenario, last).set)
        for label in (label for label in learners if label in (scenario.learners or learners)):
            entrant = study.learners[label]
            method = entrant.method or label
            settings = Terms(set={"learner": {method: entrant.settings}})
            own = entrant.scenarios.get(place, Terms())
            terms = _capped(
                _combine(study, scenario, entrant, settings, own, last), method, episodes
            )
            with _blaming(f"{shown}, scenario '{place}', learner '{label}'"):
                task = open_task(where, terms.set)
                _try_out(task, method, terms)
                parcel = pack(task, poise.__version__)
            firsts.append(Cell(place, label, method, task, terms, parcel))
    if not firsts:
        raise InputError(f"{shown}: none of these learners takes part in these scenarios.")
    cells = [
        replace(cell, seed=seed)
        for seed in range(max(counts.values()))
        for cell in firsts
        if seed < counts[cell.scenario]
    ]
    tasks = {cell.scenario: tasks[cell.scenario] for cell in firsts}
    whole = len(scenarios) == len(study.scenarios) and len(learners) == len(study.learners)
    return Plan(name, shown, study, tasks, cells, _scores(shown, study, firsts, strict=whole))


def check_count(what: str, count: object, most: int) -> None:
    if count is not None and not (isinstance(count, Integral) and 1 <= int(count) <= most):
        raise InputError(f"{count!r} {what} will not do. Give a whole number from 1 to {most:,}.")


def open_simulator(task: Task) -> Plant:
    """Return the task's plant, unless it is live."""
    if not is_live(task):
        plant = open_plant(task)
        if not plant.live:
            return plant
        plant.close()
    raise InputError(
        f"{task.source}: this plant is live, and a study never drives a live plant. "
        "Give it a simulator, or use `poise learn` for one watched run."
    )


def _try_out(task: Task, method: str, terms: Terms) -> None:
    with closing(open_simulator(task)):
        learner = learner_class(method)(task, 0, terms.episodes, tested=terms.test_every > 0)
    if terms.test_every > learner.budget:
        raise InputError(
            f"test_every: no test would fall within the {learner.budget} episodes. Lower it."
        )


def _pick(
    source: str, wanted: Sequence[str] | None, known: Collection[str], what: str
) -> list[str]:
    wanted = [wanted] if isinstance(wanted, str) else wanted
    for name in wanted or ():
        if name not in known:
            raise InputError(f"{source}: it has no {what} '{name}'. {suggest(name, known)}")
    return [name for name in known if not wanted or name in wanted]


def _combine(*layers: Terms) -> Terms:
    """Lay each layer's terms over those before it."""
    given: dict[str, Any] = {}
    overrides: dict[str, Any] = {}
    for layer in layers:
        given |= layer.model_dump(include=set(Terms.model_fields), exclude_unset=True)
        for key, value in _dotted(layer.set):
            overrides.pop(key, None)  # overrides apply in order, so the later one goes last
            overrides[key] = value
    return Terms(**given | {"set": overrides})


def _dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _capped(terms: Terms, method: str, most: int | None) -> Terms:
    if most is None:
        return terms
    most = int(most)
    episodes = min(terms.episodes or learner_class(method).usual_episodes, most)
    capped = {"frozen": min(terms.frozen, most), "test_every": min(terms.test_every, episodes)}
    return terms.model_copy(update={"episodes": episodes, **capped})


def _scores(source: str, study: Study, cells: Sequence[Cell], *, strict: bool) -> list[str]:
    """Return the scores of the table. A part of a study may lack some that the whole has."""
    defined = list(dict.fromkeys(score for cell in cells for score in cell.scores))
    for score in [*(study.scores or ()), *(figure.score for figure in study.figures or ())]:
        if strict and score and score not in defined:
            raise InputError(
                f"{source}: no run of this study has the score '{score}'. "
                f"Choose from: {', '.join(defined)}."
            )
    chosen: list[str] = [score for score in dict.fromkeys(study.scores or ()) if score in defined]
    usual = [score for cell in cells for score in cell.scores[: 1 + cell.task.has_goal_set]]
    return chosen or list(dict.fromkeys(usual))


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
