"""The clocks that pace the control loop, and the gaps that a real one can leave."""

import bisect
import time
from itertools import accumulate, pairwise
from typing import Protocol

import numpy as np

from poise.control.episode import Episode
from poise.plants.protocol import Plant
from poise.task import Task

GAP = 1.5  # readings more than this many intervals apart are no step
CATCH_UP = 0.25  # of an interval: the most lateness that the next step makes up for
BINS = [1e-6 * 1.05**k for k in range(400)]  # from 1 µs to 5 minutes


class Clock(Protocol):
    def start(self) -> float:
        """Begin an episode, and return the time of its first readings."""

    def sending(self) -> None:
        """Note that the commands go out now."""

    def wait(self) -> None:
        """Wait until the next readings are due."""

    def now(self) -> float:
        """Return the seconds since the episode began."""


class SimulatedClock:
    """Time passes without waiting."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._step = 0

    def start(self) -> float:
        self._step = 0
        return 0.0

    def sending(self) -> None:
        pass

    def wait(self) -> None:
        self._step += 1

    def now(self) -> float:
        return self._step * self._interval


class Spread:
    """Quantiles of durations, to 5 %, in constant memory."""

    def __init__(self) -> None:
        self._counts = [0] * (len(BINS) + 1)
        self.worst = 0.0

    def add(self, seconds: float) -> None:
        self._counts[bisect.bisect_left(BINS, seconds)] += 1
        self.worst = max(self.worst, seconds)

    def quantile(self, share: float) -> float:
        """Return a duration that at least this share did not exceed."""
        totals = list(accumulate(self._counts))
        return min([*BINS, self.worst][bisect.bisect_left(totals, share * totals[-1])], self.worst)

    def milliseconds(self) -> dict[str, float]:
        spread = {"median": self.quantile(0.5), "p99": self.quantile(0.99), "worst": self.worst}
        return {name: round(1000 * seconds, 3) for name, seconds in spread.items()}


class RealClock:
    """Keeps deadlines a whole number of intervals apart, so that small delays do not add up.

    After a long delay it counts from the present: it never hurries to make up for lost steps.
    """

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self.start()
        self.lateness = Spread()  # of each step's start

    def start(self) -> float:
        self._began = self._due = self._woke = time.perf_counter()
        self._lag = 0.0  # from waking to sending, which may be long if it is steady
        self._sent_late = False
        return 0.0

    def sending(self) -> None:
        lag = time.perf_counter() - self._woke
        self._sent_late, self._lag = lag - self._lag > (GAP - 1) * self._interval, lag

    def wait(self) -> None:
        interval, now = self._interval, time.perf_counter()
        due = self._due + interval
        # Commands that went out very late get a whole interval, or the next would follow at once.
        overrun = self._sent_late or now - self._woke > GAP * interval
        wake = now + interval if overrun else due
        if wake > now:
            time.sleep(wake - now)
        self._woke = time.perf_counter()
        self.lateness.add(self._woke - due)
        self._due = max(wake, self._woke - CATCH_UP * interval)

    def now(self) -> float:
        return time.perf_counter() - self._began


def clock_for(task: Task, plant: Plant) -> Clock:
    return RealClock(task.interval) if plant.live else SimulatedClock(task.interval)


def split_at_gaps(episode: Episode, interval: float) -> list[Episode]:
    """Return the unbroken stretches of an episode. A step across a gap is in none of them."""
    late = np.flatnonzero(np.diff(episode.time) > GAP * interval).tolist()
    if not late:
        return [episode]
    stretches = pairwise([-1, *late, len(episode)])
    return [episode.part(gap + 1, end) for gap, end in stretches if end > gap + 1]
