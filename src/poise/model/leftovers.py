"""Measures the noise that a whole model leaves: in all steps, in calm ones, and across readings."""

from dataclasses import replace

import numpy as np

from poise.arrays import Array, lagged
from poise.model.data import Data, Variable
from poise.model.dynamics import Dynamics
from poise.model.observer import Observer
from poise.model.regression import search_for
from poise.model.structure import huber, own_slopes

CALM = 0.4  # the share of the steps in which least moves


def with_noise(dynamics: Dynamics, data: Data) -> Dynamics:
    """Fit the noise again, to what the model misses in each step."""
    trusting = {name: replace(n, sensor=0, jolt=1, wander=0) for name, n in dynamics.noises.items()}
    missed = Observer(dynamics, data, trusting).trace(
        [("innovation", n) for n in dynamics.equations]
    )
    past = min(
        max((dynamics.depth(*v[:2]) for v in dynamics.variables), default=0), data.age.max() // 2
    )
    busy = np.mean([abs(data.column(Variable("change", n))) for n in dynamics.equations], axis=0)
    busy = np.max([busy, np.roll(busy, -2), np.roll(busy, 2)], axis=0)
    noises, calms = dict(dynamics.noises), {}
    for (name, terms), misses in zip(dynamics.equations.items(), missed, strict=True):
        search = search_for(data, name, past)
        residual, ages = misses[search.table.rows + 1].astype(float), search.ages
        polynomial = {term: dynamics.parameters["term", name, term] for term in terms}
        noise = replace(noises[name], own=own_slopes(search.table, name, polynomial))
        noises[name] = noise = noise.fitted(residual, ages, huber(noise.white(residual, ages)))
        calm = busy[search.table.rows] <= np.quantile(busy, CALM)
        if calm.sum() > 20:
            weights = np.zeros(len(calm))
            weights[calm] = huber(noise.white(residual, ages)[calm]) / calm.mean()
            calms[name] = noise.fitted(residual, ages, weights)
    dynamics = replace(dynamics, noises=noises, calms=calms)
    return replace(dynamics, mixing=_mixing(dynamics, data))


def _mixing(dynamics: Dynamics, data: Data) -> Array | None:
    """A jolt of one reading may be one of all. Where an angle turns that round, go by the goal."""
    near, errors = data.age > 0, data.task.changes(data.targets, data.readings)
    for off, sensor in zip(errors.T, data.task.sensors.values(), strict=True):
        if sensor.period and sensor.targets:
            near &= np.abs(off) < sensor.period / 10
    if near.sum() < 50 or len(dynamics.equations) < 2:
        return None
    missed = Observer(dynamics, data).innovations(dynamics.estimate)[:, :, 0] * near[:, None]
    lasting = lagged(lagged(missed * huber(missed), 2.5), 2.5)  # without the sensors' noise
    lasting /= np.linalg.norm(lasting, axis=0) + 1e-30
    alike = lasting.T @ lasting
    alike[np.abs(alike) < max(0.25, 4 / np.sqrt(near.sum()))] = 0
    np.fill_diagonal(alike, 1)
    sizes, directions = np.linalg.eigh(alike)
    mixing = np.linalg.cholesky(directions * sizes.clip(0.02) @ directions.T)
    return np.asarray(mixing / np.linalg.norm(mixing, axis=1, keepdims=True))
