"""Runs formulas and nets in turn for many steps, and carries a gradient back through them all."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from poise.arrays import Array, Indices
from poise.formula.machine import OPERANDS, TOO_SMALL, Formula, Op
from poise.nets import MLP, passes
from poise.nets.functions import GIVEN
from poise.nets.target import WIDTH, inlined, kernel, routine
from poise.nets.vector import Pointer, Vector, address, floor, if_less, load, repeat, store

COLUMNS = 64  # at a time, through all the steps
STAGES = 3  # always so many, since Numba compiles anew for each length of a tuple
_ZERO, _ONE = np.float32(0), np.float32(1)


@dataclass(frozen=True)
class Stage:
    """A net, if there is one, maps the rows `inputs` to the rows `outputs`; then a formula runs.

    If there are several rows for each of the net's inputs and outputs, it runs on each of them.
    """

    formula: Formula
    net: MLP | None = None
    inputs: slice = field(default_factory=lambda: slice(0, 0))
    outputs: slice = field(default_factory=lambda: slice(0, 0))


class Rollout:
    """Steps single-precision boards. One thread may use it at a time.

    Before each step a line of a series goes into the rows `given`, and after it the rows
    `watched` are recorded. The nets' weights may change between calls.
    """

    def __init__(self, stages: Sequence[Stage], given: ArrayLike, watched: ArrayLike) -> None:
        self._given, self._watched = np.array(given, np.int64), np.array(watched, np.int64)
        changing = {*self._given.tolist()}
        for stage in stages:
            changing |= {*stage.formula.stored.tolist(), *np.r_[stage.outputs].tolist()}
        idle = Stage(Formula(np.empty((0, 4), np.int32), np.empty(0)))
        padded = [*stages, *[idle] * (STAGES - len(stages))]
        rows = [*changing, *self._watched, *(stage.inputs.stop - 1 for stage in stages)]
        self._height = max(max(rows) + 1, *(stage.formula.height for stage in stages))
        # Some columns of the board, the derivatives by them, and those that come through a net.
        self._block, self._slope, self._through = blocks = [_rows(self._height) for _ in range(3)]
        self._stages = tuple(_packed(stage, changing, blocks) for stage in padded)
        self._taped = sum(len(stage[2]) for stage in self._stages)
        floats = max((stage.net.layout.floats for stage in stages if stage.net), default=0)
        self._work = np.zeros(floats, np.float32)
        self._tape = np.empty((0, 0, self._taped, COLUMNS), np.float32)

    def run(self, board: Array, series: Array, *, taped: bool = False) -> Array:
        """Step the board in place, and return the watched rows: (steps, rows, columns).

        `series` is (steps, given rows, columns). If it has fewer columns, they repeat.
        """
        if len(board) < self._height or series.shape[1] != len(self._given):
            raise IndexError(TOO_SMALL)
        steps, count = len(series), board.shape[1]
        shape = (-(-count // COLUMNS), steps, self._taped, COLUMNS)
        if taped and self._tape.shape != shape:
            self._tape = np.empty(shape, np.float32)
        trace = np.empty((steps, len(self._watched), count), np.float32)
        lines = np.ascontiguousarray(series, np.float32)
        rows = self._given, self._watched
        tape = self._tape if taped else self._tape[:0]
        _forward(self._stages, board, rows, lines, trace, tape, self._work, self._block)
        return trace

    def gradient(self, board: Array, slopes: Array, limit: float = np.inf) -> Array:
        """Return a loss's gradient by the first net's weights, over the last taped run.

        `slopes` are the loss's derivatives by that run's trace. Where a derivative by the net's
        outputs exceeds `limit`, all that flows back from there is scaled down, so that one
        unstable column does not drown out the others.
        """
        gradient: Array = np.zeros_like(self._stages[0][4][2])
        lines = np.ascontiguousarray(slopes, np.float32)
        rows, cap = (self._given, self._watched), np.float32(limit)
        blocks = self._block, self._through, self._slope
        _backward(self._stages, board, rows, lines, self._tape, self._work, blocks, cap, gradient)
        return gradient


def _packed(stage: Stage, changing: set[int], blocks: list[Array]) -> tuple[Any, ...]:
    """Return a stage as the kernels take it. What is the same in every step comes first."""
    code, fixed = stage.formula.code.tolist(), list[bool]()
    for op, *operands in code:
        steady = operands[0] not in changing if op == Op.LOAD else op != Op.STORE
        fixed.append(steady and all(fixed[k] for k in operands[: OPERANDS[op]]))
    order = sorted(range(len(code)), key=lambda line: not fixed[line])
    place = {old: new for new, old in enumerate(order)}
    for line in code:
        end = 1 + OPERANDS[line[0]]
        line[1:end] = [place[old] for old in line[1:end]]
    taped = sorted(changing.intersection([*np.r_[stage.inputs], *stage.formula.loaded]))
    net = stage.net or MLP((1, 1))
    marks = [sum(fixed), len(code) - len(stage.formula.stored)]
    marks += [stage.inputs.start, stage.inputs.stop, stage.outputs.start, stage.outputs.stop]
    block, slope, through = blocks
    ins, outs = (stage.inputs, net.sizes[0]), (stage.outputs, net.sizes[-1])
    views = zip((block, block, slope, through), (ins, outs, outs, ins), strict=True)
    return (
        np.array([code[line] for line in order], np.int32).reshape(-1, 4),
        stage.formula.constants,
        np.array(taped, np.int64),
        np.array(marks, np.int64),
        net.parts,
        _rows(len(code)),
        _rows(len(code)),
        tuple(each[rows].reshape(units, -1) for each, (rows, units) in views),
    )


def _rows(rows: int) -> Array:
    """Return rows of zeros that begin on a cache line."""
    room = np.zeros(rows * COLUMNS + 16, np.float32)
    first = (64 - room.ctypes.data % 64) // 4
    return room[first : first + rows * COLUMNS].reshape(rows, COLUMNS)


@routine
def _copy(to: Array, row: int, source: Array, source_row: int) -> None:
    for j in range(0, COLUMNS, WIDTH):
        store(address(to) + row * COLUMNS + j, load(address(source) + source_row * COLUMNS + j))


@routine
def _block(board: Array, start: int, block: Array) -> None:
    """Copy columns from `start` on, and fill up with the last one."""
    count = board.shape[1]
    for row in range(len(block)):
        to, source = address(block) + row * COLUMNS, address(board) + row * count + start
        for j in range(0, COLUMNS * (start + COLUMNS <= count), WIDTH):
            store(to + j, load(source + j))
        for j in range(COLUMNS * (start + COLUMNS > count)):
            to[j] = source[min(j, count - 1 - start)]


@kernel
def _forward(
    stages: Any,
    board: Array,
    rows: tuple[Indices, Indices],
    series: Array,
    trace: Array,
    tape: Array,
    work: Array,
    block: Array,
) -> None:
    (given, watched), zero = rows, np.int64(0)
    for start in range(0, board.shape[1], COLUMNS):
        width, first = min(COLUMNS, board.shape[1] - start), np.uint64(start)
        _block(board, start, block)
        for t in range(len(series)):
            for k in range(len(given)):
                to, line = address(block) + given[k] * COLUMNS, series[t, k]
                if len(line) % COLUMNS == 0:
                    for j in range(0, COLUMNS, WIDTH):
                        store(to + j, load(address(line) + start % len(line) + j))
                elif len(line) == 1:
                    for j in range(0, COLUMNS, WIDTH):
                        store(to + j, repeat(line[0]))
                else:
                    for j in range(COLUMNS):
                        to[j] = line[np.uint32(start + j) % np.uint32(len(line))]
            at = 0
            for code, constants, taped, marks, net, values, _, views in stages:
                if marks[3]:
                    x, y = views[0], views[1]
                    passes.forward(net[0], net[2], net[3], x, y, zero, x.shape[1], work)
                if len(tape):
                    kept = tape[start // COLUMNS, t]
                    for row in taped:
                        _copy(kept, at, block, row)
                        at += 1
                _evaluate(code, constants, block, values, marks[0] * (t > 0), len(code))
            for k in range(len(watched)):
                for j in range(width):
                    trace[t, k, first + np.uint64(j)] = block[watched[k], j]
        for row in range(len(block)):
            for j in range(width):
                board[np.uint64(row), first + np.uint64(j)] = block[np.uint64(row), j]


@kernel
def _backward(
    stages: Any,
    board: Array,
    rows: tuple[Indices, Indices],
    slopes: Array,
    tape: Array,
    work: Array,
    blocks: tuple[Array, Array, Array],
    limit: np.float32,
    gradient: Array,
) -> None:
    (given, watched), zero, nothing = rows, np.int64(0), gradient[:0]
    block, through, slope = blocks
    for start in range(0, board.shape[1], COLUMNS):
        width, first = min(COLUMNS, board.shape[1] - start), np.uint64(start)
        _block(board, start, block)
        for j in range(0, slope.size, WIDTH):
            store(address(slope) + j, repeat(_ZERO))
        for t in range(len(slopes) - 1, -1, -1):
            for k in range(len(watched)):
                for j in range(width):
                    slope[watched[k], j] += slopes[t, k, first + np.uint64(j)]
            line, at = tape[start // COLUMNS, t], tape.shape[2]
            for index in range(STAGES - 1, -1, -1):
                code, constants, taped, marks, net, values, adjoints, views = stages[index]
                at -= len(taped)
                for k in range(len(taped)):
                    _copy(block, taped[k], line, at + k)
                begin = marks[0] * (t < len(slopes) - 1)
                _evaluate(code, constants, block, values, begin, marks[1])
                _adjoint(code, marks[0], values, adjoints, slope)
                if not marks[3]:
                    continue
                if index == 0:
                    _cap(slope, marks[4], marks[5], limit)
                x, _, y, back = views
                sums = nothing if index else gradient
                passes.backward(net, GIVEN, (x, y, nothing), zero, x.shape[1], work, sums, back)
                for row in range(marks[2], marks[3]):
                    for j in range(COLUMNS):
                        slope[row, j] += through[row, j]
                for row in range(marks[4], marks[5]):
                    for j in range(COLUMNS):
                        slope[row, j] = 0
            for row in given:
                for j in range(COLUMNS):
                    slope[row, j] = 0


@routine
def _cap(slope: Array, first: int, last: int, limit: np.float32) -> None:
    for j in range(COLUMNS):
        size = _ZERO
        for row in range(first, last):
            size += abs(slope[row, j])
        if not size <= limit:
            for row in range(len(slope)):
                slope[row, j] = slope[row, j] * (limit / size) if size < np.inf else _ZERO


@routine
def _evaluate(
    code: Indices, constants: Array, block: Array, values: Array, first: int, last: int
) -> None:
    """Run some instructions on whole vectors, twice as fast as `Formula.run` can."""
    v, board = address(values), address(block)
    for i in range(np.uint64(first), np.uint64(last)):
        op, own = code[i, 0], v + np.int64(i) * COLUMNS
        a, b, c = code[i, 1] * COLUMNS, code[i, 2] * COLUMNS, code[i, 3] * COLUMNS
        for j in range(0, COLUMNS, WIDTH):
            if op == Op.LOAD:
                store(own + j, load(board + a + j))
            elif op == Op.CONSTANT:
                store(own + j, repeat(np.float32(constants[code[i, 1]])))
            elif op == Op.STORE:
                store(board + b + j, load(v + a + j))
            else:
                store(own + j, _apply(op, load(v + a + j), load(v + b + j), v + c + j))


@inlined
def _apply(op: int, a: Vector, b: Vector, c: Pointer) -> Vector:
    if op == Op.MULTIPLY:
        return a * b
    if op == Op.ADD:
        return a + b
    if op == Op.SUBTRACT:
        return a - b
    if op == Op.MINIMUM:
        return if_less(a, b, a, b)
    if op == Op.MAXIMUM:
        return if_less(b, a, a, b)
    if op == Op.LESS:
        return if_less(a, b, _ONE, _ZERO)
    if op == Op.SELECT:
        return if_less(_ZERO, a * a, b, load(c))
    return a / b if op == Op.DIVIDE else floor(a)


@routine
def _adjoint(code: Indices, fixed: int, values: Array, adjoints: Array, slope: Array) -> None:
    """Turn the derivatives by the board after a formula into those by the board before it."""
    v, d, s, nought = address(values), address(adjoints), address(slope), repeat(_ZERO)
    for i in range(len(code) - 1, fixed - 1, -1):
        op, own = code[i, 0], i * COLUMNS
        a, b, c = code[i, 1] * COLUMNS, code[i, 2] * COLUMNS, code[i, 3] * COLUMNS
        for j in range(0, COLUMNS, WIDTH):
            if op == Op.STORE:
                store(d + a + j, load(d + a + j) + load(s + b + j))
                store(s + b + j, nought)
                continue
            given = load(d + own + j)
            store(d + own + j, nought)
            if op == Op.LOAD:
                store(s + a + j, load(s + a + j) + given)
                continue
            first, second, left, right = a, b, given, given
            if op == Op.MULTIPLY:
                left, right = given * load(v + b + j), given * load(v + a + j)
            elif op == Op.SUBTRACT:
                right = nought - given
            elif op == Op.DIVIDE:
                left = given / load(v + b + j)
                right = nought - left * load(v + own + j)
            elif op == Op.MINIMUM:
                left = if_less(load(v + a + j), load(v + b + j), given, nought)
                right = given - left
            elif op == Op.MAXIMUM:
                left = if_less(load(v + b + j), load(v + a + j), given, nought)
                right = given - left
            elif op == Op.SELECT:
                which = load(v + a + j)
                first, second = b, c
                left = if_less(nought, which * which, given, nought)
                right = given - left
            elif op != Op.ADD:
                continue
            if first >= fixed * COLUMNS:
                store(d + first + j, load(d + first + j) + left)
            if second >= fixed * COLUMNS:
                store(d + second + j, load(d + second + j) + right)
