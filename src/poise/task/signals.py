"""What the task file says of each sensor and actuator."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_serializer,
    model_validator,
)

from poise.task.config import Bounds, Config, Span

Column = PositiveInt | str
GUARD_SHARE = 0.2  # of the way from a limit to the nearest target


class Sensor(Config):
    """`[sensors.NAME]`: one reading. Without a target it only informs the controller."""

    unit: str = ""
    """Shown in reports and exports."""
    target: float | None = None
    """The value to reach. Beside `target_range`, the value to use when none is given."""
    target_range: Span | None = None
    """`[low, high]` for a set point that moves."""
    target_rate: PositiveFloat | None = None
    """The set point may also ramp, by up to this much a second."""
    zone: Span | None = None
    """`[low, high]` in place of a target: anywhere inside is equally good."""
    tolerance: PositiveFloat | None = None
    """The goal set X+ reaches this far from the target, or beyond the zone."""
    rate_tolerance: PositiveFloat | None = None
    """In X+ the reading also changes by at most this much per second."""
    limits: Bounds | None = None
    """`[low, high]`; outside is failure, X-. One side may be `inf` or `-inf`."""
    rate_limits: Bounds | None = None
    """`[low, high]` per second; outside is failure too."""
    guard: Bounds | None = None
    """Outside `[low, high]` the baseline takes over. By default it begins a fifth of the way
    from each limit to the target."""
    period: PositiveFloat | None = None
    """The reading wraps around after this much, as an angle does."""
    disturbance: bool | None = None
    """Whether no command affects it, as with the weather. By default the data decide."""
    working_range: Span | None = None
    """Where the reading usually lies. The tabular learners lay their states over it."""
    start: Span | float | None = None
    """The start set X0, as a value or `[low, high]`, for a plant that can be put there."""
    weight: PositiveFloat = 1.0
    """This sensor's share in a distance cost, per unit of error."""
    column: Column | None = None
    """Its column in logs: a name, or a position from 1. By default the sensor's name."""
    target_column: Column | None = None
    """The column of its set point in logs."""

    @property
    def targets(self) -> tuple[float, float] | None:
        """The lowest and the highest target."""
        return self.target_range or (None if self.target is None else (self.target, self.target))

    @property
    def usual_target(self) -> float:
        """The target when none is given; 0 for a sensor that has none."""
        return sum(self.target_range or ()) / 2 if self.target is None else self.target

    @property
    def guard_band(self) -> tuple[float, float] | None:
        if self.guard or not self.limits:
            return self.guard
        low, high = self.limits
        middle = (low + high) / 2  # not finite for a one-sided limit, which then is the guard
        lowest, highest = self.zone or self.targets or (middle, middle)
        return (
            low + GUARD_SHARE * (lowest - low) if math.isfinite(lowest - low) else low,
            high - GUARD_SHARE * (high - highest) if math.isfinite(high - highest) else high,
        )

    @model_validator(mode="wrap")
    @classmethod
    def _a_zone_is_a_goal_set(cls, given: Any, validated: Callable[[Any], Self]) -> Self:
        """Everything else knows a zone by its middle as `target`, and its reach as `tolerance`."""
        if not (isinstance(given, Mapping) and given.get("zone") is not None):
            return validated(given)
        if stated := [key for key in ("target", "target_range") if given.get(key) is not None]:
            raise ValueError(f"a `zone` stands in place of a target. Remove it, or `{stated[0]}`")
        plain = validated(
            {"target": 0} | {k: given[k] for k in ("zone", "tolerance") if k in given}
        )
        low, high = plain.zone or (0, 0)
        tolerance = (high - low) / 2 + (plain.tolerance or 0)
        return validated({**given, "target": (low + high) / 2, "tolerance": tolerance})

    @model_serializer(mode="wrap")
    def _as_given(self, dumped: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        data = dumped(self)
        if self.zone and self.tolerance:
            beyond = float(f"{self.tolerance - self.half_zone:.9g}")
            data = {key: data[key] for key in data if key not in ("target", "tolerance")}
            data |= {"tolerance": beyond} if beyond else {}
        return data

    @property
    def half_zone(self) -> float:
        return (self.zone[1] - self.zone[0]) / 2 if self.zone else 0.0

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.tolerance and not self.targets:
            raise ValueError("it has a tolerance but no target. Add `target` or `target_range`")
        if self.target is not None and not _within((self.target,) * 2, self.target_range):
            raise ValueError("the target lies outside `target_range`. Move it or widen the range")
        if self.target_rate and not self.target_range:
            raise ValueError("a `target_rate` is for a set point that moves. Add `target_range`")
        if (self.target_rate or 0) > max(map(abs, self.rate_limits or [math.inf])):
            raise ValueError("a ramp at `target_rate` would cross the `rate_limits`. Lower it")
        start = (self.start,) * 2 if isinstance(self.start, float) else self.start
        for what, span in {
            "goal": self.targets,
            "zone": self.zone,
            "guard": self.guard,
            "start": start,
        }.items():
            if span and self.limits and not _within(span, self.limits):
                raise ValueError(
                    f"the {what} ({' to '.join(f'{end:g}' for end in sorted(set(span)))}) lies "
                    f"outside the limits {list(self.limits)}. Move it or widen the limits"
                )
        if self.targets and not _within(self.zone or self.targets, self.guard):
            raise ValueError("the target lies outside the guard. Widen the guard")
        return self


class FeedForward(Config):
    """What a measured disturbance adds: gain × (reading − nominal), through a lead and a lag."""

    gain: float
    """Output per unit of the reading. A number in place of this table is the gain."""
    nominal: float = 0.0
    """The reading at which nothing is added."""
    lead: NonNegativeFloat = 0.0
    """Time constant of the lead in seconds."""
    lag: NonNegativeFloat = 0.0
    """Time constant of the lag in seconds."""

    @model_validator(mode="before")
    @classmethod
    def _a_number_is_the_gain(cls, given: object) -> object:
        return {"gain": given} if isinstance(given, int | float) else given


class Ratio(Config):
    """The PID's output is multiplied by a flow, as a share of its nominal value."""

    sensor: str
    """The measured flow."""
    nominal: PositiveFloat
    """The flow at which the gains and the bias hold as they are given."""


class Loop(Config):
    """A PID in parallel form, with e = target − y."""

    sensor: str | None = None
    """The sensor that the PID holds at its target."""
    kp: float = 0.0
    """Output per unit of error; negative if more output lowers the reading."""
    ki: float = 0.0
    """Output per unit of error and second."""
    kd: float = 0.0
    """Output per unit of the reading's change per second."""
    filter: NonNegativeFloat | None = None
    """Time constant of the derivative's filter in seconds. By default a tenth of kd / kp."""
    bias: float | None = None
    """Where the integrator starts. By default the safe value, or for the outer loop of a cascade
    where it gives the inner reading."""
    feedforward: dict[str, FeedForward] | None = None
    """What each sensor named adds to the output."""
    ratio: Ratio | None = None
    """A flow that multiplies the output."""

    @property
    def direction(self) -> int:
        """1 if more output raises the reading, or else -1."""
        return -1 if (self.kp or self.ki) < 0 else 1

    @property
    def measured(self) -> list[str]:
        """The sensors of its feed-forward and its ratio."""
        return [*(self.feedforward or ()), *([self.ratio.sensor] if self.ratio else [])]

    @model_validator(mode="after")
    def _pulls_one_way(self) -> Self:
        if self.kp * self.ki < 0:
            raise ValueError("`kp` and `ki` pull opposite ways. Give them the same sign")
        return self


class Inner(Loop):
    """The inner loop of a cascade. It drives the actuator, and the outer loop sets its target."""

    sensor: str
    """The sensor that it holds at the outer loop's output."""
    range: Span
    """`[low, high]`: the clamp on its set point."""

    @model_validator(mode="after")
    def _acts(self) -> Self:
        if not (self.kp or self.ki):
            raise ValueError("without a gain it ignores the outer loop. Give `kp` or `ki`")
        return self


class Baseline(Loop):
    """`[actuators.NAME.baseline]`: the controller that is already there.

    A PID in parallel form, u = ratio × (bias + kp e + ki ∫e dt − kd dy/dt) + feed-forward with
    e = target − y, or a reading.
    """

    inner: Inner | None = None
    """Makes it a cascade: the output is then this loop's set point, in its sensor's unit."""
    reading: str | None = None
    """In place of a PID: the sensor that holds the existing controller's output."""

    @property
    def loops(self) -> list[Loop]:
        """The outer loop first."""
        return [self, self.inner] if self.inner else [self]

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        gains = self.kp or self.ki or self.kd
        if (self.sensor is None and not self.measured) == (self.reading is None):
            raise ValueError(
                "give either `sensor` with the PID's gains, a `feedforward` or a `ratio`; or else "
                "`reading` alone"
            )
        if self.reading is not None and (gains or self.inner):
            raise ValueError("a `reading` has no gains. Remove them, or give `sensor` in its place")
        if self.sensor is None and gains:
            raise ValueError("its gains need an error to act on. Add `sensor`")
        if (self.ratio or self.inner) and not self.ki and self.bias is None:
            raise ValueError("without `ki`, nothing finds its output at rest. Give that as `bias`")
        if self.inner and self.inner.sensor == self.sensor:
            raise ValueError("both loops have the same sensor. Give `inner` the quicker one")
        return self


class Actuator(Config):
    """`[actuators.NAME]`: one command."""

    unit: str = ""
    """Shown in reports and exports."""
    levels: tuple[float, ...] | None = None
    """The commands to choose from."""
    range: Span | None = None
    """`[low, high]` for a continuous command, in place of `levels`."""
    increments: tuple[float, ...] | None = Field(None, min_length=2)
    """With `range`, `nfq` chooses among these changes of the command (dynamic output elements)."""
    safe: float | None = None
    """The command that does no harm. A live plant needs it."""
    rate_limit: PositiveFloat | None = None
    """The command never changes by more than this per second."""
    min_on: NonNegativeFloat = 0.0
    """A relay keeps any level but the one nearest to 0 for at least this many seconds."""
    min_off: NonNegativeFloat = 0.0
    """A relay keeps the level nearest to 0 for at least this many seconds."""
    switch_cost: NonNegativeFloat = 0.0
    """What a change of level costs, in steps spent outside the goal."""
    use_cost: NonNegativeFloat = 0.0
    """What a step at full command costs, in steps spent outside the goal."""
    move_cost: PositiveFloat = 1.0
    """Multiplies the default price of moving it."""
    baseline: Baseline | None = None
    """The controller that is already there."""
    authority: PositiveFloat | None = None
    """Every command, exploration included, stays within this much of the baseline's."""
    column: Column | None = None
    """Its column in logs: a name, or a position from 1. By default the actuator's name."""

    @property
    def bounds(self) -> tuple[float, float]:
        ends = self.range or self.levels or ()
        return min(ends), max(ends)

    @property
    def off(self) -> float:
        """The possible command that is nearest to 0."""
        low, high = self.bounds
        return min(self.levels, key=abs) if self.levels else min(max(0.0, low), high)

    @property
    def full(self) -> float:
        """The possible command that is furthest from `off`."""
        return max(reversed(self.bounds), key=lambda end: abs(end - self.off))

    @property
    def rest(self) -> float:
        """The command that is taken to have been in force before an episode."""
        return self.off if self.safe is None else self.safe

    @property
    def idle(self) -> float:
        """The command that presumably does nothing. For an air-to-close valve it is not `off`."""
        return self.rest if self.rest in self.bounds else self.off

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if (self.levels is None) == (self.range is None):
            raise ValueError("give either `levels = [...]` or `range = [low, high]`")
        if self.levels is not None and not 1 < len(set(self.levels)) == len(self.levels):
            raise ValueError("a controller needs a choice. Give two or more different `levels`")
        if not _within((self.rest,) * 2, self.bounds):
            raise ValueError(f"`safe` lies outside {list(self.bounds)}. Move it inside")
        if self.range and (self.min_on or self.min_off or self.switch_cost):
            raise ValueError("`min_on`, `min_off` and `switch_cost` are for relays. Use `levels`")
        if self.levels and self.increments:
            raise ValueError("`increments` move a command within a `range`. Replace `levels`")
        if self.authority and not self.baseline:
            raise ValueError("an authority is measured from a baseline. Add `baseline`")
        return self


def _within(inner: tuple[float, ...], outer: tuple[float, float] | None) -> bool:
    return outer is None or (outer[0] <= inner[0] and inner[-1] <= outer[1])
