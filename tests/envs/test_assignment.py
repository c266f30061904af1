"""Whatever is set on an env takes effect or is refused."""

import contextlib
import copy
import inspect
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode

import rl_agents as rl
from rl_envs import FiniteEnv, FiniteMDP, GridWorld, Tile
from rl_envs.bandits import Bandit
from rl_envs.registration import ENVS
from rl_envs.vector import BanditVectorEnv

GYMNASIUMS = {"metadata", "spec", "np_random", "np_random_seed", "unwrapped", "closed"}
TAKE_EFFECT = {"state", "last_action", "total_steps", "episodes", "render_mode", "action_names", "dynamics"}
CASES = [(name, {}) for name in ENVS] + [("DynaMaze", {"maze": "blocking"}), ("Bandit", {"drift": 0.1})]


def attributes(thing):
    """Every public attribute that is not a method."""
    found = {}
    for name in set(dir(thing)) - GYMNASIUMS:
        with contextlib.suppress(ValueError):  # a drifting bandit has no `mdp`
            if not name.startswith("_") and not callable(value := getattr(thing, name)):
                found[name] = value
    return found


def arguments(env):
    ours = [cls for cls in type(env).__mro__ if cls.__module__.startswith("rl_envs")]
    return {name for cls in ours for name in inspect.signature(cls.__init__).parameters}


def assert_cannot_be_edited(value):
    if isinstance(value, np.ndarray):
        assert not value.flags.writeable
    elif isinstance(value, list):
        for edit in (lambda: value.append(0), lambda: value.__setitem__(0, 0), value.clear):
            with pytest.raises(TypeError, match="new env"):
                edit()
    elif hasattr(value, "keys"):
        with pytest.raises(TypeError, match="new env"):
            value[0] = 0
        for key in list(value)[:2]:
            assert_cannot_be_edited(value[key])
    elif isinstance(value, FiniteMDP):
        assert_fixed(value, attributes(value), "to_arrays")


def assert_fixed(thing, values, advice):
    for name, value in values.items():
        with pytest.raises(AttributeError, match=f"{name} cannot be changed.*{advice}"):
            setattr(thing, name, object())
        assert_cannot_be_edited(value)


@pytest.mark.parametrize(("name", "settings"), CASES)
def test_every_attribute_takes_effect_or_is_refused(name, settings, make):
    env = make(name, **settings)
    for one in env, copy.deepcopy(env), pickle.loads(pickle.dumps(env)):
        values = dict.fromkeys(arguments(one)) | attributes(one)
        if name in ("Bandit", "BernoulliBandit") and not settings:
            del values["means"]  # changing them takes effect
        assert_fixed(one, {key: values[key] for key in values.keys() - TAKE_EFFECT}, "new env")
        for key in values.keys() & TAKE_EFFECT:
            for bad in -1, "x" * 99, 0.5, 2**70 if key != "episodes" else []:
                with pytest.raises((ValueError, TypeError)):
                    setattr(one, key, bad)
        assert data_equivalence(one.reset(seed=0), make(name, **settings).reset(seed=0))
    with pytest.raises(ValueError, match="no use for the options"):
        env.reset(options={"start": 0})


@pytest.mark.parametrize(("name", "settings"), CASES)
def test_every_attribute_of_a_vector_env_too(name, settings, make):
    envs = gym.make_vec(f"rl_envs/{name}-v0", 2, **settings)
    values = dict.fromkeys([*attributes(make(name, **settings)), "np_random"]) | attributes(envs)
    assert_fixed(envs, {key: values[key] for key in values.keys() - {"render_mode"}}, "make_vec")
    assert_fixed(envs.single_env, attributes(envs.single_env), "new env")
    with pytest.raises(AttributeError, match="sync"):
        envs.set_attr("state", 1)
    with pytest.raises(ValueError, match="sync"):
        envs.call("set_total_steps", 5)
    with pytest.raises(ValueError, match="only option"):
        envs.reset(options={"state": 0})


def test_a_state_is_checked_and_takes_effect(make):
    env = make("Cliff", render_mode="ansi")
    env.reset()
    for state in -1, 48:
        with pytest.raises(ValueError, match="from 0 to 47"):
            env.state = state
    env.state = np.array(35)
    assert env.render().splitlines()[2].endswith("@") and env.step(2)[:3] == (47, -1, True)


@pytest.mark.parametrize("fuse", [True, False])
def test_the_step_count_decides_the_table_everywhere(fuse, interpreted):
    env = GridWorld("S.G", changes={100: "SG."})
    model = rl.QLearning("TabularPolicy", env, seed=0, fuse=fuse).learn(1)
    env.total_steps = 500
    assert env.layout == ("SG.",) and rl.solve(env).start_value == -1
    assert model.learn(50).history.lengths.min() == 1


def test_render_mode_and_metadata_take_effect_on_a_vector_env():
    envs = gym.make_vec("rl_envs/GridWorld-v0", 2, layout="SG")
    envs.reset(), envs.get_attr("state")
    envs.render_mode, envs.metadata["autoreset_mode"] = "ansi", AutoresetMode.SAME_STEP
    assert envs.step([1, 0])[0].tolist() == [0, 0] and envs.render() == ("@ G\n",) * 2


@pytest.mark.parametrize("name", ["Bandit", "BernoulliBandit", "ContextualBandit"])
def test_the_arrays_of_a_bandit_keep_their_shapes(name, make):
    env, envs = make(name), gym.make_vec(f"rl_envs/{name}-v0", 2)
    for arms in env.dynamics, copy.deepcopy(env).dynamics, envs.get_attr("dynamics")[1]:
        for field, value in attributes(arms).items():
            if isinstance(value, np.ndarray):
                with pytest.raises(ValueError, match="keep its shape"):
                    setattr(arms, field, value[:1].copy())
    with pytest.raises(ValueError, match="number of arms"):
        env.dynamics = make(name, n_arms=2).dynamics


@pytest.mark.parametrize("fuse", [True, False])
def test_edited_arms_reach_both_loops_and_the_planner(fuse):
    env = Bandit(means=[0, 0], std=0)
    model = rl.EpsilonGreedy("TabularPolicy", env, seed=0, fuse=fuse).learn(10)
    env.means[:] = 3
    assert set(model.learn(10).history.returns) == {3} == {rl.solve(env).start_value}
    env.means = [4, 4]
    env.means += 1
    assert set(model.learn(10).history.returns) == {5} == {rl.solve(env).start_value}
    env.dynamics.drift = 0.1
    assert len(set(model.learn(10).history.returns)) == 10


def test_new_means_are_checked(make):
    env = make("BernoulliBandit", means=[0, 1])
    for means, message in ([0.5], "keep its shape"), ([0, 2], "probabilities"), ([0, np.nan], "NaN"):
        with pytest.raises(ValueError, match=message):
            env.means = means
    assert env.means.tolist() == [0, 1]


def test_gymnasiums_setters_are_refused_too():
    for name in "slip", "step_reward":
        with pytest.raises(AttributeError, match="new env"):
            gym.make_vec("rl_envs/Cliff-v0", 2, "sync").set_attr(name, 0.5)


def test_a_subclass_keeps_its_own_attributes_and_options():
    class Maze(GridWorld):
        def __init__(self, slip=0.1, wind=(0, 0, 0), step_reward=-2):
            self.shape, self.visits = "overwritten", []
            super().__init__("S.G", slip, step_reward, wind=wind)
            self.slip, self.wind, self.step_reward, self.goal = slip, list(wind), step_reward, (0, 2)
            self.action_names, self.observation_space = "NESW", gym.spaces.Discrete(4)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed, options=options)
            self.state = options["state"]
            return self.state, {}

    env = Maze()
    env.visits, env.goal, env.step_reward = [1], None, 0
    assert env.reset(options={"state": 1})[0] == env.state == 1 and env.action_names == ("N", "E", "S", "W")
    with pytest.raises(AttributeError, match="Maze.slip"):
        env.slip = 0.5


def test_an_overridden_observe_needs_no_new_space():
    class Blind(FiniteEnv):
        def observe(self, states):
            return states * 0

    env = Blind(GridWorld(".SG").mdp)
    assert env.reset()[0] == env.step(1)[0] == 0
    with pytest.raises(AttributeError, match="observe"):
        env.observe = abs


def test_running_the_constructor_again_makes_a_new_env():
    env = GridWorld("SG")
    env.__init__("S..G")
    assert rl.solve(env).start_value == -3
    with pytest.raises(AttributeError):
        env.slip = 0.5


def test_a_vector_env_refuses_a_bandit_with_its_own_step():
    class Doubled(Bandit):
        def step(self, action):
            return 0, 2.0, True, False, {}

    with pytest.raises(TypeError, match="SyncVectorEnv"):
        BanditVectorEnv(Doubled(), 2)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Bandit", {"means": [0, 1], "task_seed": 1}),
        ("BernoulliBandit", {"means": [0, 1], "task_seed": 1}),
        ("ContextualBandit", {"weights": [[1]], "task_seed": 1}),
        ("Cliff", {"hole_reward": -5}),
        ("Cliff", {"tiles": {"M": Tile(-5)}}),
        ("Grid5x5", {"goal_reward": 5}),
        ("GridWorld", {"goal_reward": 5, "tiles": {"g": Tile(1, terminal=True)}}),
        ("DynaMaze", {"maze": "blocking", "change_at": 5, "changes": {}}),
    ],
)
def test_an_argument_that_would_be_ignored_is_refused(name, settings, make):
    with pytest.raises(ValueError, match="would be ignored"):
        make(name, **settings)


def test_a_preset_takes_a_goal_of_ones_own(make):
    assert make("DynaMaze", tiles={"G": Tile(7, terminal=True)}).P[17][0] == [(1, 8, 7, True)]
    with pytest.raises(ValueError, match="bump_reward"):
        Tile(-5, kind="wall")
