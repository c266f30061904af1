"""The table, its env, and arrays in and out."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import sparse

from rl_envs import FiniteEnv, FiniteMDP
from rl_envs.compiled.random import PCG64
from rl_envs.dynamics import TableDynamics

quick = settings(derandomize=True, deadline=None, max_examples=40, database=None)
GOOD = {
    "n_actions": 1,
    "start": [1, 0],
    "offsets": [0, 2, 3],
    "probabilities": [0.5, 0.5, 1],
    "next_states": [0, 1, 1],
    "rewards": [0, 1, 0],
    "terminated": [0, 1, 1],
}
T = np.array([[[0.5, 0.5, 0], [0, 0, 1]], [[1, 0, 0], [0, 0.2, 0.8]], [[0, 0, 1], [1, 0, 0]]])
R = np.arange(18.0).reshape(3, 2, 3)


def random_table(seed, width, noisy):
    random = np.random.default_rng(seed)
    shape = (random.integers(1, 6), random.integers(1, 4), width)
    weights = random.random(shape) * (random.random(shape) < 0.7) + np.eye(width)[0] / 10
    outcomes = random.integers(shape[0], size=shape), random.normal(size=shape), random.random(shape) < 0.2
    start = random.dirichlet(np.ones(shape[0]))
    return FiniteMDP.from_branches(start, weights / weights.sum(2, keepdims=True), *outcomes, 0.5 if noisy else None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"probabilities": [0.5, 0.4, 1]}, "action 0 in state 0 has probabilities that do not sum to 1"),
        ({"probabilities": [1.5, -0.5, 1]}, "negative"),
        ({"next_states": [0, 1, 2]}, "state 1 leads to a state outside"),
        ({"next_states": [0, 1, 2**32]}, "whole numbers"),
        ({"next_states": np.array([0, 1, 0.5])}, "whole numbers"),
        ({"rewards": [0, np.nan, 0]}, "NaN"),
        ({"rewards": [0, 0]}, "shape"),
        ({"offsets": [0, 3, 3]}, "no outcome"),
        ({"offsets": [0, 2, 4]}, "offsets"),
        ({"start": [0.5, 0.4]}, "start"),
        ({"reward_stds": [0, -1, 0]}, "reward_stds"),
        ({"legal": [[True], [False]]}, "state 1 has no legal action"),
    ],
)
def test_a_bad_table_is_explained(change, message):
    with pytest.raises(ValueError, match=message):
        FiniteMDP(**GOOD | change)


def test_a_table_cannot_change():
    given = np.array([0, 1, 1], np.int32)
    mdp = FiniteMDP(**GOOD | {"next_states": given})
    given[:] = 99
    for table in (mdp, pickle.loads(pickle.dumps(mdp))):
        assert table.next_states.tolist() == [0, 1, 1]
        for name in [*GOOD.keys() - {"n_actions"}, "thresholds", "start_states", "start_thresholds"]:
            assert not getattr(table, name).flags.writeable


def test_rounding_never_selects_an_impossible_outcome():
    mdp = FiniteMDP(1, [1], [0, 4], [0, 0.5, 0.4999999, 0], [0] * 4, [0] * 4, [0] * 4)
    assert [TableDynamics(mdp).outcome(0, draw) for draw in (0.0, 0.5, 1 - 2**-53)] == [1, 2, 2]


def test_a_p_table_goes_in_and_comes_out():
    lake = gym.make("FrozenLake-v1").unwrapped
    assert dict(FiniteEnv(FiniteMDP.from_outcomes(lake.P, lake.initial_state_distrib)).P) == lake.P


@quick
@given(st.integers(0, 10**6), st.integers(1, 7), st.booleans())
def test_the_env_draws_the_same_numbers_as_its_dynamics(seed, width, noisy):
    mdp = random_table(seed, width, noisy)
    env, dynamics, stream = FiniteEnv(mdp), TableDynamics(mdp), PCG64()
    stream.copy_from(np.random.default_rng(seed))
    with np.errstate(over="ignore"):
        dynamics.reset(stream)
        assert env.reset(seed=seed)[0] == dynamics.state
        for step in range(30):
            result = dynamics.step(step % mdp.n_actions, stream)
            assert env.step(step % mdp.n_actions)[:3] == (dynamics.state, *result)
        assert env.np_random.random() == stream.random()


def test_outcomes_come_at_their_probabilities():
    env = FiniteEnv(FiniteMDP.from_branches([1], [0.1, 0.6, 0.3], 0, [0, 1, 2], False))
    env.reset(seed=0)
    assert np.bincount([int(env.step(0)[1]) for _ in range(10_000)]) / 10_000 == approx([0.1, 0.6, 0.3], abs=0.02)


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        np.ndarray.tolist,
        sparse.coo_array,
        lambda array: array.reshape(6, 3),
        lambda array: sparse.csr_matrix(array.reshape(6, 3)),
        lambda array: [sparse.csc_array(array[:, action]) for action in range(2)],
    ],
)
def test_every_form_of_array_reads_alike(form, make):
    env = make("MDP", T=form(T), R=form(R), start=1, terminal=[2])
    assert env.reset()[0] == 1
    assert dict(env.P) == {
        0: {0: [(0.5, 0, 0, False), (0.5, 1, 1, False)], 1: [(1, 2, 5, True)]},
        1: {0: [(1, 0, 6, False)], 1: [(0.2, 1, 10, False), (0.8, 2, 11, True)]},
        2: {0: [(1, 2, 0, True)], 1: [(1, 2, 0, True)]},
    }


def test_rewards_by_state_and_by_pair(make, solver):
    assert solver(make("MDP", T=T, R=[1, 2, 3])).r == approx(np.array([[1, 1], [2, 2], [3, 3]]))
    assert solver(make("MDP", T=T, R=R[..., 0])).r == approx(R[..., 0])


def test_an_illegal_action_acts_as_the_first_legal_one(make):
    legal = np.array([[False, True], [True, True], [True, False]])
    env = make("MDP", T=T * legal[..., None], R=np.where(legal, 1, -np.inf), legal=legal, start=0)
    assert env.reset()[1]["action_mask"].tolist() == [0, 1]
    assert env.step(0)[:2] == (2, 1) and env.step(1)[:2] == (2, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"T": T * 0.9}, "do not sum to 1"),
        ({"T": T * 0}, "all 0"),
        ({"T": sparse.csr_array((6, 3))}, "all 0"),
        ({"T": np.where(T == 1, np.nan, T)}, "NaN"),
        ({"T": T.swapaxes(0, 1), "order": "state-first"}, "as order='state-first' reads it"),
        ({"T": [[[1]], [[1, 0]]]}, "equal length"),
        ({"T": sparse.coo_array((10**9, 10**9))}, "over the limit"),
        ({"R": None}, "both"),
        ({"R": R[0, :, :2]}, "R must have shape"),
        ({"R": [0, np.nan, 0]}, "NaN"),
        ({"start": 3}, "start"),
        ({"start": [0, 1]}, "start"),
        ({"terminal": [-1]}, "terminal"),
        ({"terminal": [0, 0, 1]}, "booleans"),
        ({"terminal": [0, 1, 2]}, "every state"),
        ({"legal": [True, False]}, "legal"),
        ({"legal": np.zeros((3, 2), bool)}, "no legal action"),
    ],
)
def test_bad_arrays_are_explained(change, message, make):
    with pytest.raises(ValueError, match=message):
        make("MDP", **{"T": T, "R": R} | change)


@quick
@given(st.integers(0, 10**6), st.integers(1, 5), st.booleans())
def test_arrays_keep_every_value(make, solver, seed, width, as_sparse):
    env = FiniteEnv(random_table(seed, width, False))
    before, after = solver(env, 0.8), solver(make("MDP", **env.mdp.to_arrays(as_sparse)._asdict()), 0.8)
    assert after.q(after.optimal())[: before.shape[0]] == approx(before.q(before.optimal()))
    assert after.start(after.optimal()) == approx(before.start(before.optimal()))


def test_arrays_out(make):
    arrays = make("MDP", T=T, R=R).mdp.to_arrays()
    assert (arrays.T == T).all() and approx((T * R).sum(axis=2)) == arrays.R
    assert np.flatnonzero(make("Grid4x4").mdp.to_arrays().terminal).tolist() == [0, 15]
    with pytest.raises(ValueError, match="sparse=True"):
        make("RiverSwim", n_states=20_000).mdp.to_arrays()


@quick
@given(st.integers(0, 2**32), st.integers(1, 6), st.booleans())
def test_a_draw_selects_the_outcome_that_the_cumulative_chances_give(seed, widest, alike):
    """Pairs have unequal numbers of outcomes. If `alike`, all that are random have the same chances."""
    generator = np.random.default_rng(seed)
    counts = generator.choice([1, widest], 6) if alike else generator.integers(1, widest + 1, 6)
    common = generator.dirichlet(np.ones(widest))
    chances = [common if alike and count == widest else generator.dirichlet(np.ones(count)) for count in counts]
    offsets = np.cumsum([0, *counts])
    numbers = np.arange(offsets[-1])
    mdp = FiniteMDP(2, [1, 0, 0], offsets, np.concatenate(chances), numbers % 3, numbers, numbers % 2)
    dynamics = TableDynamics(mdp)
    for pair, own in enumerate(chances):
        for draw in [0.0, *generator.random(10), 1 - 2**-53]:
            expected = offsets[pair] + min(np.searchsorted(own.cumsum(), draw, "right"), len(own) - 1)
            found = dynamics.outcome(pair, draw)
            columns = dynamics.next_states, dynamics.rewards, dynamics.terminated
            assert [column[found] for column in columns] == [expected % 3, expected, expected % 2]
