"""Trains a regulator by the gradient of whole responses, on a family of plants.

Each response costs the logarithm of its error and of its travel. So a small step counts as much as
a large one, and a percent of error has a fixed price.
"""

from functools import partial

import numpy as np

from poise.arrays import Array, Mask
from poise.formula import Key, Sheet
from poise.formula.rollout import Rollout
from poise.learners.dyna.objective import Objective
from poise.learners.dyna.trial import near_goal
from poise.learners.dyna.upsets import COLUMNS, Upsets
from poise.model.loop import ClosedLoop
from poise.model.model import Model
from poise.model.uncertainty import Uncertainty, required, reserve
from poise.nets import MLP
from poise.nets.soap import Soap
from poise.nets.threads import pair
from poise.task import Ending

WATCHED: list[Key] = ["square error", "travel", "barrier", "pushing", "use", "ending"]
HALVES = slice(COLUMNS // 2), slice(COLUMNS // 2, None)  # one for each of two threads
ROUNDS, RATE = 120, 0.018  # of a pass
BEYOND = 1.3  # times the uncertainty, so that its edge is no edge of stability
CHANGED = 0.4  # what a changed plant counts for; more where little of the way to its edge is won
FAR_SIGHT, SHORT_SIGHT = 10.0, 0.4  # the largest derivative by a command that is followed back
LATE = 3.0  # what the last step's error counts for, beside the first one's
TRAVEL = 0.05  # halving the travel is worth so many halvings of the error
RESTING = 0.2  # the same for the travel in the last third, when all should be still
LEAST_ERROR = 0.05  # in tolerances: below this, less error is worth little
LEAST_TRAVEL, LEAST_RESTING = 5e-4, 1.5e-3  # the same, in spans a step
BANGING = 2.0  # the price of travel as such
NEARLY, OUTSIDE = 0.6, 1.0  # from so many tolerances on, an error counts so much more
WALLS, STEEP = 10.0, 200.0  # the prices of coming near a limit, and very near
PUSHING = 0.05  # that of asking for more than a command's range


def _assumed_noise(model: Model) -> dict[str, float]:
    """Trained on very clean readings, a controller would thrash on a rig, or at a higher gain."""
    spans = {name: float(np.ptp(model.span(name))) for name in model.dynamics.equations}
    sensors = model.task.sensors
    return {n: min(span / 750, (sensors[n].tolerance or span) / 30) for n, span in spans.items()}


class Regulation:
    """Improves a policy in place."""

    def __init__(self, objective: Objective, policy: MLP, rng: np.random.Generator) -> None:
        self.objective, self.model, self.task = objective, objective.model, objective.task
        self.policy, self.rng = policy, rng
        self.uncertainty = Uncertainty.of(self.task, self.model.dead_time)
        # What the task requires must hold on the plant, however wrong the model's margins are.
        self._beyond = np.r_[np.where(required(self.task), 1.1 / reserve(self.model), BEYOND), 1]
        delay = self.uncertainty.delay * self._beyond[2]
        self.loop = loop = ClosedLoop(
            self.model, objective.law, delay, self._write, _assumed_noise(self.model)
        )
        self._upsets = Upsets(loop, rng)
        self._settled: Mask = np.zeros(COLUMNS, bool)
        self._lost: Mask = np.zeros(COLUMNS, bool)
        self._near = near_goal(self.model)
        given = self._upsets.given
        members = range(loop.members)
        self._rollouts = [
            [loop.rollout(policy, WATCHED, k, given) for _ in HALVES] for k in members
        ]
        self._steps, self._usual_norm = Soap(policy), 0.0
        self._gradients = np.zeros((2, len(policy.weights)), np.float32)

    def _write(self, sheet: Sheet) -> None:
        sheet["square error"] = self.objective.square_error(sheet)
        sheet["travel"] = self.objective.travel(sheet, 2e-4)
        sheet["use"] = self.objective.use(sheet)
        sheet["barrier"] = self.objective.barrier(sheet, STEEP)
        sheet["pushing"] = self.objective.pushing(sheet, 1.0)

    def run(self, effort: float, reach: Array, pace: float, *, short_sighted: bool) -> float:
        """Make a pass, over such shares of the uncertainty. Return about its seconds.

        Where a loop chatters or sticks, a command's late effects are chaos and only mislead.
        """
        sight = SHORT_SIGHT if short_sighted else FAR_SIGHT
        steps = int(np.clip(self.task.episode_steps / 2, 40, 400)) + self.model.dead_time
        each = 1.7 * steps * COLUMNS * self.loop.work(self.policy)
        rounds = max(2, round(effort * np.clip(1.2 / each, ROUNDS / 3, ROUNDS)))
        within = self.uncertainty.share(reach * self._beyond)
        self._settled[self.rng.random(COLUMNS) >= 0.5] = False
        with pair() as together:
            for turn in range(rounds):
                series = self._upsets.next(self._settled, within, steps)
                rollouts = self._rollouts[turn % len(self._rollouts)]
                halves = (partial(self._respond, rollouts[k], k, series, sight) for k in (0, 1))
                self._settled[:] = self.rng.random(COLUMNS) < 0.5
                together(*halves)
                self._upsets.adapt(self._lost)
                self._step(RATE * pace * min(1, (turn + 1) / 8, 2.02 * (1 - turn / rounds)))
        return rounds * each

    @np.errstate(all="ignore")  # an unstable model runs away after a failure
    def _respond(self, rollout: Rollout, half: int, series: Array, sight: float) -> None:
        """Run half of the plants, and find their gradient."""
        columns = HALVES[half]
        board = self._upsets.board[:, columns].copy()
        trace = rollout.run(board, series[:, :, columns], taped=True)
        weights = np.where(self._upsets.changed, CHANGED / self._upsets.sizes.clip(0.25), 1)
        slopes = self._slopes(trace, weights[columns].astype(np.float32))
        self._gradients[half] = rollout.gradient(board, slopes, sight)
        self._upsets.board[:, columns] = board
        late = trace[-len(trace) // 4 :, 0].mean(axis=0)
        failed = np.any(trace[:, -1] == Ending.FAILURE, axis=0)
        self._settled[columns] = (self._settled[columns] | (late < 1)) & ~failed
        self._lost[columns] = failed | ~(late < self._near**2)

    def _step(self, rate: float) -> None:
        gradient = self._gradients.sum(axis=0)
        if 0 < (norm := float(np.linalg.norm(gradient))) < np.inf:
            usual = self._usual_norm or norm
            self._usual_norm = usual + 0.1 * (min(norm, 2 * usual) - usual)
            self._steps.step(gradient * min(1, 2 * usual / norm), rate)

    def _slopes(self, trace: Array, weights: Array) -> Array:
        """Return the derivatives of the plants' costs by their trace."""
        square, travel, barrier, _, use, ending = trace.transpose(1, 0, 2)
        time = np.linspace(0, 1, len(trace), dtype=np.float32)[:, None]
        even = np.full_like(travel, 1 / len(trace))
        even[1:] *= ~np.maximum.accumulate(ending == Ending.FAILURE)[:-1]

        def of_log(values: Array, shares: Array, least: float) -> Array:
            return np.asarray(shares * (weights / ((values * shares).sum(axis=0) + least)))

        error, slopes = np.sqrt(square + 0.03**2), np.zeros_like(trace)
        late = even * (1 + (LATE - 1) * time) * (2 / (1 + LATE))
        outside = (error - NEARLY).clip(0, 1)
        slopes[:, 4] = of_log(error + OUTSIDE * outside + use, late, LEAST_ERROR)
        slopes[:, 0] = slopes[:, 4] * (1 + OUTSIDE * (outside % 1 > 0)) / (2 * error)
        slopes[:, 1] = TRAVEL * of_log(travel, even, LEAST_TRAVEL) + BANGING * even * weights
        slopes[:, 1] += RESTING * of_log(travel, 3 * even * (time > 2 / 3), LEAST_RESTING)
        slopes[:, 1] *= self.objective.move_cost
        slopes[:, 2] = of_log(barrier, even, 1 / WALLS)
        slopes[:, 3] = PUSHING * even
        return slopes
