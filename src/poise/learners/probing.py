"""Excites a plant of which nothing is known yet, and keeps off its limits as well as it can."""

import numpy as np

from poise.arrays import Array
from poise.control.controller import Controller
from poise.control.heads import Dice
from poise.control.law import Law
from poise.task import Sensor, Task

LAGS = 5  # of the commands, in the small linear model that foresees a limit
ROWS = 300  # the latest steps, to which it is fitted
AHEAD = 10
MARGIN = 0.4  # of the way from a limit to the target, which the probe tries to leave alone
BLIND_STEPS = 10  # until there is such a model, commands alternate and so cancel
RAMP_STEPS = 30  # beside a baseline, over which it comes to use its whole authority


class Probe:
    """Holds random commands for random times. Every hard rule of the task applies to them."""

    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        self.task, self.rng = task, rng
        law = Law.direct(task)
        self._controller = Controller(law, Dice(law.output_count, 0))
        self.take_over = self._controller.take_over
        low, high = np.array([actuator.bounds for actuator in task.actuators.values()]).T
        self._middle, self._half = (low + high) / 2, (high - low) / 2
        self._chosen = np.array([name in law.choices for name in task.actuators])
        self._beside = np.array([bool(actuator.authority) for actuator in task.actuators.values()])
        bands = np.array([_band(sensor) for sensor in task.sensors.values()])
        self._limited = np.flatnonzero(np.isfinite(bands).any(axis=1))
        self._bands = bands[self._limited]
        self.reset()

    def reset(self, count: int = 1) -> None:
        self._controller.reset(count)
        self._shares = np.zeros(len(self._middle))  # of each command's freedom, from -1 to 1
        self._holds = np.zeros(len(self._middle))
        self._resting = False
        self._readings: list[Array] = []
        self._sent: list[Array] = []  # from -1 to 1 over each command's span

    def decide(self, readings: Array, targets: Array) -> Array:
        controller, actions = self._controller, self._controller.law.actions
        controller.sense(readings, targets)
        self._readings.append(readings[self._limited, 0])
        self._draw()
        if len(self._limited) and len(self._sent) >= BLIND_STEPS:
            self._shield()
        if len(actions):
            wish = self._commands(self._shares)[self._chosen]
            controller.outputs[: len(actions), 0] = np.abs(actions - wish).sum(axis=1)
        controller.outputs[len(actions) :, 0] = np.arctanh(0.9999 * self._shares[~self._chosen])
        commands = controller.actuate()
        self._sent.append((commands[:, 0] - self._middle) / self._half)
        return commands

    def _commands(self, shares: Array) -> Array:
        """Return what the law makes of these shares: around the baseline, or the span's middle."""
        centre, reach, controller = self._middle.copy(), self._half.copy(), self._controller
        for index, (name, actuator) in enumerate(self.task.actuators.items()):
            if actuator.authority:
                centre[index] = controller.board[controller.circuit.cells["baseline", name, 1], 0]
                reach[index] = actuator.authority
        commands: Array = centre + reach * shares
        return commands.clip(self._middle - self._half, self._middle + self._half)

    def _draw(self) -> None:
        rng, count, step = self.rng, len(self._shares), len(self._sent)
        size = np.where(self._beside, min(1, step / RAMP_STEPS), 1)
        if len(self._limited) and step < BLIND_STEPS:
            self._shares = -self._shares if step % 2 else size * rng.choice([-1.0, 1.0], count)
            return
        longest = np.clip(self.task.episode_steps / 6, 4, 30)
        if len(self._limited):
            longest = min(longest, step / 3)
        self._holds -= 1
        due = self._holds <= 0
        self._holds[due] = np.round(longest ** rng.random(count))[due]
        self._shares[due] = (size * rng.uniform(-1.5, 1.5, count).clip(-1, 1))[due]

    def _shield(self) -> None:
        """If holding these commands would leave a band, take those that do so least."""
        count = len(self._shares)
        corners = np.vstack([np.eye(count), np.ones(count)])
        options = np.vstack([self._shares, np.zeros(count), corners, -corners])
        commands = (self._commands(options) - self._middle) / self._half
        sent = np.array(self._sent[:1] * LAGS + self._sent[-ROWS - LAGS :])
        lagged = np.hstack([sent[LAGS - lag : len(sent) - lag] for lag in range(LAGS)])[-ROWS:]
        series = np.array(self._readings[-ROWS - 1 :])
        beyond = self._beyond(_foresee(series, lagged, commands))
        harm = (beyond / (np.ptp(series, axis=0) + 1e-30)).sum(axis=(0, 2))
        if harm[0] > harm.min():
            self._shares, self._holds[:] = options[harm.argmin()], 2
        # A model of so few steps can be wrong. If a reading keeps going out, rest for as long as
        # that brings it back.
        moves = np.diff(self._beyond(series[-4:]), axis=0)
        leaving, returning = (moves > 0).all(axis=0).any(), (moves[-1] < 0).any()
        self._resting = bool(leaving or (self._resting and returning))
        if self._resting:
            safe = [actuator.safe for actuator in self.task.actuators.values()]
            shares = (np.array(safe, float) - self._middle) / self._half
            self._shares = np.where(np.isnan(shares), self._shares, shares) * ~self._beside

    def _beyond(self, readings: Array) -> Array:
        distances: Array = np.abs(readings - readings.clip(*self._bands.T))
        return distances


def _foresee(series: Array, lagged: Array, commands: Array) -> Array:
    """Fit each reading's change to its last one and the commands; then hold each row of `commands`.

    `series` has a column for each reading. The result is (AHEAD, commands, readings).
    """
    change, usual = np.diff(series, axis=0, prepend=series[:1]), lagged.mean(axis=0)
    unit, spread = change.std(axis=0) + 1e-30, lagged.std(axis=0) + 1e-3
    change = (change / unit).T[:, :, None]
    x = np.ones((len(unit), len(lagged), lagged.shape[1] + 2))
    x[:, :, :1], x[:, :, 1:-1] = change[:, :-1], (lagged - usual) / spread
    gram = x.swapaxes(1, 2) @ x + 0.1 * np.eye(x.shape[2])
    weights = np.linalg.solve(gram, x.swapaxes(1, 2) @ change[:, 1:])[:, :, 0].T
    kept, effects = weights[0].clip(-1, 1), weights[1:-1] / spread[:, None]
    rate, past, rates = change[:, -1, 0], np.tile(lagged[-1], (len(commands), 1)), []
    for _ in range(AHEAD):
        past = np.concatenate([commands, past[:, : -commands.shape[1]]], axis=1)
        rate = kept * rate + (past - usual) @ effects + weights[-1]
        rates.append(rate)
    course: Array = series[-1] + unit * np.cumsum(rates, axis=0)
    return course


def _band(sensor: Sensor) -> tuple[float, float]:
    if sensor.guard or not sensor.limits:
        return sensor.guard or (-np.inf, np.inf)
    low, high = sensor.limits
    if not (sensor.targets or np.isfinite(high - low)):
        return low, high
    lowest, highest = sensor.targets or ((low + high) / 2,) * 2
    return (1 - MARGIN) * low + MARGIN * lowest, (1 - MARGIN) * high + MARGIN * highest
