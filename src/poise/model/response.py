"""The model as an engineer uses it: simulated, stepped, and linearised at a rest."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from poise.arrays import Array
from poise.errors import InputError, need, suggest
from poise.model.model import Model

if TYPE_CHECKING:
    import pandas as pd

NUDGE = 0.02  # of a signal's spread in the data: wide enough to see through dry friction
MOST_STEPS = 10_000_000


class Linear(NamedTuple):
    """x[k+1] = A x[k] + B u[k] and y[k] = C x[k] + D u[k], every `dt` seconds.

    u has the commands and y the readings, in the task's order and units, less those at the rest.
    """

    A: Array
    B: Array
    C: Array
    D: Array
    dt: float


def step_responses(model: Model, steps: int, sizes: Array) -> Array:
    """Return (steps, sensors, actuators): the answers to steps of these sizes, at rest."""
    task, rest, sensors = model.task, model.rests[:, :1], len(model.task.sensors)
    low, high = np.array([actuator.bounds for actuator in task.actuators.values()]).T[:, :, None]
    moves = np.hstack([np.diag(sizes), -np.diag(sizes)]) / 2
    middle = rest[sensors:].clip(low + sizes[:, None] / 2, high - sizes[:, None] / 2)
    inputs = np.vstack([np.repeat(rest[:sensors], moves.shape[1], axis=1), middle + moves])
    memory = model.still(np.repeat(np.vstack([rest[:sensors], middle]), moves.shape[1], axis=1))
    up, down = np.split(model.readings(model.run(memory, np.repeat(inputs[None], steps, 0))), 2, 2)
    return task.changes(down.swapaxes(1, 2), up.swapaxes(1, 2)).swapaxes(1, 2)


def lasting_effects(model: Model) -> Array:
    """Return (sensors, actuators): how far a unit of command moves a reading, over an episode."""
    sizes = np.array([np.ptp(actuator.bounds) / 10 for actuator in model.task.actuators.values()])
    return np.asarray(step_responses(model, model.task.episode_steps, sizes).mean(axis=0) / sizes)


class PlantModel:
    """The plant as a run has learned it, in the task's names and units."""

    def __init__(self, model: Model) -> None:
        self._model, self.task = model, model.task
        self.disturbances = model.dynamics.disturbances
        """The sensors that no command affects. They are inputs of the model."""
        self.dead_times = {n: steps * self.task.interval for n, steps in model.dead_times.items()}
        """Seconds until each actuator's command has a strong effect, in whole intervals."""

    def __repr__(self) -> str:
        return f"PlantModel({list(self.task.actuators)} -> {list(self.task.sensors)})"

    def rest(self, readings: Mapping[str, float] | None = None) -> dict[str, float]:
        """Return all readings and commands of the rest with these readings.

        A sensor that is left out is at its usual target, or a disturbance at its mean.
        """
        usual = {name: sensor.usual_target for name, sensor in self.task.controlled.items()}
        given = {
            n: float(v[0]) for n, v in _columns(readings or {}, self.task.sensors, "sensor").items()
        }
        found = self._model.rest(usual | given)
        return dict(zip(self._model.dynamics.units, found.tolist(), strict=True))

    def simulate(
        self, commands: Mapping[str, ArrayLike], start: Mapping[str, float] | None = None
    ) -> "pd.DataFrame":
        """Run free and without noise, from a standstill at the readings `start`.

        `commands` has a column for each actuator, and may have one for each disturbance. If it
        has other readings, as a log has, the first of each is the start. Row k of the result has
        the readings on which command k is sent, and its time in seconds as the index.
        """
        import pandas as pd

        model, task = self._model, self.task
        known = [*task.sensors, *task.actuators]
        frame = hasattr(commands, "columns")  # whose other columns do no harm
        given = _columns(
            {n: commands[n] for n in commands if n in known or not frame}, known, "signal"
        )
        if missing := [name for name in task.actuators if name not in given]:
            raise InputError(
                f"The commands of '{missing[0]}' are missing. Give {list(task.actuators)}."
            )
        steps = max(map(len, given.values()))
        if {*map(len, given.values())} - {1, steps} or steps > MOST_STEPS:
            raise InputError(
                f"Give columns of one length, up to {MOST_STEPS:,}, or single numbers."
            )
        first = {name: values[0] for name, values in given.items() if name in task.sensors}
        rest = self.rest(first | dict(start or {}))
        rest |= first | {name: float(value) for name, value in (start or {}).items()}
        series = np.array([np.broadcast_to(given.get(n, rest[n]), steps) for n in known]).T
        series[:-1, : len(task.sensors)] = series[1:, : len(task.sensors)]
        memory = model.still(np.array([[rest[name]] for name in known]))
        course = model.readings(
            np.concatenate([memory[None], model.run(memory, series[:-1, :, None])])
        )
        time = pd.Index(np.arange(steps) * task.interval, name="time")
        return pd.DataFrame(course[:, :, 0], time, list(task.sensors))

    def linearise(self, readings: Mapping[str, float] | None = None) -> Linear:
        """Return the discrete linear model at the rest with these readings.

        Stiction, backlash and end stops are left out. The rows of disturbances are 0.
        """
        model, task = self._model.smooth, self.task
        units, keys, sensors = model.dynamics.units, model.dynamics.memory, len(task.sensors)
        rest = np.array(list(self.rest(readings).values()))[:, None]
        kept = [
            place
            for place, (kind, name, *_) in enumerate(keys)
            if kind in ("value", "change") and name not in self.disturbances
        ]
        turning = [
            key[0] == "value" and bool(getattr(task.sensors.get(key[1]), "period", 0))
            for key in keys
        ]
        sizes = np.r_[
            np.where(turning, NUDGE / 10, NUDGE)[kept],
            [NUDGE * units[n].scale for n in task.actuators],
        ]
        nudges = np.zeros((len(keys) + len(rest), len(sizes)))
        nudges[[*kept, *range(len(keys) + sensors, len(nudges))]] = np.diag(sizes)
        point = np.vstack([model.still(rest), rest])
        memory, inputs = np.split(point + np.hstack([nudges, -nudges]), [len(keys)])
        change = np.subtract(*np.split(model.run(memory, inputs[None])[0], 2, axis=1))
        change[turning] -= np.round(change[turning])
        a, b = np.split(change[kept] / (2 * sizes), [len(kept)], axis=1)
        nudged = np.kron([1, -1], np.eye(len(keys))[:, kept]) * NUDGE + model.still(rest)
        for name in model.dynamics.equations:
            nudged[keys.index(("shown", name))] = nudged[keys.index(("value", name, 0))]
        c = np.subtract(*np.split(model.readings(nudged[None])[0], 2, axis=1)) / (2 * NUDGE)
        return Linear(a, b, c, np.zeros((sensors, b.shape[1])), task.interval)

    def to_control(self, readings: Mapping[str, float] | None = None) -> Any:
        """Return that linear model as a python-control `StateSpace`, with the signals' names."""
        control, task = need("control", "control"), self.task
        inputs, outputs = (
            [n.replace(".", "_") for n in names] for names in (task.actuators, task.sensors)
        )
        return control.ss(*self.linearise(readings), inputs=inputs, outputs=outputs)


def _columns(given: Any, known: Any, what: str) -> dict[str, Array]:
    if not hasattr(given, "keys"):
        raise InputError(f"Give each {what} by name, in a dict with keys among {list(known)}.")
    columns = {}
    for name in given:
        if name not in known:
            raise InputError(f"The model has no {what} '{name}'. {suggest(str(name), known)}")
        try:
            columns[name] = values = np.array(given[name], float, ndmin=1)
        except (TypeError, ValueError):
            values = np.empty(0)
        if values.ndim > 1 or not len(values) or not np.isfinite(values).all():
            raise InputError(f"The values of '{name}' will not do. Give finite numbers.")
    return columns
