"""The net and its losses in plain float64 NumPy, with one column per pattern."""

import numpy as np
from scipy.special import expit, log_softmax


def sums(net, x, weights=None):
    """Return each layer's inputs, and the last layer's weighted sums."""
    rest = (net.weights if weights is None else weights).astype(float)
    inputs, z = [], None
    for units in net.sizes[1:]:
        inputs.append(x.astype(float) if z is None else np.tanh(z))
        matrix, bias, rest = np.split(rest, np.cumsum([units * len(inputs[-1]), units]))
        z = matrix.reshape(units, -1) @ inputs[-1] + bias[:, None]
    return inputs, z


def forward(net, x, weights=None):
    z = sums(net, x, weights)[1]
    return expit(z) if net.output == "sigmoid" else z


def backward(net, x, slope):
    """Return the derivatives of sum(slope * outputs) by x and by the weights."""
    inputs, z = sums(net, x)
    error = slope * (expit(z) * expit(-z) if net.output == "sigmoid" else 1.0)
    parts = []
    for depth, (matrix, _) in reversed(list(enumerate(net.layers()))):
        parts[:0] = (error @ inputs[depth].T).ravel(), error.sum(axis=1)
        error = matrix.T @ error * (1 - inputs[depth] ** 2 if depth else 1)
    return error, np.concatenate(parts)


def losses(net, x, y, loss, weights=None):
    """Return each pattern's loss, summed over the outputs."""
    z = sums(net, x, weights)[1]
    if loss == "softmax":
        return -(y * log_softmax(z, axis=0)).sum(axis=0)
    if loss == "cross-entropy":
        return (np.logaddexp(0, z) - y * z).sum(axis=0)
    return ((forward(net, x, weights) - y) ** 2).sum(axis=0)


def differences(function, point, step=1e-5):
    """Return a function's gradient by central differences."""
    nudges = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(function(point + nudge) - function(point - nudge)) / (2 * step) for nudge in nudges]
    return np.reshape(slopes, point.shape)


def columns(seed, rows, n):
    return np.random.default_rng(seed).standard_normal((rows, n), np.float32)
