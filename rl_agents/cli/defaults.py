"""The agents and the budget that suit an env, for when none are given."""

from collections.abc import Iterable
from typing import Any

import gymnasium as gym

from rl_agents.experiments.agent_factories import AgentFactory, is_ours, suits_a_table
from rl_envs.bandits.arms import BanditEnv
from rl_envs.twins import twin_of

CLASSICS = ("monte-carlo", "sarsa", "q-learning", "sarsa-lambda", "reinforce", "actor-critic")
BANDIT_STEPS, SLOW_STEPS, APPROXIMATE_STEPS, TABLE_STEPS = 1_000, 50_000, 200_000, 2_000_000


def default_agents(envs: list[gym.Env[Any, Any]]) -> tuple[str, ...]:
    """Agents that can learn all of `envs`."""
    finite = all(suits_a_table(env.observation_space) for env in envs)
    if all(isinstance(env.unwrapped, BanditEnv) for env in envs):
        return (
            ("epsilon-greedy", "ucb", "gradient-bandit", "thompson-sampling") if finite else ("q-learning", "lin-ucb")
        )
    if not all(isinstance(env.action_space, gym.spaces.Discrete) for env in envs):
        return "ppo", "a2c", "reinforce", "actor-critic"
    return CLASSICS if finite else ("sarsa-lambda", "reinforce", "actor-critic", "a2c", "ppo")


def default_agent(env: gym.Env[Any, Any]) -> str:
    """The one agent to train or show on `env`."""
    agents = default_agents([env])
    return next(name for name in ("ucb", "lin-ucb", "q-learning", "ppo") if name in agents)


def default_steps(env: gym.Env[Any, Any], factories: Iterable[AgentFactory]) -> int:
    """A budget that the slowest of the agents can afford on `env`."""
    factories = list(factories)
    if isinstance(env.unwrapped, BanditEnv):
        return BANDIT_STEPS
    if twin_of(env.unwrapped) is None or not all(is_ours(factory.agent) for factory in factories):
        return SLOW_STEPS
    tables = all(factory.policy_for(env) == "TabularPolicy" for factory in factories)
    return TABLE_STEPS if tables else APPROXIMATE_STEPS
