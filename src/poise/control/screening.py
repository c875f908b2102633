"""Screens what comes into a step. Each check sets a cell (status, name) where that applies."""

import math

from poise.control.origin import Watch
from poise.control.ranges import LARGEST, Ranges
from poise.control.status import Status
from poise.formula import Sheet, Value, wrap
from poise.task import Actuator, Sensor

LEAP_SHARE = 0.15  # of the known range: for want of a model, a longer step out of it is a leap


def screen_applied(sheet: Sheet, name: str, actuator: Actuator) -> None:
    """Take what was last sent in the place of a command that cannot have been applied."""
    (low, high), applied, told = actuator.bounds, sheet["command", name], sheet["inherited"]
    wrong = told > _within(applied, 2 * low - high, 2 * high - low)
    sheet[Status.BAD_APPLIED, name] = wrong
    own = sheet["begun"].pick(sheet["sent", name], actuator.rest)
    sheet["command", name] = (told > wrong).pick(applied, own)


def rounded_out(low: float, high: float) -> tuple[float, float]:
    """Widen a range, so that its ends still lie in it after arithmetic or in single precision."""
    slack = 3e-7 * max(abs(low), abs(high))
    return low - slack, high + slack


def screen_target(sheet: Sheet, name: str, sensor: Sensor) -> Value:
    """Keep the last good target. Return whether there is none yet."""
    wanted, (low, high) = sheet["target", name], rounded_out(*sensor.target_range or (0, 0))
    good = _within(wanted, -LARGEST, LARGEST) > ((wanted < low) | (wanted > high))
    sheet[Status.BAD_TARGET, name] = 1 - good
    last = sheet["aimed", name].pick(sheet["good target", name], sensor.usual_target)
    sheet["target", name] = sheet["good target", name] = good.pick(wanted, last)
    sheet["aimed", name] |= good
    return 1 - sheet["aimed", name] if sensor.target is None else sheet.value(0)


def screen_reading(
    sheet: Sheet, name: str, sensor: Sensor, watch: Watch, ranges: Ranges
) -> tuple[Value, Value]:
    """Put an estimate in the place of a sample that is impossible, or that leaps.

    An impossible one that lasts is a fault, and a leap that lasts is believed. Return the reading's
    change, and whether that is such a leap.
    """
    raw, known, last = sheet["reading", name], sheet["known", name], sheet["believed", name]
    possible = _within(raw, *ranges.possible)
    for code in ranges.codes:
        possible = (raw - code).pick(possible, 0)
    sample, estimate = possible.pick(raw, last), last + sheet["trend", name]
    if sensor.limits:  # only a sample can cross one
        estimate = estimate.outside(*sensor.limits).pick(last, estimate)
    step, leaps = known * abs(wrap(sample - last, sensor.period)), sheet.value(0)
    if watch.leap:
        step = step.at_most(abs(wrap(sample - estimate, sensor.period)))
        leaps = step > sheet["stir", name] + watch.leap
    elif ranges.known:
        (low, high), limits = ranges.known, sensor.limits or (-math.inf, math.inf)
        outside = sample.outside(max(low, limits[0]), min(high, limits[1]))
        leaps = (step > LEAP_SHARE * (high - low)) * outside
        if watch.answer and watch.answer.behind:  # a guess, so allow for a plant without any lag
            leaps |= step > sheet["stir", name] * watch.answer.lag + watch.answer.behind / 2
    doubted = possible.pick(leaps, 1)
    sheet["doubts", name] = doubts = doubted * (sheet["doubts", name] + 1)
    lasts = doubts + possible > watch.patience + 0.5  # a leap is believed a step sooner
    skipped, lost = doubted > lasts, lasts > possible
    reading = skipped.pick(estimate, sample)
    if ranges.informs and ranges.known:  # the plant can be run without it, if it is a number
        sheet["gone", name] = gone = lost * _within(raw, -LARGEST, LARGEST)
        reading = (gone > known).pick(sum(ranges.known) / 2, reading)
        possible, lost = possible | gone, lost - gone
    sheet[Status.SKIPPED, name], sheet[Status.BAD_READING, name] = skipped, lost
    change = known * wrap(reading - last, sensor.period)
    sheet["trend", name] = lasts.pick(0, change)
    sheet["reading", name] = sheet["believed", name] = reading
    sheet["known", name] = known | possible
    return change, lasts * leaps


def _within(value: Value, low: float, high: float) -> Value:
    return (value > low) * (value < high)  # NaN fails every comparison
