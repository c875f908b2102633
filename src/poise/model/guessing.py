"""Guesses what a slow sensor would have read between its updates.

The regression needs a reading in every row. So a model is fitted to the updates alone, its
forecasts fill the rows between them, and that is repeated: stochastic expectation-maximisation.
"""

import numpy as np

from poise.model.data import Data
from poise.model.holds import to_come
from poise.model.observer import Observer
from poise.model.refining import refined
from poise.model.regression import regress

ROUNDS = 2


def with_guesses(data: Data, orders: int, rng: np.random.Generator) -> Data:
    for _ in range(ROUNDS * bool(data.fresh)):
        observer, guesses = Observer(refined(regress(data, orders), data).dynamics, data), {}
        for name, fresh in data.fresh.items():
            unit = data.units[name]
            shown, missed, gain = observer.trace(
                [("shown", name), ("innovation", name), ("gain", name, 0)]
            )
            noise = np.median(np.abs(missed[fresh])) / 0.6745 / np.sqrt(2) if fresh.any() else 0
            guess = (
                shown + to_come(gain * missed, fresh, data.age) + rng.normal(0, noise, len(data))
            )
            guesses[name] = unit.outward(guess)
        data = Data(data.task, data.episodes, data.units, guesses)
    return data
