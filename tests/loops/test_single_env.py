"""A single env is stepped by a short loop of its own. Whatever the env does, that changes no result."""

import gymnasium as gym
import numpy as np
import pytest

import rl_agents as rl


def watch(local_names, global_names):
    """A callback that sees every step, so that its agent takes the general loop."""
    return True


class Line(gym.Env):
    """From step `change` on, it passes its action, observation and reward through the given functions."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (2,)), gym.spaces.Box(-1, 1, (2,))

    def __init__(self, change=5, use=lambda action: None, show=lambda x: x, pay=float):
        self.change, self.use, self.show, self.pay, self.taken = change, use, show, pay, []

    def reset(self, seed=None, options=None):
        self.x = np.zeros(2, np.float32)
        return self.x, {}

    def step(self, action):
        self.taken.append(action.tolist())
        self.x = self.x + action
        reward, truncated = -float(abs(self.x).sum()), len(self.taken) % 8 == 0
        if len(self.taken) < self.change:
            return self.x, reward, False, truncated, {}
        self.use(action)
        return self.show(self.x), self.pay(reward), False, truncated, {}


def agent(env):
    return rl.A2C("MlpPolicy", env, seed=0, policy_kwargs={"net_arch": [4]})


@pytest.mark.parametrize(
    "habits",
    [
        {},
        {"use": lambda action: action.fill(7)},
        {"use": lambda action: setattr(action, "shape", (2, 1))},
        {"show": lambda x: x.astype(float)},
        {"show": lambda x: x.astype(">f4")},
        {"show": lambda x: x.repeat(2)[::2]},
        {"show": np.ndarray.tolist},
        {"pay": lambda reward: np.array([[reward]])},
    ],
)
def test_the_result_is_that_of_the_general_loop(habits, learned):
    assert learned(agent(Line(**habits)).learn(40)) == learned(agent(Line()).learn(40, watch))


@pytest.mark.parametrize("hold", [lambda action: action, lambda action: action[:], memoryview])
@pytest.mark.parametrize("change", [1, 5, 8])
def test_an_action_that_the_env_keeps_is_never_written_over(hold, change):
    kept = []
    env = Line(change, lambda action: kept.append(hold(action)))
    agent(env).learn(20).learn(20, watch).learn(20)
    assert [action.tolist() for action in kept] == env.taken[change - 1 :]


def test_nor_is_one_that_it_kept_in_a_step_that_failed():
    def keep_and_fail(action):
        kept.append(action)
        env.change = 1000
        raise KeyboardInterrupt

    kept, env = [], Line(use=keep_and_fail)
    model = agent(env)
    with pytest.raises(KeyboardInterrupt):
        model.learn(20)
    model.learn(20, watch)
    assert kept[0].tolist() == env.taken[4]


@pytest.mark.parametrize("show", [lambda x: x[:1], lambda x: x.repeat(2), lambda x: x * np.nan, lambda x: x[0]])
def test_a_bad_vector_is_refused_and_not_learned_from(show):
    model = agent(Line(show=show))
    with pytest.raises(ValueError, match="observation"):
        model.learn(20)
    assert model.num_timesteps == 4


@pytest.mark.parametrize("bad", [-1, 48, 2**70, 0.5, np.int64(48), None])
def test_a_bad_index_is_refused_and_not_learned_from(bad):
    seen = iter([0, 1, 2, bad])
    env = gym.wrappers.TransformObservation(gym.make("rl_envs/Cliff-v0"), lambda _: next(seen), None)
    model = rl.QLearning("TabularPolicy", env, learning_rate=0.5, seed=0)
    with pytest.raises((TypeError, ValueError), match="observation"):
        model.learn(20)
    assert model.num_timesteps == 2 and not model.q_table[2:].any()
