"""Choosing a controller without tests. NFQ's policy swings from one iteration to the next."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from poise.arrays import Array
from poise.control.episode import Episode
from poise.control.scores import score
from poise.learners.nfq.values import QFunction
from poise.learners.training import TOLERATED
from poise.task import Ending, Task
from poise.words import counted

KEPT = 16
RERUNS_EACH = 6  # one candidate is in the running for every so many reruns that are left
EVIDENCE = 3  # fewer episodes than this prove nothing


@dataclass
class Candidate:
    """A Q function, and the sums over the episodes that it played."""

    q: QFunction
    episode: int  # it was learned from this many
    plays: int = 0
    successes: int = 0
    limit_hits: int = 0
    cost: float = 0.0

    def note(self, task: Task, pieces: Sequence[Episode]) -> None:
        """Count one episode on the plant, which gaps may have cut into pieces."""
        episode = _joined(pieces)
        steps = len(episode) if episode.ending >= Ending.TIMEOUT else task.episode_steps
        result = score(task, [episode], steps, learning=True)
        self.plays += 1
        self.limit_hits += result.limit_hits
        self.cost += result.mean_cost
        changes = np.flatnonzero(np.diff(episode.targets, axis=0).any(axis=1))
        if len(changes) and episode.ending >= Ending.TIMEOUT:
            # A new target takes it out of the goal, so it need only have settled at the last one.
            tail = episode.part((int(changes[-1]) + steps) // 2, steps)
            result = score(task, [tail], len(tail), learning=True)
        self.successes += result.successes or 0

    def rank(self, doubt: int = 0) -> tuple[float, ...]:
        """Sorts the better first. `doubt` adds episodes that did not succeed."""
        means = -self.successes / (self.plays + doubt), self.limit_hits / self.plays
        cost = self.cost / self.plays
        if self.successes and cost > 0:
            cost /= self.episode + 1  # an early success is more often luck than a late one
        return *means, cost, -self.episode

    def is_good(self, task: Task) -> bool | None:
        """Return None if its episodes show neither that it is good nor that it is poor."""
        failures = self.plays - self.successes if task.has_goal_set else self.limit_hits
        if failures > TOLERATED * self.plays:
            return False
        return (task.has_goal_set and self.plays >= EVIDENCE) or None

    def record(self, task: Task) -> str:
        what, sign = ("return", -1) if task.rewarded else ("cost", 1)
        result = f"the mean {what} was {sign * self.cost / self.plays:.4g}"
        if task.has_goal_set:
            result = f"{self.successes} succeeded"
        plays = counted(self.plays, "episode")
        return f"of its {plays}, {result} and {self.limit_hits} hit a limit"

    def packed(self) -> Array:
        record = self.episode, self.plays, self.successes, self.limit_hits, self.cost
        return np.hstack([record, self.q.packed()])

    def unpack(self, numbers: Array) -> "Candidate":
        episode, plays, successes, limit_hits = map(int, numbers[:4])
        q = self.q.unpack(numbers[5:])
        return Candidate(q, episode, plays, successes, limit_hits, float(numbers[4]))


def _joined(pieces: Sequence[Episode]) -> Episode:
    rewards = [piece.rewards for piece in pieces if piece.rewards is not None]
    return replace(
        pieces[-1],
        time=np.hstack([pieces[0].time[:1], *(piece.time[1:] for piece in pieces)]),
        readings=np.vstack([pieces[0].readings[:1], *(piece.readings[1:] for piece in pieces)]),
        commands=np.vstack([piece.commands for piece in pieces]),
        targets=np.vstack([piece.targets for piece in pieces]),
        rewards=np.hstack(rewards) if rewards else None,
    )


def shortlist(candidates: Sequence[Candidate], played: Candidate) -> list[Candidate]:
    others = [each for each in candidates if each.episode != played.episode]
    return sorted([*others, played], key=Candidate.rank)[:KEPT]


def next_rerun(candidates: Sequence[Candidate], left: int) -> Candidate:
    """Return the least tried of the best few. They get fewer as the `left` reruns run out."""
    return min(candidates[: max(2, math.ceil(left / RERUNS_EACH))], key=lambda each: each.plays)


def winner(candidates: Sequence[Candidate]) -> Candidate:
    """Return the best of those that were tried enough for luck to count little."""
    enough = min(EVIDENCE, max(each.plays for each in candidates))
    tried = [each for each in candidates if each.plays >= enough]
    return min(tried, key=lambda each: each.rank(doubt=1))


def consensus(functions: Sequence[QFunction], states: Array) -> QFunction:
    """Return the function whose actions the mean of them all finds cheapest."""
    values = [q(states) for q in functions]
    mean, columns = np.mean(values, axis=0), np.arange(states.shape[1])
    return functions[int(np.argmin([mean[each.argmin(axis=0), columns].sum() for each in values]))]
