"""A twin or a table stands in for an env only while it is the same problem."""

import functools
import importlib.util
import pickle
import random
import subprocess
import sys
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv, pendulum
from gymnasium.envs.toy_text import FrozenLakeEnv, TaxiEnv, frozen_lake
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import OrderEnforcing, TimeLimit

import rl_agents as rl
from rl_agents.planning import NoModelError, exact_return, model_of, solve
from rl_envs import FiniteEnv, FiniteMDP, finite
from rl_envs.bandits.arms import GaussianArms
from rl_envs.base import ClassicEnv
from rl_envs.twins import classic_control, twin_of

LAKE, CLIFF, BANDIT = "FrozenLake-v1", "rl_envs/Cliff-v0", "rl_envs/Bandit-v0"
THEIRS = [LAKE, "Taxi-v4", "CliffWalking-v1", "CartPole-v1", "MountainCar-v0", "Pendulum-v1"]


def wrapped(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


@pytest.mark.parametrize("name", [*THEIRS, CLIFF, BANDIT, "rl_envs/ContextualBandit-v0", "rl_envs/ShortCorridor-v0"])
def test_the_check_leaves_a_new_env_and_the_global_generators_as_they_were(name):
    env = gym.make(name)
    with mock.patch.object(gym.Env, "reset", wrapped(gym.Env.reset)):  # so that the replay is run again
        assert twin_of(env) is None
    before = set(vars(env.unwrapped)), random.getstate(), pickle.dumps(np.random.get_state())
    assert twin_of(env) is not None and env.unwrapped._np_random is None
    assert before == (set(vars(env.unwrapped)), random.getstate(), pickle.dumps(np.random.get_state()))


@pytest.mark.parametrize(
    ("name", "owner", "attribute"),
    [
        (LAKE, FrozenLakeEnv, "step"),
        (LAKE, FrozenLakeEnv, "reset"),
        (LAKE, frozen_lake, "categorical_sample"),
        (LAKE, TimeLimit, "step"),
        (LAKE, OrderEnforcing, "reset"),
        (LAKE, gym.Wrapper, "step"),
        ("Taxi-v4", TaxiEnv, "decode"),
        ("CartPole-v1", CartPoleEnv, "step"),
        ("CartPole-v1", gym.envs.classic_control.utils, "maybe_parse_reset_bounds"),
        ("Pendulum-v1", pendulum, "angle_normalize"),
        (CLIFF, FiniteEnv, "step"),
        (CLIFF, ClassicEnv, "checked"),
        (CLIFF, finite, "normal_quantile"),
        (CLIFF, finite, "bisect_right"),
        (BANDIT, GaussianArms, "payout"),
    ],
)
@pytest.mark.parametrize("patch", [wrapped, lambda function: mock.Mock(wraps=function)])
def test_patched_code_has_no_stand_in_until_the_patch_is_gone(name, owner, attribute, patch):
    env = gym.make(name)
    assert twin_of(env) is not None
    with mock.patch.object(owner, attribute, patch(getattr(owner, attribute))):
        assert twin_of(env) is None
        if name in (LAKE, CLIFF):
            with pytest.raises(NoModelError, match=f"patch on {attribute}"):
                model_of(env)
    assert twin_of(env) is not None


def test_other_ways_of_patching(monkeypatch):
    taxi, bandit, lake = gym.make("Taxi-v4"), gym.make(BANDIT), gym.make(LAKE)
    taxi.unwrapped.action_mask = lambda state: np.ones(6, np.int8)
    vars(bandit.unwrapped.dynamics)["payout"] = lambda arm, random: 0.0
    assert twin_of(taxi) is None and twin_of(bandit) is None and twin_of(lake) is not None
    monkeypatch.setattr(TimeLimit, "step", gym.Wrapper.step)
    assert twin_of(lake) is None


def test_a_patch_made_before_the_import_is_found():
    code = """
import functools, gymnasium as gym
from gymnasium.envs.toy_text import FrozenLakeEnv
step = FrozenLakeEnv.step
FrozenLakeEnv.step = functools.wraps(step)(lambda self, action: step(self, action))
from rl_envs.twins import twin_of
assert twin_of(gym.make("FrozenLake-v1")) is None and twin_of(gym.make("CliffWalking-v1")) is not None
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_twin_that_steps_otherwise_than_the_env_is_caught_by_the_replay(monkeypatch):
    env = gym.make("MountainCar-v0")
    env.unwrapped.gravity = -0.001  # a sign that no replay has seen
    monkeypatch.setattr(classic_control.MountainCar, "step", lambda self, action, random: (-1.0, False))
    assert twin_of(env) is None


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        (LAKE, "env.observation_space = Discrete(8)"),
        (LAKE, "env.env.action_space = Discrete(8); env.action_space = Discrete(4)"),
        (LAKE, "bare.observation_space = Discrete(16, start=1)"),
        (LAKE, "bare.P[0][0] = [(1.0, 99, 0.0, False)]"),
        (LAKE, "bare.P[0][0] = [(0.5, 1, 0.0, False)]"),
        (LAKE, "bare.P = np.zeros((16, 4, 16))"),
        (LAKE, "bare.initial_state_distrib = np.ones(64) / 64"),
        (LAKE, "bare.np_random = np.random.RandomState(0)"),
        (LAKE, "env._max_episode_steps = 10.5"),
        (LAKE, "env.reset(); env.step(0); env.env = gym.make('FrozenLake-v1')"),
        ("CartPole-v1", "bare.gravity = np.float32(9.8)"),
        ("CartPole-v1", "bare.length = np.array([0.5, 0.6])"),
        ("CartPole-v1", "bare.total_mass = 0"),
        ("CartPole-v1", "bare.state = np.zeros(5)"),
        ("CartPole-v1", "bare.state = np.zeros(4, np.float32)"),
        ("CartPole-v1", "env.observation_space = Box(-1, 1, (2,))"),
        ("Pendulum-v1", "bare.max_torque = np.float64(2)"),
        (CLIFF, "vars(bare)['_mdp'] = gym.make('rl_envs/FourRooms-v0').unwrapped.mdp"),
        (BANDIT, "vars(bare)['dynamics'] = GaussianArms(np.zeros(3), 1.0, 0.0)"),
        (BANDIT, "bare.dynamics.pulls.resize(2, refcheck=False)"),
        ("rl_envs/ContextualBandit-v0", "bare.dynamics.weights.shape = (2, 10)"),
    ],
)
def test_an_env_that_its_twin_does_not_fit_has_none(name, edit):
    env = gym.make(name)
    assert twin_of(env) is not None
    exec(edit, dict(env=env, bare=env.unwrapped, gym=gym, np=np, Box=Box, Discrete=Discrete, GaussianArms=GaussianArms))
    assert twin_of(env) is None


class Shifted(FiniteEnv):
    def __init__(self):
        ring = [[[(1.0, (state + 1) % 5, 0.0, False)]] for state in range(5)]
        super().__init__(FiniteMDP.from_outcomes(ring, np.eye(5)[0]), observation_space=Discrete(6))
        self.shift = np.zeros(5, int)

    def observe(self, states):
        return states + self.shift[states]


def test_a_users_observations_are_read_again_and_must_fit():
    env = Shifted()
    first = twin_of(env).source
    assert twin_of(env).source == first
    env.shift[2] = 1
    assert twin_of(env).source != first
    for env.shift[2] in 4, -3:
        assert twin_of(env) is None


class Corridor(gym.Env):
    """Action 1 moves on, unless it slips, and action 0 goes back to the start. Keywords make `step` differ from `P`."""

    action_space = Discrete(2)

    def __init__(self, length=30, **faults):
        self.observation_space, self.end, self.faults = Discrete(length), length - 1, faults
        self.P = {
            s: {
                0: [(1.0, 0, -1.0, False)],
                1: [(0.8, min(s + 1, self.end), -1.0, s + 1 >= self.end), (0.2, s, -1.0, False)],
            }
            for s in range(length)
        }

    def reset(self, seed=None, options=None):
        self.s, self.t = int(random.random() < self.faults.get("late_start", 0)), 0
        return self.s, {}

    def step(self, action):
        fault, before = self.faults.get, self.s
        self.s, self.t = (self.s + (np.random.rand() >= fault("slip", 0.2))) * action, self.t + 1
        reward = -1.0 + 10 * ((before, action) == fault("bonus"))
        terminated = self.s == self.end or self.t == fault("ends_at")
        return self.s, reward, terminated, self.t == fault("limit") or self.s == fault("cut_in"), {}


def test_a_users_true_table_is_admitted_and_checked_again_after_an_edit():
    env, before = Corridor(), np.random.get_state()[1].copy()
    assert solve(env).start_value == pytest.approx(-29 / 0.8) and model_of(env).time_limit is None
    assert not hasattr(env, "s") and np.array_equal(before, np.random.get_state()[1])
    env.faults["bonus"] = 28, 0
    with pytest.raises(NoModelError, match="action 0 in state 28 gave state 0, reward 9"):
        model_of(env)


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ({"bonus": (27, 1)}, "reward 9"),
        ({"slip": 0.1}, "has probability"),
        ({"slip": 0.0}, "has probability"),
        ({"late_start": 0.01}, "initial_state_distrib"),
        ({"ends_at": 3000}, "terminated=True"),
        ({"cut_in": 20}, "truncates"),
    ],
)
def test_a_table_that_step_contradicts_is_refused(faults, cause):
    with pytest.raises(NoModelError, match=cause):
        model_of(Corridor(**faults))


def test_start_frequencies_and_an_mdp_attribute_are_checked_too():
    env = Corridor(late_start=0.5)
    env.mdp = FiniteMDP.from_outcomes(env.P, np.eye(30)[:2].mean(axis=0))
    assert model_of(env).mdp is env.mdp
    env.faults["late_start"] = 0.3
    with pytest.raises(NoModelError, match="a start in state"):
        model_of(env)


@pytest.mark.parametrize("table", [np.ones((30, 2, 30)) / 30, np.ones((30, 2, 4)), 0.5, "text", None, {}, {0: {0: []}}])
def test_a_p_that_is_no_table_is_no_model(table):
    env = Corridor()
    env.P = table
    with pytest.raises(NoModelError, match="no model"):
        model_of(env)


def test_an_envs_own_time_limit_counts_in_its_scores(interpreted):
    assert (
        model_of(Corridor(limit=3000)).time_limit == 3000 and model_of(TimeLimit(Corridor(limit=9), 7)).time_limit == 7
    )
    assert exact_return([0] * 30, Corridor(limit=20)) == -20
    results = rl.compare({"q": rl.QLearning}, Corridor(limit=20), 100, n_seeds=2, n_jobs=1, n_evals=2)
    assert results.final_returns["q"] == pytest.approx([-20, -20])


@pytest.mark.parametrize("imports", ["rl_agents, rl_zoo3", "rl_zoo3, rl_agents"])
def test_the_time_limit_holds_before_and_after_rl_zoo3_replaces_it(imports):
    if importlib.util.find_spec("rl_zoo3") is None:
        pytest.skip("needs rl_zoo3")
    code = f"""
import gymnasium as gym
early = gym.make("CliffWalking-v1", max_episode_steps=5)
import {imports}
import rl_agents.planning
for env in early, gym.make("CliffWalking-v1", max_episode_steps=5):
    model = rl_agents.QLearning("TabularPolicy", env, seed=0).learn(50)
    assert model.compiled and set(model.history.lengths) == {{5}} and rl_agents.planning.model_of(env).time_limit == 5
"""
    subprocess.run([sys.executable, "-c", code], check=True)
