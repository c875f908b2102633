"""`--task FILE`: a run's task on another plant."""

import math
from collections.abc import Mapping
from typing import Any

from poise.control.controller import Controller
from poise.errors import InputError, suggest
from poise.plants.opening import TaskSource, open_task
from poise.task import Actuator, Config, Task, override, task_data, validate
from poise.task.config import Span
from poise.task.files import BUILTIN, anchored, locate, read_toml

GUARDS = {
    "sensors": ("limits", "rate_limits"),
    "actuators": ("safe", "rate_limit", "min_on", "min_off"),
}
LEARNED_FOR = {"target", "target_range", "period", "levels", "range", "increments", "authority"}


def replant(task: Task, source: TaskSource) -> Task:
    """Return the task with the `[plant]` of `source`, which need have nothing else.

    The limits, rate limits, relay times and safe values that `source` states come along: they are
    the plant's. If it allows narrower commands than the task does, it is refused.
    """
    data, name = _tables(source)
    if not isinstance(data.get("plant"), Mapping) or not data["plant"]:
        raise InputError(f"{name}: it has no [plant] table. Add the plant to use.")
    interval = data.get("interval", task.interval)
    if not (isinstance(interval, int | float) and math.isclose(interval, task.interval)):
        raise InputError(
            f"{name}: interval: it is {interval}, but the controller was learned for "
            f"{task.interval:g} s. Use that interval, or learn again."
        )
    guards: dict[str, dict[str, Any]] = {}
    for table, keys in GUARDS.items():
        known, given = getattr(task, table), data.get(table)
        for signal, entry in given.items() if isinstance(given, Mapping) else ():
            kept = {key: entry[key] for key in keys if isinstance(entry, Mapping) and key in entry}
            if signal in known:
                guards.setdefault(table, {})[signal] = kept
                if table == "actuators":
                    _check_reach(known[signal], entry, name, f"{table}.{signal}")
            elif kept:
                raise InputError(
                    f"{name}: {table}.{signal}: the run has no such signal, so it cannot be "
                    f"guarded. {suggest(signal, known)}"
                )
    return override(task.model_copy(update={"plant": dict(data["plant"]), "source": name}), guards)


class _Reach(Config, extra="ignore"):
    """The keys of an actuator that bound its commands, and that a controller cannot take on."""

    levels: tuple[float, ...] | None = None
    range: Span | None = None
    authority: float = math.inf


def _check_reach(learned: Actuator, entry: object, source: str, table: str) -> None:
    allowed, (low, high) = validate(_Reach, entry, source, table), learned.bounds
    ends = allowed.range or allowed.levels or (low, high)
    if low < min(ends) or max(ends) < high:
        raise InputError(
            f"{source}: {table}: it allows {min(ends):g} to {max(ends):g}, but the controller was "
            f"learned for {low:g} to {high:g}. Learn or fit it again under this file."
        )
    if allowed.authority < (learned.authority or math.inf):
        raise InputError(
            f"{source}: {table}.authority: the controller was learned for a wider one, or none. "
            "Learn or fit it again under this file."
        )


def held_to(controller: Controller, learned: Task, task: Task) -> Controller:
    """Return the controller under the rules in which `task` differs from the one it learned."""
    changes: dict[str, Any] = {}
    refused = ["interval"] * (task.interval != learned.interval)
    for table in GUARDS:
        old, new = getattr(learned, table), getattr(task, table)
        if list(old) != list(new):
            refused.append(table)
            continue
        changes[table] = {}
        for name, own in getattr(controller.task, table).items():
            changed = {key: value for key, value in new[name] if value != getattr(old[name], key)}
            refused += [f"{table}.{name}.{key}" for key in changed if key in LEARNED_FOR]
            changes[table][name] = own.model_copy(update=changed)
    if refused:
        raise InputError(
            f"{task.source}: {refused[0]}: the controller was learned for another value. Leave it "
            "as it was, or learn again."
        )
    law = controller.law.model_copy(update={"task": controller.task.model_copy(update=changes)})
    return Controller(law, controller.head, controller.origin)


def _tables(source: TaskSource) -> tuple[Mapping[str, Any], str]:
    if isinstance(source, Mapping):
        return source, "the task"
    if isinstance(source, Task) or str(source).startswith("gym:"):
        task = open_task(source)
        return task_data(task), task.source
    path = locate(source, BUILTIN, "task")
    return anchored(read_toml(path), path), str(source)
