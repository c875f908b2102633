"""The controller and the model on one board: where the artificial transitions come from."""

from dataclasses import dataclass

import numpy as np

from poise.arrays import Array, Indices
from poise.control.law import Law, actuate, present, sense
from poise.formula import Cells, Sheet
from poise.learners.dyna.objective import Objective
from poise.learners.dyna.starts import ANYWHERE, AS_SEEN, draw_boards
from poise.learners.model.data import Steps
from poise.learners.model.dynamics import Stepper
from poise.nets import MLP
from poise.task.schedule import draw_targets

POOL = 8192  # starts
PUSHES = (2, 5, 12)  # steps


@dataclass
class Rollout:
    """Arrays with a line for each step. `inputs` has one more, for the state after the last."""

    inputs: Array  # (steps + 1, features, columns)
    cost: Array
    stop: Array  # the chance that the step ended the episode
    final: Array  # that chance times the value of the ending

    @property
    def alive(self) -> Array:
        """The chance of getting to each state."""
        chances: Array = np.vstack([np.ones_like(self.stop[0]), 1 - self.stop])
        return chances.cumprod(axis=0)

    def returns(self, values: Array, discount: float, trace: float) -> Array:
        """Return each state's lambda-return, given the `values` of all the states."""
        now = (1 - discount) * self.cost + discount * self.final
        onward, later = discount * (1 - self.stop), values[-1]
        for step in reversed(range(len(now))):
            now[step] += onward[step] * (trace * later + (1 - trace) * values[step + 1])
            later = now[step]
        return now


class Dream:
    """`member` is the net of the model's ensemble that is in use; they take turns."""

    def __init__(
        self, law: Law, objective: Objective, steps: Steps, rng: np.random.Generator
    ) -> None:
        self.law, self.objective, self.rng = law, objective, rng
        self.task, self.model = task, model = law.task, objective.model
        self.cells = cells = Cells()
        self.readings = cells.block(("reading", name) for name in task.sensors)
        self.targets = cells.block(("target", name) for name in task.sensors)
        self.inputs = cells.block(("input", index) for index in range(law.input_count))
        self.outputs = cells.block(("output", index) for index in range(law.output_count))

        def command(sheet: Sheet) -> None:
            for name in task.actuators:
                sheet["previous", name] = sheet["command", name]
            actuate(sheet, law)

        def observe(sheet: Sheet) -> None:
            sense(sheet, law, model.dynamics.features)
            objective.write(sheet)

        self.stepper = Stepper(model.dynamics, cells, command, observe)
        sheet = Sheet(cells)
        present(sheet, law)
        self._present = sheet.compile()
        self.member = 0
        self._pool = self._starts(steps)

    def roll(
        self,
        board: Array,
        policy: MLP | None,
        steps: int,
        *,
        forced: int = 0,
        trail: list[Array] | None = None,
    ) -> Rollout:
        """Follow the policy, after `forced` steps with the outputs that are on the board."""
        count, cells, endings = board.shape[1], self.cells, self.model.endings
        inputs = np.empty((steps + 1, self.law.input_count, count), np.float32)
        cost, stop, final = np.empty((3, steps, count), np.float32)
        for step in range(steps):
            inputs[step] = board[self.inputs]
            if policy and step >= forced:
                policy.forward(inputs[step], board[self.outputs])
            self.stepper.step(board, self.member, trail)
            cost[step], stop[step] = board[cells["cost"]], board[cells["stop"]]
            final[step] = board[cells["final"]]
            if endings:
                chances = endings.chances(board[self.readings])
                chances *= (1 - stop[step]) / np.maximum(chances.sum(axis=0), 1)
                extra = self.objective.share(endings.costs)[:, None] - cost[step]
                cost[step] += (chances * extra).sum(axis=0)
                stop[step] += chances.sum(axis=0)
                final[step] += chances.sum(axis=0) * self.objective.share(0.0)
        inputs[steps] = board[self.inputs]
        return Rollout(inputs, cost, stop, final)

    def fresh(self, count: int) -> Array:
        return self._pool.take(self.rng.integers(POOL, size=count), axis=1)

    def renew(self, board: Array, rollout: Rollout, share: float) -> None:
        """Start over where an episode ended and in a share of the rest; move some targets."""
        rng, count = self.rng, board.shape[1]
        over = (rollout.alive[-1] < 0.5) | (rng.random(count) < share)
        board[:, over] = self.fresh(int(over.sum()))
        self._retarget(board, np.flatnonzero(~over & (rng.random(count) < share)))
        self.member += 1

    def _retarget(self, board: Array, columns: Indices) -> None:
        """Move targets by steps of all sizes."""
        rng, old = self.rng, board[self.targets, columns]
        size = 10 ** rng.uniform(-1.5, 0.75, len(columns)).clip(max=0)
        board[self.targets, columns] = old + size * (
            draw_targets(self.task, rng, len(columns)) - old
        )
        self._present.run(board)

    def _starts(self, steps: Steps) -> Array:
        rng = self.rng
        board, kind = draw_boards(steps, self.cells, self.objective.spans, POOL, rng)
        self.stepper.shuffle_noise(board, rng, hush=not self.law.continuous)
        self._present.run(board)
        # A held random command takes some of them to where the data have not been.
        some = np.flatnonzero(np.isin(kind, (AS_SEEN, ANYWHERE)) & (rng.random(POOL) < 0.5))
        for length, part in zip(PUSHES, np.array_split(some, len(PUSHES)), strict=True):
            pushed = board.take(part, axis=1)
            pushed[self.outputs] = 2 * rng.normal(size=(self.law.output_count, len(part)))
            alive = self.roll(pushed, None, length).alive[-1] > 0.5
            board[:, part[alive]] = pushed[:, alive]
        return board
