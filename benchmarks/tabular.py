"""Tabular learning beside JAX and a NumPy loop; `predict` beside SB3's; starting up, warm and cold."""

import os
import tempfile
from functools import partial

import gymnasium as gym
import numpy as np
import numpy_loop
from measure import KEPT_SHARE, Result, python, seconds

import rl_agents as rl

SETTINGS = {"learning_rate": 0.5, "epsilon": 0.1, "gamma": 0.99, "seed": 0}
ENVS = ("CliffWalking-v1", "Taxi-v4", "FrozenLake8x8-v1")


def against_jax(agent, algorithm, steps, *targets):
    import jax_tabular

    results = []
    for env_id in ENVS:
        train, env = jax_tabular.jax.jit(jax_tabular.build(algorithm, env_id, steps)), gym.make(env_id)
        ours, peer = seconds(
            lambda env=env: agent("TabularPolicy", env, **SETTINGS).learn(steps),
            lambda train=train: train(np.uint32(2463534242)).block_until_ready(),
        )
        results.append(Result(f"{agent.__name__}, {env_id}", steps / ours, steps / peer, "steps/s", "JAX", *targets))
    return results


def row_1():
    return against_jax(rl.QLearning, "q", 20_000_000, 1.5, 2)


def row_2():
    return against_jax(rl.SarsaLambda, "sarsa-lambda", 5_000_000, 1.7, 3)


def row_4():
    results, steps = [], 100_000
    for env_id in "CliffWalking-v1", "rl_envs/Cliff-v0":
        env = gym.Wrapper(gym.make(env_id))  # an unknown wrapper keeps it off the fused loop
        ours, peer = seconds(
            lambda env=env: rl.QLearning("TabularPolicy", env, **SETTINGS).learn(steps),
            partial(numpy_loop.learn, env, steps),
        )
        case = f"QLearning stepping {env_id} in Python"
        results.append(Result(case, steps / ours, steps / peer, "steps/s", "NumPy loop", 1.5, 2))
    return results


def row_10():
    import stable_baselines3 as sb3

    def ask(model, observation):
        for _ in range(5000):
            model.predict(observation, deterministic=True)

    results = []
    for agent, policy, peer, env_id in [
        (rl.QLearning, "TabularPolicy", sb3.DQN, "rl_envs/Cliff-v0"),
        (rl.DQN, "MlpPolicy", sb3.DQN, "CartPole-v1"),
        (rl.PPO, "MlpPolicy", sb3.PPO, "CartPole-v1"),
        (rl.PPO, "MlpPolicy", sb3.PPO, "Pendulum-v1"),
    ]:
        observation = gym.make(env_id).reset(seed=0)[0]
        times = seconds(
            *(partial(ask, model, observation) for model in (agent(policy, env_id), peer("MlpPolicy", env_id)))
        )
        case = f"predict, {agent.__name__} {policy}, {env_id}"
        results.append(Result(case, *(time / 5000 * 1e6 for time in times), "µs", f"SB3 {peer.__name__}"))
    return results


def versions():
    """The variables with which a new process imports this code, and the last release."""
    return [dict(os.environ), os.environ | {"PYTHONPATH": os.environ["RELEASE_FOLDER"]}]


def row_14():
    ours = 'import rl_agents; rl_agents.QLearning("TabularPolicy", "rl_envs/Cliff-v0", seed=0).learn(100_000)'
    jax = """import jax_tabular, jax, numpy
jax.jit(jax_tabular.build("q", "CliffWalking-v1", 100_000))(numpy.uint32(1)).block_until_ready()"""
    case = "A new process learns the cliff for 100k steps"
    own, released = seconds(*(partial(python, "-c", ours, env=variables) for variables in versions()), repeats=9)
    peers = seconds(partial(python, "numpy_loop.py"), partial(python, "-c", jax))
    yield from (Result(case, own, peer, "s", name) for name, peer in zip(("NumPy loop", "JAX"), peers, strict=True))
    yield Result(case, own, released, "s", "the last release", KEPT_SHARE)


FIRST_LEARN = """import time, rl_agents
model, start = rl_agents.{}, time.perf_counter()
model.learn(1)
print(time.perf_counter() - start)"""


def row_15():
    def cold(agent, variables):
        with tempfile.TemporaryDirectory() as cache:
            return float(python("-c", FIRST_LEARN.format(agent), env=variables | {"NUMBA_CACHE_DIR": cache}))

    for agent in [
        'QLearning("TabularPolicy", "rl_envs/Cliff-v0")',
        'REINFORCE("TabularPolicy", "rl_envs/Cliff-v0")',
        'PPO("MlpPolicy", "CartPole-v1")',
    ]:
        times = np.median([[cold(agent, variables) for variables in versions()] for _ in range(3)], axis=0)
        yield Result(f"First compile, {agent.split('(')[0]}", *times, "s", "the last release", KEPT_SHARE)
