"""The controllers learned so far, how each did on the plant, and whether to go on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from poise.assess.protocol import went_well
from poise.control.episode import Episode
from poise.control.scores import score
from poise.learners.dyna.trial import Trial
from poise.task import Task

PROGRESS = 0.06  # a smaller fall in the loss is not worth more plant time
PROVED = 2  # controllers in a row that must do well on the plant
LOST = 0.6  # of the way from the best episode's cost to the worst: so dear a one went badly
KEPT = 8
PATIENCE = 6  # episodes without progress


@dataclass
class Candidate:
    episode: int  # it was learned from this many episodes
    basis: int  # in a model of this many
    trial: Trial  # in the model of its time
    progress: float  # how far its loss fell below that of the candidate before, in that model
    played: int | None = None  # the place of its own episode among them all
    roughness: float | None = None  # of the plant in that episode, beside the model after it
    proved: bool = False  # whether that went well


class Candidates(list[Candidate]):
    """The latest ones, the newest last."""

    def __init__(self, task: Task) -> None:
        self.task, self._costs = task, list[float]()

    def add(self, candidate: Candidate) -> None:
        self[:] = [*self[1 - KEPT :], candidate]

    def note(self, episodes: Sequence[Episode], best: int | None) -> int | None:
        """Note how the newest did on the plant. A gap may have cut its episode into parts.

        Without a goal set, it is compared with the episode at the place `best`. Return the place
        of the cheaper one.
        """
        newest, task, costs = self[-1], self.task, self._costs
        own = max(range(newest.episode, len(episodes)), key=lambda place: len(episodes[place]))
        newest.played = own
        if task.has_goal_set:
            newest.proved = went_well(task, episodes[own])
            return None
        costs += [score(task, [each], len(each)).mean_cost for each in episodes[len(costs) :]]
        best = own if best is None or costs[own] < costs[best] else best
        newest.proved = costs[own] - costs[best] <= LOST * (max(costs) - costs[best])
        return best

    @property
    def played(self) -> list[Candidate]:
        return [candidate for candidate in self if candidate.played is not None]

    @property
    def streak(self) -> int:
        """How many in a row have done well on the plant."""
        return len(list(takewhile(lambda candidate: candidate.proved, reversed(self.played))))

    @property
    def roughness(self) -> float:
        return float(np.mean([each.roughness for each in self if each.roughness][-3:] or 1))

    @property
    def stuck(self) -> bool:
        lost = not any(candidate.trial.promising or candidate.proved for candidate in self[-3:])
        return self.task.has_goal_set and len(self) >= 3 and lost

    def contradicted_by(self, trial: Trial) -> bool:
        """Whether the one that just held the plant fails in a new model, but not in its own."""
        if not (self.streak and self.task.has_goal_set):
            return False
        return self[-1].basis == self[-1].episode and trial.steady < 0.3 * self[-1].trial.steady

    def enough(self, *, regulator: bool, borne_out: bool) -> bool:
        """Whether they have done well on the plant, and the last episode taught little.

        The longer they have done well, the more an episode must teach to be worth its plant time.
        Other controllers than regulators are judged by a noisier loss, and may fail in rarer ways.
        A prior that the plant has `borne_out` stands for one good episode.
        """
        more = self.streak + 1 - PROVED - (not regulator) + borne_out
        if more < 1 or self[-1].basis < self[-1].episode:
            return False
        return borne_out or self[-1].progress < more * PROGRESS * (2 - regulator)

    @property
    def stalled(self) -> bool:
        recent = self[-PATIENCE:]
        if len(recent) < PATIENCE or not all(candidate.trial.promising for candidate in recent):
            return False
        return bool(np.median([candidate.progress for candidate in recent]) < PROGRESS)
