"""A fitted model, and what follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from poise.arrays import Array, Indices
from poise.control.episode import Episode
from poise.formula import Cells, Sheet, Value
from poise.formula.rollout import Rollout, Stage
from poise.model.data import Data, lively
from poise.model.dynamics import Dynamics
from poise.model.endings import Endings
from poise.model.observer import Observer
from poise.model.terms import Table
from poise.task import Task
from poise.task.costs import error
from poise.task.schedule import draw_targets

RESTS = 8
POOR = 0.6  # of the error of "nothing changes"
HORIZON = 12  # of the forecasts that say how good a model is


@dataclass
class Model:
    dynamics: Dynamics
    data: Data
    members: Array  # other parameters that the data allow, a column for each
    costs: tuple[float, float] = (0, 0)  # the cheapest and the dearest step so far, endings apart
    endings: Endings | None = None  # only if the plant reports endings of its own, and has done so
    episodes: Sequence[Episode] = ()  # all of them; `data` may have only some stretches
    roughness: float = 1.0  # scales the jolts and the wander, as closed-loop episodes bear out
    borrowed: bool = False  # whether its equations are those of a prior

    @property
    def task(self) -> Task:
        return self.dynamics.task

    @cached_property
    def observer(self) -> Observer:
        return Observer(self.dynamics, self.data)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Return parameters that the data allow as well as the estimate, a column for each."""
        return self.members[:, rng.integers(self.members.shape[1], size=count)]

    @cached_property
    def error(self) -> float:
        """In a log, a plant that is slow beside its noise may need longer to show that it moves."""
        horizons = [HORIZON, 4 * HORIZON][: 1 + self.data.under_way]
        return min(self.forecast_error(loaded=True, ahead=ahead) for ahead in horizons)

    @cached_property
    def poor(self) -> bool:
        """Whether it foresees little, even of a first episode that excited the plant.

        In later ones a good controller makes "nothing changes" hard to beat.
        """
        if self.error <= POOR or len(first := self.data.episodes[0]) < 4 * HORIZON:
            return self.error > POOR
        return not first.from_rest or self.forecast_error(loaded=True, first=len(first)) > POOR

    def forecast_error(
        self, *, loaded: bool, first: int | None = None, ahead: int = HORIZON
    ) -> float:
        """The error of free runs over the data, as a share of that of "nothing changes".

        It is the geometric mean over the horizon, so that an unstable plant's late errors do not
        rule it, and then the mean over the sensors that have a target or limits.
        """
        data, task, names = self.data, self.task, list(self.dynamics.equations)
        horizon = min(ahead + self.dead_time, int(data.left[:first].max() + 1) // 2)
        starts = np.flatnonzero(data.left[:first] >= horizon)
        if data.under_way:
            starts = starts[lively(data.moves_around(starts, horizon))]
        starts = starts[:: 1 + len(starts) // 500]
        error = np.abs(self.observer.forecast(starts, horizon, loaded=loaded)).mean(axis=2)
        rows = starts + np.arange(1, horizon + 1)[:, None]
        naive = np.array([np.abs(data.moves[n][rows].cumsum(axis=0)).mean(axis=1) for n in names])
        ratios = np.exp(np.log((error / (naive.T + 1e-30)).clip(1e-6, 10)).mean(axis=0))
        sensors = (task.sensors[name] for name in names)
        matter = [bool(s.targets or s.limits or not task.controlled) for s in sensors]
        return float(ratios[matter].mean()) if any(matter) else 1.0

    @cached_property
    def dead_times(self) -> dict[str, int]:
        """For each actuator, the whole steps until its command has a strong effect on anything."""
        dynamics, table = self.dynamics, Table(self.data, np.arange(len(self.data)))
        found: dict[str, list[int]] = {name: [] for name in self.task.actuators}
        for sensor, terms in dynamics.equations.items():
            sizes = table.columns(terms).std(axis=0)
            effects: dict[str, dict[int, float]] = {name: {} for name in found}
            for term, size in zip(terms, sizes, strict=True):
                for _, name, lag in (f.variable for f in term if f.variable.name in found):
                    effect = abs(dynamics.parameters["term", sensor, term]) * size
                    effects[name][lag] = effects[name].get(lag, 0) + effect
            strongest = max((e for lags in effects.values() for e in lags.values()), default=0)
            for name, lags in effects.items():
                if (most := max(lags.values(), default=0)) > 0.2 * strongest:
                    found[name].append(min(lag for lag in lags if lags[lag] >= 0.3 * most))
        return {name: min(lags, default=0) for name, lags in found.items()}

    @property
    def dead_time(self) -> int:
        return max(self.dead_times.values())

    @cached_property
    def spans(self) -> Array:
        """Each reading's span over the data and the targets, within its limits: (sensors, 2)."""
        spans = []
        for (name, sensor), seen in zip(
            self.task.sensors.items(), self.data.readings.T, strict=True
        ):
            known = [seen.min(), seen.max(), *(sensor.targets or ())]
            known += [sensor.usual_target + k * sensor.half_zone for k in (-2, 2) if sensor.zone]
            known = np.clip(known, *(sensor.limits or (-np.inf, np.inf)))
            low, high = known.min(), known.max()
            if sensor.period:
                low, high = sensor.usual_target + np.array([-0.5, 0.5]) * sensor.period
            if any(name in pair for pair in self.data.circles):
                low, high = -1, 1
            room = max(0, 4 * (sensor.tolerance or 0) - (high - low)) / 2
            only_noise = self.data.units[name].pace > 1.25 and not sensor.targets
            if high - low + room <= 1e-6 * abs(high) or only_noise:
                room = abs(high) + 1  # it never moved, so a nudge must change little
            spans.append((low - room, high + room))
        return np.array(spans)

    def span(self, name: str) -> tuple[float, float]:
        low, high = self.spans[list(self.task.sensors).index(name)]
        return low, high

    @property
    def stirred(self) -> bool:
        """Whether each disturbance has moved a good part of its span within one episode."""
        names = self.dynamics.disturbances
        columns = [list(self.task.sensors).index(name) for name in names]
        moved = np.max([np.ptp(e.readings[:, columns], axis=0) for e in self.data.episodes], axis=0)
        return bool(np.all(moved >= 0.3 * np.ptp(self.data.readings[:, columns], axis=0)))

    @cached_property
    def _stepping(self) -> tuple[Cells, Rollout]:
        dynamics, cells = self.dynamics, Cells()
        first, second = Sheet(cells), Sheet(cells)
        given = [cells["given", name] for name in dynamics.units]
        dynamics.drive(first, {name: first["given", name] for name in self.task.actuators})
        dynamics.advance(
            second, {}, {name: second["given", name] for name in dynamics.disturbances}
        )
        stages = [Stage(first.compile()), dynamics.stage(cells, second.compile())]
        return cells, Rollout(stages, given, [cells[key] for key in dynamics.memory])

    def _scaled(self, signals: Array) -> Array:
        rows = zip(self.dynamics.units.values(), np.moveaxis(signals, -2, 0), strict=True)
        return np.stack([unit.inward(row) for unit, row in rows], axis=-2)

    @cached_property
    def smooth(self) -> "Model":
        """The model without its stiction, backlash and stops."""
        dynamics = self.dynamics
        kept = {
            key: value for key, value in dynamics.parameters.items() if key[0] in ("term", "clip")
        }
        return replace(self, dynamics=replace(dynamics, parameters=kept))

    def still(self, signals: Array) -> Array:
        """Return the memory of plants at rest with these readings and then commands."""
        scaled = dict(zip(self.dynamics.units, self._scaled(signals), strict=True))
        nought = np.zeros(signals.shape[1])
        return np.array(
            [scaled[k[1]] if k[0] in ("value", "shown") else nought for k in self.dynamics.memory]
        )

    def run(self, memory: Array, signals: Array) -> Array:
        """Return the memory after each step, without noise.

        `signals` is (steps, readings and commands, plants). Of the readings it takes only the
        disturbances, as they are after the step.
        """
        (cells, rollout), dynamics = self._stepping, self.dynamics
        board = dynamics.board(cells, np.repeat(dynamics.estimate, memory.shape[1], axis=1))
        board[[cells[key] for key in dynamics.memory]] = memory
        return rollout.run(board, self._scaled(signals)).astype(float)

    def readings(self, memory: Array) -> Array:
        """Return (steps, sensors, plants), from the memory after each step."""
        keys, units = self.dynamics.memory, self.dynamics.units
        rows = (memory[:, keys.index(self.dynamics.shown(name))] for name in self.task.sensors)
        return np.stack([u.outward(row) for row, u in zip(rows, units.values(), strict=False)], 1)

    def rest(self, wanted: dict[str, float]) -> Array:
        """Return the readings and then the commands of a rest, with these readings or near them.

        Disturbances that are not named are at their means.
        """
        task, data, dynamics = self.task, self.data, self.dynamics
        usual = zip(task.actuators.values(), data.commands.mean(axis=0), strict=True)
        means = np.r_[data.readings.mean(axis=0), [a.off if a.use_cost else u for a, u in usual]]
        aim = np.array(list((dict(zip(dynamics.units, means, strict=True)) | wanted).values()))
        scales = np.array([unit.scale for unit in dynamics.units.values()])
        pulls = np.where(np.isin(list(dynamics.units), [*wanted, *dynamics.disturbances]), 1, 1e-3)
        rates = [dynamics.memory.index(("change", name, 0)) for name in dynamics.equations]
        ends = [(-np.inf, np.inf)] * len(task.sensors) + [a.bounds for a in task.actuators.values()]
        steps = np.full(len(aim), 0.05)  # wide, to see through dead zones
        steps[: len(task.sensors)] /= [10 if s.period else 1 for s in task.sensors.values()]

        def imbalance(x: Array) -> Array:
            signals = aim[:, None] + scales[:, None] * x
            moving = self.smooth.run(self.still(signals), signals[None])[0, rates]
            return np.vstack([10 * moving, pulls[:, None] * x])

        def here(x: Array) -> Array:
            return imbalance(x[:, None])[:, 0]

        def slopes(x: Array) -> Array:
            above, below = (imbalance(x[:, None] + side * np.diag(steps)) for side in (1, -1))
            return np.asarray((above - below) / (2 * steps))

        low, high = (np.transpose(ends) - aim) / scales
        first = np.zeros(len(aim)).clip(low, high)
        found = scipy.optimize.least_squares(
            here, first, slopes, (low, high), xtol=1e-4, max_nfev=15
        )
        return np.asarray(aim + scales * found.x)

    @cached_property
    def rests(self) -> Array:
        """Return the readings and commands of some rests on target, a column for each.

        The first has the usual targets. The next two have the lowest and the highest.
        """
        task, rng, outside = self.task, np.random.default_rng(0), self.dynamics.disturbances
        targets = draw_targets(task, rng, RESTS)
        targets[:, 0] = [sensor.usual_target for sensor in task.sensors.values()]
        targets[:, 1:3] = task.target_bounds.T
        wanted = {}
        for name, aims, seen in zip(task.sensors, targets, self.data.readings.T, strict=True):
            if name in outside:
                spread = np.quantile(seen, rng.permutation(np.linspace(0, 1, RESTS - 3)))
                wanted[name] = np.r_[[seen.mean()] * 3, spread]
            elif name in task.controlled:
                wanted[name] = aims
        count = RESTS if outside or any(s.target_range for s in task.sensors.values()) else 1
        return np.array(
            [self.rest({n: row[k] for n, row in wanted.items()}) for k in range(count)]
        ).T

    @property
    def rest_commands(self) -> Array:
        return self.rests[len(self.task.sensors) :]

    def holding(self, actuator: str) -> tuple[float, dict[str, float]]:
        """Fit a command at rest to the readings that it depends on. Return a bias and slopes."""
        units, sensors = self.dynamics.units, self.task.sensors.items()
        names = [n for n, s in sensors if s.target_range and not s.period]
        names += self.dynamics.disturbances
        rows = dict(zip(units, self.rests, strict=True))
        x, y = np.array([rows[n] for n in names]).reshape(-1, self.rests.shape[1]).T, rows[actuator]
        scales = np.array([units[n].scale for n in names])
        z = (x - x.mean(axis=0)) / scales
        slopes = np.linalg.solve(z.T @ z + 1e-3 * np.eye(len(names)), z.T @ (y - y.mean())) / scales
        bias = float(y.mean() - x.mean(axis=0) @ slopes)
        return bias, dict(zip(names, slopes.tolist(), strict=True))

    def error_of(self, sheet: Sheet, name: str) -> Value:
        """Return a true reading's error in tolerances, or without one in fiftieths of its span."""
        unit = self.task.sensors[name].tolerance or float(np.ptp(self.span(name))) / 50
        return error(sheet, self.task, name, "true") / unit

    def forecast(self, episode: Episode, starts: Sequence[int] | Indices, horizon: int) -> Array:
        """Run free from some steps of an episode, under its commands and disturbances.

        Element [h, i, sensor] forecasts reading `starts[i] + h + 1`.
        """
        dynamics, first = self.dynamics, np.asarray(starts)
        data = Data(self.task, [episode], dynamics.units)
        forecast = data.readings[
            np.minimum(first + np.arange(1, horizon + 1)[:, None], len(episode))
        ]
        missed = Observer(dynamics, data).forecast(first, horizon)
        for name, above in zip(dynamics.equations, missed.transpose(1, 0, 2), strict=True):
            forecast[..., list(self.task.sensors).index(name)] -= above
        return np.asarray(forecast)
