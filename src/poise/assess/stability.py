"""How far a loop is from instability: its gain and delay margins, and its sensitivity.

They are found as on a plant, by upsetting the settled loop and by adding sine waves to its
commands. So they also hold for a relay, or for a controller that is not linear.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poise.arrays import Array, Mask
from poise.assess.bench import Bench, Trace
from poise.control.controller import Controller
from poise.formula import Key
from poise.model.dynamics import PLAY
from poise.model.loop import BREAKAWAY
from poise.model.model import Model

FACTORS = 2 ** (np.arange(1, 25) / 8)  # of the gain, either way
DELAYS = 0.1 * 2 ** (np.arange(80) / 8)  # in steps
LONGEST_DELAY = 80
UPSETS = np.array([0.01, 0.02, 0.04, 0.08])  # of the span, for three steps
FAR = 5  # tolerances: the large upset is the largest of those that leaves the error below this
WAVE = 0.01  # of the span
SWING = 0.2  # of the span: a command that keeps swinging so far oscillates
FREQUENCIES = 40


@dataclass(frozen=True)
class Margins:
    """Each is the worst over the targets. One beyond the search is given as the search's end."""

    gain: tuple[float, float]  # the lower one is 0 if no smaller gain does harm
    delay: float  # in steps
    peak: float | None  # None for a controller with only levels

    @property
    def stable(self) -> bool:
        return self.gain[1] > 1

    def summary(self, interval: float) -> dict[str, object]:
        """Return `stability`, as it is stored."""
        numbers = [*self.gain, self.delay * interval, self.peak]
        low, high, seconds, peak = (x and float(f"{x:.3g}") for x in numbers)
        return {"gain": [low, high], "dead_time": seconds, "peak": peak}


class Stability:
    def __init__(self, model: Model, controller: Controller) -> None:
        self.model, self.task, self._head = model, model.task, controller.head
        self._steps = int(np.clip(self.task.episode_steps, 60, 600))
        self._delays = DELAYS[min(self._steps / 2, LONGEST_DELAY) >= DELAYS]
        self._bench = Bench(model, controller.law, delay=self._delays[-1])
        self._cells = self._bench.loop.cells
        self._spans = np.array([np.ptp(a.bounds) for a in self.task.actuators.values()])[:, None]
        self._ranges = np.array([bool(a.range) for a in self.task.actuators.values()])

    def _play(self, board: Array, steps: int, given: dict[Key, Array] | None = None) -> Trace:
        return self._bench.play(self._head, board, steps, given, noisy=False)

    @cached_property
    def _settled(self) -> Array:
        """The loop at rest without noise, at the usual, the lowest and the highest targets."""
        moving = any(sensor.target_range for sensor in self.task.sensors.values())
        places = np.arange(3 if moving else 1)
        board = self._bench.starts().at_rest(len(places), places)
        board[[self._cells["parameter", key] for key in self.model.dynamics.parameters]] = (
            self.model.dynamics.estimate
        )
        board[self._cells["fine"]], board[self._cells["breakaway"]] = 1, BREAKAWAY
        trace = self._play(board, 2 * self._steps)
        for name, sent in zip(
            self.task.actuators, trace.commands[self._steps :].mean(axis=0), strict=True
        ):
            board[self._cells["pivot", name]] = sent
        return board

    def _upset(self, board: Array, steps: int, sizes: Array, loads: Array | float = 0) -> Trace:
        load = loads + sizes * (np.arange(steps)[:, None] < 3)
        return self._play(board, steps, {("load", name): load for name in self.task.actuators})

    @cached_property
    def _sizes(self) -> Array:
        """Small upsets and large ones, since a loop that is not linear may survive only some."""
        count, sizes = self._settled.shape[1], UPSETS * (1 if self._ranges.any() else 4)
        board = self._settled.repeat(len(sizes), axis=1)
        trace = self._upset(board, min(self._steps // 2, 30), np.tile(sizes, count))
        mild = ((trace.errors.max(axis=0) < FAR) & ~trace.failed).reshape(count, -1).all(axis=0)
        # Where a loop moves in jumps, it is much chance whether it comes to rest.
        jerky = self.model.dynamics.has(*PLAY) or not self._ranges.all()
        shares = [0.125, 0.4, 0.7, 1] if jerky else [0.125, 1]
        return np.asarray(sizes[mild].max(initial=sizes[0]) * np.array(shares))

    @np.errstate(all="ignore")  # an unstable loop may run away
    def unsettled(self, gains: Array, delays: Array, loads: Array) -> Mask:
        """Say for each change whether an upset ends in a lasting oscillation, or at a limit."""
        steps, count = self._steps, len(self._sizes) * self._settled.shape[1]
        board = self._settled.repeat(len(self._sizes) * len(gains), axis=1)
        board[self._cells["delay"]] = np.tile(delays, count)
        for name in self.task.actuators:
            board[self._cells["gain", name]] = np.tile(gains, count)
        sizes = np.resize(self._sizes, count).repeat(len(gains))
        trace = self._upset(board, 7 * steps // 2, sizes, np.tile(loads, count))
        windows = slice(steps // 2, 2 * steps), slice(2 * steps, None)
        errors = [np.ptp(trace.errors[part], axis=0) for part in windows]
        shares = trace.commands[:, self._ranges] / self._spans[self._ranges] / SWING
        swings = [np.ptp(shares[part], axis=0).max(axis=0, initial=0) for part in windows]
        late = trace.errors[windows[1]].max(axis=0)
        bad = trace.failed | ~np.isfinite(late)
        bad |= (late > 1) & (errors[1] > np.maximum(0.5, 0.8 * errors[0]))
        bad |= swings[1] > np.maximum(1, 0.8 * swings[0])
        if not self.model.dynamics.has(*PLAY, "clip"):  # or it may never be quite still
            bad |= swings[1] > np.maximum(0.02, 1.1 * swings[0])
        bad |= (
            (late > 1)
            & ~self._bench.spent(trace)
            & (late > 0.9 * trace.errors[windows[0]].max(axis=0))
        )
        unsettled: Mask = bad.reshape(count, -1).any(axis=0)
        return unsettled

    @cached_property
    def margins(self) -> Margins:
        gains = np.r_[1, 1 / FACTORS, FACTORS, np.ones(len(self._delays))]
        delays = np.r_[np.zeros(1 + 2 * len(FACTORS)), self._delays]
        bad = self.unsettled(gains, delays, 0 * gains)
        if bad[0]:
            return Margins((1.0, 1.0), 0.0, None)
        lower, higher, later = np.split(bad[1:], [len(FACTORS), 2 * len(FACTORS)])
        low = 1 / _last_good(FACTORS, lower, 1.01) if lower.any() else 0.0
        peak = None
        if self._ranges.any():
            peak = float(np.linalg.norm(self.sensitivity[1], 2, axis=(2, 3)).max())
        return Margins(
            (low, _last_good(FACTORS, higher, 1.01)), _last_good(self._delays, later, 0), peak
        )

    @cached_property
    def sensitivity(self) -> tuple[Array, Array]:
        """Frequencies in radians a second, and how much of a load at each the loop leaves.

        The second is (targets, frequencies, actuators, actuators), with each command in its span.
        """
        names = [name for name, actuator in self.task.actuators.items() if actuator.range]
        steps, count = 2 * self._steps, self._settled.shape[1]
        turns = np.unique(np.geomspace(1, steps / 2 - 1, FREQUENCIES).round())  # in a window
        phases = np.arange(2 * steps)[:, None] * (2 * np.pi / steps * turns)
        size = self._sizes[-1] if self.model.dynamics.has(*PLAY) else WAVE  # or it is swallowed
        waves = np.kron(np.eye(len(names))[:, None, :], size * np.sin(phases))
        board = self._settled.repeat(waves.shape[2], axis=1)
        given: dict[Key, Array] = {
            ("load", n): np.tile(w, count) for n, w in zip(names, waves, strict=True)
        }
        shares = (self._play(board, 2 * steps, given).commands / self._spans)[steps:, self._ranges]
        shares = shares.reshape(steps, len(names), count, len(names), len(turns))
        answers = np.einsum("sotif,sf->tfoi", shares, 1j * np.exp(-1j * phases[steps:]))
        left = np.eye(len(names)) + np.nan_to_num(answers) / (steps * size / 2)
        return 2 * np.pi * turns / (steps * self.task.interval), left


def _last_good(values: Array, bad: Mask, least: float) -> float:
    """Return the last value before the first bad one, which errs on the safe side."""
    return float(np.r_[least, values][bad.argmax() if bad.any() else -1])
