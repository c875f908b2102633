"""The guards around a plant that runs in real time, whatever its link."""

from poise.plants.live.between import Between
from poise.plants.live.link import Link, NotSafeError, TakenBackError
from poise.plants.live.plant import LivePlant

__all__ = ["Between", "Link", "LivePlant", "NotSafeError", "TakenBackError"]
