"""The fused loop is only a faster way to get what stepping the env gives."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

import rl_agents as rl
from rl_envs.grids import GridWorld

BANDITS = {"epsilon-greedy", "ucb", "gradient-bandit", "thompson-sampling"}
SLIPPERY = {"id": "rl_envs/GridWorld-v0", "layout": ["S..C", ".#H.", "S..G"], "slip": 0.2, "max_episode_steps": 30}


def outcome(agent, make_env, fuse, policy="TabularPolicy", **settings):
    """All that a run leaves behind, down to what the env does next."""
    env = make_env()
    model = agent(policy, env, seed=5, fuse=fuse, **settings).learn(1500).learn(701, reset_num_timesteps=False)
    assert model.compiled == fuse
    after = []
    for _ in range(40):
        after.append(env.step(0)[:4])
        if after[-1][2] or after[-1][3]:
            after.append(env.reset()[0])
    history = model.history.returns, model.history.lengths, model.history.timesteps, model.history.errors
    assert any(weights.any() for weights in model.get_parameters()["policy"].values())
    return model.get_parameters(), history, model.num_timesteps, after


def assert_same_on_both(agent, make_env, **settings):
    np.testing.assert_equal(outcome(agent, make_env, True, **settings), outcome(agent, make_env, False, **settings))


@pytest.mark.parametrize("name", sorted(rl.AGENTS.keys() - BANDITS - {"lin-ucb"}))
@pytest.mark.parametrize(
    "env", [SLIPPERY, {"id": "FrozenLake-v1", "reward_schedule": (1, -1, -0.1)}], ids=["ours", "gymnasium"]
)
def test_every_agent(name, env):
    assert_same_on_both(rl.AGENTS[name], lambda: gym.make(**env))


@pytest.mark.parametrize("name", sorted(BANDITS))
def test_every_bandit_agent(name):
    assert_same_on_both(rl.AGENTS[name], lambda: gym.make("rl_envs/Bandit-v0"))


def test_the_contextual_bandit():
    assert_same_on_both(rl.LinUCB, lambda: gym.make("rl_envs/ContextualBandit-v0"), policy="LinearPolicy")


OURS = [name for name in gym.registry if name.startswith("rl_envs/") and "Contextual" not in name]
THEIRS = ["CliffWalking-v1", "CliffWalkingSlippery-v1", "FrozenLake8x8-v1", "Taxi-v4"]


@pytest.mark.parametrize("env_id", OURS + THEIRS)
def test_every_env(env_id):
    assert_same_on_both(rl.QLearning, lambda: gym.make(env_id), policy_kwargs={"initial_value": 0.5})


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (SLIPPERY | {"obs_type": "coords"}, {}),
        ({"id": "rl_envs/GridWorld-v0", "layout": ["S.#G", "...."], "changes": {900: ["S..G", "..#."]}}, {}),
        ({"id": "rl_envs/Bandit-v0", "drift": 0.1}, {}),
        ({"id": "Taxi-v4"}, {"action_masks": "info"}),
        (SLIPPERY, {"epsilon": rl.EpisodeSchedule(1, 0.9), "learning_rate": lambda left: 0.1 + 0.5 * left}),
    ],
)
def test_variations(env, settings):
    assert_same_on_both(rl.QLearning, lambda: gym.make(**env), **settings)


class Windfall(GridWorld):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, 7.0, *rest


class PayingLimit(gym.wrappers.TimeLimit):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, 7.0, *rest


def patched():
    env = gym.make("FrozenLake-v1")
    env.unwrapped.step = lambda action: (0, 7.0, True, False, {})
    return env


@pytest.mark.parametrize(
    "make_env",
    [
        lambda: Windfall(["S.G"]),
        lambda: PayingLimit(GridWorld(["S.G"]), 9),
        lambda: gym.wrappers.TransformReward(gym.make("rl_envs/Cliff-v0"), lambda reward: 7.0),
        patched,
    ],
)
def test_anything_that_may_be_another_problem_is_stepped(make_env):
    model = rl.QLearning("TabularPolicy", make_env(), seed=0).learn(total_episodes=2)
    assert not model.compiled
    assert (model.history.returns == 7 * model.history.lengths).all()


def test_the_fickle_passenger_is_stepped():
    assert not rl.QLearning("TabularPolicy", gym.make("Taxi-v4", fickle_passenger=True)).learn(10).compiled


def test_an_edit_to_p_between_calls_is_seen():
    env = gym.make("FrozenLake-v1")
    model = rl.QLearning("TabularPolicy", env, seed=0).learn(100)
    for outcomes in env.unwrapped.P[0].values():
        outcomes[:] = [(1 / 3, 1, 7.0, True)] * 3
    assert set(model.learn(100).history.returns) == {7.0}
    assert model.compiled


@pytest.mark.parametrize("fuse", [True, False])
def test_budgets_are_exact(fuse):
    model = rl.Sarsa("TabularPolicy", "rl_envs/Cliff-v0", seed=0, fuse=fuse)
    assert model.learn(4097).num_timesteps == 4097
    assert len(model.learn(total_episodes=33).history) == 33
    assert model.num_timesteps == model.history.lengths.sum() == model.history.timesteps[-1]
    assert model.learn(0).num_timesteps == 0


INTERRUPTED = """
import signal, sys, threading, rl_agents as rl
signal.signal(signal.SIGINT, signal.default_int_handler)  # a runner in the background passes it on as ignored
ctrl_c = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])  # from another thread, as Windows delivers it
model = rl.QLearning("TabularPolicy", "rl_envs/Cliff-v0", seed=0, fuse=sys.argv[1] == "fused").learn(10)
try:
    model.learn(10**15, rl.Every(lambda m: m.num_timesteps == 50_000 and ctrl_c.start() or None, steps=50_000))
except KeyboardInterrupt:
    steps = model.num_timesteps
    model.learn(100, reset_num_timesteps=False)
    print(model.num_timesteps - steps, rl.exact_return(model, model.env))
"""


@pytest.mark.parametrize("loop", ["fused", "stepwise"])
def test_ctrl_c_leaves_a_usable_model(loop):
    printed = subprocess.check_output([sys.executable, "-c", INTERRUPTED, loop], text=True, timeout=300)
    assert printed.split() == ["100", "-13.0"]
