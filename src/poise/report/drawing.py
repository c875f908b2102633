"""What all figures share. They never touch pyplot, so a user's backend and figures stay theirs."""

import io
import textwrap
import warnings
from contextlib import AbstractContextManager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from poise.arrays import Array
from poise.task import Task

BLUE, ORANGE, GREEN, RED, GREY = "#1f5fa8", "#d9730d", "#1b8a4b", "#c62828", "#6b7280"
WIDTH = 10.0  # inches
MOST_POINTS = 1600  # of a line; about two for each pixel
MOST_SENSORS, MOST_ACTUATORS = 6, 4  # in one figure
STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # a fixed place saves measuring every label
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.xmargin": 0.01,
    "axes.ymargin": 0.08,
    "lines.linewidth": 1.2,
    "legend.frameon": False,
    "path.simplify": False,  # `line` thins what needs it
    "svg.fonttype": "none",  # the browser then draws any script that a name is written in
    "svg.hashsalt": "poise",
    "text.parse_math": False,  # a name may hold dollar signs
}


def styled() -> AbstractContextManager[None]:
    return matplotlib.style.context(STYLE, after_reset=True)


class Chart(Figure):
    """A Matplotlib figure that shows in a notebook without pyplot."""

    def svg(self) -> bytes:
        data = io.BytesIO()
        with styled(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.savefig(data, format="svg", metadata={"Date": None, "Creator": None})
        return data.getvalue()

    def _repr_svg_(self) -> str:
        return self.svg().decode()


def grid(
    rows: int,
    columns: int,
    height: float,
    *,
    gaps: tuple[float, float] = (0.2, 0.2),
    **sharing: Any,
) -> tuple[Chart, NDArray[Any]]:
    """Return a figure and its axes. Sizes are in inches; `gaps` are between rows and columns.

    The margins are fixed, since an automatic layout doubles the time that drawing takes.
    """
    left, right, top, bottom = 1.1, 0.25, 0.6, 0.5
    tall = top + bottom + rows * height + (rows - 1) * gaps[0]
    wide = (WIDTH - left - right - (columns - 1) * gaps[1]) / columns
    chart = Chart((WIDTH, tall))
    chart.subplots_adjust(
        left / WIDTH,
        bottom / tall,
        1 - right / WIDTH,
        1 - top / tall,
        gaps[1] / wide,
        gaps[0] / height,
    )
    panels = chart.subplots(rows, columns, squeeze=False, **sharing)
    for axes in panels.flat:
        axes.xaxis.set_major_locator(MaxNLocator(12 // columns + 1, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(4 if height < 2 else 6, steps=[1, 2, 2.5, 5, 10]))
        axes.xaxis.set_label_coords(0.5, -0.3 / height)
        axes.yaxis.set_label_coords(-0.72 / wide, 0.5)
    return chart, panels


def legend(chart: Figure, place: Any = "upper right", columns: int = 7) -> None:
    """Give each label of the panels one entry."""
    entries: dict[str, Artist] = {}
    for axes in chart.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    chart.legend(entries.values(), entries, loc=place, ncols=columns, borderaxespad=0.2)


def named(task: Task, name: str, *, prefix: str = "", per: str = "", width: int = 18) -> str:
    """Return a signal's name and unit as the label of an axis."""
    unit = (task.sensors.get(name) or task.actuators[name]).unit
    unit = f"{unit or '1'}/{per}" if per else unit
    return shortened(prefix + name + (f" ({unit})" if unit else ""), width)


def shortened(text: str, width: int) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    if len(lines := textwrap.wrap(printable, width)) > 2:  # the end has the unit
        lines = [printable[: width - 1] + "…", printable[-width:]]
    return "\n".join(lines)


def shown_sensors(task: Task) -> list[str]:
    """Return as many sensors as a figure holds, those with targets and limits first."""
    ranked = sorted(
        task.sensors.items(), key=lambda item: (not item[1].targets, not item[1].limits)
    )
    kept = dict(ranked[:MOST_SENSORS])
    return [name for name in task.sensors if name in kept]


def line(axes: Axes, x: Array, y: Array, **style: Any) -> None:
    """Plot a line of any length. Thinning keeps each stretch's extremes, so no spike is lost."""
    if len(y) > MOST_POINTS:
        size = -(-2 * len(y) // MOST_POINTS)
        stretches = np.pad(y, (0, -len(y) % size), "edge").reshape(-1, size)
        missing = np.isnan(stretches)
        lowest = np.where(missing, np.inf, stretches).argmin(axis=1)
        highest = np.where(missing, -np.inf, stretches).argmax(axis=1)
        places = np.array([lowest, highest, missing.argmax(axis=1)])
        kept = np.unique((places + size * np.arange(len(stretches))).clip(max=len(y) - 1))
        x, y = x[kept], y[kept]
    axes.plot(x, y, **style)


def around(values: Array, centre: Array | float, period: float | None) -> Array:
    """Shift readings that wrap to within half a period of `centre`."""
    return values if period is None else values - np.round((values - centre) / period) * period


def time_unit(seconds: float) -> tuple[float, str]:
    """Return the length and the name of a unit that suits this much time."""
    return (1, "s") if seconds < 180 else (60, "min") if seconds < 3 * 3600 else (3600, "h")
