"""Whatever is done to an env between calls or in a callback, the two loops learn the same or both refuse."""

import contextlib
import functools
import random
import zlib

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TimeLimit, TransformReward
from stable_baselines3.common.vec_env import DummyVecEnv

import rl_agents as rl
from rl_agents.callbacks import Every

pytestmark = pytest.mark.usefixtures("interpreted")


def lower_reward(step):
    @functools.wraps(step)
    def patched(*args):
        observation, reward, *rest = step(*args)
        return observation, reward - 1, *rest

    return patched


# Each edit is a statement. `pick` chooses at random, `patch` lasts for one run, and `new` makes an env of the same id.
ANY_ENV = [
    "env._max_episode_steps = pick(1, 7, 7.5, 1000, np.int32(9), np.inf)",
    "env._elapsed_steps = pick(0, 3, 10_000)",
    "bare.np_random = pick(np.random.default_rng(1), np.random.Generator(np.random.Philox(1)))",
    "env.reset(seed=pick(1, 2))",
    "patch(type(bare), 'step', lower_reward(type(bare).step))",
    "patch(TimeLimit, 'step', lower_reward(TimeLimit.step))",
    "bare.step = lower_reward(bare.step)",
    "env.env.step = lower_reward(env.env.step)",
    "undo()",
    "env.env = TransformReward(env.env, lambda reward: 2 * reward)",
    "env.env = TimeLimit(env.env, 5); env.env._elapsed_steps = pick(0, env._elapsed_steps)",
    "env.env = new().env",
    "env.env = new().env; env.env.reset(seed=4)",
    "pick(env, bare).observation_space = pick(Discrete(3), Discrete(99), Box(-1, 1, (7,)))",
    "pick(env, bare).action_space = pick(Discrete(1), Discrete(9))",
    "vec.envs[0] = new(); vec.envs[0].reset(seed=5)",
]
EDITS = {
    "FrozenLake-v1": [
        "bare.P[pick(0, 1, 4)][pick(0, 1, 2, 3)] = [(1.0, pick(0, 14, np.int8(8)), pick(3, np.float32(0.1)), False)]",
        "bare.P[0][0] = pick([(0.5, 1, 1.0, False)], [(1.0, 99, 0.0, False)], [(1.0, -1, 0.0, False)], [])",
        "bare.P[0][1] = [[0.5, 1, 1.0, 0], [0.5, 4, 2.0, 1]]",
        "bare.initial_state_distrib = np.eye(16)[pick(2, 14)]",
        "bare.initial_state_distrib = np.ones(64) / 64",
        "bare.s = pick(np.int64(bare.s), float(bare.s), 16, -1, 2.5)",
        "bare.__init__(map_name=pick('4x4', '8x8'), is_slippery=False)",
    ],
    "CartPole-v1": [
        "bare.gravity = pick(1, 30.0, -5.0, np.float32(3.3), np.float64(2), '9.8', None)",
        "bare.length = pick(0.1, 2, np.array([0.5]), np.float32(0.3))",
        "bare.kinematics_integrator = 'semi-implicit'",
        "bare.state = pick(np.float32(bare.state), list(bare.state), np.zeros(5), None, 0.0)",
        "bare.__init__(sutton_barto_reward=True)",
    ],
    "rl_envs/Cliff-v0": [
        "bare.state = pick(np.int8(bare.state), 48, -1)",
        "bare.__init__(cliff_reward=-3); bare.state = 48",
        "bare.__init__(cliff_reward=-3); bare.reset(seed=1)",
        "env.env = gym.make('rl_envs/FourRooms-v0').env; env.env.reset(seed=0)",
        "bare.total_steps = 5",
    ],
    "rl_envs/Bandit-v0": [
        "bare.dynamics.means = np.arange(pick(10.0, 3.0, 30.0))",
        "bare.dynamics.std = pick(0, 5.0)",
        "bare.__init__(n_arms=pick(10, 3, 30), task_seed=1); bare.reset(seed=0)",
        "patch(type(bare.dynamics), 'payout', lambda self, arm, random: float(arm))",
        "bare.dynamics.payout = lambda arm, random: -float(arm)",
    ],
}


def learned(model):
    """Like the fixture of this name, but with checksums: tile coding has many weights."""
    sums = [
        zlib.crc32(np.asarray(value).tobytes()) for own in model.get_parameters().values() for value in own.values()
    ]
    return model.num_timesteps, model.history.returns.tolist(), model.history.lengths.tolist(), sums


def run(name, seed, fuse):
    """The edits made, and what was learned after each call until one was refused."""
    choices, made, results = random.Random(seed), [], []

    def new():
        env = gym.make(name, max_episode_steps=30)
        env.np_random = np.random.default_rng(seed)
        return env

    env, vec = new(), None
    if seed % 4 == 0:
        vec = pytest.importorskip("stable_baselines3.common.vec_env").DummyVecEnv([lambda: env])
    policy = "LinearPolicy" if name == "CartPole-v1" else "TabularPolicy"
    model = rl.QLearning(policy, env if vec is None else vec, seed=seed, fuse=fuse).learn(40)
    assert model.compiled == fuse

    with pytest.MonkeyPatch.context() as patches:

        def edit(*_):
            made.append(choices.choice(choices.choice([ANY_ENV, EDITS[name]])))
            names = dict(env=env, bare=env.unwrapped, vec=vec, new=new, patch=patches.setattr, undo=patches.undo)
            names |= dict(pick=lambda *options: choices.choice(options), Box=Box, Discrete=Discrete, np=np)
            with contextlib.suppress(AttributeError, TypeError, ValueError):  # an env may refuse the edit itself
                exec(made[-1], globals() | names | dict(TimeLimit=TimeLimit, TransformReward=TransformReward))

        for _ in range(3):
            callback = Every(edit, steps=25) if choices.random() < 0.4 else edit()
            try:
                model.learn(40, callback, reset_num_timesteps=choices.random() < 0.5)
            except Exception:
                return made, [*results, "refused"]
            results.append(learned(model))
    return made, results


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", EDITS)
def test_the_two_loops_agree_or_both_refuse(name):
    finished = 0
    for seed in range(40):
        (edits, fused), (_, stepped) = (run(name, seed, fuse) for fuse in (True, False))
        assert repr(fused) == repr(stepped), (seed, edits)
        finished += fused[-1] != "refused"
    assert finished >= 10


def test_the_two_loops_agree_after_the_agent_is_moved():
    results = []
    for fuse in True, False:
        env = gym.make("rl_envs/Cliff-v0")
        model = rl.QLearning("TabularPolicy", env, seed=0, fuse=fuse).learn(40)
        env.unwrapped.state = 11
        results.append(learned(model.learn(40, reset_num_timesteps=False)))
    assert results[0] == results[1]


def test_envs_that_share_a_generator_are_stepped():
    envs = [gym.make("rl_envs/Cliff-v0", slip=0.2) for _ in range(2)]
    envs[0].unwrapped.np_random = envs[1].unwrapped.np_random
    assert not rl.QLearning("TabularPolicy", DummyVecEnv([lambda env=env: env for env in envs])).learn(10).compiled
