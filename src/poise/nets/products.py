"""The matrix products of one layer, on a block of patterns.

A block has one row per unit, ROW floats apart, and `columns` patterns, a multiple of WIDTH.
After a layer's inputs comes one row for the biases' input of 1, and then come its units.
"""

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from poise.nets.target import LANES, ROW, WIDTH, inlined, routine
from poise.nets.vector import (
    Pointer,
    Vector,
    add_totals,
    fma,
    load,
    load_register,
    repeat,
    store,
    zero_register,
)

_Four = tuple[Vector, Vector, Vector, Vector]
_ZERO, _ONE = np.float32(0.0), np.float32(1.0)


@inlined
def _sum_four(
    w: Pointer, across: int, along: int, rows: Pointer, beside: int, depth: int, start: _Four
) -> _Four:
    """Return start[j] + the sum over i of w[j * across + i * along] * rows[i, j * beside]."""
    a, b, c, d = start
    end = rows + depth * ROW
    while rows != end:
        a = fma(w[0], load(rows), a)
        b = fma(w[across], load(rows + beside), b)
        c = fma(w[2 * across], load(rows + 2 * beside), c)
        d = fma(w[3 * across], load(rows + 3 * beside), d)
        w, rows = w + along, rows + ROW
    return a, b, c, d


@inlined
def _store_four(to: Pointer, gap: int, sums: _Four) -> None:
    store(to, sums[0])
    store(to + gap, sums[1])
    store(to + 2 * gap, sums[2])
    store(to + 3 * gap, sums[3])


@routine
def weigh(w: Pointer, inputs: int, units: int, x: Pointer, columns: int) -> None:
    """Write W x + b into the rows that follow x. Each sum adds its terms in the same order."""
    bias, z = w + inputs * units, x + (inputs + 1) * ROW
    tiled = units - units % 4
    for column in range(0, columns, WIDTH):
        for unit in range(0, tiled, 4):
            b = bias + unit
            start = repeat(b[0]), repeat(b[1]), repeat(b[2]), repeat(b[3])
            sums = _sum_four(w + unit * inputs, inputs, 1, x + column, 0, inputs, start)
            _store_four(z + unit * ROW + column, ROW, sums)
    # A unit that is left over fills its tile with four vectors of patterns, while there are four.
    wide = columns - columns % (4 * WIDTH)
    for unit in range(tiled, units):
        same = repeat(bias[unit])
        start = same, same, same, same
        for column in range(0, wide, 4 * WIDTH):
            sums = _sum_four(w + unit * inputs, 0, 1, x + column, WIDTH, inputs, start)
            _store_four(z + unit * ROW + column, WIDTH, sums)
        for column in range(wide, columns, WIDTH):
            sums = _sum_four(w + unit * inputs, 0, 1, x + column, 0, inputs, start)
            store(z + unit * ROW + column, sums[0])


@inlined
def _store_error(x: Pointer, error: Vector, hidden: bool) -> None:
    if hidden:
        activation = load(x)
        error = error * fma(activation * -1.0, activation, 1.0)
    store(x, error)


@routine
def pass_back(w: Pointer, inputs: int, units: int, x: Pointer, columns: int, hidden: bool) -> None:
    """Replace x by its errors, given those in the rows that follow; `hidden` if x is a tanh."""
    errors, zero = x + (inputs + 1) * ROW, repeat(_ZERO)
    start = zero, zero, zero, zero
    tiled = inputs - inputs % 4
    for column in range(0, columns, WIDTH):
        for row in range(0, tiled, 4):
            a, b, c, d = _sum_four(w + row, 1, inputs, errors + column, 0, units, start)
            to = x + row * ROW + column
            _store_error(to, a, hidden)
            _store_error(to + ROW, b, hidden)
            _store_error(to + 2 * ROW, c, hidden)
            _store_error(to + 3 * ROW, d, hidden)
    for row in range(tiled, inputs):
        for column in range(0, columns, WIDTH):
            sums = _sum_four(w + row, 0, inputs, errors + column, 0, units, start)
            _store_error(x + row * ROW + column, sums[0], hidden)


@inlined
def _dot_tile(sums: Pointer, four: Pointer, few: Pointer, count: int, columns: int) -> Pointer:
    """Add the dot products of four rows with each of `count` rows, at most three, to `sums`.

    `count` is a constant once this is inlined, so LLVM drops the products that are not stored.
    """
    zero = zero_register()
    a = b = c = d = e = f = g = h = i = j = k = m = zero
    end = four + columns
    while four != end:
        u, v, w = load_register(few), load_register(few + ROW), load_register(few + 2 * ROW)
        row = load_register(four)
        a, e, i = fma(row, u, a), fma(row, v, e), fma(row, w, i)
        row = load_register(four + ROW)
        b, f, j = fma(row, u, b), fma(row, v, f), fma(row, w, j)
        row = load_register(four + 2 * ROW)
        c, g, k = fma(row, u, c), fma(row, v, g), fma(row, w, k)
        row = load_register(four + 3 * ROW)
        d, h, m = fma(row, u, d), fma(row, v, h), fma(row, w, m)
        four, few = four + LANES, few + LANES
    add_totals(sums, (a, b, c, d))
    if count > 1:
        add_totals(sums + 4, (e, f, g, h))
    if count > 2:
        add_totals(sums + 8, (i, j, k, m))
    return sums + 4 * count


@register_jitable
def _inputs_in_fours(inputs: int, units: int) -> bool:
    """Say whether rounding the inputs up to fours wastes less than rounding the units."""
    return -(inputs + 1) % 4 * units < -units % 4 * (inputs + 1)


@routine
def add_gradient(sums: Pointer, inputs: int, units: int, x: Pointer, columns: int) -> Pointer:
    """Add a layer's gradient to `sums`, tile after tile, and return where its tiles end.

    Tiles at an edge read up to three rows too many. `tile_slots` passes over those sums.
    """
    for column in range(0, columns, WIDTH):
        store(x + inputs * ROW + column, repeat(_ONE))
    fours, height, others, width = x + (inputs + 1) * ROW, units, x, inputs + 1
    if _inputs_in_fours(inputs, units):
        fours, height, others, width = others, width, fours, height
    for row in range(0, height, 4):
        four, few, left = fours + row * ROW, others, width
        while left > 2 and left != 4:  # two pairs are faster than a triple and a single
            sums, few, left = (
                _dot_tile(sums, four, few, np.int64(3), columns),
                few + 3 * ROW,
                left - 3,
            )
        while left > 1:
            sums, few, left = (
                _dot_tile(sums, four, few, np.int64(2), columns),
                few + 2 * ROW,
                left - 2,
            )
        if left:
            sums = _dot_tile(sums, four, few, np.int64(1), columns)
    return sums


def tile_slots(sizes: tuple[int, ...]) -> NDArray[np.uint32]:
    """Return where `add_gradient`, run from the last layer to the first, sums for each weight."""
    slots: list[NDArray[np.intp]] = []
    start = 0
    for inputs, units in zip(sizes[-2::-1], sizes[:0:-1], strict=True):
        unit, source = np.indices((units, inputs + 1))
        four, other = (source, unit) if _inputs_in_fours(inputs, units) else (unit, source)
        places = start + 4 * (four // 4 * (other.max() + 1) + other) + four % 4
        slots[:0] = places[:, :-1].ravel(), places[:, -1]
        start = places[-1, -1] // 4 * 4 + 4
    return np.concatenate(slots).astype(np.uint32)
