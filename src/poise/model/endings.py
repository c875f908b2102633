"""Where a plant ends episodes of its own accord, as a Gymnasium environment does.

The same net foresees its contacts: whether each is about to be at the higher of its two values.
"""

from dataclasses import dataclass

import numpy as np

from poise.arrays import Array, Mask
from poise.model.data import Data, Variable
from poise.nets import MLP, Adam

IMPACT = 8  # steps
PATTERNS = 200_000  # that the net sees at each rate
SCATTER = 0.2  # of each reading's span


@dataclass(frozen=True)
class Endings:
    """Up to three kinds of ending: cheaper than any other step, like the others, and dearer."""

    net: MLP
    centre: Array
    scale: Array
    costs: Array  # of the last step, for each kind
    inputs: list[str]  # the readings after a step, and perhaps its commands
    contacts: list[str]  # the net's outputs after those for the endings

    def chances(self, readings: Array) -> Array:
        """Return how likely each kind of ending is at these readings."""
        x = np.asarray((readings - self.centre) / self.scale, np.float32)
        return self.net.forward(x)[: len(self.costs)]


def fit_endings(data: Data, ended: Mask, costs: Array, rng: np.random.Generator) -> Endings:
    """Fit a classifier to the readings after each step."""
    others = costs if ended.all() else costs[~ended]
    kind = np.sign(costs - costs.clip(others.min(), others.max()))
    labels = np.array([ended & (kind == value) for value in np.unique(kind[ended])])
    last = np.array([costs[label].mean() for label in labels])
    signals, hidden, patterns = data.readings, [24], PATTERNS
    if data.contacts:  # a plant that lies still shows nothing of the commands that push it
        signals = np.hstack([signals, np.roll(data.commands, 1, axis=0)])
        labels, hidden, patterns = _from_impact(labels, data), [24, 24], 4 * PATTERNS
    steps, ends = np.flatnonzero(data.age > 0), np.flatnonzero(labels.any(axis=0))
    centre = signals[steps].mean(axis=0).astype(np.float32)[:, None]
    scale = signals[steps].std(axis=0).astype(np.float32)[:, None] + 1e-12
    # Endings are rare, so they are repeated until they make up a tenth of the patterns.
    chosen = np.r_[np.arange(len(steps)), rng.choice(ends, len(steps) // 10)]
    net = MLP((len(centre), *hidden, len(labels) + len(data.contacts)), seed=rng, spread=None)
    # Few endings leave the boundary free to pass close to where episodes start, and there the
    # controller would give up. So readings around the starts count as no ending.
    firsts = rng.choice(np.flatnonzero(data.age == 0), 20 + len(steps) // 5)
    rows = np.r_[steps[chosen], firsts]
    x = signals[rows].T
    x[:, len(chosen) :] += (
        SCATTER * np.ptp(signals, axis=0)[:, None] * rng.normal(size=(len(x), len(firsts)))
    )
    coming = (data.column(Variable("value", name, -1)) for name in data.contacts)
    closed = [(values > values.min())[rows] for values in coming]
    y = np.vstack(
        [np.pad(labels[:, chosen], [(0, 0), (0, len(firsts))]), *closed], dtype=np.float32
    )
    adam, x = Adam(net, decay=0.01), (x - centre) / scale
    for adam.rate in (2e-2, 5e-3):
        adam.train(x, y, rng, epochs=1 + patterns // len(rows), batch=128, loss="cross-entropy")
    if data.contacts:  # these endings are a matter of chance, which the repeats have overstated
        net.layers()[-1][1][: len(labels)] -= np.log1p(len(steps) / 10 / len(ends))
    return Endings(net, centre, scale, last, list(data.units)[: len(x)], data.contacts)


def _from_impact(labels: Mask, data: Data) -> Mask:
    """An ending soon after a contact counts from that step on: the model cannot follow impacts."""
    flips = np.any([data.changes[name] != 0 for name in data.contacts], axis=0)[data.age > 0]
    labels, ages = labels.copy(), data.age[data.age > 0]
    for kind, end in np.argwhere(labels):
        first = end - min(IMPACT, ages[end] - 1)
        if flips[first : end + 1].any():
            labels[kind, first + flips[first : end + 1].argmax() : end] = True
    return labels
