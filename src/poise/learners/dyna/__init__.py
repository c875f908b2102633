"""`nfq-dyna`: fitted iteration on artificial transitions from a learned model."""

from poise.learners.dyna.learner import NFQDyna, values

__all__ = ["NFQDyna", "values"]
