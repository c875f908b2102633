"""Finds what no polynomial can express: end stops, sticking valves, friction and backlash."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from poise.model.data import Data, Variable
from poise.model.dynamics import FAR, Dynamics, Parameters
from poise.model.leftovers import with_noise
from poise.model.observer import Observer
from poise.model.refining import Fit, refined
from poise.model.terms import variables_of

MOST_PARTS = 3
MOST_SENSORS = 4  # behind which friction, backlash and hidden stops are sought


def with_stops(dynamics: Dynamics, data: Data) -> Dynamics:
    """Add the end stops without which the readings that sit at them are not foreseen."""
    for index, name in enumerate(dynamics.equations):
        for side, place, there in data.stops[name]:
            stopped = _adding(dynamics, {("stop", name, side): place})
            columns = np.repeat(stopped.estimate, 2, axis=1)
            columns[-1, 1] = side * FAR
            missed = np.abs(Observer(stopped, data).innovations(columns)[there, index]).mean(axis=0)
            if missed[1] > 1.5 * missed[0] + 1:
                dynamics = stopped
    return dynamics


def with_play(fit: Fit, data: Data) -> Fit:
    """Add the part that helps most, for as long as it does so on held-out data too."""
    worth = (0.02 + 10 / len(data)) * np.sqrt(len(fit.dynamics.equations))
    for _ in range(MOST_PARTS):
        dynamics, options = fit.dynamics, [{}, *_options(fit.dynamics, data)]
        idle = {k: FAR * k[2] if k[0] == "hidden stop" else 0.0 for each in options for k in each}
        idle |= dynamics.parameters
        columns = np.array([list((idle | option).values()) for option in options]).T
        errors = Observer(replace(dynamics, parameters=idle), data).innovations(columns)
        losses = fit.outlook(np.nan_to_num(errors, nan=1e6))
        if losses.min() > losses[0] - worth:
            break
        extended = refined(_adding(dynamics, options[losses.argmin()]), data)
        if fit.gain_of(extended) < worth:
            break
        fit = refined(with_noise(extended.dynamics, data), data, rounds=4)
    return fit


def _adding(dynamics: Dynamics, parameters: Parameters) -> Dynamics:
    return replace(dynamics, parameters=dynamics.parameters | parameters)


def _options(dynamics: Dynamics, data: Data) -> Iterator[Parameters]:
    """Yield parts that the model might lack, each with a guess at its parameters."""
    task, has = data.task, dynamics.parameters
    for name, actuator in task.actuators.items():
        if actuator.range and ("stiction", name) not in has:
            for share in np.geomspace(0.002, 0.06, 8):
                yield {("stiction", name): share * np.ptp(actuator.bounds) / data.units[name].scale}
    for name, terms in list(dynamics.equations.items())[:MOST_SENSORS]:
        if Variable("change", name) in variables_of(terms) and ("friction", name) not in has:
            for share in np.geomspace(0.004, 0.12, 5):
                yield {("friction", name): share * data.units[name].pace}
    states = dict(zip(dynamics.memory, Observer(dynamics, data).states, strict=True))
    for name in list(task.controlled)[:MOST_SENSORS]:
        if name not in dynamics.equations or task.sensors[name].period:
            continue
        for size in () if ("backlash", name) in has else np.geomspace(0.003, 0.1, 6):
            yield {("backlash", name): size}
        change = states["change", name, 0] * data.units[name].pace
        sides = [side for side in (-1, 1) if ("hidden stop", name, side) not in has]
        for lead in [0, *np.geomspace(0.01, 0.4, 7)] if len(sides) == 2 else [has["lead", name]]:
            heading = change + lead * (states["value", name, 0] - change)
            for side in sides:
                for stop in side * np.quantile(side * heading, [0.9, 0.98]):
                    yield {("lead", name): lead, ("hidden stop", name, side): stop}
