"""The learning methods, behind one protocol. Importing this is cheap, as `poise --help` needs."""

import importlib
from typing import TYPE_CHECKING

from poise.errors import InputError, suggest

if TYPE_CHECKING:
    from poise.learners.protocol import Learner

DEFAULT = "nfq-dyna"
LEARNERS = {  # imported on use, so that a run compiles only what it needs
    "nfq-dyna": "dyna:NFQDyna",
    "nfq": "nfq:NFQ",
    "q": "online:QTable",
    "ng-q": "online:NeuralGasQ",
    "gng-q": "online:GrowingGasQ",
    "adhdp": "online:ADHDP",
    "random": "online:RandomAgent",
    "pid": "pid:PID",
}


def learner_class(name: str) -> "type[Learner]":
    if name not in LEARNERS:
        raise InputError(f"There is no learner '{name}'. {suggest(name, LEARNERS)}")
    module, attribute = LEARNERS[name].split(":")
    found: type[Learner] = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
    return found
