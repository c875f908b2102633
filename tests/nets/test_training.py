"""Rprop, Adam and threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from nets import reference
from nets.reference import columns
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from poise.nets import MLP, Adam
from poise.nets.threads import team


def problem(n):
    x = columns(0, 3, n)
    return x, expit(x[:1] * x[1:2] + x[2:])


def test_rprop_takes_the_textbook_steps():
    (x, y), net = problem(1300), MLP((3, 5, 1))
    copy, steps, before = net.copy(), np.full(len(net.weights), 0.05), 0
    for _ in range(12):
        signs = np.sign(reference.backward(copy, x, reference.forward(copy, x) - y)[1])
        steps *= np.select([signs * before > 0, signs * before < 0], [1.2, 0.5], 1)
        before = np.where(signs * before < 0, 0, signs)
        copy.weights -= before * steps
    loss = net.fit(x.T, y[0], 12, first_step=0.05)
    assert_allclose(net.weights, copy.weights, atol=1e-5)
    assert loss == pytest.approx(reference.losses(net, x, y, "squared").mean(), rel=1e-4)


@pytest.mark.parametrize("loss", ["squared", "cross-entropy", "softmax"])
@pytest.mark.parametrize("method", ["rprop", "adam"])
def test_each_loss_learns_its_targets_and_ignores_weightless_patterns(loss, method):
    x = columns(0, 3, 900)
    y, weights = softmax(x, axis=0), np.arange(900) % 3
    spoilt = np.where(weights > 0, y, y[::-1])
    net = MLP((3, 12, 3), output="linear" if loss == "softmax" else "sigmoid", spread=None)
    if method == "rprop":
        value = net.fit(x.T, spoilt.T, weights=weights, loss=loss)
    else:
        rng = np.random.default_rng(0)
        value = Adam(net, 0.01).train(x, spoilt, rng, epochs=150, weights=weights, loss=loss)
    outputs = softmax(net.forward(x), axis=0) if loss == "softmax" else net.forward(x)
    assert np.abs(outputs - y).mean() < 0.015
    mean = np.average(reference.losses(net, x, y, loss), weights=weights)
    assert value == pytest.approx(mean if loss == "softmax" else mean / 3, rel=0.1)


def test_training_stops_at_the_error_limit_and_goes_on_from_there():
    (x, y), net = problem(500), MLP((3, 10, 1))
    loss = net.fit(x.T, y.T, 10**9, error_limit=1e-3)
    assert 5e-4 < loss <= 1e-3
    assert net.fit(x.T, y.T, 0) == loss
    assert net.fit(x.T, y.T) < loss / 2


@pytest.mark.parametrize("bias", [-300, -30, 30, 300])
def test_a_saturated_output_recovers(bias):
    net = MLP.from_weights((1, 1), "sigmoid", [0, bias])
    net.fit(np.zeros(10), np.full(10, 0.3))
    assert net.predict([0.0]) == pytest.approx(0.3, abs=1e-3)


def test_the_thread_count_changes_nothing(monkeypatch):
    (x, y), results = problem(70_001), []
    for threads in (1, 2, 5):
        monkeypatch.setattr("numba.get_num_threads", lambda threads=threads: threads)
        net = MLP((3, 24, 24, 1))
        results.append(np.r_[net.fit(x.T, y.T, 8), net.weights, net.predict(x.T)])
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


def test_nets_can_train_in_several_threads_at_once():
    x, y = problem(3000)

    def train(seed):
        return MLP((3, 8 + seed, 1), seed).fit(x.T, y.T, 50)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(train, range(8))) == list(map(train, range(8)))


def test_a_team_passes_on_a_failure():
    with pytest.raises(ZeroDivisionError), team(lambda member: 1 / (member - 1), 2) as run:
        run()


def test_adam_takes_the_textbook_steps():
    net = MLP((3, 5, 1))
    adam, weights, mean, square = Adam(net, decay=0.3), net.weights.astype(float), 0, 0
    for count, gradient in enumerate(columns(0, 10, len(weights)), 1):
        adam.rate = rate = 0.1 / count
        adam.step(gradient)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        size = np.sqrt(square / (1 - 0.999**count)) + 1e-8
        weights -= rate * (0.3 * weights + mean / (1 - 0.9**count) / size)
    assert_allclose(net.weights, weights, atol=1e-6)


def test_training_on_one_batch_is_backward_and_step():
    (x, y), rng = problem(300), np.random.default_rng(0)
    trained, stepped = Adam(MLP((3, 5, 1)), decay=0.1), Adam(MLP((3, 5, 1)), decay=0.1)
    for _ in range(2):
        trained.train(x, y, rng, epochs=5, batch=1000)
    for _ in range(10):
        gradient = np.zeros_like(stepped.net.weights)
        stepped.net.backward(x, 2 * (stepped.net.forward(x) - y) / 300, gradient)
        stepped.step(gradient)
    assert_allclose(trained.net.weights, stepped.net.weights, atol=1e-6)


def test_an_epoch_sees_every_pattern_once_in_a_seeded_order():
    x, y = problem(1001)

    def train(seed, rate):
        adam = Adam(MLP((3, 5, 1)), rate)
        return adam.train(x, y, np.random.default_rng(seed), epochs=2, batch=100)

    assert train(0, 0.0) == pytest.approx(MLP((3, 5, 1)).fit(x.T, y.T, 0), rel=1e-6)
    assert train(0, 0.01) == train(0, 0.01) != train(1, 0.01)
