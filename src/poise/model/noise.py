"""What one reading's equation cannot foresee: the sensor's noise, jolts, and a wandering load.

Least squares takes a sensor's noise for motion that dies away at once, and so finds too much
friction. Whitening both sides of the equation first makes it the prediction-error method (Ljung),
which is right under noise and in closed loop too.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from poise.arrays import Array, Indices, Mask
from poise.compiling import njit

# The logarithms of: jolts over the sensor's noise, the wander over both, and the shares of the
# load and of its drift that a step forgets.
BOUNDS = np.array([(-7, 4), (-10, 3), (-7, -1.6), (-4, 0)])
GUESSES = [np.array([jolt, jolt + more, -4, -0.1]) for jolt in (-4, -1, 2) for more in (-3, 0)]


@dataclass(frozen=True)
class Noise:
    """Standard deviations, in the model's unit of the reading. The last two act on its change."""

    sensor: float
    jolt: float = 0.0
    wander: float = 0.0  # of the load in a step, as if its steps were independent
    lasting: float = 0.99  # the share of the load that is left after a step
    smooth: float = 0.0  # the same, of its drift
    own: tuple[float, ...] = (0.0,)
    """How the change depends on the reading, and on its last changes."""
    patient: bool = False
    """Whether the sizes keep their ratios, which make a filter that heeds the readings little.

    A fit to its errors is then one to forecasts over many steps.
    """

    @property
    def kick(self) -> float:
        """The deviation of what each step adds to the drift."""
        return self.wander * (1 - self.smooth)

    @property
    def load(self) -> float:
        """The load's deviation in the long run."""
        both = self.lasting * self.smooth
        kept = (1 - both) * (1 - self.lasting**2) * (1 - self.smooth**2)
        return self.kick * math.sqrt((1 + both) / kept)

    @cached_property
    def _taps(self) -> Array:
        """How the sensor's noise shows in the equation's residual."""
        own = np.array([*self.own, 0.0])
        return np.array([1.0, -1 - own[0] - own[1], *(own[1:-1] - own[2:])])

    def whiten(self, columns: Array, ages: Indices) -> tuple[Array, float]:
        """Return (rows, columns) without the correlation in time, and the mean log variance.

        `ages` counts the rows of each unbroken stretch from 0.
        """
        sizes = self.sensor**2, self.jolt**2, self.load**2, self.lasting, self.smooth
        columns = np.ascontiguousarray(columns)
        white, room = np.empty_like(columns), np.zeros((ages.max() + 3, len(self._taps) + 4))
        return white, _whiten(columns, ages, self._taps, white, room, *map(float, sizes))

    def white(self, residual: Array, ages: Indices) -> Array:
        return self.whiten(residual[:, None], ages)[0][:, 0]

    def fitted(self, residual: Array, ages: Indices, weights: Array) -> "Noise":
        """Return the sizes that make an equation's residual most likely. No load stays none."""
        column = np.ascontiguousarray(residual[:, None], float)
        if self.patient:
            size = math.sqrt(weights @ self.white(residual, ages) ** 2 / len(ages)) + 1e-20
            return self._times(size)

        def varied(x: Array) -> Noise:
            ratio, wander, forgotten, rough = np.exp(x).tolist()
            whole = math.hypot(1, ratio)
            noise = Noise(
                1 / whole,
                ratio / whole,
                wander * bool(self.wander),
                1 - forgotten,
                1 - rough,
                self.own,
            )
            vars(noise)["_taps"] = self._taps
            return noise

        def measure(x: Array) -> tuple[float, float]:
            white, spread = varied(x).whiten(column, ages)
            return float(weights @ white[:, 0] ** 2) / len(white) + 1e-40, spread

        def loss(x: Array) -> float:
            variance, spread = measure(x)
            return math.log(variance) + spread

        ratios = [self.jolt / self.sensor, self.wander / math.hypot(self.sensor, self.jolt)]
        last = np.log(np.array([*ratios, 1 - self.lasting, 1 - self.smooth]) + 1e-30)
        first = min((x.clip(*BOUNDS.T) for x in [last, *GUESSES]), key=loss)
        simplex = first + np.eye(5, 4, -1) * np.where(first > BOUNDS.mean(axis=1), -1.5, 1.5)
        options: Any = {"initial_simplex": simplex, "xatol": 0.5, "fatol": 2e-3, "maxfev": 50}
        x = scipy.optimize.minimize(
            loss, first, method="Nelder-Mead", bounds=BOUNDS.tolist(), options=options
        ).x
        return varied(x)._times(math.sqrt(measure(x)[0]))

    def _times(self, size: float) -> "Noise":
        return replace(
            self, sensor=size * self.sensor, jolt=size * self.jolt, wander=size * self.wander
        )

    def gains(self, depth: int, ages: Indices, seen: Mask, blind: int, pace: float) -> Array:
        """Return a Kalman filter's gains in each row, and last the innovation's deviation.

        Its state is the reading, `depth` changes, the load and its drift. It learns nothing from
        a row that is not `seen`. For the first `blind` steps of an episode, the commands that
        arrive are not known.
        """
        step = np.zeros((depth + 3, depth + 3))
        step[1, : len(self.own)], step[1, -2] = self.own, 1
        step[0] = step[1] + np.eye(depth + 3)[0]
        step[2:-2, 1:-3] = np.eye(depth - 1)
        step[-2:, -2:] = [[self.lasting, self.smooth], [0, self.smooth]]
        jolts, first = np.zeros_like(step), np.zeros_like(step)
        jolts[:2, :2], jolts[-2:, -2:] = self.jolt**2, self.kick**2
        first[1:-2, 1:-2] = pace**2 * (0.9 + 0.1 * np.eye(depth))
        first[0, 0], first[-2, -2] = self.sensor**2, self.load**2
        first[-1, -1] = self.kick**2 / (1 - self.smooth**2)
        gains = np.zeros((len(ages), len(step) + 1))
        _gains(step, jolts, first, ages, seen, blind, pace**2, np.array([first, first]), gains)
        return gains


@njit(cache=True, nogil=True, error_model="numpy")
def _whiten(
    columns: Array,
    ages: Indices,
    taps: Array,
    white: Array,
    room: Array,
    sensor: float,
    jolt: float,
    load: float,
    lasting: float,
    smooth: float,
) -> float:
    """Filter the load's memory out, which leaves a banded covariance; then solve by Cholesky.

    All arrays come from outside, since code that makes them takes long to compile.
    """
    band, count = len(taps) + 1, columns.shape[1]
    front = (1.0, -(lasting + smooth), lasting * smooth)  # not for a stretch's first two rows
    alike, entries, lower = room[0], room[1], room[2:]  # the first is the autocovariance
    alike[0], alike[1] = load, -load * front[1] / (1 + front[2])
    for k in range(2, band + 3):
        alike[k] = -front[1] * alike[k - 1] - front[2] * alike[k - 2]
    alike[0] += jolt
    for k in range(len(taps)):
        for m in range(k, len(taps)):
            alike[k] += sensor * taps[m] * taps[m - k]
    # lower[i, k] is the factor's entry in row i and column i - k; on the diagonal, its inverse.
    settled, logs = len(lower), lower[:, band + 1]
    for i in range(len(lower)):
        for k in range(min(i, band), -1, -1):
            if i <= band + 2:
                entries[k] = 0.0
                for a in range(3 if i > 1 else 1):
                    for b in range(3 if i - k > 1 else 1):
                        entries[k] += front[a] * front[b] * alike[abs(k - a + b)]
            entry = entries[k]
            for m in range(k + 1, min(i, band) + 1):
                entry -= lower[i, m] * lower[i - k, m - k]
            least = 1e-12 * entries[0] + 1e-300
            lower[i, k] = entry * lower[i - k, 0] if k else 1 / np.sqrt(max(entry, least))
        logs[i] = -2 * np.log(lower[i, 0])
        if i > 2 * band and abs(logs[i] - logs[i - band]) < 1e-7:
            settled = i
            break
    total = 0.0
    for row in range(len(columns)):
        i, now = min(ages[row], settled), np.uint64(row)
        one, two = np.uint64(max(row - 1, 0)), np.uint64(max(row - 2, 0))
        first, second = front[1] * (i > 1), front[2] * (i > 1)
        for j in range(count):
            white[now, j] = columns[now, j] + first * columns[one, j] + second * columns[two, j]
        for k in range(1, min(i, band) + 1):
            factor, earlier = lower[i, k], np.uint64(row - k)
            for j in range(count):
                white[now, j] -= factor * white[earlier, j]
        factor = lower[i, 0]
        for j in range(count):
            white[now, j] *= factor
        total += logs[i]
    return total / len(columns)


@njit(cache=True, nogil=True, error_model="numpy")
def _gains(
    step: Array,
    jolts: Array,
    first: Array,
    ages: Indices,
    seen: Mask,
    blind: int,
    unknown: float,
    room: Array,
    gains: Array,
) -> None:
    size, sensor = len(step), first[0, 0]
    spread, half = room[0], room[1]
    for row in range(len(ages)):
        for i in range(size):
            for j in range(size):
                half[i, j] = 0.0
                for k in range(size):
                    half[i, j] += step[i, k] * spread[k, j]
        for i in range(size):
            for j in range(i + 1):
                entry = jolts[i, j] + unknown * (i < 2 and ages[row] <= blind)
                for k in range(size):
                    entry += half[i, k] * step[j, k]
                spread[i, j] = spread[j, i] = entry if ages[row] else first[i, j]
        variance = spread[0, 0] + sensor
        gains[row, size] = np.sqrt(variance)
        if ages[row] and seen[row]:
            for i in range(size):
                gains[row, i] = spread[i, 0] / variance
            for i in range(size):
                for j in range(size):
                    spread[i, j] -= gains[row, i] * gains[row, j] * variance
