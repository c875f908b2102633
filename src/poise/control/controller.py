"""A controller: plain data that maps raw readings to commands."""

import json
from collections.abc import Collection, Mapping
from typing import Any, Self

import numpy as np

from poise.arrays import Array
from poise.control.guards import Guarded
from poise.control.guesses import guess_watches
from poise.control.heads import Head, head_data, head_from
from poise.control.law import Circuit, Law
from poise.control.origin import Origin
from poise.control.screening import rounded_out
from poise.control.status import Status
from poise.errors import InputError, check_format, suggest
from poise.task import validate
from poise.task.files import stored_task

FORMAT = 2
KEPT = {"interval", "episode_steps", "goal", "sensors", "actuators", "cost"}  # of the task


class Controller:
    """Maps readings to commands. Call `reset` before an episode and `act` in each interval."""

    def __init__(self, law: Law, head: Head | None, origin: Origin | None = None) -> None:
        sizes = (head.sizes[0], head.sizes[-1] * law.copies) if head else (0, 0)
        if sizes != (law.input_count, law.output_count):
            raise ValueError("the head does not fit the state and the actions")
        moved = {*law.choices, *law.continuous, *law.incremental}
        used = {*law.trims, *(feature.of for feature in law.features)} - law.task.sensors.keys()
        if strangers := (moved | used) - law.task.actuators.keys():
            raise ValueError(f"the law names {sorted(strangers)}, which the task does not have")
        self.law, self.task, self.head = law, law.task, head
        self.origin = origin or Origin()
        # Without an origin it is a learner's, which explores and must meet what it does.
        self.circuit = Circuit(law) if origin is None else Guarded(law, origin)
        self._status = self.circuit.cells["status"]  # before the board is laid out
        self._spans = {
            n: rounded_out(*s.targets) for n, s in self.task.sensors.items() if s.targets
        }
        self.reset()

    def reset(self, count: int = 1) -> None:
        """Forget the past readings, commands and targets. `count` plants are then run at once."""
        self._lay_out(np.zeros((len(self.circuit.cells), count)))
        self._targets[:] = [[sensor.usual_target] for sensor in self.task.sensors.values()]
        self._lacking = [name for name, s in self.task.controlled.items() if s.target is None]

    def _lay_out(self, board: Array) -> None:
        circuit, width = self.circuit, self.law.copies * board.shape[1]
        self.board = board
        self._readings, self._targets = board[circuit.readings], board[circuit.targets]
        self.commands, self.statuses = board[circuit.commands], board[self._status]
        self.inputs = board[circuit.inputs].reshape(-1, width)
        self.outputs = board[circuit.outputs]
        self._results = self.outputs.reshape(-1, width)
        self._head_inputs = np.empty(self.inputs.shape, np.float32)
        self._head_results = np.empty(self._results.shape, np.float32)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """In a deep copy, or in another process, the views must be of the new board."""
        vars(self).update(state)
        self._lay_out(self.board.copy())

    @property
    def status(self) -> Status:
        """What the guards made of the last step."""
        return Status(int(self.statuses[0]))

    @property
    def causes(self) -> list[str]:
        """The signals that the status is about."""
        status, circuit = self.status, self.circuit
        names = circuit.causes(status) if isinstance(circuit, Guarded) else []
        return [name for name in names if self.board[circuit.cells[status, name], 0]]

    @property
    def alarm(self) -> str:
        """The status in words, with those signals; "" if all is well."""
        return f"{', '.join(map(repr, self.causes))}: {self.status.meaning}" * bool(self.status)

    def believed(self, readings: Array) -> Array:
        """Return the next step's readings, with an estimate for each that it would pass over."""
        circuit, board = self.circuit, self.board.copy()
        assert isinstance(circuit, Guarded)
        board[circuit.readings] = readings
        circuit.screen.run(board)
        return np.where(board[circuit.skipped], board[circuit.readings], readings)

    def act(
        self,
        readings: Mapping[str, float],
        targets: Mapping[str, float] | None = None,
        applied: Mapping[str, float] | None = None,
    ) -> dict[str, float]:
        """Return the commands for these readings.

        A target holds until another is given. Pass `applied` if the last commands that reached the
        plant were not this controller's. A call that is refused changes nothing. A bad value of a
        reading is not refused: the guards deal with it, and `status` says so.
        """
        if self.board.shape[1] != 1:
            self.reset()
        values = _numbers(readings, self.task.sensors, "reading")
        if applied is not None:
            applied = _named(applied, self.task.actuators, "applied command")
        if targets is not None or self._lacking:
            self.set_targets({} if targets is None else targets)
        if applied:
            self.take_over(applied)
        self._readings[:, 0] = values
        self.circuit.sense.run(self.board)
        self.think()
        return dict(zip(self.task.actuators, self.actuate()[:, 0].tolist(), strict=True))

    def set_targets(self, targets: Mapping[str, float]) -> None:
        """Change some targets, unless one lies outside what was learned."""
        named = _named(targets, self._spans, "target")
        if self._lacking:
            _numbers(named, self._lacking, "target")
        for name, value in named.items():
            least, most = self._spans[name]
            if not least <= value <= most:
                low, high = self.task.sensors[name].targets or (0, 0)
                raise InputError(
                    f"The target {value} of '{name}' is outside the learned range, {low:g} to "
                    f"{high:g}. Keep within it, or learn with a wider `target_range`."
                )
        for name, value in named.items():
            self.board[self.circuit.cells["target", name]] = value
        self._lacking = []

    def take_over(self, applied: Mapping[str, float]) -> None:
        """Go on from commands that somebody else sent.

        Rate limits, relay times and the state count from them. Right after `reset`, a PID's
        integrator starts from them too, so that there is no bump.
        """
        cells = self.circuit.cells
        for name, actuator in self.task.actuators.items():
            if name in applied:
                self.board[cells["command", name]] = applied[name]
            elif not self.board[cells["running"], 0]:
                self.board[cells["command", name]] = actuator.rest
        self.board[cells["inherited"]] = 1

    def decide(self, readings: Array, targets: Array) -> Array:
        """Act on a batch, unchecked. A learner explores by changing `outputs` before `actuate`."""
        self.sense(readings, targets)
        self.think()
        return self.actuate()

    def sense(self, readings: Array, targets: Array) -> None:
        """Update the memory and `inputs`."""
        self._readings[:] = readings
        self._targets[:] = targets
        self.circuit.sense.run(self.board)

    def think(self) -> None:
        """Set `outputs` from `inputs`."""
        if self.head:
            self._head_inputs[:] = self.inputs
            self._results[:] = self.head.forward(self._head_inputs, self._head_results)

    def actuate(self) -> Array:
        """Turn `outputs` into commands that keep the task's hard rules."""
        self.circuit.actuate.run(self.board)
        return self.commands

    def noting(self, **facts: object) -> "Controller":
        """Return this controller with more known of its origin."""
        return Controller(self.law, self.head, self.origin.model_copy(update=facts))

    def unguarded(self) -> "Controller":
        """Return the law and the head alone, as they act while they are learned."""
        return Controller(self.law, self.head)

    def to_json(self) -> str:
        law = self.law.model_dump(mode="json", exclude={"task"})
        task = json.loads(self.task.model_dump_json(include=KEPT, exclude_none=True))
        head = head_data(self.head) if self.head else None
        origin = self.origin.model_dump(mode="json")
        return json.dumps({"format": FORMAT, "origin": origin, "task": task, **law, "head": head})

    @classmethod
    def from_json(cls, text: str | bytes, source: str) -> Self:
        try:
            data = json.loads(text)
            if (version := data.pop("format")) <= FORMAT:
                head, origin = data.pop("head"), validate(Origin, data.pop("origin"), "origin")
                law = validate(Law, data | {"task": stored_task(data["task"], "", "task")}, "")
                controller = cls(law, None if head is None else head_from(head), origin)
                if origin.seen and not origin.watches:
                    watches = guess_watches(controller.unguarded(), law.task, origin.seen)
                    controller = cls(
                        law, controller.head, origin.model_copy(update={"watches": watches})
                    )
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise InputError(
                f"{source}: this controller is damaged. Restore it from a copy, or fit a new one "
                f"to the run's episodes. The fault: {cause:.300}"
            ) from None
        check_format(version, FORMAT, source)
        return controller


def _named(given: Mapping[str, float], known: Collection[str], what: str) -> dict[str, float]:
    """Return the numbers given for some of the known names."""
    if not hasattr(given, "keys"):
        raise InputError(f"Give each {what} by name, in a dict with keys among {list(known)}.")
    named = {}
    for name in given.keys():  # noqa: SIM118 (iterating over a pandas row gives its values)
        if name not in known:
            raise InputError(f"'{name}' takes no {what}. {suggest(name, known)}")
        (named[name],) = _numbers(given, (name,), what)
    return named


def _numbers(given: Mapping[str, float], names: Collection[str], what: str) -> list[float]:
    values = []
    for name in names:
        try:
            value = float(given[name])
        except KeyError:
            raise InputError(f"The {what} of '{name}' is missing. Give {list(names)}.") from None
        except (TypeError, ValueError, IndexError, OverflowError):
            raise InputError(f"The {what} of '{name}' is no number. Give a dict of them.") from None
        values.append(value)
    return values
