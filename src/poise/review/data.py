"""Whether the data can teach a controller: their ranges, their excitation and their coverage."""

from collections.abc import Iterator, Sequence

import numpy as np
from numba import njit

from poise.arrays import Array
from poise.control.episode import Episode
from poise.learners.model.data import changes
from poise.review.evidence import FEWEST_STEPS, Evidence
from poise.review.findings import Finding

MOVE = 0.2  # a move takes a command over this share of the span that it used
FEWEST_MOVES = 3  # with fewer, holding one out leaves nothing to learn from
LAGS = 4  # of the feedback law that is looked for; a PID with a filter needs three
OWN_SHARE = 0.1  # of the commands' changes, the least that the readings must leave unexplained,
OWN_MOVES = 0.3  # or else what they leave must amount to this many squared moves over the span
REACH = 0.15  # a target may lie this share of the readings' span beyond them


def review_ranges(evidence: Evidence) -> Iterator[Finding]:
    """Look for what a wrong column, a wrong unit or an unmarked restart leaves behind."""
    task = evidence.task
    if not evidence.enough:
        text = f"{len(evidence.commands)} transitions are too few to hold any out."
        remedy = f"Record at least {FEWEST_STEPS}, and better 500."
        yield Finding("amount", "problem", text, remedy)
    for (name, actuator), sent in zip(task.actuators.items(), evidence.commands.T, strict=True):
        low, high = actuator.bounds
        beyond = np.mean(np.abs(sent - sent.clip(low, high)) > 0.05 * (high - low))
        if beyond:
            yield Finding(
                "commands",
                "problem" if beyond > 0.5 else "note",
                f"'{name}' runs from {sent.min():.4g} to {sent.max():.4g} in the log, and is "
                f"outside the task's {low:g} to {high:g} on {beyond:.1%} of the steps.",
                "Check its `column` and its unit. Log the command as it was sent, after clipping.",
            )
    moves = np.concatenate(
        [changes(task, e.readings[:-1], e.readings[1:]) for e in evidence.sample]
    )
    columns = zip(task.sensors.items(), evidence.readings.T, np.abs(moves.T), strict=True)
    for (name, sensor), values, jumps in columns:
        span = np.ptp(values)
        if not span:
            yield Finding(
                "readings",
                "problem" if sensor.targets else "note",
                f"'{name}' is {values[0]:g} throughout, so nothing is known of how it moves.",
                "Check its `column` and the sensor, or remove it from the task.",
            )
            continue
        if sensor.limits and (beyond := np.mean(values != values.clip(*sensor.limits))) > 0.5:
            text = f"'{name}' is outside its limits on {beyond:.0%} of the rows."
            yield Finding("readings", "problem", text, "Check its `column`, unit and `limits`.")
        leaps = int((jumps > max(0.4 * span, 10 * np.quantile(jumps, 0.9))).sum())
        if leaps and np.median(jumps):
            yield Finding(
                "readings",
                "note",
                f"'{name}' leaps across much of its range in one step, {leaps} times.",
                "If it wraps around, give it a `period`. If the plant was reset there, name "
                "`log.episode`. If a code stands for a bad value, empty those cells.",
            )
        top = values.max()
        if np.mean(values == top) > 0.03 and len(np.unique(values[:20_000])) > 100:
            text = f"'{name}' sits at {top:g} on {np.mean(values == top):.0%} of the rows."
            yield Finding("readings", "note", text, "If it saturates there, keep targets below.")


def review_excitation(evidence: Evidence) -> Iterator[Finding]:
    """Each command must move, and not only in answer to the readings or with another command."""
    task, sample = evidence.task, evidence.sample
    count = len(task.actuators)
    commands, readings = histories(sample, LAGS)
    for index, (name, actuator) in enumerate(task.actuators.items()):
        sent = evidence.commands[:, index]
        span, (low, high) = float(np.ptp(sent)), actuator.bounds
        steps = f"Record steps of '{name}' between {low:g} and {high:g}, at random times"
        if not span:
            text = f"'{name}' is {sent[0]:g} throughout, so the log cannot show what it does."
            yield Finding("excitation", "problem", text, f"Check its `column`. {steps}.")
            continue
        moves = _moves(np.ascontiguousarray(sent), MOVE * span) + (len(sample) > 1)
        if moves < FEWEST_MOVES:
            times = "once" if moves == 1 else "twice"
            text = f"'{name}' moves only {times}, which is too little to learn from and to test on."
            yield Finding("excitation", "problem", text, f"{steps}.")
            continue
        if len(commands) < 4 * (commands.shape[1] + readings.shape[1]):
            continue
        own, past = commands[:, index], commands[:, count:]
        others = np.delete(commands[:, :count], index, axis=1)
        news = unexplained(own, past[:, index::count])
        left = unexplained(own, np.hstack([past, readings]))
        alone = unexplained(own, np.hstack([past, readings, others]))

        def too_little(rest: float, news: float = news, span: float = span) -> bool:
            return rest <= OWN_SHARE * news and rest < OWN_MOVES * span**2

        if too_little(left):
            yield Finding(
                "excitation",
                "problem",
                f"The readings explain {1 - left / (news or 1):.0%} of the changes of '{name}'. "
                "The log shows the controller that was running, and not the plant.",
                f"Step the set point now and then, or add random steps to '{name}'.",
            )
        elif too_little(alone):
            text = f"'{name}' moves with the other commands, so their effects cannot be told apart."
            yield Finding("excitation", "problem", text, f"{steps} of its own.")
        else:
            yield Finding(
                "excitation",
                "ok",
                f"'{name}' moves {moves:,} times between {sent.min():.4g} and {sent.max():.4g}, "
                f"and {min(alone / news, 1):.0%} of its changes are independent of the readings.",
            )


def review_coverage(evidence: Evidence) -> Iterator[Finding]:
    for (name, sensor), values in zip(
        evidence.task.sensors.items(), evidence.readings.T, strict=True
    ):
        if not sensor.targets:
            continue
        low, high = sensor.targets
        if sensor.period:
            middle = (low + high) / 2
            values = values - sensor.period * np.round((values - middle) / sensor.period)
        few = min(len(values) // 200, 20)  # a spike covers nothing
        least, most = np.sort(values)[[few, -1 - few]]
        room = (sensor.tolerance or 0) + REACH * (most - least)
        missed = max(least - low, high - most) > room
        if sensor.period:
            missed |= np.abs(values - values.clip(low, high)).min() > (sensor.tolerance or room)
        aims = f"target is {low:g}" if low == high else f"targets are {low:g} to {high:g}"
        text = f"'{name}' runs from {least:.4g} to {most:.4g} in the log, and its {aims}."
        if missed:
            remedy = f"Record data around the targets of '{name}', or move them to where it was."
            yield Finding("coverage", "problem", f"{text} The data do not reach there.", remedy)
        else:
            yield Finding("coverage", "ok", text)


def histories(episodes: Sequence[Episode], lags: int, ahead: int = 0) -> tuple[Array, Array]:
    """Return a row for each step with a known past: its commands and readings, the newest first.

    With `ahead` = 1 the readings begin with those that the step led to.
    """
    commands, readings = [], []
    for episode in episodes:
        steps = np.arange(lags, len(episode))[:, None]
        commands.append(episode.commands[steps - np.arange(lags + 1)])
        readings.append(episode.readings[steps - np.arange(-ahead, lags + 1)])
    sent, read = np.concatenate(commands), np.concatenate(readings)
    return sent.reshape(-1, sent.shape[1] * sent.shape[2]), read.reshape(
        -1, read.shape[1] * read.shape[2]
    )


def unexplained(values: Array, causes: Array) -> float:
    """Return the sum of squares that a linear fit leaves, made up for the weights that it used."""
    causes, values = causes - causes.mean(axis=0), values - values.mean()
    causes = causes / np.maximum(causes.std(axis=0), 1e-9 * np.abs(causes).max() + 1e-300)
    rest = values - causes @ np.linalg.lstsq(causes, values, rcond=1e-9)[0]
    return float(rest @ rest * len(values) / (len(values) - causes.shape[1] - 1))


@njit(cache=True)
def _moves(commands: Array, size: float) -> int:
    """Count how often a command goes `size` further, or back, from where the last move ended."""
    count, anchor, direction = 0, commands[0], 0.0
    for k in range(1, len(commands)):
        change = commands[k] - anchor
        going = commands[k - 1] != commands[max(k - 2, 0)]
        if change * direction > 0 and (going or abs(change) < size):  # a ramp is one move
            anchor = commands[k]
        elif abs(change) >= size:
            count, anchor, direction = count + 1, commands[k], np.sign(change)
    return count
