"""The controller and the model on one board: where the artificial transitions come from."""

from dataclasses import dataclass

import numpy as np

from poise.arrays import Array
from poise.control.law import Law, actuate, present, sense
from poise.formula import Cells, Sheet
from poise.learners.dyna.objective import Objective
from poise.learners.model.data import Steps
from poise.learners.model.dynamics import Stepper
from poise.nets import MLP
from poise.task.schedule import draw_targets
from poise.learners.dyna.tune import T

POOL = 8192  # starts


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
        return np.cumprod(np.vstack([np.ones_like(self.stop[0]), 1 - self.stop]), axis=0)


class Dream:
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
        self.gains = cells.block(("gain", name) for name in task.actuators)
        self.loads = cells.block(("load", name) for name in task.actuators)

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
        policy: MLP,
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
            if step >= forced:
                policy.forward(inputs[step], board[self.outputs])
            self.stepper.step(board, self.member, trail, noisy=T("noisy", 1))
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

    def _retarget(self, board: Array, columns: np.ndarray) -> None:
        """Move targets by steps of all sizes."""
        rng, old = self.rng, board[self.targets, columns]
        size = 10 ** rng.uniform(-1.5, 0.75, len(columns)).clip(max=0)
        board[self.targets, columns] = old + size * (
            draw_targets(self.task, rng, len(columns)) - old
        )
        self._present.run(board)

    def _starts(self, steps: Steps) -> Array:
        """Draw starts from the data; move some to the goal, and some across the working range."""
        rng, cells, task = self.rng, self.cells, self.task
        columns = rng.choice(np.flatnonzero(steps.reliable), POOL)
        firsts = np.flatnonzero(steps.reliable & (steps.age == 0))
        kind = rng.choice(
            4, POOL, p=T("mix", [0.2, 0.15, 0.35, 0.3])
        )  # data, first, goal, anywhere
        if len(firsts):
            columns[kind == 1] = rng.choice(firsts, np.sum(kind == 1))
        board = steps.board(cells, columns)
        self.stepper.shuffle_noise(board, rng)
        board[self.targets] = draw_targets(task, rng, POOL)
        calm = np.where(
            kind == 2,
            T("calm", 0.3) * rng.random(POOL) ** 2,
            np.where(kind == 3, 1.3 * rng.random(POOL), 1),
        )
        for key, row in cells.items():
            if isinstance(key, tuple) and key[0] in ("rate", "past_rate") and task.controlled:
                board[row] *= calm
            elif isinstance(key, tuple) and key[0] == "command" and task.controlled and T("cc", 1):
                board[row, (kind == 2) & (columns % 2 == 0)] = task.actuators[key[1]].rest
        for (name, sensor), span in zip(task.sensors.items(), self.objective.spans, strict=True):
            if sensor.targets:
                reading, unit = board[cells["reading", name]], sensor.tolerance or np.ptp(span) / 20
                near = board[cells["target", name]] + unit * rng.normal(size=POOL) * rng.random(
                    POOL
                )
                reading[kind == 2] = near.clip(*span)[kind == 2]
                reading[kind == 3] = rng.uniform(*span, np.sum(kind == 3))
                copies = [
                    ("last", name),
                    *(
                        ("seen", a)
                        for a, v in task.actuators.items()
                        if v.baseline and v.baseline.sensor == name
                    ),
                ]
                for key in cells.keys() & copies:
                    board[cells[key]] = reading
        shape = len(task.actuators), POOL
        aimed = any(not sensor.period for sensor in task.controlled.values())
        tracking = np.array([[aimed and bool(a.range)] for a in task.actuators.values()])
        board[cells["hush"]] = T("hush", 1) * rng.random(POOL) * (not self.law.continuous)
        off = rng.uniform(-1, 1, (2, *shape)) * (
            rng.random(POOL) < 0.25 if self.law.continuous else 1
        )
        board[self.gains], board[self.loads] = T("gain", 0.05) * off[0], 0.05 * off[1] * tracking
        self._present.run(board)

        # A held random command takes a third of them to where the data have not been.
        some = np.flatnonzero((kind % 3 == 0) & (rng.random(POOL) < T("burst", 0.5)))
        for length, part in zip((2, 5, 12), np.array_split(some, 3), strict=True):
            pushed = board.take(part, axis=1)
            pushed[self.outputs] = 2 * rng.normal(size=(self.law.output_count, len(part)))
            alive = self.roll(pushed, None, length, forced=length).alive[-1] > 0.5
            board[:, part[alive]] = pushed[:, alive]
        return board
