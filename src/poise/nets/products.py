"""The matrix products of one layer, on a block of patterns.

A block has one row per unit, ROW floats apart, and `columns` patterns, a multiple of WIDTH.
"""

import numpy as np

from poise.nets.target import LANES, ROW, WIDTH, inlined, routine
from poise.nets.vector import (
    TILE,
    Pointer,
    Vector,
    fma,
    load,
    load_register,
    load_tile,
    repeat,
    store,
    totals,
)

_ZERO = np.float32(0.0)


@inlined
def _sum_four(
    w: Pointer, across: int, along: int, rows: Pointer, beside: int, depth: int, start: Vector
) -> tuple[Vector, Vector, Vector, Vector]:
    """Return start[j] + the sum over i of w[j * across + i * along] * rows[i, j * beside]."""
    a, b, c, d = start
    for _ in range(depth):
        a = fma(w[0], load(rows), a)
        b = fma(w[across], load(rows + beside), b)
        c = fma(w[2 * across], load(rows + 2 * beside), c)
        d = fma(w[3 * across], load(rows + 3 * beside), d)
        w, rows = w + along, rows + ROW
    return a, b, c, d


@inlined
def _store_four(to: Pointer, gap: int, sums: Vector) -> None:
    store(to, sums[0])
    store(to + gap, sums[1])
    store(to + 2 * gap, sums[2])
    store(to + 3 * gap, sums[3])


@routine
def weigh(w: Pointer, inputs: int, units: int, x: Pointer, columns: int) -> None:
    """Write W x + b into the rows that follow x. Each sum adds its terms in the same order."""
    bias, z = w + inputs * units, x + inputs * ROW
    tiled = units - units % 4
    for unit in range(0, tiled, 4):
        b = bias + unit
        for column in range(0, columns, WIDTH):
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
    errors, zero = x + inputs * ROW, repeat(_ZERO)
    start = zero, zero, zero, zero
    tiled = inputs - inputs % 4
    for row in range(0, tiled, 4):
        for column in range(0, columns, WIDTH):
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
def _four_rows(rows: Pointer) -> tuple[Vector, Vector, Vector, Vector]:
    a, b = load_register(rows), load_register(rows + ROW)
    return a, b, load_register(rows + 2 * ROW), load_register(rows + 3 * ROW)


@inlined
def _dot_tile(four: Pointer, two: Pointer, columns: int) -> Vector:
    """Return the dot products of four rows with one row, and then with the next."""
    p, q, r, s = _four_rows(four)
    u, v = load_register(two), load_register(two + ROW)
    a, b, c, d, e, f, g, h = p * u, q * u, r * u, s * u, p * v, q * v, r * v, s * v
    for column in range(LANES, columns, LANES):
        p, q, r, s = _four_rows(four + column)
        u, v = load_register(two + column), load_register(two + ROW + column)
        a, b, c, d = fma(p, u, a), fma(q, u, b), fma(r, u, c), fma(s, u, d)
        e, f, g, h = fma(p, v, e), fma(q, v, f), fma(r, v, g), fma(s, v, h)
    return totals((a, b, c, d, e, f, g, h))


@inlined
def _sum_tile(rows: Pointer, columns: int) -> Vector:
    """Return the sums of eight rows."""
    a, b, c, d = _four_rows(rows)
    e, f, g, h = _four_rows(rows + 4 * ROW)
    for column in range(LANES, columns, LANES):
        p, q, r, s = _four_rows(rows + column)
        t, u, v, w = _four_rows(rows + 4 * ROW + column)
        a, b, c, d, e, f, g, h = a + p, b + q, c + r, d + s, e + t, f + u, g + v, h + w
    return totals((a, b, c, d, e, f, g, h))


@routine
def add_gradient(sums: Pointer, inputs: int, units: int, x: Pointer, columns: int) -> Pointer:
    """Add a layer's gradient to `sums`, tile after tile, and return where its tiles end.

    Tiles at an edge read up to seven rows too many. `tile_slots` passes over those sums.
    """
    errors = x + inputs * ROW
    many, few = (x, errors) if inputs > units else (errors, x)
    for four in range(0, max(inputs, units), 4):
        for two in range(0, min(inputs, units), 2):
            store(sums, load_tile(sums) + _dot_tile(many + four * ROW, few + two * ROW, columns))
            sums = sums + TILE
    for unit in range(0, units, TILE):
        store(sums, load_tile(sums) + _sum_tile(errors + unit * ROW, columns))
        sums = sums + TILE
    return sums


def tile_slots(sizes: tuple[int, ...]) -> np.ndarray:
    """Return where `add_gradient`, run from the last layer to the first, sums for each weight."""
    slots: list[np.ndarray] = []
    start = 0
    for inputs, units in zip(sizes[-2::-1], sizes[:0:-1], strict=True):
        unit, source = np.indices((units, inputs))
        many, few = (source, unit) if inputs > units else (unit, source)
        tile = many // 4 * (few.max() // 2 + 1) + few // 2
        biases = start + TILE * (tile.max() + 1)
        slots[:0] = (
            (start + TILE * tile + few % 2 * 4 + many % 4).ravel(),
            biases + np.arange(units),
        )
        start = biases + -(-units // TILE) * TILE
    return np.concatenate(slots).astype(np.uint32)
