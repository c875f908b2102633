"""What the control loop needs of a plant."""

from collections.abc import Mapping
from typing import Protocol

from poise.arrays import Array


class Plant(Protocol):
    """A batch of plants that turn commands into readings, in engineering units.

    Arrays are float64, with one row for each sensor or actuator in the task's order and one column
    for each plant. Readings are finite, or `PlantError` is raised. If the task's cost is a reward,
    three more rows follow the readings: the reward, `terminated` and `truncated`. The caller
    copies what it gets, and so must a plant that keeps its commands.
    """

    batched: bool
    """Whether `count` may be more than 1."""
    live: bool
    """Whether it runs in real time."""

    def reset(self, seed: int, count: int, start: Mapping[str, Array]) -> Array:
        """Begin episodes, with the sensors in `start` at those values; return the readings."""

    def send(self, commands: Array) -> None:
        """Apply commands for one interval."""

    def read(self) -> Array:
        """Return the readings at the end of that interval."""

    def stop(self) -> None:
        """End the episodes, for whatever reason. A live plant goes to its safe values."""

    def close(self) -> None:
        """Let go of the plant for good."""
