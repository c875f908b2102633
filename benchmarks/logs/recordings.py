"""Good and poor logs of simulated plants, as DataFrames."""

from contextlib import closing

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from poise.plants import open_plant, open_task

ROWS = 1000


def record(task, decide, rows, seed, rig=None):
    """Log `decide(row, readings)`. A Gymnasium environment is reset whenever it ends."""
    count, table = len(task.sensors), []
    with closing(open_plant(task, rig)) as plant:
        readings = plant.reset(seed, 1, {})[:count, 0].copy()
        for row in range(rows):
            commands = np.array(decide(row, readings), float, ndmin=1)
            plant.send(commands[:, None])
            reported = plant.read()[:, 0].copy()
            table.append([*readings, *commands, *reported[count:]])
            readings = reported[:count]
            if reported[count + 1 :].any():
                readings = plant.reset(seed + row + 1, 1, {})[:count, 0].copy()
    outcomes = ["reward", "terminated", "truncated"] * task.rewarded
    return pd.DataFrame(table, columns=[*task.sensors, *task.actuators, *outcomes])


def staircase(rng, rows, holds, span=None, levels=None):
    values = rng.choice(levels, rows) if levels else rng.uniform(*span, rows)
    return np.repeat(values, rng.integers(*holds, rows))[:rows]


def steps(task, seed, rows=ROWS, holds=(4, 30)):
    rng = np.random.default_rng(seed)
    sent = [staircase(rng, rows, holds, a.range, a.levels) for a in task.actuators.values()]
    return record(task, lambda row, _: [series[row] for series in sent], rows, seed)


def random_rows(task, seed, rows=2000):
    return steps(task, seed, rows, holds=(1, 2))


def closed_loop(task, gains, seed, targets, added=0.0, settle=0, rig=None):
    """Log a PI controller, with `added` on its output, from the row `settle` on."""
    actuator, (kp, ki) = task.actuators["u"], gains
    low, high = actuator.bounds
    added, integral = np.broadcast_to(added, len(targets)), 0.0

    def decide(row, readings):
        nonlocal integral
        error = targets[row] - readings[0]
        integral = np.clip(integral + ki * task.interval * error, low, high)
        command = np.clip(kp * error + integral + added[row], low, high)
        return round(command) if actuator.levels else command

    return record(task, decide, len(targets), seed, rig).assign(y_target=targets)[settle:]


def set_point_steps(task, gains, seed):
    sensor, rng = task.sensors["y"], np.random.default_rng(seed)
    span = sensor.target_range or (sensor.target - 3, sensor.target + 3)
    return closed_loop(task, gains, seed, staircase(rng, ROWS, (40, 100), span))


def added_steps(task, gains, seed):
    half = np.ptp(task.actuators["u"].bounds) * (2 if task.actuators["u"].levels else 0.6)
    added = staircase(np.random.default_rng(seed), ROWS, (5, 40), (-half, half))
    return closed_loop(task, gains, seed, np.full(ROWS, task.sensors["y"].usual_target), added)


def tight_loop(task, gains, seed):
    targets = np.full(ROWS + 300, task.sensors["y"].usual_target)
    return closed_loop(task, gains, seed, targets, settle=300)


def disturbed_loop(rig, seed, faster=5):
    """Log a PI that fights an unmeasured load, `faster` times in each interval of the task."""
    task = open_task(rig.task(), {"interval": rig.interval / faster})
    rows, fading = (ROWS + 200) * faster, 1 - 0.02 / faster
    shocks = np.random.default_rng(seed).normal(0, 0.1 * np.ptp(rig.actuator.bounds), rows)
    load = iter(lfilter([np.sqrt(1 - fading**2)], [1, -fading], shocks))

    class Loaded(rig):
        interval, delay = task.interval, rig.delay * faster

        def step(self, commands):
            return super().step({"u": commands["u"] + next(load)})

    targets, gains = np.full(rows, rig.sensor.usual_target), 2 * np.array(rig.gains)
    return closed_loop(task, gains, seed, targets, settle=200 * faster, rig=Loaded())


def one_step(task, seed, rows=ROWS):
    low, high = np.array([actuator.bounds for actuator in task.actuators.values()]).T
    levels = [bool(actuator.levels) for actuator in task.actuators.values()]
    before = [actuator.rest for actuator in task.actuators.values()]
    after = np.where(levels, high, low + 0.6 * (high - low))
    return record(task, lambda row, _: after if row > rows / 10 else before, rows, seed)


def constant(task, seed):
    return record(task, lambda *_: [a.bounds[1] for a in task.actuators.values()], ROWS, seed)


def shuffled(log, seed):
    return log.sample(frac=1, random_state=seed)


def wrong_column(task, log, other):
    """Put the commands of another experiment in the place of the right ones."""
    return log.assign(**{name: other[name] for name in task.actuators})
