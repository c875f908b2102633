"""What the learner minimises in its model: the task's cost, with slopes that lead to the goal.

A step costs between 0 and about `STEP`, and values are mean discounted costs. A failure has the
value 1, so that it is worse than never reaching the goal.
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from poise.arrays import Array
from poise.formula import Sheet, Value, total
from poise.learners.model import Model
from poise.task import Ending, Task
from poise.task.costs import error, judge, switching

Amount = TypeVar("Amount", Value, Array, float)

STEP = 0.5
LEARNED_STEP = 0.9  # the dearest step of a cost that is learned
TIME_SHARE = 0.7  # of the cost of a fixed target; the rest is distance
TRACKING_TIME_SHARE = 0.15  # of that of a moving one, where the integrated error counts
ROUGHNESS = 0.03  # what moving the commands across their ranges costs, in steps
MARGIN = 0.2  # of the way from a limit to the target, plus the model's error


@dataclass(frozen=True)
class Objective:
    task: Task
    model: Model
    spans: Array  # the working range of each reading
    reach: float  # how far to go beyond it, as a share of it
    curious: bool = False  # no step was ever better than another, so go where the data are not

    @property
    def discount(self) -> float:
        steps = self.task.episode_steps
        usual = 1 - 1 / np.clip(steps / 2, 10, max(60, steps / 5))
        return float(min(self.task.discount or usual, 0.999))

    def share(self, cost: Amount) -> Amount:
        """Map a learned cost to between 0 and `LEARNED_STEP`. After an ending, it is 0."""
        low, high = self.model.costs
        if self.model.endings or self.task.goal == "terminal":
            low, high = min(low, 0), max(high, 0)
        return (cost - low) * (LEARNED_STEP / (high - low or 1))

    def write(self, sheet: Sheet) -> None:
        """Set `cost`, `stop` and, for an episode that stops, its `final` value."""
        task = self.task
        judge(sheet, task, learning=False)
        failed = abs(sheet["ending"] - Ending.FAILURE) < 0.5
        sheet["stop"] = sheet["ending"] > 0
        if self.curious:
            cost = STEP / (1 + self._mean_square(sheet))
        elif task.rewarded or task.cost_function:
            cost = self.share(sheet["learned cost"]) + self._straying(sheet)
        else:
            cost = STEP * (self._tracking(sheet) + self._roughness(sheet)) + self._straying(sheet)
        if task.goal == "terminal":  # close is not enough
            cost += 0.2 * STEP * (1 - sheet["in_goal"])
        sheet["final"] = failed
        sheet["cost"] = cost + self._crowding(sheet)

    def _tracking(self, sheet: Sheet) -> Value:
        """A mix of the distance from the targets, and a softened "outside the goal set"."""
        task, spans = self.task, dict(zip(self.task.sensors, self.spans, strict=True))
        by_distance = task.cost_kind == "distance"
        errors, farthest, inside = [], 0.0, sheet.value(1)
        for name, sensor in task.controlled.items():
            off, span = error(sheet, task, name), float(np.ptp(spans[name]))
            unit = sensor.tolerance or span / 50
            weight = sensor.weight if by_distance else sensor.weight / unit
            errors.append(weight * _soft_abs(off, 0.1 * unit))
            farthest += weight * span / (2 if sensor.period else 1.5)
            if sensor.tolerance:
                inside *= _bump(off / sensor.tolerance)
        for name, sensor in task.sensors.items():
            if sensor.rate_tolerance:
                inside *= _bump(sheet["rate", name, 1] / sensor.rate_tolerance)
        moving = any(sensor.target_range for sensor in task.sensors.values())
        timed = TRACKING_TIME_SHARE if moving and not task.cost.kind else TIME_SHARE
        timed *= not by_distance
        return timed * (1 - inside) + (1 - timed) / farthest * total(sheet, errors)

    def _roughness(self, sheet: Sheet) -> Value:
        moves = [
            _soft_abs((sheet["command", name] - sheet["previous", name]) / np.ptp(a.bounds), 0.02)
            for name, a in self.task.actuators.items()
            if a.range
        ]
        return ROUGHNESS / max(len(moves), 1) * total(sheet, moves) + switching(sheet, self.task)

    def _crowding(self, sheet: Sheet) -> Value:
        """Rises towards each limit, over a margin that is wider while the model is poor."""
        share = min(MARGIN + self.model.error, 0.5)
        parts = []
        for (name, sensor), span in zip(self.task.sensors.items(), self.spans, strict=True):
            if sensor.limits:
                inner = sensor.targets or (span.mean(), span.mean())
                for limit, safest in zip(sensor.limits, inner, strict=True):
                    if np.isfinite(limit) and limit != safest:
                        margin = share * np.clip(limit - safest, -np.ptp(span), np.ptp(span))
                        parts.append(_wall((sheet["reading", name] - limit) / margin + 1))
            for limit in sensor.rate_limits or ():
                if np.isfinite(limit) and limit:
                    parts.append(_wall((sheet["rate", name, 1] / limit - 1) / share + 1))
        return total(sheet, parts)

    def _straying(self, sheet: Sheet) -> Value:
        """Rises where the model has no data to go by."""
        parts = []
        for (name, sensor), (low, high) in zip(self.task.sensors.items(), self.spans, strict=True):
            if not sensor.period:
                beyond = abs(sheet["reading", name] - (low + high) / 2) / (high - low) - 0.5
                parts.append(_wall((beyond - self.reach) / 0.25))
        return STEP * total(sheet, parts).at_most(1)

    def _mean_square(self, sheet: Sheet) -> Value:
        offsets = [
            (sheet["reading", name] - (low + high) / 2) / ((high - low) / 2)
            for name, (low, high) in zip(self.task.sensors, self.spans, strict=True)
        ]
        return total(sheet, (offset * offset for offset in offsets)) / len(offsets)


def _soft_abs(value: Value, width: float) -> Value:
    """Huber's function: the absolute value, rounded off within `width` of 0."""
    core = abs(value).at_most(width)
    return core * (abs(value) - core / 2) / width


def _bump(z: Value) -> Value:
    """1 at 0, about a half at ±1, and soon nearly 0."""
    return 1 / (1 + z * z * (0.5 + z * z))


def _wall(depth: Value) -> Value:
    depth = depth.clip(0, 1.5)
    return depth * depth
