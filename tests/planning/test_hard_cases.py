"""Random MDPs against brute force, and the problems on which planners tend to hang or cycle."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from rl_agents.planning import (
    ExactScorer,
    UnboundedError,
    exact_return,
    model_of,
    policy_evaluation,
    policy_iteration,
    policy_table,
    reachable,
    solve,
    value_iteration,
)
from rl_envs import FiniteMDP

pytestmark = pytest.mark.filterwarnings("ignore::rl_agents.planning.NoGoalWarning")
PLANNERS = solve, value_iteration, lambda *given: value_iteration(*given, in_place=True), policy_iteration
planners = pytest.mark.parametrize("planner", PLANNERS)
seeds = st.integers(0, 10**6)


def random_mdp(seed, rewards):
    """Few branches and whole rewards, so that loops and ties are common. T leaves out the chance of ending."""
    random = np.random.default_rng(seed)
    n, k = random.integers(1, 5), random.integers(1, 4)
    T, R, table = np.zeros((n, k, n)), random.choice(rewards, (n, k)), [[[] for _ in range(k)] for _ in range(n)]
    for s, a in np.ndindex(n, k):
        for p in [[1.0], [0.5, 0.5], [0.25, 0.0, 0.75]][random.integers(3)]:
            following, ends = random.integers(n), random.random() < 0.25
            table[s][a].append((p, following, R[s, a], ends))
            T[s, a, following] += p * (not ends)
    legal = random.random((n, k)) < 0.8
    legal[np.arange(n), random.integers(k, size=n)] = True
    return FiniteMDP.from_outcomes(table, np.arange(n) == 0, legal), T, R, legal


def long_sum(T, R, actions, gamma):
    """The return over 2**24 steps by repeated doubling, taken as infinite if it is huge."""
    states = np.arange(len(T))
    P, v = gamma * T[states, actions], R[states, actions]
    for _ in range(24):
        P, v = P @ P, v + P @ v
    return np.where(abs(v) > 1e4, np.copysign(np.inf, v), v)


@settings(derandomize=True, deadline=None, max_examples=250)
@given(
    seeds,
    st.sampled_from([0.0, 0.5, 0.95, 1.0, 1.0, 1.0]),
    st.sampled_from([(-1.0, -2.0), (0.0, -1.0), (0.0, 0.0, 1.0), (0.0, 0.0, -(2**0.5), 1.0)]),
)
def test_planners_agree_with_trying_every_policy(seed, gamma, rewards):
    mdp, T, R, legal = random_mdp(seed, rewards)
    values = np.array([long_sum(T, R, np.array(a), gamma) for a in itertools.product(*map(np.flatnonzero, legal))])
    best, met = values.max(axis=0), reachable(mdp)
    last = np.array([np.flatnonzero(row)[-1] for row in legal])
    for planner in (*PLANNERS, lambda *given: policy_iteration(*given, initial_policy=last)):
        if np.isinf(best[0]) or np.isposinf(best[met]).any():
            with pytest.raises(UnboundedError, match="unbounded"):
                planner(mdp, gamma)
            continue
        found = planner(mdp, gamma)
        assert found.converged and found.error_bound < 1e-8
        assert found.v[met] == approx(best[met], abs=found.error_bound + 1e-12, rel=0)
        assert long_sum(T, R, found.policy, gamma)[0] == approx(best[0], abs=1e-7)
        assert legal[np.arange(len(T)), found.policy].all()
        early = value_iteration(mdp, gamma, sweeps=2)
        assert early.v[met & np.isfinite(best)] == approx(best[met & np.isfinite(best)], abs=early.error_bound + 1e-12)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(seeds, st.sampled_from([0.0, 0.9, 1.0]), st.integers(1, 300), st.booleans())
def test_scores_agree_with_matrix_powers(seed, gamma, horizon, uniform):
    mdp, T, R, legal = random_mdp(seed, (0.0, -1.0, -3.0))
    actions, scorer = legal.argmax(axis=1), ExactScorer(mdp, gamma, horizon)
    table = policy_table(policy := None if uniform else actions, mdp)
    mass, total = mdp.start, 0.0
    for step in range(horizon):
        total += gamma**step * mass @ (table * R).sum(axis=1)
        mass = mass @ np.einsum("sa,sat->st", table, T)
    scorer(actions)
    assert scorer.score(policy) == approx((total, mass.sum()))
    assert policy_evaluation(mdp, policy, gamma, horizon).start_value == approx(total)
    assert exact_return(actions, mdp, gamma) == approx(long_sum(T, R, actions, gamma)[0])


def open_grid(side, **settings):
    layout = ["S" + "." * (side - 1), *["." * side] * (side - 2), "." * (side - 1) + "G"]
    return gym.make("rl_envs/GridWorld-v0", layout=layout, slip=0.2, **settings)


@pytest.mark.parametrize("gamma", [0.99, 1.0])
def test_large_slippery_grid(gamma):
    env = open_grid(100)
    quick, exact = solve(env, gamma), policy_iteration(env, gamma)
    assert quick.converged and exact.converged and exact.error_bound < 1e-6
    assert abs(quick.v - exact.v).max() <= quick.error_bound + exact.error_bound
    assert quick.iterations <= 5


def test_a_policy_that_ends_only_by_slipping_is_refused_or_replaced():
    env, away = open_grid(40, max_episode_steps=-1), np.tile([0.5, 0, 0, 0.5], (1600, 1))
    with pytest.raises(ValueError, match="too long"):
        exact_return(away, env)
    assert policy_iteration(env, initial_policy=away).start_value == approx(solve(env).start_value)


@planners
@pytest.mark.parametrize(("name", "value"), [("Taxi-v4", 7.93), ("FrozenLake8x8-v1", 1.0)])
def test_duplicated_actions(planner, name, value):
    env = gym.make(name).unwrapped
    twice = [[*row.values(), *(outcomes[::-1] for outcomes in row.values())] for row in env.P.values()]
    found = planner(FiniteMDP.from_outcomes(twice, env.initial_state_distrib), 1.0)
    assert found.converged and found.start_value == approx(value)
    assert np.array_equal(*np.hsplit(found.optimal_actions, 2))


@planners
def test_enclosed_cells_do_not_spoil_the_rest(planner):
    env = gym.make("rl_envs/GridWorld-v0", layout=["S.G#.#$"], tiles={"$": {"reward": 1.0}})
    found = planner(env, 1.0)
    assert found.converged and found.v.tolist() == [-2, -1, 0, 0, -np.inf, 0, np.inf]
    assert np.flatnonzero(reachable(env)).tolist() == [0, 1]
    assert policy_evaluation(env).start_value == approx(-12)


@planners
def test_unbounded_problems_name_the_cause(planner):
    with pytest.raises(UnboundedError, match="collect reward for ever"):
        planner("rl_envs/Grid5x5-v0", 1.0)
    with pytest.raises(UnboundedError, match="no policy is sure to end"):
        planner(gym.make("rl_envs/GridWorld-v0", layout=["S#G"]), 1.0)


def test_policies_that_never_end():
    assert exact_return([0] * 48, "CliffWalking-v1") == -np.inf
    assert ExactScorer("CliffWalking-v1", horizon=10**15).score([0] * 48) == (-1e15, 1.0)
    assert exact_return([3] * 16, model_of("FrozenLake-v1").mdp) == 0
    assert "unbounded" in policy_evaluation("CliffWalking-v1", [0] * 48).reason

    def loop(back):
        return FiniteMDP.from_outcomes([[[(1, 1, 1, False)]], [[(1, 0, back, False)]]], [1, 0])

    assert [exact_return(None, loop(-0.5)), exact_return(None, loop(-2))] == [np.inf, -np.inf]
    with pytest.raises(UnboundedError, match="no limit"):
        exact_return(None, loop(-1))


def test_slow_discounting_on_a_large_random_mdp():
    env = gym.make("rl_envs/RandomMDP-v0", n_states=3000, branching=3)
    found = solve(env, 0.9999)
    assert found.converged and found.error_bound < 1e-5
    assert ExactScorer(env, 0.99, 3000)(found) == approx(policy_evaluation(env, found, 0.99).start_value)
    assert not value_iteration(env, 0.9999, max_sweeps=5).converged


@pytest.mark.parametrize("planner", [solve, policy_iteration])
@pytest.mark.parametrize("seed", range(3))
def test_large_lakes_where_waiting_longer_always_gains_a_little(planner, seed):
    cells = np.random.default_rng(seed).choice(list(".#H"), (45, 45), p=[0.85, 0.1, 0.05])
    cells[:3, :3] = cells[-3:, -3:] = "."
    cells[0, 0], cells[-1, -1] = "S", "G"
    rewards = {"step_reward": 0, "goal_reward": 1, "hole_reward": 0}
    env = gym.make("rl_envs/GridWorld-v0", layout=["".join(row) for row in cells], slip=0.2, **rewards).unwrapped
    found, nearly = planner(env, 1.0), solve(env, 1 - 1e-7)
    assert (nearly.v - 1e-6 <= found.v).all() and (found.v <= 1 + 1e-6).all()
    assert exact_return(found, env) == approx(found.start_value)


@pytest.mark.parametrize(("env", "horizon"), [("FrozenLake8x8-v1", 60), ("rl_envs/Cliff-v0", 40), ("Taxi-v4", 1)])
def test_counting_a_timetable_down_gives_what_looking_it_up_does(env, horizon):
    solution = solve(env, horizon=horizon)
    timetable, states = solution.timetable, np.arange(len(solution.v))
    expected = [timetable.at(states, left).tolist() for left in range(horizon, 0, -1)]
    assert [table.tolist() for table in timetable.count_down(horizon)] == expected


def test_a_tiny_chance_of_a_huge_reward_counts():
    """The St Petersburg game, of 150 tosses at most: each toss adds 1 to the expected prize."""
    tosses = np.arange(150)[:, None, None]
    next_states, prizes = np.minimum(tosses + [0, 1], 149), 2.0 ** (tosses + 1) * [1, 0]
    game = FiniteMDP.from_branches(tosses.ravel() == 0, [[[0.5, 0.5]]], next_states, prizes, [[[True, False]]])
    assert ExactScorer(game, horizon=150)(None) == pytest.approx(150, rel=1e-12)
