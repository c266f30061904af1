import functools
import pickle
import random
import threading
from collections import deque
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils import EzPickle
from gymnasium.wrappers import TransformReward
from scipy import stats

from rl_envs.copying import copy_env, dumps, reseed

both_ways = pytest.mark.parametrize("copy", [copy_env, lambda env: pickle.loads(dumps(env))], ids=["here", "sent"])


class Pays(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    pay = 1.0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.pay, True, False, {}


class Easy(Pays, EzPickle):
    def __init__(self, native=False):
        EzPickle.__init__(self, native)
        self.pay, self.world = 1.0, SimpleNamespace(gravity=10, handle=threading.Lock() if native else None)


def reward(env):
    env.reset()
    return env.step(0)[1]


@both_ways
@pytest.mark.parametrize("native", [False, True])
def test_edits_to_an_ezpickle_env_are_kept(copy, native):
    env = Easy(native)
    env.pay, env.world.gravity = 5.0, 3
    spare = copy(gym.wrappers.TimeLimit(env, 3))
    assert reward(spare) == 5.0 and spare.unwrapped.world.gravity == 3 and spare.unwrapped.world is not env.world


@pytest.mark.parametrize("make", [Pays, Easy, functools.partial(Easy, True)])
def test_what_cannot_be_carried_over_is_refused(make):
    env = make()
    env.sensor = threading.Lock()
    with pytest.raises(ValueError, match="cannot be copied.*(lock|sensor)"):
        copy_env(env)


@both_ways
def test_box2d_keeps_its_settings_and_its_worlds(copy):
    pytest.importorskip("Box2D")
    lander, walker = gym.make("LunarLander-v3"), gym.make("BipedalWalker-v3")
    lander.unwrapped.gravity, walker.unwrapped.world.gravity = -3.0, (0, -2)
    for env in lander, walker:
        env.reset(seed=0)
        spare, action = copy(env), env.action_space.sample()
        assert np.array_equal(spare.reset(seed=1)[0], env.reset(seed=1)[0])
        for _ in range(5):
            np.testing.assert_allclose(spare.step(action)[0], env.step(action)[0], atol=1e-5)


@both_ways
def test_mujoco_keeps_its_model_and_state(copy):
    pytest.importorskip("mujoco")
    env = gym.make("Hopper-v5")
    env.unwrapped.model.opt.gravity[2] = -2.0
    env.reset(seed=0)
    spare = copy(env)
    for _ in range(5):
        assert np.array_equal(spare.step(np.ones(3))[0], env.step(np.ones(3))[0])


def in_a_script(env):
    scope = {"inner": env, "TransformReward": TransformReward}
    exec("def pay(): return inner.pay\nenv = TransformReward(inner, lambda r: pay())", scope)
    return scope["env"]


def patched(env):
    env.step = lambda action, step=env.step: step(action)
    return env


@both_ways
@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: TransformReward(env, lambda r: env.pay),
        patched,
        lambda env: TransformReward(env, functools.partial(lambda inner, r: inner.pay, env)),
        in_a_script,
    ],
)
def test_functions_that_point_at_the_env_point_at_the_copy(copy, wrap):
    env = wrap(Pays())
    spare = copy(env)
    env.unwrapped.pay, spare.unwrapped.pay = 2.0, 3.0
    assert (reward(env), reward(spare), reward(copy(spare))) == (2.0, 3.0, 3.0)


@both_ways
def test_a_monitors_file_is_not_written(copy, tmp_path):
    monitor = pytest.importorskip("stable_baselines3.common.monitor").Monitor(Pays(), str(tmp_path / "log"))
    before = (tmp_path / "log.monitor.csv").read_text()
    assert reward(copy(monitor)) == 1.0 and reward(copy(TransformReward(monitor, lambda r: 2 * r))) == 2.0
    monitor.close()
    assert (tmp_path / "log.monitor.csv").read_text() == before


def test_a_subclass_of_a_recorder_is_kept():
    class Doubles(gym.wrappers.RecordEpisodeStatistics):
        def step(self, action):
            return 0, 2.0, True, False, {}

    assert reward(copy_env(Doubles(Pays()))) == 2.0


@both_ways
def test_pygame_state_is_kept_and_pixels_are_still_observed(copy):
    import pygame

    env = gym.wrappers.AddRenderObservation(gym.make("CartPole-v1", render_mode="rgb_array"))
    env.unwrapped.player = pygame.Rect(1, 2, 3, 4)
    env.reset(seed=0)
    spare = copy(env)
    assert spare.unwrapped.player == (1, 2, 3, 4) and np.array_equal(spare.step(0)[0], env.step(0)[0])


class Slotted:
    __slots__ = ("rng",)


class Draws(Pays):
    shared = np.random.default_rng(0)

    def __init__(self):
        rng, self.helper = np.random.default_rng(0), Slotted()
        self.helper.rng = np.random.Generator(np.random.Philox(0))
        self.old, self.plain = np.random.RandomState(0), {"deep": [deque([random.Random(0)])]}
        self.frozen, self.closure, self.method = stats.norm(), lambda: rng.random(), random.Random(0).random
        self.frozen.random_state = np.random.default_rng(0)
        self.space = gym.spaces.Dict(a=gym.spaces.Box(0, 1, ()))
        self.parent = np.random.default_rng(0)

    def draws(self):
        generators = self.np_random, self.shared, self.helper.rng, self.old, self.plain["deep"][0][0]
        generators += self.action_space.np_random, self.parent.spawn(1)[0]
        others = self.frozen.rvs(), self.closure(), self.method(), float(self.space.sample()["a"])
        return [*(generator.random() for generator in generators), *others]


def test_a_seed_gives_every_generator_its_own_stream():
    env = Draws()
    state = Draws.shared.bit_generator.state
    first, again, second = (copy_env(env, seed).draws() for seed in (0, 0, 1))
    assert first == again and len({*first, *second}) == 2 * len(first)
    reseed(env, 1)
    assert env.draws() == second and Draws.shared.bit_generator.state == state


@both_ways
def test_without_a_seed_the_copy_draws_what_the_env_would(copy):
    env = Draws()
    env.draws()
    assert copy(env).draws() == env.draws()


@both_ways
def test_the_global_generators_stay_global_and_untouched(copy):
    env = Pays()
    env.sources = np.random, np.random.rand, random.random, random.uniform, stats.uniform()
    np.random.seed(0), random.seed(0)
    reseed(spare := copy(env), 5)
    module, rand, plain, uniform, frozen = spare.sources
    assert [module.rand(), rand(), frozen.rvs()] == list(np.random.RandomState(0).rand(3))
    expected = random.Random(0)
    assert [plain(), uniform(0, 1)] == [expected.random(), expected.random()]


@pytest.mark.parametrize("library", ["gymnasium", "sb3"])
def test_an_env_in_another_process_is_fetched_with_its_wrappers_and_edits(library):
    def make():
        env = gym.make("CartPole-v1", max_episode_steps=7)
        env.unwrapped.gravity = 1.0
        return TransformReward(env, lambda r: 3.0)

    if library == "sb3":
        envs = pytest.importorskip("stable_baselines3.common.vec_env").SubprocVecEnv([make], "fork")
    else:
        envs = gym.vector.AsyncVectorEnv([make])
    spare = copy_env(envs)
    envs.reset()
    envs.close()
    assert (reward(spare), spare.unwrapped.gravity, spare.get_wrapper_attr("_max_episode_steps")) == (3.0, 1.0, 7)


def test_gymnasiums_vector_of_cart_poles_keeps_its_edits():
    envs = gym.make_vec("CartPole-v1", 2)
    envs.gravity = 1.0
    assert copy_env(envs).unwrapped.gravity == 1.0
