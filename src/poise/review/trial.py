"""Tries a controller in the held-out models. Where they disagree, the data have not decided."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from poise.arrays import Array, Mask
from poise.control.controller import Controller
from poise.control.episode import Episode, judge_steps
from poise.control.loop import Policy, run_test
from poise.control.scores import score
from poise.learners.model import ModelPlant
from poise.review.evidence import Evidence
from poise.review.findings import Finding
from poise.task import Ending, Task

STARTS = 40
MOST_STEPS = 2000
GAIN, LOAD = 0.05, 0.02  # how far off each modelled actuator may be
HELD = 0.8  # the share of starts that must succeed,
WORST_HELD = 0.5  # and in the least kind model
NEARLY = 0.95  # there it is enough to spend this share of a test's second half
WIDER = 2  # within so many tolerances
FAILED = 0.05
ASTRAY = 0.25  # the share of steps that may lie outside the data,
MARGIN = 0.15  # by more than this share of their span
SAVING = 0.3  # of the cost of doing nothing, for a task without a goal
REPLAYS = 3
OUTDONE = 0.1  # the log did better if it beats the kindest prediction by this share
RETURN = "return of an episode"

Outcome = tuple[Mask, bool, str]
"""In which models the controller passed, whether that is enough, and in words how it did."""


@dataclass(frozen=True)
class Performance:
    """One measure of control: the range predicted for the controller, and the log's own figure."""

    measure: str
    low: float
    high: float
    logged: float | None


class _Still:
    """Holds the commands at their logged mean."""

    def __init__(self, commands: Array) -> None:
        self._commands: Array = commands.mean(axis=0)[:, None]

    def reset(self, count: int = 1) -> None:
        """It has no memory."""

    def decide(self, readings: Array, targets: Array) -> Array:
        return self._commands


class Trial:
    def __init__(self, evidence: Evidence, controller: Controller) -> None:
        self.evidence, self.task = evidence, evidence.task
        self._controller = controller
        self.steps = min(self.task.episode_steps * (1 if self.task.rewarded else 2), MOST_STEPS)
        self._starts = _starts(evidence)
        self.runs = self._run(controller)
        self.scores = [score(self.task, episodes, self.steps) for episodes in self.runs]

    def _run(self, policy: Policy) -> list[list[Episode]]:
        models = (model for model, _ in self.evidence.folds)
        plants = (ModelPlant(model, self._starts, gain=GAIN, load=LOAD) for model in models)
        seed = self.evidence.seed
        return [
            run_test(self.task, plant, policy, starts=STARTS, steps=self.steps, seed=seed)
            for plant in plants
        ]

    def findings(self) -> Iterator[Finding]:
        everything = [episode for episodes in self.runs for episode in episodes]
        commands = np.concatenate([episode.commands for episode in everything])
        if not np.ptp(commands, axis=0).any():
            yield Finding(
                "controller",
                "problem",
                "It sends the same commands whatever the readings: its values have collapsed, or "
                "the data show no way to the goal.",
                "Try another learner or seed, or record data that reach the goal.",
            )
        yield self._outcome()
        readings = np.concatenate([episode.readings for episode in everything])
        logged = np.hstack([_span(self.evidence.readings), _span(self.evidence.commands)])
        used = zip(
            [*self.task.sensors, *self.task.actuators], [*readings.T, *commands.T], strict=True
        )
        for (name, values), (low, high) in zip(used, logged.T, strict=True):
            room, sensor = MARGIN * (high - low), self.task.sensors.get(name)
            share = np.mean((values < low - room) | (values > high + room))
            if share > ASTRAY and high > low and not (sensor and sensor.period):
                yield Finding(
                    "support",
                    "problem",
                    f"It takes '{name}' well outside the logged {low:.4g} to {high:.4g} on "
                    f"{share:.0%} of the steps, where the model can only guess.",
                    f"Record data over more of the range of '{name}', or narrow the task to it.",
                )

    def _outcome(self) -> Finding:
        if self.task.has_goal_set:
            passed, good, text = self._holding()
        elif self.task.rewarded and any(
            e.ending == Ending.TERMINAL for e in self.evidence.episodes
        ):
            passed, good, text = self._lasting()
        else:
            passed, good, text = self._saving()
        failed = np.mean([result.limit_hits / STARTS for result in self.scores])
        text = f"In {len(self.scores)} models, each fitted to a part of the log, {text}"
        text += f", and crosses a limit in {failed:.0%}." if failed else "."
        if good and failed <= FAILED:
            return Finding("prediction", "ok", text)
        if passed.any() and not passed.all():
            text += " They disagree, so the log leaves open how the plant behaves."
            return Finding("prediction", "problem", text, "Record more data.")
        remedy = (
            "Check that the commands can hold every target, and that `tolerance` and "
            "`episode_steps` leave room for the noise and the plant's pace. If so, record more "
            "data, or try another learner."
        )
        return Finding("prediction", "problem", text, remedy)

    def _holding(self) -> Outcome:
        held = np.array([(result.successes or 0) / STARTS for result in self.scores])
        # One model of four is often a little off. In it the loop may miss, but must not fail.
        nearly = min(np.mean([self._nearly_held(e) for e in run]) for run in self.runs)
        good = np.median(held) >= HELD and max(nearly, held.min()) >= WORST_HELD
        return held >= HELD, bool(good), f"it succeeds from {_between(held, '.0%')} of the starts"

    def _lasting(self) -> Outcome:
        ended = np.array([np.mean([e.ending == Ending.TERMINAL for e in run]) for run in self.runs])
        # Where a step earns something an ending is a loss, and where it costs, the goal.
        losing = np.median(judge_steps(self.task, self.evidence.sample).cost) < 0
        held, what = (
            (1 - ended, "lasts the whole episode") if losing else (ended, "reaches the end")
        )
        good = np.median(held) >= HELD and held.min() >= WORST_HELD
        return held >= HELD, bool(good), f"it {what} from {_between(held, '.0%')} of the starts"

    def _saving(self) -> Outcome:
        costs = np.array([result.mean_cost for result in self.scores])
        idle = self._run(_Still(self.evidence.commands))
        still = np.array([score(self.task, run, self.steps).mean_cost for run in idle])
        passed = costs < still - SAVING * np.abs(still)
        text = f"a start costs {_between(costs, '.4g')}, against {_between(still, '.4g')}"
        return passed, bool(passed.all()), f"{text} with the commands held still"

    def _nearly_held(self, episode: Episode) -> bool:
        late = self.task.changes(episode.targets, episode.readings[1:])[self.steps // 2 :]
        widths = [sensor.tolerance or np.inf for sensor in self.task.sensors.values()]
        inside = (np.abs(late) <= WIDER * np.array(widths)).all(axis=1)
        return len(episode) == self.steps and bool(inside.mean() >= NEARLY)

    def beside_the_log(self) -> Performance:
        """Compare with whatever drove the plant in the log, on its set points if it had any."""
        task, recorded = self.task, self.evidence.logs.recorded
        if task.rewarded or not task.controlled:
            returns = [-result.mean_cost for result in self.scores]
            logged = -float(judge_steps(task, self.evidence.sample).cost.sum())
            count = sum(max(1, len(episode) / self.steps) for episode in self.evidence.sample)
            return Performance(RETURN, min(returns), max(returns), logged / count)
        index, name = next((k, n) for k, n in enumerate(task.sensors) if n in task.controlled)
        sensor, measure = task.sensors[name], f"mean error in '{name}'"
        longest = max(range(len(recorded)), key=lambda k: len(recorded[k]))
        aims, episode = recorded[longest].targets, self.evidence.episodes[longest]
        if sensor.target is None and (aims[:, index] == sensor.usual_target).all():
            errors = [_error(task, run, index) for run in self.runs]
            return Performance(measure, min(errors), max(errors), None)
        firsts = range(0, max(1, len(episode) - self.steps // 2), self.steps)
        firsts = firsts[:: 1 + (len(firsts) - 1) // REPLAYS]
        errors, settling = [], self.steps // 4  # the logged controller did not start from rest
        for model, _ in self.evidence.folds:
            runs = []
            for window in (episode.part(first, first + self.steps) for first in firsts):
                plant = ModelPlant(model, [replace(window.part(0, 1), from_rest=True)])
                targets = {step: row[:, None] for step, row in enumerate(window.targets)}
                runs += run_test(
                    task,
                    plant,
                    self._controller,
                    starts=1,
                    steps=len(window),
                    seed=0,
                    targets=targets,
                )
            errors.append(_error(task, runs, index, settling))
        windows = [recorded[longest].part(first, first + self.steps) for first in firsts]
        logged = _error(task, windows, index, settling)
        return Performance(measure, min(errors), max(errors), logged)


def describe(performance: Performance) -> Finding:
    measure, logged = performance.measure, performance.logged
    predicted = _between([performance.low, performance.high], ".4g")
    text = f"The {measure} is predicted at {predicted}."
    if logged is None:
        return Finding("comparison", "ok", f"{text} The log has no set points to compare on.")
    behind = logged - performance.high if measure == RETURN else performance.low - logged
    if behind <= OUTDONE * abs(logged):
        return Finding("comparison", "ok", f"{text} In the log it was {logged:.4g}.")
    return Finding(
        "comparison",
        "note",
        f"The logged controller is better: its {measure} was {logged:.4g}, against a predicted "
        f"{predicted} for this one.",
        "Keep the logged one, unless a test on the plant says otherwise. If it acts more often "
        "than `interval`, shorten that and fit again.",
    )


def _starts(evidence: Evidence) -> list[Episode]:
    """Return where the episodes began or, in a few long ones, places all over that are safe."""
    sample = evidence.sample
    firsts = [episode.part(0, 1) for episode in sample if episode.from_rest]
    if not firsts and len(evidence.episodes) >= 5:
        firsts = [episode.part(0, 1) for episode in sample]
    elif not firsts:
        stride = 1 + sum(map(len, sample)) // STARTS
        firsts = [e.part(k, k + 1) for e in sample for k in range(0, len(e), stride)]
    bands = [sensor.guard_band or (-np.inf, np.inf) for sensor in evidence.task.sensors.values()]
    low, high = np.array(bands).T
    safe = [e for e in firsts if ((low <= e.readings[0]) & (e.readings[0] <= high)).all()]
    return [replace(episode, from_rest=True) for episode in safe or firsts]


def _span(values: Array) -> Array:
    return np.array([values.min(axis=0), values.max(axis=0)])


def _error(task: Task, episodes: Sequence[Episode], index: int, skip: int = 0) -> float:
    errors = [
        task.changes(e.targets, e.readings[1:])[min(skip, len(e) - 1) :, index] for e in episodes
    ]
    return float(np.abs(np.concatenate(errors)).mean())


def _between(values: Sequence[float] | Array, form: str) -> str:
    return " to ".join(dict.fromkeys(format(end, form) for end in (min(values), max(values))))
