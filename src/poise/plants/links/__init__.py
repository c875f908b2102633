"""The ways to reach a real device. Each gives a `LivePlant`, which connects only when asked."""

from poise.plants.links.modbus import Modbus
from poise.plants.links.opcua import OpcUa
from poise.plants.links.rig import RigLink
from poise.plants.links.serial_line import SerialLine
from poise.plants.links.settings import LinkSettings
from poise.plants.links.tclab import TCLab
from poise.plants.live import Between, LivePlant
from poise.task import Task, validate

__all__ = ["KINDS", "open_link", "open_rig"]

KINDS: dict[str, type[LinkSettings]] = {
    "serial": SerialLine,
    "modbus": Modbus,
    "opcua": OpcUa,
    "tclab-board": TCLab,
}


def open_link(task: Task) -> LivePlant:
    """Return the plant behind the link that the task's `[plant]` describes."""
    table = dict(task.plant)
    settings = validate(KINDS[table.pop("kind")], table, task.source, "plant")
    return LivePlant(task, settings.link(task), settings.between)


def open_rig(task: Task, rig: object) -> LivePlant:
    """Return the plant of a user's class that declares itself live."""
    between = validate(Between, task.plant.get("between", {}), task.source, "plant.between")
    return LivePlant(task, RigLink(task, rig), between)
