"""Integer Boxes, combined actions, terminal observations and envs written for the old gym."""

import itertools
import sys
import types

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rl_agents as rl

pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.mark.parametrize("seed", range(12))
def test_an_integer_box_has_a_row_for_each_observation(seed):
    random = np.random.default_rng(seed)
    dtype, shape = [np.int8, np.uint8, np.int64][seed % 3], [(), (1,), (3,), (2, 2)][seed % 4]
    low = random.integers(0, 120, shape) * (1 if dtype is np.uint8 else -1)
    high = low + random.integers(0, 3, shape)
    box = spaces.Box(np.array(low), np.array(high), shape, dtype)
    model = rl.QLearning("TabularPolicy", (spaces.Dict(cell=box), spaces.Discrete(1)))
    every = [np.reshape(x, shape) for x in itertools.product(*map(range, np.ravel(low), np.ravel(high) + 1))]
    model.q_table[:, 0] = np.arange(len(every))
    assert [model.value({"cell": x}) for x in every] == model.value({"cell": np.array(every)}).tolist()
    assert [model.value({"cell": x.astype(dtype)}) for x in every] == list(range(len(every)))
    for outside in high + 1, low + 0.5, low + 256:
        with pytest.raises(ValueError, match="outside"):
            model.value({"cell": outside})


def test_a_float_box_is_refused_and_other_policies_read_an_integer_box_as_numbers():
    with pytest.raises(ValueError, match="integer dtype"):
        rl.QLearning("TabularPolicy", (spaces.Box(0, 3, (2,)), spaces.Discrete(2)))
    model = rl.QLearning("LinearPolicy", (spaces.Box(0, 3, (2,), int), spaces.Discrete(2)))
    assert model.value(np.array([9, 9])) == 0


class Lock(gym.Env):
    """Pays for each part of the action that is as high as its mask allows."""

    observation_space = spaces.Discrete(2)

    def __init__(self, action_space, mask):
        self.action_space, self.mask, self.taken = action_space, np.array(mask, bool), []

    def action_masks(self):
        return self.mask

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.taken.append(tuple(action.ravel().tolist()))
        return 1, float(action.sum()), True, False, {}


@pytest.mark.parametrize(
    ("space", "mask", "legal"),
    [
        (spaces.MultiDiscrete([2, 2]), [1, 0, 1, 1], [(0, 0), (0, 1)]),
        (spaces.MultiDiscrete([3, 2], start=[-1, 5]), [1, 0, 1, 1, 0], [(-1, 5), (1, 5)]),
        (spaces.MultiBinary([1, 2]), [1, 1, 0, 1], [(0, 1), (1, 1)]),
    ],
)
@pytest.mark.parametrize("cls", [rl.QLearning, rl.Sarsa])
def test_value_agents_combine_an_actions_parts(cls, space, mask, legal):
    env = Lock(space, mask)
    model = cls("TabularPolicy", env, epsilon=1, learning_rate=1, seed=0).learn(30)
    assert sorted(set(env.taken)) == legal and model.value(0) == sum(legal[-1])
    best = np.reshape(legal[-1], space.shape)
    assert np.array_equal(model.predict(np.array([0, 0]), deterministic=True)[0], [best, best])
    assert model.update(0, best, 9.0, 1, True).error == 9 - best.sum()
    assert model.learn_from([(0, best, 7.0, 1, True)]).value(0, action_masks=mask) == 7
    with pytest.raises(ValueError, match="not legal"):
        model.learn_from([(0, np.ravel(best) + [0, 1] if best.max() == 5 else 1 - best, 7.0, 1, True)])


def test_combinations_are_in_order_and_limited():
    model = rl.QLearning("TabularPolicy", (spaces.Discrete(1), spaces.MultiDiscrete([2, 3])), learning_rate=1)
    model.learn_from([(0, action, 10 * action[0] + action[1], 0, True) for action in np.ndindex(2, 3)])
    assert model.q_table.tolist() == [[0, 1, 2, 10, 11, 12]]
    with pytest.raises(ValueError, match="combinations"):
        rl.DQN("MlpPolicy", (spaces.Discrete(1), spaces.MultiBinary(17)))


class Bust(gym.Env):
    observation_space, action_space = spaces.Discrete(21, start=1), spaces.Discrete(1)

    def __init__(self, last, terminated=True):
        self.last, self.terminated = last, terminated

    def reset(self, seed=None, options=None):
        return 20, {}

    def step(self, action):
        return self.last, -1.0, self.terminated, True, {}


@pytest.mark.parametrize("last", [25, None, np.nan, "bust"])
@pytest.mark.parametrize("kwargs", [{}, {"features": lambda total: np.eye(22)[total]}])
def test_only_a_terminal_observation_may_be_outside_the_space(last, kwargs):
    def made(env):
        return rl.QLearning("LinearPolicy" if kwargs else "TabularPolicy", env, learning_rate=1, policy_kwargs=kwargs)

    assert made(Bust(last)).learn(3).value(20) == -1
    assert made(Bust(last)).update(20, 0, -1.0, last, True).error == -1
    assert made(Bust(last)).learn_from([(19, 0, 0.0, 20, False), (20, 0, -1.0, last, True)]).value(20) == -1
    if not kwargs:
        with pytest.raises(ValueError, match="outside"):
            made(Bust(last, terminated=False)).learn(3)


class FourValues(Bust):
    def step(self, action):
        return 20, -1.0, True, {}


class Bare(Bust):
    def reset(self, seed=None, options=None):
        return self.last


class NoSeed(Bust):
    def reset(self):
        return 20


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: gym.wrappers.TimeLimit(env, 5)])
@pytest.mark.parametrize(
    ("env", "advice"),
    [
        (FourValues(20), "terminated, truncated, info"),
        (NoSeed(20), "seed=None"),
        *((Bare(first), r"return \(observation, info\)") for first in (20, (1, 2), np.zeros(2), np.zeros(4), [1])),
    ],
)
def test_the_old_api_is_explained(env, advice, wrap):
    with pytest.raises((TypeError, ValueError), match=advice):
        rl.QLearning("TabularPolicy", wrap(env)).learn(3)


def test_an_old_gym_env_goes_through_shimmy_or_is_explained(monkeypatch):
    class Env:
        unwrapped = property(lambda self: self)

        def reset(self):
            return 20

    monkeypatch.setitem(sys.modules, "gym", types.SimpleNamespace(Env=Env))
    monkeypatch.setitem(sys.modules, "shimmy", None)
    with pytest.raises(TypeError, match="pip install shimmy.*truncated"):
        rl.QLearning("TabularPolicy", Env())
    monkeypatch.setitem(
        sys.modules, "shimmy", types.SimpleNamespace(GymV21CompatibilityV0=lambda env: Bust(env.reset()))
    )
    assert rl.QLearning("TabularPolicy", Env(), learning_rate=1).learn(1).value(20) == -1
