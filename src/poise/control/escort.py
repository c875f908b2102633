"""What the control loop does besides, when its plant is live."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from poise.arrays import Array
from poise.control.clocks import GAP
from poise.control.frame import Frame
from poise.plants.live import LivePlant
from poise.task import Ending

if TYPE_CHECKING:
    from poise.control.loop import Policy


class Escort:
    """Keeps a policy and a frame true to what happened on the plant, and trips the plant."""

    def __init__(self, frame: Frame, plant: LivePlant, policy: "Policy") -> None:
        self._frame, self._plant, self._policy = frame, plant, policy
        self._take_over: Callable[[Mapping[str, float]], None] | None
        self._take_over = getattr(policy, "take_over", None)
        self._missed: Array | None = None

    def warm_up(self, targets: Array) -> None:
        """Compile whatever the policy needs, while the attendant still has the plant."""
        self._policy.reset(1)
        self._policy.decide(self._plant.readings, targets)

    def begin(self) -> None:
        frame, plant = self._frame, self._plant
        frame.previous[:, 0] = frame.commands[:, 0] = list(plant.commands.values())
        frame.from_rest = plant.from_rest

    def brief(self) -> None:
        """Tell the policy what it cannot know, before it decides."""
        frame, plant = self._frame, self._plant
        if self._take_over is None or (frame.step == 0 and frame.from_rest):
            return
        self._take_over(plant.commands)
        if self._missed is not None:
            self._policy.decide(self._missed, frame.targets)
            self._take_over(plant.commands)

    def judge(self) -> None:
        """Judge the step. At a limit, take the safe action before anything else is done."""
        frame, plant = self._frame, self._plant
        self._missed = self._one_step_back() if frame.intervals > GAP else None
        if self._missed is not None:
            frame.before[:] = self._missed
        frame.judge()
        if plant.watching:
            frame.ended[:] = Ending.NONE  # the plant is not ours to stop
        elif frame.ending[0] == Ending.FAILURE:
            plant.halt(plant.breach() or "a reading changed faster than its `rate_limits`")
        elif plant.trip:
            frame.ended[:] = Ending.STOPPED

    def _one_step_back(self) -> Array:
        """Estimate the readings of one interval ago, so that no rate is inflated by a gap."""
        frame = self._frame
        change = frame.task.changes(frame.before.T, frame.readings.T).T
        return frame.readings - change / frame.intervals
