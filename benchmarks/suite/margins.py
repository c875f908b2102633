"""The true gain and delay margins, found by changing the plant under a settled controller."""

import numpy as np

from benchmarks.suite.simulation import Batch
from benchmarks.suite.trials import SEED, play

OCTAVES = 3  # gains from 1/8 to 8 are tried
LEAST_DELAY = 0.1  # in intervals; the most is half an episode
LARGEST = 0.1  # upset, as a share of the span
SWING = 0.2  # of the span: a command that keeps swinging so far oscillates
LASTING, GROWING = 0.9, 1.1  # of a swing's size, from one window to the next


def unsettled(family, controller, gains, delays, loads):
    """Say for each change whether, at some target, a small or a large upset ends in a lasting
    oscillation, a runaway or a limit. There is no noise, and the change itself is no upset."""
    task, steps = family.task, family.episode_steps
    low, high = task.target_bounds[:, :, None]
    points = low + (high - low) * ([0, 0.5, 1] if (low < high).any() else [0])
    sizes = np.unique([family.upset, min(8 * family.upset, LARGEST)])
    upsets = np.tile(sizes, points.shape[1]).repeat(len(gains))
    points = points.repeat(len(sizes), axis=1)
    targets = points.repeat(len(gains), axis=1)
    gains, delays, loads = (np.tile(x, points.shape[1]) for x in (gains, delays, loads))
    batch = Batch(family, len(gains), SEED, noisy=False, disturbed=False, most_delay=delays.max())
    batch.copy_first()
    controller.reset(len(gains))
    play(batch, controller, [(steps, targets, 0)])
    batch.sent = 0.0
    play(batch, controller, [(steps // 2, targets, 0)])
    batch.gain, batch.pivot = gains, batch.sent / (steps // 2)
    batch.delay_by(delays)
    play(batch, controller, [(3, targets, loads + upsets), (steps // 2, targets, loads)])
    windows = [play(batch, controller, [(3 * steps // 2, targets, loads)]) for _ in range(2)]

    ranges = [[bool(actuator.range)] for actuator in task.actuators.values()]
    errors = [window.errors.max(axis=(0, 1)) for window in windows]
    swings = [(np.ptp(window.shares, axis=0) * ranges).max(axis=0) / SWING for window in windows]
    bad = batch.stopped | ~np.isfinite(errors[1])
    # A command that rests at its bound leaves an error, but that is no instability.
    ends = np.array([actuator.bounds for actuator in task.actuators.values()]).T[:, :, None]
    pinned = np.isclose(windows[1].commands, ends[:, None]).all(axis=1).any(axis=0)
    errors[1] *= ~(pinned & ranges).all(axis=0)
    for earlier, later in (errors, swings):
        bad |= later > np.maximum(1, LASTING * earlier)
    if not family.rough:
        bad |= swings[1] > np.maximum(0.01, GROWING * swings[0])
    return bad.reshape(points.shape[1], -1).any(axis=0)


def _onset(values, bad, least):
    """Return the value midway to the first bad one, or NaN if there is none."""
    edges = np.sqrt(values * np.r_[least, values[:-1]])
    return float(edges[bad.argmax()]) if bad.any() else np.nan


def margins(family, controller, claim=None):
    """Return the margins, and whether the loop `settles` under all of the claimed uncertainty."""
    claim, fine = claim or {}, family.resolution
    factors = 2 ** (np.arange(1, OCTAVES * fine + 1) / fine)
    added = LEAST_DELAY * 2 ** np.arange(
        0, np.log2(family.episode_steps / 2 / LEAST_DELAY), 1.5 / fine
    )
    lowest, highest = (gain or 1 for gain in claim.get("gain") or (1, 1))
    late, load = (claim.get("dead_time") or 0) / family.interval, claim.get("load") or 0
    parts = [
        [(1, 0, 0), (lowest, 0, 0), (highest, 0, 0), (1, late, 0), (1, 0, load), (1, 0, -load)],
        [(1 / factor, 0, 0) for factor in factors],
        [(factor, 0, 0) for factor in factors],
        [(1, delay, 0) for delay in added],
    ]
    bad = unsettled(family, controller, *np.concatenate(parts).T)
    claimed, lower, higher, later = np.split(bad, np.cumsum([len(part) for part in parts[:-1]]))
    within = [lower[1 / factors >= lowest], higher[factors <= highest], later[added <= late]]
    found = [1 / _onset(factors, lower, 1), _onset(factors, higher, 1), _onset(added, later, 0)]
    low, high, delay = (1.0, 1.0, 0.0) if claimed[0] else found
    return {
        "true_low_gain": low,
        "true_high_gain": high,
        "true_dead_time": delay * family.interval,
        "longest_delay_tried": added[-1] * family.interval,
        "settles": not np.concatenate([claimed, *within]).any(),
    }
