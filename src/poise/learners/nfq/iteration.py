"""One NFQ iteration: Riedmiller's Figure 1."""

import numpy as np

from poise.arrays import Array
from poise.learners.nfq.batch import Batch
from poise.learners.nfq.settings import NFQSettings
from poise.learners.nfq.values import QFunction, Worth, scaling
from poise.nets import MLP
from poise.task import Ending


def targets_of(q: QFunction, batch: Batch, worth: Worth) -> Array:
    """Equations 1 to 3; the costs are equation 4's. After a time-out or a gap, life goes on."""
    future = q(batch.successors).min(axis=0)
    future[batch.inner > 0] = 0
    future[batch.endings == Ending.GOAL] = worth.goal
    future[batch.endings == Ending.FAILURE] = worth.failure
    future[batch.endings == Ending.TERMINAL] = 0
    targets: Array = batch.costs + worth.discount * future
    return targets.clip(*worth.bounds)


def iterate(
    q: QFunction,
    batch: Batch,
    hints: Array,
    worth: Worth,
    settings: NFQSettings,
    rng: np.random.Generator,
) -> QFunction:
    """Return Q_k+1: generate the pattern set from Q_k, and train a net on it with Rprop."""
    inputs = np.vstack([batch.states, batch.actions])
    centre, scale = scaling(q.law, inputs) if settings.scale_inputs else (q.centre, q.scale)
    inputs = (np.hstack([inputs, hints]) - centre) / scale
    targets = np.append(targets_of(q, batch, worth), np.zeros(hints.shape[1]))
    weights = np.ones(len(targets))  # a hint that is repeated is one pattern with more weight
    weights[len(batch) :] = settings.hints * len(q.law.actions) / max(hints.shape[1], 1)
    low, high = worth.span_of(targets)
    targets = (targets - low) / (high - low)

    net = MLP(q.net.sizes, rng, spread=settings.weight_range)
    if not settings.reinitialise:
        net.weights = q.net.weights
    net.fit(
        inputs.T,
        targets if settings.loss == "squared" else targets.clip(0, 1),
        settings.epochs,
        weights=weights,
        loss=settings.loss,
        error_limit=settings.error_limit,
    )
    # A reading that never moved has taught nothing, so it must not matter once it does.
    still = np.flatnonzero(np.abs(inputs[: len(batch.states)]).max(axis=1) < 1e-5)
    net.layers()[0][0][:, still] = 0
    return QFunction(q.law, net, centre, scale, (low, high))
