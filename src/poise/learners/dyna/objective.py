"""What fitted iteration minimises in the model: the task's cost, with slopes that lead to the goal.

A step costs between 0 and about `STEP`, and values are mean discounted costs. A failure has the
value 1, so that it is worse than never reaching the goal.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from poise.arrays import Array
from poise.control.law import Law, effort
from poise.control.state import EDGE
from poise.formula import Key, Sheet, Value, total
from poise.model.model import Model
from poise.model.response import lasting_effects
from poise.model.terms import Table, variables_of
from poise.task import Ending, Task
from poise.task.costs import error, switching, using
from poise.task.schedule import ramp_rates

Amount = TypeVar("Amount", Value, Array, float)

JUDGED: list[Key] = ["step cost", "stop", "final", "pushing"]  # what `write` sets
STEP = 0.5
LEARNED_STEP = 0.9  # the dearest step of a cost that is learned
TIME_SHARE = 0.7  # of the cost of a fixed target; the rest is distance
TRACKING_TIME_SHARE = 0.15  # of that of a moving one, where the integrated error counts
ROUGHNESS = 0.03  # what moving the commands across their ranges costs, in steps
MARGIN = 0.33  # of the way from a limit to the target, plus the model's error
UNTRIED = 0.25  # more for levels, which act at full force, in the model of the first episode alone
LAST_PART = 0.85  # of that margin
WASTE = 5.0  # times the price of a command, where it pushes a reading deeper into its zone


def returns(trace: Array, values: Array, discount: float, lam: float) -> Array:
    """Return the lambda-return from before each step. `values` are those after it."""
    cost, stop, final = trace[:, 0], trace[:, 1], trace[:, 2]
    now: Array = (1 - discount) * cost + discount * final
    onward, later = discount * (1 - stop), values[-1]
    for step in reversed(range(len(now))):
        now[step] += onward[step] * (lam * later + (1 - lam) * values[step])
        later = now[step]
    return now


@dataclass(frozen=True)
class Objective:
    model: Model
    law: Law
    reach: float = 0.25  # how far to go beyond the data, as a share of their span
    curious: bool = False  # no place was ever better than another, so go where the data are not

    @classmethod
    def of(cls, model: Model, law: Law) -> "Objective":
        task = model.task
        placed = any(
            v.name in task.sensors
            for v in variables_of(model.dynamics.cost | model.dynamics.potential)
        )
        curious = task.rewarded and not (placed or model.endings)
        reach = 0.25 if any(episode.from_rest for episode in model.data.episodes) else 0.05
        if task.rewarded and not model.endings and reach == 0.25:
            reach = 1.0  # no target shows the way, and nothing has gone wrong out there yet
        return cls(model, law, reach, curious)

    @property
    def task(self) -> Task:
        return self.model.task

    @property
    def holding(self) -> bool:
        """Whether there is a place to stay at, whose stability the uncertainty tests."""
        return self.task.has_goal_set or bool(self.law.resets)

    @property
    def move_cost(self) -> float:
        return float(np.mean([a.move_cost for a in self.task.actuators.values() if a.range] or 1))

    @property
    def discount(self) -> float:
        steps = self.task.episode_steps
        usual = 1 - 1 / np.clip(steps / 2, 10, max(60, steps / 5))
        return float(min(self.task.discount or usual, 0.999))

    @cached_property
    def _shaping(self) -> tuple[Array, Array]:
        """The ranges, over the data, of the running cost and of the potential."""
        data, dynamics = self.model.data, self.model.dynamics
        table = Table(data, np.flatnonzero(data.left > 0))
        running, height = (
            np.quantile(table.columns(list(terms)) @ list(terms.values()), [0, 1])
            for terms in (dynamics.cost, dynamics.potential)
        )
        return running, height

    @cached_property
    def usual_costs(self) -> tuple[float, float]:
        """The range of a learned cost's mean over the horizon, endings included."""
        model, (low, high) = self.model, self.model.costs
        if model.dynamics.potential:
            running, height = self._shaping
            low, high = running + (1 - self.discount) * (height - height[0])
        ends = [0.0] * bool(model.endings or self.task.goal == "terminal")
        ends += list((1 - self.discount) * model.endings.costs) if model.endings else []
        return min([low, *ends]), max([high, *ends])

    @property
    def spread(self) -> float:
        return float(np.ptp(self.usual_costs)) or 1

    def share(self, cost: Amount) -> Amount:
        """Map a learned cost so that values lie between 0 and `LEARNED_STEP`."""
        return (cost - self.usual_costs[0]) * (LEARNED_STEP / self.spread)

    def write(self, sheet: Sheet) -> None:
        """Set `cost`, `stop` and, for an episode that stops, its `final` value."""
        task = self.task
        failed = abs(sheet["ending"] - Ending.FAILURE) < 0.5
        stop, final = sheet["ending"] > 0, failed
        lasting: Value | float = 0.0  # what a step costs for ever after an ending
        if self.curious:
            cost = STEP / (1 + self._mean_square(sheet))
        elif self.model.dynamics.potential:
            # Discounted, a potential's rises add up to a rent on its height, which is far smoother.
            running, height = self._shaping
            lasting = (1 - self.discount) * (sheet["height"] - height[0]).clip(0, np.ptp(height))
            cost = self.share(sheet["running cost"].clip(*running) + lasting)
            cost += self._extrapolation(sheet)
        elif task.rewarded or task.cost_function:
            cost = self.share(sheet["learned cost"].clip(*self.model.costs)) + self._extrapolation(
                sheet
            )
        else:
            cost = STEP * (self._tracking(sheet) + self._wear(sheet)) + self._extrapolation(sheet)
        if task.goal == "terminal":  # close is not enough
            cost += 0.2 * STEP * (1 - sheet["in_goal"])
        cost += self.barrier(sheet)
        if endings := self.model.endings:
            chances = [sheet["chance", kind] for kind in range(len(endings.costs))]
            share = (1 - stop) / total(sheet, chances).at_least(1)
            ended = share * total(sheet, chances)
            cost += share * total(
                sheet,
                (
                    c * (self.share(last) - cost)
                    for c, last in zip(chances, endings.costs, strict=True)
                ),
            )
            stop, final = stop + ended, final + ended * self.share(sheet.value(lasting))
        sheet["step cost"], sheet["stop"], sheet["final"] = cost, stop, final
        sheet["pushing"] = self.pushing(sheet, 0.7 if self.law.resets else 1.5)

    def pushing(self, sheet: Sheet, free: float) -> Value:
        """A saturated command no longer responds, which would trap the policy."""
        outputs = range(len(self.law.actions), len(self.law.actions) + len(self.law.continuous))
        over = [(abs(effort(sheet, self.law, index)) - free).at_least(0) for index in outputs]
        return total(sheet, (o * o for o in over))

    def _tracking(self, sheet: Sheet) -> Value:
        """A mix of the distance from the targets, and a softened "outside the goal set"."""
        task, by_distance = self.task, self.task.cost_kind == "distance"
        errors, farthest, inside = [], 0.0, sheet.value(1)
        for name, sensor in task.controlled.items():
            off, span = error(sheet, task, name, "true"), float(np.ptp(self.model.span(name)))
            unit = sensor.tolerance or span / 50
            weight = sensor.weight if by_distance else sensor.weight / unit
            beyond = off - off.clip(-0.8 * unit, 0.8 * unit) if sensor.zone else off
            errors.append(weight * soft_abs(beyond, 0.1 * unit))
            farthest += weight * span / (2 if sensor.period else 1.5)
            if sensor.tolerance:
                inside *= _bump(beyond / (sensor.tolerance / (5 if sensor.zone else 1)))
        for name, sensor in task.sensors.items():
            if sensor.rate_tolerance:
                inside *= _bump(self._rate(sheet, name) / sensor.rate_tolerance)
        moving = any(sensor.target_range for sensor in task.sensors.values())
        timed = TRACKING_TIME_SHARE if moving and not task.cost.kind else TIME_SHARE
        timed *= not by_distance
        return timed * (1 - inside) + (1 - timed) / farthest * total(sheet, errors).at_most(
            2 * farthest
        )

    def _rate(self, sheet: Sheet, name: str) -> Value:
        unit = self.model.dynamics.units[name]
        return sheet["change", name, 0] * (unit.pace * unit.scale / self.task.interval)

    def square_error(self, sheet: Sheet) -> Value:
        """The mean over the targets, in tolerances."""
        squares, rates = [], ramp_rates(self.task)
        for name, sensor in self.task.controlled.items():
            off = self.model.error_of(sheet, name)
            if sensor.zone:
                off = (abs(off) - EDGE).at_least(0) / (1 - EDGE)
            elif 0 < rates.get(name, 0) * self.task.interval < 2 * (sensor.tolerance or 0):
                # A target holds for an interval, so on a ramp be right at the middle of that.
                tolerances = self.task.interval / (sensor.tolerance or 1)
                off += (sheet["target_rate", name, 1] * tolerances / 2).clip(-1, 1)
            squares.append(off * off * sensor.weight**2)
        return total(sheet, squares) / len(squares)

    def use(self, sheet: Sheet) -> Value:
        """What the commands cost. One that pushes a reading deeper into its zone costs more."""
        task, parts = self.task, [using(sheet, self.task)]
        zones = {
            name: row for row, (name, sensor) in enumerate(task.sensors.items()) if sensor.zone
        }
        for column, (name, actuator) in enumerate(task.actuators.items()):
            reach, price = actuator.full - actuator.off, min(WASTE * actuator.use_cost, 1)
            share = ((sheet["command", name] - actuator.off) / reach).at_least(0)
            for sensor, row in zones.items() if price else ():
                way = float(np.sign(self._effects[row, column] * reach))
                depth = (self.model.error_of(sheet, sensor) * way + EDGE).at_least(0)
                parts.append(share * depth * (abs(way) * price / (1 - EDGE)))
        return total(sheet, parts)

    @cached_property
    def _effects(self) -> Array:
        return lasting_effects(self.model)

    def travel(self, sheet: Sheet, rounded: float) -> Value:
        """The ranges' mean move in a step, in spans. Those whose moves cost more count more."""
        moves = [
            soft_abs((sheet["command", n] - sheet["previous", n]) / np.ptp(a.bounds), rounded)
            * a.move_cost
            for n, a in self.task.actuators.items()
            if a.range
        ]
        return total(sheet, moves) / (max(len(moves), 1) * self.move_cost)

    def _wear(self, sheet: Sheet) -> Value:
        return (
            ROUGHNESS * self.move_cost * self.travel(sheet, 0.02)
            + switching(sheet, self.task)
            + self.use(sheet).at_most(1)
        )

    def barrier(self, sheet: Sheet, steep: float = 0) -> Value:
        """Rises towards each limit, over a margin that is wider while the model is poor.

        Its last part may be `steep`, or a brief touch would count for little in a long response.
        """
        share, (first, *more) = min(MARGIN + self.model.error, 0.5), self.model.data.episodes
        if first.from_rest and not (more or self.law.resets):
            share += UNTRIED
        parts = []
        for (name, sensor), span in zip(self.task.sensors.items(), self.model.spans, strict=True):
            if sensor.limits:
                inner = sensor.targets or (span.mean(), span.mean())
                for limit, safest in zip(sensor.limits, inner, strict=True):
                    if np.isfinite(limit) and limit != safest:
                        margin = share * np.clip(limit - safest, -np.ptp(span), np.ptp(span))
                        parts.append(_wall((sheet["true", name] - limit) / margin + 1))
            for limit in sensor.rate_limits or ():
                if np.isfinite(limit) and limit:
                    parts.append(_wall((self._rate(sheet, name) / limit - 1) / share + 1))
        if steep:
            beyond = [(part - LAST_PART**2).at_least(0) for part in parts]
            parts += [steep * part * part for part in beyond]
        return total(sheet, parts)

    def _extrapolation(self, sheet: Sheet) -> Value:
        """Rises where the model has no data to go by."""
        parts = []
        for (name, sensor), (low, high) in zip(
            self.task.sensors.items(), self.model.spans, strict=True
        ):
            if not sensor.period:
                beyond = abs(sheet["true", name] - (low + high) / 2) / (high - low) - 0.5
                parts.append(_wall((beyond - self.reach) / 0.25))
        return STEP * total(sheet, parts).at_most(1)

    def _mean_square(self, sheet: Sheet) -> Value:
        offsets = [
            (sheet["true", name] - (low + high) / 2) / ((high - low) / 2)
            for name, (low, high) in zip(self.task.sensors, self.model.spans, strict=True)
        ]
        return total(sheet, (offset * offset for offset in offsets)) / len(offsets)


def soft_abs(value: Value, width: float) -> Value:
    """Huber's function: the absolute value, rounded off within `width` of 0."""
    core = abs(value).at_most(width)
    return core * (abs(value) - core / 2) / width


def _bump(z: Value) -> Value:
    """1 at 0, about a half at ±1, and soon nearly 0."""
    return 1 / (1 + z * z * (0.5 + z * z))


def _wall(depth: Value) -> Value:
    depth = depth.clip(0, 1.5)
    return depth * depth
