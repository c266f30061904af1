"""Each run has random streams of its own, wherever the env keeps its generator."""

import random
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from rl_agents import QLearning, compare, replicate

Q = partial(QLearning, "TabularPolicy")
IN_MODULE = np.random.default_rng(0)


class Noise(gym.Env):
    """Pays uniform noise from the generator that `source` names. It ignores the seed of `reset`."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    in_class = random.Random(0)

    def __init__(self, source):
        if source == "global, seeded once":
            np.random.seed(0)
        self.source, self.own, self.legacy = source, np.random.default_rng(0), [np.random.RandomState(0)]
        self.offset = np.random.rand() if source == "constructor" else 0.0

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, SOURCES[self.source](self), True, False, {}


SOURCES = {
    "own": lambda env: env.own.random(),
    "nested": lambda env: env.legacy[0].rand(),
    "np_random": lambda env: env.np_random.random(),
    "class": lambda env: Noise.in_class.random(),
    "module": lambda env: IN_MODULE.random(),
    "np.random": lambda env: np.random.rand(),
    "random": lambda env: random.random(),
    "global, seeded once": lambda env: np.random.rand(),
    "constructor": lambda env: env.offset,
}
FORMS = [(source, form) for source in SOURCES for form in (Noise, partial(partial, Noise))]
FORMS.remove(("constructor", Noise))


def shared_states():
    return repr((random.getstate(), np.random.get_state(), IN_MODULE.bit_generator.state, Noise.in_class.getstate()))


@pytest.mark.parametrize(("source", "form"), FORMS)
def test_runs_differ_repeat_and_leave_the_callers_streams_alone(source, form):
    def runs(n_seeds, seed, n_evals):
        return compare({"q": Q}, env, 50, n_seeds, seed, 1, n_evals=n_evals, n_eval_episodes=4).runs["q"]

    env = form(source)
    before = shared_states()
    first = runs(8, 0, 1)
    assert shared_states() == before
    assert len({run.online_mean for run in first}) == len({run.policy[-1] for run in first}) == 8
    [again] = runs(1, 5, 7)  # alone, and scored more often
    assert (again.online_mean, again.policy[-1], again.random) == (
        first[5].online_mean,
        first[5].policy[-1],
        first[5].random,
    )


@pytest.mark.parametrize(("source", "form"), FORMS)
def test_replicated_runs_differ_and_repeat_too(source, form):
    env = form(source)
    before = shared_states()
    first, again = (replicate(Q, env, n_runs, 3).returns for n_runs in (6, 2))
    assert len(set(first[:, 0])) == 6 and (again == first[:2]).all() and shared_states() == before


class Tiring(Noise):
    """Each step pays 1 less than the last, and no reset undoes that."""

    def step(self, action):
        self.offset -= 1
        return 0, self.offset, True, False, {}


def test_each_replicated_run_starts_from_the_env_as_it_is_now():
    env = Tiring("own")
    env.offset = 10
    assert replicate(Q, env, 4, 3).returns.tolist() == [[9, 8, 7]] * 4 and env.offset == 10


class Guesser:
    """Draws from the global stream while it is built, while it learns and when it is asked."""

    def __init__(self, env, seed):
        self.env, self.bias = env, np.random.rand()

    def learn(self, total_timesteps):
        for _ in range(total_timesteps):
            if any(self.env.step(int(np.random.rand() < self.bias))[2:4]):
                self.env.reset()

    def predict(self, observation, deterministic=False):
        return np.random.randint(2), None


def test_an_agent_that_draws_from_global_streams_repeats_and_is_scored_by_sampling():
    env, before = gym.make("rl_envs/Bandit-v0", means=[0, 1], std=0), shared_states()
    one, two = (compare([Guesser], env, 200, 4, n_jobs=1, n_evals=n, n_eval_episodes=400) for n in (1, 5))
    assert shared_states() == before
    assert one.online_returns["Guesser"].tolist() == two.online_returns["Guesser"].tolist()
    assert one.final_returns["Guesser"] == pytest.approx([0.5] * 4, abs=0.1) and "sampled" in one.summary()


def test_a_table_drawn_from_a_global_stream_is_refused():
    with pytest.raises(ValueError, match="different problem each time"):
        compare({"q": Q}, lambda: gym.make("rl_envs/Bandit-v0", means=np.random.rand(3)), 10, 2)
