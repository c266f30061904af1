"""Returns on tables that are large enough for several steps to be taken in a copy, against a sparse matrix."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse

from rl_agents.planning import ExactScorer
from rl_envs.finite import FiniteEnv
from rl_envs.mdp import FiniteMDP


@pytest.mark.parametrize("seed", range(30))
def test_the_return_and_the_chance_of_being_cut_short(seed):
    random = np.random.default_rng(seed)
    n, horizon, gamma = random.integers(300, 3000), int(random.choice([30, 65, 700])), random.choice([0.95, 1.0])
    chances, reach = random.dirichlet(np.ones(3), (n, 2)), random.choice([4, 30, n])
    chances[random.random((n, 2)) < 0.1] = 0, 1, 0
    following = (np.arange(n)[:, None, None] + random.integers(-reach, reach + 1, (n, 2, 3))) % n
    rewards, ends = random.normal(size=(n, 2, 3)), random.random((n, 2, 3)) < random.choice([0, 0.01, 0.1])
    start = np.bincount(random.integers(n, size=20), minlength=n) / 20
    scorer = ExactScorer(FiniteEnv(FiniteMDP.from_branches(start, chances, following, rewards, ends)), gamma, horizon)

    mixed, actions = random.dirichlet(np.ones(2), n), random.integers(2, size=n)
    mixed[::3] = 1, 0
    for policy, table in (mixed, mixed), (actions, np.eye(2)[actions]):
        weights = table[..., None] * chances
        matrix = sparse.csr_array(((weights * ~ends).ravel(), (following.ravel(), np.arange(n).repeat(6))), (n, n))
        mass, expected = start, 0.0
        for step in range(horizon):
            expected, mass = expected + gamma**step * mass @ (weights * rewards).sum(axis=(1, 2)), matrix @ mass
        assert scorer.score(policy, deterministic=False) == pytest.approx((expected, mass.sum()), abs=1e-9)
        assert scorer._distribution.local.n_rows


@pytest.mark.parametrize("seed", range(5))
def test_a_distribution_that_has_settled_is_not_followed_to_a_far_horizon(seed):
    env = gym.make("rl_envs/RandomMDP-v0", n_states=400, task_seed=seed)
    scorer, actions = ExactScorer(env, horizon=10**12), np.random.default_rng(seed).integers(2, size=400)
    for policy in None, actions:
        assert scorer(policy) / 1e12 == pytest.approx(scorer.gain(policy), abs=1e-8)
