"""Each of `solve`'s methods, and its error bound, against policy iteration by dense linear solves."""

import gc
import weakref

import gymnasium as gym
import numpy as np
import pytest

from rl_agents.planning import policy_evaluation, solve
from rl_envs import FiniteMDP

# For each family, the numbers of actions and of outcomes, and the successors of the states s, [states, 1, 1].
FAMILIES = {
    "random": (3, 3, lambda s, draw: draw(0, len(s))),
    "deterministic": (3, 1, lambda s, draw: draw(0, len(s))),
    "banded": (3, 3, lambda s, draw: (s + draw(-3, 3)).clip(0, len(s) - 1)),
    "ring": (2, 2, lambda s, draw: (s + draw(-2, 3)) % len(s)),
    "periodic": (2, 2, lambda s, draw: (s + 1 + 4 * draw(0, len(s))) % len(s)),
    "separate": (3, 2, lambda s, draw: s // 4 * 4 + draw(0, 4)),
    "many actions": (40, 2, lambda s, draw: draw(0, len(s))),
    "long rows": (4, 19, lambda s, draw: draw(0, len(s))),
    "consecutive": (4, 18, lambda s, draw: (s + draw(-12, -6)[..., :1]).clip(0, len(s) - 18) + np.arange(18)),
}


def problem(family, seed, n=None):
    """An MDP with some endings, illegal actions, ties and scale, and its arrays. T leaves out the chance of ending."""
    random, (k, width, successors) = np.random.default_rng(seed), FAMILIES[family]
    n = n or 4 * random.integers(5, 30)
    following = successors(np.arange(n)[:, None, None], lambda low, high: random.integers(low, high, (n, k, width)))
    chances = random.dirichlet(np.ones(width), (n, k))
    ends = [following < 0, following == 0, random.random(following.shape) < 0.1][seed % 3]
    R = (random.normal(size=(n, k)) + random.choice([-3, 0, 3])).round(random.choice([0, 9])) * 10.0 ** (seed % 5 - 2)
    legal = (random.random((n, k)) < 0.8) | (np.arange(k) == 1)
    T = np.zeros((n, k, n))
    np.add.at(T, (*np.indices(following.shape)[:2], following), chances * ~ends)
    return FiniteMDP.from_branches(np.ones(n) / n, chances, following, R[..., None], ends, legal=legal), T, R, legal


def check(mdp, T, R, legal, gamma, tol):
    found, states = solve(mdp, gamma, tol=tol), np.arange(len(T))
    actions = found.policy
    for _ in range(100):
        v = np.linalg.solve(np.eye(len(T)) - gamma * T[states, actions], R[states, actions])
        q = np.where(legal, R + gamma * T @ v, -np.inf)
        rounding = 1e-15 * abs(v).max()
        if not (better := q.max(axis=1) > q[states, actions] + 10 * rounding).any():
            break
        actions = np.where(better, q.argmax(axis=1), actions)
    assert found.converged and not better.any() and legal[states, found.policy].all()
    assert found.error_bound <= max(tol, 20 * (rounding + 1e-15 * abs(R).max()) / (1 - gamma))
    assert max(abs(found.v - v).max(), abs(found.q[legal] - q[legal]).max()) <= found.error_bound + rounding


@pytest.mark.parametrize("family", FAMILIES)
def test_the_error_is_within_the_bound_and_the_bound_within_tol(family):
    for seed in range(6):
        for gamma, tol in (0.0, 1e-9), (0.5, 0.0), (0.9, 0.1), (0.99, 1e-6), (0.9999, 1e-2), (0.9999, 1e-9):
            check(*problem(family, seed), gamma, tol)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["banded", "deterministic"])
def test_loops_compiled_for_one_length_of_row(family, monkeypatch):
    monkeypatch.setattr("rl_agents.planning.compiled_mdp.UNROLL_OUTCOMES", 0)
    for seed in range(6):
        check(*problem(family, seed), 0.999, 1e-6)


@pytest.mark.parametrize(
    ("name", "settings"), [("RandomMDP", {"n_states": 2000}), ("CarRental", {}), ("RiverSwim", {"n_states": 2000})]
)
def test_a_gamma_near_one_takes_few_sweeps(name, settings):
    found = solve(gym.make(f"rl_envs/{name}-v0", **settings), 0.9999, tol=1e-4)
    assert found.error_bound <= 1e-4 and found.backups.sum() < 300 * len(found.v)


@pytest.mark.slow
def test_it_stops_when_only_rounding_is_left():
    found = solve(gym.make("rl_envs/RandomMDP-v0", n_states=20_000), 1 - 1e-6, tol=0)
    assert found.converged and found.iterations < 15 and found.error_bound < 1e-8 * found.start_value


@pytest.mark.parametrize("family", ["banded", "deterministic"])
def test_chains_that_mix_slowly_take_few_sweeps_too(family):
    mdp, *_ = problem(family, 0, 1000)
    found = solve(mdp, 0.999, tol=1e-6)  # value iteration takes over 10,000 sweeps
    assert found.reason.startswith("converged") and found.backups.sum() < 1000 * mdp.n_states


def test_an_infinite_value_beside_an_impossible_outcome_of_a_long_row():
    ending = [(0.05, 0, -1.0, True)] * 20 + [(0.0, 1, 0.0, False)]
    mdp = FiniteMDP.from_outcomes([[ending], [[(1.0, 1, -1.0, False)]]], [1, 0])
    assert policy_evaluation(mdp).q.ravel() == pytest.approx([-1, -np.inf])


def test_what_is_kept_of_a_table_goes_with_it():
    mdp, *_ = problem("random", 0)
    solve(mdp, 0.9)
    table, mdp = weakref.ref(mdp.probabilities), None
    gc.collect()
    assert table() is None
