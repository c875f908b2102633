"""Identifies a model: first each reading's equation by regression, then all of it at once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from poise.control.episode import Episode, judge_steps
from poise.model.carrying import carried
from poise.model.costs import with_cost
from poise.model.data import Data, thin
from poise.model.dynamics import Dynamics
from poise.model.endings import fit_endings
from poise.model.guessing import with_guesses
from poise.model.hardware import with_play, with_stops
from poise.model.leftovers import with_noise
from poise.model.model import Model
from poise.model.patience import patient_fit, with_own_noise
from poise.model.refining import BLOCKS, refined
from poise.model.regression import regress
from poise.model.residual import with_nets
from poise.model.straightening import straightened
from poise.model.structure import MAX_ORDER
from poise.task import Ending, Task

FEWEST_STEPS = 40
MOST_FOR_ENDINGS = 40_000  # steps, since they are rare
MOST_PARAMETERS = 192  # with more, the regression's estimate stands


def fit_model(
    task: Task, episodes: Sequence[Episode], seed: int = 0, prior: Model | None = None
) -> Model:
    """Return the simplest model that forecasts about as well as any.

    The equations of a `prior` are taken over, unless the episodes alone give better ones.
    """
    if prior and not any(map(len, episodes)):
        return prior
    rng = np.random.default_rng([seed, len(episodes)])
    data = Data(task, thin(task, episodes))
    orders = 1 if data.whole_state else int(np.clip(data.age.max() // 6, 1, MAX_ORDER))
    with threadpool_limits(1):  # these matrices are too small for threads to pay
        data = with_guesses(data, orders, rng)
        first = with_stops(regress(data, orders), data)
        model = _completed(first, data, rng)
        if len(first.equations) > 1 and any(
            v.kind == "change" and v.lag >= 0 for v in first.variables
        ):
            # Several readings may be the whole state. Their past would then only be misused.
            plain = with_stops(regress(data, 1), data)
            if _bare(plain, data).error < 3 * _bare(first, data).error + 0.1:
                model = _preferred(_completed(plain, data, rng), model, rng)
        if straight := straightened(first, data):
            other = _completed(with_stops(regress(straight, orders), straight), straight, rng)
            model = other if other.error < 0.9 * model.error else model
        model = _or_patient(model, rng)
        if prior:
            dynamics, scaled = carried(prior.dynamics, data.episodes)
            other = _completed(with_stops(dynamics, scaled), scaled, rng)
            model = _preferred(replace(other, borrowed=True), model, rng)
    model.episodes = episodes = list(filter(len, episodes))
    if any(episode.ending == Ending.TERMINAL for episode in episodes):
        data = Data(task, thin(task, episodes, MOST_FOR_ENDINGS), model.data.units)
        judged = judge_steps(task, data.episodes)
        model.endings = fit_endings(data, judged.ending == Ending.TERMINAL, judged.cost, rng)
    return model


def _bare(dynamics: Dynamics, data: Data) -> Model:
    return Model(dynamics, data, dynamics.estimate)


def _preferred(plain: Model, rich: Model, rng: np.random.Generator) -> Model:
    errors = [each.forecast_error(loaded=False) for each in (plain, rich)]
    enough = errors[0] < 1.2 * errors[1] + 0.005
    return plain if enough or _wild(rich, rng) > _wild(plain, rng) + 0.03 else rich


def _or_patient(model: Model, rng: np.random.Generator) -> Model:
    """If a model of a process leans on its load, try one that is fitted to many steps."""
    task, data = model.task, model.data
    process = not (
        task.rewarded or task.cost_function or any(s.period for s in task.sensors.values())
    )
    if not (process and len(model.dynamics.equations) <= 2 and len(data) >= 4 * FEWEST_STEPS):
        return model
    if (unloaded := model.forecast_error(loaded=False)) < max(1.2 * model.error, 0.3):
        return model
    fit = patient_fit(data)
    other = Model(with_own_noise(fit.dynamics, data), data, fit.members(rng), model.costs)
    better = other.error < model.error and other.forecast_error(loaded=False) < 0.75 * unloaded
    return other if better else model


def _wild(model: Model, rng: np.random.Generator) -> float:
    """Return the share of free runs from slightly made-up states that leave the data far behind."""
    data, states = model.data, model.observer.states
    starts = rng.integers(len(data), size=128)
    memory = states[:, starts] + 0.1 * (states[:, rng.permutation(starts)] - states[:, starts])
    rows = np.minimum(starts + np.arange(30)[:, None], len(data) - 1)
    signals = np.hstack([data.readings, data.commands])[rows].swapaxes(1, 2)
    course, (low, high) = model.readings(model.run(memory, signals)), model.spans.T[:, :, None]
    return float(np.any(np.abs(course - course.clip(low, high)) > high - low, axis=(0, 1)).mean())


def _completed(dynamics: Dynamics, data: Data, rng: np.random.Generator) -> Model:
    task, judged = data.task, judge_steps(data.task, data.episodes)
    ended = judged.ending == Ending.TERMINAL
    running = judged.cost if ended.all() else judged.cost[~ended]
    members, missed = dynamics.estimate, None
    if len(dynamics.parameters) <= MOST_PARAMETERS and len(data) > BLOCKS:
        fit = with_play(refined(dynamics, data), data)
        dynamics, members = fit.dynamics, fit.members(rng)
    if task.rewarded or task.cost_function:
        costs, usable = np.zeros(len(data)), np.zeros(len(data), bool)
        usable[data.left > 0] = ~ended | ended.all()
        costs[data.left > 0] = judged.cost.clip(running.min(), running.max())
        dynamics, missed = with_cost(dynamics, data, costs, usable)
    dynamics = with_noise(with_nets(dynamics, data, missed, rng), data)
    return Model(dynamics, data, members, (float(running.min()), float(running.max())))
