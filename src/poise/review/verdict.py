"""Whether a controller that was fitted to logs can be trusted, and if not, what to record next."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from poise.assess import verdict
from poise.assess.guarding import guarded
from poise.learners import DEFAULT
from poise.learners.protocol import Choice
from poise.model.fitting import fit_model
from poise.review.advice import MOVES, Experiment, in_words, plan, real_cause, steps_made
from poise.review.data import review_coverage, review_ranges
from poise.review.evidence import Evidence
from poise.review.excitation import review_excitation
from poise.review.findings import Finding, worst_first
from poise.review.forecasts import review_forecasts, review_memory, review_sensors
from poise.review.pace import review_history, review_longer_intervals, review_pace, review_reach
from poise.review.prediction import Performance, Prediction, describe
from poise.review.settings import for_learner

FORMAT = 1
FILE = "verdict.json"
# These explain a poor prediction, which alone decides.
EXPLAINING = {"noise", "interval", "dead time", "reach"}
# With these there is no model to speak of, and a trial in it would mean nothing.
BLINDING = {"forecast", "effect", "excitation"}


@dataclass(frozen=True)
class Verdict:
    findings: list[Finding]
    next_experiment: str | None  # what to record or to change; None if it is trusted
    data: list[str]  # how each log was read
    cause: str = ""  # of its not being trusted
    experiment: Experiment | None = None  # the recording that it asks for, in numbers
    performance: Performance | None = None
    horizon_seconds: float | None = None
    errors: dict[str, dict[str, float]] = field(default_factory=dict)
    held_out: list[dict[str, Any]] = field(default_factory=list, repr=False)

    @property
    def trusted(self) -> bool:
        return self.next_experiment is None

    @property
    def summary(self) -> str:
        """The few sentences that stay with the controller."""
        if self.trusted:
            predictions = [f.text for f in self.findings if f.topic == "prediction"]
            untried = "It was fitted to logs, and not tried on the plant."
            return " ".join([*self._outdone, untried, *predictions])
        return f"{self.cause} {self.next_experiment}"

    @property
    def _outdone(self) -> list[str]:
        return [f.text for f in self.findings if f.topic == "comparison" and f.level != "ok"]

    def __str__(self) -> str:
        opening = "Trusted to work, but no improvement." if self._outdone else "Trusted."
        untried = "It has not been tried on the plant, so watch its first run."
        last = " ".join([opening, untried, *self._outdone])
        if not self.trusted:
            last = f"Not trusted. {self.summary}"
        return "\n".join([*self.data, "", *map(str, self.findings), "", last])

    def to_json(self) -> str:
        head = {"format": FORMAT, "trusted": self.trusted, "summary": self.summary}
        return json.dumps(head | asdict(self))


def review_data(evidence: Evidence) -> list[Finding]:
    """Return all that the episodes show, without a controller."""
    findings = [*review_ranges(evidence), *review_excitation(evidence), *review_coverage(evidence)]
    if not evidence.can_model:
        return findings
    sound = _problems(findings) <= {"coverage"} and not evidence.task.rewarded
    findings += [*review_forecasts(evidence), *review_sensors(evidence)]
    if sound:
        findings += review_history(evidence)
        if not _problems(findings) & BLINDING:
            findings += [*review_pace(evidence), *review_reach(evidence), *review_memory(evidence)]
        elif "dead time" not in _problems(findings):
            findings += review_longer_intervals(evidence)
    return findings


def _problems(findings: list[Finding]) -> set[str]:
    return {finding.topic for finding in findings if finding.level == "problem"}


def judge(
    evidence: Evidence, choice: Choice, remarks: list[str], learner: str = DEFAULT
) -> tuple[Verdict, Choice]:
    """Judge the controller that a learner chose, with what the learner had to say of it."""
    findings = for_learner(review_data(evidence), learner)
    measured = _forecasts(evidence) if evidence.can_model else {}
    modelled = evidence.can_model and not _problems(findings) & BLINDING
    if modelled:
        prediction = Prediction(evidence, choice.controller)
        measured["performance"] = performance = prediction.beside_the_log()
        choice, tried = _tried(evidence, choice, prediction)
        findings += [tried, *prediction.findings(), describe(performance)]
    else:
        text = "No performance is predicted, since the log gives no model to try the controller in."
        findings.append(Finding("prediction", "problem", text, "Mend the problems above."))
    findings += [
        Finding("learner", "note", remark) for remark in remarks if remark not in choice.problems
    ]
    remedy = "Try another learner, or record more data."
    findings += [
        Finding("learner", "problem", text, remedy, "commands") for text in choice.problems
    ]
    findings += [Finding("learner", "ok", choice.reason)] * bool(choice.reason)
    advice = None
    if _problems(findings) - EXPLAINING:
        cause = real_cause(findings)
        findings = [cause, *(finding for finding in findings if finding is not cause)]
        advice, measured["cause"] = cause.remedy, cause.text.partition(" In a model of")[0]
        if cause.steps_of:
            measured["experiment"] = plan(evidence, cause.steps_of, modelled=modelled)
            advice += " " + in_words(measured["experiment"], evidence)
    else:
        findings = [replace(f, level="note") if f.level == "problem" else f for f in findings]
    found = Verdict(worst_first(findings), advice, evidence.logs.summary.splitlines(), **measured)
    judged = choice.controller.noting(trusted=found.trusted, verdict=found.summary)
    return found, replace(choice, controller=judged)


def _forecasts(evidence: Evidence) -> dict[str, Any]:
    task, errors, given = evidence.task, evidence.errors, evidence.disturbances
    pairs = zip(task.sensors, errors.model.tolist(), errors.naive.tolist(), strict=True)
    return {
        "horizon_seconds": evidence.horizon * task.interval,
        "errors": {n: {"model": own, "naive": naive} for n, own, naive in pairs if n not in given},
        "held_out": evidence.held_out(),
    }


def _tried(evidence: Evidence, choice: Choice, prediction: Prediction) -> tuple[Choice, Finding]:
    """Return the choice with the verdict of the models in it, and that verdict as a finding."""
    task = evidence.task
    model = choice.model or fit_model(task, evidence.sample, evidence.seed)
    weighed = verdict.judge(task, verdict.Evidence(choice.controller, model, evidence.models))
    controller = weighed.stamp(choice.controller)
    controller = controller if choice.model else guarded(controller, evidence.episodes, model)
    choice = replace(
        choice, controller=controller, exhibits={**choice.exhibits, **weighed.exhibits}
    )
    if weighed.trusted:
        return choice, Finding("prediction", "ok", " ".join(weighed.facts))
    # A fault's first sentence is its cause. The rest is advice for any data, and this knows more.
    causes = [fault.partition(". ")[0].removesuffix(".") + "." for fault in weighed.faults]
    failed = Finding("prediction", "problem", " ".join([*causes, *weighed.facts]))
    if not choice.controller.head and evidence.disturbances:
        remedy = (
            f"A PID does not feed {', '.join(map(repr, evidence.disturbances))} forward. Give its "
            f"`baseline` a `feedforward` or a `ratio`, or use the learner {DEFAULT}."
        )
        return choice, replace(failed, remedy=remedy)
    stepped = steps_made(evidence, plan(evidence, "commands", modelled=True).steps_of)
    if task.rewarded or stepped < (0.75 if prediction.agreed else 3) * MOVES:
        return choice, replace(failed, remedy="Give it more data.", steps_of="commands")
    changes = [
        f"widen `sensors.{name}.tolerance` to {size:.2g}"
        for name, size in prediction.tolerances_held().items()
    ]
    changes += ["ask for less in `[uncertainty]`"] * bool(task.uncertainty.model_fields_set)
    changes += ["narrow the targets", "go on with `poise learn --logs`"]
    remedy = f"More steps than the log's {stepped:,} will hardly help: {', or '.join(changes)}."
    return choice, replace(failed, remedy=remedy)
