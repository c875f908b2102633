"""Chooses the controller's inputs and their scales, from the task and the model."""

from collections.abc import Iterator

import numpy as np
import scipy

from poise.arrays import lagged
from poise.control.law import Law, Reset
from poise.control.state import Feature, plain_features
from poise.errors import InputError
from poise.learners.dyna.trades import trades
from poise.model.model import Model
from poise.model.uncertainty import LEAST_DELAY
from poise.nets import MLP
from poise.task.schedule import ramp_rates

SLOWEST = 5  # the slowest filter's time constants in an episode
FILTERS = 5
GAP = 0.5  # in tolerances
LEVELS_WIDTH, NARROWEST = 32, 4  # of the net's two hidden layers
EXACT_PAST = 5  # commands that are remembered one by one; older ones only through the filters

Key = tuple[str, str, int]


def design_law(model: Model, last: Law | None) -> Law:
    task = model.task
    regulating = bool(task.controlled) and not (task.rewarded or task.cost_function)
    slowest = int(np.clip(task.episode_steps / SLOWEST, 8, 400))
    ranges = [name for name, actuator in task.actuators.items() if actuator.range]
    lines = {name: model.holding(name) for name in ranges if regulating}
    resets = {n: Reset(steps=slowest, bias=b, slopes=slopes) for n, (b, slopes) in lines.items()}
    features = [_scaled(model, f) for f in _features(model, resets, slowest)]
    known = {_key(feature): feature for feature in last.features} if last else {}
    features = [known.get(_key(feature), feature) for feature in features]
    gaps = {name: gap for name in task.controlled if resets and (gap := _gap(model, name))}
    update = {"resets": resets, "offset_free": bool(resets), "gaps": gaps}
    update["trades"] = trades(model) if resets else ()
    return Law.direct(task, features).model_copy(update=update)


def _gap(model: Model, name: str) -> float:
    """Integral action hunts for ever around a target that play keeps it from hitting."""
    dynamics, task, sensor = model.dynamics, model.task, model.task.sensors[name]

    def play(kind: str, of: str) -> float:
        return abs(dynamics.parameters.get((kind, of), 0)) * dynamics.units[of].scale

    gap = GAP * (sensor.tolerance or 0) * (not sensor.zone)
    sticky = any(play("stiction", n) > 0.004 * np.ptp(a.bounds) for n, a in task.actuators.items())
    return gap * bool(sticky or play("backlash", name) > gap / 2)


def _of_sensor(model: Model, name: str, spans: list[int], *, regulated: bool) -> Iterator[Key]:
    task, sensor, dynamics = model.task, model.task.sensors[name], model.dynamics
    if sensor.period:
        yield from [("sine", name, 1), ("cosine", name, 1)]
    elif not sensor.targets:
        yield "value", name, 1
    if sensor.target_range:
        yield from [("target", name, 1)] * (not sensor.period)
        yield from (("target_rate", name, span) for span in spans if regulated)
    if sensor.target_range or (sensor.targets and not sensor.period):
        yield "error", name, 1
    if name in ramp_rates(task):
        yield "target_rate", name, 1
        yield from (("ramp", name, span) for span in spans[:2])
    if sensor.zone:
        yield from [("edge", name, 0), ("edge", name, 1)]
    elif sensor.tolerance:
        # Finer detail than one step's move would only tempt the policy into oscillating.
        tolerances = round(model.data.stride(name, 0.9) / sensor.tolerance)
        yield "near", name, int(np.clip(tolerances, 1, 1000))
    inert = any(v[:2] == ("change", name) and v.lag >= 0 for v in dynamics.variables)
    if task.controlled and (regulated or inert or sensor.targets):
        every = 1 if sensor.targets or name in dynamics.disturbances else 2
        yield from (("rate", name, span) for span in spans[::every])
    elif inert or sensor.rate_tolerance or sensor.rate_limits:
        yield "rate", name, 1


def _of_actuator(model: Model, name: str, spans: list[int], *, regulated: bool) -> Iterator[Key]:
    """Every command that is still on its way belongs to the state."""
    actuator, goal = model.task.actuators[name], model.task.has_goal_set
    depth = min(model.dynamics.depth("value", name) - 1, model.dead_times[name] + 2)
    if regulated:
        yield "mean_command", name, spans[-1]
        yield from (("move", name, span) for span in spans)
        yield from (("past_move", name, lag) for lag in range(1, min(depth + 1, EXACT_PAST)))
    else:
        depth = max(depth + LEAST_DELAY * goal, bool(actuator.rate_limit or actuator.switch_cost))
        yield from (("command", name, lag) for lag in range(1, min(depth, 2 * EXACT_PAST) + 1))
        yield from (("mean_command", name, span) for span in (4, 12, 36) if goal)
    if actuator.baseline:
        yield "baseline", name, 1


def _features(model: Model, resets: dict[str, Reset], slowest: int) -> list[Feature]:
    task, keys = model.task, list[Key]()
    spans = sorted({*np.geomspace(1, slowest, FILTERS).round().astype(int).tolist()})
    for name in task.sensors:
        keys += _of_sensor(model, name, spans if resets else [1, 3, 10], regulated=bool(resets))
    for name in task.actuators:
        keys += _of_actuator(model, name, spans, regulated=name in resets)

    # What the task's `[state]` says replaces what was found.
    stated, fixed = task.state, set()
    if stated.rates is not None or stated.reading_history is not None:
        fixed |= {"rate", "past_rate"}
    if stated.command_history is not None:
        fixed |= {"command", "past_move"}
    keys = [key for key in keys if key[0] not in fixed]
    keys += [f.key for f in plain_features(task) if f.kind in {*fixed, "lock"}]
    return [Feature(kind=kind, of=of, steps=steps) for kind, of, steps in dict.fromkeys(keys)]


def _scaled(model: Model, feature: Feature) -> Feature:
    """Scale to a few units over the working range; more for what matters close to the goal."""
    task, (kind, name, steps), centre = model.task, feature.key, 0.0
    if name in task.sensors:
        low, high = model.span(name)
    else:
        low, high = task.actuators[name].bounds
    match kind:
        case "sine" | "cosine":
            scale = 0.6
        case "ramp":
            scale = ramp_rates(task)[name]
        case "near" | "edge":
            scale = 0.5
        case "error":
            scale = (high - low) / 3
        case "value" if name not in model.dynamics.disturbances:
            centre, scale = (low + high) / 2, (high - low) / 3
        case "rate" | "past_rate":
            span = steps if kind == "rate" else 1
            moves = lagged(model.data.moves[name], span)
            usual = float(np.quantile(abs(moves), 0.995)) / 3
            if name in model.dynamics.disturbances:
                usual = max(usual, (high - low) / 4 / (steps + 2))
            scale = max(usual, 1e-3 * (high - low) / span) / task.interval
        case "target_rate":
            scale = (high - low) / 2 / steps / task.interval
        case "move" | "past_move":
            scale = (high - low) / 2 / (steps if kind == "move" else 1)
        case "lock":
            relay = task.actuators[name]
            scale = task.steps_in(max(relay.min_on, relay.min_off)) / 2
        case _:
            centre, scale = (low + high) / 2, (high - low) / 1.5
    return feature.model_copy(update={"centre": float(centre), "scale": float(scale)})


def fresh_policy(law: Law, model: Model, most: float, rng: np.random.Generator) -> MLP:
    """Return a net that is nearly flat, with at most so many weights."""
    inputs, outputs = law.input_count, law.output_count // law.copies
    usual = min(32, 16 * len(model.dynamics.equations)) + 4 * (len(law.resets) - 1)
    widths = np.arange(NARROWEST, 1 + (usual if law.resets else LEVELS_WIDTH))
    counts = widths * (inputs + widths + outputs + 2) + outputs
    if counts[0] > most:
        raise InputError(
            f"{law.task.source}: learner.nfq-dyna.max_weights: this controller has {inputs} "
            f"inputs, and needs {counts[0]} weights or more. Learn again with a higher "
            "limit, and give this run as --logs to keep its episodes."
        )
    width = int(widths[counts <= most][-1])
    net = MLP((inputs, width, width, outputs), rng, "linear", None)
    net.layers()[0][0][:] /= 2
    net.layers()[-1][0][:] /= 30
    return net


def _key(feature: Feature) -> tuple[object, ...]:
    return feature.key[:2] if feature.kind == "near" else feature.key


def carry_over(net: MLP, old: Law, new: Law) -> MLP:
    """Return a net that computes the same from the features that stay. Other inputs follow them."""
    kept = np.array([[was == now for now in new.features] for was in old.features])
    return net.behind(scipy.linalg.block_diag(kept, np.eye(net.sizes[0] - len(kept))))
