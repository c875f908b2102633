"""The two-heater Temperature Control Lab, on the tclab package's own simulator."""

import contextlib
import io
import random
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from poise.arrays import Array
from poise.errors import InputError, need
from poise.plants.simulated.base import Simulator
from poise.task import Config, Task, validate


class TCLabSettings(Config):
    """`[plant]` of the kind `tclab-model`: sensors `T1` and `T2`, actuators `Q1` and `Q2`."""

    kind: Literal["tclab-model"]


class TCLab(Simulator):
    batched = False

    def __init__(self, task: Task) -> None:
        super().__init__(task, ("T1", "T2"), ("Q1", "Q2"))
        validate(TCLabSettings, task.plant, task.source, "plant")
        for name, sensor in task.sensors.items():
            if sensor.start is not None:
                raise InputError(
                    f"{task.source}: sensors.{name}.start: this plant always starts at "
                    "room temperature. Remove the key."
                )
        self._task = task
        self._module: Any = need("tclab", "tclab").tclab

    def reset(self, seed: int, count: int, start: Mapping[str, Array]) -> Array:
        with contextlib.redirect_stdout(io.StringIO()):  # it prints a greeting
            self._lab = self._module.TCLabModel(synced=False)
        self._lab.tlast = self._time = 0.0  # it would start from the computer's clock
        self._random = random.Random(seed)
        self._measure()
        return self.read()

    def send(self, commands: Array) -> None:
        for name, power in zip(self._task.actuators, commands[:, 0].tolist(), strict=True):
            getattr(self._lab, name)(power)
        self._time += self._task.interval
        self._lab.update(self._time)
        self._measure()

    def _measure(self) -> None:
        # Its module draws noise from the global `random`. For this moment it gets our own instead.
        self._module.random = self._random
        try:
            self._readings = np.array([[self._lab.T1], [self._lab.T2]], float)
        finally:
            self._module.random = random
