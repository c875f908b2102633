"""Pairs actuators with sensors, and searches for their gains, in a model of the plant."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment, minimize

from poise.arrays import Array
from poise.control.episode import Episode
from poise.control.loop import run_test
from poise.control.responses import errors, travel
from poise.learners.model import Model, ModelPlant
from poise.learners.pid.loops import Loops, pid_controller
from poise.task import Ending, Task
from poise.task.schedule import plan_targets
from poise.task.signals import Baseline

STARTS = 16
USUAL_STEPS, MOST_STEPS = 600, 4000  # a trial lasts two episodes up to the first, then one
GAIN_ERROR, LOAD = 0.2, 0.1  # that the gains must cope with, since the model is not the plant
PROBE = 0.1  # of an actuator's span: the step whose response pairs it and gives its first gains
TRAVEL_WEIGHT = 2  # moving by 1 % of the span in each step is as bad as 2 % more error
NO_GAIN = 0.005  # a derivative that takes away less of the error than this is left out
TRIALS_PER_LOOP = 70  # in each round of the search


class Tuner:
    """Every trial has the same starts, targets, noise and model errors."""

    def __init__(self, task: Task, model: Model, episodes: Sequence[Episode], seed: int) -> None:
        self.task, self._seed = task.model_copy(update={"cost_function": None}), seed
        self._exact = ModelPlant(model, episodes)
        self._varied = ModelPlant(model, episodes, gain=GAIN_ERROR, load=LOAD)
        self.steps = min(2 * task.episode_steps, max(task.episode_steps, USUAL_STEPS), MOST_STEPS)
        self._tried: dict[object, float] = {}  # the searches often come back to their best loops
        rng = np.random.default_rng(seed)
        self._targets = plan_targets(task, rng, STARTS, self.steps, episode=0, draws=4)
        self._usual = np.vstack([episode.commands for episode in episodes]).mean(axis=0)
        self._spans = np.array([np.ptp(actuator.bounds) for actuator in task.actuators.values()])
        spreads = np.vstack([episode.readings for episode in episodes]).std(axis=0)
        self._weights = np.array(
            [
                sensor.weight / (sensor.tolerance or spread or 1) if sensor.targets else 0
                for sensor, spread in zip(task.sensors.values(), spreads, strict=True)
            ]
        )

    def trial(self, loops: Loops, *, exact: bool = False) -> list[Episode]:
        """Run the loops: in the model as it is on fixed targets, or in varied ones on moving."""
        return run_test(
            self.task,
            self._exact if exact else self._varied,
            pid_controller(self.task, loops),
            starts=STARTS,
            steps=self.steps,
            seed=self._seed,
            targets=None if exact else self._targets,
        )

    def badness(self, loops: Loops) -> float:
        """Return the logarithm of the absolute error, made worse by travel and by limit hits."""
        if (key := tuple(loops.items())) not in self._tried:
            self._tried[key] = self._badness(self.trial(loops))
        return self._tried[key]

    def _badness(self, episodes: list[Episode]) -> float:
        error = np.abs(errors(self.task, episodes, self.steps)[2]).mean(axis=(0, 1)) @ self._weights
        moved = np.array(list(travel(self.task, episodes).values())) / self._spans / self.steps
        failed = np.mean([episode.ending == Ending.FAILURE for episode in episodes])
        return float(np.log(error + 1e-30) + np.log1p(TRAVEL_WEIGHT * moved.mean()) + 3 * failed)

    def first_guess(self, names: Sequence[str]) -> dict[str, Baseline]:
        """Pair these actuators. Try for each a range of response times, and keep the best."""
        responses = self._step_responses()
        sensors, actuators = list(self.task.sensors), list(self.task.actuators)
        times = 2 ** np.arange(1, int(np.log2(len(responses))) + 1)
        guesses = {}
        for row, column in self._pairs(responses, names):
            response = responses[:, row, column]
            reached = np.maximum.accumulate(np.sign(response.sum()) * response)[times - 1]
            # Half the gain that undoes an error in that time, and an integral time of twice it.
            gains = np.sign(response.sum()) * 0.5 / reached.clip(0.01 * reached.max())
            guesses[actuators[column]] = [
                _loop(sensors[row], kp, 2 * time, time / 10, time / 20, self._usual[column])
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
                # An integrator that starts at the usual command overshoots on a cold plant.
                rest = self.task.actuators[name].rest
                biases = np.linspace(loops[name].bias or 0, rest, 4)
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

        found = minimize(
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

    def _step_responses(self) -> Array:
        """Return the change of each reading per unit of command: (steps, sensors, actuators)."""
        count, steps = len(self.task.sensors), max(2, self.steps // 4)
        low, high = np.array([actuator.bounds for actuator in self.task.actuators.values()]).T
        reach = PROBE * self._spans
        middle = self._usual.clip(low + reach, high - reach)

        def readings(commands: Array) -> Array:
            self._exact.reset(self._seed, STARTS, {})
            rows = []
            for _ in range(steps):
                self._exact.send(np.repeat(commands[:, None], STARTS, axis=1))
                rows.append(self._exact.read()[:count].mean(axis=1))
            return np.array(rows)

        changes = [readings(middle + step) - readings(middle - step) for step in np.diag(reach)]
        responses: Array = np.stack(changes, axis=2) / (2 * reach)
        return responses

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
        chosen = linear_sum_assignment(np.abs(np.log(relative.clip(1e-6))))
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
