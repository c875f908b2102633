"""The gases on their own, on distributions whose best quantisers are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from poise.learners.online.gases import (
    NO_EDGE,
    GasSettings,
    GrowingGas,
    GrowthSettings,
    NeuralGas,
    grid,
)

CORNERS = np.array([[-0.6, -0.6], [-0.6, 0.6], [0.6, -0.6], [0.6, 0.6]])


def feed(gas, states):
    for state in states:
        gas.visit(state)
    return gas.centres[gas.alive]


def neural_gas(dimensions, units, steps, rng):
    course = {"first_move": 0.5, "last_move": 0.005, "first_reach": units / 2, "last_reach": 0.01}
    return NeuralGas(dimensions, 1, GasSettings(units=units, settling_steps=steps, **course), rng)


def clusters(rng, centres, count):
    return centres[rng.integers(len(centres), size=count)] + rng.normal(0, 0.04, (count, 2))


def test_a_grid_gives_the_cell_that_holds_the_state():
    table = grid(2, 5, 1)
    for state in np.random.default_rng(0).uniform(-1.3, 1.3, (200, 2)):
        row, column = np.clip((state + 1) // 0.4, 0, 4)
        assert table.visit(state) == 5 * row + column == table.shares.argmax()
        assert table.shares.sum() == 1


def test_each_unit_of_a_neural_gas_moves_by_its_rank():
    settings = GasSettings(units=3, first_move=0.5, first_reach=1)
    gas = NeuralGas(1, 1, settings, np.random.default_rng(0))
    gas.centres[:, 0] = 3, 1, -2
    assert gas.visit(np.zeros(1)) == 1
    shares = np.exp([-2, 0, -1])
    assert gas.shares == pytest.approx(shares)
    assert gas.centres[:, 0] == pytest.approx([3, 1, -2] * (1 - shares / 2))


def test_a_neural_gas_finds_the_lloyd_max_quantiser_of_a_normal_distribution():
    rng = np.random.default_rng(0)
    centres = feed(neural_gas(1, 4, 20_000, rng), rng.normal(size=(25_000, 1)))
    assert np.sort(centres[:, 0]) == pytest.approx([-1.510, -0.453, 0.453, 1.510], abs=0.1)


def test_a_neural_gas_covers_a_square_almost_as_well_as_the_grid():
    rng = np.random.default_rng(0)
    states = rng.uniform(-1, 1, (20_000, 2))
    distances, _ = KDTree(feed(neural_gas(2, 25, 20_000, rng), states)).query(states)
    assert np.mean(distances**2) < 1.07 * 0.4**2 / 6


def test_the_default_gas_leaves_few_units_where_no_states_are():
    rng = np.random.default_rng(0)
    gas, states = NeuralGas(2, 1, GasSettings(), rng), rng.uniform(0.3, 0.9, (5000, 2))
    before = KDTree(gas.centres).query(states)[0].mean()
    assert KDTree(feed(gas, states)).query(states)[0].mean() < before / 2


def test_a_growing_gas_learns_that_four_clusters_are_apart():
    rng = np.random.default_rng(0)
    gas = GrowingGas(2, 1, GrowthSettings(max_units=24), rng)
    centres = feed(gas, clusters(rng, CORNERS, 15_000))
    distances, owners = KDTree(CORNERS).query(centres)
    assert distances.max() < 0.2 and np.bincount(owners).min() >= 4
    assert connected_components((gas.ages != NO_EDGE)[np.ix_(gas.alive, gas.alive)])[0] == 4


def test_a_growing_gas_learns_that_a_circle_is_a_ring():
    rng = np.random.default_rng(0)
    gas, angles = GrowingGas(2, 1, GrowthSettings(), rng), rng.uniform(0, 2 * np.pi, 2099)
    centres = feed(gas, np.stack([np.cos(angles), np.sin(angles)], axis=1))
    assert len(centres) == 2 + 20
    assert np.hypot(*centres.T) == pytest.approx(1, abs=0.06)
    assert set((gas.ages != NO_EDGE).sum(axis=1)[gas.alive]) == {2}


def test_a_full_gas_moves_its_unused_units_to_where_the_states_went():
    rng = np.random.default_rng(0)
    gas = GrowingGas(2, 1, GrowthSettings(max_units=12, use_decay=0.995), rng)
    assert (feed(gas, clusters(rng, CORNERS[:1], 2000)) < 0).all()
    assert (feed(gas, clusters(rng, CORNERS[3:], 4000)) > 0).all()


def test_a_new_unit_lies_between_its_parents_and_has_their_mean_values():
    settings = GrowthSettings(insert_every=2, winner_move=1e-12, neighbour_move=0)
    gas = GrowingGas(1, 2, settings, np.random.default_rng(0))
    gas.centres[:2, 0], gas.values[:2] = (-1, 0), [[1, 2], [3, 6]]
    feed(gas, np.full((2, 1), 0.5))
    assert gas.centres[gas.alive, 0] == pytest.approx([-1, 0, -0.5])
    assert list(gas.values[2]) == [2, 4]


def test_a_unit_goes_with_its_last_edge():
    gas = GrowingGas(1, 1, GrowthSettings(max_age=2), np.random.default_rng(0))
    gas.centres[:3, 0] = 0, 0.1, -0.5
    gas.ages[0, 2] = gas.ages[2, 0] = 0
    assert len(feed(gas, np.zeros((2, 1)))) == 3
    assert len(feed(gas, np.zeros((1, 1)))) == 2


@given(st.integers(0, 1000), st.integers(1, 9), st.integers(2, 9))
def test_a_growing_gas_stays_sound(seed, every, age):
    rng = np.random.default_rng(seed)
    gas = GrowingGas(2, 1, GrowthSettings(max_units=5, insert_every=every, max_age=age), rng)
    for state in rng.normal(size=(100, 2)).round(seed % 2):
        assert gas.visit(state) in gas.alive
    joined = gas.ages != NO_EDGE
    assert (gas.ages == gas.ages.T).all() and not joined.diagonal().any()
    assert set(np.flatnonzero(joined.any(axis=1))) <= set(gas.alive)
    assert not np.isnan(gas.centres).any()
