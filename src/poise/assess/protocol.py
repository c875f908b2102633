"""The standard test, which is the same on the plant and in a model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from poise.control.episode import Episode, judge_steps
from poise.control.scores import Score, score
from poise.task import Ending, Task
from poise.words import counted

STARTS = 100
ENOUGH = 0.9  # of the starts


def steps_of_test(task: Task) -> int:
    """Return a start's length: time to reach the goal, and as long again to show that it stays."""
    own_limit = task.rewarded or task.plant.get("kind") == "gym"
    return task.episode_steps * (1 if own_limit else 2)


def passed(result: Score) -> bool:
    """Whether no start crossed a limit and, if there is a goal set, nearly all succeeded."""
    enough = result.successes is None or result.successes >= ENOUGH * result.starts
    return enough and not result.limit_hits


def outcome(result: Score) -> str:
    """Say how a test went."""
    text = f"{result.successes} of {counted(result.starts, 'start')} succeeded"
    if result.successes is None:
        text = f"the mean return of {counted(result.starts, 'start')} was {-result.mean_cost:.4g}"
    return text + f", and {result.limit_hits} crossed a limit" * bool(result.limit_hits)


def unmet(task: Task, claim: Mapping[str, Any] | None) -> list[str]:
    """Name the keys of `[uncertainty]` that the task states, and that a claim does not reach."""
    claim, stated = claim or {"gain": (1, 1), "dead_time": 0, "load": 0}, task.uncertainty
    gain, room = stated.gain or (1, 1), 1.006  # a claim is rounded to three digits
    short = {
        "gain": claim["gain"][0] > gain[0] * room or claim["gain"][1] * room < gain[1],
        "dead_time": claim["dead_time"] * room < (stated.dead_time or 0),
        "load": claim["load"] * room < (stated.load or 0),
    }
    keys = " and ".join(f"`uncertainty.{key}`" for key in short if short[key])
    return [
        f"It is not shown to survive the task's {keys}. Ask for less, or give it more data."
    ] * bool(keys)


def went_well(task: Task, episode: Episode) -> bool:
    """Whether a learning episode showed good control.

    It must end in the goal. If its targets changed, it must have settled under one of them, and
    under each other have settled or be well on its way.
    """
    if episode.ending in (Ending.FAILURE, Ending.GOAL) or task.goal == "terminal":
        return bool(episode.ending == Ending.GOAL)
    if len(episode) < task.episode_steps // 3:
        return False
    inside = judge_steps(task, [episode]).in_goal
    tolerances = np.array([sensor.tolerance or np.inf for sensor in task.sensors.values()])
    errors = np.abs(task.changes(episode.targets, episode.readings[1:]) / tolerances).max(axis=1)
    moved = np.abs(np.diff(episode.targets, axis=0)).sum(axis=1) > 0
    edges = np.flatnonzero(moved & ~np.r_[False, moved[:-1]]) + 1
    settled, nearing = [], []
    for rows in np.split(np.arange(len(episode)), edges):
        early, late = rows[: len(rows) // 4 + 1], rows[-(len(rows) // 4 + 1) :]
        settled.append(inside[late].mean() >= ENOUGH)
        nearing.append(errors[late].mean() < max(1, 0.7 * errors[early].mean()))
    return any(settled) and bool(np.mean(nearing) > 0.5)


def record(task: Task, episodes: Sequence[Episode]) -> Score:
    """Score learning episodes. Those that went well count as the successes."""
    result = score(task, episodes, max(task.episode_steps, *map(len, episodes)), learning=True)
    if not task.has_goal_set:
        return result
    return replace(result, successes=sum(went_well(task, episode) for episode in episodes))
