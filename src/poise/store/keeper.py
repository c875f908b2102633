"""Keeps a run directory in step with training, so that training can go on from it."""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poise.control.controller import Controller
from poise.control.episode import Episode
from poise.control.scores import Score, score
from poise.learners.protocol import Choice
from poise.learners.training import Training, stamp, tested_choice
from poise.plants.effects import rewind
from poise.store.files import reading, undisturbed
from poise.store.run import CHECKPOINT, RELEARN, Run
from poise.store.writer import RunWriter
from poise.task import Ending

INTERIM = "The run has not finished. This is its latest controller, not a chosen one."
INTERIM_SECONDS = 5.0  # between two of them
LEARNER = "learner."  # begins the checkpoint's keys for the learner's snapshot

Row = dict[str, Any]


class Keeper:
    """After each episode it writes the episode, then its row of progress, then the checkpoint.

    A crash between two of these is mended by learning from that episode again.
    """

    def __init__(self, training: Training, writer: RunWriter) -> None:
        self.training, self._writer = training, writer
        self.plant_steps = self.limit_hits = 0
        self.kept = 0  # episodes on the disk
        self._last: Episode | None = None
        self._saved: Mapping[str, NDArray[Any]] | None = None
        self._interim_due = 0.0
        training.keep = self._keep
        if training.plant.live:
            training.observers = [*training.observers, writer.note_step]

    def _keep(self, episode: Episode) -> None:
        with undisturbed():
            self._writer.keep(episode)
            self.kept, self._last = self.kept + 1, episode

    def begin(self) -> None:
        """Learn from the logs, if there are any."""
        if self.training.episodes:
            self.training.learn()
            self._save()

    def resume(self, run: Run) -> Iterator[Row]:
        """Go on from the checkpoint. Yield the rows of the episodes that came after it."""
        training, saved = self.training, run.checkpoint()
        self.kept = len(run.played)
        training.episodes = list(run.logged)
        if run.has_controller and run.controller.origin.verdict != INTERIM:
            self._interim_due = np.inf
        if saved is None:
            self._writer.reset_progress([])
            self.begin()
        else:
            with reading(run.folder / CHECKPOINT, RELEARN):
                self._restore(saved)
                played = [run.played[index] for index in range(int(saved["played"]))]
            rows = []
            for episode in played:
                training.add(episode)
                self._count(episode)
                if training.played > len(run.progress_array):
                    rows.append(self._row(episode, None))
            table = run.progress.head(len(played)).astype(object)
            stored: list[Any] = table.where(table.notna(), "").to_dict("records")
            self._writer.reset_progress(stored + rows)
        for episode in run.played[training.played :]:
            training.learner.policy(training.played)  # as it was asked before that episode
            training.add(episode)
            yield self._digest(episode)
        rewind(training.plant, self.plant_steps)

    def step(self) -> Row:
        """Play an episode and learn from it. Return its row of progress."""
        self._writer.reserve()
        self.training.play()
        assert self._last is not None
        return self._digest(self._last)

    def _digest(self, episode: Episode) -> Row:
        self._count(episode)
        row = self._row(episode, self.training.digest())
        self._writer.add_progress(row)
        self._save()
        return row

    def _count(self, episode: Episode) -> None:
        self.plant_steps += len(episode)
        self.limit_hits += episode.ending == Ending.FAILURE

    def _row(self, episode: Episode, test: Score | None) -> Row:
        training, task = self.training, self.training.learner.task
        steps = task.episode_steps if episode.ending == Ending.FAILURE else len(episode)
        result = score(task, [episode], steps, learning=True)
        row: Row = {
            "episode": training.played,
            "steps": len(episode),
            "ending": episode.ending.name.lower(),
            "cost": result.mean_cost,
            "seconds_outside": result.seconds_outside,
            "plant_steps": self.plant_steps,
            "plant_seconds": self.plant_steps * task.interval,
            "limit_hits": self.limit_hits,
            "learn_seconds": round(training.learn_seconds, 3),
            "test_successes": test and test.successes,
            "test_limit_hits": test and test.limit_hits,
            "test_seconds_outside": test and test.seconds_outside,
            "test_cost": test and test.mean_cost,
            "remarks": " ".join(" ".join(training.learner.remarks()).split()),
        }
        return {key: float(f"{x:.10g}") if isinstance(x, float) else x for key, x in row.items()}

    def _save(self) -> None:
        training, learner = self.training, self.training.learner
        saved = {LEARNER + key: np.array(value) for key, value in learner.snapshot().items()}
        for key in ("played", "test_steps", "learn_seconds"):
            saved[key] = np.array(getattr(training, key))
        saved["pieces"] = np.array(len(training.episodes))
        if training.best:
            result, choice = training.best
            saved["best_score"] = np.array(json.dumps(asdict(result)))
            saved["best_episode"] = np.array(choice.episode)
            saved["best_controller"] = np.array(choice.controller.to_json().encode())
        self._writer.keep_checkpoint(saved)
        self._saved = saved
        if training.best:
            if training.best[1].episode == training.played:
                self._hand_over(training.best[1])
        elif time.monotonic() >= self._interim_due:
            self._hand_over(Choice(learner.controller(), training.played, INTERIM, good=False))
            self._interim_due = time.monotonic() + INTERIM_SECONDS

    def _hand_over(self, choice: Choice) -> None:
        if self.training.episodes:
            stamped = stamp(choice, self.training.learner, self.training.episodes)
            self._writer.keep_controller(stamped.controller)

    def _restore(self, saved: Mapping[str, NDArray[Any]]) -> None:
        training = self.training
        training.learner.restore(learner_snapshot(saved))
        training.test_steps = int(saved["test_steps"])
        training.learn_seconds = float(saved["learn_seconds"])
        if "best_score" in saved:
            result = Score(**json.loads(saved["best_score"].item()))
            controller = Controller.from_json(saved["best_controller"].item(), CHECKPOINT)
            training.best = result, tested_choice(controller, int(saved["best_episode"]), result)
        self._saved = saved

    def salvage(self) -> Choice | None:
        """Hand back the best controller as of the checkpoint: learning may have been cut off."""
        if self._saved is None:
            return None
        training, learner = self.training, self.training.learner
        budget = None if learner.may_stop else learner.budget
        training.learner = type(learner)(learner.task, learner.seed, budget, tested=learner.tested)
        self._restore(self._saved)
        del training.episodes[int(self._saved["pieces"]) :]
        if not training.episodes:
            return None
        choice = training.choose()
        self._writer.keep_controller(choice.controller)
        return choice


def learner_snapshot(checkpoint: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Return the learner's own part of a checkpoint."""
    own = (key for key in checkpoint if key.startswith(LEARNER))
    return {key.removeprefix(LEARNER): checkpoint[key] for key in own}
