"""The `pid` learner."""

from collections.abc import Sequence

import numpy as np
from pydantic import TypeAdapter

from poise.control.controller import Controller
from poise.control.episode import Episode
from poise.control.loop import Policy
from poise.control.responses import tracking
from poise.errors import InputError
from poise.learners.model import fit_model
from poise.learners.pid.loops import describe, pid_controller, with_loops
from poise.learners.pid.tuning import Tuner
from poise.learners.probing import Probe
from poise.learners.protocol import Choice, Learner, Snapshot
from poise.task import Config, Ending, Task
from poise.task.signals import Baseline

STORED = TypeAdapter(dict[str, Baseline])
DITHER = 0.25  # of an actuator's span: the most that a test episode adds to a loop's command
FEWEST_STEPS = 20  # from which a model is fitted
POOR_MODEL = 0.9  # its forecasts' error, as a share of that of "nothing changes"


class PIDSettings(Config):
    """`[learner.pid]`. An actuator with a `baseline` keeps its gains; the others are tuned."""

    retune: bool = False
    """Also tune the actuators that have a `baseline`. It then only guides the test episodes."""


class PID(Learner):
    name = "pid"
    Settings = PIDSettings
    usual_episodes = 5
    fits_logs = True

    def __init__(
        self, task: Task, seed: int, episodes: int | None = None, *, tested: bool = False
    ) -> None:
        super().__init__(task, seed, episodes, tested=tested)
        if not task.controlled:
            raise InputError(
                f"{task.source}: a PID holds a reading at a target, and no sensor has one. "
                "Give a sensor a `target`, or choose another learner."
            )
        given = {name: a.baseline for name, a in task.actuators.items() if a.baseline}
        if self.settings.retune:
            given = {}
        self._open = [name for name in task.actuators if name not in given]
        if task.controlled.keys() <= {baseline.sensor for baseline in given.values()}:
            self._open = []
        self._loops: dict[str, Baseline] = {}
        self._tuner: Tuner | None = None
        self._tuned: dict[str, Baseline] | None = None
        self._model_error, self._learned = 0.0, False
        self._fitted = 0  # the steps of the last model

    def policy(self, played: int) -> Policy:
        if not self._open:
            return self.controller()
        # The user's baselines stay in charge of the test episodes, and so does their authority.
        own = {n: pid for n, pid in self._loops.items() if not self.task.actuators[n].baseline}
        return Probe(with_loops(self.task, own, DITHER), self.rng(played))

    def learn(self, episodes: Sequence[Episode]) -> None:
        self._learned = True
        steps = sum(map(len, episodes))
        # Until the end, the gains only steer the test episodes. So a long run seldom renews them.
        early = steps <= self.usual_episodes * self.task.episode_steps
        if early or self.tested or steps >= 2 * self._fitted:
            self._fit(episodes)

    def _fit(self, episodes: Sequence[Episode]) -> None:
        if self._open and (steps := sum(map(len, episodes))) >= FEWEST_STEPS:
            model = fit_model(self.task, episodes, self.rng(len(episodes), 1))
            self._fitted, self._model_error = steps, model.error
            self._tuner = Tuner(self.task, model, episodes, self.seed)
            self._loops, self._tuned = self._tuner.first_guess(self._open), None

    def finished(self) -> bool:
        return self._learned and not self._open

    def controller(self) -> Controller:
        """Return the first guess, unless tests choose: the search is kept for the end."""
        return self._refined() if self.tested else pid_controller(self.task, self._loops)

    def _refined(self) -> Controller:
        if self._tuner and self._tuned is None:
            self._tuned = self._tuner.refine(self._loops)
        return pid_controller(self.task, self._tuned or self._loops)

    def choose(self, episodes: Sequence[Episode]) -> Choice:
        if self._tuner is None or self._fitted != sum(map(len, episodes)):
            self._fit(episodes)
        controller = self._refined()
        if self._open:
            fault = self._fault()
            verdict = fault or "Its gains were tuned in a model of the plant."
            good = False if fault else self.task.has_goal_set or None  # no tolerance, no judgement
        else:
            good, verdict = None, "It has the task's own gains."
        return Choice(controller, len(episodes), f"{verdict}\n{describe(controller.task)}", good)

    def _fault(self) -> str | None:
        """Say why the tuned loops should not be relied on, as far as the model can tell."""
        if not (self._tuner and self._tuned):
            return (
                "No command moved a target's reading in the data. Record more or longer episodes."
            )
        if self._model_error > POOR_MODEL:
            return (
                "Its gains are a guess: the model forecasts hardly better than 'nothing changes'. "
                "Record more episodes, or lengthen the interval."
            )
        episodes = self._tuner.trial(self._tuned, exact=True)
        if any(episode.ending == Ending.FAILURE for episode in episodes):
            return (
                "In a model of the plant even the best gains cross a limit. A PID may not suit it."
            )
        for name, result in tracking(self.task, episodes, self._tuner.steps).items():
            if result.steady_error > (self.task.sensors[name].tolerance or np.inf):
                return (
                    f"In a model of the plant even the best gains leave '{name}' off by "
                    f"{result.steady_error:.3g}, more than its tolerance. A PID may not suit it."
                )
        return None

    def snapshot(self) -> Snapshot:
        loops = STORED.dump_json(self._loops).decode()
        return {"loops": np.array(loops), "fitted": np.array(self._fitted)}

    def restore(self, snapshot: Snapshot) -> None:
        self._loops, self._learned = STORED.validate_json(str(snapshot["loops"])), True
        self._fitted = int(snapshot.get("fitted", 0))
