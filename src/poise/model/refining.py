"""Fits all the parameters at once to the observer's errors, by Levenberg and Marquardt's method.

The derivatives are differences between the columns of one board, each with nudged parameters.
"""

from dataclasses import dataclass, replace

import numpy as np

from poise.arrays import Array
from poise.model.data import Data
from poise.model.dynamics import Dynamics, Name
from poise.model.observer import Observer
from poise.model.structure import doubt, huber

MEMBERS = 16
SHRINKS = np.array([1, 0.5, 0.2, 0.05])  # of a member's distance from the estimate
BLOCKS = 12  # of the data, which are held out in turn
DAMPINGS = np.array([1e-3, 0.1, 0.5, 2, 8, 40, 300])


@dataclass
class Fit:
    """The problem, linearised at an estimate."""

    observer: Observer
    estimate: Array  # (parameters, 1)
    nudges: Array  # (parameters, directions): each about one standard error

    def __post_init__(self) -> None:
        dynamics = self.observer.dynamics
        expected = np.array([_expected(dynamics, key) for key in dynamics.parameters])
        self._centres, self._doubts = expected[:, :1], expected[:, 1]
        self.errors = self.misses(self.estimate)[:, :, 0]
        self.linearise()

    @property
    def dynamics(self) -> Dynamics:
        dynamics = self.observer.dynamics
        values = zip(dynamics.parameters, self.estimate[:, 0].tolist(), strict=True)
        return replace(dynamics, parameters=dict(values))

    def misses(self, parameters: Array) -> Array:
        return np.asarray(
            np.nan_to_num(self.observer.innovations(parameters), nan=1e6).clip(-1e6, 1e6)
        )

    def linearise(self) -> None:
        weights = huber(self.errors)
        largest = (np.abs(self.errors) * weights).max(axis=0)
        self._reach = np.where(
            weights.min(axis=0) < 1, largest, np.inf
        )  # of the loss's squared part
        self._weights = np.sqrt(weights / self._variances(self.errors[:, :, None]).T)
        nudged = (self.estimate + self.nudges).astype(np.float32)
        self.nudges = nudged - self.estimate.astype(np.float32).astype(float)
        slopes = (self.misses(nudged) - self.errors[:, :, None]) * self._weights[:, :, None]
        self._slopes = slopes.reshape(-1, slopes.shape[2]).astype(float)
        self._residual = (self.errors * self._weights).ravel()
        self._curvature = self._slopes.T @ self._slopes + self.nudges.T * self._doubts @ self.nudges
        off = (self.estimate - self._centres)[:, 0]
        self._pull = self._slopes.T @ self._residual + self.nudges.T * self._doubts @ off

    def _variances(self, errors: Array) -> Array:
        sizes = np.abs(errors)
        core = np.minimum(sizes, self._reach[:, None].astype(np.float32))
        return np.asarray(np.mean(core * (2 * sizes - core), axis=0, dtype=float) + 1e-12)

    def loss(self, errors: Array) -> Array:
        """Return the sum over the readings of the log of the variance, for each column."""
        return np.asarray(np.log(self._variances(errors)).sum(axis=0))

    def improve(self, rounds: int) -> None:
        for _ in range(rounds):
            sizes, directions = np.linalg.eigh(self._curvature)
            sizes = sizes.clip(0)
            pull = directions.T @ self._pull
            steps = directions @ (pull[:, None] / (sizes[:, None] + DAMPINGS))
            options = self.estimate - self.nudges @ np.hstack([0 * steps[:, :1], steps])
            errors = self.misses(options)
            losses = self.loss(errors) + self._doubts @ (options - self._centres) ** 2 / len(errors)
            best = int(losses.argmin())
            self.estimate, self.errors = options[:, best, None], errors[:, :, best]
            self.nudges = self.nudges @ directions / np.sqrt(sizes.clip(0.25))
            self.linearise()
            if losses[0] - losses[best] < max(1e-3, 1 / len(errors)):
                break

    def outlook(self, errors: Array) -> Array:
        """Return the loss that each column of errors would have, once this fit had followed."""
        weighted = (errors * self._weights[:, :, None]).reshape(-1, errors.shape[2])
        steps = np.linalg.solve(self._damped(0.1), self._slopes.T @ weighted)
        left = (weighted - self._slopes @ steps).reshape(errors.shape)
        return self.loss(left / self._weights[:, :, None])

    def gain_of(self, other: "Fit") -> float:
        """Return how far another fit's loss is below this one's, less what it overfits more."""
        own, others = (each.errors[:, :, None] for each in (self, other))
        overfit = other.held_out()[0] - other.loss(others) - self.held_out()[0] + self.loss(own)
        return float((self.loss(own) - self.loss(others) - overfit)[0])

    def _damped(self, damping: float) -> Array:
        return np.asarray(self._curvature + damping * np.eye(len(self._curvature)))

    def members(self, rng: np.random.Generator) -> Array:
        """Return other estimates that the data allow, spread as those of the jackknife are.

        One that fits clearly worse has left the range of the linearisation, and is pulled in.
        """
        moves = self.held_out()[1] @ rng.normal(size=(BLOCKS, MEMBERS))
        tried = self.estimate + np.hstack([share * moves for share in SHRINKS])
        allowed = self.loss(self.errors[:, :, None]) + 0.03 + 6 * len(moves) / len(self.errors)
        fits = (self.loss(self.misses(tried)) < allowed).reshape(len(SHRINKS), -1)
        return np.asarray(self.estimate + moves * (SHRINKS[:, None] * fits).max(axis=0))

    def held_out(self) -> tuple[float, Array]:
        """Leave out each block of the data in turn (the jackknife).

        Returns the loss over the blocks that were left out, and how the estimate moved each time.
        """
        missed, moves = [], []
        for rows in np.array_split(np.arange(len(self._residual)), BLOCKS):
            slopes, residual = self._slopes[rows], self._residual[rows]
            rest = self._damped(0.05) - slopes.T @ slopes
            step = np.linalg.solve(rest, self._pull - slopes.T @ residual)
            missed.append(residual - slopes @ step)
            moves.append(-self.nudges @ step)
        errors = np.concatenate(missed).reshape(self.errors.shape) / self._weights
        return float(self.loss(errors[:, :, None])[0]), np.array(moves).T


def _expected(dynamics: Dynamics, key: Name) -> tuple[float, float]:
    """Return what a parameter is thought to be before any data, and one over its variance."""
    if key in dynamics.expected:
        mean, deviation = dynamics.expected[key]
        return mean, deviation**-2
    return 0, doubt(key[2]) / dynamics.units[key[1]].pace ** 2 if key[0] == "term" else 0


def refined(dynamics: Dynamics, data: Data, rounds: int = 8) -> Fit:
    # Nudges, in a reading's usual change.
    paced = {"term": 1e-3, "friction": 1e-3, "hidden stop": 1e-2, "lead": 1e-2}
    sizes = [
        paced[kind] * dynamics.units[name].pace if kind in paced else 3e-3
        for kind, name, *_ in dynamics.parameters
    ]
    fit = Fit(Observer(dynamics, data), dynamics.estimate, np.diag(sizes))
    fit.improve(rounds)
    return fit
