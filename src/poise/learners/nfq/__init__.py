"""Neural fitted Q iteration, as in Riedmiller's "10 Steps and Some Tricks"."""

from poise.learners.nfq.learner import NFQ

__all__ = ["NFQ"]
