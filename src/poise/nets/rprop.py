"""Full-batch Rprop (Riedmiller and Braun, 1993), with the same result on any number of threads.

The patterns are cut into chunks that depend only on their number. Threads claim chunks as they
become free, and the chunks' gradients are then added in a fixed order.
"""

import numpy as np
from numpy.typing import NDArray

from poise.nets.passes import NO_SLOPES, Floats, Integers, Layout, Net, Patterns, backward
from poise.nets.target import BLOCK, kernel
from poise.nets.threads import team, thread_count
from poise.nets.vector import claim

# Rprop's standard parameters.
_GROW, _SHRINK = np.float32(1.2), np.float32(0.5)
_LEAST_STEP, _MOST_STEP = np.float32(1e-6), np.float32(50.0)

_MOST_CHUNKS = 128
_LEAST_BLOCKS = 2  # in a chunk
_THREAD_WORK = 1_000_000  # patterns times weights that repay waking a thread in each epoch
_BURST_WORK = 20_000_000  # patterns times weights between two returns to Python


@kernel
def _update(
    weights: Floats,
    gradients: Floats,
    losses: NDArray[np.float64],
    steps: Floats,
    signs: Floats,
    enough: float,
) -> bool:
    """Move each weight by its own step, which grows while its gradient keeps its sign.

    Return False instead if the loss is low enough.
    """
    if losses.sum() <= enough:
        return False
    total = gradients[0]
    for chunk in range(1, len(gradients)):
        for index in range(len(total)):
            total[index] += gradients[chunk, index]
    for index in range(len(total)):
        sign = np.float32(total[index] > 0) - np.float32(total[index] < 0)
        turn, step = sign * signs[index], steps[index]
        grown, shrunk = min(step * _GROW, _MOST_STEP), max(step * _SHRINK, _LEAST_STEP)
        steps[index] = grown if turn > 0 else shrunk if turn < 0 else step
        signs[index] = np.float32(0.0) if turn < 0 else sign
        weights[index] -= signs[index] * steps[index]
    return True


@kernel
def _epochs(
    net: Net,
    loss: int,
    data: Patterns,
    slopes: Floats,
    chunk: int,
    counter: Integers,
    gradients: Floats,
    losses: NDArray[np.float64],
    steps: Floats,
    signs: Floats,
    enough: float,
    updates: int,
    work: Floats,
) -> None:
    """Find the gradient of each unclaimed chunk. A lone thread may go on for `updates` epochs."""
    weights, n = net[2], data[0].shape[1]
    while True:
        index = claim(counter)
        if index < len(losses):
            first, last = index * chunk, min((index + 1) * chunk, n)
            part = gradients[index]
            for weight in range(len(part)):
                part[weight] = 0.0
            losses[index] = backward(net, loss, data, first, last, work, part, slopes)
        elif updates and _update(weights, gradients, losses, steps, signs, enough):
            updates, counter[0] = updates - 1, 0
        else:
            return


def rprop(
    shape: Layout,
    net: Net,
    loss: int,
    data: Patterns,
    *,
    epochs: int,
    first_step: float,
    enough: float,
) -> float:
    """Train the weights in place until the summed loss is `enough`, and return that sum."""
    weights, n = net[2], data[0].shape[1]
    chunk = BLOCK * max(_LEAST_BLOCKS, -(-n // (BLOCK * _MOST_CHUNKS)))
    losses = np.zeros(-(-n // chunk))
    gradients = np.zeros((len(losses), len(weights)), np.float32)
    steps, signs = np.full_like(weights, first_step), np.zeros_like(weights)
    counter = np.zeros(1, np.int64)
    threads = min(thread_count(n * len(weights), _THREAD_WORK), len(losses))
    state = chunk, counter, gradients, losses, steps, signs, enough
    # Short epochs run in bursts, which spares them Python's overhead and still lets Ctrl-C in.
    burst = _BURST_WORK // (n * len(weights)) if threads == 1 else 0

    def job(member: int) -> None:
        _epochs(net, loss, data, NO_SLOPES, *state, updates, shape.workspace())

    with team(job, threads) as sweep:
        while True:
            updates, counter[0] = min(burst, epochs), 0
            sweep()
            epochs -= updates
            if not epochs or not _update(weights, gradients, losses, steps, signs, enough):
                return float(losses.sum())
            epochs -= 1
