"""The top of a run's page: whether to put its controller on a machine, and on what evidence."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from poise.assess.protocol import ENOUGH
from poise.assess.record import MANY_STARTS
from poise.assess.verdict import margins_in_words
from poise.control.controller import Controller
from poise.control.episode import Episode
from poise.report.answers import WORSE, answers
from poise.report.page import Note, Tone, Verdict
from poise.report.record import Record
from poise.words import counted, duration, number, quoted

LARGE_MOVE, CHATTER = 0.2, 0.25  # a share of the range, and the share of steps worth a mention
TONES: dict[bool | None, Tone] = {True: "good", False: "bad", None: "plain"}


def verdict(record: Record) -> Verdict:
    controller, folder = record.controller, quoted(record.run.folder)
    numbers = _numbers(record)
    going = Note(
        "The run is still going, or was cut short.",
        "unsure",
        f"To go on with one that stopped: `poise learn {folder} --resume`",
    )
    if controller is None:
        return Verdict("Not finished: there is no controller yet", "unsure", [going], numbers)
    trusted = controller.origin.trusted
    reasons = [going] * (not record.finished) + _learned(record, controller)
    tone: Tone
    if test := record.evaluation:
        headline, tone = _outcome(test, trusted)
        reasons = [*_tested(record, test), *reasons]
        if tone == "good" and any(reason.tone in ("unsure", "bad") for reason in reasons):
            headline, tone = f"{headline}, with reservations", "unsure"
    elif not record.finished:
        headline, tone = "Not finished", "unsure"
    elif trusted is False:
        headline, tone = "Not trusted: do not put this controller on a machine", "bad"
    else:
        headline = "Trusted, but not yet tested" if trusted else "Not judged, and not yet tested"
        if _outdone(record):
            headline = "Trusted, but the logged controller is better"
        tone, option = "unsure", " --task FILE" * (not record.task.plant)
        text = "It has had no independent test on the plant."
        reasons.append(Note(text, "unsure", f"Next: `poise evaluate {folder}{option}`"))
    return Verdict(headline, tone, [*answers(record, controller.origin), *reasons], numbers)


def _outdone(record: Record) -> bool:
    return any(f.topic == "comparison" and f.level != "ok" for f in record.findings)


def _outcome(test: Mapping[str, Any], trusted: bool | None) -> tuple[str, Tone]:
    own = own_result(test)
    starts, successes = own["starts"], own["successes"]
    if own["limit_hits"]:
        return f"Not ready: it crossed a limit in {own['limit_hits']} of {starts} starts", "bad"
    if successes is not None and successes < ENOUGH * starts:
        return f"Not ready: it succeeded in only {successes} of {starts} starts", "bad"
    if trusted is False:
        return "Not trusted, whatever its last test showed", "bad"
    if successes is None:
        return "Tested; with no goal set, judge it by its figures", "plain"
    if successes < starts:
        return (
            f"Nearly ready: it missed the goal in {starts - successes} of {starts} starts",
            "unsure",
        )
    return "Passed its test", "good"


def own_result(test: Mapping[str, Any]) -> dict[str, Any]:
    return dict(next(entry for entry in test["controllers"] if entry["name"] == test["name"]))


def outcome_words(result: Mapping[str, Any]) -> Note:
    """Sum up one controller in one test."""
    starts, successes, hits = result["starts"], result["successes"], result["limit_hits"]
    parts = [f"mean return {number(result['mean_return'])}"]
    if successes is not None:
        outside = number(result["seconds_outside"], "s")
        parts = [f"{successes} of {starts} succeeded", f"{outside} outside the goal"]
    parts += [counted(hits, "limit hit")] * bool(hits)
    tone: Tone = "plain" if successes is None else "good" if successes == starts else "unsure"
    return Note(
        ", ".join(parts),
        "bad" if hits or (successes is not None and successes < ENOUGH * starts) else tone,
    )


def _tested(record: Record, test: Mapping[str, Any]) -> list[Note]:
    own, length = own_result(test), duration(test["steps"] * record.task.interval)
    where, summed = "the live plant" if test["live"] else "a simulator", outcome_words(own)
    text = f"Tested on {where}, from {counted(own['starts'], 'start')} of {length}: {summed.text}."
    notes = [Note(text, summed.tone)]
    margins = [
        f"{number(margin, record.task.sensors[name].unit)} for '{name}'"
        for name, margin in own["margins"].items()
    ]
    if margins and not own["limit_hits"]:
        notes.append(Note(f"Its least margin to a limit was {', '.join(margins)}."))
    if changed := test["changed"]:
        notes.append(Note(f"The test differed from the run's task in: {', '.join(changed)}."))
    if own["starts"] < MANY_STARTS:
        notes.append(Note("So few starts can miss a fault that is not rare.", "unsure"))
    for other in test["controllers"]:
        if other["name"] != own["name"]:
            gap = own["mean_cost"] - other["mean_cost"]
            worse = gap > (WORSE - 1) * abs(other["mean_cost"])
            words = "It did worse than" if worse else "Compared with"
            text = f"{words} {other['name']}: {outcome_words(other).text}."
            notes.append(Note(text, "unsure" if worse else "plain"))
    weak = [name for name, r in own["tests"].items() if outcome_words(r).tone in ("unsure", "bad")]
    if weak:
        notes.append(Note(f"Some starts failed in these tests: {'; '.join(weak)}.", "unsure"))
    return notes + _chatter(record, test["traces"]["typical"][test["name"]])


def _chatter(record: Record, episode: Episode) -> list[Note]:
    """Point out wear that no test counts."""
    notes = []
    late = np.diff(episode.commands[len(episode) // 2 :], axis=0)
    for (name, actuator), moves in zip(record.task.actuators.items(), late.T, strict=True):
        large = np.count_nonzero(abs(moves) > LARGE_MOVE * np.ptp(actuator.bounds))
        if large > max(CHATTER * len(moves), 3):
            text = (
                f"Late in a typical start, '{name}' jumps on {large / len(moves):.0%} of the steps."
            )
            key = "switch_cost" if actuator.levels else "move_cost"
            notes.append(Note(text, "plain", f"If that wears it, learn with a `{key}`."))
    return notes


def _learned(record: Record, controller: Controller) -> list[Note]:
    origin, review = controller.origin, record.review
    problems = [finding for finding in record.findings if finding.level == "problem"]
    if review.get("next_experiment") and not origin.trusted:
        notes = [Note(finding.text, "bad") for finding in problems]
        return [*notes, Note(review["next_experiment"])]
    opening = "" if review else f"The controller is that of episode {origin.episode}. "
    text = origin.verdict
    if origin.stability:  # the answers have them
        text = text.replace(f" {margins_in_words(origin.stability)}", "")
    notes = [Note(opening + text, "unsure" if _outdone(record) else TONES[origin.trusted])]
    return notes + [Note(finding.text, "unsure", finding.remedy) for finding in problems]


def _numbers(record: Record) -> dict[str, str]:
    numbers, table, interval = {}, record.run.progress_array, record.task.interval
    if test := record.evaluation:
        own = own_result(test)
        if own["successes"] is None:
            numbers["mean return in the test"] = number(own["mean_return"])
        else:
            numbers["test starts succeeded"] = f"{own['successes']} of {own['starts']}"
            numbers["outside the goal, a start"] = number(own["seconds_outside"], "s")
        numbers["limit hits in the test"] = str(own["limit_hits"])
    if logged := sum(map(len, record.run.logged)):
        numbers[f"of logs, {counted(logged, 'step')}"] = duration(logged * interval)
    if record.review.get("trusted") and (predicted := record.review["performance"]):
        ends = dict.fromkeys(number(predicted[end]) for end in ("low", "high"))
        numbers[f"{predicted['measure']}, predicted"] = " to ".join(ends)
        if predicted["logged"] is not None:
            numbers[f"{predicted['measure']}, in the log"] = number(predicted["logged"])
    if len(table):
        last = table[-1]
        numbers[f"on the plant, {counted(len(table), 'episode')}"] = duration(last["plant_seconds"])
        numbers["limit hits while learning"] = str(last["limit_hits"])
    limited = any(sensor.limits or sensor.rate_limits for sensor in record.task.sensors.values())
    # Without limits, "0 limit hits" would only reassure.
    return {what: value for what, value in numbers.items() if limited or "limit hits" not in what}
