"""Activations and losses, on vectors of patterns."""

import math

import numpy as np

from poise.nets.activation import TANH_DENOMINATOR, TANH_LIMIT, TANH_NUMERATOR
from poise.nets.target import ROW, WIDTH, inlined, routine
from poise.nets.vector import (
    Pointer,
    Vector,
    exponent,
    fma,
    if_less,
    keep_small,
    load,
    magnitude,
    power_of_two,
    repeat,
    store,
)

# With GIVEN, the targets are already the slopes of a loss that the caller knows.
SQUARED, CROSS_ENTROPY, SOFTMAX, GIVEN = range(4)

_ZERO = np.float32(0.0)
_LN2 = math.log(2.0)
_LN2_HIGH = 355 / 512  # so short that its product with an exponent is exact
_ROUNDER = 1.5 * 2.0**23  # adding this rounds a float32 to a whole number
_LOWEST_POWER = -87.0  # exp of anything lower is no normal float32
# Rprop follows only the gradient's sign, so even this slope leads a saturated output back.
_LEAST_SLOPE = 1e-20
# Smaller errors would breed subnormal numbers, which many processors handle slowly.
_NEGLIGIBLE = 1e-30


@inlined
def tanh(z: Vector) -> Vector:
    z = if_less(z, -TANH_LIMIT, -TANH_LIMIT, z)
    z = if_less(TANH_LIMIT, z, TANH_LIMIT, z)
    s, p, q = z * z, TANH_NUMERATOR, TANH_DENOMINATOR
    above = fma(fma(fma(p[3], s, p[2]), s, p[1]), s, p[0])
    below = fma(fma(s + q[2], s, q[1]), s, q[0])  # q[3] is 1
    return z * above / below


@inlined
def _exp(z: Vector) -> Vector:
    """Return exp(z) for z <= 0, as a power of two times a Taylor series."""
    z = if_less(z, _LOWEST_POWER, _LOWEST_POWER, z)
    whole = fma(z, 1 / _LN2, _ROUNDER) - _ROUNDER
    r = fma(whole, _LN2_HIGH - _LN2, fma(whole, -_LN2_HIGH, z))
    series = fma(fma(fma(r, 1 / 720, 1 / 120), r, 1 / 24), r, 1 / 6)
    return fma(fma(fma(series, r, 0.5), r, 1.0), r, 1.0) * power_of_two(whole)


@inlined
def _log(a: Vector) -> Vector:
    """Return log(a) for a >= 1, from its exponent and the series of 2 atanh."""
    whole = exponent(a * 2.0**0.5)
    power = power_of_two(whole)
    r = (a - power) / (a + power)
    s = r * r
    return fma(whole, _LN2, r * fma(fma(fma(s, 2 / 7, 2 / 5), s, 2 / 3), s, 2.0))


@inlined
def sigmoid(z: Vector) -> tuple[Vector, Vector, Vector]:
    """Return the sigmoid and its slope, both exact in the tails, and 1 + exp(-|z|)."""
    tail = _exp(0.0 - magnitude(z))
    total = 1.0 + tail
    high = 1.0 / total
    low = tail * high
    slope = low * high
    return if_less(z, 0.0, low, high), if_less(slope, _LEAST_SLOPE, _LEAST_SLOPE, slope), total


@inlined
def _flush(error: Vector) -> Vector:
    return if_less(magnitude(error), _NEGLIGIBLE, 0.0, error)


@inlined
def _softmax_errors(z: Pointer, targets: Pointer, outputs: int, weight: Vector) -> Vector:
    top = load(z)
    for row in range(ROW, outputs * ROW, ROW):
        top = if_less(top, load(z + row), load(z + row), top)
    total = mass = loss = repeat(_ZERO)
    for row in range(0, outputs * ROW, ROW):
        logit, target = load(z + row) - top, load(targets + row)
        odds = _exp(logit)
        store(z + row, odds)
        total, mass, loss = total + odds, mass + target, loss - target * logit
    share = mass / total
    for row in range(0, outputs * ROW, ROW):
        store(z + row, _flush(weight * (load(z + row) * share - load(targets + row))))
    return fma(mass, _log(total), loss)


@inlined
def _unit_error(z: Vector, target: Vector, squashed: bool, loss: int) -> tuple[Vector, Vector]:
    """Return one output's loss, and its derivative by the output's weighted sum z."""
    if not squashed:
        if loss == GIVEN:
            return repeat(_ZERO), target
        miss = z - target
        return miss * miss, miss + miss
    output, slope, total = sigmoid(z)
    miss = output - target
    if loss == GIVEN:
        return repeat(_ZERO), target * slope
    if loss == SQUARED:
        return miss * miss, (miss + miss) * slope
    return _log(total) + z * (if_less(z, 0.0, 0.0, 1.0) - target), miss


@routine
def output_errors(z: Pointer, outputs: int, columns: int, squashed: bool, loss: int) -> float:
    """Replace the last layer's sums z by the loss's derivatives, and return the summed loss.

    After the rows of z come as many of targets, and then one of the patterns' weights.
    """
    keep_small()
    targets = z + outputs * ROW
    weights = targets + outputs * ROW
    total = repeat(_ZERO)
    for column in range(0, columns, WIDTH):
        weight = load(weights + column)
        if loss == SOFTMAX:
            value = _softmax_errors(z + column, targets + column, outputs, weight)
            total = fma(weight, value, total)
        else:
            for at in range(column, outputs * ROW, ROW):
                value, error = _unit_error(load(z + at), load(targets + at), squashed, loss)
                store(z + at, _flush(weight * error))
                total = fma(weight, value, total)
    store(targets, total)
    result = 0.0
    for lane in range(WIDTH):
        result += targets[lane]
    return result
