"""Arithmetic that is written once, then run in batches, differentiated and exported.

Code writes ordinary expressions on the named cells of a `Sheet`. Compiling the sheet gives a
`Formula`: a flat list of nine kinds of operation. It updates a *board* in place: an array with one
row for each cell and one column for each plant. This package knows nothing of control.
"""

from poise.formula.functions import cosine, sine, tanh, total, wrap
from poise.formula.machine import Formula, Op
from poise.formula.sheet import Cells, Key, Sheet, Value

__all__ = [
    "Cells",
    "Formula",
    "Key",
    "Op",
    "Sheet",
    "Value",
    "cosine",
    "sine",
    "tanh",
    "total",
    "wrap",
]
