"""The defaults solve the classic problems within the budgets that the docs state."""

import gymnasium as gym
import numpy as np
import pytest

import rl_agents as rl

SEEDS = range(10)


def greedy_episode(model, env, observation):
    total, done = 0.0, False
    while not done:
        observation, reward, terminated, truncated, _ = env.step(model.predict(observation, deterministic=True)[0])
        total, done = total + reward, terminated or truncated
    return total


def greedy_return(model, episodes=5):
    env = gym.make(model.env_id)
    return np.mean([greedy_episode(model, env, env.reset(seed=10_000 + episode)[0]) for episode in range(episodes)])


def mountain_return(model):
    """The mean over an even grid of the car's starts, so that no draw of easy or hard starts decides it."""
    env, returns = gym.make("MountainCar-v0"), []
    for position in np.linspace(-0.599, -0.401, 100):
        observation, _ = env.reset(options={"low": position, "high": position})
        returns.append(greedy_episode(model, env, observation))
    return np.mean(returns)


@pytest.mark.slow
@pytest.mark.parametrize("cls", [rl.REINFORCE, rl.ActorCritic])
def test_policy_gradients_balance_the_pole(cls):
    returns = [greedy_return(cls("MlpPolicy", "CartPole-v1", seed=seed).learn(150_000)) for seed in SEEDS]
    assert sum(value >= 475 for value in returns) >= 8


def test_sarsa_lambda_climbs_the_mountain():
    """Gymnasium counts a mean return of -110 over 100 episodes as solved."""
    models = (rl.SarsaLambda("LinearPolicy", "MountainCar-v0", seed=seed).learn(500_000) for seed in SEEDS)
    assert sum(mountain_return(model) >= -110 for model in models) >= 8


def test_ppo_swings_the_pendulum_up():
    model = rl.PPO("MlpPolicy", "Pendulum-v1", gamma=0.9, learning_rate=1e-3, seed=0).learn(150_000)
    assert greedy_return(model, 10) > -400 > -1000 > np.mean(model.history.returns[:10])
