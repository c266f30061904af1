"""The classic-control twins against Gymnasium's own envs, to the last bit."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

import rl_agents as rl
from rl_envs.compiled import Array, Kernel, Part
from rl_envs.compiled.random import PCG64
from rl_envs.dynamics import Dynamics
from rl_envs.twins import twin_of

LIMIT = 200
CASES = [
    ("CartPole-v1", {}),
    ("CartPole-v1", {"gravity": 3.7, "masspole": 0.3, "tau": 0.01, "x_threshold": 0.2, "force_mag": 7}),
    ("CartPole-v1", {"kinematics_integrator": "semi-implicit", "_sutton_barto_reward": True, "length": 0.8}),
    ("MountainCar-v0", {}),
    ("MountainCar-v0", {"force": 0.02, "gravity": 0.003, "goal_velocity": 0.03, "max_speed": 0.09}),
    ("Pendulum-v1", {}),
    ("Pendulum-v1", {"g": 9.81, "m": 0.7, "l": 1.3, "dt": 0.03, "max_torque": 1.1, "max_speed": 3}),
    ("MountainCarContinuous-v0", {}),
    ("MountainCarContinuous-v0", {"power": 0.03, "max_action": 0.7, "goal_velocity": 0.01, "max_position": 0.47}),
    ("Acrobot-v1", {}),
    ("Acrobot-v1", {"book_or_nips": "nips", "torque_noise_max": 0.3, "AVAIL_TORQUE": [-9, 0.1, 9], "MAX_VEL_2": 5}),
    ("Acrobot-v1", {"LINK_LENGTH_1": 1.1, "LINK_MASS_2": 0.3, "LINK_COM_POS_2": 0.7, "LINK_MOI": 0.9, "dt": 0.13}),
]


class Replay(Part):
    """Takes given actions in compiled code, and keeps the reward, the flag and the observation of each step."""

    dynamics: Dynamics
    random: PCG64
    actions: Array
    record: Array

    def run(self) -> None:
        elapsed = 0
        for t in range(len(self.actions)):
            reward, terminated = self.dynamics.step(self.actions[t], self.random)
            self.record[t, 0], self.record[t, 1] = reward, terminated
            seen = self.dynamics.observe()
            for i in range(len(seen)):
                self.record[t, 2 + i] = seen[i]
            elapsed += 1
            if terminated or elapsed == LIMIT:
                self.dynamics.reset(self.random)
                elapsed = 0


def started(name):
    env = gym.make(name).unwrapped
    env.reset(seed=3)
    return env


def by_env(env, actions):
    record, elapsed = [], 0
    for action in actions:
        seen, reward, terminated, _, _ = env.step(action)
        record.append([reward, terminated, *seen])
        elapsed += 1
        if terminated or elapsed == LIMIT:
            env.reset()
            elapsed = 0
    return np.array(record, float)


def by_twin(twin, actions):
    record = np.zeros((len(actions), 2 + twin.env.observation_space.shape[0]))
    replay = Replay(dynamics=twin.dynamics, random=PCG64(), actions=actions, record=record)
    twin.pull()
    replay.random.copy_from(twin.env.np_random)
    Kernel(replay, "run").call()
    twin.push(len(actions), 0)
    replay.random.copy_to(twin.env.np_random)
    return record


def some_actions(env, count):
    random = np.random.default_rng(0)
    if isinstance(env.action_space, gym.spaces.Box):
        return random.normal(0, 1.5, (count, 1)).astype(np.float32)
    return random.integers(env.action_space.n, size=count // 5).repeat(5)


@pytest.mark.parametrize(("name", "edits"), CASES)
def test_every_step_matches_and_the_env_carries_on(name, edits):
    real, doubled = started(name), started(name)
    twin = twin_of(doubled)
    for env in (real, doubled):  # after the twin was made: it must read the constants again
        vars(env).update(edits)
    actions = some_actions(real, 5_005)
    np.testing.assert_array_equal(by_twin(twin, actions), by_env(real, actions))
    for attribute in ("state", "last_u", "steps_beyond_terminated"):
        np.testing.assert_array_equal(getattr(doubled, attribute, 0), getattr(real, attribute, 0))
    np.testing.assert_array_equal(by_env(doubled, actions[:300]), by_env(real, actions[:300]))


def test_acrobots_first_observations_round_as_numpys_float32_does():
    env = started("Acrobot-v1")
    twin = twin_of(env)
    for _ in range(3000):
        seen, _ = env.reset()
        twin.pull()
        assert (twin.dynamics.observe() == seen).all()


def test_a_pole_that_has_already_fallen_earns_nothing():
    env = started("CartPole-v1")
    while not env.step(1)[2]:
        pass
    assert by_twin(twin_of(env), np.array([1]))[0, :2].tolist() == [0.0, 1.0]


@pytest.mark.parametrize("name", ["CartPole-v1", "MountainCar-v0", "Pendulum-v1"])
def test_twins_of_one_env_are_interchangeable(name):
    env = started(name)
    assert twin_of(env).source == twin_of(env).source


def test_anything_else_has_no_twin():
    class Subclass(CartPoleEnv):
        pass

    patched, blind, wider, rescaled = map(started, ["CartPole-v1", "Pendulum-v1", "MountainCar-v0", "Pendulum-v1"])
    patched.step = lambda action: None
    blind._get_obs = lambda: np.zeros(3, np.float32)
    wider.action_space = gym.spaces.Discrete(5)
    rescaled.action_space = gym.spaces.Box(-2, 2, (1,), np.float64)
    listed, doubled = started("MountainCarContinuous-v0"), started("Acrobot-v1")
    listed.state, doubled.LINK_MOI = [0.1, 0.0], np.float32(2)
    others = [Subclass(), CartPoleEnv(render_mode="human"), listed, doubled]
    for env in (patched, blind, wider, rescaled, *others):
        assert twin_of(env) is None


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Acrobot-v1", "MountainCarContinuous-v0"])
def test_a_network_learns_the_same_in_both_loops(name, learned):
    models = [rl.A2C("MlpPolicy", gym.make(name, max_episode_steps=90), seed=0, fuse=fuse) for fuse in (True, False)]
    assert learned(models[0].learn(2000)) == learned(models[1].learn(2000)) and models[0].compiled
