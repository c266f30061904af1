"""With no settings given, the agents learn."""

import gymnasium as gym
import numpy as np
import pytest

import rl_agents as rl


def returns(agent, env_id, seeds, steps=2_000_000):
    env = gym.make(env_id)
    return np.array(
        [rl.exact_return(agent("TabularPolicy", env, seed=seed).learn(steps), env) for seed in range(seeds)]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "agent", [rl.MonteCarlo, rl.Sarsa, rl.DoubleQLearning, rl.SarsaLambda, rl.REINFORCE, rl.ActorCritic]
)
def test_the_cliff(agent):
    assert (returns(agent, "rl_envs/Cliff-v0", 100) >= -21).sum() >= 95


def test_q_learning_always_finds_the_shortest_path():
    assert set(returns(rl.QLearning, "rl_envs/Cliff-v0", 100)) == {-13}


@pytest.mark.parametrize("agent", [rl.MonteCarlo, rl.Sarsa, rl.QLearning, rl.SarsaLambda, rl.REINFORCE, rl.ActorCritic])
def test_frozen_lake_reaches_its_registered_threshold(agent):
    assert np.median(returns(agent, "FrozenLake-v1", 5)) >= gym.spec("FrozenLake-v1").reward_threshold


@pytest.mark.parametrize("agent", [rl.EpsilonGreedy, rl.UCB, rl.GradientBandit, rl.ThompsonSampling])
def test_bandit_agents_find_the_best_arm(agent):
    env = gym.make("rl_envs/Bandit-v0", means=[0, 1, 0, 2, 0, 0, 1, 0, 0, 0])
    assert {
        agent("TabularPolicy", env, seed=seed).learn(5000).predict(0, deterministic=True)[0] for seed in range(5)
    } == {3}
