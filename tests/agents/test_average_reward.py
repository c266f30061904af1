"""Differential TD methods, and the learning curve and score of an env that never ends."""

import io
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx

import rl_agents as rl
from rl_agents.planning import exact_gain

ACCESS = "rl_envs/AccessControl-v0"
DIFFERENTIAL = [cls for cls in rl.AGENTS.values() if "average_reward" in cls.defaults and cls is not rl.EpsilonGreedy]


def ring():
    """A → B → C → A, where entering A pays 1. The gain is 1/3, and the differential values are -1/3, 0 and 1/3."""
    moves = np.roll(np.eye(3), 1, axis=1)[:, None]
    return gym.make("rl_envs/MDP-v0", T=moves, R=np.array([[0.0], [0.0], [1.0]]), max_episode_steps=-1)


def test_differential_sarsa_by_hand(interpreted):
    model = rl.Sarsa("TabularPolicy", ring(), average_reward=True, learning_rate=0.5, gain_learning_rate=0.1)
    assert model.update(2, 0, 1.0, 0).error == 1 and model.gain == approx(0.1)
    assert model.update(0, 0, 0.0, 1).error == approx(-0.1) and model.gain == approx(0.09)
    assert model.update(1, 0, 0.0, 2).error == approx(-0.09 + 0.5)
    assert model.q_table[:, 0] == approx([-0.05, 0.205, 0.5]) and model.gamma == 1


@pytest.mark.parametrize("cls", DIFFERENTIAL)
def test_every_differential_agent_solves_the_ring(cls, interpreted):
    rates = {"critic_learning_rate": 0.1} if cls is rl.ActorCritic else {}
    rates["gain_learning_rate"] = rl.LinearSchedule(0.02, 0.0)
    model = cls("TabularPolicy", ring(), average_reward=True, learning_rate=0.1, seed=0, **rates).learn(1200)
    assert model.gain == approx(1 / 3, abs=2e-3)
    assert model.v_table - model.v_table.mean() == approx([-1 / 3, 0, 1 / 3], abs=2e-3)


def test_access_control_gives_the_reference_gain():
    env, gains = gym.make(ACCESS, max_episode_steps=-1), []
    for seed in range(3):
        rates = {"learning_rate": 0.01, "gain_learning_rate": 0.01, "epsilon": 0.1}
        model = rl.Sarsa("TabularPolicy", env, average_reward=True, seed=seed, **rates).learn(2_000_000)
        gains.append(model.history.returns[1000:].mean() / 1000)
        assert model.compiled and set(model.history.lengths) == {1000} and len(model.history) == 2000
    assert np.mean(gains) == approx(2.6401, abs=4 * 0.003 / 3**0.5)


@pytest.mark.slow
def test_the_defaults_come_close_to_the_optimal_gain():
    model = rl.Sarsa("TabularPolicy", gym.make(ACCESS, max_episode_steps=-1), average_reward=True, seed=0).learn(10**6)
    assert model.gain == approx(2.646894, abs=0.05) and exact_gain(model, ACCESS) == approx(2.747642, abs=0.05)


def test_both_loops_and_a_saved_run_agree(learned, interpreted):
    def new(fuse):
        env = gym.wrappers.RecordEpisodeStatistics(ring()) if fuse is None else ring()
        return rl.Sarsa(
            "TabularPolicy", env, average_reward=True, n_steps=2, history_interval=7, seed=0, fuse=fuse is not False
        )

    whole, cut = new(True).learn(50), new(False).learn(20)
    cut.save(file := io.BytesIO())
    cut = rl.load(file, env=cut.env, force_reset=False).learn(30, reset_num_timesteps=False)
    assert (learned(cut), cut.gain) == (learned(whole), whole.gain) and whole.history.timesteps[-1] == 49
    watched = new(None).learn(50)
    assert learned(watched) == learned(whole) and watched.env.episode_count == 0
    start = ring().reset(seed=0)[0]
    assert watched.compiled and watched.env.episode_returns == (start + 50) // 3


def test_the_last_piece_of_an_episode_is_shorter(interpreted):
    model = rl.QLearning("TabularPolicy", gym.make("rl_envs/Cliff-v0", max_episode_steps=10), history_interval=4)
    assert model.learn(total_episodes=2).history.lengths.tolist() == [4, 4, 2] * 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"average_reward": True, "gamma": 0.9}, "gamma=1"),
        ({"average_reward": True, "bootstrap_truncated": False}, "bootstrap_truncated"),
        ({"average_reward": True, "trace": "offline"}, "offline"),
        ({"gain_learning_rate": 0.1}, "average_reward=True"),
    ],
)
def test_settings_that_do_not_fit(settings, message):
    with pytest.raises(ValueError, match=message):
        rl.TDLambda("TabularPolicy", ring(), **settings)


def test_other_refusals(interpreted):
    model = rl.QLearning("TabularPolicy", "rl_envs/RandomWalk-v0", average_reward=True, seed=0)
    with pytest.raises(ValueError, match="gamma=1"):
        model.gamma = 0.9
    with pytest.raises(ValueError, match="never terminates"):
        model.learn(total_episodes=1)
    assert not hasattr(rl.QLearning("TabularPolicy", ring()), "gain")


class Idle:
    """Another library's agent."""

    def __init__(self, env, seed):
        self.env = env

    def learn(self, steps):
        self.env.reset()
        for _ in range(steps):
            self.env.step(0)

    def predict(self, observation, **_):
        return np.zeros_like(observation), None


@pytest.mark.parametrize("hidden", [False, True])
def test_compare_scores_an_endless_env_by_its_gain(hidden, interpreted):
    agents = {"ours": partial(rl.QLearning, "TabularPolicy"), "theirs": Idle}
    env = gym.Wrapper(ring()) if hidden else ring()
    options = {"average_reward": True, "horizon": 30, "n_eval_episodes": 1} if hidden else {}
    results = rl.compare(agents, env, 120, n_seeds=1, n_jobs=1, n_evals=2, **options)
    for row in results.statistics():
        assert (row["mean"], row["online"], row["random"]) == approx([1 / 3] * 3) and row["exact"] != hidden
    assert "gain" in str(results.summary())


def test_compare_follows_an_agent_that_learns_the_gain(interpreted):
    agent = partial(rl.Sarsa, "TabularPolicy", average_reward=True)
    [row] = rl.compare({"sarsa": agent}, ACCESS, 50, n_seeds=1, n_jobs=1, n_evals=1).statistics()
    assert (row["optimal"], row["random"]) == approx((2.747642, 1.698242), abs=1e-6)
