"""Reading a run directory: finished, interrupted or still going."""

import csv
import json
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, PositiveInt

from poise.control.clocks import split_at_gaps
from poise.control.controller import Controller
from poise.control.episode import Episode
from poise.errors import InputError, check_format
from poise.store.episodes import read_episodes, read_journal, recast
from poise.store.files import reading
from poise.task import Config, Task, validate
from poise.task.files import read_toml, stored_task
from poise.task.schema import CostFunction

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
SETUP = "run.json"
TASK = "task.toml"
LOGS = "logs.csv"
EPISODES = "episodes"
JOURNAL = "episodes/current.csv"
PROGRESS = "progress.csv"
CHECKPOINT = "checkpoint.npz"
CONTROLLER = "controller.json"
SUMMARY = "summary.json"
RELEARN = "Delete it: resuming then learns again from the episodes."
PROGRESS_COLUMNS: dict[str, type] = {
    "episode": int,
    "steps": int,
    "ending": object,
    "cost": float,
    "seconds_outside": float,
    "plant_steps": int,
    "plant_seconds": float,
    "limit_hits": int,
    "learn_seconds": float,
    "test_successes": float,
    "test_limit_hits": float,
    "test_seconds_outside": float,
    "test_cost": float,
    "remarks": object,
}


class Setup(Config):
    """How a run was begun."""

    command: Literal["learn", "fit"]
    learner: str
    seed: NonNegativeInt
    episodes: PositiveInt | None = None  # the budget, if the user gave one
    test_every: PositiveInt | None = None
    overrides: dict[str, Any] = Field(default_factory=dict)  # already laid over the stored task
    logs: tuple[str, ...] = ()  # where the logged episodes came from
    own_plant: bool = False  # a Python object, which is not stored
    # The rest is filled in by the writer.
    name: str = ""  # of the task
    begun: str = ""
    versions: dict[str, str] = Field(default_factory=dict)
    plant_file: str | None = None  # where it was; the task names it relative to the run
    own_cost: bool = False  # a Python function, which is not stored


def episode_file(folder: Path, number: int) -> Path:
    return folder / EPISODES / f"{number:05}.csv"


class Run:
    """A run directory. Each part is read when it is first used; open it again to see later ones.

    If the run was learned with a cost function, pass that as `cost` to have it in `task`.
    """

    def __init__(self, folder: str | PathLike[str], cost: CostFunction | None = None) -> None:
        self.folder = Path(folder)
        self._cost = cost
        path = self.folder / SETUP
        if not path.is_file():
            cause = f"it has no {SETUP}" if self.folder.exists() else "it does not exist"
            raise InputError(
                f"{folder}: this is not a run, since {cause}. "
                "Give the directory that `poise learn` or `poise fit` wrote."
            )
        with reading(path):
            data = dict(json.loads(path.read_bytes()))
            check_format(data.pop("format"), FORMAT, path)
            self.setup = validate(Setup, data, str(path))

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @cached_property
    def task(self) -> Task:
        """The task as it was used, with the plant's file wherever that now is."""
        path = self.folder / TASK
        data = read_toml(path)
        if self.setup.plant_file:
            with reading(path):
                file, _, name = str(data["plant"]["class"]).rpartition(":")
            along = (self.folder / file).resolve()
            places = [along, Path(self.setup.plant_file), self.folder.resolve() / along.name]
            data["plant"]["class"] = f"{next(filter(Path.is_file, places), along)}:{name}"
        data["source"] = str(path)
        if self.setup.own_cost and not self._cost:
            return stored_task(data, str(path))
        return validate(Task, data | {"cost_function": self._cost}, str(path))

    @cached_property
    def logged(self) -> list[Episode]:
        """The episodes that came from logs."""
        path = self.folder / LOGS
        return read_episodes(path, self.task) if path.exists() else []

    @cached_property
    def played(self) -> list[Episode]:
        """The episodes on the plant. On a live one, the last may be cut short or still going."""
        expected = len(self.progress_array)
        going = read_journal(self.folder / JOURNAL, self.task)  # first, as it may soon be finished
        stems = (path.stem for path in (self.folder / EPISODES).glob("*.csv"))
        count = max([expected, *map(int, filter(str.isdecimal, stems))])
        files = {number: episode_file(self.folder, number) for number in range(1, count + 1)}
        finished = [read_episodes(path, self.task, number)[0] for number, path in files.items()]
        return finished + [episode for number, episode in going.items() if number > count]

    @property
    def episodes(self) -> list[Episode]:
        """All that the run learned from: the logged episodes, then the played ones."""
        return self.logged + self.played

    def episodes_for(self, task: Task) -> list[Episode]:
        """Return the episodes, cut at gaps, under a task whose signals are found by name."""
        pieces = [p for whole in self.episodes for p in split_at_gaps(whole, self.task.interval)]
        return recast(pieces, self.task, task, str(self.folder))

    @cached_property
    def progress(self) -> "pd.DataFrame":
        """One row for each played episode that has been learned from."""
        import pandas as pd

        return pd.DataFrame(self.progress_array)

    @cached_property
    def progress_array(self) -> NDArray[Any]:
        """The same as a structured array, which spares a command the import of pandas."""
        path, kinds = self.folder / PROGRESS, list(PROGRESS_COLUMNS.items())
        with reading(path, "Delete it: resuming then rebuilds it from the episodes."):
            whole = path.read_bytes().rpartition(b"\n")[0] if path.exists() else b""
            rows = [
                tuple(
                    float(row[key] or "nan") if kind is float else row[key] for key, kind in kinds
                )
                for row in csv.DictReader(whole.decode("utf-8-sig").splitlines())
            ]
            return np.array(rows, kinds)

    @property
    def has_controller(self) -> bool:
        return (self.folder / CONTROLLER).exists()

    @cached_property
    def controller(self) -> Controller:
        """The controller that was handed back. Its `origin` says how far to rely on it."""
        if not self.has_controller:
            raise InputError(
                f"{self.folder}: it has no {CONTROLLER}. If learning was cut short, go on with: "
                f"poise learn {self.folder} --resume"
            )
        return load(self.folder / CONTROLLER)

    @cached_property
    def summary(self) -> dict[str, Any] | None:
        """What the command printed with `--json`; None until the run has finished."""
        path = self.folder / SUMMARY
        with reading(path, "Delete it: nothing else depends on it."):
            return dict(json.loads(path.read_bytes())) if path.exists() else None

    def checkpoint(self) -> dict[str, NDArray[Any]] | None:
        """Return the state of training. The learner's snapshot has the keys `learner.NAME`."""
        path = self.folder / CHECKPOINT
        if not path.exists():
            return None
        with (
            reading(path, RELEARN),
            path.open("rb") as file,
        ):
            return dict(np.lib.npyio.NpzFile(file, allow_pickle=False))


def load(path: str | PathLike[str]) -> Controller:
    """Return the controller that a run handed back, from its directory or its controller.json."""
    path = Path(path)
    if not path.is_file():
        return Run(path).controller
    with reading(path):
        return Controller.from_json(path.read_bytes(), str(path))
