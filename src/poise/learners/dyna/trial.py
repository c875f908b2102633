"""How a policy does in a model: what training goes by."""

from dataclasses import dataclass

import numpy as np

from poise.assess.bench import EACH, Bench
from poise.control.heads import Head
from poise.control.state import EDGE
from poise.model.model import Model

CHANGED = 0.4  # what the changed plants count for, beside the unchanged ones
NEAR = 0.15  # of a reading's span: from so near, a gradient leads to the target


def near_goal(model: Model) -> float:
    """Return the error, in tolerances, within which a plant is not lost."""
    pairs = zip(model.task.sensors.values(), model.spans, strict=True)
    widths = [
        0 if s.period else NEAR * np.ptp(span) / s.tolerance for s, span in pairs if s.tolerance
    ]
    return float(max(2, min(widths, default=7)))


@dataclass(frozen=True)
class Trial:
    """How a policy does in a model."""

    loss: float  # 0.05 less is a tenth less error, or one more start in twenty that holds
    promising: bool  # most starts end near the goal
    steady: float  # the share that end in it
    hits: float  # the share that cross a limit
    reached: tuple[float, ...]  # the shares of the uncertainty
    restless: bool = False  # whether the commands chatter in the end

    @classmethod
    @np.errstate(all="ignore")  # an unstable model runs away after a failure
    def of(cls, bench: Bench, policy: Head | None, spread: float) -> "Trial":
        task, model, usual = bench.task, bench.model, slice(4 * EACH)
        holding = task.has_goal_set or bool(bench.law.resets)
        trace = bench.changed(policy) if holding else bench.unchanged(policy, 4 * EACH)
        alive = np.vstack([trace.endings[:1] >= 0, trace.endings[:-1] == 0]).cumprod(axis=0)
        hits = float(trace.failed[usual].mean())
        each = 2 * (trace.costs * alive).mean(axis=0) / spread + trace.failed
        if not holding:
            return cls(float(each.mean()), False, 0, hits, (0,) * 4)
        late, restless = trace.late_error(), bench.restless(trace)
        if not (task.rewarded or task.cost_function):
            errors = np.where(alive, trace.errors, trace.failed * np.nanmax(trace.errors * alive))
            if any(sensor.zone for sensor in task.sensors.values()):
                errors = (errors - EDGE).clip(0) / (1 - EDGE)
            sent = zip(task.actuators.values(), trace.commands.swapaxes(0, 1), strict=True)
            errors += sum(a.use_cost * abs((u - a.off) / (a.full - a.off)) for a, u in sent)
            each = 0.5 * np.log(errors.mean(axis=0) + 0.02) + (late > 1) + trace.failed
            each += restless * ~trace.failed * (task.goal != "terminal")
            if task.has_goal_set and task.goal != "terminal":
                each += 0.5 * (trace.errors[len(errors) // 2 :].max(axis=0) > 1)
        return cls(
            loss=float(
                np.nan_to_num(each[usual].mean() + CHANGED * each[4 * EACH :].mean(), nan=99)
            ),
            promising=bool((late[usual] < near_goal(model)).mean() > 0.5),
            steady=float((late[usual] < 1).mean()),
            hits=hits,
            reached=tuple(bench.reached(trace).tolist()),
            restless=bool(restless[usual].mean() > 0.5),
        )
