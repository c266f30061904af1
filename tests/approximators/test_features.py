"""Each basis against its formula."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rl_agents.approximators.features import FourierBasis, PolynomialBasis, RadialBasis, StateAggregation, TileCoding

LOW, HIGH = np.array([-1.0, 10.0]), np.array([3.0, 20.0])
POINT, UNIT = np.array([0.0, 17.0]), np.array([0.25, 0.7])


def grid(*values):
    return np.array(list(itertools.product(values, repeat=2)))


@pytest.mark.parametrize(
    ("basis", "expected"),
    [
        (FourierBasis(2), np.cos(np.pi * grid(0, 1, 2) @ UNIT)),
        (PolynomialBasis(2), np.prod(UNIT ** grid(0, 1, 2), axis=1)),
        (RadialBasis(3, width=0.8), np.exp(-((grid(0, 0.5, 1) - UNIT) ** 2).sum(axis=1) / (2 * 0.4**2))),
        (StateAggregation([8, 5]), 2 * 5 + 3),
        (StateAggregation(4, low=[-9, 0], high=[1, 100]), 3 * 4 + 0),
    ],
)
def test_formula(basis, expected):
    np.testing.assert_allclose(basis.fitted(LOW, HIGH).encode(POINT), expected, atol=1e-12)


def test_tiles_shared_fall_off_with_distance():
    """Two points a fraction f of a tile apart share 1 - f of their tiles."""
    tiles = TileCoding(8, 4).fitted(LOW, HIGH)
    here = tiles.encode(POINT + 0.01).copy()
    for dimension, eighths in itertools.product(range(2), range(9)):
        there = POINT + 0.01 + np.eye(2)[dimension] * (HIGH - LOW) / 4 * eighths / 8
        assert len(np.intersect1d(here, tiles.encode(there))) == 8 - eighths


def test_an_unbounded_dimension_is_squashed():
    bins = StateAggregation(4).fitted(np.array([-np.inf]), np.array([np.inf]))
    assert [bins.encode([x]) for x in (-1e9, -1.1, -0.9, 0.1, 0.9, 1.1, 1e9)] == [0, 0, 1, 2, 2, 3, 3]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.floats(), st.sampled_from([0.0, 1e-3, 5.0, 3.4e38, np.inf])), min_size=1, max_size=9))
def test_indices_are_valid_for_any_number(dimensions):
    point, high = np.array(dimensions).T
    for basis in TileCoding().fitted(-high, high), StateAggregation(3).fitted(-high, high):
        indices = np.atleast_1d(basis.encode(point))
        assert indices.min() >= 0 and indices.max() < basis.size and len(set(indices)) == len(indices)


def test_hashed_tiles_seldom_collide():
    tiles = TileCoding().fitted(np.zeros(12), np.ones(12))
    active = np.array([tiles.encode(point).copy() for point in np.random.default_rng(0).random((300, 12))])
    assert tiles.hashed and len(np.unique(active)) >= active.size - 5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: FourierBasis(5000), "limit"),
        (lambda: StateAggregation(10**6), "limit"),
        (lambda: StateAggregation([2, 2, 2]), "one for each"),
        (lambda: StateAggregation(2.5), "bins"),
        (lambda: TileCoding(0), "tilings"),
        (lambda: TileCoding(low=1, high=0), "low must not be above high"),
        (lambda: TileCoding(low=np.nan), "low must not be above high"),
    ],
)
def test_refusals(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make().fitted(LOW, HIGH)


def test_tiles_wrap_around_in_the_chosen_dimension():
    basis = TileCoding(8, 4, wrap=[True, False]).fitted(LOW, HIGH)

    def shared(one, other):
        return len(set(basis.encode(np.array(one)).tolist()) & set(basis.encode(np.array(other)).tolist()))

    assert shared([2.8, 12.0], [-0.8, 12.0]) == shared([0.8, 12.0], [1.2, 12.0]) == 5
    assert shared([0.3, 12.0], [8.3, 12.0]) == 8 and shared([0.3, 10.0], [0.3, 20.0]) == 0
    with pytest.raises(ValueError, match="needs bounds"):
        TileCoding(wrap=True).fitted(LOW, np.full(2, np.inf))
