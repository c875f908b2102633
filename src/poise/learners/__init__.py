"""The learning methods, behind one protocol."""

import importlib

from poise.errors import InputError, suggest
from poise.learners.names import DEFAULT, LEARNERS
from poise.learners.protocol import Choice, Learner


def learner_class(name: str) -> type[Learner]:
    if name not in LEARNERS:
        raise InputError(f"There is no learner '{name}'. {suggest(name, LEARNERS)}")
    module, attribute = LEARNERS[name].split(":")
    found: type[Learner] = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
    return found


__all__ = ["DEFAULT", "LEARNERS", "Choice", "Learner", "learner_class"]
