"""Building a net, the forms that data may take, and bad input."""

import tracemalloc

import numpy as np
import pytest
from nets.reference import columns
from numpy.testing import assert_array_equal

from poise.errors import InputError
from poise.nets import MLP, Adam

X, Y = np.zeros((5, 3)), np.zeros(5)


def test_initial_weights():
    net = MLP((6, 20, 20, 1), seed=3)
    assert 0.49 < np.abs(net.weights).max() <= 0.5
    assert_array_equal(net.weights, MLP(net.sizes, np.random.default_rng(3)).weights)
    assert not np.array_equal(net.weights, MLP(net.sizes, 4).weights)
    for matrix, bias in MLP((6, 90, 40), spread=None).layers():
        assert matrix.var() == pytest.approx(2 / sum(matrix.shape), rel=0.15)
        assert not bias.any()


def test_layers_are_live_views_and_copies_are_not():
    net = MLP((2, 1), output="linear")
    copy, [(matrix, bias)] = net.copy(), net.layers()
    before = copy.predict([[1, 10]])
    matrix[:], bias[:] = [2, 3], 4
    assert net.predict([[1, 10]]) == 36
    net.weights = np.array([1, 1, 0])
    assert net.predict([[1, 10]]) == 11 and bias == 0
    assert copy.predict([[1, 10]]) == before


def test_any_dtype_and_layout_gives_the_same():
    net, x = MLP((3, 4, 2)), columns(0, 3, 50)
    out = np.empty((2, 50), np.float32)
    assert net.forward(x, out) is out
    frozen = np.broadcast_to(x.T, (50, 3))
    for form in x.T, x.T.copy(), x.T.astype(">f8"), x.T.tolist(), x.T.repeat(2, 0)[::2], frozen:
        assert_array_equal(net.predict(form), out.T)
    assert net.predict(np.empty((0, 3))).shape == (0, 2)
    assert MLP((3, 1)).predict(x.T).shape == (50,)


def test_feature_major_data_is_not_copied():
    net, x, y = MLP((8, 20, 1)), columns(0, 8, 200_000), np.zeros(200_000, np.float32)
    net.fit(x.T, y, 1)
    tracemalloc.start()
    net.fit(x.T, y, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: MLP((3,)), "two or more"),
        (lambda net: MLP((3, 0, 1)), "positive whole"),
        (lambda net: MLP((3, 2.5)), "positive whole"),
        (lambda net: MLP((3, 1), output="sigmod"), "Did you mean 'sigmoid'"),
        (lambda net: MLP((3, 1), spread=-1), "spread"),
        (lambda net: MLP.from_weights((3, 1), "linear", [1, 2]), "4 weights"),
        (lambda net: MLP.from_weights((1, 1), "linear", [1, np.nan]), "NaN"),
        (lambda net: net.predict(X.T), r"needs \(n, 3\)"),
        (lambda net: net.predict([[0, 0, 0], [0, 0, 1e60]]), r"index \[1, 2\]"),
        (lambda net: net.predict([["a", "b", "c"]]), "numbers"),
        (lambda net: net.fit(X, Y[1:]), "5 input patterns and 4 targets"),
        (lambda net: net.fit(X[:0], Y[:0]), "at least one"),
        (lambda net: net.fit(X, Y + np.nan), "targets hold NaN"),
        (lambda net: net.fit(X, Y + 1e30), "overflows"),
        (lambda net: net.fit(X, Y, -1), "epochs"),
        (lambda net: net.fit(X, Y, first_step=0), "first_step"),
        (lambda net: net.fit(X, Y, weights=Y), "some positive"),
        (lambda net: net.fit(X, Y, weights=[1, 1, 1, 1, -1]), "none negative"),
        (lambda net: net.fit(X, Y, weights=[1, 1]), r"shape \(5,\)"),
        (lambda net: net.fit(X, Y, loss="square"), "Did you mean 'squared'"),
        (lambda net: net.fit(X, Y, loss="softmax"), "output='linear'"),
        (lambda net: net.fit(X, Y + 2, loss="cross-entropy"), "from 0 to 1"),
        (lambda net: net.forward(X), r"needs \(3, n\)"),
        (lambda net: net.forward(X.T, np.empty((1, 4), np.float32)), "'out'"),
        (lambda net: net.backward(X.T, Y[None, 1:]), "4 of slopes"),
        (lambda net: net.backward(X.T, Y[None], np.zeros(len(net.weights))), "'gradient'"),
        (lambda net: Adam(net).step(np.zeros(2)), "shape"),
        (lambda net: Adam(net).train(X.T, Y[None], None, epochs=1, batch=0), "batch"),
        (lambda net: Adam(net).train(X.T + np.inf, Y[None], None, epochs=1), "inputs hold"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(MLP((3, 4, 1)))
