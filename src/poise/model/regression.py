"""A first model: which readings are disturbances, and an equation for each of the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter

import numpy as np

from poise.model.data import Data, Variable
from poise.model.dynamics import Dynamics, Parameters
from poise.model.noise import Noise
from poise.model.structure import Equation, Search, present
from poise.model.terms import Term, variables_of

LONGEST_DELAY = 48  # steps
MOST_LAGGED = 160  # past commands among which the dead times are sought
MOST_CHAINED = 6  # equations
CHAINED = 0.15  # what the changes of others must take off the log of a reading's variance
AFFECTED = 0.05  # what the other signals must take off the log of a reading's variance


def regress(data: Data, orders: int, *, patient: bool = False) -> Dynamics:
    """Return the model whose equations have at most this order."""
    task, longest = data.task, int(data.age.max())
    reach = min(LONGEST_DELAY, longest // 4, MOST_LAGGED // len(task.actuators))
    reach = min(task.state.command_history or reach, longest // 2)
    if data.whole_state:
        reach = 0
    outside = [name for name, sensor in task.sensors.items() if sensor.disturbance]
    outside += [name for name in data.contacts if name not in outside]
    doubtful = [
        name
        for name, sensor in task.sensors.items()
        if not (task.rewarded or sensor.targets or sensor.disturbance is not None)
    ]
    plan = _Plan(data, orders, reach, outside, patient)
    linear = {name: plan.linear(name) for name in doubtful}
    if found := [name for name in doubtful if plan.unaffected(name, linear[name])]:
        plan, linear = replace(plan, outside=outside + found), {}
    linear = {n: linear.get(n) or plan.linear(n) for n in task.sensors if n not in plan.outside}
    equations = plan.chained({name: plan.nonlinear(name, linear) for name in linear})

    parameters: Parameters = {}
    for name, equation in equations.items():
        parameters |= {("term", name, term): value for term, value in equation.terms.items()}
        parameters |= clips(list(equation.terms))
    spans = {}
    for variable in (Variable(kind, name) for name in task.sensors for kind in ("value", "change")):
        values = data.column(variable)
        spans[variable] = (float(values.min()) - 1e-6, float(values.max()) + 1e-6)
    noises = {name: Noise(data.jitter(name)) for name in plan.outside}
    return Dynamics(
        task=task,
        units=data.units,
        equations={name: list(equation.terms) for name, equation in equations.items()},
        parameters=parameters,
        noises=noises | {name: equation.noise for name, equation in equations.items()},
        spans=spans,
        circles=data.circles,
    )


def clips(terms: Sequence[Term]) -> Parameters:
    """Return where the terms' bends lie."""
    ends = ((factor, *end) for term in terms for factor in term for end in enumerate(factor.clip))
    return {("clip", factor, end): at for factor, end, at in ends if np.isfinite(at)}


def search_for(data: Data, name: str, past: int) -> Search:
    """Return the search in the steps that have so much past. A stop hides the law."""
    usable = (data.age >= past) & (data.left > 0)
    apart = usable & ~(data.touching | np.roll(data.touching, -1))  # and so does a contact
    usable = apart if apart.sum() > 0.1 * usable.sum() else usable
    for sensor in dict.fromkeys([name, *data.task.sensors]):
        for *_, there in data.stops[sensor]:
            free = usable & ~(there | np.roll(there, -1) | np.roll(there, 1))
            usable = (
                free if free.sum() > (0.3 if sensor == name else 0.8) * usable.sum() else usable
            )
    return Search(data, name, np.roll(data.changes[name], -1), usable)


@dataclass(frozen=True)
class _Found:
    equation: Equation
    search: Search
    singles: list[Variable]
    factors: list[Variable]

    def beside(self, others: Sequence[str]) -> Equation:
        """Search on, with the changes that other readings make in the same step."""
        now = [Variable("change", name, -1) for name in others]
        return self.search.beside(self.equation, now, self.singles, self.factors)


@dataclass(frozen=True)
class _Plan:
    data: Data
    orders: int
    reach: int  # the longest dead time that is looked for
    outside: list[str]  # the disturbances
    patient: bool  # see `Noise`

    def _inputs(self, name: str) -> list[Variable]:
        """Return all that a reading may depend on, but for its own past."""
        data, task = self.data, self.data.task
        found = [Variable("value", a, lag) for a in task.actuators for lag in range(self.reach + 1)]
        for other in (other for other in task.sensors if other not in (name, *data.contacts)):
            if other in self.outside:
                lags = range(min(self.reach, MOST_LAGGED // (2 * len(self.outside))) + 1)
                found += [Variable("value", other, lag) for lag in lags]
            else:
                found += present(data, other) + [Variable("change", other)] * (self.orders > 1)
        if any(a.baseline and a.baseline.reading == name for a in task.actuators.values()):
            found += [Variable("target", n) for n, s in task.sensors.items() if s.target_range]
        return found

    def _search(self, name: str) -> Search:
        return search_for(self.data, name, max(self.reach, self.orders - 1))

    def linear(self, name: str) -> Equation:
        return self._search(name).linear(self._inputs(name), self.orders, patient=self.patient)

    def unaffected(self, name: str, linear: Equation) -> bool:
        """Whether a reading's own past says as much of its future as all the signals do."""
        search = self._search(name)
        alone = (
            search.linear([], self.orders, patient=self.patient).loss
            - AFFECTED
            - 20 / len(search.y)
        )
        if linear.loss < alone:
            return False
        inputs = self._inputs(name)
        return search.nonlinear(linear, inputs, [v for v in inputs if v.lag < 2]).loss > alone

    def nonlinear(self, name: str, linear: dict[str, Equation]) -> _Found:
        """Go on from the linear equations, which have found the dead times."""
        data = self.data
        sources = [n for n in [*data.task.actuators, *self.outside] if n not in data.contacts]
        anywhere = variables_of([term for equation in linear.values() for term in equation.terms])
        singles = [
            *present(data, name),
            *(Variable("change", name, k) for k in range(self.orders - 1)),
        ]
        singles += [variable for variable in self._inputs(name) if variable.name not in sources]
        factors = [variable for variable in singles if not variable.lag]
        for source in sources:
            lags = _lags(variables_of(linear[name].terms), source) or _lags(anywhere, source) or [0]
            near = range(max(lags[0] - 1, 0), min(lags[-1] + 2, self.reach) + 1)
            singles += [Variable("value", source, lag) for lag in near]
            factors += [Variable("value", source, lag) for lag in lags[:3]]
        search = search_for(data, name, max(v.lag + (v.kind == "change") for v in singles))
        order = 1 + sum(v[:2] == ("change", name) for v in variables_of(linear[name].terms))
        higher = [Variable("change", name, lag) for lag in range(order - 1, self.orders)]
        low = [[v for v in part if v not in higher] for part in (singles, factors)]
        found = search.nonlinear(replace(linear[name], weights=1.0), *low)
        if (
            found.loss < linear[name].loss - 0.5
        ):  # what the linear fit missed may have hidden an order
            other = search.nonlinear(found, singles, factors)
            found = other if other.loss < found.loss - 0.1 else found
        return _Found(found, search, *low)

    def chained(self, found: dict[str, _Found]) -> dict[str, Equation]:
        """Let a change depend on others in the same step, as a pole's does on its cart's.

        The equations come back in an order in which they can be worked out.
        """
        equations = {name: each.equation for name, each in found.items()}
        needs: dict[str, set[str]] = {name: set() for name in found}
        tried: dict[tuple[str, ...], Equation] = {}

        def free(name: str) -> tuple[str, ...]:  # of those that do not depend on it
            later = {name}
            for _ in found:
                later |= {other for other in found if needs[other] & later}
            return tuple(other for other in found if other not in later)

        few = len(found) <= MOST_CHAINED and not self.data.whole_state
        while few and (names := [n for n in found if not needs[n] and free(n)]):
            for name in (name for name in names if (name, *free(name)) not in tried):
                tried[name, *free(name)] = found[name].beside(free(name))
            gains = {name: equations[name].loss - tried[name, *free(name)].loss for name in names}
            name = max(gains, key=gains.__getitem__)
            if gains[name] < CHAINED:
                break
            equations[name] = tried[name, *free(name)]
            needs[name] = {v.name for v in variables_of(equations[name].terms) if v.lag < 0}
            if not needs[name]:
                break
        order = TopologicalSorter({name: sorted(needs[name]) for name in found}).static_order()
        return {name: equations[name] for name in order}


def _lags(variables: list[Variable], name: str) -> list[int]:
    return sorted(variable.lag for variable in variables if variable.name == name)
