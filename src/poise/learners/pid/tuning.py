"""Pairs actuators with sensors, and searches for their gains, in a model of the plant."""

from collections.abc import Sequence

import numpy as np
import scipy

from poise.arrays import Array
from poise.assess.bench import LONGEST, Bench
from poise.learners.pid.loops import Loops, pid_controller
from poise.model.model import Model
from poise.model.response import step_responses
from poise.task.signals import Baseline

PLANTS = 64  # half of them as the model is, and half at the edge of the uncertainty
STEP = 0.2  # of an actuator's span: the step whose response pairs it and gives its first gains
TRAVEL = 0.1  # doubling the travel is as bad as 7 % more error
NO_GAIN = 0.005  # a derivative that takes away less of the error than this is left out
TRIALS_PER_LOOP = 50  # in each round of the search


class Tuner:
    """Every trial has the same plants, starts, targets, loads and noise."""

    def __init__(self, model: Model, seed: int) -> None:
        self.model, self.task, self._seed = model, model.task, seed
        self.steps = min(2 * self.task.episode_steps, LONGEST)
        self._tried: dict[object, float] = {}  # the searches often come back to their best loops
        # An integrator that starts at the usual command overshoots on a cold plant.
        usual = zip(self.task.actuators.items(), model.rest_commands[:, 0], strict=True)
        self._biases = {name: np.linspace(sent, each.rest, 4) for (name, each), sent in usual}
        self._spans = np.array(
            [np.ptp(actuator.bounds) for actuator in self.task.actuators.values()]
        )
        self._weights = np.array(
            [
                sensor.weight / (sensor.tolerance or np.ptp(span) / 50) if sensor.targets else 0
                for sensor, span in zip(self.task.sensors.values(), model.spans, strict=True)
            ]
        )

    def badness(self, loops: Loops) -> float:
        """Return the logarithm of the absolute error, made worse by travel and by limit hits."""
        if (key := tuple(loops.items())) not in self._tried:
            bench = Bench(self.model, pid_controller(self.task, loops).law, self._seed)
            trace = bench.at_work(None, PLANTS, self.steps)
            errors = np.abs(
                self.task.changes(trace.targets.T.swapaxes(1, 2), trace.readings.T.swapaxes(1, 2))
            )
            # The first quarter has the start, where a large error says little of the tuning.
            counts = np.where(np.arange(self.steps) < self.steps // 4, 0.3, 1) / self.steps
            moved = np.abs(np.diff(trace.commands, axis=0)).mean(axis=0).T @ (1 / self._spans)
            each = np.log(errors @ self._weights @ counts + 0.01) + TRAVEL * np.log(moved + 5e-4)
            self._tried[key] = float(np.nan_to_num(np.mean(each + 3 * trace.failed), nan=99))
        return self._tried[key]

    def first_guess(self, names: Sequence[str]) -> dict[str, Baseline]:
        """Pair these actuators. Try for each a range of response times, and keep the best."""
        responses = step_responses(self.model, max(2, self.steps // 4), STEP * self._spans) / (
            STEP * self._spans
        )
        sensors, actuators = list(self.task.sensors), list(self.task.actuators)
        times = 2 ** np.arange(1, int(np.log2(len(responses))) + 1)
        guesses = {}
        for row, column in self._pairs(responses, names):
            response = responses[:, row, column]
            reached = np.maximum.accumulate(np.sign(response.sum()) * response)[times - 1]
            # Half the gain that undoes an error in that time, and an integral time of twice it.
            gains = np.sign(response.sum()) * 0.5 / reached.clip(0.01 * reached.max())
            guesses[actuators[column]] = [
                _loop(sensors[row], kp, 2 * time, time / 10, time / 20, bias)
                for bias in self._biases[actuators[column]][[0, -1]]
                for kp, time in zip(gains, times * self.task.interval, strict=True)
            ]
        together = [dict(zip(guesses, g, strict=True)) for g in zip(*guesses.values(), strict=True)]
        loops = min(together, key=self.badness, default={})
        for name in guesses if len(guesses) > 1 else ():
            loops = min((loops | {name: guess} for guess in guesses[name]), key=self.badness)
        return loops

    def refine(self, loops: Loops) -> dict[str, Baseline]:
        """Improve one loop after another, by Nelder and Mead's search: widely, then closely."""
        best = dict(loops)
        for size in (1.0, 0.4):
            for name in best:
                biases = self._biases[name]
                varied = [_changed(best, name, bias=float(f"{bias:.4g}")) for bias in biases]
                best = min(varied, key=self.badness)
                best[name] = self._search(best, name, size)
        for name in best:
            without = _changed(best, name, kd=0.0, filter=None)
            best = without if self.badness(without) < self.badness(best) + NO_GAIN else best
        return best

    def _search(self, loops: dict[str, Baseline], name: str, size: float) -> Baseline:
        pid = loops[name]
        first = np.array([pid.kp, pid.kp / pid.ki, pid.kd / pid.kp, pid.filter])

        def scaled(logarithms: Array) -> Baseline:
            return _loop(pid.sensor, *(first * np.exp(logarithms)), pid.bias)

        def badness(logarithms: Array) -> float:
            return self.badness(loops | {name: scaled(logarithms)})

        found = scipy.optimize.minimize(
            badness,
            np.zeros(4),
            method="Nelder-Mead",
            bounds=[(-5, 5)] * 4,
            options={
                "initial_simplex": size * np.eye(5, 4, -1),
                "maxfev": TRIALS_PER_LOOP,
                "xatol": np.float64(0.3),
                "fatol": np.float64(0.002),
            },
        )
        return scaled(found.x)

    def _pairs(self, responses: Array, names: Sequence[str]) -> list[tuple[int, int]]:
        """Return the pairs of sensor and actuator whose relative gains (Bristol) are nearest 1."""
        task = self.task
        kept = [a.baseline for name, a in task.actuators.items() if name not in names]
        taken = {baseline.sensor for baseline in kept if baseline}
        rows = [i for i, name in enumerate(task.sensors) if self._weights[i] and name not in taken]
        columns = [i for i, name in enumerate(task.actuators) if name in names]
        effects = responses.mean(axis=0) * self._weights[:, None] * self._spans
        gains = effects[np.ix_(rows, columns)]
        relative = gains * np.linalg.pinv(gains).T
        chosen = scipy.optimize.linear_sum_assignment(np.abs(np.log(relative.clip(1e-6))))
        return [(rows[r], columns[c]) for r, c in zip(*chosen, strict=True) if gains[r, c]]


def _changed(loops: Loops, name: str, **numbers: float | None) -> dict[str, Baseline]:
    return {**loops, name: loops[name].model_copy(update=numbers)}


def _loop(sensor: str | None, *numbers: float | None) -> Baseline:
    """From kp, Ti, Td, the filter's time and the bias. It is rounded to what gets printed."""
    kp, ti, td, lag, bias = np.array(numbers, float)
    values = {"kp": kp, "ki": kp / ti, "kd": kp * td, "filter": lag, "bias": bias}
    return Baseline.model_validate(
        {"sensor": sensor} | {key: float(f"{value:.4g}") for key, value in values.items()}
    )
