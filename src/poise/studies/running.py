"""Runs one cell, on one core, and keeps only its scores."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any

import numba
from threadpoolctl import threadpool_limits

from poise.control.controller import Controller
from poise.control.episode import Episode
from poise.control.loop import Policy, run_test
from poise.control.scores import Score, score
from poise.errors import PoiseError
from poise.learners import learner_class
from poise.learners.protocol import Learner, Snapshot
from poise.learners.training import Training
from poise.plants.python import raised
from poise.studies.parcel import unpacked
from poise.studies.plan import Cell, open_simulator
from poise.task import Config

Record = dict[str, Any]
FRESH_SEED = 1000  # of the last test's starts; learning and `test_every` use seeds from 2**20 up

_one_at_a_time = Lock()


@dataclass(frozen=True)
class Outcome:
    """What became of a cell: its scores, or an error."""

    key: str
    row: Record = field(default_factory=dict)
    episodes: list[Record] = field(default_factory=list)
    cpu_seconds: float = 0.0
    error: str | None = None


def run_cell(cell: Cell, *, remote: bool = False) -> Outcome:
    """Run a cell. A `remote` worker takes the plant's code from the cell, and not from a disk."""
    try:
        # Threads would gain nothing, and would share whatever global state a plant has.
        with _one_at_a_time, _one_core(), redirect_stdout(sys.stderr):
            began = time.process_time()
            if remote:
                with unpacked(cell.task, cell.parcel) as task:
                    row, episodes = _measure(replace(cell, task=task))
            else:
                row, episodes = _measure(cell)
            return Outcome(cell.key, row, episodes, time.process_time() - began)
    except PoiseError as error:
        return Outcome(cell.key, error=str(error))
    except Exception as error:
        return Outcome(cell.key, error=f"The run {raised(error)}.")


@contextmanager
def _one_core() -> Iterator[None]:
    threads = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        numba.set_num_threads(threads)


def _measure(cell: Cell) -> tuple[Record, list[Record]]:
    task, terms = cell.task, cell.terms
    learner = learner_class(cell.method)(
        task, cell.seed, terms.episodes, tested=terms.test_every > 0
    )
    with closing(open_simulator(task)) as plant:
        training = Training(learner, plant, terms.test_every or None)
        learning = list(_play(training, "learning"))
        choice = training.choose()
        frozen = Frozen(choice.controller, learner, training.played + terms.frozen)
        replay = list(_play(Training(frozen, plant, played=training.played), "frozen"))
        test_steps = training.test_steps + sum(record["steps"] for record in replay)
        if terms.test_starts:
            steps = 2 * task.episode_steps
            tests = run_test(
                task,
                plant,
                choice.controller,
                starts=terms.test_starts,
                steps=steps,
                seed=FRESH_SEED,
            )
            test_steps += sum(map(len, tests))
            scores = _scores(score(task, tests, steps), tests)
        else:
            scores = (learning + replay)[-1]
    row = {
        "episodes": training.played,
        "plant_steps": sum(record["steps"] for record in learning),
        "test_steps": test_steps,
        "limit_hits": sum(record["limit_hits"] for record in learning),
        "chosen_episode": choice.episode,
    }
    row |= {name: scores[name] for name in cell.scores if name in scores and name not in row}
    if training.best and (best := training.best[0]).successes is not None:
        row["solved"] = int(best.successes == best.starts)
        row["best_success_rate"] = best.successes / best.starts
        row["best_seconds_outside"] = best.seconds_outside
    return row, learning + replay


def _play(training: Training, phase: str) -> Iterator[Record]:
    task = training.learner.task
    while not training.over:
        test = training.step()
        played = training.episodes[-1:]
        result = score(task, played, task.episode_steps, learning=True)
        record = {"episode": training.played, "phase": phase, **_scores(result, played)}
        record["steps"] = len(played[0])
        tested = _scores(test, ()) if test else {}
        yield record | {f"test_{name}": value for name, value in tested.items()}


def _scores(result: Score, episodes: Sequence[Episode]) -> Record:
    scores = {
        "steps": sum(map(len, episodes)) / len(episodes) if episodes else None,
        "limit_hits": result.limit_hits,
        "success_rate": None if result.successes is None else result.successes / result.starts,
        "seconds_outside": result.seconds_outside,
        "mean_reward": result.mean_reward,
        "mean_return": result.mean_return,
        "mean_cost": result.mean_cost,
    }
    return {name: value for name, value in scores.items() if value is not None}


class Frozen(Learner):
    """Plays on with the controller that a learner handed back, under the task's schedule."""

    name = "frozen"
    Settings = Config

    def __init__(self, controller: Controller, learner: Learner, until: int) -> None:
        super().__init__(learner.task, learner.seed, until)
        self._controller = controller

    def policy(self, played: int) -> Policy:
        return self._controller

    def learn(self, episodes: Sequence[Episode]) -> None:
        """It learns no more."""

    def controller(self) -> Controller:
        return self._controller

    def snapshot(self) -> Snapshot:
        return {}

    def restore(self, snapshot: Snapshot) -> None:
        """It has nothing to restore."""
