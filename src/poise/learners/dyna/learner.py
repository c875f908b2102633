"""The default learner: fit a model, iterate in it, and play the result on the plant."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from pydantic import Field

from poise.arrays import Array
from poise.control.controller import Controller
from poise.control.episode import Episode
from poise.control.law import Law
from poise.control.loop import Policy
from poise.control.scores import Score
from poise.learners.dyna import design
from poise.learners.dyna.candidates import KEPT, PROGRESS, Candidate, choose, settled, stuck
from poise.learners.dyna.dream import Dream
from poise.learners.dyna.iteration import Iteration
from poise.learners.dyna.objective import Objective
from poise.learners.dyna.trials import Trial, Trials, went_well
from poise.learners.model import Model, fit_model
from poise.learners.model.data import Steps, thin
from poise.learners.probing import Probe
from poise.learners.protocol import Choice, Learner, Snapshot
from poise.nets import MLP
from poise.task import Config

ROUNDS = 100  # of fitted iteration, after a whole episode
REACH = 0.25  # beyond the data, as a share of their span, while the plant can correct the model
PASSES = 5  # the most that the last model gets
SATURATED = 0.97


class DynaSettings(Config):
    """`[learner.nfq-dyna]`"""

    effort: float = Field(1.0, gt=0, le=100)
    """Scales the computing between episodes."""


class NFQDyna(Learner):
    name = "nfq-dyna"
    Settings = DynaSettings
    usual_episodes = 40
    fits_logs = True

    _candidates: Sequence[Candidate] = ()
    _value: MLP  # on the newest candidate's state
    _model: Model | None = None
    _first = 0  # how many episodes the first controller was learned from
    _seen = 0
    _curious = False
    _held_out = "[]"
    _remarks: Sequence[str] = ()

    def policy(self, played: int) -> Policy:
        return Probe(self.task, self.rng(0, played)) if self._probing else self.controller()

    @property
    def _probing(self) -> bool:
        idle = self._curious and self._seen % 3 == 0
        return not self._candidates or idle or stuck(self._candidates)

    def learn(self, episodes: Sequence[Episode]) -> None:
        new, self._remarks = episodes[self._seen :], []
        if new and not self._probing:
            last = self._candidates[-1]
            last.proved = went_well(self.task, max(new, key=len), last.trial)
        if new and self._model:
            self._held_out = json.dumps(_forecasts(self._model, new[-1]))
        self._first = self._first or len(episodes)
        self._seen, self._model = len(episodes), None
        news = np.clip(sum(map(len, new)) / self.task.episode_steps, 0.5, 1)
        self._improve(episodes, 0, float(news))

    def _improve(self, episodes: Sequence[Episode], turn: int, share: float = 1.0) -> None:
        """Add a candidate: the last one, after more fitted iteration in the newest model."""
        task, model, rng = self.task, self._fitted(episodes), self.rng(2, len(episodes), turn)
        features = design.choose_features(task, model, thin(episodes[: self._first]))
        steps = Steps(task, thin(episodes), [*features, *model.dynamics.features])
        spans = design.working_range(steps)
        law = Law.direct(task, design.scale_features(features, steps, spans))
        self._curious = task.rewarded and model.costs[0] == model.costs[1] and not model.endings
        reach = REACH if any(episode.from_rest for episode in episodes) else REACH / 5
        if task.rewarded and not model.endings and reach == REACH:
            reach = 1.0  # no target shows the way, and nothing has gone wrong out there yet
        dream = Dream(law, Objective(task, model, spans, reach, self._curious), steps, rng)
        rounds = max(2, round(ROUNDS * share * self.settings.effort))

        last = self._candidates[-1] if self._candidates else None
        nets = self._refined(dream, last, rounds, turn) if last else None
        if nets is None:
            nets = design.fresh_nets(law, rng)
            Iteration(dream, *nets).run(rounds, fresh=True)
        self._value, controller = nets[0], Controller(law, nets[1])
        trials = Trials(task, model, episodes, int(rng.integers(2**30)))
        trial = trials.run(controller, 60)
        progress = trials.run(last.controller, 60).loss - trial.loss if last else 1.0
        newest = Candidate(controller, len(episodes), trial, progress)
        self._candidates = [*self._candidates[1 - KEPT :], newest]

    def _refined(
        self, dream: Dream, last: Candidate, rounds: int, turn: int
    ) -> tuple[MLP, MLP] | None:
        """Iterate on from the last nets. Return None if they are past saving."""
        if (self._seen + turn) % 4 == 0 and all(c.hopeless for c in self._candidates[-3:]):
            self._remarks = ["The controller kept crossing limits, so it was learned afresh."]
            return None
        old, new, head = last.controller.law.features, dream.law.features, last.controller.head
        assert isinstance(head, MLP)
        value, policy = (design.carry_over(net, old, new) for net in (self._value, head))
        # Without a goal set nothing says that a controller works, so the first few are bold.
        known = self.task.has_goal_set or len(self._candidates) > 3
        if known and last.promising and (turn or last.proved):
            Iteration(dream, value, policy).run(1 + rounds * 2 // 3, gently=True)
        else:
            Iteration(dream, value, policy).run(rounds)
        # If nearly every state has the value of a failure, no action looks better than another.
        if not np.quantile(value.forward(dream.fresh(512)[dream.inputs]), 0.02) < SATURATED:
            self._remarks = ["The value function had collapsed, so it was learned afresh."]
            return None
        return value, policy

    def _fitted(self, episodes: Sequence[Episode]) -> Model:
        self._model = self._model or fit_model(self.task, episodes, self.rng(1, len(episodes)))
        return self._model

    def controller(self) -> Controller:
        return self._candidates[-1].controller

    def choose(self, episodes: Sequence[Episode]) -> Choice:
        """Iterate on in the last model while that gains, as it does after a single fit to logs."""
        kept = self._candidates, self._value
        for turn in range(1, PASSES + 1):
            newest = self._candidates[-1]
            if newest.progress < PROGRESS and (newest.promising or len(self._candidates) > PASSES):
                break
            self._improve(episodes, turn)
        trials = Trials(self.task, self._fitted(episodes), episodes, self.seed)
        choice = choose(self._candidates, trials, self._curious)
        self._candidates, self._value = kept  # so that a resumed run goes on as an unbroken one
        return choice

    def finished(self) -> bool:
        return not self._curious and settled(self._candidates)

    def remarks(self) -> list[str]:
        probing = ["Learning has stalled, so the next episode explores."] * self._probing
        return [*self._remarks, *probing]

    def snapshot(self) -> Snapshot:
        if not self._candidates:
            return {}
        candidates = [
            {**vars(c), "controller": c.controller.to_json(), "trial": asdict(c.trial)}
            for c in self._candidates
        ]
        notes = {
            "first": self._first,
            "seen": self._seen,
            "curious": bool(self._curious),
            "candidates": candidates,
        }
        return {
            "notes": np.array(json.dumps(notes).encode()),
            "value": self._value.weights,
            "held_out": np.array(self._held_out),
        }

    def restore(self, snapshot: Snapshot) -> None:
        if snapshot:
            notes = json.loads(snapshot["notes"].item())
            self._first, self._seen, self._curious = notes["first"], notes["seen"], notes["curious"]
            self._candidates = [self._candidate(**stored) for stored in notes["candidates"]]
            self._value = _value_net(snapshot, self.controller())
            self._held_out = snapshot["held_out"].item()

    def _candidate(self, controller: str, trial: dict[str, Any], **rest: Any) -> Candidate:
        stored = Controller.from_json(controller, "the checkpoint")
        result = Trial(**{**trial, "score": Score(**trial["score"])})
        return Candidate(stored, trial=result, **rest)


def values(snapshot: Snapshot, controller: Controller) -> Array:
    """Return the mean cost to go, from 0 to 1, for each column that the controller just sensed."""
    stored = json.loads(snapshot["notes"].item())["candidates"][-1]["controller"]
    newest = Controller.from_json(stored, "the checkpoint")
    net = design.carry_over(
        _value_net(snapshot, newest), newest.law.features, controller.law.features
    )
    return net.predict(controller.inputs.T)


def _value_net(snapshot: Snapshot, controller: Controller) -> MLP:
    sizes = (controller.law.input_count, *design.VALUE_HIDDEN, 1)
    return MLP.from_weights(sizes, "sigmoid", snapshot["value"])


def _forecasts(model: Model, episode: Episode, horizon: int = 20) -> list[dict[str, object]]:
    """Return free runs through an episode that the model has not seen, for the report."""
    names, episode = list(model.dynamics.task.sensors), episode.part(0, 20 * horizon)
    horizon = min(horizon, len(episode))
    starts = np.arange(0, len(episode) - horizon + 1, horizon)
    stretches: list[dict[str, object]] = []
    for start, ahead in zip(starts, model.forecast(episode, starts, horizon).T, strict=True):
        real = episode.readings[start : start + horizon + 1].T
        stretches.append(
            {
                "time": episode.time[start : start + horizon + 1].tolist(),
                "readings": dict(zip(names, real.tolist(), strict=True)),
                "predicted": dict(zip(names, np.c_[real[:, 0], ahead].tolist(), strict=True)),
            }
        )
    return stretches
