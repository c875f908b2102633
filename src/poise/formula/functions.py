"""Functions built from the basic operations, so that they vectorise and export as they are."""

import math
from collections.abc import Iterable, Sequence

from poise.formula.sheet import Sheet, Value

# Taylor's series of sin(2 pi x) / x in x squared: within 1e-7 over a quarter turn.
SINE = [(-1) ** k * math.tau ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(6)]
TANH_END = 4.97  # where the [7/6] Padé approximant of tanh, good to 1e-4, is about to pass 1


def total(sheet: Sheet, values: Iterable[Value]) -> Value:
    """Return the sum, which is 0 if there is nothing to add."""
    return sheet.value(sum(values, 0.0))


def wrap(value: Value, period: float | None) -> Value:
    """Shift by whole periods to within half a period of 0."""
    return value if period is None else value - (value / period + 0.5).floor() * period


def sine(turns: Value) -> Value:
    """Return sin(2 pi turns)."""
    x = wrap(turns, 1.0)
    x = 2 * x.clip(-0.25, 0.25) - x  # mirrored into the quarter turns on either side of 0
    return x * _polynomial(x * x, SINE)


def cosine(turns: Value) -> Value:
    """Return cos(2 pi turns)."""
    return sine(turns + 0.25)


def tanh(value: Value) -> Value:
    x = value.clip(-TANH_END, TANH_END)
    above = _polynomial(x * x, [135135, 17325, 378, 1])
    return x * above / _polynomial(x * x, [135135, 62370, 3150, 28])


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    result = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        result = result * x + coefficient
    return result
