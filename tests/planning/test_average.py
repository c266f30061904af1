"""The average reward, against the book's problems, matrix powers and trying every policy."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx

from rl_agents.planning import ExactScorer, PrecisionError, exact_gain, policy_evaluation, policy_iteration, solve
from rl_envs import FiniteMDP

planners = pytest.mark.parametrize("planner", [solve, policy_iteration])


@planners
def test_access_control(planner):
    env = gym.make("rl_envs/AccessControl-v0")
    best = planner(env, average_reward=True)
    assert best.converged and best.gain == approx(2.747642, abs=1e-6) and best.gain_error_bound < 1e-12
    assert best.policy.reshape(11, 4).T.tolist() == [[0] * fewest + [1] * (11 - fewest) for fewest in (11, 4, 1, 1)]
    assert abs(np.diff(best.q[4:])).min() == approx(0.0031, abs=5e-5) and best.optimal_actions.sum() == 44
    gains = [exact_gain(policy, env) for policy in (best, [1] * 44, None)]
    assert gains == approx([2.747642, 2.181413, 1.698242], abs=1e-6)
    assert policy_iteration(env, epsilon=0.1, average_reward=True).gain == approx(2.646894, abs=1e-6)


@planners
def test_periodic_chains(planner):
    assert planner("rl_envs/Grid5x5-v0", average_reward=True).gain == approx(2)
    assert policy_evaluation("rl_envs/Grid5x5-v0", average_reward=True).gain == approx(-0.011220, abs=1e-6)
    ring = FiniteMDP.from_outcomes([[[(1, (s + 1) % 3, s == 2, False)]] for s in range(3)], [1, 0, 0])
    for found in planner(ring, average_reward=True), policy_evaluation(ring, average_reward=True):
        assert [found.gain, *found.v] == approx([1 / 3, -1 / 3, 0, 1 / 3])


def long_run(P, r):
    """Gains and differential values, from the limit of a lazy chain, which has no period."""
    limit = (np.eye(len(P)) + P) / 2
    for _ in range(40):
        limit = limit @ limit
        limit /= limit.sum(axis=1, keepdims=True)
    return limit @ r, np.linalg.solve(np.eye(len(P)) - P + limit, r - limit @ r)


@pytest.mark.filterwarnings("ignore:no goal")
@pytest.mark.parametrize("seed", range(60))
def test_small_problems_with_any_classes_and_endings(seed):
    random = np.random.default_rng(seed)
    n, k = random.integers(1, 6), random.integers(1, 4)
    start, states = random.multinomial(2, np.ones(n) / n) / 2, np.arange(n)
    T, R, table = np.zeros((n, k, n)), random.integers(-2, 3, (n, k)), [[[] for _ in range(k)] for _ in range(n)]
    for s, a in np.ndindex(n, k):
        for p in [[1.0], [1.0], [0.25, 0.0, 0.75]][random.integers(3)]:
            following, ends = random.integers(s * (seed % 2), n), random.random() < 0.1
            table[s][a].append((p, following, R[s, a], ends))
            T[s, a] += p * (start if ends else states == following)
    legal = (random.random((n, k)) < 0.8) | (np.arange(k) == 0)
    mdp = FiniteMDP.from_outcomes(table, start, legal)
    choices = itertools.product(*map(np.flatnonzero, legal))
    best = np.max([long_run(T[states, a], R[states, a])[0] for a in choices], axis=0)
    found = [planner(mdp, average_reward=True) for planner in (solve, policy_iteration)]
    for each in found:
        assert each.converged and each.gains == approx(best, abs=each.gain_error_bound + 1e-14, rel=0)
    for each in *found, policy_evaluation(mdp, average_reward=True):
        gains, v = long_run(np.einsum("sa,sat->st", each.probabilities, T), (each.probabilities * R).sum(axis=1))
        assert each.gains == approx(gains, abs=each.gain_error_bound + 1e-14, rel=0)
        assert each.v == approx(v, abs=each.error_bound + 1e-13, rel=0) and each.error_bound < 1e-8
        assert [each.gain, exact_gain(each, mdp, deterministic=False)] == approx([start @ gains] * 2)
    early = policy_iteration(mdp, initial_policy=[0] * n, max_iterations=0, average_reward=True)
    assert (best - early.gains).max() <= early.gain_error_bound + 1e-14


@pytest.mark.parametrize("n_states", [50, 3000])
def test_a_long_river(n_states):
    # Swimming on, the last state holds 7/8 as much time as the one before it, and each earlier one 1/7 of the next.
    env, share = gym.make("rl_envs/RiverSwim-v0", n_states=n_states), (7 / 8) / (7 / 8 + 7 / 6)
    best = solve(env, average_reward=True)
    assert best.policy.all() and best.gain == approx(0.6 * share, abs=best.gain_error_bound) and best.error_bound < 1e-5
    scorer, trapped = ExactScorer(env), np.arange(n_states) > 0
    assert [scorer.gain(best), scorer.gain(trapped.astype(int))] == approx([0.6 * share, 0.005])
    with pytest.raises(PrecisionError, match="too long"):
        policy_evaluation(env, trapped.astype(int), average_reward=True)


@pytest.mark.slow
def test_a_large_random_mdp_against_a_long_horizon(monkeypatch):
    monkeypatch.delattr("scipy.sparse.linalg.splu")  # whose factors would fill in, and take minutes
    env = gym.make("rl_envs/RandomMDP-v0", n_states=20_000)
    best, totals = solve(env, average_reward=True), [solve(env, horizon=steps).start_value for steps in (500, 501)]
    assert best.gain == approx(totals[1] - totals[0], abs=1e-9) and best.gain_error_bound < 1e-9


def test_probabilities_that_only_nearly_sum_to_one():
    T = np.full((3, 1, 3), 0.3333333)
    found = solve((T, np.array([0.0, 0.0, 3000.0])), average_reward=True)
    assert found.gain == approx(1000) and found.gain_error_bound < 1e-9


def test_settings_with_no_effect_are_refused():
    for setting in {"gamma": 0.9}, {"horizon": 5}:
        for planner in solve, policy_iteration, policy_evaluation:
            with pytest.raises(ValueError, match=next(iter(setting))):
                planner("rl_envs/RiverSwim-v0", average_reward=True, **setting)
    with pytest.raises(AttributeError, match="average_reward=True"):
        _ = solve("rl_envs/Cliff-v0").gain
