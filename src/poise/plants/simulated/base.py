"""What the built-in simulators share: matching the task's names, and drawing noise."""

from collections.abc import Iterator, Sequence

import numpy as np

from poise.arrays import Array, Indices
from poise.errors import InputError, suggest
from poise.task import Task

BLOCK_VALUES = 4096  # random numbers are drawn about this many at a time


class Simulator:
    """A batch of simulated plants. A task may use any of their sensors, in any order."""

    batched = True
    live = False

    def __init__(self, task: Task, sensors: Sequence[str], actuators: Sequence[str]) -> None:
        kind = task.plant["kind"]
        for table, used, known in (
            ("sensors", task.sensors, sensors),
            ("actuators", task.actuators, actuators),
        ):
            for name in used:
                if name not in known:
                    raise InputError(
                        f"{task.source}: {table}.{name}: the plant '{kind}' has no such "
                        f"{table[:-1]}. {suggest(name, known)}"
                    )
        if task.rewarded:
            raise InputError(
                f"{task.source}: cost.kind: the plant '{kind}' reports no reward. "
                "Use 'time' or 'distance'."
            )
        rows = [sensors.index(name) for name in task.sensors]
        self._rows: slice | Indices = (
            slice(len(rows)) if rows == list(range(len(rows))) else np.array(rows)
        )
        self._readings: Array = np.zeros((len(sensors), 0))

    def read(self) -> Array:
        return self._readings[self._rows]

    def stop(self) -> None:
        pass

    def close(self) -> None:
        pass


def normals(rng: np.random.Generator, rows: int, count: int) -> Iterator[Array]:
    """Yield standard normal noise for step after step. Blocks keep a batch of one cheap."""
    while True:
        yield from rng.standard_normal((1 + BLOCK_VALUES // (rows * count), rows, count))
