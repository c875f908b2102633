"""The kernels against float64 and finite differences. test_targets.py reruns this file."""

import numpy as np
import pytest
from nets import reference
from nets.reference import columns
from numpy.polynomial.polynomial import polyval
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from poise.nets import MLP, activation, checks, passes


@pytest.mark.parametrize("seed", range(40))
def test_any_shape_agrees_with_float64(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, rng.choice([6, 14, 70]), rng.integers(2, 6))
    net = MLP(sizes, rng, ("sigmoid", "linear")[seed % 2], spread=1.5 / np.sqrt(sizes.max()))
    n = rng.choice([1, 3, 16, 33, 127, 256, 257, 700])
    x, slope = columns(rng, sizes[0], n), columns(rng, sizes[-1], n)
    net.layout.workspace()[:] = np.nan  # nothing may depend on what an earlier call left
    assert_allclose(net.forward(x), reference.forward(net, x), atol=1e-5, equal_nan=False)

    net.layout.workspace()[:] = np.nan
    gradient = np.ones_like(net.weights)
    by_inputs, by_weights = reference.backward(net, x, slope)
    slopes = net.backward(x, slope, gradient)
    assert_allclose(slopes, by_inputs, atol=2e-5)
    assert_allclose(gradient, 1 + by_weights, atol=2e-5 * np.sqrt(n), rtol=1e-5)
    assert_array_equal(net.backward(x, slope), slopes)


def test_passes_stay_inside_their_arrays():
    for sizes in [(1, 1), (9, 1), (3, 7, 5), (6, 20, 20, 1)]:
        net, n = MLP(sizes), 261
        x, slope = columns(0, sizes[0], n), columns(1, sizes[-1], n)
        lengths = net.layout.floats, len(net.weights), x.size, slope.size
        fenced = [np.full(length + 128, 7, np.float32) for length in lengths]
        work, gradient, slopes, out = (array[64:-64] for array in fenced)
        shape = net.layout.sizes, net.weights, True
        passes.forward(*shape, x, out.reshape(-1, n), 0, n, work)
        given = net.parts, passes.GIVEN, (x, slope, passes.NOTHING), 0, n
        passes.backward(*given, work, gradient, slopes.reshape(-1, n))
        assert all((array[:64] == 7).all() and (array[-64:] == 7).all() for array in fenced)


def test_input_slopes_match_finite_differences():
    net, x, slope = MLP((3, 5, 6, 2), spread=1), columns(0, 3, 5), columns(1, 2, 5)
    expected = reference.differences(lambda x: (reference.forward(net, x) * slope).sum(), x)
    assert_allclose(net.backward(x, slope), expected, atol=3e-6)


@pytest.mark.parametrize(
    ("loss", "output"),
    [
        ("squared", "sigmoid"),
        ("squared", "linear"),
        ("cross-entropy", "sigmoid"),
        ("softmax", "linear"),
    ],
)
def test_losses_and_gradients_match_finite_differences(loss, output):
    net, n = MLP((3, 6, 5, 3), output=output, spread=1.5), 290
    x, y = columns(0, 3, n), expit(columns(1, 3, n))
    code, importance, _ = checks.objective(loss, output, x, y, np.arange(n) % 3)
    shape, gradient = net.layout, np.zeros_like(net.weights)
    problem = net.parts, code, (x, y, importance), 0, n
    total = passes.backward(*problem, shape.workspace(), gradient, passes.NO_SLOPES)

    def expected(weights):
        return reference.losses(net, x, y, loss, weights) @ importance

    assert total == pytest.approx(expected(net.weights), rel=3e-6)
    assert_allclose(gradient, reference.differences(expected, net.weights), rtol=1e-4, atol=1e-3)


def test_a_column_depends_on_nothing_else():
    net, x = MLP((5, 22, 9, 3)), columns(0, 5, 600)
    x[2, 40] = np.nan
    whole = net.forward(x)
    assert np.isnan(whole).any(axis=0).nonzero()[0].tolist() == [40]
    for start, n in [(0, 1), (599, 1), (7, 3), (13, 70), (250, 300)]:
        assert_array_equal(net.forward(x[:, start : start + n]), whole[:, start : start + n])


def test_tanh_is_accurate_and_is_the_published_formula():
    z = np.linspace(-12, 12, 200_001, dtype=np.float32)
    tanh = MLP.from_weights((1, 1, 1), "linear", [1, 0, 1, 0]).forward(z[None])[0]
    assert_allclose(tanh, np.tanh(z.astype(float)), atol=2e-6, rtol=0)
    assert np.abs(tanh).max() < 1
    z = z.astype(float).clip(-activation.TANH_LIMIT, activation.TANH_LIMIT)
    ratio = polyval(z * z, activation.TANH_NUMERATOR) / polyval(z * z, activation.TANH_DENOMINATOR)
    assert_allclose(tanh, z * ratio, rtol=5e-7)


def test_sigmoid_and_its_slope_are_exact_in_the_tails():
    net = MLP.from_weights((1, 1), "sigmoid", [1, 0])
    z = np.linspace(-80, 80, 20_001, dtype=np.float32)[None]
    assert_allclose(net.forward(z), expit(z.astype(float)), rtol=1e-6)
    z /= 2
    exact = expit(z.astype(float)) * expit(-z.astype(float))
    assert_allclose(net.backward(z, np.ones_like(z)), exact, rtol=1e-6)
