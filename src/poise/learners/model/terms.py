"""Sparse polynomials by stepwise regression.

Few terms extrapolate as physics does, and the features that they use show how much of the past
matters: whether rates need smoothing, and how long a command takes to act.
"""

import math
from collections.abc import Sequence

import numpy as np

from poise.arrays import Array, Indices, Mask

Term = tuple[int, ...]  # the features that are multiplied; () is the constant
Polynomial = dict[Term, float]

ROUNDS = 3  # each may add products of the terms so far
NEW_PRODUCTS = 80  # of a round, those that correlate best with the residual
MAX_DEGREE = 3
MAX_TERMS = 28
EXACT = 0.003  # a residual below this share of the target's spread is not worth another term
MEMORY_PRICE = 0.015  # what a further remembered feature must take off the log of the variance


def columns(terms: Sequence[Term], x: Array) -> Array:
    return np.array([x[list(term)].prod(axis=0) for term in terms])


def evaluate(polynomial: Polynomial, x: Array) -> Array:
    values: Array = np.array(list(polynomial.values())) @ columns(list(polynomial), x)
    return values


def blur(rows: Array, width: int) -> Array:
    """Take the running mean of `width` columns, twice."""
    for _ in range(2 * (width > 1)):
        rows = np.cumsum(rows, axis=-1) / width
        rows[..., width:] = rows[..., width:] - rows[..., :-width]
    return rows


def fit_polynomial(
    x: Array, y: Array, some: Indices, width: int, *, factors: Mask, remembered: Mask
) -> Polynomial:
    """Choose terms for y (n,) from the features x (d, n), by the columns `some`.

    Every product has at most one feature that is not among the `factors`. Both sides of the
    equation are blurred over `width` columns, which keeps the law and takes out a sensor's noise.
    """
    if width == 1:
        x, y, some = x[:, some], y[some], np.arange(len(some))
    independent = min(len(some), len(y) // width)
    spread = float(y.std())
    if spread <= 1e-12 * np.abs(y).max():
        return {(): float(y.mean())}
    chosen: Polynomial = {(): float(y.mean())}
    linear: list[Term] = [(index,) for index in range(len(x))]
    weights = np.ones(len(some))
    for turn in range(ROUNDS + 1):
        residual = blur(y - evaluate(chosen, x), width)[some]
        products: list[Term] = []
        if turn:
            # Huber's weights: a wall or a glitch must not bend the law that holds elsewhere.
            usual = max(1.5 * np.median(np.abs(residual)), 0.3 * residual.std(), EXACT * spread)
            weights = 1 / np.maximum(np.abs(residual) / (4 * usual), 1)
            blame = np.zeros(len(y))
            blame[some] = residual * weights
            products = _promising(list(chosen), x, blur(blame[::-1], width)[::-1], factors)
        terms = list(dict.fromkeys([*chosen, *linear, *products]))
        rows = blur(np.vstack([columns(terms, x), y / spread]), width).take(some, axis=1)
        rows *= np.sqrt(weights / weights.sum())
        found = _stepwise(rows @ rows.T, terms, len(chosen), independent, remembered)
        settled = turn and found.keys() == chosen.keys()
        chosen = {term: spread * value for term, value in found.items()}
        if settled:
            break
    return chosen


def _promising(chosen: list[Term], x: Array, residual: Array, factors: Mask) -> list[Term]:
    """Return the products of a factor and a term, or another factor, that match the residual."""
    indices = np.flatnonzero(factors)
    stems = [term for term in chosen if 0 < len(term) < MAX_DEGREE]
    stems = list(dict.fromkeys([*stems, *((int(index),) for index in indices)]))
    left, right = columns(stems, x), x[indices]
    size = np.sqrt(np.maximum(left**2 @ right.T**2 - (left @ right.T) ** 2 / len(residual), 1e-12))
    match = np.abs((left * residual) @ right.T) / size
    best = zip(*np.unravel_index(np.argsort(-match, axis=None), match.shape), strict=True)
    products = dict.fromkeys(tuple(sorted((*stems[i], int(indices[j])))) for i, j in best)
    return list(products)[:NEW_PRODUCTS]


def _stepwise(
    gram: Array, terms: list[Term], kept: int, count: int, remembered: Mask
) -> Polynomial:
    """Add and drop terms while that pays, from the first `kept`. The target is the last row."""
    sizes = np.diag(gram)[:-1].copy()
    degrees = np.array([len(term) for term in terms])
    # The Bayesian information criterion, made stricter for products and for long data sets.
    prices = max(1.5 * math.log(count) / count, 0.002) * 3.0 ** (degrees - 1)
    uses = np.zeros((len(terms), len(remembered)))
    for row, term in zip(uses, terms, strict=True):
        row[list(term)] = remembered[list(term)]
    inside = np.zeros(len(terms), bool)

    def toggle(k: int) -> None:  # the sweep operator (Goodnight, 1979)
        pivot, line = gram[k, k], gram[k].copy()
        gram[:] -= np.outer(line, line / pivot)
        gram[k] = gram[:, k] = line / abs(pivot)
        gram[k, k] = -1 / pivot
        inside[k] = not inside[k]

    for k in range(kept):
        if gram[k, k] > 1e-9 * sizes[k]:
            toggle(k)
    for _ in range(4 * MAX_TERMS):
        pivots, left = np.diag(gram)[:-1], max(gram[-1, -1], 0) + EXACT**2
        worth = gram[-1, :-1] ** 2 / np.maximum(np.abs(pivots), 1e-300) / left
        users = inside @ uses
        keeping = np.log1p(worth) - prices - MEMORY_PRICE * (uses @ (users == 1))
        adding = -np.log1p(-np.minimum(worth, 1 - 1e-12)) - prices
        adding -= MEMORY_PRICE * (uses @ (users == 0))
        room = inside.sum() < min(MAX_TERMS, count // 4)
        adding[inside | (pivots < 1e-7 * sizes + 1e-30) | (not room)] = -np.inf
        keeping[~inside | (degrees == 0)] = np.inf
        if keeping.min() < 0:
            toggle(int(keeping.argmin()))
        elif adding.max() > 0:
            toggle(int(adding.argmax()))
        else:
            break
    return {terms[k]: float(gram[-1, k]) for k in np.flatnonzero(inside)}
