"""Each `kind` of link, with the keys of its `[plant]` table."""

from collections.abc import Callable
from typing import Any

from poise.live.links.link import Link
from poise.live.links.modbus import Modbus, ModbusLink
from poise.live.links.opcua import OpcUaLink
from poise.live.links.opcua_settings import OpcUa
from poise.live.links.serial_line import SerialLine, SerialLink
from poise.live.links.settings import LinkSettings
from poise.live.links.tclab import TCLab, TCLabLink
from poise.task import Task

KINDS: dict[str, tuple[type[LinkSettings], Callable[[Task, Any], Link]]] = {
    "serial": (SerialLine, SerialLink),
    "modbus": (Modbus, ModbusLink),
    "opcua": (OpcUa, OpcUaLink),
    "tclab-board": (TCLab, TCLabLink),
}
