"""Tries controllers in the model, which costs no plant time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poise.control.controller import Controller
from poise.control.episode import Episode, judge_steps
from poise.control.law import Trim
from poise.control.loop import run_test
from poise.control.scores import Score, score
from poise.learners.dyna.design import working_range
from poise.learners.model import Model, ModelPlant
from poise.learners.model.data import Steps, thin
from poise.task import Ending, Task
from poise.task.schedule import plan_targets

LONGEST = 1000  # steps of a trial
TRIM_STEPS = (12, 24, 48, 96, 192)
HARMLESS = 1.03  # times the integrated error without a trim


@dataclass(frozen=True)
class Trial:
    score: Score
    loss: float  # about the share of the time outside the goal, or of the worst cost; 0 is ideal
    dearest: float  # nine starts in ten cost no more than this


class Trials:
    """Every controller meets the same starts, noise and gain errors."""

    def __init__(self, task: Task, model: Model, episodes: Sequence[Episode], seed: int) -> None:
        self.task, self.model, self.episodes, self.seed = task, model, episodes, seed
        self.steps = min(task.episode_steps * (2 if task.has_goal_set else 1), LONGEST)
        self._plant = ModelPlant(model, episodes, gain=0.05, hush=True)

    def run(self, controller: Controller, starts: int) -> Trial:
        """Share the starts among the nets of the model's ensemble."""
        task, members = self.task, max(1, len(self.model.dynamics.nets))
        played = []
        for member in range(members):
            self._plant.member, seed = member, self.seed + member
            played += run_test(
                task, self._plant, controller, starts=starts // members, steps=self.steps, seed=seed
            )
        result = score(task, played, self.steps)
        loss = result.limit_hits / result.starts
        if result.successes is not None and result.seconds_outside is not None:
            loss += 0.3 * (1 - result.successes / result.starts)
        if task.cost_kind == "time" and not task.cost_function:
            loss += (result.seconds_outside or 0) / (self.steps * task.interval)
        else:
            low, high = self.model.costs
            loss += result.mean_cost / (self.steps * (high - low or abs(high) or 1))
        costs = judge_steps(task, played).cost
        firsts = np.cumsum([0, *map(len, played[:-1])])
        return Trial(result, loss, float(np.quantile(np.add.reduceat(costs, firsts), 0.9)))

    def trimmed(self, controller: Controller) -> Controller:
        """Add the fastest integral action that does no harm, also with the gain off."""
        task, law = self.task, controller.law
        spans = working_range(Steps(task, thin(self.episodes), []))
        held = {
            name: (sensor.tolerance, float(np.ptp(span)))
            for (name, sensor), span in zip(task.sensors.items(), spans, strict=True)
            if sensor.tolerance and not sensor.period
        }
        if not (held and law.continuous) or task.goal == "terminal":
            return controller
        plant = ModelPlant(self.model, self.episodes, 0, gain=0.2)
        allowed = HARMLESS * self._integrated_error(plant, controller)
        for steps in TRIM_STEPS:
            trims = {
                name: Trim(steps=steps, slack=tolerance / 4, band=2 * tolerance, limit=span / 3)
                for name, (tolerance, span) in held.items()
            }
            option = Controller(law.model_copy(update={"trims": trims}), controller.head)
            if self._integrated_error(plant, option) <= allowed:
                return option
        return controller

    def _integrated_error(self, plant: ModelPlant, controller: Controller) -> float:
        task, steps, starts = self.task, self.steps, 64
        targets = plan_targets(task, np.random.default_rng(self.seed), starts, steps, 0, draws=2)
        played = run_test(
            task, plant, controller, starts=starts, steps=steps, seed=self.seed, targets=targets
        )
        units = np.array([sensor.tolerance or np.inf for sensor in task.sensors.values()])
        # The logarithm keeps an unreachable target from drowning out the small offsets.
        errors = [np.log1p(np.abs(task.changes(e.targets, e.readings[1:])) / units) for e in played]
        return float(np.mean([e.sum() + (steps - len(e)) * e.max() for e in errors]))


def went_well(task: Task, episode: Episode, trial: Trial) -> bool:
    """Whether a real episode bore out its controller: it settled, or cost what was foreseen."""
    if episode.ending in (Ending.FAILURE, Ending.GOAL):
        return episode.ending == Ending.GOAL
    frame = judge_steps(task, [episode])
    if not task.has_goal_set:
        return bool(frame.cost.sum() <= trial.dearest + 0.2 * abs(trial.dearest))
    moves = np.flatnonzero(np.diff(episode.targets, axis=0).any(axis=1)) + 1
    return any(
        part[-(len(part) // 4 + 1) :].mean() >= 0.9 for part in np.split(frame.in_goal, moves)
    )
