"""Fitted policy iteration in the model: roll out, fit the values, improve the policy."""

import numpy as np

from poise.arrays import Array
from poise.learners.dyna.dream import Dream, Rollout
from poise.nets import MLP, Adam
from poise.learners.dyna.tune import T

TRACE = T("lam", 0.85)  # the lambda of the lambda-returns


class Iteration:
    """Trains a value net and a policy net, in place."""

    def __init__(self, dream: Dream, value: MLP, policy: MLP) -> None:
        self.dream, self.value, self.policy, self.rng = dream, value, policy, dream.rng
        self.discount = dream.objective.discount
        self._value_steps = Adam(value, decay=T("vd", 0.0))
        self._choice_steps = Adam(policy, decay=T("pd", 0.01))
        self._command_steps = Adam(policy, decay=T("cd", 0.0))

    def run(self, rounds: int, pace: float = 1.0, grow=False) -> None:
        """Iterate with learning rates that fall from `pace` times the usual ones to almost 0."""
        dream, law = self.dream, self.dream.law
        if law.continuous:
            rounds, count, steps = (
                rounds * T("cr", 4),
                T("cn", 128),
                T("ch", 16) + dream.model.dead_time,
            )
        else:
            count, steps = T("n", 512), T("T", 16)
        board = dream.fresh(count)
        self.grow = grow
        for turn in range(rounds):
            share = pace * min(1.0, 2.02 - 2 * (turn + 1) / rounds, (turn + 1) / 4)
            self._value_steps.rate = T("vr", 5e-3) * max(share, 0.1)
            self._choice_steps.rate = T("pr", 5e-3) * share
            self._command_steps.rate = T("ar", 5e-3) * share
            far = 1 / (1 - dream.objective.discount)
            self.discount = 1 - 1 / (
                far * min(1, T("h0", 0.2) * (1 / T("h0", 0.2)) ** (turn / rounds / 0.8))
                if self.grow
                else far
            )
            trail: list[Array] = []
            rollout = dream.roll(board, self.policy, steps, trail=trail)
            self._fit_values(rollout)
            if law.choices:
                self._improve_choices(trail[::2], rollout.alive)
            if law.continuous:
                self._improve_commands(trail, rollout)
            if T("dbg", 0) and turn % T("dbg", 0) == 0:
                print(
                    turn,
                    "goal",
                    board[dream.cells["in_goal"]].mean().round(3),
                    "alive",
                    rollout.alive[-1].mean().round(2),
                    "V",
                    np.quantile(self.value.forward(rollout.inputs[0]), [0.01, 0.1, 0.5, 0.9]).round(
                        3
                    ),
                    rollout.cost.mean(),
                    getattr(self, "dbg", ""),
                )
            dream.renew(board, rollout, T("renew", 0.4))

    def _fit_values(self, rollout: Rollout) -> None:
        steps, count = rollout.cost.shape
        states = rollout.inputs.transpose(1, 0, 2).reshape(-1, (steps + 1) * count)
        values = self.value.forward(states).reshape(steps + 1, count)
        returns = self._returns(rollout, values, TRACE).clip(0, 1).reshape(1, -1)
        kept = np.flatnonzero(rollout.alive[:-1] > 0.3)
        x, y = states.take(kept, axis=1), returns.take(kept, axis=1)
        self._value_steps.train(
            x,
            y,
            self.rng,
            epochs=T("ve", 1 if self.dream.law.continuous else 2),
            batch=T("vb", 128),
            loss="cross-entropy",
        )

    def _returns(self, rollout: Rollout, values: Array, trace: float) -> Array:
        """Return each state's lambda-return; `values` has a line for each state."""
        now = (1 - self.discount) * rollout.cost + self.discount * rollout.final
        onward = self.discount * (1 - rollout.stop)
        later = values[-1]
        for step in reversed(range(len(now))):
            later = now[step] = now[step] + onward[step] * (
                trace * later + (1 - trace) * values[step + 1]
            )
        return now

    def _improve_choices(self, boards: list[Array], alive: Array) -> None:
        """Try every action until it has had its effect, and fit the policy to the best."""
        dream, actions = self.dream, len(self.dream.law.actions)
        depth = dream.model.dead_time + T("depth", 2)
        wanted = max(
            64, T("branch", 18_000) // (actions * depth) // (3 if dream.law.continuous else 1)
        )
        kept = self.rng.permutation(np.flatnonzero(alive[:-1] > 0.5))[:wanted]
        states = np.hstack(boards).take(kept, axis=1)
        board = np.tile(states, actions)
        board[dream.outputs][:actions] = -np.repeat(
            np.eye(actions, dtype=np.float32), len(kept), axis=1
        )
        rollout = dream.roll(board, self.policy, depth, forced=1)
        values = np.broadcast_to(
            self.value.forward(rollout.inputs[-1]), (depth + 1, board.shape[1])
        )
        costs = self._returns(rollout, values, 1.0)[0].reshape(actions, -1)

        regret = costs - costs.min(axis=0)
        stake = regret.mean(axis=0)
        usual = np.median(stake) + 0.05 * stake.mean() + 1e-12
        odds = np.exp(-regret / (T("t0", 0.1) * usual + T("t1", 0.2) * stake))
        weights = np.minimum(stake / usual + 0.01, T("wmax", 10)) ** T("wp", 0.75)
        self.dbg = np.quantile(stake, [0.1, 0.5, 0.9, 0.99]).round(4)
        x, best = states[dream.inputs], odds / odds.sum(axis=0)
        # The policy's outputs are costs, and so the negatives of a softmax's logits.
        if dream.law.continuous:
            logits = -self.policy.forward(x)[:actions]
            chances = np.exp(logits - logits.max(axis=0))
            slope = np.zeros((dream.law.output_count, len(kept)), np.float32)
            slope[:actions] = weights * (best - chances / chances.sum(axis=0))
            gradient = np.zeros_like(self.policy.weights)
            self.policy.backward(x, slope, gradient)
            self._choice_steps.step(gradient)
            return
        last = self.policy.layers()[-1]
        for part in last:
            part *= -1
        self._choice_steps.train(
            x,
            best,
            self.rng,
            epochs=T("pe", 2),
            batch=T("pb", 128),
            weights=weights,
            loss="softmax",
        )
        for part in last:
            part *= -1

    def _improve_commands(self, trail: list[Array], rollout: Rollout) -> None:
        """Follow the gradient of the rollout's costs and last value, back through the model."""
        dream, steps = self.dream, len(rollout.cost)
        weight = rollout.alive * self.discount ** np.arange(steps + 1, dtype=np.float32)[:, None]
        slope, gradient = np.zeros_like(trail[-1]), np.zeros_like(self.policy.weights)
        slope[dream.inputs] = self.value.backward(
            rollout.inputs[-1], weight[-1:] / (1 - self.discount)
        )
        commands = slice(dream.outputs.stop - len(dream.law.continuous), dream.outputs.stop)
        for step in reversed(range(steps)):
            slope[dream.cells["cost"]] = weight[step]
            board = dream.stepper.step_back(slope, dream.member, trail)
            size = np.abs(slope[commands]).max(axis=0)
            usual = size.mean() + 1e-20
            slope *= np.minimum(1, T("cclip", 10) * usual / (size + 1e-20))
            outputs = board[commands]
            slope[commands] += T("sat", 0.03) * usual * (outputs - outputs.clip(-3, 3))
            slope[dream.inputs] += self.policy.backward(
                board[dream.inputs], slope[dream.outputs], gradient
            )
            slope[dream.outputs] = 0
        norm = float(np.linalg.norm(gradient))
        self.dbg = norm, np.abs(outputs).mean()
        if np.isfinite(norm) and norm > 0:
            self._command_steps.step(gradient / norm)
