"""An example plant: a pump fills a tank that drains through a hole. Put yours in its place."""

import math
import random
from collections.abc import Mapping

INTERVAL = 2.0  # seconds that one step lasts, as `interval` in the task file


class Tank:
    # Set this to True if the class drives hardware. Poise then keeps real time, asks before it
    # sends anything, and sends the safe values whenever it stops.
    live = False

    def __init__(self, noise: float = 0.0) -> None:
        self.noise = noise
        self.reset()

    def reset(
        self, seed: int | None = None, start: Mapping[str, float] | None = None
    ) -> dict[str, float]:
        """Begin an episode and return the first readings. Only start sets need `start`."""
        self.random = random.Random(seed)
        self.level = start["level"] if start else self.random.uniform(0.1, 0.8)
        return self.measure()

    def step(self, commands: Mapping[str, float]) -> dict[str, float]:
        """Apply the commands for one interval, and return the readings at its end."""
        inflow = 0.015 * commands["pump"] / 100  # metres a second
        outflow = 0.01 * math.sqrt(self.level)
        self.level = max(0.0, self.level + INTERVAL * (inflow - outflow))
        return self.measure()

    def measure(self) -> dict[str, float]:
        return {"level": self.level + self.random.gauss(0, self.noise)}
