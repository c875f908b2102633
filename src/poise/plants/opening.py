"""From a name to a task, and from a task to its plant.

It knows every kind of plant, so it stands above `poise.live`, which it imports on use.
"""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from poise.errors import InputError, suggest
from poise.plants.effects import Affected, Effects, read_effects
from poise.plants.fmu import FmuPlant
from poise.plants.gym import GymPlant, environment_task, gym_task, is_environment
from poise.plants.protocol import Plant
from poise.plants.python import ClassPlant, find_class, make_rig
from poise.plants.system import System, is_system
from poise.task import Task, override, read_task, validate
from poise.task.files import merge
from poise.task.schema import CostFunction

SIMULATORS = {  # imported on use, so that a run loads only its own kernels
    "cartpole": "cartpole:CartPole",
    "ball": "ball:Ball",
    "tclab-model": "tclab:TCLab",
}
GYM = "gym:"

TaskSource = str | Path | Mapping[str, Any] | Task


def open_task(
    task: TaskSource, overrides: Mapping[str, Any] | None = None, cost: CostFunction | None = None
) -> Task:
    """Return the task of a file, a built-in name, `gym:ID`, an environment, or a dict of keys.

    `overrides` replaces keys, as `--set` does. `cost` replaces the immediate cost.
    """
    overrides = overrides or {}
    extra: dict[str, Any] = {"cost_function": cost} if cost else {}
    if isinstance(task, Task):
        return override(task.model_copy(update=extra), overrides) if overrides or cost else task
    if isinstance(task, Mapping):
        return validate(Task, merge(task, overrides) | extra, "the task")
    if isinstance(task, str) and task.startswith(GYM):
        named = merge({"plant": {"kind": "gym", "id": task.removeprefix(GYM)}}, overrides)
        data = merge(gym_task(_without_effects(named.get("plant")), task), overrides)
        return validate(Task, data | extra | {"source": task}, task)
    if is_environment(task):
        return open_task(environment_task(task, "the environment"), overrides, cost)
    if not isinstance(task, str | Path):
        raise InputError(f"{task!r:.80} is no task. Give a file, a built-in name or a dict.")
    return read_task(task, overrides, **extra)


def open_plant(task: Task, rig: object | None = None) -> Plant:
    """Return the task's plant with its effects. `rig` is an object to use in place of its own.

    A live plant is not yet connected, and refuses commands until it is permitted.
    """
    effects = read_effects(task)
    bare = task.model_copy(update={"plant": _without_effects(task.plant)})
    if named := rig is None and _kind(task) == "python":
        rig = make_rig(bare)
    if isinstance(rig, type):
        raise InputError(f"The plant is the class {rig.__name__}. Pass {rig.__name__}() instead.")
    plant: Plant
    if is_live(task, rig):
        if effects != Effects():
            raise InputError(
                f"{task.source}: plant.effects: this plant is live, and effects are only for "
                "simulated ones. Remove the table."
            )
        from poise.live import open_live

        plant = open_live(bare, rig, named=named)
    elif is_environment(rig):
        plant = GymPlant(bare, rig, closes=named)
    elif rig is not None:
        plant = ClassPlant(bare, System(bare, rig) if is_system(rig) else rig)
    elif _kind(task) == "fmu":
        plant = FmuPlant(bare)
    elif _kind(task) == "gym":
        plant = GymPlant(bare)
    else:
        module, name = SIMULATORS[_kind(task)].split(":")
        plant = getattr(importlib.import_module(f"poise.plants.simulated.{module}"), name)(bare)
    return plant if effects == Effects() else Affected(task, plant, effects)


def is_live(task: Task, rig: object | None = None) -> bool:
    """Tell whether the plant runs in real time, without connecting to it or creating it.

    An object that sets `live` only when it is created shows it in `open_plant(task).live`.
    """
    if rig is None and _kind(task) == "python":
        rig, _ = find_class(task.model_copy(update={"plant": _without_effects(task.plant)}))
    if rig is not None:
        return bool(getattr(rig, "live", False))
    return _kind(task) not in (*SIMULATORS, "gym", "fmu")


def _kind(task: Task) -> str:
    kind = task.plant.get("kind")
    known = [*SIMULATORS, "python", "gym", "fmu"]
    if kind not in known:
        from poise.live.links.kinds import KINDS

        known += KINDS
    if not task.plant:
        raise InputError(
            f"{task.source}: it has no [plant] table, so there is no plant to drive. Add one; or "
            "learn from a log with `poise fit`; or, to run a controller, name one with --task FILE."
        )
    if kind is None:
        raise InputError(
            f"{task.source}: plant.kind: this key is missing. Choose from: {', '.join(known)}."
        )
    if kind not in known:
        raise InputError(
            f"{task.source}: plant.kind: there is no plant '{kind}'. {suggest(str(kind), known)}"
        )
    return str(kind)


def _without_effects(table: object) -> dict[str, Any]:
    entries = table.items() if isinstance(table, Mapping) else ()
    return {key: value for key, value in entries if key != "effects"}
