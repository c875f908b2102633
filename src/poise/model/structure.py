"""Finds the equation of one reading: its order, its dead times and its nonlinear terms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, islice

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from poise.arrays import Array, Indices, Mask
from poise.model.data import Data, Variable
from poise.model.noise import Noise
from poise.model.terms import (
    EXACT,
    Factor,
    Polynomial,
    Table,
    Term,
    price,
    product,
    stepwise,
    variables_of,
)

MAX_ORDER = 4
ROUNDS = 6  # each may add products of the terms so far
CANDIDATE_VALUES = 1_200_000  # of all the products that a round looks at
PROMISING = 60  # of those, the ones that match the residual best
STRAY = 5  # times the price, for a past command far from the others
ORDER_PRICE = 0.02
CANCELLED, LONG_RUN = 0.5, 400  # see `_cancels`: its price, and the steps that count as for ever
PATIENT = 0.003  # the jolts of a patient noise, over the sensor's
ALIKE = 15  # of its errors in a row say about as much as one
DOUBT = 30.0  # see `doubt`
HARMONICS = ((0,), (1,), (0, 1), (1, 1), (0, 1, 1), (1, 1, 1))  # of a sine (0) and a cosine (1)


@dataclass(frozen=True)
class Equation:
    """A reading's change in a step is the sum of the terms, and the noise."""

    terms: Polynomial
    noise: Noise
    loss: float = np.inf  # the log of the innovations' variance, plus the terms' prices
    weights: Array | float = 1.0  # of the rows (Huber): a wall or a glitch must not bend the law


def present(data: Data, name: str) -> list[Variable]:
    """Return the variables that say where a sensor is."""
    turns = data.task.sensors[name].period
    return (
        [Variable("sine", name), Variable("cosine", name)] if turns else [Variable("value", name)]
    )


class Search:
    """Fits `target` in the usable rows. With a `name`, it is that sensor's next change."""

    def __init__(self, data: Data, name: str | None, target: Array, usable: Mask) -> None:
        self.data, self.name = data, name
        rows = np.flatnonzero(usable)
        begins = np.flatnonzero(np.diff(rows, prepend=-2) > 1)
        self.ages = np.arange(len(rows)) - np.repeat(begins, np.diff(begins, append=len(rows)))
        self.table, self.y = Table(data, rows), target[rows]
        self._angles = [present(data, n) for n, s in data.task.sensors.items() if s.period]
        self._angles += [[Variable("value", n) for n in pair] for pair in data.circles]
        self._usual = float(np.sqrt(np.mean(self.y**2))) + 1e-12
        self.least = EXACT * float(self.y.std()) + 1e-12

    def linear(
        self, others: Sequence[Variable], orders: int = MAX_ORDER, *, patient: bool = False
    ) -> Equation:
        """Try each order, since a higher one goes with a shorter dead time."""
        name, terms = self.name, [(Factor(variable),) for variable in others]
        if name is None:
            return self._select(Equation({(): 0.0}, Noise(1e-9, 1)), terms)
        here, jitter = present(self.data, name), self.data.jitter(name) + self.least
        wander, found = 0.15 * (not self.data.whole_state), list[Equation]()
        for order in range(1, orders + 1):
            own = [*here, *(Variable("change", name, lag) for lag in range(order - 1))]
            forced = dict.fromkeys([(), *((Factor(variable),) for variable in own)], 0.0)
            # Start from a slow chain of lags, whose filter takes most of the noise out.
            lags = np.poly([0.85] * order)
            slopes = (-lags.sum(), *np.cumsum(lags[::-1])[::-1][2:])
            starts = [
                Noise(jitter, k * jitter, wander * k * jitter, own=slopes) for k in (0.003, 0.3)
            ]
            if self.data.under_way:  # or lasting loads pass for an integrator that a zero cancels
                lasting = 2 * lags.sum() * jitter
                starts.append(Noise(jitter, 0.003 * jitter, lasting, 0.999, own=slopes))
            if patient:
                starts = [Noise(jitter, PATIENT * jitter, own=slopes, patient=True)]
            fit = min(
                (self._select(Equation(forced, noise), terms, len(forced)) for noise in starts),
                key=_loss,
            )
            for _ in range(3):
                better = self._select(replace(fit, terms=forced), terms, len(forced))
                fit, gain = min(fit, better, key=_loss), fit.loss - better.loss
                if gain < 0.003:
                    break
            found.append(replace(fit, loss=fit.loss + ORDER_PRICE * order))
            if order > 1 and found[-1].loss > found[-2].loss:
                break
        return min(found, key=_loss)

    def nonlinear(
        self, first: Equation, linear: Sequence[Variable], factors: Sequence[Variable]
    ) -> Equation:
        """Add products and bends of the `factors`. Any term may then be dropped."""
        best = self._select(first, [(Factor(variable),) for variable in linear], 1)
        for _ in range(ROUNDS):
            singles = [(Factor(variable),) for variable in linear]
            fit = self._select(best, [*singles, *self._promising(best, factors)], 1)
            best, gain = min(best, fit, key=_loss), best.loss - fit.loss
            if gain < 0.01:
                break
        return best

    def beside(
        self, first: Equation, now: list[Variable], linear: list[Variable], factors: list[Variable]
    ) -> Equation:
        """Go on with more variables, if they help at once: alone, or turned by an angle."""
        turns = [(), *((Factor(variable),) for pair in self._angles for variable in pair)]
        before = [Variable("change", v.name) for v in now if Variable("change", v.name) in linear]
        terms = [product(turn, (Factor(v),)) for v in [*now, *before] for turn in turns]
        fit = self._select(first, terms)
        if not any(variable.lag < 0 for variable in variables_of(fit.terms)):
            return first
        return (
            self.nonlinear(fit, linear + now, factors + now)
            if fit.loss < first.loss - 0.05
            else first
        )

    def _select(self, start: Equation, candidates: Sequence[Term], forced: int = 1) -> Equation:
        """Choose terms under the start's noise and weights, and then fit those again."""
        terms, count = list(dict.fromkeys([*start.terms, *candidates])), len(self.y)
        columns = np.column_stack([self.table.columns(terms), self.y])
        white = start.noise.whiten(columns, self.ages)[0] * np.sqrt(start.weights)[..., None]
        gram = white.T @ white
        gram[-1, -1] += count * (self.least / self._deviation(start.noise)) ** 2
        gram[:-1, :-1] += np.diag([doubt(term) for term in terms]) / self._usual**2
        dearer = ALIKE if start.noise.patient else 1
        prices = dearer * np.array([price(term, count) for term in terms])
        prices[:forced] = -1
        chosen, values, _ = stepwise(gram, prices, len(start.terms), count)
        if (stray := _stray(terms, chosen, values * np.sqrt(np.diag(gram)[chosen]))).any():
            prices[stray] *= STRAY
            chosen, values, _ = stepwise(gram, prices, len(start.terms), count)
        found = dict(zip((terms[k] for k in chosen), values.tolist(), strict=True))
        residual = self.y - columns[:, chosen] @ values
        noise = replace(start.noise, own=self._slopes(found))
        weights = huber(noise.white(residual, self.ages))
        if self.name:
            noise = noise.fitted(residual, self.ages, weights)
        white, spread = noise.whiten(residual[:, None], self.ages)
        weights = huber(white[:, 0])
        errors = np.sqrt((2 - weights) * weights) * white[:, 0]
        variance = (np.mean(errors**2) if noise.patient else _unforeseen(errors)) * np.exp(spread)
        loss = np.log(variance + self.least**2) + dearer * sum(price(t, count) for t in found)
        loss += CANCELLED * (self.data.under_way and _cancels(found, noise.own, self.name))
        return Equation(found, noise, float(loss), weights)

    def _deviation(self, noise: Noise) -> float:
        return float(np.exp(noise.whiten(self.y[:, None], self.ages)[1] / 2))

    def _slopes(self, terms: Polynomial) -> tuple[float, ...]:
        return own_slopes(self.table, self.name, terms) if self.name else (0.0,)

    def _promising(self, fit: Equation, variables: Sequence[Variable]) -> list[Term]:
        """Return the products that explain most of what the present terms leave."""
        count = max(2 * PROMISING, min(CANDIDATE_VALUES // len(self.y), 1500))
        new = (term for term in self._products(fit, variables) if term not in fit.terms)
        terms = list(dict.fromkeys(islice(new, count)))
        columns = np.column_stack([self.y, self.table.columns([*fit.terms, *terms])])
        white = fit.noise.whiten(columns, self.ages)[0] * np.sqrt(fit.weights)[..., None]
        known = np.linalg.qr(white[:, 1 : 1 + len(fit.terms)])[0]
        residual, new_ones = white[:, 0] - known @ (known.T @ white[:, 0]), white[:, -len(terms) :]
        whole = np.einsum("ij,ij->j", new_ones, new_ones)
        sizes = whole * (1 + 1e-9) - ((known.T @ new_ones) ** 2).sum(axis=0) + 1e-300
        worth = (residual @ new_ones) ** 2 / sizes / (residual @ residual + 1e-300)
        worth -= [price(term, len(self.y)) for term in terms]
        return [terms[k] for k in np.argsort(-worth)[:PROMISING]]

    def _products(self, fit: Equation, variables: Sequence[Variable]) -> Iterator[Term]:
        """Yield candidates, the likelier first."""
        used = [v for v in variables_of(fit.terms) if v in variables]
        singles = [(Factor(v),) for v in dict.fromkeys([*used, *variables])]
        bends = [(bend,) for variable in used for bend in self._bends(variable)]
        stems = [term for term in fit.terms if 0 < len(term) < 5]
        yield from bends
        for pair in self._angles:  # the mechanics of anything that turns has such terms
            turns = [product(*((Factor(pair[k]),) for k in ks)) for ks in HARMONICS]
            others = [(), *(single for single in singles if single[0].variable not in pair)]
            for rest in combinations_with_replacement(others, 2):
                yield from (product(turn, *rest) for turn in turns)
        yield from (product(stem, single) for single in singles for stem in stems)
        yield from (product(*pair) for pair in combinations_with_replacement(singles, 2))
        yield from ((bend,) for v in variables if v not in used for bend in self._bends(v))
        yield from (product(*three) for three in combinations_with_replacement(singles, 3))
        yield from (product(bend, single) for single in singles for bend in bends)

    def _bends(self, variable: Variable) -> list[Factor]:
        """Return hinges across a variable's range, and ever narrower ramps through its zero."""
        values, unit = self.table.factor(Factor(variable)), self.data.units[variable.name]
        if variable.kind not in ("value", "change") or len(np.unique(values[:400])) < 5:
            return []
        low, high = values.min(), values.max()
        knots = np.linspace(low, high, 8)[1:-1].round(6).tolist()
        clips = [(-np.inf, knot) if knot < (low + high) / 2 else (knot, np.inf) for knot in knots]
        zero = -unit.centre / unit.scale * (variable.kind == "value")
        if low < zero < high:
            # On a change, a ramp would damp small swings as friction does, and mostly not be there.
            halves = (0.03, 0.1, 0.3) if variable.kind == "value" else ()
            clips += [(zero - half, zero + half) for half in halves] + [(zero, np.inf)]
        return [Factor(variable, clip) for clip in clips]


def doubt(term: Term) -> float:
    """Return the precision of a coefficient before any data, in the target's usual size.

    A hinge that few rows reach would otherwise get a huge one, and wreck every forecast beyond it.
    """
    hinges = [factor for factor in term if factor.clip and np.isinf(factor.clip).any()]
    return DOUBT * bool(hinges)


def _unforeseen(residual: Array) -> float:
    """Return the variance that its own past leaves, or a higher order would win by shaping it."""
    rows = sliding_window_view(np.r_[np.zeros(3), residual], 4)
    gram = rows.T @ rows
    past = gram[:3, :3] + (1e-9 * gram[3, 3] + 1e-300) * np.eye(3)
    return float(gram[3, 3] - gram[3, :3] @ np.linalg.solve(past, gram[:3, 3])) / len(residual)


def _cancels(terms: Polynomial, own: tuple[float, ...], name: str | None) -> bool:
    """Whether a zero cancels an integrator, for each input.

    Such an equation takes a lasting load for a single jolt, so it fits a log well. But it does not
    know which command holds which reading.
    """
    depth = 1 + max((variable.lag for variable in variables_of(terms)), default=0)
    inputs: dict[str, Array] = {}
    for term, value in terms.items():
        match term:
            case [Factor(("value", source, lag), clip)] if source != name and not clip:
                inputs.setdefault(source, np.zeros(depth))[lag] = value
    if not inputs or abs(own[0]) * LONG_RUN > 1 - sum(own[1:]):
        return False
    return all(abs(b.sum()) * LONG_RUN < abs(b.cumsum().cumsum()).max() for b in inputs.values())


def _stray(terms: Sequence[Term], chosen: Indices, effects: Array) -> Mask:
    """Mark the past commands that lie far from the one with the most effect."""
    singles = [terms[k][0].variable for k in chosen[abs(effects).argsort()] if len(terms[k]) == 1]
    main = {name: lag for kind, name, lag in singles if kind == "value"}
    firsts = (term[0].variable if term else Variable("change", "") for term in terms)
    return np.array([v.kind == "value" and abs(v.lag - main.get(v.name, 0)) > 3 for v in firsts])


def own_slopes(table: Table, name: str, terms: Polynomial) -> tuple[float, ...]:
    """Return how a sensor's change depends on its value and its last changes, on average."""
    lags = [v.lag for v in variables_of(terms) if v[:2] == ("change", name)]
    slopes = np.zeros(max(lags, default=-1) + 2)
    for term, value in terms.items():
        for place, (variable, clip) in enumerate(term):
            if variable.name == name and variable.kind in ("value", "change"):
                rest = table.columns([term[:place] + term[place + 1 :]])[:, 0]
                if clip:
                    values = table.factor(Factor(variable))
                    rest = rest * (clip[0] <= values) * (values <= clip[1])
                rate = variable.kind == "change"
                pace = table.data.units[name].pace if rate else 1
                slopes[rate + variable.lag] += value * rest.mean() / pace
    return tuple(slopes.tolist())


def huber(residual: Array) -> Array:
    """Return the weights with which large residuals count only linearly, along the first axis."""
    usual = np.maximum(1.5 * np.median(np.abs(residual), axis=0), 0.3 * residual.std(axis=0))
    return np.asarray(1 / np.maximum(np.abs(residual) / (3 * usual + 1e-30), 1))


def _loss(equation: Equation) -> float:
    return equation.loss
