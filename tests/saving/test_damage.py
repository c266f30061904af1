"""No file may crash the interpreter or load as something else."""

import contextlib
import copy
import functools
import io
import json
import os
import warnings
import zipfile

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rl_agents
from rl_agents import DivergenceError, SavedFileError

EXAMPLES = int(os.environ.get("DAMAGE_EXAMPLES", 40))
SEEDED = settings(derandomize=True, deadline=None, max_examples=EXAMPLES, suppress_health_check=list(HealthCheck))


class Dials(gym.Env):
    observation_space, action_space = gym.spaces.Box(-1, 1, (2,)), gym.spaces.MultiDiscrete([4, 2])

    def reset(self, *, seed=None, options=None):
        return np.zeros(2, np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return np.float32(action / 4), 1.0, False, False, {}


def walk():
    return gym.make("rl_envs/Grid4x4-v0", max_episode_steps=6)


def gambler():
    return gym.make("rl_envs/Gambler-v0", max_episode_steps=6)


SUBJECTS = {
    "Sarsa": ("TabularPolicy", walk, {"n_steps": 3}),
    "SarsaLambda": ("LinearPolicy", lambda: gym.make("MountainCar-v0"), {"learning_rate": lambda left: left / 100}),
    "DynaQ": ("TabularPolicy", gambler, {"planning_steps": 2, "kappa": 0.1}),
    "DQN": ("TabularPolicy", walk, {"buffer_size": 12, "learning_starts": 2, "batch_size": 2, "n_steps": 2}),
    "PPO": (
        "LinearPolicy",
        Dials,
        {"n_steps": 6, "batch_size": 3, "n_epochs": 1, "policy_kwargs": {"features": "raw"}},
    ),
    "REINFORCE": ("TabularPolicy", Dials, {"buffer_size": 6, "batch_episodes": 2, "policy_kwargs": {"bins": 2}}),
    "TDLambda": ("MlpPolicy", walk, {"policy_kwargs": {"net_arch": [2]}}),
}


@functools.cache
def subject(name):
    """A file with an episode and a batch under way, and the env to resume on."""
    policy, make, options = SUBJECTS[name]
    model = getattr(rl_agents, name)(policy, make(), seed=0, **options)
    model.learn(100, rl_agents.Every(lambda _: False, steps=15)).save(file := io.BytesIO())
    return file.getvalue(), model.env


def contents(data):
    with np.load(io.BytesIO(data)) as file:
        manifest = json.loads(file["agent.json"])
        return manifest, {name: file[name] for name in manifest["arrays"]}


def packed(manifest, arrays):
    np.savez(file := io.BytesIO(), **arrays)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("agent.json", json.dumps(manifest))
    return file


def saved_again(model):
    model.save(file := io.BytesIO())
    manifest, arrays = contents(file.getvalue())
    return manifest, {name: array.tolist() for name, array in arrays.items()}


@functools.cache
def intact(name):
    return saved_again(rl_agents.load(io.BytesIO(subject(name)[0])))


@settings(SEEDED, max_examples=10 * EXAMPLES)
@given(st.data())
def test_damaged_bytes_are_refused_or_do_not_matter(interpreted, data):
    damaged = bytearray(subject("DQN")[0])
    for place in data.draw(st.lists(st.integers(0, len(damaged) - 1), min_size=1, max_size=2)):
        damaged[-place] ^= data.draw(st.integers(1, 255))
    with contextlib.suppress(SavedFileError):
        assert saved_again(rl_agents.load(io.BytesIO(damaged))) == intact("DQN")


def use(file, env):
    """Load and learn. An index out of range is an IndexError here, where unchecked code would read or write there."""
    try:
        model = rl_agents.load(file, env := copy.deepcopy(env), force_reset=False)
        rl_agents.load(file)
    except SavedFileError:
        return
    with contextlib.suppress(DivergenceError), warnings.catch_warnings(action="ignore"):
        with model.learning(8, reset_num_timesteps=False, log_interval=None) as session:
            session.advance()
        assert env.action_space.contains(model.predict(env.reset()[0])[0])
        assert len(model.history.returns) == len(model.history.episodes)
        model.save(io.BytesIO())


NUMBERS = st.integers(-2, 20) | st.sampled_from([-(2**63), 2**63 - 1, 2**64, 0.5, 1e300, np.nan, True])


@pytest.mark.slow
@pytest.mark.parametrize("name", SUBJECTS)
@SEEDED
@given(data=st.data())
def test_edited_state_is_refused_or_safe(name, bounds_checked, data):
    file, env = subject(name)
    manifest, arrays = contents(file)
    for key in data.draw(st.lists(st.sampled_from([*manifest["numbers"], *arrays]), min_size=1, max_size=2)):
        if key not in arrays:
            manifest["numbers"][key] = data.draw(NUMBERS)
        elif data.draw(st.booleans()):
            with warnings.catch_warnings(action="ignore"):
                arrays[key] = np.full_like(arrays[key], np.array(data.draw(NUMBERS), float))
        else:
            shape = data.draw(st.sampled_from([(), (0,), (1,), (7,), (*arrays[key].shape, 1), arrays[key].shape]))
            arrays[key] = np.resize(arrays[key], shape).astype(data.draw(st.sampled_from(["i8", "u1", "f4", "?"])))
    use(packed(manifest, arrays), env)


def places(node):
    for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
        if key not in ("numbers", "arrays"):
            yield node, key
            yield from places(node[key])


@pytest.mark.parametrize("name", SUBJECTS)
@SEEDED
@given(data=st.data())
def test_an_edited_manifest_is_refused_or_safe(name, bounds_checked, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file, env = subject(name)
    manifest, arrays = contents(file)
    spots = list(places(manifest))
    node, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    node[key] = data.draw(NUMBERS | st.sampled_from([None, "", "1/n", "given", [], [3], {}, {"type": "missing"}]))
    use(packed(manifest, arrays), env)
