"""Plants turn commands into readings: simulators, a user's class, Gymnasium, and real devices."""

from poise.plants.conformance import check_plant
from poise.plants.opening import is_live, open_plant, open_task
from poise.plants.protocol import Plant

__all__ = ["Plant", "check_plant", "is_live", "open_plant", "open_task"]
