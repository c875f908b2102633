"""The array types that the package passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def lagged(values: Array, steps: float) -> Array:
    """Return rows behind a first-order lag. `scipy.signal` would take half a second to load."""
    import scipy.linalg

    bands = np.array([[steps], [1 - steps]], float).repeat(len(values), axis=1)
    return np.asarray(scipy.linalg.solve_banded((1, 0), bands, values, check_finite=False))
