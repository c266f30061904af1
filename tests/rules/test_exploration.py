"""Softmax, UCB, exploring starts and posterior sampling."""

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx
from stable_baselines3.common.env_util import make_vec_env

import rl_agents as rl
from rl_agents.planning import model_of, reachable
from rl_agents.rules.choices import any_best
from rl_agents.rules.exploration import TableEpsilonGreedy
from rl_envs.compiled.random import Random

CLIFF = "rl_envs/Cliff-v0"
VALUE_AGENTS = [cls for cls in rl.AGENTS.values() if issubclass(cls, rl.ValueAgent)]


@pytest.mark.parametrize("cls", VALUE_AGENTS)
def test_every_value_agent_has_softmax_and_ucb(cls, interpreted):
    values = np.array([1.0, 2.0, 2000.0, 1999.0])
    model = cls("TabularPolicy", CLIFF, exploration="softmax", temperature=2, policy_kwargs={"initial_value": values})
    weights = np.exp((values - 2000) / 2)
    assert model.action_probs(0) == approx(weights / weights.sum())
    model.temperature = 0
    assert model.action_probs(0).tolist() == [0, 0, 1, 0]
    env = gym.make("rl_envs/Bandit-v0", n_arms=6)
    cls("TabularPolicy", env, exploration="ucb").learn(6)
    assert env.unwrapped.dynamics.pulls.tolist() == [1] * 6


def test_softmax_samples_only_legal_actions(interpreted):
    model = rl.QLearning("TabularPolicy", "Taxi-v4", action_masks="info", exploration="softmax", seed=0)
    model.q_table[1] = 0, 9, np.log(3), 9, 9, 9
    actions = model.predict(np.ones(2000, int), action_masks=np.tile([1, 0, 1, 0, 0, 0], (2000, 1)))[0]
    assert set(actions) == {0, 2} and np.mean(actions == 2) == approx(0.75, abs=0.04)


def test_ucb_on_one_state_is_the_bandit_agent(interpreted):
    agents = rl.UCB, lambda *given, **more: rl.EpsilonGreedy(*given, exploration="ucb", **more)
    first, second = (
        cls("TabularPolicy", "rl_envs/Bandit-v0", c=2, adaptive=False, seed=0).learn(300) for cls in agents
    )
    assert np.array_equal(first.history.returns, second.history.returns)


@pytest.mark.parametrize(
    ("policy", "settings", "message"),
    [
        ("TabularPolicy", {"exploration": "softmax", "epsilon": 0.2}, "epsilon would have no effect"),
        ("TabularPolicy", {"temperature": 0.2}, "exploration='softmax'"),
        ("LinearPolicy", {"exploration": "ucb"}, "needs TabularPolicy"),
        ("LinearPolicy", {"exploring_starts": True}, "exploring_starts needs an env with a table"),
    ],
)
def test_refusals(policy, settings, message):
    with pytest.raises(ValueError, match=message):
        rl.Sarsa(policy, CLIFF if policy == "TabularPolicy" else "CartPole-v1", **settings)


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (lambda: gym.make("rl_envs/Gambler-v0", max_episode_steps=2), {}),
        (lambda: gym.make(CLIFF, obs_type="coords", max_episode_steps=2), {}),
        (lambda: gym.make("Taxi-v4", max_episode_steps=2), {"action_masks": "info"}),
        (lambda: gym.make("Blackjack-v1"), {}),
        (lambda: make_vec_env("FrozenLake-v1", 2, env_kwargs={"max_episode_steps": 2}), {}),
    ],
)
def test_exploring_starts_are_the_same_on_both_loops(make, settings, learned, interpreted):
    first, second = (
        rl.Sarsa("TabularPolicy", make(), exploring_starts=True, seed=0, fuse=fuse, **settings).learn(100)
        for fuse in (True, False)
    )
    assert first.compiled and learned(first) == learned(second) and first.visit_counts.any(axis=1).sum() > 10


@pytest.mark.slow
def test_exploring_starts_find_the_best_blackjack_policy():
    env, settings = gym.make("Blackjack-v1"), {"epsilon": 0, "learning_rate": "1/n", "gamma": 1}
    model = rl.MonteCarlo("TabularPolicy", env, exploring_starts=True, seed=0, **settings).learn(3_000_000)
    table = model_of(env)
    rows = np.ravel_multi_index(table.observations(np.flatnonzero(reachable(table.mdp))), (32, 11, 2))
    assert set(np.flatnonzero(model.visit_counts.all(axis=1))) == set(rows)
    assert rl.exact_return(model, env) == approx(rl.solve(env).start_value, abs=0.002)


def test_reset_takes_a_state():
    env = gym.make(CLIFF)
    assert env.reset(options={"state": 35})[0] == 35 and env.step(2)[:3] == (47, -1, True)
    with pytest.raises(ValueError, match="state"):
        env.reset(options={"state": 48})


@pytest.mark.parametrize(("env_id", "steps"), [("rl_envs/RiverSwim-v0", 20_000), (CLIFF, 50_000)])
def test_posterior_sampling_finds_the_best_policy(env_id, steps):
    best = rl.exact_return(rl.solve(env_id, 0.99), env_id)
    for seed in range(5):
        model = rl.PosteriorSampling("TabularPolicy", env_id, seed=seed).learn(steps)
        assert rl.exact_return(model, env_id) == approx(best)
        assert env_id == CLIFF or model.history.returns[-50:].mean() > 0.8 * best


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("n_actions", [1, 4, 300])
def test_a_tables_latest_choice_never_changes_the_next(n_actions, masked):
    """Values and masks change between the choices, and ties are common."""
    generator, latest = np.random.default_rng(0), np.zeros(3, np.min_scalar_type(n_actions))
    exploration, own, plain = TableEpsilonGreedy(latest=latest), Random(), Random()
    for _ in range(400):
        values = generator.integers(n_actions + 1, size=n_actions).astype(float)
        legal = (generator.random(n_actions) < 0.5) | (np.arange(n_actions) == generator.integers(n_actions))
        state = rl.State(generator.integers(3), legal if masked else None)
        for _ in range(2):
            with np.errstate(over="ignore"):
                action = exploration.greedy(values, state, own)
                assert action == any_best(values, state.mask, plain) and own.state == plain.state
            assert values[action] == values[legal | (not masked)].max()
