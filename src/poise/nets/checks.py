"""Checks that turn what users pass into the arrays that the kernels trust."""

import numpy as np
from numpy.typing import ArrayLike

from poise.errors import InputError, suggest
from poise.nets.functions import CROSS_ENTROPY, SOFTMAX, SQUARED
from poise.nets.passes import NOTHING, Floats

_LOSSES = {"squared": SQUARED, "cross-entropy": CROSS_ENTROPY, "softmax": SOFTMAX}
_NEEDS = {"cross-entropy": "sigmoid", "softmax": "linear"}


def finite(name: str, values: ArrayLike) -> Floats:
    """Return finite float32 in feature-major order, copying only if they are not so already."""
    try:
        with np.errstate(over="ignore"):
            array: Floats = np.require(values, np.float32, ["F", "A", "W", "E"])
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} must be an array of numbers: {error}") from error
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(
            f"The {name} hold NaN, infinity or a number too large for float32 at index {place}. "
            "Remove or rescale such values."
        )
    return array


def patterns(name: str, values: ArrayLike, features: int) -> Floats:
    """Turn one row per pattern into one row per feature."""
    array = finite(name, values)
    if array.ndim == 1 and features == 1:
        return array[None, :]
    if array.ndim != 2 or array.shape[1] != features:
        raise InputError(
            f"The {name} have shape {array.shape}, but this net needs (n, {features}): "
            "one row per pattern."
        )
    return array.T


def rows(name: str, values: ArrayLike, features: int) -> Floats:
    """Check only the shape of what already has one row per feature."""
    array = np.ascontiguousarray(values, np.float32)
    if array.ndim != 2 or len(array) != features:
        raise InputError(
            f"The {name} have shape {array.shape}, but this net needs ({features}, n): "
            "one column per pattern."
        )
    return array


def destination(name: str, array: Floats, shape: tuple[int, ...]) -> Floats:
    """Check an array that a kernel will write into."""
    if array.shape != shape or array.dtype != np.float32 or not array.flags.carray:
        raise InputError(
            f"'{name}' must be a writable C-contiguous float32 array of shape {shape}."
        )
    return array


def count(name: str, value: object, least: int) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"'{name}' must be a whole number from {least} up, not {value!r}.")
    return int(value)


def objective(
    loss: str, output: str, x: Floats, y: Floats, weights: ArrayLike | None
) -> tuple[int, Floats, int]:
    """Return the loss's code, the weights scaled to a mean of 1, and the loss's terms a pattern."""
    n = x.shape[1]
    if n == 0 or y.shape[1] != n:
        raise InputError(
            f"There are {n} input patterns and {y.shape[1]} targets. "
            "Give at least one pattern, and a target for each."
        )
    if loss not in _LOSSES:
        raise InputError(f"There is no loss '{loss}'. {suggest(loss, _LOSSES)}")
    if _NEEDS.get(loss, output) != output:
        raise InputError(f"The loss '{loss}' needs a net with output='{_NEEDS[loss]}'.")
    # Targets that are sums of probabilities may miss the range by a rounding error.
    if loss != "squared" and not -1e-4 <= y.min() <= y.max() <= 1 + 1e-4:
        raise InputError(
            f"The loss '{loss}' needs targets from 0 to 1, but they span {y.min()} to {y.max()}."
        )
    terms = 1 if loss == "softmax" else len(y)
    if weights is None:
        return _LOSSES[loss], NOTHING, terms
    importance = finite("pattern weights", weights)
    if importance.shape != (n,) or importance.min() < 0 or not importance.any():
        raise InputError(
            f"The pattern weights must have shape ({n},), with none negative and some positive."
        )
    scaled = importance / importance.mean(dtype=np.float64)
    return _LOSSES[loss], scaled.astype(np.float32), terms
