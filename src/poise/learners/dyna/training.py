"""Improves a policy in one model, pass after pass, for as long as that gains."""

import numpy as np
from threadpoolctl import threadpool_limits

from poise.assess.bench import Bench
from poise.control.controller import Controller
from poise.learners.dyna.iteration import Iteration
from poise.learners.dyna.objective import Objective
from poise.learners.dyna.regulating import Regulation
from poise.learners.dyna.trial import Trial
from poise.nets import MLP

GAIN = 0.02  # a pass that takes less off the loss has gained nothing
SETBACK = 0.05  # one that adds more is undone
AHEAD = 0.25  # of the uncertainty, beyond what the policy survives; twice that for a regulator


class Trainer:
    """Until the policy gets near the goal, and always for levels and rewards, a pass is fitted
    iteration. After that a regulator follows the gradient of whole responses."""

    def __init__(
        self, objective: Objective, policy: MLP, value: MLP | None, rng: np.random.Generator
    ) -> None:
        self.objective, self.policy, self.value, self.rng = objective, policy, value, rng
        self.bench = Bench(objective.model, objective.law, int(rng.integers(2**30)))
        self.first = self.trial = Trial.of(self.bench, policy, self.objective.spread)
        self._iteration: Iteration | None = None
        self._regulation: Regulation | None = None
        self._pace, self._setbacks = 1.0, 0

    @property
    def controller(self) -> Controller:
        return Controller(self.objective.law, self.policy)

    def run(self, work: float, effort: float, *, tuned: bool, rough: bool = False) -> bool:
        """Spend about so many seconds' work. Return whether more would gain nothing.

        A policy that is `tuned` has been trained before, and takes smaller steps. A `rough` one
        only has to find the plant's goal, so that the next episode shows more of it.
        """
        spent, last, idle = 0.0, 0.0, 0
        objective = self.objective
        plain = not (objective.holding or objective.model.endings or objective.curious)
        with threadpool_limits(1):  # the matrices are small, and the passes have their own threads
            while spent + last / 2 < work * effort:
                before, weights = self.trial, self.policy.weights.copy()
                spent += (last := self._pass(effort, tuned))
                self.trial = now = Trial.of(self.bench, self.policy, objective.spread)
                seeking = objective.task.has_goal_set and not before.promising
                if now.loss > before.loss + SETBACK and not (seeking or objective.curious):
                    self.policy.weights, self.trial, self._pace = weights, before, self._pace / 2
                    self._setbacks += 1
                if rough and not objective.law.resets and self.trial.steady > 0.95:
                    return False
                tuned = tuned or before.promising
                idle = 0 if seeking or now.loss < before.loss - GAIN else idle + 1
                smooth = self._regulation and self.trial is now and now.steady > 0.9
                still = plain and abs(now.loss - before.loss) < GAIN / 4 and self.trial is now
                if idle >= (1 if smooth or still else 2):
                    return True
        return False

    def _pass(self, effort: float, tuned: bool) -> float:
        law, trial = self.objective.law, self.trial
        widen = trial.promising if law.resets else trial.steady > 0.95
        reach = widen * np.minimum(np.array(trial.reached) + AHEAD * (1 + bool(law.resets)), 1)
        if law.resets and trial.promising and not law.choices:
            self._regulation = self._regulation or Regulation(self.objective, self.policy, self.rng)
            short = trial.restless != bool(self._setbacks % 2)  # after a setback, try the other way
            return self._regulation.run(
                effort, reach, self._pace / (1 + tuned), short_sighted=short
            )
        if self._iteration is None:
            self._iteration = Iteration(self.objective, self.policy, self.value, self.rng)
            self.value = self._iteration.value
        return self._iteration.run(effort, reach, self._pace / (1 + trial.promising))
