"""What every id must do."""

import copy
import inspect
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from rl_envs import register_envs
from rl_envs.registration import ENVS

CASES = [(name, {}) for name in ENVS] + [
    ("GridWorld", {"obs_type": "coords"}),
    ("GridWorld", {"obs_type": "onehot", "slip": 0.2}),
    ("DynaMaze", {"maze": "blocking", "change_at": 1}),
    ("Bandit", {"drift": 0.01}),
]


@pytest.fixture(params=CASES, ids=lambda case: "-".join([case[0], *case[1]]))
def env(request, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    name, settings = request.param
    return gym.make(f"rl_envs/{name}-v0", **settings)


def rollout(env, steps=30):
    results = []
    for step in range(steps):
        results.append(env.step(step % env.action_space.n))
        if results[-1][2] or results[-1][3]:
            results.append(env.reset())
    return results


def test_gymnasium_checker(env, monkeypatch):
    monkeypatch.setitem(env.unwrapped.metadata, "render_fps", 1000)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        check_env(env.unwrapped)


def test_sb3_checker(env):
    checker = pytest.importorskip("stable_baselines3.common.env_checker")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        checker.check_env(env)


def test_results_have_plain_types(env):
    env.reset(seed=0)
    observation, reward, terminated, truncated, info = env.step(np.array(0))
    assert observation in env.observation_space
    assert list(map(type, (reward, terminated, truncated, info))) == [float, bool, bool, dict]


def test_a_seed_decides_the_run_whatever_came_before(env):
    first = env.reset(seed=5), rollout(env)
    assert data_equivalence((env.reset(seed=5), rollout(env)), first, exact=True)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_clone_carries_on_alone(env, clone):
    env.reset(seed=0), rollout(env, 3)
    twin = clone(env)
    assert data_equivalence(rollout(env), rollout(twin), exact=True)


def test_bad_actions_are_refused(env):
    with pytest.raises(gym.error.ResetNeeded):
        env.unwrapped.step(0)
    env.reset(seed=0)
    for action in (-1, env.action_space.n, 0.0, None, "0", [0], np.array([0, 0]), 2**70):
        with pytest.raises(ValueError, match="outside Discrete"):
            env.unwrapped.step(action)


@pytest.mark.parametrize("name", [name for name, (_, limit) in ENVS.items() if limit is None and "Context" not in name])
def test_with_no_time_limit_every_policy_ends(name, make, solver):
    model = solver(make(name))
    can_linger = np.ones(model.shape[0], bool)
    for _ in range(model.shape[0]):
        can_linger, before = (model.t @ can_linger > 1 - 1e-9).any(axis=1), can_linger
        if (can_linger == before).all():
            break
    assert not can_linger.any()


def test_registering_again_does_nothing():
    before = dict(gym.registry)
    register_envs()
    assert all(gym.registry[id] is spec for id, spec in before.items())


@pytest.mark.parametrize(
    ("name", "setting", "values"),
    [
        ("GridWorld", "slip", [-0.1, 1.1, np.nan, "0.1", None]),
        ("GridWorld", "step_reward", [np.nan, np.inf, None]),
        ("GridWorld", "goal_reward", [np.nan]),
        ("GridWorld", "cliff_reward", [np.nan]),
        ("GridWorld", "bump_reward", [np.nan]),
        ("GridWorld", "obs_type", ["pixels"]),
        ("GridWorld", "wind", [3, [1], [0.5] * 5, [10**9] * 5]),
        ("GridWorld", "stochastic_wind", [True]),
        ("GridWorld", "king_moves", ["no"]),
        ("GridWorld", "tile", [{"tiles": {"ab": {}}}, {"tiles": {"a": 1}}, {"tiles": {"a": {}, "A": {}}}]),
        ("GridWorld", "step", [{"changes": {0: "SG"}}, {"changes": {5: "SG"}}, {"changes": ["SG"]}]),
        ("Grid4x3", "edition", [2]),
        ("DynaMaze", "maze", ["other"]),
        ("DynaMaze", "change_at", [5]),
        ("RandomWalk", "n_states", [0, 2.5, True]),
        ("RandomWalk", "limit", [{"n_states": 10**12}, {"jump": 10**12}]),
        ("Gambler", "p_heads", [2]),
        ("Gambler", "start", [0, 100]),
        ("Gambler", "limit", [{"goal": 10**6}]),
        ("CarRental", "requests", [3, (3,), (-1, 2)]),
        ("CarRental", "limit", [{"max_cars": 1000}]),
        ("MaximizationBias", "n_actions", [1]),
        ("RiverSwim", "limit", [{"n_states": 10**12}]),
        ("Racetrack", "layout", ["oval", "S..", "..F", "F.S", 3]),
        ("Racetrack", "noise", [2]),
        ("Racetrack", "max_speed", [0, 21]),
        ("Racetrack", "limit", [{"layout": ["S" * 900 + "F"] * 900}]),
        ("AccessControl", "n_servers", [0, 10**6]),
        ("AccessControl", "payments", [[], 3, [[1]], [np.nan]]),
        ("RandomMDP", "branching", [0, 11]),
        ("RandomMDP", "limit", [{"n_actions": 10**12}]),
        ("Bandit", "n_arms", [0, 10**9, {"n_arms": 3, "means": [1, 2]}]),
        ("Bandit", "means", [[], [np.nan], [[1.0]], "abc", 3]),
        ("Bandit", "std", [-1]),
        ("Bandit", "task_seed", [-1, None]),
        ("BernoulliBandit", "means", [[0.5, 1.5]]),
        ("ContextualBandit", "weights", [[1.0], [[]], {"weights": [[1.0]], "n_arms": 2}]),
        ("ContextualBandit", "n_features", [0, 10**9]),
    ],
)
def test_a_bad_setting_is_named(name, setting, values, make):
    for value in values:
        with pytest.raises(ValueError, match=setting):
            make(name, **value if isinstance(value, dict) else {setting: value})


@pytest.mark.parametrize("name", ENVS)
def test_whole_numbers_may_be_written_as_floats(name):
    parameters = inspect.signature(type(gym.make(f"rl_envs/{name}-v0").unwrapped)).parameters.values()
    counts = [p.name for p in parameters if p.annotation in (int, int | None) and p.name not in ("change_at", "start")]
    plain, floats = (gym.make(f"rl_envs/{name}-v0", **dict.fromkeys(counts, kind(4))) for kind in (int, float))
    assert data_equivalence(plain.reset(seed=0), floats.reset(seed=0))
    assert data_equivalence(rollout(plain), rollout(floats))
