"""What a regulator meets in training: changed plants, starts, targets, disturbances and loads."""

import numpy as np

from poise.arrays import Array, Mask
from poise.formula import Key
from poise.model.loop import ClosedLoop
from poise.model.starts import Starts
from poise.model.uncertainty import EDGES, Uncertainty
from poise.task.schedule import draw_targets, ramp_rates

COLUMNS = 128
FIRST, AT_REST, SEEN, NEAR, RELEASED = 384, 256, 256, 128, 256  # how many starts of each kind
ACROSS = 384  # and of those all across a zone, whose dear side the data may never show
SMALLEST = 0.2  # of a target's steps, as a share of the way to another one
OFFSET = 0.2  # in tolerances: how far spare sensors may disagree
FROM_OFF = 0.5  # the share of the changed gains that count from idle, and so shift the rest too
LOST, PACE = 0.2, 0.3  # see `adapt`: the share of plants that may get lost, and how fast it acts
NEAREST = 0.4  # of the way to its edge, that a changed plant goes at least
KICKED = 0.5  # of the changed plants: a brief upset can start a lasting oscillation, if any can
WIDER = 0.15  # of a disturbance's span, by which it may leave the data


class Upsets:
    """A board of plants. Half are the model, and half lie towards the uncertainty's edge."""

    def __init__(self, loop: ClosedLoop, rng: np.random.Generator) -> None:
        self.loop, self.model, self.task, self.rng = loop, loop.model, loop.task, rng
        starts = Starts(loop, rng)
        kinds = (
            starts.first(FIRST, wide=True),
            starts.at_rest(AT_REST),
            starts.seen(SEEN),
            starts.near(NEAR),
            starts.released(RELEASED),
            *(starts.anywhere(ACROSS) for sensor in self.task.sensors.values() if sensor.zone),
        )
        self._starts = np.hstack(kinds)
        self._places = np.tile(np.hstack([0 * EDGES, EDGES]), COLUMNS // (2 * EDGES.shape[1]))
        self.changed = np.abs(self._places).sum(axis=0) > 0
        self.sizes = np.ones(COLUMNS)
        """How much of the way to its edge each plant may go."""
        self.board = self._starts[:, :COLUMNS].copy()
        self._rates = ramp_rates(self.task)
        self.given: list[Key] = [("aim", name) for name in self._rates]

    def next(self, settled: Mask, within: Uncertainty, steps: int) -> Array:
        """Give each plant that has settled something new to do, and replace the others.

        Returns the series for a rollout: the noise, and then the cells `given`.
        """
        task, rng, board, cells = self.task, self.rng, self.board, self.loop.cells
        moving = [name for name, sensor in task.sensors.items() if sensor.target_range]
        kind = rng.random(COLUMNS)
        kept = settled & (kind > (0.15 if moving else 0.4))
        self._replace(~kept, within)
        outside = bool(self.model.dynamics.disturbances)
        stepped = kept & (kind < (0.7 if self._rates else 0.5 - 0.1 * outside)) & bool(moving)
        sizes = SMALLEST ** rng.uniform(-1, 1, COLUMNS).clip(0)
        ramped, series = stepped & (kind > 0.35), [self.loop.noise(steps, rng, COLUMNS)]
        for name, aims in zip(task.sensors, draw_targets(task, rng, COLUMNS), strict=True):
            if name in moving:
                now = board[cells["aim", name]].copy()
                board[cells["aim", name]] = aim = now + stepped * sizes * (aims - now)
            if name in self._rates:
                series.append(np.where(ramped, self._curves(name, now, aims, steps), aim)[:, None])
        disturbed = kept & (kind > (0.85 if self._rates else 0.6)) & outside
        self._disturb(disturbed)
        loaded = kept & ~stepped & ~disturbed
        kicked = kept & self.changed & (rng.random(COLUMNS) < KICKED)
        for name in task.actuators:
            board[cells["load", name], loaded] = within.load * rng.uniform(-1, 1, loaded.sum())
            board[cells["kick", name]] = kicked * within.load * rng.uniform(-2, 2, COLUMNS)
        return np.concatenate(series, axis=1, dtype=np.float32) if self._rates else series[0]

    def adapt(self, lost: Mask) -> None:
        """Draw back from an edge at which many plants get lost, since those teach nothing."""
        edges, changed = np.arange(COLUMNS) % EDGES.shape[1], self.changed
        more = np.bincount(edges, lost & changed) / np.bincount(edges, changed)
        more -= lost[~changed].mean()
        self.sizes = (self.sizes * np.exp(PACE * (LOST - more))[edges]).clip(0.1, 1)

    def _curves(self, name: str, now: Array, aims: Array, steps: int) -> Array:
        """Return ramps towards the aims, and for half of the plants waves that start as gently."""
        rates = self._rates[name] * self.task.interval * self.rng.uniform(0.05, 1, COLUMNS)
        reach = np.arange(1, steps + 1)[:, None] * rates
        height = (aims - now) / 2 * self.rng.uniform(0.3, 1, COLUMNS)
        waves = height * (1 - np.cos(reach / np.maximum(abs(height), 5 * rates)))
        ramps = (aims - now).clip(-reach, reach)
        return np.asarray(now + np.where(self.rng.random(COLUMNS) < 0.5, ramps, waves))

    def _disturb(self, columns: Mask) -> None:
        board, cells, count = self.board, self.loop.cells, columns.sum()
        for name in self.model.dynamics.disturbances:
            low, high = self.model.span(name)
            quickest = self.model.data.stride(name, 1) / (high - low)
            places = self.rng.uniform(-WIDER, 1 + WIDER, count)
            board[cells["aim", name], columns] = low + (high - low) * places
            paces = quickest * self.rng.uniform(0.6, 3, count)
            board[cells["ramp", name], columns] = paces.clip(0.01, 1)

    def _replace(self, columns: Mask, within: Uncertainty) -> None:
        task, rng, board, cells = self.task, self.rng, self.board, self.loop.cells
        count = int(columns.sum())
        shares = rng.uniform(NEAREST, 1.3, count).clip(max=1)
        places, delays = (self._places * self.sizes)[:, columns] * shares
        board[:, columns] = self._starts[:, rng.integers(self._starts.shape[1], size=count)]
        board[cells["delay"], columns] = within.delay * delays
        for name, actuator in task.actuators.items():
            apart = rng.random(count) < 0.3 * (len(task.actuators) > 1)
            gains = within.gains(places * np.where(apart, rng.uniform(-1, 1, count), 1))
            board[cells["gain", name], columns] = gains
            pivots = board[cells["pivot", name], columns]
            needed = actuator.idle + (pivots - actuator.idle) / gains
            moved = (needed == needed.clip(*actuator.bounds)) & (rng.random(count) < FROM_OFF)
            board[cells["pivot", name], columns] = np.where(moved, actuator.idle, pivots)
        if len(task.controlled) > len(task.actuators):  # then no rest may put all of them on target
            for name, sensor in task.controlled.items():
                offsets = OFFSET * (sensor.tolerance or 0) * rng.normal(size=count)
                board[cells["offset", name], columns] = offsets
