"""Arrays and `P` tables in the forms that other libraries use."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import sparse

from rl_envs import FiniteMDP

quick = settings(derandomize=True, deadline=None, max_examples=40, database=None)


def sparse_list(array):
    return [sparse.csr_matrix(array[:, action]) for action in range(array.shape[1])]


def sparse_objects(array):
    objects = np.empty(array.shape[1], object)
    objects[:] = sparse_list(array)
    return objects


FORMS = st.sampled_from(
    [
        np.asarray,
        lambda array: array.swapaxes(0, 1),
        lambda array: list(array.swapaxes(0, 1)),
        lambda array: sparse.coo_array(array.swapaxes(0, 1)),
        lambda array: array.swapaxes(1, 2),
        sparse_list,
        sparse_objects,
    ]
)


def problem(seed):
    """T, R by transition, and the legal actions, with a different number of states and actions."""
    random = np.random.default_rng(seed)
    n_states, n_actions = random.choice([2, 3, 4, 9], 2, replace=False)
    legal = (random.random((n_states, n_actions)) < 0.6) | (np.arange(n_actions) == random.integers(n_actions))
    T = random.dirichlet(np.ones(n_states), legal.shape)
    return T, random.normal(size=T.shape), legal


def optimum(T, R, legal):
    v = np.zeros(len(T))
    for _ in range(60):
        v = np.where(legal, (T * (R + 0.5 * v)).sum(axis=2), -np.inf).max(axis=1)
    return v


@quick
@given(st.integers(0, 10**6), FORMS, FORMS, st.booleans())
def test_any_order_with_rounding_and_minus_infinity(make, solver, seed, t_form, r_form, empty_rows):
    T, R, legal = problem(seed)
    written, marked = T.round(6) * (legal[..., None] | (not empty_rows)), np.where(legal[..., None], R, -np.inf)
    by_pair = np.where(legal, (T * R).sum(axis=2), -np.inf)
    for rewards in r_form(marked), by_pair, by_pair.T, by_pair.ravel():
        env = make("MDP", T=t_form(written), R=rewards, start=T[0, 0].round(6))
        assert solver(env, 0.5).optimal() == approx(optimum(T, R, legal), abs=1e-4)
        assert legal.all() if env.mdp.legal is None else (env.mdp.legal == legal).all()
        assert np.add.reduceat(env.mdp.probabilities, env.mdp.offsets[:-1]) == approx(1, abs=1e-12)


@quick
@given(st.integers(0, 10**6))
def test_a_p_dict_that_lists_only_the_legal_actions(make, solver, seed):
    T, R, legal = problem(seed)
    legal[0] = True
    P = {
        s: {a: [(round(p, 6), n, R[s, a, n], False) for n, p in enumerate(T[s, a])] for a in np.flatnonzero(row)}
        for s, row in enumerate(legal)
    }
    assert solver(make("MDP", P=P), 0.5).optimal() == approx(optimum(T, R, legal), abs=1e-4)


def test_a_bare_p_starts_anywhere_but_at_an_end(make):
    P = {0: {0: [(1.0, 1, 1.0, True)]}, 1: {0: [(1.0, 1, 0.0, True)]}, 2: {}}
    assert FiniteMDP.from_outcomes(P).start.tolist() == [1, 0, 0]
    with pytest.raises(ValueError, match="would be ignored"):
        make("MDP", P=P, terminal=[1])


@pytest.mark.parametrize("P", [{}, {1: {0: []}}, {0: {"left": []}}, {0: {0: [(1.0, 0, 0.0)]}}, {0: 1}])
def test_a_dict_that_is_no_p_table(P):
    with pytest.raises(ValueError, match="P table"):
        FiniteMDP.from_outcomes(P)


def test_more_than_rounding_is_refused():
    with pytest.raises(ValueError, match="sum to 1 to six places"):
        FiniteMDP.from_arrays(np.full((3, 1, 3), 0.333), [1, 0, 0])
