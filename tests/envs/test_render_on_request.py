"""An env that an agent makes from an id steps as the user's own would, and still renders."""

import copy

import gymnasium as gym
import numpy as np
import pytest

import rl_agents as rl


class Painter(gym.Env):
    """Its constructor prepares for the mode, and its steps do more with one."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}
    observation_space, action_space = gym.spaces.Discrete(5), gym.spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode, self.costly_steps = render_mode, 0
        if render_mode is not None:
            self.canvas = np.zeros((4, 4, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place, self.costly_steps = (self.place + 1) % 5, self.costly_steps + (self.render_mode is not None)
        return self.place, 1.0, False, False, {}

    def render(self):
        return self.canvas + self.place if self.render_mode == "rgb_array" else None


@pytest.fixture
def painter(monkeypatch):
    monkeypatch.setitem(gym.registry, "Painter-v0", gym.envs.registration.EnvSpec("Painter-v0", Painter))
    return "Painter-v0"


def test_steps_never_see_a_render_mode(painter, interpreted):
    model = rl.QLearning("TabularPolicy", painter, seed=0).learn(8)
    assert (model.env.render() == 3).all() and (copy.deepcopy(model).env.render() == 3).all()
    model.learn(3, reset_num_timesteps=False)
    vector = model.get_env()
    assert vector.render_mode == "rgb_array" and (vector.render() == 1).all()
    vector.reset(), vector.step(np.array([0]))
    assert model.env.unwrapped.costly_steps == 0
    assert (model.env_id, model.env_settings, model.env.spec) == (painter, {}, gym.make(painter).spec)


def test_an_env_with_a_mode_of_its_own_keeps_it(painter):
    gym.registry[painter].kwargs["render_mode"] = "rgb_array"
    env = rl.QLearning("TabularPolicy", painter).env
    env.reset(), env.step(0)
    assert env.unwrapped.costly_steps == 1 and (env.render() == 1).all()


def test_a_function_that_takes_no_mode_makes_an_env_that_renders_and_fuses(painter, interpreted):
    gym.registry[painter].entry_point = lambda: gym.make("rl_envs/Cliff-v0")
    model = rl.QLearning("TabularPolicy", painter, seed=0).learn(8)
    assert model.compiled and model.env.render().ndim == 3


def test_the_lunar_lander_keeps_no_particles():
    pytest.importorskip("Box2D")
    env, own = rl.PPO("MlpPolicy", "LunarLander-v3").env, gym.make("LunarLander-v3", render_mode="rgb_array")
    env.reset(seed=0), own.reset(seed=0)
    np.testing.assert_array_equal(env.render(), own.render())
    env.step(2), own.step(2)
    assert own.unwrapped.particles and not env.unwrapped.particles
