"""Fitted policy iteration in the model: roll out, fit the values, improve the policy.

It is NFQ's loop (Riedmiller) with imagined steps in place of recorded ones (Sutton's Dyna). The
values are fitted to lambda-returns. They also see what the controller cannot: the plant's true
rates, and how it differs from the model.
"""

from functools import partial

import numpy as np

from poise.arrays import Array
from poise.control.law import Law
from poise.formula import Key, Sheet
from poise.formula.rollout import Rollout
from poise.learners.dyna.choosing import Choosing
from poise.learners.dyna.objective import JUDGED, Objective, returns
from poise.learners.dyna.pool import Pool
from poise.model.loop import ClosedLoop
from poise.model.model import Model
from poise.model.uncertainty import Uncertainty
from poise.nets import MLP, Adam
from poise.nets.soap import Soap
from poise.nets.threads import pair

ROUNDS, COLUMNS, STEPS = 50, 512, 17  # of a pass. Ranges take four times as many, each narrower
LAMBDA = 0.85
FIRST_HORIZON = 0.2  # of the whole one: new values first learn to look a short way ahead
VALUE_WIDTH, VALUE_RATE = 32, 5e-3
COMMAND_RATE = 7e-3
BRANCHES = 24_000  # steps a round, in which every action is tried from the same states
BRANCH_STEPS = 4  # after the dead time


class Iteration:
    """Improves a policy and its values in place."""

    def __init__(
        self, objective: Objective, policy: MLP, value: MLP | None, rng: np.random.Generator
    ) -> None:
        self.objective, self.policy, self.rng = objective, policy, rng
        self.model, self.law, task = objective.model, objective.law, objective.task
        self.uncertainty = Uncertainty.of(task, self.model.dead_time)
        self._seen: list[Key] = [("input", i * self.law.copies) for i in range(policy.sizes[0])]
        delay = self.uncertainty.delay if objective.holding else 0
        self.loop = loop = ClosedLoop(self.model, self.law, delay, self._write)
        self.pool, self._new = Pool(loop, rng), value is None
        if value is None:
            value = MLP((len(self._seen), VALUE_WIDTH, VALUE_WIDTH, 1), seed=rng, spread=None)
            value.layers()[-1][0][:] /= 10
        self.value, self._discount = value, objective.discount
        members = range(loop.members)
        self._rollouts = [loop.rollout(policy, JUDGED + self._seen, k) for k in members]
        self._values, self._commands = Adam(value), Soap(policy)
        self._choosing = Choosing(loop, policy, value, self._seen, rng.spawn(1)[0])

    def _write(self, sheet: Sheet) -> None:
        self.objective.write(sheet)
        task, hidden = self.model.task, [sheet["delay"]]
        for name in task.actuators:
            hidden += [2 * (sheet["gain", name] - 1), 10 * sheet["load", name]]
        hidden += [sheet["change", name, 0] * _has_rate(self.model, name) for name in task.sensors]
        for index, value in enumerate(hidden):
            sheet["hidden", index] = value
            self._seen.append(("hidden", index))

    def run(self, effort: float, reach: Array, pace: float) -> float:
        """Make a pass, over such shares of the uncertainty. Return about its seconds."""
        law, within = self.law, self.uncertainty.share(reach)
        rounds, count, steps = max(2, round(ROUNDS * effort)), COLUMNS, STEPS
        if law.continuous:
            rounds, count, steps = 4 * rounds, count // 4, steps + self.model.dead_time
        depth = self.model.dead_time + BRANCH_STEPS + int(np.ceil(within.delay))
        self.pool.change_plants(within)
        self._board, self._visited = self.pool.draw(count), self.pool.draw(count)
        budget = BRANCHES * count // COLUMNS
        with pair() as together:  # neither of two tasks changes what the other reads
            for turn in range(rounds):
                share = pace * min(1.0, 2.02 - 2 * (turn + 1) / rounds, (turn + 1) / 4)
                if self._new and not law.continuous:
                    horizon = FIRST_HORIZON ** max(0, 1 - 1.25 * turn / rounds)
                    self._discount = max(0.5, 1 - (1 - self.objective.discount) / horizon)
                rollout = self._rollouts[turn % len(self._rollouts)]
                trying = partial(
                    self._choosing.branch, self._visited, budget, depth, self._discount
                )
                together(partial(self._roll_out, rollout, steps), trying if law.choices else None)
                slopes = self._slopes() if law.continuous else None
                improving = partial(self._improve, rollout, slopes, share)
                together(improving, partial(self._fit_values, share))
                self.pool.renew(self._board, self._alive[-1])
        self._new = False
        return effort * (
            0.1 + 0.33e6 * self.loop.work(self.policy) * (1 + 2 * bool(law.continuous))
        )

    def _roll_out(self, rollout: Rollout, steps: int) -> None:
        """Keep the trace, how likely each plant is to go on, and some states on the way."""
        board, ranges = self._board, bool(self.law.continuous)
        noise = self.loop.noise(steps, self.rng, board.shape[1])
        parts, visited, alive = [], [], np.ones((1, board.shape[1]), np.float32)
        for lines in np.array_split(noise, 1 if ranges else 4):
            visited.append(board.compress(alive[-1] > 0.5, axis=1))
            parts.append(rollout.run(board, lines, taped=ranges))
            alive = np.vstack([alive, alive[-1] * (1 - parts[-1][:, 1]).cumprod(axis=0)])
        self._trace, self._alive, self._visited = (
            np.concatenate(parts),
            alive[1:],
            np.hstack(visited),
        )

    def _worth(self, trace: Array) -> tuple[Array, Array]:
        """Return what the values see after each step, as columns, and the values."""
        states = trace[:, len(JUDGED) :].transpose(1, 0, 2).reshape(self.value.sizes[0], -1)
        return states, self.value.forward(states).reshape(len(trace), -1)

    def _fit_values(self, share: float) -> None:
        trace, (states, values) = self._trace, self._worth(self._trace)
        targets = returns(trace[1:], values[1:], self._discount, LAMBDA).clip(0, 1).reshape(1, -1)
        if len(kept := np.flatnonzero(self._alive[:-1] > 0.3)):
            x, y = states.take(kept, axis=1), targets.take(kept, axis=1)
            self._values.rate = VALUE_RATE * max(share, 0.1)
            self._values.train(x, y, self.rng, epochs=1, batch=128, loss="cross-entropy")

    def _slopes(self) -> Array:
        """Return the derivatives by the trace of its costs, and of the values at its end."""
        trace, alive = self._trace, self._alive
        weight = np.vstack([np.ones_like(alive[0]), alive])
        weight *= self._discount ** np.arange(len(weight), dtype=np.float32)[:, None]
        slopes = np.zeros_like(trace)
        slopes[:, 0], slopes[:, 3] = weight[:-1], 0.05 * weight[:-1]
        if self.model.endings:  # it may be worth ending sooner or later
            slopes[:, 2] = weight[:-1] * self._discount / (1 - self._discount)
            slopes[:, 1] = -slopes[:, 2] * self._worth(trace)[1]
        ends, last = trace[-1, len(JUDGED) :], weight[-1:] / (1 - self._discount)
        slopes[-1, len(JUDGED) :] = self.value.backward(ends, last.astype(np.float32))
        return slopes

    def _improve(self, rollout: Rollout, slopes: Array | None, share: float) -> None:
        if slopes is not None:
            gradient = rollout.gradient(self._board, slopes, 30)
            if 0 < (norm := float(np.linalg.norm(gradient))) < np.inf:
                self._commands.step(gradient / norm, COMMAND_RATE * share)
        if self.law.choices:
            self._choosing.improve(share)


def _has_rate(model: Model, name: str) -> bool:
    return name in model.dynamics.equations and not model.task.rewarded


def on_features(value: MLP, law: Law, model: Model) -> MLP:
    """Return the values of the plant as it is, from the controller's inputs alone."""
    task, shares = law.task, np.eye(value.sizes[0], law.input_count)
    for row, name in enumerate(task.sensors, value.sizes[0] - len(task.sensors)):
        unit = model.dynamics.units[name]
        for column, feature in enumerate(law.features):
            if feature.key == ("rate", name, 1) and _has_rate(model, name):
                shares[row, column] = feature.scale * task.interval / (unit.pace * unit.scale)
    return value.behind(shares)
