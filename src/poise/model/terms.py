"""Sparse sums of products, chosen by stepwise regression. Few terms extrapolate as physics does."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from poise.arrays import Array, Indices
from poise.model.data import Data, Variable

End = TypeVar("End")
MAX_TERMS = 28
EXACT = 0.002  # a residual below this share of the target's spread is not worth another term


class Factor(NamedTuple):
    """A variable, perhaps clipped: that makes a dead zone, dry friction or any other bend."""

    variable: Variable
    clip: tuple[float, ...] = ()

    def foot(self, low: End, high: End) -> End | float:
        """Return the end of a clip that counts as 0."""
        return high if self.clip[0] == -np.inf else low if self.clip[1] == np.inf else 0.0


Term = tuple[Factor, ...]  # () is the constant
Polynomial = dict[Term, float]


def product(*parts: Term) -> Term:
    return tuple(sorted(factor for part in parts for factor in part))


def variables_of(terms: Sequence[Term] | Polynomial) -> list[Variable]:
    return list(dict.fromkeys(factor.variable for term in terms for factor in term))


class Table:
    """The values of terms in some rows of the data."""

    def __init__(self, data: Data, rows: Indices) -> None:
        self.data, self.rows = data, rows
        self._known: dict[Factor, Array] = {}

    def factor(self, factor: Factor) -> Array:
        if factor not in self._known:
            values = self.data.column(factor.variable)[self.rows]
            if factor.clip:
                low, high = factor.clip
                values = values.clip(low, high) - factor.foot(low, high)
            self._known[factor] = values
        return self._known[factor]

    def columns(self, terms: Sequence[Term]) -> Array:
        """Return (rows, terms)."""
        table = np.ones((len(terms), len(self.rows)))
        for line, term in zip(table, terms, strict=True):
            for factor in term:
                line *= self.factor(factor)
        return table.T


def price(term: Term, count: int) -> float:
    """Return what a term must take off the log of the variance, over `count` rows.

    It is the Bayesian information criterion, made stricter for long data and for products, of
    which there are so many to choose from.
    """
    return max(1.5 * math.log(count) / count, 0.002) * _complexity(term)


@lru_cache(100_000)
def _complexity(term: Term) -> float:
    turning = sum(factor.variable.kind in ("sine", "cosine") for factor in term)
    degree = len(term) + sum(bool(factor.clip) for factor in term) - 0.7 * max(turning - 1, 0)
    late = max([0, *(factor.variable.lag for factor in term)])
    return max(1, 0.75 * degree + 0.5 * (degree > 1)) + late / (8 + late)


def stepwise(
    gram: Array, prices: Array, kept: int, count: int, most: int = MAX_TERMS
) -> tuple[Indices, Array, float]:
    """Add and drop terms while that pays, from the first `kept`. The target is the last row.

    Returns the terms' places, their coefficients, and the residual's sum of squares.
    """
    gram, sizes = gram.copy(), np.diag(gram)[:-1].copy()
    inside = np.zeros(len(prices), bool)

    def toggle(k: int) -> None:  # the sweep operator (Goodnight, 1979)
        pivot, line = gram[k, k], gram[k].copy()
        gram[:] -= np.outer(line, line / pivot)
        gram[k] = gram[:, k] = line / abs(pivot)
        gram[k, k] = -1 / pivot
        inside[k] = not inside[k]

    for k in range(kept):
        if gram[k, k] > 1e-10 * sizes[k]:
            toggle(k)
    for _ in range(4 * most):
        pivots, left = np.diag(gram)[:-1], max(gram[-1, -1], 0) + 1e-300
        worth = gram[-1, :-1] ** 2 / np.maximum(np.abs(pivots) * left, 1e-200)
        keeping = np.where(inside, np.log1p(worth) - prices, np.inf)
        adding = -np.log1p(-np.minimum(worth, 1 - 1e-12)) - prices
        room = inside.sum() < min(most, count // 4)
        adding[inside | (pivots < 1e-9 * sizes + 1e-30) | (not room)] = -np.inf
        if keeping.min() < 0:
            toggle(int(keeping.argmin()))
        elif adding.max() > 0:
            toggle(int(adding.argmax()))
        else:
            break
    return np.flatnonzero(inside), gram[-1, :-1][inside], float(max(gram[-1, -1], 0))
