"""Fits a model, with as little memory as the data allow."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from poise.arrays import Array, Mask
from poise.control.episode import Episode, judge_steps
from poise.learners.model.data import Steps, candidates, changes, thin
from poise.learners.model.dynamics import Dynamics
from poise.learners.model.endings import fit_endings
from poise.learners.model.model import Model, free_run
from poise.learners.model.terms import EXACT, Polynomial, evaluate, fit_polynomial
from poise.nets import MLP, Adam
from poise.task import Ending, Task
from poise.task.state import Feature

MEMBERS = 3
NET_PATTERNS = 720_000  # that a net sees in its training
SELECTION_STEPS = 5000
HORIZON = 12  # of the forecasts that decide how much memory is needed
CLOSE_ENOUGH = 0.025  # a simpler model may be this much worse, as a share of the naive error,
NEARLY = 1.2  # on top of this factor


def fit_model(task: Task, episodes: Sequence[Episode], rng: np.random.Generator) -> Model:
    episodes = thin(episodes)
    levels = candidates(task, max(map(len, episodes)))
    steps = Steps(task, episodes, levels[-1])
    judged = judge_steps(task, episodes)
    ended = judged.ending == Ending.TERMINAL
    running = judged.cost if ended.all() else judged.cost[~ended]
    y = steps.changes
    if task.rewarded or task.cost_function:
        y = np.vstack([y, judged.cost.clip(running.min(), running.max())])
    features, x = _scaled(task, levels[-1], steps.values())
    x, y = x[:, steps.reliable], y[:, steps.reliable]

    fits: list[tuple[float, Dynamics]] = []
    with threadpool_limits(1):  # these matrices are too small for threads to pay
        for level in levels:
            found = _fit(steps, features[: len(level)], x[: len(level)], y, rng)
            scored = [(_forecast_error(fit, steps), fit) for fit in found]
            # Far from the data a net is a guess, so it has to earn its place. A learned cost
            # does not show in the forecasts.
            needless = scored[0][0] < NEARLY * scored[-1][0] + CLOSE_ENOUGH / 5
            learns_cost = found[-1].net_scales[len(task.sensors) :].any()
            fits.append(scored[0] if needless and not learns_cost else scored[-1])
            if fits[-1][0] < CLOSE_ENOUGH:
                break
    enough = NEARLY * min(error for error, _ in fits) + CLOSE_ENOUGH
    error, dynamics = next(fit for fit in fits if fit[0] <= enough)
    if dynamics.nets:
        used = x[[features.index(feature) for feature in dynamics.features]]
        residuals = _residuals(dynamics.polynomials, used, y)
        more = [_fit_net(used, residuals, rng)[0] for _ in range(MEMBERS - 1)]
        dynamics = replace(dynamics, nets=dynamics.nets + more)
    endings = fit_endings(steps.after, ended, judged.cost, rng) if ended.any() else None
    return Model(dynamics, endings, (float(running.min()), float(running.max())), error)


def _scaled(task: Task, features: list[Feature], values: Array) -> tuple[list[Feature], Array]:
    """Scale the features. Only readings are centred on the data: the others have a natural zero."""
    scaled = []
    for feature, row in zip(features, values, strict=True):
        centre = float(row.mean()) if feature.kind == "value" else 0.0
        scale = float(np.sqrt(np.mean((row - centre) ** 2)))
        if feature.kind in ("sine", "cosine"):
            scale = 0.7
        elif feature.of in task.actuators:
            sent = values[list(task.actuators).index(feature.of)]
            low, high = task.actuators[feature.of].bounds
            centre = 0.0 if low == -high else float(sent.mean())
            scale = max(float(sent.std()), 0.02 * (high - low))
        if scale <= 1e-7 * abs(centre):
            scale = abs(centre) + 1
        scaled.append(feature.model_copy(update={"centre": centre, "scale": scale}))
    centres, scales = np.array([(f.centre, f.scale) for f in scaled]).T[:, :, None]
    return scaled, (values - centres) / scales


def _fit(
    steps: Steps, features: list[Feature], x: Array, y: Array, rng: np.random.Generator
) -> list[Dynamics]:
    """Return the polynomials alone and, if it explains more, with a net."""
    task = steps.task
    present = np.array(
        [f.kind in ("value", "sine", "cosine", "error") or not f.steps for f in features]
    )
    factors = present | np.array([f.kind == "rate" and f.steps == 1 for f in features])
    some = np.sort(rng.permutation(x.shape[1])[:SELECTION_STEPS])
    found = [fit_polynomial(x[:, some], row[some], factors, ~present) for row in y]

    used = sorted({*np.flatnonzero(present).tolist(), *(k for p in found for t in p for k in t)})
    polynomials = [{tuple(map(used.index, term)): p[term] for term in p} for p in found]
    x, features = x[used], [features[index] for index in used]
    residuals = _residuals(polynomials, x, y)
    sensors = len(task.sensors)
    tame = _widened(x, 0.3)
    tame[[f.kind in ("sine", "cosine") or f.of in task.actuators for f in features]] = (
        -np.inf,
        np.inf,
    )
    bare = Dynamics(
        task=task,
        features=tuple(features),
        tame=tame,
        polynomials=polynomials,
        nets=[],
        net_scales=np.zeros(len(y)),
        noise=_noise(residuals[:sensors]),
        output_bounds=np.vstack([_widened(np.c_[y, -y][:sensors], 1), _widened(y[sensors:], 0.1)]),
        reading_bounds=_reading_bounds(task, np.hstack([steps.readings, steps.after])),
    )
    exact = EXACT * y.std(axis=1)
    if x.shape[1] < 40 or (residuals.std(axis=1) <= 2 * exact).all():
        return [bare]
    net, held_out = _fit_net(x, residuals, rng)
    # Each output of the net counts only as far as it explains steps that it has not seen.
    guess, truth = net.forward(x[:, held_out]), residuals[:, held_out]
    scales = (guess * truth).sum(axis=1) / ((guess**2).sum(axis=1) + 1e-30)
    scales = scales.clip(0, residuals.std(axis=1))
    gain = truth.var(axis=1) - (truth - scales[:, None] * guess).var(axis=1)
    scales *= gain > 0.1 * truth.var(axis=1) + exact**2
    if not scales.any():
        return [bare]
    noise = _noise((residuals - scales[:, None] * net.forward(x))[:sensors])
    return [bare, replace(bare, nets=[net], net_scales=scales, noise=noise)]


def _noise(missed: Array) -> Array:
    """Leave out the rare large misses, such as a collision's: they belong to one place."""
    usual = 4 * np.quantile(np.abs(missed), 0.8, axis=1, keepdims=True)
    noise = missed.clip(-usual, usual)
    return np.asarray(noise - noise.mean(axis=1, keepdims=True), np.float32)


def _residuals(polynomials: list[Polynomial], x: Array, y: Array) -> Array:
    return y - np.array([evaluate(polynomial, x, x) for polynomial in polynomials])


def _fit_net(x: Array, residuals: Array, rng: np.random.Generator) -> tuple[MLP, Mask]:
    """Fit a net to the standardised residuals. Return it, and the runs of steps held out of that."""
    count = x.shape[1]
    held_out = (np.arange(count) // 5 + rng.integers(6)) % 6 == 0
    y = residuals / (residuals.std(axis=1, keepdims=True) + 1e-30)
    net = MLP((len(x), 32, 32, len(y)), seed=rng, output="linear", spread=None)
    (first, offsets), _, (last, _) = net.layers()
    # Steep first units, spread over the data, find sharp bends sooner.
    first[:], offsets[:], last[:] = 2 * first, rng.uniform(-1.5, 1.5, len(offsets)), last / 10
    adam = Adam(net, decay=0.03)
    for rate in (2e-2, 1.5e-2, 6e-3, 1.5e-3):
        adam.rate = rate
        epochs = min(120, 1 + NET_PATTERNS // (4 * count))
        adam.train(x[:, ~held_out], y[:, ~held_out], rng, epochs=epochs, batch=64)
    return net, held_out


def _widened(rows: Array, share: float) -> Array:
    """Return each row's span, with that share of it added at both ends."""
    low, high = rows.min(axis=1), rows.max(axis=1)
    room = share * (high - low) + 1e-12
    return np.c_[low - room, high + room]


def _reading_bounds(task: Task, readings: Array) -> Array:
    bounds = []
    for sensor, row in zip(task.sensors.values(), readings, strict=True):
        known = np.array([[row.min(), row.max(), *(sensor.targets or ()), *(sensor.limits or ())]])
        span = _widened(known[:, np.isfinite(known[0])], 1)[0]
        bounds.append((-np.inf, np.inf) if sensor.period else span)
    return np.array(bounds)


def _forecast_error(dynamics: Dynamics, steps: Steps) -> float:
    """Return the error of free runs over the data against that of "nothing changes".

    It is the mean over the horizon, and over the sensors that have a target or limits.
    """
    task = dynamics.task
    horizon = min(HORIZON, int(steps.left[steps.reliable].max()))
    starts = np.flatnonzero(steps.reliable & (steps.left >= horizon))
    starts = starts[:: 1 + len(starts) // 1500]
    truth = steps.after.T[starts + np.arange(horizon)[:, None]]
    forecast = free_run(dynamics, steps, starts, horizon).transpose(0, 2, 1)
    error = np.abs(changes(task, truth, forecast)).mean(axis=1)
    naive = np.abs(changes(task, truth, steps.readings.T[starts])).mean(axis=1)
    matter = np.array(
        [bool(s.targets or s.limits or not task.controlled) for s in task.sensors.values()]
    )
    return float(np.mean((error / (naive + 1e-30))[:, matter]))
