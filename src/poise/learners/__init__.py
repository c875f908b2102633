"""The learning methods, behind one protocol. Importing this is cheap, as `poise --help` needs."""

import importlib
from typing import TYPE_CHECKING, Any

from poise.errors import InputError, suggest
from poise.learners.names import DEFAULT, LEARNERS

if TYPE_CHECKING:
    from poise.learners.protocol import Choice, Learner
else:

    def __getattr__(name: str) -> Any:
        if name in ("Choice", "Learner"):
            return getattr(importlib.import_module(f"{__name__}.protocol"), name)
        raise AttributeError(name)


def learner_class(name: str) -> "type[Learner]":
    if name not in LEARNERS:
        raise InputError(f"There is no learner '{name}'. {suggest(name, LEARNERS)}")
    module, attribute = LEARNERS[name].split(":")
    found: type[Learner] = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
    return found


__all__ = ["DEFAULT", "LEARNERS", "Choice", "Learner", "learner_class"]
