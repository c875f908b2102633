"""Finds the curve behind a reading that is a bent function of a nearly linear plant (Wiener).

A pH is one: the excess of base mixes linearly, and the titration curve makes a reading of it.
"""

from dataclasses import replace

import numpy as np
import scipy

from poise.arrays import Array
from poise.model.data import Data, Variable
from poise.model.dynamics import Dynamics
from poise.model.terms import variables_of

PIECES = 14
AHEAD, PAST = 4, 4  # steps of the forecasts that judge a curve, and of the readings that they use
FEWEST_ROWS, MOST_ROWS = 100, 1200
STIFFNESS = 0.15  # the price of a change in the logarithm of the slope, from piece to piece
WORTH = 0.7  # of the error without a curve


def straightened(dynamics: Dynamics, data: Data) -> Data | None:
    """Return the data in units that straighten a lone reading, if a linear law then does better."""
    if len(dynamics.equations) != 1:
        return None
    ((name, terms),) = dynamics.equations.items()
    sensor = data.task.sensors[name]
    plain = not (sensor.period or sensor.rate_tolerance or sensor.rate_limits or data.fresh)
    bent = any(len(term) > 1 or term[0].clip for term in terms if term)
    if not (sensor.targets and plain and bent):
        return None
    inputs = {
        Variable("value", v.name, v.lag + later)
        for v in variables_of(terms)
        for later in range(-AHEAD, PAST)
        if v.kind == "value" and v.name != name
    }
    rows = np.flatnonzero((data.age >= PAST) & (data.left >= AHEAD))
    rows, seen = rows[:: 1 + len(rows) // MOST_ROWS], data.values[name]
    if len(rows) < max(FEWEST_ROWS, 4 * len(inputs)):
        return None
    shares = np.linspace(0, 1, PIECES + 1)
    knots = (np.quantile(seen, shares) + seen.min() + np.ptp(seen) * shares) / 2
    pieces = seen[:, None].clip(knots[:-1], knots[1:]) - knots[:-1]
    given = np.array([np.ones(len(data)), *map(data.column, sorted(inputs))]).T[rows]
    places = np.searchsorted(knots[1:-1], seen)

    def missed(logarithms: Array) -> Array:
        """Return the forecasts' errors in the reading itself, so that no curve can hide them."""
        slopes = np.exp(logarithms - logarithms.mean())
        straight, weights = pieces @ slopes, 1 / slopes[places[rows + AHEAD], None]
        x = np.hstack([straight[rows[:, None] - np.arange(PAST)], given]) * weights
        y = straight[rows + AHEAD, None] * weights
        law = np.linalg.solve(x.T @ x + 1e-9 * np.eye(x.shape[1]), x.T @ y)
        return np.asarray((y - x @ law)[:, 0])

    flat = np.zeros(PIECES)
    before = float(np.linalg.norm(missed(flat))) + 1e-9

    def loss(logarithms: Array) -> Array:
        return np.append(missed(logarithms) / before, STIFFNESS / PIECES * np.diff(logarithms))

    found = scipy.optimize.least_squares(loss, flat, bounds=(-4, 4), ftol=0.01, max_nfev=12)
    if np.linalg.norm(found.fun) > WORTH:
        return None
    slopes, unit = np.exp(found.x), data.units[name]
    slopes /= np.sqrt(np.mean(slopes[places] ** 2))  # so that the sensor's noise keeps its size
    straight = knots[0] + np.r_[0, np.cumsum(slopes * np.diff(knots))]
    straight -= np.interp(seen, knots, straight).mean()
    curved = replace(unit, curve=(tuple(knots.tolist()), tuple(straight.tolist())))
    changes = Data(data.task, data.episodes, data.units | {name: curved}).changes[name]
    curved = replace(curved, pace=float(np.sqrt(np.mean(changes**2))))
    return Data(data.task, data.episodes, data.units | {name: curved})
