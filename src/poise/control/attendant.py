"""Looks after a live plant whenever the control loop does not."""

import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from poise.arrays import Array
from poise.control.controller import Controller
from poise.control.law import Law
from poise.errors import PlantError
from poise.plants.live import LivePlant
from poise.plants.live.start import StartWatch
from poise.task import Actuator, Sensor, Task
from poise.words import tell

STALL_SECONDS, STALL_STEPS = 1.0, 4  # a loop that has sent nothing for both is relieved


def at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def agreed(question: str) -> bool:
    tell(f"{question} [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


class Pids:
    """Runs a task's baselines alone. An actuator without one gets its safe value."""

    def __init__(self, task: Task) -> None:
        self._actuators = task.actuators
        self._controller = Controller(Law(task=task), None)
        self.targets = np.array([[sensor.usual_target] for sensor in task.sensors.values()])
        self._controller.decide(self.targets, self.targets)  # compiles before it is needed
        self.reset()

    def reset(self) -> None:
        self._controller.reset()

    def wishes(self, readings: Array, applied: Mapping[str, float] | None) -> dict[str, float]:
        if applied:
            self._controller.take_over(applied)
        commands = self._controller.decide(readings, self.targets)[:, 0].tolist()
        pairs = zip(self._actuators.items(), commands, strict=True)
        return {name: value if a.baseline else a.rest for (name, a), value in pairs}


class Homing:
    """The homing controller of `[plant.between]`, for one way home."""

    def __init__(self, plant: LivePlant) -> None:
        self._safe, self._terms = plant.safe, []
        for name, pids in plant.between.home.items():
            actuator = plant.task.actuators[name]
            for pid in pids:
                # Without levels or a rate limit: the plant applies those to the sum.
                alone = Actuator(range=actuator.bounds, safe=actuator.rest, baseline=pid.baseline)
                sensors = {
                    key: Sensor(period=s.period, target=pid.target if key == pid.sensor else None)
                    for key, s in plant.task.sensors.items()
                }
                task = Task(interval=plant.task.interval, sensors=sensors, actuators={name: alone})
                self._terms.append((name, Pids(task)))

    def wishes(self, readings: Array) -> dict[str, float]:
        wishes = dict(self._safe)
        for name, term in self._terms:
            wishes[name] += term.wishes(readings, None)[name] - self._safe[name]
        return wishes


class Attendant:
    """Holds the plant at its safe values or under its baseline, and brings it back to a start.

    It holds from a thread of its own, so that compiling and learning can go on meanwhile.
    """

    def __init__(self, plant: LivePlant) -> None:
        self._plant, task = plant, plant.task
        regulated = any(actuator.baseline for actuator in task.actuators.values())
        self._baseline = Pids(task) if regulated and not plant.link.hands_back else None
        self._rests = not (regulated or plant.link.hands_back)  # between episodes
        self._busy = False  # the main thread has the plant
        self._holding = False
        self._inside = False  # the last readings were within the limits
        self._known = False  # the commands in force are known
        self._played = False
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="poise-attendant", daemon=True)

    def arrive(self) -> None:
        """Connect, and take the plant."""
        plant = self._plant
        plant.connect(watching=False)
        if plant.link.polled:
            plant.read()  # only the next reading shows whether the counter moves
        elif self._baseline:
            plant.begin(0, {})
        if plant.link.polled or self._baseline:
            actuators = plant.task.actuators.values()
            timed = any(a.rate_limit or a.min_on or a.min_off for a in actuators)
            plant.read(actual=bool(self._baseline) or timed or plant.link.hands_back)
            self._known = plant.told
            self._hold_one_step()
        self._thread.start()

    def leave(self, *, gently: bool) -> None:
        """Stop holding. With `gently`, first move to the safe values as the rate limits allow."""
        plant = self._plant
        self._done.set()
        self._baseline = None
        while gently and plant.driven and plant.commands != plant.safe and not plant.fault:
            self._await_interval()
            with plant.lock:
                plant.read()
                self._hold_one_step()

    def hold(self) -> None:
        plant = self._plant
        with plant.lock:
            self._busy, self._holding, self._played = False, False, True
            self._inside, self._known = self._inside and not plant.trip, True
            if not (plant.trip or plant.fault):
                self._hold_one_step()

    def fetch(self, seed: int, start: Mapping[str, Array]) -> None:
        plant = self._plant
        settles = self._rests and self._played and plant.link.polled
        homing = Homing(plant) if plant.between.home else None
        way = plant.between.start or ("home" if homing else "settle" if settles else "now")
        tripped = self._clear_trip()
        if way == "ask":
            self._ask("Put the plant at a start. Is it ready?", "the operator gave no start")
        self._busy = True
        self._await_interval()
        plant.begin(seed, start)
        watch = StartWatch(plant.task, plant.between, way, patient=tripped)
        while True:
            with plant.lock:
                plant.tended = time.monotonic()
                plant.read(actual=plant.link.hands_back)
                if not (plant.trip or watch.waits_for(plant.readings, plant.breach())):
                    self._inside, self._holding = True, False
                    plant.from_rest = watch.at_rest and self._rests and plant.commands == plant.safe
                    return
                self._trip_at_a_limit()
                if homing and not plant.trip:
                    self._holding = False
                    plant.apply(homing.wishes(plant.readings))
                else:
                    self._hold_one_step()
            self._clear_trip()
            self._await_interval()

    def _clear_trip(self) -> bool:
        """Return whether there was a trip. Unless the task says so, only the operator clears it."""
        plant, rule = self._plant, self._plant.between.after_trip
        if plant.fault:
            raise plant.fault
        if not plant.trip:
            return False
        if rule == "ask" and at_terminal():
            self._ask(f"The plant tripped: {plant.trip}. May it move again?", plant.trip)
        elif rule != "restart":
            raise PlantError(
                f"The plant tripped and was made safe: {plant.trip}. Nothing moves until you "
                'start again. To go on unattended, set `after_trip = "restart"` in '
                "[plant.between]."
            )
        plant.trip = ""
        return True

    def _ask(self, question: str, otherwise: str) -> None:
        busy, self._busy = self._busy, False
        if not agreed(question):
            raise PlantError(f"Stopped, and the plant was made safe: {otherwise}.")
        self._busy = busy

    def _await_interval(self) -> None:
        time.sleep(max(0.0, self._plant.tended + self._plant.task.interval - time.monotonic()))

    def _trip_at_a_limit(self) -> str:
        """Return the limit that is not kept. The plant trips when it has only just crossed it."""
        breach = self._plant.breach()
        if self._baseline and self._holding:  # left to itself, a plant may coast at any speed
            breach = breach or self._plant.too_fast()
        if breach and self._inside:
            self._plant.halt(breach)
        self._inside = not breach
        return breach

    def _hold_one_step(self) -> None:
        plant, breach = self._plant, self._trip_at_a_limit()
        if plant.link.hands_back:
            plant.make_safe()
        elif self._baseline and not (breach or plant.trip):
            if not self._holding:
                self._baseline.reset()
            applied = plant.commands if self._known else None
            plant.apply(self._baseline.wishes(plant.readings, applied))
        else:
            plant.apply(plant.safe)
        self._holding, self._known = not (breach or plant.trip), True

    def _keep(self) -> None:
        plant, interval = self._plant, self._plant.task.interval
        # A stall is counted in this thread's own turns: if the whole process was held up, or
        # the device was slow, the loop is about to go on by itself.
        patience = max(STALL_STEPS, round(STALL_SECONDS / interval))
        pause, seen, idle_turns = 0.0, 0.0, 0
        while not self._done.wait(pause):
            with plant.lock:
                if self._done.is_set() or plant.fault:
                    return
                now = time.monotonic()
                idle_turns = idle_turns + 1 if plant.tended == seen else 0
                ours = not self._busy or idle_turns >= patience
                if self._busy and idle_turns == patience:
                    self._holding = False
                if ours and now >= plant.tended + interval:
                    self._tend()
                    plant.tended = now
                seen = plant.tended
                pause = max(0.0, seen + interval - time.monotonic()) if ours else interval

    def _tend(self) -> None:
        plant = self._plant
        try:
            if plant.link.polled or self._baseline or plant.commands != plant.safe:
                plant.read(actual=plant.link.hands_back)
                self._hold_one_step()
        except Exception as error:  # the main thread raises it when it next needs the plant
            plant.fault = plant.fault or PlantError(f"Holding the plant failed: {error!r}.")
            with suppress(PlantError):
                plant.make_safe()
            tell(f"ALARM: {plant.fault}")
