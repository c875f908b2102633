"""The controllers learned so far: which to hand back, whether to go on, and what to say."""

from collections.abc import Sequence
from dataclasses import dataclass

from poise.control.controller import Controller
from poise.learners.dyna.trials import Trial, Trials
from poise.learners.model import Model
from poise.learners.protocol import Choice

KEPT = 8
GOOD_SHARE = 0.9  # of the starts in the model
FAIR_SHARE = 0.6  # enough if the plant agrees, since the model is on the harsh side
PROGRESS = 0.003  # a smaller fall in the loss is not worth more plant time
DOUBT = 0.06  # added to the loss of a controller that did badly on the plant
POOR_MODEL = 0.5  # of the naive forecast's error


@dataclass
class Candidate:
    controller: Controller
    episode: int  # it was learned from this many episodes
    trial: Trial  # in the model of its time
    progress: float  # how far its loss fell below that of the candidate before, in that model
    proved: bool | None = None  # by its episode on the plant; None if it has had none

    @property
    def promising(self) -> bool:
        result = self.trial.score
        reached = result.starts if result.successes is None else result.successes
        return reached - result.limit_hits >= FAIR_SHARE * result.starts

    @property
    def hopeless(self) -> bool:
        return self.trial.score.limit_hits > FAIR_SHARE * self.trial.score.starts


def settled(candidates: Sequence[Candidate]) -> bool:
    """Whether three controllers in a row did well on the plant, and learning no longer gains."""
    recent = candidates[-4:]
    return (
        len(recent) == 4
        and all(candidate.proved for candidate in recent[:-1])
        and recent[-1].trial.score.successes != 0
        and sum(candidate.progress for candidate in recent[1:]) < PROGRESS
    )


def stuck(candidates: Sequence[Candidate]) -> bool:
    """Whether three controllers in a row got no nearer to the goal, so that new data are needed."""
    recent = candidates[-3:]
    return (
        len(recent) == 3
        and all(candidate.proved is False for candidate in recent[:-1])
        and not any(candidate.trial.score.successes != 0 for candidate in recent)
        and sum(candidate.progress for candidate in recent) < PROGRESS
    )


def choose(candidates: Sequence[Candidate], trials: Trials, curious: bool) -> Choice:
    """Try each candidate in the final model, and weigh that with how it did on the plant."""
    results = [trials.run(candidate.controller, 300) for candidate in candidates]
    newest = candidates[-1].episode

    def loss(index: int) -> float:
        candidate = candidates[index]
        older = PROGRESS / 3 * (newest - candidate.episode)  # it has learned from less
        # One that has not been on the plant is judged by its last forebear that has.
        known = [c.proved for c in candidates[: index + 1] if c.proved is not None]
        # The model of its own time is a second opinion.
        both = (2 * results[index].loss + candidate.trial.loss) / 3
        return both + DOUBT * (known[-1:] == [False]) + older

    index = min(reversed(range(len(candidates))), key=loss)
    controller = trials.trimmed(candidates[index].controller)
    trial = trials.run(controller, 300) if controller.law.trims else results[index]
    best = Candidate(controller, candidates[index].episode, trial, 0)
    result, played = best.trial.score, [c.proved for c in candidates if c.proved is not None]
    reason = f"Of the last {len(candidates)} controllers it did best in the learned model"
    if result.successes is not None:
        reason += f", with {result.successes} successes in {result.starts} starts"
    elif result.mean_return is not None:
        reason += f", with a mean return of {result.mean_return:.4g}"
    reason += "."
    if played:
        reason += f" On the plant, {sum(played[-3:])} of the last {len(played[-3:])} went well."
    trouble = _trouble(best, trials.model, played, curious)
    if trouble:
        return Choice(
            best.controller,
            best.episode,
            f"No good controller was found. {trouble} {reason}",
            False,
        )
    known = bool(played) and result.successes is not None
    return Choice(best.controller, best.episode, reason, True if known else None)


def _trouble(best: Candidate, model: Model, played: list[bool], curious: bool) -> str | None:
    """Return the likely reason why the best candidate is not good, if it is not."""
    result = best.trial.score
    if curious:
        return (
            "Every step so far had the same reward. Give it more episodes, or a reward that guides."
        )
    sure = (result.successes or result.starts) - result.limit_hits >= GOOD_SHARE * result.starts
    if played[-3:] == [True] * 3:  # the plant has the last word
        return None
    # With no goal set, a dear episode may only have had a harder start than the model has seen.
    if sure and result.successes is None and len(played) < 3:
        return None
    if best.promising and sum(played[-3:]) >= min(len(played), 1 if sure else 2):
        return None
    if model.error > POOR_MODEL:
        return (
            f"The plant is hard to foresee: the model's forecasts keep {model.error:.0%} of the "
            'error of "nothing changes". Look for a missing or noisy sensor, a command that has '
            "no effect, or an interval that is too short or too long."
        )
    if best.promising:
        return "It works in the model but not yet on the plant. More episodes should close the gap."
    if result.limit_hits > (1 - GOOD_SHARE) * result.starts:
        return (
            "Even in the model it crosses a limit. Some starts may be beyond saving: look at the "
            "limits and the actuators' reach, or give it more data."
        )
    return (
        "Even in the model it does not reach and hold the goal. Give it more data. If they "
        "do not help, the target may be beyond the actuators' reach, the tolerance too narrow for "
        "the noise or the levels, or the episodes too short."
    )
