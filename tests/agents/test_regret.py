"""Exact regret, in the history, the testbed and comparisons."""

import copy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx

import rl_agents as rl
from rl_agents.history import History

MEANS = np.array([0.0, 1.0, 0.25])


def bandit():
    return gym.make("rl_envs/Bandit-v0", means=MEANS)


@pytest.mark.parametrize("fuse", [True, False])
def test_a_bandit_s_regret_is_the_sum_of_its_pulls_gaps(fuse, interpreted):
    model = rl.UCB("TabularPolicy", bandit(), measure_regret=True, seed=0, fuse=fuse).learn(200)
    assert model.history.cumulative_regret[-1] == approx(model.visit_counts[0] @ (1 - MEANS))


@pytest.mark.parametrize("limit", [20, -1])
def test_without_chance_it_is_the_optimal_return_less_the_episode_s(limit, interpreted):
    env = gym.make("rl_envs/GridWorld-v0", layout=["S..", ".C.", "..G"], max_episode_steps=limit)
    best = rl.solve(env).start_value
    for fuse in True, False:
        history = rl.QLearning("TabularPolicy", env, measure_regret=True, seed=0, fuse=fuse).learn(300).history
        assert history.regrets == approx(best - history.returns) and history.regrets.any()


@pytest.mark.parametrize(
    ("env_id", "limit", "lost"),
    [("rl_envs/RiverSwim-v0", 100, None), ("rl_envs/AccessControl-v0", -1, 1000 * (2.747642 - 1.698242))],
)
def test_its_mean_is_what_the_policy_loses(env_id, limit, lost):
    env = gym.make(env_id, max_episode_steps=limit)
    lost = lost or rl.solve(env, 1.0, limit).start_value - rl.exact_return(None, env)
    regrets = (
        rl.QLearning("TabularPolicy", env, epsilon=1.0, measure_regret=True, seed=0).learn(300_000).history.regrets
    )
    assert regrets.mean() == approx(lost, abs=4 * regrets.std() / len(regrets) ** 0.5)


def test_it_survives_a_copy_and_a_change_of_setting(interpreted):
    def new():
        env = gym.make("FrozenLake-v1", max_episode_steps=9)
        return rl.Sarsa("TabularPolicy", env, measure_regret=True, seed=0)

    cut = copy.deepcopy(new().learn(33)).learn(47, reset_num_timesteps=False)
    assert np.array_equal(cut.history.regrets, new().learn(80).history.regrets)
    measured, cut.measure_regret = len(cut.history), False
    regrets = copy.deepcopy(cut.learn(40, reset_num_timesteps=False)).history.regrets
    assert np.isfinite(regrets[:measured]).all() and np.isnan(regrets[measured:]).all() and len(regrets) > measured


def test_given_steps_have_no_known_regret(interpreted):
    model = rl.QLearning("TabularPolicy", "rl_envs/Cliff-v0", measure_regret=True)
    assert np.isnan(model.learn_from([[(35, 2, -1.0, 47, True)]]).history.regrets).all()


def test_a_summarised_history_keeps_its_total():
    history, ones = History(), np.ones(5000, np.int64)
    history.add({"returns": 1.0 * ones, "lengths": ones, "timesteps": ones.cumsum(), "regrets": np.arange(5000.0)})
    assert History.restore(history.export(10), False).cumulative_regret[-1] == approx(np.arange(5000).sum())


def test_the_testbed_s_regret(interpreted):
    pulls = rl.testbed(partial(rl.EpsilonGreedy, "TabularPolicy"), 5, 40, means=[0.0, 0.5], regret=True)
    assert pulls.regret == approx(0.5 * (1 - pulls.optimal).cumsum())


class FirstArm:
    def __init__(self, env, seed):
        self.env = env

    def learn(self, steps):
        for _ in range(steps):
            self.env.reset()
            self.env.step(0)

    def predict(self, observation, **_):
        return np.zeros_like(observation), None


def test_compare_measures_any_agent_s(interpreted):
    ucb = partial(rl.UCB, "TabularPolicy")
    agents = {"class": ucb, "function": lambda env, seed: ucb(env, seed=seed), "first": FirstArm}
    results = rl.compare(agents, bandit(), 40, n_seeds=3, n_jobs=1, n_evals=2, regret=True)
    alone = [ucb(bandit(), seed=seed).learn(40).visit_counts[0] @ (1 - MEANS) for seed in range(3)]
    assert results.regrets["class"] == approx(alone) and results.regrets["function"] == approx(alone)
    assert results.runs["first"][0].regret == [10, 40] and "Cumulative regret" in str(results.summary())


@pytest.mark.parametrize("env", ["CartPole-v1", gym.wrappers.TransformReward(bandit(), abs)])
def test_an_env_with_no_table_is_refused(env):
    with pytest.raises(ValueError, match="measure_regret needs an env with a table"):
        rl.QLearning("LinearPolicy", env, measure_regret=True)
