"""What a test on the plant does to a stored verdict."""

from collections.abc import Mapping
from typing import Any

from poise.assess.protocol import outcome, passed, steps_of_test, unmet
from poise.control.origin import Failure, Origin, Prior
from poise.control.scores import Score
from poise.task import Task

MANY_STARTS = 20  # with fewer, a fault that shows in one start of seven can still go unseen


def after_test(
    origin: Origin,
    task: Task,
    result: Score,
    steps: int,
    *,
    plant: str,
    changes: str,
    where: str,
    survived: Mapping[str, Any],
    broken: Mapping[str, str],
) -> Origin:
    """Return the origin after a standard test on a `plant`, which `where` puts into words.

    A failure takes trust away until a pass on the same plant. If the test had `changes` to that
    plant or its task, a pass without any also undoes it. `survived` has the parts of the
    uncertainty that further tests bore out, and `broken` names the tests that ended in oscillation.
    """
    prior = origin.prior or Prior(trusted=origin.trusted, verdict=origin.verdict)
    whole = steps >= steps_of_test(task)
    returned = -result.mean_cost * task.episode_steps / steps
    poor = origin.least_return is not None and returned < origin.least_return
    good = passed(result) and not poor
    if not (whole or result.limit_hits):  # too short to show either
        return origin
    said = f"In a test on {where}, {outcome(result)}."
    failures = [
        failure
        for failure in origin.failures
        if failure.plant != plant
        or (changes and failure.changes != changes)
        or (good and result.starts < min(failure.starts, MANY_STARTS))
        or (not good and failure.changes != changes)
    ]
    if not good:
        said += f" It should return at least {origin.least_return:.4g} an episode." if poor else ""
        failures.append(Failure(plant=plant, changes=changes, starts=result.starts, text=said))

    claim = {"gain": [1.0, 1.0], "dead_time": 0.0, "load": 0.0} | (origin.uncertainty or {})
    notes = []
    if good and not changes:
        claim = _revised(claim, survived, broken)
        notes = [f"It does not settle in the test '{name}'." for name in broken.values()]
    judged = task.has_goal_set or origin.least_return is not None
    proved = good and judged and not changes and result.starts >= MANY_STARTS
    short = unmet(task, claim) if task.has_goal_set and task.goal != "terminal" else []
    if proved or (prior.trusted and short):
        prior = prior.model_copy(update={"proved": not short})
    trusted = prior.trusted if prior.proved is None else prior.proved
    text = [f"It failed a test. {failure.text}" for failure in failures]
    text += [said] * good + notes + short * (proved or bool(prior.trusted))
    text += [f"Before that: {prior.verdict}"] * bool(prior.verdict)
    known = origin.uncertainty is not None or bool(survived)
    update = {"trusted": False if failures else trusted, "verdict": " ".join(text), "prior": prior}
    return origin.model_copy(
        update=update | {"failures": failures, "uncertainty": claim if known else None}
    )


def _revised(
    claim: dict[str, Any], survived: Mapping[str, Any], broken: Mapping[str, str]
) -> dict[str, Any]:
    low, high = claim["gain"]
    parts = {
        "low gain": low,
        "high gain": high,
        "dead_time": claim["dead_time"],
        "load": claim["load"],
    }
    for part, none in {"low gain": 1.0, "high gain": 1.0, "dead_time": 0.0, "load": 0.0}.items():
        tried = survived.get(part, none)
        if part in broken and abs(parts[part] - none) >= 0.99 * abs(tried - none):
            parts[part] = none
        elif part not in broken:
            parts[part] = max(parts[part], tried, key=lambda size: abs(size - none))
    return {"gain": [parts.pop("low gain"), parts.pop("high gain")], **parts}
