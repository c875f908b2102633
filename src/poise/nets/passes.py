"""Whole passes through a net, one block of patterns at a time.

The workspace has a row for each input and unit, layer after layer, then rows for the targets and
the patterns' weights. Errors overwrite activations on the way back, which halves the memory.
Data is feature-major: one row per feature, one column per pattern.
"""

import threading
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poise.nets.functions import GIVEN, output_errors, sigmoid, tanh
from poise.nets.products import add_gradient, pass_back, tile_slots, weigh
from poise.nets.target import BLOCK, ROW, WIDTH, inlined, kernel, routine
from poise.nets.vector import Pointer, address, aligned, keep_small, load, repeat, store

Floats = NDArray[np.float32]
Integers = NDArray[np.integer[Any]]
# Plain tuples, since Numba takes 6 µs longer to call a kernel with a named one.
Net = tuple[Integers, Integers, Floats, bool]  # sizes, slots, weights, and whether it is squashed
Patterns = tuple[Floats, Floats, Floats]  # inputs, targets, and the importance of each pattern

_ZERO, _ONES = np.float32(0.0), np.ones(BLOCK, np.float32)
NOTHING = np.empty(0, np.float32)
NO_SLOPES = np.empty((0, 0), np.float32)


class _Thread(threading.local):
    work: Floats = NOTHING


_thread = _Thread()


@dataclass(frozen=True)
class Layout:
    """What the passes need to know of a net's shape."""

    sizes: Integers
    slots: Integers  # for each weight, where its gradient is summed
    floats: int  # in a workspace

    def workspace(self) -> Floats:
        """Return the calling thread's workspace, which every net shares."""
        if len(_thread.work) < self.floats:
            _thread.work = np.zeros(self.floats, np.float32)
        return _thread.work


@cache
def layout(sizes: tuple[int, ...]) -> Layout:
    slots = tile_slots(sizes)
    rows = sum(sizes) + len(sizes) + sizes[-1] + 3  # three to spare, for alignment and edge tiles
    return Layout(np.array(sizes, np.int64), slots, rows * ROW + int(slots.max()) + 4)


@routine
def _copy(to: Pointer, to_row: int, source: Pointer, source_row: int, rows: int, n: int) -> None:
    keep_small()
    whole = n - n % WIDTH
    for _ in range(rows):
        for column in range(0, whole, WIDTH):
            store(to + column, load(source + column))
        for column in range(whole, n):
            to[column] = source[column]
        to, source = to + to_row, source + source_row


@routine
def _fetch(to: Pointer, source: Pointer, source_row: int, rows: int, n: int) -> None:
    """Copy n patterns into the workspace, and fill their last vector with zeros."""
    keep_small()
    if n % WIDTH:
        for row in range(rows):
            store(to + row * ROW + (n - n % WIDTH), repeat(_ZERO))
    _copy(to, ROW, source, source_row, rows, n)


@inlined
def _padded(n: int) -> int:
    return (n + WIDTH - 1) // WIDTH * WIDTH


@routine
def _rise(sizes: Integers, w: Pointer, x: Pointer, columns: int) -> tuple[Pointer, Pointer]:
    """Run every layer but for the output's activation. Return the weights' end, and the sums."""
    for layer in range(1, len(sizes)):
        inputs, units = sizes[layer - 1], sizes[layer]
        weigh(w, inputs, units, x, columns)
        w, x = w + (inputs + 1) * units, x + (inputs + 1) * ROW
        if layer < len(sizes) - 1:
            for unit in range(units):
                for at in range(unit * ROW, unit * ROW + columns, WIDTH):
                    store(x + at, tanh(load(x + at)))
    return w, x


@kernel
def forward(
    sizes: Integers,
    weights: Floats,
    squashed: bool,
    x: Floats,
    out: Floats,
    first: int,
    last: int,
    work: Floats,
) -> None:
    """Write the outputs for columns `first` to `last` of x into the same columns of `out`."""
    rows, (inputs, stride), outputs = aligned(address(work)), x.shape, out.shape[0]
    for start in range(first, last, BLOCK):
        n = min(BLOCK, last - start)
        _fetch(rows, address(x) + start, stride, inputs, n)
        _, z = _rise(sizes, address(weights), rows, _padded(n))
        if squashed:
            for unit in range(outputs):
                for at in range(unit * ROW, unit * ROW + n, WIDTH):
                    store(z + at, sigmoid(load(z + at))[0])
        _copy(address(out) + start, stride, z, ROW, outputs, n)


@kernel
def backward(
    net: Net,
    loss: int,
    data: Patterns,
    first: int,
    last: int,
    work: Floats,
    gradient: Floats,
    slopes: Floats,
) -> float:
    """Return the loss summed over columns `first` to `last`, and add its gradient to `gradient`.

    `slopes` receives the derivatives by x. It, `gradient` and the importance may each be empty.
    The tiles that `slots` points into are at the end of `work`.
    """
    keep_small()
    (sizes, slots, weights, squashed), (x, y, importance) = net, data
    rows, (inputs, stride), outputs = aligned(address(work)), x.shape, y.shape[0]
    room = slots[sizes[1] * (inputs + 1) - 1] // 4 * 4 + 4  # the first layer's biases are last
    tiles = address(work) + (len(work) - room)
    for slot in range(room if len(gradient) else 0):
        tiles[slot] = 0.0
    total = 0.0
    for start in range(first, last, BLOCK):
        n = min(BLOCK, last - start)
        columns = _padded(n)
        _fetch(rows, address(x) + start, stride, inputs, n)
        w, z = _rise(sizes, address(weights), rows, columns)
        _fetch(z + outputs * ROW, address(y) + start, stride, outputs, n)
        shares = z + 2 * outputs * ROW
        if len(importance):
            _fetch(shares, address(importance) + start, stride, np.int64(1), n)
        else:
            _fetch(shares, address(_ONES), stride, np.int64(1), n)
        total += output_errors(z, outputs, columns, squashed, loss)
        sums = tiles
        for layer in range(len(sizes) - 1, 0, -1):
            below, units = sizes[layer - 1], sizes[layer]
            w, z = w + -(below + 1) * units, z + -(below + 1) * ROW
            if len(gradient):
                sums = add_gradient(sums, below, units, z, columns)
            if layer > 1 or loss == GIVEN:
                pass_back(w, below, units, z, columns, layer > 1)
        if loss == GIVEN:
            _copy(address(slopes) + start, stride, rows, ROW, inputs, n)
    for index in range(len(gradient)):
        gradient[index] += tiles[slots[index]]
    return total
