"""A plant that runs in real time. Every command to a device passes through here."""

import math
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from poise.arrays import Array
from poise.errors import InputError, PlantError
from poise.plants.live.between import Between
from poise.plants.live.link import Link, NotSafeError, TakenBackError
from poise.plants.live.signals import WIND_DOWN_SECONDS, Signals
from poise.task import Actuator, Task

SAFE_ATTEMPTS, SAFE_SECONDS = 3, 3.0  # the safe action is tried for at least both
RETRY_SECONDS = 0.05


class Attendant(Protocol):
    """Looks after the plant outside its episodes."""

    def fetch(self, seed: int, start: Mapping[str, Array]) -> None:
        """Bring the plant to a start, and leave it to the loop."""

    def hold(self) -> None:
        """Take the plant over from the loop."""


class LivePlant:
    """Refuses to write until `poise.control.permit.permit` has given it an attendant."""

    batched = False
    live = True

    def __init__(self, task: Task, link: Link, between: Between) -> None:
        if task.rewarded:
            raise InputError(
                f"{task.source}: cost.kind: a live plant reports no reward. Give a sensor a target."
            )
        between.check_names(task)
        self.task, self.link, self.between = task, link, between
        self.attendant: Attendant | None = None
        self.watching = False  # readings only, as for a probe or a shadow
        self.signals = Signals()
        self.lock = threading.RLock()  # the attendant has a thread of its own
        self.safe = {name: actuator.rest for name, actuator in task.actuators.items()}
        self.commands = dict(self.safe)  # those in force
        self.told = False  # whether the device told them with the last readings
        self.readings = np.array([[sensor.usual_target] for sensor in task.sensors.values()])
        self.from_rest = True  # whether the episode began with the plant at rest
        self.trip = ""  # the limit that was crossed
        self.fault: PlantError | None = None  # after one, only the safe action is left
        self.driven = False  # whether a safe action is owed
        self.tended = -math.inf  # when the last interval began
        self._connected = False
        self._read_at = -math.inf
        self._before = self.readings, math.inf  # the last readings but one, and how much earlier
        self._switched = dict.fromkeys(task.actuators, -math.inf)

    def reset(self, seed: int, count: int, start: Mapping[str, Array]) -> Array:
        if not self.watching:
            self._permitted().fetch(seed, start)
            return self.readings
        self.from_rest = False
        return self.read()

    def send(self, commands: Array) -> None:
        """Apply what the hard rules allow of the commands, and leave that in the array."""
        if not self.watching:
            with self.lock:
                wishes = dict(zip(self.safe, commands[:, 0].tolist(), strict=True))
                self.apply(self.safe if self.trip else wishes)
                commands[:, 0] = list(self.commands.values())

    def read(self, actual: bool = False) -> Array:
        """With `actual`, also learn from the device which commands are in force."""
        actual = actual or self.watching
        with self._exchange():
            values, now = self.link.read(actual), time.monotonic()
            self._before, self._read_at = (self.readings, now - self._read_at), now
            self.readings = np.array([[self._number(values, name)] for name in self.task.sensors])
            if actual:
                told = {name: self._number(values, name) for name in self.safe if name in values}
                self.commands, self.told = self.commands | told, len(told) == len(self.safe)
            return self.readings

    def stop(self) -> None:
        if self.attendant:
            self.attendant.hold()

    def close(self) -> None:
        try:
            self.make_safe()
        finally:
            self.attendant, self._connected = None, False
            self.link.close()

    def problems(self) -> list[str]:
        """Say what the task lacks for this plant to be driven. It may be watched without."""
        task = self.task
        problems = [
            f"actuators.{name}.safe: a live plant needs it. Add the command that does no harm."
            for name, actuator in task.actuators.items()
            if actuator.safe is None and not self.link.hands_back
        ]
        if not any(math.isfinite(end) for s in task.sensors.values() for end in s.limits or ()):
            problems.append(
                "sensors: a live plant needs limits. Add `limits = [low, high]` to each reading "
                "that could do harm."
            )
        return [f"{task.source}: {problem}" for problem in problems]

    def connect(self, *, watching: bool) -> None:
        """Open the link, unless it is open. A plant that is only watched is never written to."""
        self.watching = watching
        if not self._connected:
            self.link.open()
            self._connected = True

    def begin(self, seed: int, start: Mapping[str, Array]) -> None:
        """Let the device reset itself, which may take long and may move it."""
        self._permitted()
        with self._exchange():
            self.driven = self.driven or not self.link.polled
            self.link.begin(seed, start)
            self._read_at = -math.inf  # a reset may make the readings jump

    def apply(self, wishes: Mapping[str, float]) -> None:
        """Write the commands nearest to the wishes that range, rate and relay times allow."""
        self.signals.check()
        with self._exchange():
            self._permitted()
            now = time.monotonic()
            commands = {name: self._allowed(name, wishes[name], now) for name in self.safe}
            self.driven, self.tended = True, now
            if self.link.hands_back:
                self.link.take_over(self.commands)
            self.link.write(commands)
            self._note(commands, now)

    def breach(self) -> str:
        """Say which of the last readings is outside its limits, if any."""
        for (name, sensor), (value,) in zip(self.task.sensors.items(), self.readings, strict=True):
            if sensor.limits and not sensor.limits[0] <= value <= sensor.limits[1]:
                return f"'{name}' is {value:g}, outside its limits {list(sensor.limits)}"
        return ""

    def too_fast(self) -> str:
        """Say which of the last readings changed faster than its rate limits, if any."""
        task, (before, seconds) = self.task, self._before
        rates = task.changes(before[:, 0], self.readings[:, 0]) / max(seconds, task.interval)
        for (name, sensor), rate in zip(task.sensors.items(), rates, strict=True):
            low, high = sensor.rate_limits or (-math.inf, math.inf)
            if seconds < math.inf and not low <= rate <= high:
                return f"'{name}' moves by {rate:g} a second, outside its `rate_limits`"
        return ""

    def halt(self, trip: str) -> None:
        """Take the safe action, and keep the plant there until the trip is cleared."""
        with self.lock:
            self.trip = self.trip or trip
            self.make_safe()

    def make_safe(self) -> None:
        """Take the safe action at once, whatever the rate limits, unless none is owed."""
        with self.signals.deferred(WIND_DOWN_SECONDS), self.lock:
            if not self.driven:
                return
            deadline, attempts = time.monotonic() + SAFE_SECONDS, 0
            while attempts < SAFE_ATTEMPTS or time.monotonic() < deadline:
                try:
                    self.link.make_safe(self.safe)
                except PlantError as error:
                    cause, attempts = error, attempts + 1
                    time.sleep(RETRY_SECONDS)
                else:
                    self.driven, self.tended = False, time.monotonic()
                    if not self.link.hands_back:
                        self._note(self.safe, self.tended)
                    return
            self.driven, self.fault = False, self._not_safe(cause)
            raise self.fault from cause

    def _not_safe(self, cause: PlantError) -> NotSafeError:
        last = ", ".join(f"{name} = {value:g}" for name, value in self.commands.items())
        lines = [
            "THE SAFE VALUES COULD NOT BE WRITTEN. The plant may still be driven: stop it by hand.",
            f"The last commands were {last}."
            + (" The device's watchdog should end them." if self.link.watchdog else ""),
            *dict.fromkeys(str(error) for error in (self.fault, cause) if error),
        ]
        return NotSafeError("\n".join(lines))

    @contextmanager
    def _exchange(self) -> Iterator[None]:
        with self.signals.deferred(), self.lock:
            if self.fault:
                raise self.fault
            try:
                yield
            except PlantError as error:
                self.fault = error
                self.driven = self.driven and not isinstance(error, TakenBackError)
                self.make_safe()
                raise

    def _permitted(self) -> Attendant:
        if self.attendant is None:
            raise InputError(
                f"{self.link.place} is live, and nobody has confirmed that it may be driven. "
                "Drive it inside `with poise.control.permit.permit(plant, ...)`."
            )
        return self.attendant

    def _number(self, values: Mapping[str, Any], name: str) -> float:
        try:
            if math.isfinite(number := float(values[name])):
                return number
        except (KeyError, TypeError, ValueError):
            pass
        found = f"{values[name]!r:.80}" if name in values else f"missing from {list(values)}"
        raise PlantError(f"{self.link.place}: the reading '{name}' is {found}. Check that sensor.")

    def _allowed(self, name: str, wish: float, now: float) -> float:
        if not math.isfinite(wish):
            raise PlantError(f"The controller asked for {name} = {wish}. Learn or fit it again.")
        actuator, last, interval = (
            self.task.actuators[name],
            self.commands[name],
            self.task.interval,
        )
        stay = actuator.min_off if last == actuator.off else actuator.min_on
        # A controller counts these times in steps, and half a step allows for jitter.
        if now - self._switched[name] < stay - interval / 2:
            return last
        return _nearest(actuator, wish, last, (actuator.rate_limit or math.inf) * interval)

    def _note(self, commands: Mapping[str, float], now: float) -> None:
        self._switched |= {name: now for name in commands if commands[name] != self.commands[name]}
        self.commands = dict(commands)


def _nearest(actuator: Actuator, wish: float, last: float, reach: float) -> float:
    if not actuator.levels:
        low, high = actuator.bounds
        return min(max(min(max(wish, last - reach), last + reach), low), high)
    levels = [*actuator.levels, *([wish] if wish == actuator.rest else [])]
    near = [level for level in levels if abs(level - last) <= reach * (1 + 1e-6)]
    return min(near or levels, key=lambda level: abs(level - (wish if near else last)))
