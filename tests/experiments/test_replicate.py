"""`replicate` and `testbed` give exactly what new agents and ordinary `learn` give."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rl_agents as rl
from rl_agents.experiments.snapshot import env_streams
from rl_envs.compiled.random import PCG64


def table(agent, **options):
    return partial(agent, "TabularPolicy", **options)


def grid(**options):
    return gym.make("rl_envs/Cliff-v0", slip=0.1, max_episode_steps=40, **options)


def weights(agent):
    return np.concatenate([array.ravel() for array in agent.get_parameters()["policy"].values()])


def seeded_setting(env, seed):
    return rl.QLearning("TabularPolicy", env, seed=seed, epsilon=0.5 if seed % 3 == 0 else 0.1)


class RandomStart(rl.QLearning):
    def __init__(self, env, seed):
        super().__init__("TabularPolicy", env, seed=seed)
        self.q_table[:] = np.random.default_rng(seed).random((48, 4))


REWOUND = {
    "schedules": (
        table(rl.QLearning, epsilon=rl.LinearSchedule(1, 0), learning_rate=rl.EpisodeSchedule(0.5, 0.9)),
        grid,
    ),
    "traces": (table(rl.SarsaLambda), grid),
    "model": (table(rl.DynaQ, kappa=0.01), grid),
    "optimiser": (table(rl.REINFORCE, batch_episodes=7), grid),
    "random starts": (table(rl.MonteCarlo), lambda: gym.make("Taxi-v4", max_episode_steps=30)),
    "prediction": (table(rl.TDPrediction, n_steps=4), lambda: gym.make("rl_envs/RandomWalk19-v0")),
    "drift": (table(rl.EpsilonGreedy), lambda: gym.make("rl_envs/Bandit-v0", drift=0.1)),
    "continuous": (partial(rl.Sarsa, "LinearPolicy"), lambda: gym.make("MountainCar-v0", max_episode_steps=30)),
    "contexts": (partial(rl.LinUCB, "LinearPolicy"), lambda: gym.make("rl_envs/ContextualBandit-v0")),
}
REBUILT = {
    "a setting depends on the seed": (seeded_setting, grid),
    "the weights depend on the seed": (partial(RandomStart), grid),
    "wrapper": (table(rl.QLearning), lambda: gym.wrappers.TransformReward(grid(), abs)),
    "changing maze": (table(rl.QLearning), lambda: gym.make("rl_envs/DynaMaze-v0", maze="blocking", change_at=100)),
}


@pytest.mark.parametrize("total_timesteps", [None, 333])
@pytest.mark.parametrize("case", REWOUND | REBUILT)
def test_each_run_is_a_new_agent_with_its_seed(case, total_timesteps):
    (factory, make), seen = (REWOUND | REBUILT)[case], []
    runs = rl.replicate(factory, make(), 5, 20, total_timesteps, 3, lambda agent: seen.append(agent) or weights(agent))
    assert len(set(map(id, seen))) == (1 if case in REWOUND else 5)
    for run, seed in enumerate(runs.seeds):
        agent = factory(env=make(), seed=int(seed)).learn(total_timesteps, total_episodes=20)
        done = len(agent.history)
        np.testing.assert_array_equal(runs.evaluations[run], weights(agent))
        for name in ("returns", "lengths", "errors")[: 2 + agent.learner.measures_errors]:
            np.testing.assert_array_equal(getattr(runs, name)[run, :done], getattr(agent.history, name))
            assert np.isnan(getattr(runs, name)[run, done:]).all()


def test_runs_longer_than_the_episode_log():
    factory, env = table(rl.EpsilonGreedy), gym.make("rl_envs/Bandit-v0", drift=0.1)
    runs = rl.replicate(factory, env, 3, 100_000)
    last = factory(env=env, seed=int(runs.seeds[2])).learn(100_000)
    np.testing.assert_array_equal(runs.returns[2], last.history.returns)


def test_a_monitor_sees_every_episode():
    env = gym.wrappers.RecordEpisodeStatistics(grid())
    runs = rl.replicate(table(rl.QLearning), env, 4, 5)
    assert list(env.return_queue) == runs.returns.ravel().tolist()


def test_runs_are_independent():
    def first_rewards(seed, n_runs=4000):
        env = gym.make("rl_envs/Bandit-v0", drift=0.1)
        return rl.replicate(table(rl.EpsilonGreedy), env, n_runs, 2, seed=seed).returns[:, 0]

    rewards = first_rewards(0)
    assert abs(np.corrcoef(rewards[1:], rewards[:-1])[0, 1]) < 4 / np.sqrt(4000)
    assert not np.isin(rewards, first_rewards(1)).any()
    np.testing.assert_array_equal(first_rewards(0, 10), rewards[:10])


@pytest.mark.parametrize("n_runs", [1, 4])
def test_diverged_runs_are_kept_and_marked(n_runs):
    agent = table(rl.TDLambda, lam=1.0, gamma=1.0, learning_rate=1.0, trace="accumulating")
    runs = rl.replicate(agent, "rl_envs/RandomWalk19-v0", n_runs, 5000, evaluate=weights)
    assert runs.diverged.all() and np.isnan(runs.errors).all() and np.isnan(runs.evaluations).all()


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 2**59))
def test_env_streams_are_numpys(seed):
    stream = PCG64()
    stream.high, stream.low, stream.increment_high, stream.increment_low = env_streams(np.array([seed]))[0]
    with np.errstate(over="ignore"):
        draws = [stream.random() for _ in range(4)]
    assert draws[1:] == np.random.default_rng(seed).random(3).tolist()


@pytest.mark.parametrize(
    "agent, options",
    [
        (table(rl.EpsilonGreedy), {"mean": 4.0, "std": 0.5}),
        (table(rl.EpsilonGreedy), {"drift": 0.3, "means": np.zeros(10)}),
        (table(rl.ThompsonSampling), {"bernoulli": True, "n_arms": 3}),
        (table(rl.EpsilonGreedy, fuse=False), {"drift": 0.3}),
    ],
)
def test_the_testbed_is_new_agents_on_new_bandits(agent, options):
    pulls, rewards, optimal = rl.testbed(agent, 6, 30, seed=2, **options), [], []
    assert len(np.unique(pulls.means, axis=0)) == (1 if "means" in options else 6)
    assert abs(pulls.means.mean() - options.get("mean", 0)) < 1
    for means, seed in zip(pulls.means, pulls.seeds.tolist(), strict=True):
        name = "rl_envs/BernoulliBandit-v0" if "bernoulli" in options else "rl_envs/Bandit-v0"
        env = gym.make(name, means=means, **{key: options[key] for key in options.keys() & {"std", "drift"}})
        model = agent(env=env, seed=seed)
        model.learn(30, callback=lambda seen, _: optimal.append(seen["infos"][0]["optimal"]) or True)
        rewards.append(model.history.returns)
    np.testing.assert_allclose(pulls.rewards, np.mean(rewards, axis=0), rtol=1e-12, atol=1e-12)
    np.testing.assert_array_equal(pulls.optimal, np.reshape(optimal, (6, 30)).mean(axis=0))


@pytest.mark.parametrize("options", [{}, {"drift": 0.1}, {"bernoulli": True}])
def test_the_testbed_stays_on_the_fused_loop(options):
    agents = []

    def make(env, seed):
        agents.append(rl.EpsilonGreedy("TabularPolicy", env, seed=seed))
        return agents[-1]

    rl.testbed(make, 2, 10, **options)
    assert [agent.compiled for agent in agents] == [True, True]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda agent: rl.replicate(agent, grid(), 0, 10), "n_runs"),
        (lambda agent: rl.replicate(agent, grid(), 3, 0), "total_episodes"),
        (lambda agent: rl.replicate(agent, grid(), 3, 5, seed=-1), "seed"),
        (lambda agent: rl.replicate(agent, grid(), 10**5, 10**6), "the limit"),
        (lambda agent: rl.replicate(agent(grid()), grid(), 3, 5), "a function of env= and seed="),
        (lambda agent: rl.replicate(lambda env, seed: agent(env, seed=0), grid(), 3, 5), "pass on the seed"),
        (lambda agent: rl.replicate(lambda env, seed: None, grid(), 3, 5), "this package's agents"),
        (lambda agent: rl.testbed(agent, 3, means=np.zeros((2, 4))), "shape"),
        (lambda agent: rl.testbed(agent, 2, means=[[0.5], [1.5]], bernoulli=True), "probabilities"),
        (lambda agent: rl.testbed(agent, task_seed=1), "task_seed"),
        (lambda agent: rl.testbed(agent, 10**4, n_arms=10**6), "the limit"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(table(rl.QLearning))
