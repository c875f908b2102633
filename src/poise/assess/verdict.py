"""The one meaning of "trusted", for every learner and for `learn`, `fit` and `evaluate`.

A trusted controller does the task as stated, over all its targets, and still settles under the
task's uncertainty. Of an uncertainty that the task does not state, it may reach only a part.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from poise.arrays import Array
from poise.assess.bench import SHARES, Bench
from poise.assess.exhibits import exhibits
from poise.assess.protocol import ENOUGH, outcome, passed, unmet
from poise.assess.stability import Stability
from poise.control.controller import Controller
from poise.control.law import Law
from poise.control.origin import Origin
from poise.control.scores import Score, score
from poise.model.model import Model
from poise.model.uncertainty import RESERVE, Uncertainty, required, reserve
from poise.task import Ending, Task
from poise.words import between, counted, duration

STARTS = 192  # in the model of all the data, and a third as many in each other one
SURE = 0.94  # of those, since the model is not the plant
FAIR = 0.7  # enough if the plant agrees
PROOF = 3  # episodes in a row, with which the plant has the last word
SLACK = np.array([0.04, 0.04, 0.15])  # not claimed either: of the gains' logarithms, and steps
LEAST_GAIN = 1.15  # either way, without which nothing is trusted that has not been tested
GAIN_OVER_IDLE = 0.7  # of what the best episode gained over doing nothing


@dataclass(frozen=True)
class Evidence:
    controller: Controller
    model: Model | None  # of all the data; None if they are too few
    held_out: Sequence[Model] = ()  # each has not seen a part of them
    played: Score | None = None  # the last learning episodes, with those that went well
    itself: bool = False  # whether those were its own, or those of the controllers it came from
    test: Score | None = None  # a standard test on the plant
    problems: Sequence[str] = ()  # that the learner or a review of the data has found


@dataclass
class Verdict:
    """What speaks against a controller, and for it."""

    faults: list[str]
    tried: str  # where it has been, and how it did there
    facts: list[str] = field(default_factory=list)
    stability: dict[str, Any] | None = None
    uncertainty: dict[str, Any] | None = None
    least_return: float | None = None
    dead_time: int = 0
    exhibits: dict[str, Any] = field(default_factory=dict)

    @property
    def trusted(self) -> bool:
        return not self.faults

    def __str__(self) -> str:
        return " ".join([*self.faults, self.tried, *self.facts])

    def stamp(self, controller: Controller, text: str | None = None) -> Controller:
        """Return the controller with this verdict in its origin, or with other words for it."""
        kept = {key: value for key, value in vars(self).items() if key in Origin.model_fields}
        return controller.noting(trusted=self.trusted, verdict=text or str(self), **kept)


def judge(task: Task, evidence: Evidence) -> Verdict:
    case, model = Verdict(list(evidence.problems), _where_tried(evidence)), evidence.model
    if model and model.poor:
        model = None
    case.dead_time = model.dead_time if model else 0
    (_weigh_goal if task.has_goal_set else _weigh_return)(task, evidence, model, case)
    if model and not case.exhibits:
        case.exhibits = exhibits(model, evidence.controller, None)
    return case


def _where_tried(evidence: Evidence) -> str:
    if test := evidence.test:
        return f"In a test on the plant, {outcome(test)}."
    if not (played := evidence.played):
        return "It has not been tried on the plant."
    episodes = counted(played.starts, "episode")
    result = f"{played.successes} of {episodes} went well"
    if played.successes is None:
        result = f"the mean return of {episodes} was {-played.mean_cost:.4g}"
    if evidence.itself:
        return f"On the plant, {result}."
    return f"It has not been on the plant itself; under the controllers just before it, {result}."


def _no_model(evidence: Evidence) -> str:
    if evidence.model is None:
        return "There are too few steps for a model to test it in. Give it more data."
    return (
        f"The plant is hard to foresee: the model's forecasts keep {evidence.model.error:.0%} of "
        'the error of "nothing changes". Look for a missing or noisy sensor, a command that has no '
        "effect, or an interval that is too short or too long."
    )


def _in_models(evidence: Evidence, model: Model) -> tuple[Bench, list[Score]]:
    benches = [Bench(each, evidence.controller.law) for each in (model, *evidence.held_out)]
    counts = [STARTS] + [STARTS // 3] * len(evidence.held_out)
    tests = (
        b.score(b.standard(evidence.controller.head, n))
        for b, n in zip(benches, counts, strict=True)
    )
    return benches[0], list(tests)


def _weigh_goal(task: Task, evidence: Evidence, model: Model | None, case: Verdict) -> None:
    played, test = evidence.played, evidence.test
    agreed = bool(played and passed(played))
    proved = passed(test) if test else bool(played and agreed and played.starts >= PROOF)
    if not (passed(test) if test else agreed or not played):
        case.faults.append("It does not yet do the task on the plant.")
    if model is None:
        case.faults += [_no_model(evidence)] * (not (proved and (test or evidence.itself)))
        case.faults += unmet(task, None)
        return
    bench, results = _in_models(evidence, model)
    held = np.array([(result.successes or 0) / result.starts for result in results])
    hits = np.average(
        [r.limit_hits / r.starts for r in results], weights=[r.starts for r in results]
    )
    text = f"In a model of the plant, {outcome(results[0])}"
    if evidence.held_out:
        text += (
            f"; in {len(held) - 1} models that have each not seen a part of the data, "
            f"{between(held[1:], '.0%')} did"
        )
    case.facts.append(f"{text}.")
    if not test:
        case.faults += _unvisited(model) * (not model.borrowed)
        if hits > 0.005 + 0.015 * proved:
            case.faults.append(
                "In the model it crosses a limit. Some starts may be beyond saving: look at the "
                "limits and the actuators' reach, or give it more data."
            )
        elif held[0] < (FAIR if proved and evidence.itself else SURE):
            case.faults.append(
                "Even in the model it does not hold the goal from enough starts. Give it more "
                "data. If they do not help, the target may be beyond the actuators' reach, the "
                "tolerance too narrow for the noise or the levels, or the episodes too short."
            )
        elif evidence.held_out and np.median(held[1:]) < ENOUGH:
            case.faults.append("The data leave open how the plant behaves. Give it more.")
    if task.goal != "terminal" and held[0] >= 0.5:
        _weigh_margins(bench, evidence, case)
    else:
        case.faults += unmet(task, None) * (task.goal != "terminal")


def _unvisited(model: Model) -> list[str]:
    """No test in a model says anything of targets that lie far beyond its data."""
    faults = []
    for (name, sensor), seen in zip(model.task.sensors.items(), model.data.readings.T, strict=True):
        if sensor.targets and not sensor.period:
            beyond = max(seen.min() - sensor.targets[0], sensor.targets[1] - seen.max())
            if beyond > np.ptp(seen) + (sensor.tolerance or 0):
                faults.append(f"The data of '{name}' come nowhere near its targets. Give it more.")
    return faults


def _shared(evidence: Evidence, claim: Uncertainty) -> Array:
    """Return how much of a claim's gains and dead time holds in the held-out models too."""
    tried = [claim.share(np.full(4, share / RESERVE)) for share in SHARES]
    gains = np.r_[1, np.ravel([[*t.gain, 1] for t in tried])]
    delays = np.r_[0, np.ravel([[0, 0, each.delay] for each in tried])]
    calm = np.ones((len(SHARES), 3), bool)
    for model in evidence.held_out:
        bad = Stability(model, evidence.controller).unsettled(gains, delays, 0 * gains)
        calm &= ~bad[1:].reshape(-1, 3) | bad[0]  # one that is never calm has been counted before
    return np.asarray((np.logical_and.accumulate(calm) * SHARES[:, None]).max(axis=0))


def _weigh_margins(bench: Bench, evidence: Evidence, case: Verdict) -> None:
    """Claim as much of the uncertainty as it is steady under, and well within its margins."""
    task, controller, wanted = bench.task, evidence.controller, bench.uncertainty
    stability = Stability(bench.model, controller)
    margins = stability.margins
    case.stability = margins.summary(task.interval)
    case.exhibits = exhibits(bench.model, controller, stability)
    if not margins.stable or max(margins.gain[0], 1 / margins.gain[1]) > 1 / LEAST_GAIN:
        case.faults += ["In the model it is on the edge of a lasting oscillation."] * (
            not evidence.test
        )
    loads = np.outer(SHARES, [-wanted.load, wanted.load]).ravel()
    calm = ~stability.unsettled(1 + 0 * loads, 0 * loads, loads).reshape(-1, 2).any(axis=1)
    allowed = np.r_[np.abs(np.log(np.maximum(margins.gain, 1e-9))), margins.delay]
    # Training goes much further for what is required, and so stands in for the wider reserve.
    allowed = allowed * np.where(required(task), RESERVE, reserve(bench.model)) - SLACK
    asked = np.r_[np.abs(np.log(wanted.gain)), wanted.delay]
    room = np.divide(allowed, asked, out=np.ones(3), where=asked > 0)
    room = np.r_[room, (np.logical_and.accumulate(calm) * SHARES).max()]
    changed = bench.changed(controller.head)
    steady = bench.reached(changed)
    shares = np.minimum(np.where(steady > 0, steady, 0.1), room).clip(0, 1)
    shares[3] *= steady[3] > 0
    shares[:3] *= np.where(required(task), 1, _shared(evidence, wanted.share(shares)))
    reached = wanted.share(shares)
    case.uncertainty = reached.summary(task.interval)
    case.faults += unmet(task, case.uncertainty)
    text = f"It still settles with {reached.words(task.interval)}"
    if shares.min() < 1:
        text += f", which is less than the {wanted.words(task.interval)} that were tried"
    if np.mean(bench.spent(changed) & (changed.late_error() > 1)) > 0.02:
        text += "; but some targets are then beyond the actuators' reach"
    case.facts += [f"{text}.", margins_in_words(case.stability)]


def margins_in_words(stability: Mapping[str, Any]) -> str:
    low, high = stability["gain"]
    text = f"It goes unstable at about {high:.2g} times the gain"
    text += f", below {low:.2g} times" * bool(low)
    text += f", or with {duration(stability['dead_time'])} more dead time"
    return text + (
        f"; its sensitivity peak is {stability['peak']:.2g}." if stability["peak"] else "."
    )


def _weigh_return(task: Task, evidence: Evidence, model: Model | None, case: Verdict) -> None:
    """Without a goal set, compare it with doing nothing and with the best episode so far."""
    real = evidence.test or evidence.played
    if real and real.limit_hits:
        case.faults.append("It crosses a limit on the plant.")
    if model is None:
        case.faults.append(_no_model(evidence))
        return
    bench, results = _in_models(evidence, model)
    per_episode = task.episode_steps / bench.steps
    nothing, returns = _idle_return(model) * per_episode, _returns(model)
    own = [-result.mean_cost * per_episode for result in results]
    # The best of many episodes had the easiest start too, so take it only as far as the runner-up.
    best = float(np.mean(returns[-2:])) if returns else own[0]
    better = nothing + 0.15 * max(abs(nothing), float(np.ptp([nothing, *returns]))) + 1e-9
    case.least_return = max(nothing + GAIN_OVER_IDLE * (best - nothing), better)
    case.facts.append(
        f"In {'models' if evidence.held_out else 'a model'} of the plant, an episode returns "
        f"{between(own, '.4g')}, against {nothing:.4g} for doing nothing"
        + (f"; the best episode so far returned {returns[-1]:.4g}." if returns else ".")
    )
    figures = [-real.mean_cost * (per_episode if evidence.test else 1)] if real else []
    if not evidence.test:
        figures += [own[0], float(np.median(own))]
        hits, starts = np.sum([(each.limit_hits, each.starts) for each in results], axis=0)
        case.faults += ["In the model it crosses a limit."] * bool(hits > 0.01 * starts)
    if min(figures) < better:
        case.faults.append("It does hardly better than doing nothing. Give it more data.")
    elif min(figures) < case.least_return:
        case.faults.append("It falls well short of the best episode so far. Give it more data.")


def _idle_return(model: Model) -> float:
    alone, task = {"baseline": None, "authority": None}, model.task
    actuators = {name: each.model_copy(update=alone) for name, each in task.actuators.items()}
    bench = Bench(model, Law(task=task.model_copy(update={"actuators": actuators})))
    return -bench.score(bench.standard(None, STARTS // 3)).mean_cost


def _returns(model: Model) -> list[float]:
    """Return those of the whole episodes so far, the best last."""
    whole = (e for e in model.episodes if e.from_rest and e.ending <= Ending.TIMEOUT)
    return sorted(-score(model.task, [episode], len(episode)).mean_cost for episode in whole)
