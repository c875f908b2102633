"""The default learner."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from poise.control.controller import Controller
from poise.control.episode import Episode
from poise.control.loop import Policy
from poise.learners.dyna import design
from poise.learners.dyna.dream import Dream
from poise.learners.dyna.iteration import Iteration
from poise.learners.dyna.objective import Objective
from poise.learners.model import fit_model
from poise.learners.model.data import Steps, thin
from poise.learners.probing import Probe
from poise.learners.protocol import Learner, Snapshot
from poise.nets import MLP
from poise.task import Config
from poise.learners.dyna.tune import T


class DynaSettings(Config):
    """`[learner.nfq-dyna]`"""

    effort: float = Field(1.0, gt=0, le=100)
    """Scales the computing between episodes."""


class NFQDyna(Learner):
    name = "nfq-dyna"
    Settings = DynaSettings
    usual_episodes = 40
    fits_logs = True
    _current = None

    def policy(self, played: int) -> Policy:
        return self._current or Probe(self.task, self.rng(0, played))

    def learn(self, episodes: Sequence[Episode]) -> None:
        task, rng = self.task, self.rng(1, len(episodes))
        self.model = model = fit_model(task, episodes, rng)
        features = design.choose_features(task, model)
        steps = Steps(task, thin(episodes), [*features, *model.dynamics.features])
        spans = design.working_range(steps)
        law = design.law_for(task, design.scale_features(features, steps, spans))
        if self._current:
            old = self._current.law.features
            self.value, policy = (
                design.carry_over(net, old, law.features)
                for net in (self.value, self._current.head)
            )
        else:
            self.value = MLP((len(features), *T("vh", [32, 32]), 1), seed=rng, spread=None)
            policy = MLP(
                (len(features), *T("ph", [32, 32]), law.output_count),
                seed=rng,
                output="linear",
                spread=None,
            )
            policy.layers()[-1][0][:] *= 0.1
            self.value.layers()[-1][0][:] *= 0.1
        curious = task.rewarded and np.ptp(model.costs) == 0 and not model.endings
        self.dream = Dream(
            law, Objective(task, model, spans, T("reach", 0.25), curious), steps, rng
        )
        Iteration(self.dream, self.value, policy).run(
            max(2, round(T("rounds", 100) * self.settings.effort))
        )
        self._current = Controller(law, policy)

    def controller(self) -> Controller:
        return self._current

    def snapshot(self) -> Snapshot:
        return {}

    def restore(self, snapshot: Snapshot) -> None:
        pass
