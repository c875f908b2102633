"""The sample set D: transitions (s, a, s') with their costs, derived from raw episodes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from poise.arrays import Array, Indices
from poise.control.episode import Episode, Replay, judge_steps
from poise.control.frame import Frame
from poise.control.law import Law, actuate
from poise.formula import Sheet
from poise.learners.nfq.settings import NFQSettings
from poise.task import Ending, Task
from poise.task.schedule import draw_targets

PIECE = 50_000  # steps that are worked on at once, so that a long log takes little memory
PAST = ("rate", "past_rate", "command")  # the features that look back
HINT_TARGETS = 32  # the hints of a moving set point are spread over this many targets
NEIGHBOURS = 20  # the transitions nearest to a target tell a hint its other signals


@dataclass(frozen=True)
class Batch:
    """One column for each transition. States and actions are unscaled."""

    states: Array
    actions: Array
    successors: Array
    costs: Array
    endings: Array
    inner: Array  # 1 if the successor is in X++
    lots: Array  # random; if there are too many transitions, the lowest lots stay

    def __len__(self) -> int:
        return len(self.costs)

    def __getitem__(self, columns: Indices) -> "Batch":
        return Batch(*(values[..., columns] for values in vars(self).values()))

    def __add__(self, other: "Batch") -> "Batch":
        return Batch(*map(np.hstack, zip(vars(self).values(), vars(other).values(), strict=True)))

    def sample(self, count: int, rng: np.random.Generator) -> "Batch":
        return self if len(self) <= count else self[rng.choice(len(self), count, replace=False)]


class Sampler:
    """Turns episodes into transitions, and makes the artificial ones."""

    def __init__(self, law: Law, settings: NFQSettings) -> None:
        self.law, self.task, self.settings = law, law.task, settings
        self._replay = Replay(law.task, law.features)
        sheet = Sheet(self._replay.cells)
        actuate(sheet, law)
        self._actuate = sheet.compile()
        self._moving = any(sensor.target_range for sensor in law.task.sensors.values())
        # Under another target a baseline would have allowed other commands.
        guided = any(actuator.baseline for actuator in law.task.actuators.values())
        self._relabel = settings.relabel if self._moving and not guided else 0
        # The first states of a plant that was under way rest on a past that is not known.
        lags = [f.steps + (f.kind == "past_rate") for f in law.features if f.kind in PAST]
        self._unknown = max(lags, default=0)

    def extend(
        self, batch: Batch | None, episodes: Sequence[Episode], rng: np.random.Generator
    ) -> Batch | None:
        """Return the batch with the transitions of more episodes."""
        most = self.settings.max_transitions
        for pieces in _groups(episodes):
            for more in self._transitions(pieces, rng):
                batch = more if batch is None else batch + more
                if len(batch) > most:
                    batch = batch[np.sort(np.argpartition(batch.lots, most)[:most])]
        return batch

    def _transitions(self, episodes: list[Episode], rng: np.random.Generator) -> Iterator[Batch]:
        """Yield the transitions under the targets that they had, and then under others."""
        memories = [self._replay.memory(episode) for episode in episodes]
        before = np.hstack([memory[:, :-1] for memory in memories])
        after = np.hstack([memory[:, 1:] for memory in memories])
        skips = [0 if e.from_rest else min(self._unknown, len(e) - 1) for e in episodes]
        known = np.hstack([np.arange(len(e)) >= n for e, n in zip(episodes, skips, strict=True)])
        frame = judge_steps(self.task, episodes)
        actions = self._actions(before, frame, rng)
        for copy in range(1 + self._relabel):
            if copy:
                frame.targets[:] = self._other_targets(frame, rng, reached=copy % 2 == 1)
                frame.judge(advance=False)
            yield Batch(
                states=self._replay.states(before, frame.targets),
                actions=actions,
                successors=self._replay.states(after, frame.targets),
                costs=frame.cost,
                endings=frame.ending,
                inner=self._in_inner_goal(frame),
                lots=rng.random(len(known)),
            )[np.flatnonzero(known)]

    def _actions(self, memory: Array, frame: Frame, rng: np.random.Generator) -> Array:
        """Return for each step an action that gives the command that was sent.

        Under a hard rule several may: any choice leaves a locked relay as it is. One of them is
        drawn, so that all get their true value. Where none does, as in a log, the command itself
        or its change is the action.
        """
        law, cells = self.law, self._replay.cells
        rows = [cells["command", name] for name in law.choices]
        changes = np.array([[name in law.incremental] for name in law.choices])
        actions: Array = frame.commands - changes * memory[rows]
        margin = [[1e-9 * np.ptp(actuator.bounds)] for actuator in self.task.actuators.values()]
        matches = np.zeros(actions.shape)
        counts = [len(choices) for choices in law.choices.values()]
        for level in range(max(counts)):
            index = int(np.ravel_multi_index((level,) * len(counts), counts, mode="clip"))
            board = np.array(memory, order="C")
            board[cells["output", index]] = -1
            self._actuate.run(board)
            gives = (abs(board[rows] - frame.commands) <= margin) & (level < np.c_[counts])
            matches += gives
            drawn = gives & (rng.random(actions.shape) * matches < 1)
            actions = np.where(drawn, law.actions[index][:, None], actions)
        return actions

    def _other_targets(self, frame: Frame, rng: np.random.Generator, *, reached: bool) -> Array:
        """Draw targets from their ranges, or near the readings, or few would lie in the goal."""
        targets = draw_targets(self.task, rng, len(frame.cost))
        for row, sensor in enumerate(self.task.sensors.values()):
            if reached and sensor.target_range:
                low, high = sensor.target_range
                spread = 2 * (sensor.tolerance or (high - low) / 40)
                near = rng.normal(frame.readings[row], spread)
                targets[row] = np.where((low <= near) & (near <= high), near, targets[row])
        return targets

    def _in_inner_goal(self, frame: Frame) -> Array:
        if not self.settings.inner_goal:
            return np.zeros(len(frame.cost))
        inner = Frame(
            _narrowed(self.task, self.settings.inner_goal), len(frame.cost), learning=True
        )
        inner.readings[:], inner.before[:] = frame.readings, frame.before
        inner.targets[:] = frame.targets
        inner.judge()
        return inner.in_goal

    def hints(self, batch: Batch, rng: np.random.Generator) -> Array:
        """Return the inputs of the artificial patterns: rest at the target, with every action."""
        task, law = self.task, self.law
        if not (self.settings.hints and task.has_goal_set) or task.rewarded or task.cost_function:
            return np.empty((len(batch.states) + len(batch.actions), 0))
        signal = {f.key: row for f, row in zip(law.features, batch.states, strict=True)}
        states = []
        for targets in draw_targets(task, rng, HINT_TARGETS if self._moving else 1).T:
            aim = dict(zip(task.sensors, targets, strict=True))
            distance = sum(
                abs(signal["value", name, 1] - aim[name]) / sensor.tolerance
                for name, sensor in task.sensors.items()
                if sensor.tolerance
            )
            near = np.argpartition(distance, min(NEIGHBOURS, len(batch)) - 1)[:NEIGHBOURS]
            readings = [
                aim[name] if sensor.targets else signal["value", name, 1][near].mean()
                for name, sensor in task.sensors.items()
            ]
            commands = [
                signal["command", name, 1][near].mean() if actuator.range else actuator.rest
                for name, actuator in task.actuators.items()
            ]
            rest = np.array([readings] * 2), np.array([commands]), targets[None]
            episode = Episode(np.zeros(2), *rest, Ending.TIMEOUT, from_rest=False)
            states.append(self._replay.states(self._replay.memory(episode))[:, 0])
        return np.array([[*state, *action] for state in states for action in law.actions]).T


def _narrowed(task: Task, share: float) -> Task:
    """Return the task whose goal set is X++: narrower, and crossed in no less than a step."""
    sensors = dict(task.sensors)
    for name, sensor in sensors.items():
        if sensor.tolerance:
            rate = share * (sensor.rate_tolerance or sensor.tolerance / task.interval)
            narrower = {"tolerance": share * sensor.tolerance, "rate_tolerance": rate}
            sensors[name] = sensor.model_copy(update=narrower)
    return task.model_copy(update={"sensors": sensors, "cost_function": None})


def _groups(episodes: Sequence[Episode]) -> Iterator[list[Episode]]:
    """Yield lists of about `PIECE` steps, cutting longer episodes."""
    group: list[Episode] = []
    steps = 0
    for episode in episodes:
        for start in range(0, len(episode), PIECE):
            group.append(episode.part(start, start + PIECE))
            steps += len(group[-1])
            if steps >= PIECE:
                yield group
                group, steps = [], 0
    if group:
        yield group
