"""Adam (Kingma and Ba, 2015) with decoupled weight decay, and minibatch training."""

import math

import numpy as np
from numpy.typing import ArrayLike

from poise.errors import InputError
from poise.nets import checks
from poise.nets.mlp import MLP
from poise.nets.passes import NO_SLOPES, Floats, Integers, Net, Patterns, backward
from poise.nets.target import kernel, routine
from poise.nets.vector import Pointer, address

# Adam's standard parameters.
_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8


@kernel
def _update(
    weights: Floats, gradient: Floats, moments: Floats, count: int, rate: float, decay: float
) -> None:
    """Apply update number `count`, from 1."""
    single = np.float32
    step = single(rate / (1 - math.pow(_BETA1, float(count))))
    unbias = single(1 / (1 - math.pow(_BETA2, float(count))))
    keep = single(1 - rate * decay)
    for index in range(len(weights)):
        slope = gradient[index]
        mean = single(_BETA1) * moments[0, index] + single(1 - _BETA1) * slope
        square = single(_BETA2) * moments[1, index] + single(1 - _BETA2) * slope * slope
        moments[0, index], moments[1, index] = mean, square
        size = math.sqrt(square * unbias) + single(_EPSILON)
        weights[index] = keep * weights[index] - step * mean / size


@routine
def _shuffle(order: Integers, state: np.uint64) -> np.uint64:
    """Fisher and Yates's shuffle, on the high bits of Knuth's MMIX generator. Return its state."""
    half = np.uint64(32)
    for last in range(len(order) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> half) * np.uint64(last + 1)) >> half
        order[last], order[other] = order[other], order[last]
    return state


@routine
def _gather(to: Pointer, batch: int, source: Pointer, size: int, order: Integers, at: int) -> None:
    """Copy the columns order[at : at + batch] of a matrix of `size` floats."""
    n = len(order)
    for row in range(0, size, n):
        for column in range(min(batch, n - at)):
            to[column] = source[row + np.int64(order[np.uint64(at + column)])]
        to = to + batch


@kernel
def _train(
    net: Net,
    loss: int,
    data: Patterns,
    minibatch: Patterns,
    spaces: tuple[Floats, Floats, Floats],
    adam: tuple[Floats, int, float, float],
    scale: np.float32,
    order: Integers,
    state: np.uint64,
    epochs: int,
) -> float:
    weights, (x, y, importance) = net[2], minibatch
    work, gradient, slopes = spaces
    moments, count, rate, decay = adam
    batch, first, total = x.shape[1], np.int64(0), 0.0
    for _ in range(epochs):
        state, total = _shuffle(order, state), 0.0
        for at in range(0, len(order), batch):
            _gather(address(x), batch, address(data[0]), data[0].size, order, at)
            _gather(address(y), batch, address(data[1]), data[1].size, order, at)
            _gather(address(importance), batch, address(data[2]), data[2].size, order, at)
            for index in range(len(gradient)):
                gradient[index] = 0.0
            n = min(batch, len(order) - at)
            total += backward(net, loss, minibatch, first, n, work, gradient, slopes)
            for index in range(len(gradient)):
                gradient[index] *= scale
            count += 1
            _update(weights, gradient, moments, count, rate, decay)
    return total


class Adam:
    """Updates a net's weights in place. `rate` may be changed between calls."""

    def __init__(self, net: MLP, rate: float = 3e-3, decay: float = 0.0) -> None:
        self.net = net
        self.rate = rate
        self.decay = decay
        self._moments = np.zeros((2, len(net.weights)), np.float32)
        self._count = 0

    def step(self, gradient: Floats) -> None:
        """Apply one update, given a loss's derivatives by the net's weights."""
        weights, gradient = self.net.weights, np.ascontiguousarray(gradient, np.float32)
        if gradient.shape != weights.shape:
            raise InputError(f"The gradient has shape {gradient.shape}, not {weights.shape}.")
        self._count += 1
        _update(weights, gradient, self._moments, self._count, float(self.rate), float(self.decay))

    def train(
        self,
        x: Floats,
        y: Floats,
        rng: np.random.Generator,
        *,
        epochs: int,
        batch: int = 256,
        weights: ArrayLike | None = None,
        loss: str = "squared",
    ) -> float:
        """Train on shuffled minibatches of x (d, n) and y (k, n). Return the last epoch's loss.

        `weights` and `loss` are as in `MLP.fit`. Each pattern counts the same, also in the short
        batch that may end an epoch.
        """
        epochs, batch = checks.count("epochs", epochs, 1), checks.count("batch", batch, 1)
        net = self.net
        x = checks.finite("inputs", checks.rows("inputs", x, net.sizes[0]).T).T
        y = checks.finite("targets", checks.rows("targets", y, net.sizes[-1]).T).T
        code, importance, terms = checks.objective(loss, net.output, x, y, weights)
        n = x.shape[1]
        batch = min(batch, n)
        data = x, y, importance
        total = _train(
            net.parts,
            code,
            data,
            tuple(part[..., :batch].copy() for part in data),
            (net.layout.workspace(), np.empty_like(net.weights), NO_SLOPES),
            (self._moments, self._count, float(self.rate), float(self.decay)),
            np.float32(1 / (batch * terms)),
            np.arange(n, dtype=np.uint32),
            rng.integers(2**64, dtype=np.uint64),
            epochs,
        )
        self._count += epochs * -(-n // batch)
        return float(total / (n * terms))
