"""The default learner: fit a model, train a policy in it, and play that on the plant."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field

from poise.assess.bench import Bench
from poise.assess.exhibits import forecasts
from poise.assess.protocol import record
from poise.control.controller import Controller
from poise.control.episode import Episode
from poise.control.heads import head_data
from poise.control.loop import Policy
from poise.learners.dyna import design
from poise.learners.dyna.candidates import PATIENCE, PROVED, Candidate, Candidates
from poise.learners.dyna.iteration import on_features
from poise.learners.dyna.objective import Objective
from poise.learners.dyna.training import SETBACK, Trainer
from poise.learners.dyna.trial import Trial
from poise.learners.excitation import Excitation
from poise.learners.protocol import Choice, Learner, Snapshot
from poise.model.fitting import fit_model
from poise.model.model import Model
from poise.nets import MLP
from poise.task import Config, Ending

WORK = 2.5  # seconds of one core, about, between two episodes at most
LAST_WORK = 8.0  # for the controller that is handed back


class DynaSettings(Config):
    """`[learner.nfq-dyna]`"""

    effort: float = Field(1.0, gt=0, le=100)
    """Scales the computing between episodes."""
    max_weights: int | None = Field(None, ge=20)
    """The most weights that the controller's net may have, so that it fits a small board."""


class NFQDyna(Learner):
    name = "nfq-dyna"
    Settings = DynaSettings
    usual_episodes = 40
    fits_logs = takes_prior = True
    ignores = frozenset({"step cost", "state"})

    _controller: Controller | None = None
    _value: MLP | None = None
    _best: tuple[Controller, int] | None = None  # without a goal set: that of the cheapest episode
    _model: Model | None = None
    _basis = 0  # it is fitted to so many episodes
    _exciting = True
    _converged = False
    _forecasts: Sequence[dict[str, Any]] = ()

    @cached_property
    def _candidates(self) -> Candidates:
        return Candidates(self.task)

    def policy(self, played: int) -> Policy:
        return Excitation(self.task, self.rng(0, played)) if self._exciting else self.controller()

    def learn(self, episodes: Sequence[Episode]) -> None:
        before, self._basis = self._model, len(episodes)
        self._model = fit_model(self.task, episodes, self.seed, self._simulated)
        if self._candidates and len(episodes) > self._candidates[-1].episode:
            self._forecasts = forecasts(before, episodes[-1]) if before else ()
            if not self._exciting:
                self._note(episodes)
        if self._candidates and self._model.poor:  # more data can derail a fit
            basis = self._candidates[-1].basis
            before = before or fit_model(self.task, episodes[:basis], self.seed, self._simulated)
            if not before.poor:
                self._model, self._basis = before, basis
        afresh = self._candidates.stuck and len(episodes) % 3 == 0
        trainer = self._trainer(episodes, 0, afresh=afresh)
        if self._candidates.contradicted_by(trainer.first):  # keep the model before, for once
            self._model, self._basis = before, self._candidates[-1].basis
            trainer = self._trainer(episodes, 0)
        rough, tuned = self._candidates.streak < PROVED, bool(self._candidates or self.prior)
        self._converged = trainer.run(WORK, self.settings.effort, tuned=tuned, rough=rough)
        self._controller, self._value = trainer.controller, trainer.value
        newest = Candidate(
            len(episodes), self._basis, trainer.trial, trainer.first.loss - trainer.trial.loss
        )
        self._candidates.add(newest)
        # Where the policy would do harm or find nothing new, excite the plant again.
        harmless = self._exciting and bool(episodes) and episodes[-1].ending != Ending.FAILURE
        risky = harmless and newest.trial.hits > 0.3 and len(episodes) < 3
        idle = trainer.objective.curious or self._candidates.stuck
        self._exciting = risky or (idle and len(episodes) % 3 == 2)

    def _note(self, episodes: Sequence[Episode]) -> None:
        """Note how the last controller did on the plant."""
        newest, controller = self._candidates[-1], self.controller()
        best = self._candidates.note(episodes, self._best and self._best[1])
        if best is not None and best == newest.played:
            self._best = controller, best
        if newest.proved and self.task.has_goal_set and self._model:
            bench = Bench(self._model, controller.law, delay=0)
            newest.roughness = bench.roughness(controller.head, episodes[newest.played or 0])

    @cached_property
    def _simulated(self) -> Model | None:
        return self.prior.model(self.task, self.seed) if self.prior else None

    def _fitted(self, episodes: Sequence[Episode]) -> Model:
        if not self._model:
            self._model = fit_model(self.task, episodes[: self._basis], self.seed, self._simulated)
        self._model.roughness = self._candidates.roughness
        return self._model

    def _trainer(self, episodes: Sequence[Episode], turn: int, *, afresh: bool = False) -> Trainer:
        """Go on from the last nets, in the newest model."""
        model, rng = self._fitted(episodes), self.rng(2, len(episodes), turn)
        last = self._controller if self._candidates and not afresh else None
        if (
            self.prior
            and not self._candidates
            and self.prior.controller.origin.learner == self.name
        ):
            last = self.prior.controller
        law = design.design_law(model, last.law if last else None)
        most = self.settings.max_weights or math.inf
        policy, value = design.fresh_policy(law, model, most, rng), None
        if last and isinstance(last.head, MLP):
            kept = design.carry_over(last.head, last.law, law)
            alike = (
                kept.sizes[-1] == policy.sizes[-1] and law.resets.keys() == last.law.resets.keys()
            )
            if alike and len(kept.weights) <= most:
                policy, value = kept, self._value and design.carry_over(self._value, last.law, law)
        return Trainer(Objective.of(model, law), policy, value, rng)

    def controller(self) -> Controller:
        assert self._controller is not None
        return self._controller

    def choose(self, episodes: Sequence[Episode]) -> Choice:
        """Train on in the last model while that gains, as it does after a single fit to logs."""
        if not self._candidates:
            self.learn(episodes)
        if self._best and self._gone_astray(self._best[0], episodes):
            reason = "It is the one of the best episode, since later ones did far worse."
            own, model = record(self.task, [episodes[self._best[1]]]), self._fitted(episodes)
            return Choice(*self._best, reason, own, itself=True, model=model)
        controller, value = self.controller(), self._value
        if not self._converged:
            trainer = self._trainer(episodes, 1)
            trainer.run(LAST_WORK, self.settings.effort, tuned=True)
            controller, value = trainer.controller, trainer.value
        tried = self._candidates.played[-2:]
        tried = tried[-1:] if tried and not tried[0].proved else tried
        played = record(self.task, [episodes[c.played or 0] for c in tried]) if tried else None
        model, shown = self._fitted(episodes), dict[str, Any](forecasts=list(self._forecasts))
        if value and not controller.law.resets:
            shown["values"] = head_data(on_features(value, controller.law, model))
        return Choice(controller, len(episodes), played=played, model=model, exhibits=shown)

    def _gone_astray(self, best: Controller, episodes: Sequence[Episode]) -> bool:
        """Whether to go back to the best episode's controller, which may only have been lucky."""
        if self._candidates.streak:
            return False
        if not any(candidate.proved for candidate in self._candidates.played[-3:]):
            return True  # the model may be what misleads
        model = self._fitted(episodes)
        losses = [
            Trial.of(Bench(model, each.law), each.head, Objective.of(model, each.law).spread).loss
            for each in (best, self.controller())
        ]
        return losses[0] < losses[1] + SETBACK

    def ready(self) -> bool:
        if self._exciting or not self._candidates:
            return False
        model = self._model  # disturbances need time, whatever a prior says
        if model and not model.stirred and len(self._candidates) < PATIENCE:
            return False
        borne_out = bool(model and model.borrowed and not model.dynamics.disturbances)
        regulator = bool(self.controller().law.resets)
        return self._candidates.enough(regulator=regulator, borne_out=borne_out)

    def finished(self) -> bool:
        return self._candidates.stalled

    def remarks(self) -> list[str]:
        return ["The next episode excites the plant again, to learn more of it."] * self._exciting

    def snapshot(self) -> Snapshot:
        if not self._candidates:
            return {}
        state = {
            "candidates": [asdict(candidate) for candidate in self._candidates],
            "controller": self.controller().to_json(),
            "best": self._best and [self._best[0].to_json(), self._best[1]],
            "value": self._value and _plain(self._value),
            "exciting": self._exciting,
            "converged": self._converged,
            "forecasts": self._forecasts,
        }
        return {"state": np.array(json.dumps(state).encode())}

    def restore(self, snapshot: Snapshot) -> None:
        if "state" not in snapshot:  # of format 1: the next call of `learn` starts its nets afresh
            if "notes" in snapshot:
                newest = json.loads(snapshot["notes"].item())["candidates"][-1]["controller"]
                self._controller = Controller.from_json(newest, "the checkpoint")
                self._exciting = False
            return
        state = json.loads(snapshot["state"].item())
        self._candidates[:] = [
            Candidate(**c | {"trial": Trial(**c["trial"])}) for c in state["candidates"]
        ]
        self._controller = Controller.from_json(state["controller"], "the checkpoint")
        if state["best"]:
            text, place = state["best"]
            self._best = Controller.from_json(text, "the checkpoint"), place
        self._value = state["value"] and MLP.from_weights(**state["value"])
        self._exciting, self._converged = state["exciting"], state["converged"]
        self._forecasts, self._basis = state["forecasts"], self._candidates[-1].basis


def _plain(net: MLP) -> dict[str, object]:
    return {"sizes": net.sizes, "output": net.output, "weights": net.weights.tolist()}
