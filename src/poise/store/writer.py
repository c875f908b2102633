"""Writing a run directory. Every file is whole at every moment, and there is one writer."""

import csv
import errno
import io
import json
import os
import platform
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np
import tomli_w
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from poise.control.controller import Controller
from poise.control.episode import Episode
from poise.control.frame import Frame
from poise.errors import InputError
from poise.store import run as names
from poise.store.episodes import Journal, columns, write_episodes
from poise.store.files import UNFINISHED, replacing, writing
from poise.store.run import Run, Setup, episode_file
from poise.task import Task, task_data

LOCK = ".lock"
RESERVE = ".reserve"
CELL_BYTES = 25  # the longest float, with its comma
MOST_RESERVED = 16_000_000


def task_name(task: Task) -> str:
    """Return a name for a task's runs that is safe in a path and in a command."""
    source = Path(task.source)
    if source.name == names.TASK and (source.parent / names.SETUP).exists():
        return Run(source.parent).setup.name
    plain = task.source.removeprefix("gym:").removeprefix("the ")
    return re.sub(r"[^\w.-]+", "-", Path(plain).name.removesuffix(".toml")).strip(".-") or "task"


def default_folder(task: Task, *, latest: bool = False) -> Path:
    """Return the first of runs/NAME, runs/NAME-2, ... that is unused, or the latest used one."""
    name = task_name(task)
    taken = folder = Path("runs", name)
    numbers = count(2)
    while folder.exists() and (latest or not _abandoned(folder)):
        taken, folder = folder, Path("runs", f"{name}-{next(numbers)}")
    return taken if latest else folder


def _abandoned(folder: Path) -> bool:
    if (folder / names.TASK).exists() and is_free(folder):
        with suppress(OSError), FileLock(folder / LOCK, timeout=0):
            return True
    return False


def is_free(folder: Path) -> bool:
    """Whether nothing would be lost there: it is empty, or a run that never got anywhere."""
    if not folder.is_dir():
        return not folder.exists()
    found = {path.name for path in folder.iterdir()} - {LOCK, RESERVE, names.SETUP + UNFINISHED}
    if found and (names.SETUP not in found or any((folder / names.EPISODES).glob("*"))):
        return False
    return found <= {names.SETUP, names.TASK, names.TASK + UNFINISHED, names.EPISODES}


class RunWriter:
    """Holds a run directory, in a `with` block, and adds to it. Call `begin` or `resume` first."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._lock = FileLock(self.folder / LOCK, timeout=0)
        self._journal: Journal | None = None
        self._played = 0
        self._new = not self.folder.exists()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        try:
            self._close_journal()
            if self._lock.is_locked:
                self._clear()
        finally:
            self._lock.release(force=True)

    def _clear(self) -> None:
        """Give back reserved space, and leave no trace of a run that was never begun."""
        with suppress(OSError):
            (self.folder / RESERVE).unlink(missing_ok=True)
            if not (self.folder / names.SETUP).exists():
                (self.folder / LOCK).unlink(missing_ok=True)
                if self._new:
                    self.folder.rmdir()

    def _hold(self) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise InputError(
                f"{self.folder}: another process is writing this run. "
                "Wait for it, or choose another directory with --out."
            ) from None
        except OSError as error:
            raise InputError(
                f"{self.folder}: a run cannot be written there ({error.strerror}). "
                "Choose another directory with --out."
            ) from None

    def check_free(self) -> None:
        """Take the directory, unless something in it would be overwritten."""
        if is_free(self.folder) or all((self.folder / n).exists() for n in (LOCK, names.SETUP)):
            self._hold()
        if not is_free(self.folder):
            is_run = (self.folder / names.SETUP).exists()
            raise InputError(
                f"{self.folder}: it {'already holds a run' if is_run else 'exists'}, and is "
                "never overwritten. Choose another directory with --out"
                f"{', or go on learning with --resume' * is_run}."
            )

    def begin(self, task: Task, setup: Setup, logs: Sequence[Episode] = ()) -> None:
        """Begin a new run, with the episodes from logs that it starts from."""
        text, plant_file = self._task_file(task)
        self.check_free()
        versions = {name: version(name) for name in ("poise", "numpy", "numba")}
        facts = {
            "name": task_name(task),
            "begun": datetime.now().astimezone().isoformat(timespec="seconds"),
            "versions": versions | {"python": platform.python_version()},
            "plant_file": plant_file,
            "own_cost": task.cost_function is not None,
        }
        self._task = task
        self._write_setup(setup.model_copy(update=facts))
        self.write(names.TASK, text)
        if logs:
            write_episodes(self.folder / names.LOGS, task, list(filter(len, logs)))

    def resume(self, task: Task, setup: Setup) -> Run:
        """Take up a run, under the same task but for its plant, and return it as it stands."""
        self._hold()
        run = Run(self.folder, task.cost_function)
        self._task, self._played = task, len(run.played)
        if run.played and not episode_file(self.folder, self._played).exists():
            self._played -= 1
            self.keep(run.played[-1])
        text, plant_file = self._task_file(task)
        self._write_setup(setup.model_copy(update={"plant_file": plant_file}))
        self.write(names.TASK, text)
        return run

    def _task_file(self, task: Task) -> tuple[str, str | None]:
        data, plant_file = task_data(task), None
        file, _, name = str(task.plant.get("class")).rpartition(":")
        if file.endswith(".py"):
            plant_file = str(Path(file).resolve())
            try:
                file = Path(os.path.relpath(plant_file, self.folder.resolve())).as_posix()
            except ValueError:  # on another drive
                file = plant_file
            data["plant"]["class"] = f"{file}:{name}"
        try:
            return tomli_w.dumps(data), plant_file
        except TypeError as error:
            raise InputError(
                f"{task.source}: it cannot be stored with the run ({error}). "
                "Use only numbers, text, lists and tables in it."
            ) from None

    def _write_setup(self, setup: Setup) -> None:
        self.write(names.SETUP, _json({"format": names.FORMAT, **setup.model_dump()}))

    def write(self, name: str, text: str) -> None:
        with replacing(self.folder / name) as file:
            file.write(text)

    def note_step(self, frame: Frame) -> None:
        """An observer that keeps each step of the episode that is going, for a live plant."""
        if self._journal is None:
            self._journal = Journal(self.folder / names.JOURNAL, self._task, self._played + 1)
        self._journal(frame)

    def reserve(self) -> None:
        """Set room aside for the next episode, so that none is played that cannot be kept."""
        size = (self._task.episode_steps + 2) * len(columns(self._task)) * CELL_BYTES
        with writing(self.folder):
            (self.folder / names.EPISODES).mkdir(exist_ok=True)
            (self.folder / names.SUMMARY).unlink(missing_ok=True)
            try:
                (self.folder / RESERVE).write_bytes(bytes(min(size, MOST_RESERVED)))
            except OSError as error:
                if error.errno != errno.EFBIG:  # a limit on one file's size: the episode may fit
                    raise

    def keep(self, episode: Episode) -> None:
        """Add a played episode, in the room that was reserved for it."""
        self._close_journal()
        (self.folder / RESERVE).unlink(missing_ok=True)
        number = self._played + 1
        write_episodes(episode_file(self.folder, number), self._task, [episode], number)
        self._played = number
        (self.folder / names.JOURNAL).unlink(missing_ok=True)

    def _close_journal(self) -> None:
        if self._journal:
            self._journal.close()
            self._journal = None

    def reset_progress(self, rows: Sequence[Mapping[str, object]]) -> None:
        self.write(names.PROGRESS, _progress(rows, header=True))

    def add_progress(self, row: Mapping[str, object]) -> None:
        path = self.folder / names.PROGRESS
        with writing(path), path.open("a", encoding="utf-8", newline="") as file:
            file.write(_progress([row], header=not file.tell()))
            file.flush()
            os.fsync(file.fileno())

    def keep_checkpoint(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        with replacing(self.folder / names.CHECKPOINT, binary=True) as file:
            np.savez(file, allow_pickle=False, **arrays)

    def keep_controller(self, controller: Controller) -> None:
        self.write(names.CONTROLLER, controller.to_json())

    def finish(self, controller: Controller, summary: Mapping[str, Any]) -> None:
        """Hand back a controller, with what the command prints as JSON."""
        self.keep_controller(controller)
        self.write(names.SUMMARY, _json(summary))


def _json(data: Mapping[str, Any]) -> str:
    return json.dumps(data, indent=2, default=str) + "\n"


def _progress(rows: Sequence[Mapping[str, object]], *, header: bool) -> str:
    text = io.StringIO()
    table = csv.DictWriter(text, list(names.PROGRESS_COLUMNS), lineterminator="\n")
    if header:
        table.writeheader()
    table.writerows(rows)
    return text.getvalue()
