"""Tries a controller in a model, as it is and changed. That costs no plant time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poise.arrays import Array, Mask
from poise.assess.protocol import steps_of_test
from poise.control.episode import Episode
from poise.control.heads import Head
from poise.control.law import Law
from poise.control.scores import Score, score
from poise.formula import Key, Sheet
from poise.model.loop import ClosedLoop
from poise.model.model import Model
from poise.model.starts import Starts
from poise.model.uncertainty import EDGES, Uncertainty
from poise.task import Ending, Task
from poise.task.schedule import draw_targets

LONGEST = 2000  # steps of a start
SHARES = np.array([0.25, 0.5, 0.75, 1.0])  # of the uncertainty, which are tried
ROUGHNESS = np.array([0.4, 0.55, 0.75, 1.0, 1.3, 1.7])
EACH = 16  # starts, for each of those
CHATTER = 0.04  # of a command's span in a step
STEADY = 0.8  # of the starts that are steady on the unchanged plant


@dataclass(frozen=True)
class Trace:
    """What plants did in the model. Arrays are (steps, plants), with signals between those."""

    first: Array  # the readings before the first step
    readings: Array
    commands: Array
    targets: Array
    errors: Array  # the largest true error, in tolerances
    endings: Array
    costs: Array

    @property
    def failed(self) -> Mask:
        return np.asarray(np.any(self.endings == Ending.FAILURE, axis=0))

    def late_error(self) -> Array:
        """Return the mean over the last quarter. It is 0 after a terminal goal, and else after a
        limit infinite."""
        late = self.errors[-(len(self.errors) // 4 + 1) :].mean(axis=0)
        ending = self.endings[(self.endings > 0).argmax(axis=0), np.arange(len(late))]
        return np.select([ending == Ending.GOAL, ending == Ending.FAILURE], [0, np.inf], late)


class Bench:
    """Every head that it is given meets the same plants, starts and noise."""

    def __init__(self, model: Model, law: Law, seed: int = 0, delay: float | None = None) -> None:
        self.model, self.law, self.task, self.seed = model, law, model.task, seed
        self.uncertainty = Uncertainty.of(self.task, model.dead_time)
        longest = self.uncertainty.delay if delay is None else delay
        self.loop = ClosedLoop(model, law, longest, self._measure)
        self.steps = min(steps_of_test(self.task), LONGEST)

    def _measure(self, sheet: Sheet) -> None:
        worst = sheet.value(0)
        for name in self.task.controlled:
            if self.task.sensors[name].tolerance or not self.task.has_goal_set:
                worst = worst.at_least(abs(self.model.error_of(sheet, name)))
        sheet["worst error"] = worst
        if self.task.rewarded or self.task.cost_function:
            sheet["cost"] = sheet["learned cost"].clip(*self.model.costs)
        endings = self.model.endings
        for kind, cost in enumerate(endings.costs if endings else ()):
            # Where endings are a matter of chance, the chances add up until one is likely.
            sheet["risk", kind] *= bool(endings and endings.contacts)
            sheet["risk", kind] += sheet["chance", kind]
            ended = sheet["risk", kind] > 0.5
            sheet["cost"] = ended.pick(cost, sheet["cost"])
            sheet["ending"] = (ended > sheet["ending"]).pick(Ending.TERMINAL, sheet["ending"])

    def starts(self) -> Starts:
        return Starts(self.loop, np.random.default_rng(self.seed))

    def play(
        self,
        head: Head | None,
        board: Array,
        steps: int,
        given: dict[Key, Array] | None = None,
        *,
        noisy: bool = True,
    ) -> Trace:
        """Step the plants of a board. `given` has a value of some cells for each step and plant."""
        task, given, count = self.task, given or {}, board.shape[1]
        watched: list[Key] = [("reading", name) for name in task.sensors]
        watched += [("command", name) for name in task.actuators]
        watched += [*(("target", name) for name in task.sensors), "worst error", "ending", "cost"]
        series = self.loop.noise(steps, np.random.default_rng(self.seed), count) * noisy
        if given:
            rows = [np.broadcast_to(values, (steps, count)) for values in given.values()]
            series = np.concatenate([series, np.stack(rows, axis=1)], axis=1, dtype=np.float32)
        first = board[[self.loop.cells[key] for key in watched[: len(task.sensors)]]]
        trace = self.loop.run(head, board, series, watched, list(given))
        sizes = np.cumsum([len(task.sensors), len(task.actuators), len(task.sensors)])
        readings, commands, targets, rest = np.split(trace, sizes, axis=1)
        return Trace(first, readings, commands, targets, *rest.transpose(1, 0, 2))

    def _from_starts(self, count: int, steps: int) -> tuple[Array, dict[Key, Array]]:
        """Return plants as episodes begin, and stretches of the recorded disturbances."""
        starts, data = self.starts(), self.model.data
        rows = starts.rng.choice(starts.beginnings, count)
        board = starts.first(count, rows)
        length = data.age[rows] + data.left[rows]
        onward = (data.age[rows] + np.arange(1, steps + 1)[:, None]) % (2 * length)
        rows = rows - data.age[rows] + np.minimum(onward, 2 * length - onward)  # there and back
        columns = {
            name: list(self.task.sensors).index(name)
            for name in self.model.dynamics.disturbances
            if not self.task.rewarded
        }
        return board, {("aim", name): data.readings[rows, k] for name, k in columns.items()}

    def standard(self, head: Head | None, starts: int) -> list[Episode]:
        """Return the episodes of the standard test."""
        return self.episodes(self.unchanged(head, starts))

    def unchanged(self, head: Head | None, starts: int) -> Trace:
        board, given = self._from_starts(starts, self.steps)
        return self.play(head, board, self.steps, given)

    def score(self, episodes: list[Episode]) -> Score:
        return score(self._judging, episodes, self.steps)

    @cached_property
    def _judging(self) -> Task:
        """The task, with a cost function's place taken by the learned cost."""
        return self.task.model_copy(update={"cost_function": None})

    def episodes(self, trace: Trace) -> list[Episode]:
        """Return each plant's steps up to its ending."""
        steps, ended = len(trace.endings), trace.endings > 0
        time, episodes = np.arange(steps + 1) * self.task.interval, []
        readings = np.concatenate([trace.first[None], trace.readings], dtype=float)
        for k, end in enumerate(np.where(ended.any(axis=0), ended.argmax(axis=0) + 1, steps)):
            episode = Episode(
                time=time[: end + 1],
                readings=readings[: end + 1, :, k],
                commands=trace.commands[:end, :, k],
                targets=trace.targets[:end, :, k],
                ending=Ending(int(trace.endings[end - 1, k])) or Ending.TIMEOUT,
                rewards=-trace.costs[:end, k],
            )
            episodes.append(episode)
        return episodes

    def changed(self, head: Head | None) -> Trace:
        """Start plants that are unchanged, and then ones with ever more of each part of the
        uncertainty: the low gain, the high gain, the dead time, and a load after a while."""
        cells, shares = self.loop.cells, np.repeat(SHARES, EACH)
        parts = np.vstack([np.zeros((EACH * 4, 4)), np.kron(np.eye(4), shares[:, None])]).T
        board, given = self._from_starts(EACH, self.steps)
        board = np.tile(board, parts.shape[1] // EACH)
        given = {key: np.tile(values, parts.shape[1] // EACH) for key, values in given.items()}
        board[cells["delay"]] = parts[2] * self.uncertainty.delay
        later = np.arange(self.steps)[:, None] >= self.steps // 3
        column = np.arange(parts.shape[1])
        for index, name in enumerate(self.task.actuators):
            board[cells["gain", name]] = self.uncertainty.gains(parts[1] - parts[0])
            mine = column // 2 % len(self.task.actuators) == index
            given["load", name] = later * mine * parts[3] * self.uncertainty.load * (-1) ** column
        return self.play(head, board, self.steps, given)

    def at_work(self, head: Head | None, count: int, steps: int) -> Trace:
        """Start plants, step their targets, add a load and take it away, a quarter of the time
        each. Every second plant lies at the edge of the uncertainty."""
        task, cells, within = self.task, self.loop.cells, self.uncertainty
        rng, column = np.random.default_rng(self.seed), np.arange(count)
        board, given = self._from_starts(count, steps)
        places = EDGES[:, column // 2 % EDGES.shape[1]] * (column % 2)
        board[cells["delay"]], quarter = (
            places[1] * within.delay,
            np.arange(steps)[:, None] * 4 // steps,
        )
        for (name, sensor), aims in zip(
            task.sensors.items(), draw_targets(task, rng, count), strict=True
        ):
            if sensor.target_range:
                first = board[cells["target", name]]
                given["aim", name] = first + (quarter > 0) * (aims - first) * rng.uniform(
                    0.2, 1, count
                )
        for name in task.actuators:
            board[cells["gain", name]] = within.gains(places[0])
            given["load", name] = (quarter == 2) * within.load * rng.uniform(-1, 1, count)
        return self.play(head, board, steps, given)

    def roughness(self, head: Head | None, episode: Episode) -> float:
        """Return how rough the model must be to explain how still a head held the plant at the end.

        Some of a model's noise is its own error, which does not push the plant about as noise does.
        It stays at 1 unless the episode would be unusual for that.
        """
        task, cells = self.task, self.loop.cells
        moved = np.flatnonzero(np.diff(episode.targets, axis=0).any(axis=1))
        steps = int(len(episode) - moved.max(initial=0)) // 2
        if steps < 30 or self.model.dynamics.disturbances:
            return 1.0
        board = self.starts().at_rest(2 * EACH * len(ROUGHNESS))
        self.loop.aim(board, np.repeat(episode.targets[-1:].T, board.shape[1], axis=1))
        board[cells["roughness"]] = ROUGHNESS.repeat(2 * EACH)
        trace = self.play(head, board, min(steps, 500) * 3)
        units = np.array([sensor.tolerance or np.inf for sensor in task.sensors.values()])
        late = trace.readings[-min(steps, 500) :].swapaxes(1, 2)
        simulated = np.abs(task.changes(episode.targets[-1], late) / units).mean(axis=(0, 2))
        real = np.abs(task.changes(episode.targets[-1], episode.readings[-steps:]) / units).mean()
        low, high = np.quantile(simulated.reshape(len(ROUGHNESS), -1), [0.15, 0.9], axis=1)
        if real > high[ROUGHNESS == 1]:
            return float(ROUGHNESS[(ROUGHNESS > 1) & (real <= high)].min(initial=ROUGHNESS[-1]))
        return float(ROUGHNESS[(ROUGHNESS <= 1) & (real >= low)].max(initial=ROUGHNESS[0]))

    def spent(self, trace: Trace) -> Mask:
        """Whether a command ends at its bound: no controller holds what the plant cannot reach."""
        low, high = np.array([a.bounds for a in self.task.actuators.values()]).T[:, :, None]
        late = trace.commands[-(len(trace.commands) // 4 + 1) :]
        ranges = np.array([bool(a.range) for a in self.task.actuators.values()])
        there = np.abs(late.mean(axis=0) - (low + high) / 2) > 0.49 * (high - low)
        return np.asarray(there[ranges].any(axis=0) & ~trace.failed)

    def restless(self, trace: Trace) -> Mask:
        """Whether a continuous command still chatters in the end."""
        spans = [[np.ptp(a.range) if a.range else np.inf] for a in self.task.actuators.values()]
        moves = np.abs(np.diff(trace.commands[-(len(trace.commands) // 4 + 2) :], axis=0))
        return np.asarray((moves.mean(axis=0) / spans).max(axis=0) > CHATTER)

    def reached(self, trace: Trace) -> Array:
        """Return the share of each part of the uncertainty up to which those plants are steady."""
        steady = (trace.late_error() < 1) | self.spent(trace)
        usual, parts = steady[: 4 * EACH].mean(), steady[4 * EACH :].reshape(4, len(SHARES), EACH)
        held = np.logical_and.accumulate(parts.mean(axis=2) >= max(STEADY * usual, 0.4), axis=1)
        return np.asarray((held * SHARES).max(axis=1))
