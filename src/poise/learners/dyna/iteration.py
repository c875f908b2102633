"""Fitted policy iteration in the model: roll out, fit the values, improve the policy."""

import numpy as np

from poise.arrays import Array
from poise.learners.dyna.dream import Dream, Rollout
from poise.nets import MLP, Adam

# Found by experiment on the plants of docs/results/dyna.md, on other seeds than those reported.
RATE = 5e-3
BATCH = 128
TRACE = 0.85  # the lambda of the lambda-returns
STEPS = 16  # of a rollout
COLUMNS = 512  # of a round; with continuous commands a round is several smaller ones
BRANCHED_STEPS = 18_000  # spent in a round on trying every action
RENEWED = 0.4  # the share of the rollouts that start over after a round
FIRST_HORIZON = 0.2  # of the full one, for fresh nets
# A saturated command no longer responds, which traps the policy. So an output beyond a size is
# pulled back with a strength: firmly while a way to the goal is sought, and then just a little.
SEEKING, REFINING = (1.5, 0.3), (3.0, 0.03)
GENTLE = 0.4  # of the usual rates


class Iteration:
    """Trains a value net and a policy net, in place."""

    def __init__(self, dream: Dream, value: MLP, policy: MLP) -> None:
        self.dream, self.value, self.policy, self.rng = dream, value, policy, dream.rng
        self.discount = dream.objective.discount
        self._value_steps = Adam(value)
        self._choice_steps = Adam(policy, decay=0.01)
        self._command_steps = Adam(policy)

    def run(self, rounds: int, *, fresh: bool = False, gently: bool = False) -> None:
        """Iterate with learning rates that fall to almost 0.

        For `fresh` nets that choose among levels the horizon starts short, so that holding the
        goal is learned first. A policy that works is changed `gently`, so that it stays good.
        """
        dream, law = self.dream, self.dream.law
        count, steps = COLUMNS, STEPS
        if law.continuous:
            rounds, count, steps = 4 * rounds, count // 4, steps + dream.model.dead_time
        board, pace = dream.fresh(count), GENTLE if gently else 1.0
        fresh = fresh and not law.continuous
        for turn in range(rounds):
            share = pace * min(1.0, 2.02 - 2 * (turn + 1) / rounds, (turn + 1) / 4)
            self._value_steps.rate = RATE * max(share, 0.1)
            self._choice_steps.rate = self._command_steps.rate = RATE * share
            horizon = FIRST_HORIZON ** max(0, 1 - 1.25 * turn / rounds) if fresh else 1
            self.discount = max(0.5, 1 - (1 - dream.objective.discount) / horizon)

            trail: list[Array] = []
            rollout = dream.roll(board, self.policy, steps, trail=trail)
            self._fit_values(rollout)
            if law.choices:
                self._improve_choices(trail[::2], rollout)
            if law.continuous:
                self._improve_commands(trail, rollout, *(REFINING if gently else SEEKING))
            dream.renew(board, rollout, RENEWED)

    def _fit_values(self, rollout: Rollout) -> None:
        steps, count = rollout.cost.shape
        states = rollout.inputs.transpose(1, 0, 2).reshape(-1, (steps + 1) * count)
        values = self.value.forward(states).reshape(steps + 1, count)
        returns = rollout.returns(values, self.discount, TRACE).clip(0, 1).reshape(1, -1)
        kept = np.flatnonzero(rollout.alive[:-1] > 0.3)
        x, y = states.take(kept, axis=1), returns.take(kept, axis=1)
        epochs = 1 if self.dream.law.continuous else 2
        self._value_steps.train(x, y, self.rng, epochs=epochs, batch=BATCH, loss="cross-entropy")

    def _improve_choices(self, boards: list[Array], rollout: Rollout) -> None:
        """Try every action until it has had its effect, and fit the policy to the best."""
        dream, actions = self.dream, len(self.dream.law.actions)
        depth = dream.model.dead_time + 2
        wanted = max(64, BRANCHED_STEPS * rollout.cost.shape[1] // (COLUMNS * actions * depth))
        kept = self.rng.permutation(np.flatnonzero(rollout.alive[:-1] > 0.5))[:wanted]
        step, column = np.divmod(kept, rollout.cost.shape[1])
        states = np.hstack([seen.take(column[step == k], axis=1) for k, seen in enumerate(boards)])
        board = np.hstack([states] * actions)  # so every action meets the same noise
        board[dream.outputs][:actions] = -np.eye(actions).repeat(len(kept), axis=1)
        branches = dream.roll(board, self.policy, depth, forced=1)
        last = self.value.forward(branches.inputs[-1]).repeat(depth + 1, axis=0)
        costs = branches.returns(last, self.discount, 1.0)[0].reshape(actions, -1)

        # The gap between actions is far smaller than a value, so the policy learns their order.
        # A state counts for more, and its order is sharper, the more is at stake in it.
        regret = costs - costs.min(axis=0)
        stake = regret.mean(axis=0)
        usual = np.median(stake) + 0.05 * stake.mean() + 1e-12
        odds = np.exp(-regret / (0.1 * usual + 0.2 * stake))
        weights = np.sqrt(np.minimum(stake / usual + 0.01, 10))
        self._fit_choices(states[dream.inputs], odds / odds.sum(axis=0), weights)

    def _fit_choices(self, x: Array, chances: Array, weights: Array) -> None:
        """Fit by cross-entropy. The policy's outputs are costs: the negatives of the logits."""
        policy, actions = self.policy, len(chances)
        if self.dream.law.continuous:  # one step, as the outputs that share the net get
            costs = policy.forward(x)[:actions]
            odds = np.exp(costs.min(axis=0) - costs)
            slope = np.zeros((policy.sizes[-1], len(weights)), np.float32)
            slope[:actions] = weights * (chances - odds / odds.sum(axis=0))
            gradient = np.zeros_like(policy.weights)
            policy.backward(x, slope, gradient)
            self._choice_steps.step(gradient)
        else:
            last_layer = policy.weights[-(policy.sizes[-2] + 1) * actions :]
            last_layer *= -1
            self._choice_steps.train(
                x, chances, self.rng, epochs=2, batch=BATCH, weights=weights, loss="softmax"
            )
            last_layer *= -1

    def _improve_commands(
        self, trail: list[Array], rollout: Rollout, free: float, pull: float
    ) -> None:
        """Follow the gradient of the rollout's costs and last value, back through the model."""
        dream, policy, steps = self.dream, self.policy, len(rollout.cost)
        weight = rollout.alive * self.discount ** np.arange(steps + 1, dtype=np.float32)[:, None]
        slope, gradient = np.zeros_like(trail[-1]), np.zeros_like(policy.weights)
        ahead = np.asarray(weight[-1:] / (1 - self.discount), np.float32)
        slope[dream.inputs] = self.value.backward(rollout.inputs[-1], ahead)
        commands = slice(dream.outputs.stop - len(dream.law.continuous), dream.outputs.stop)
        for step in reversed(range(steps)):
            slope[dream.cells["cost"]] = weight[step]
            board = dream.stepper.step_back(slope, dream.member, trail)
            # An unstable rollout's gradient explodes, and must not drown out the others.
            size = np.abs(slope[commands]).max(axis=0) + 1e-20
            usual, outputs = size.mean(), board[commands]
            slope *= np.minimum(1, 10 * usual / size)
            slope[commands] += pull * usual * (outputs - outputs.clip(-free, free))
            through = policy.backward(board[dream.inputs], slope[dream.outputs], gradient)
            slope[dream.inputs] += through
            slope[dream.outputs] = 0
        norm = float(np.linalg.norm(gradient))
        if 0 < norm < np.inf:
            self._command_steps.step(gradient / norm)
