"""A deterministic policy's return on a small table, against powers of its matrix."""

import numpy as np
import pytest

from rl_agents.planning import ExactScorer
from rl_envs.finite import FiniteEnv
from rl_envs.mdp import FiniteMDP


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("certain", [False, True])
def test_the_return_and_the_chance_of_being_cut_short(certain, seed):
    random = np.random.default_rng(seed)
    n, horizon, gamma = random.integers(3, 30), int(random.choice([1, 2, 7, 1000])), random.choice([0.0, 0.9, 1.0])
    chances = random.dirichlet(np.ones(3), (n, 2))
    chances[1:][random.random((n - 1, 2)) < 0.3] = 0, 1, 0
    following = (random.integers(n, size=(n, 2, 1)) + np.arange(3)) % n
    rewards, ends = random.normal(size=(n, 2, 3)), random.random((n, 2, 3)) < random.choice([0, 0.2, 1])
    if certain:
        chances, following, rewards, ends = np.ones((n, 2, 1)), following[..., :1], rewards[..., :1], ends[..., :1]
    start, actions = np.append([0.3, 0, 0.7], np.zeros(n - 3)), random.integers(2, size=n)
    scorer = ExactScorer(FiniteEnv(FiniteMDP.from_branches(start, chances, following, rewards, ends)), gamma, horizon)

    taken, matrix = (np.arange(n), actions), np.zeros((n, n))
    np.add.at(matrix, (np.arange(n)[:, None], following[taken]), (chances * ~ends)[taken])
    mass, expected = start, 0.0
    for step in range(horizon):
        expected, mass = expected + gamma**step * mass @ (chances * rewards).sum(axis=2)[taken], mass @ matrix
    assert scorer._chain is not None
    scorer.score(1 - actions)
    assert scorer.score(actions) == pytest.approx((expected, mass.sum()), abs=1e-9)


def test_a_loop_is_summed_to_a_far_horizon():
    """One step of 5 leads into a loop that pays 1 and 2 in turn."""
    table = FiniteMDP.from_branches([1, 0, 0], 1.0, [[[1]], [[2]], [[1]]], [[[5]], [[1]], [[2]]], False)
    assert ExactScorer(table, horizon=10**12 + 2).score(np.zeros(3, int)) == (5 + 1.5e12 + 1, 1)
    assert ExactScorer(table, 0.5, 10**12)(np.zeros(3, int)) == pytest.approx(5 + 0.5 * (1 + 0.5 * 2) / 0.75)
