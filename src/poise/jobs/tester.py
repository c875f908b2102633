"""Puts several controllers through one test after another, on equal terms."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from pydantic import Field

from poise.assess.protocol import STARTS, steps_of_test
from poise.control.controller import Controller
from poise.control.episode import Episode
from poise.control.law import Law
from poise.control.loop import run_test
from poise.control.scores import scorer
from poise.errors import InputError, PlantError
from poise.jobs.evaluation import BASELINE, STANDARD, Entrant, Result
from poise.live import supervisor_of
from poise.plants import Plant
from poise.plants.effects import rewind
from poise.store.evaluation import Traces
from poise.task import Config, Ending, Task
from poise.task.schedule import courses

LIVE_STARTS = 3
MOST_STEPS = 5_000_000  # of all the starts of one test
RANKED_STARTS = 100  # among which a typical and the worst one are found, for the report


class Options(Config):
    starts: int | None = Field(ge=1, le=100_000)
    steps: int | None = Field(ge=1, le=MOST_STEPS)
    seed: int = Field(ge=0)


@dataclass
class Tester:
    """Runs each test for all the entrants, and counts the steps."""

    task: Task
    entrants: list[Entrant]
    options: Options
    live: bool
    taken: int = 0
    notes: list[str] = field(default_factory=list)
    _episodes: dict[str, list[Episode]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for entrant in self.entrants:
            _check_fit(self.task, entrant)
            if self.live and not (entrant is self.entrants[0] and entrant.folder):
                _check_rules(self.task, entrant)
        steps = self.steps(self.task)
        usual = LIVE_STARTS if self.live else min(STARTS, MOST_STEPS // steps)
        self.starts = self.options.starts or usual
        if self.starts * steps > MOST_STEPS:
            raise InputError(
                f"{self.starts:,} starts of {steps:,} steps are more than the {MOST_STEPS:,} steps "
                "that a test may have. Ask for fewer."
            )
        last = max((course.times[-1] for course in courses(self.task, 0).values()), default=0)
        if (needed := self.task.steps_in(last)) > steps:
            self.notes.append(
                f"The test ends before the schedule does. For all of it, give --steps {needed} "
                "or more."
            )
        alone = len(self.entrants) == 1 and self.entrants[0].controller.head and not self.live
        if alone and any(actuator.baseline for actuator in self.task.actuators.values()):
            baseline = Controller(Law(task=self.task), None).noting(
                verdict="The controller that was there."
            )
            self.entrants.append(Entrant(BASELINE, baseline))

    def steps(self, task: Task) -> int:
        gym, episode = task.plant.get("kind") == "gym", task.episode_steps
        steps = self.options.steps or steps_of_test(task)
        return min(steps, episode) if gym and task.rewarded else steps  # its time limit holds

    @contextmanager
    def optional(self, name: str) -> Iterator[None]:
        """A further test that cannot be run does not lose the results so far."""
        try:
            yield
        except (InputError, PlantError) as error:
            self.notes.append(f"The test '{name}' could not be run: {error}")

    def test(self, name: str, task: Task, plant: Plant, most: int | None = None) -> None:
        for entrant in self.entrants:
            _check_fit(task, entrant)
            rewind(plant)
            episodes = self._play(
                task, plant, entrant.controller, min(self.starts, most or self.starts)
            )
            self.taken += sum(map(len, episodes))
            entrant.tests[name] = Result.of(task, episodes, self.steps(task))
            if name == STANDARD:
                self._episodes[entrant.name] = episodes[:RANKED_STARTS]
            if _tripped(plant, episodes):
                self.notes.append(f"{entrant.name} crossed a limit, which ended the evaluation.")
                return

    def _play(self, task: Task, plant: Plant, controller: Controller, starts: int) -> list[Episode]:
        steps, seed = self.steps(task), self.options.seed
        if not self.live:
            return run_test(task, plant, controller, starts=starts, steps=steps, seed=seed)
        episodes: list[Episode] = []
        while len(episodes) < starts and not _tripped(plant, episodes):
            episodes += run_test(
                task, plant, controller, starts=1, steps=steps, seed=seed + len(episodes)
            )
        return episodes

    def traces(self, entrant: Entrant) -> Traces:
        """Return its typical and its worst start, and the other controllers on those."""
        own = self._episodes[entrant.name]
        score = scorer(self.task, own, self.steps(self.task))
        order = sorted(range(len(own)), key=lambda k: score(slice(k, k + 1)).rank)
        return {
            start: {who: played[k] for who, played in self._episodes.items() if k < len(played)}
            for start, k in {"typical": order[len(order) // 2], "worst": order[-1]}.items()
        }


def _tripped(plant: Plant, episodes: Sequence[Episode]) -> bool:
    """Whether a live plant has crossed a limit, and must now stay at its safe values."""
    failed = bool(episodes) and episodes[-1].ending == Ending.FAILURE
    supervisor = supervisor_of(plant)
    return failed and supervisor is not None and supervisor.between.after_trip != "restart"


def _check_rules(task: Task, entrant: Entrant) -> None:
    """A live plant's hard rules are part of a controller, so one from elsewhere may lack them."""
    for name, actuator in task.actuators.items():
        own = entrant.controller.task.actuators[name]
        rules = ["levels", "rate_limit", "min_on", "min_off", "authority"]
        for rule in rules + ["baseline"] * bool(actuator.authority):
            if getattr(actuator, rule) not in (None, 0, getattr(own, rule)):
                raise InputError(
                    f"{entrant.name} may not drive the live plant of {task.source}: it does not "
                    f"keep actuators.{name}.{rule}. Learn it with that rule."
                )


def _check_fit(task: Task, entrant: Entrant) -> None:
    own, faults = entrant.controller.task, []
    if not np.isclose(own.interval, task.interval):
        faults.append(f"its interval is {own.interval:g} s, not {task.interval:g} s")
    if (names := [*own.sensors, *own.actuators]) != (wanted := [*task.sensors, *task.actuators]):
        faults.append(f"its signals are {names}, not {wanted}")
    else:
        spans = [
            ("targets", n, s.targets, own.sensors[n].targets) for n, s in task.controlled.items()
        ]
        spans += [
            ("commands", n, own.actuators[n].bounds, a.bounds) for n, a in task.actuators.items()
        ]
        for what, name, inner, outer in spans:
            if inner and outer and not outer[0] <= inner[0] <= inner[1] <= outer[1]:
                faults.append(f"the {what} of '{name}', {list(inner)}, go beyond {list(outer)}")
    if faults:
        raise InputError(
            f"{entrant.name} cannot be tested by {task.source}: {faults[0]}. Learn it for that "
            "task, or evaluate it by its own."
        )
