"""Default agents fit themselves to an env's rewards and observations, and the textbook's settings turn that off."""

import io

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TransformReward
from pytest import approx

import rl_agents as rl
from rl_agents.agents.adaptive import AdaptiveAgent

MDP, CLIFF = "rl_envs/RandomMDP-v0", "rl_envs/Cliff-v0"
POLICIES = {"TabularPolicy": {}, "LinearPolicy": {"features": "raw"}, "MlpPolicy": {"net_arch": [4]}}
ONLY = dict.fromkeys(("DynaQ", "UCB", "ThompsonSampling", "PrioritizedSweeping"), "TabularPolicy")
ONLY |= dict.fromkeys(("LinUCB", "LSTD", "GradientTD"), "LinearPolicy")
SMALL = {rl.FittedQ: {"learning_starts": 20, "n_iterations": 1}}
CASES = [
    (cls, policy, MDP)
    for cls in rl.AGENTS.values()
    for policy in POLICIES
    if issubclass(cls, AdaptiveAgent) and ONLY.get(cls.__name__, policy) == policy
] + [(cls, policy, "Pendulum-v1") for cls in (rl.REINFORCE, rl.ActorCritic) for policy in ("LinearPolicy", "MlpPolicy")]


@pytest.mark.parametrize(("cls", "policy", "env_id"), CASES)
def test_the_scale_of_rewards_changes_only_the_unit_of_values(cls, policy, env_id, interpreted):
    results = []
    for scale in 2.0**-10, 2.0**10:  # powers of two round alike, so the runs are the same to the last bit
        env = TransformReward(gym.make(env_id, max_episode_steps=6), lambda reward, scale=scale: scale * reward)
        model = cls(policy, env, policy_kwargs=POLICIES[policy], seed=0, **SMALL.get(cls, {})).learn(30)
        seen = np.array([env.reset(seed=seed)[0] for seed in range(8)])
        results.append([model.history.returns / scale, model.value(seen) / scale, model.predict(seen)[0]])
    assert results[0][1].any()
    for small, large in zip(*results, strict=True):
        np.testing.assert_array_equal(small, large)


@pytest.mark.parametrize("cls", [rl.UCB, rl.ThompsonSampling, rl.GradientBandit])
@pytest.mark.parametrize("mean", [-1000, 1000])
def test_a_large_mean_does_not_mislead_a_bandit_agent(cls, mean):
    env = gym.make("rl_envs/Bandit-v0", means=mean + np.array([0, 1, 0, 2, 0, 0, 1, 0, 0, 0]))
    assert {cls("TabularPolicy", env, seed=s).learn(5000).predict(0, deterministic=True)[0] for s in range(5)} == {3}


def shifted_mdp(shift):
    random = np.random.default_rng(0)
    return gym.make("rl_envs/MDP-v0", T=random.dirichlet(np.ones(6), (6, 3)), R=shift + random.normal(size=(6, 3)))


@pytest.mark.parametrize("shift", [-1000, 1000])
def test_a_large_mean_reward_does_not_slow_a_table(shift):
    env = shifted_mdp(shift)
    model, best = rl.QLearning("TabularPolicy", env, seed=0).learn(1_000_000), rl.solve(env, 0.99)
    assert model.q_table == approx(best.q, rel=1e-3)
    assert model.q_table.argmax(axis=1).tolist() == best.q.argmax(axis=1).tolist()


def test_centring_is_taken_back_when_an_episode_terminates_and_spares_a_table_that_was_filled_in(interpreted):
    model = rl.QLearning("TabularPolicy", CLIFF, gamma=0.5)
    model.update(0, 1, 4.0, 1)
    assert model.q_table[47, 0] == 8  # r̄ / (1 - γ)
    model.update(1, 1, 4.0, 47, terminated=True)
    assert not model.q_table[2:].any()
    model = rl.QLearning("TabularPolicy", CLIFF, gamma=0.5)
    model.q_table[5] = 1
    model.update(0, 1, 4.0, 1)
    assert model.q_table[5, 0] == 1


@pytest.mark.parametrize("cls", [rl.TDPrediction, rl.TDLambda])
def test_more_steps_give_a_better_estimate(cls):
    model = cls("TabularPolicy", "rl_envs/RandomWalk19-v0", gamma=1, seed=0)
    assert model.learn(100_000).rms_error() > model.learn(10_000_000).rms_error() < 0.01


def test_dyna_q_plans_with_the_frequency_of_each_outcome(interpreted):
    outcomes = [(1, 4.0), (2, 0.0), (1, 8.0), (1, 0.0), *((state, 1.0) for state in range(3, 23))]
    values = {}
    for kind in "counts", "latest":
        model = rl.DynaQ("TabularPolicy", CLIFF, model=kind, planning_steps=0, seed=0)
        model.learn_from([[(0, 0, reward, state, True)] for state, reward in outcomes * 3])
        with np.errstate(over="ignore"):
            values[kind] = np.mean([model.live_rule.simulate().reward for _ in range(2000)])
    assert values == {"counts": approx(np.mean([reward for _, reward in outcomes]), abs=0.08), "latest": 1}
    chosen = [rl.DynaQ("TabularPolicy", CLIFF, **given).model for given in ({}, {"kappa": 0.1}, {"learning_rate": 0.1})]
    assert chosen == ["counts", "latest", "latest"]


def test_dyna_qs_counts_fill_only_as_many_rows_as_it_has_visited(interpreted):
    model = rl.DynaQ("TabularPolicy", CLIFF, seed=0)
    model.learn_from([[(40, 1, 3.0, 30, False), (30, 2, 5.0, 47, True)]])
    assert np.flatnonzero(model.live_rule.frequencies.totals).tolist() == [1, 4 + 2]


def test_reinforce_standardises_each_episodes_returns(interpreted):
    plain = {"learning_rate": 1.0, "gamma": 1, "baseline": False, "policy_kwargs": {"optimizer_class": "SGD"}}
    model = rl.REINFORCE("TabularPolicy", CLIFF, normalize_returns=True, **plain)
    model.learn_from([[(0, 0, 1.0, 1, False), (1, 0, 5.0, 2, False), (2, 0, 2.0, 3, True)], [(9, 0, 3.0, 3, True)]])
    preferences, returns = model.get_parameters()["policy"]["actor.weights"][:, 0], np.array([8, 7, 2])
    assert preferences[:3] == approx(0.75 * (returns - returns.mean()) / returns.std())
    assert preferences[9] == approx(0.75 * 3)  # a single return has no deviation


@pytest.mark.parametrize("given", [{"learning_rate": 0.01}, {"critic_learning_rate": 0.01}, {"adaptive": False}])
def test_a_step_size_asks_for_the_textbook_and_each_option_can_be_asked_for(given):
    def names(**settings):
        return " ".join(rl.ActorCritic("MlpPolicy", "CartPole-v1", **settings).get_parameters()["policy"])

    assert "scale" not in names(**given) and "normalizer" not in names(**given)
    assert "normalizer" in names(**given, policy_kwargs={"normalize_observations": True})
    assert names(**given | {"adaptive": True}) == names() != names(**given)
    with pytest.raises(ValueError, match="no effect"):
        rl.PPO("MlpPolicy", "CartPole-v1", policy_kwargs={"layer_norm": True})


def test_statistics_are_saved_and_only_learning_moves_them(interpreted, learned):
    model = rl.Sarsa("MlpPolicy", "CartPole-v1", policy_kwargs={"net_arch": [4], "initial_value": 50}, seed=0)
    seen = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
    assert model.value(seen) == approx(50, abs=3)
    before, values = learned(model.learn(30)), model.q_values(seen)
    model.predict(seen), model.action_probs(seen), model.save(file := io.BytesIO())
    assert learned(model) == before
    other = rl.Sarsa("MlpPolicy", "CartPole-v1", policy_kwargs=model.policy_kwargs)
    other.set_parameters({"policy": model.get_parameters()["policy"]}, exact_match=False)
    for each in other, rl.load(file):
        np.testing.assert_array_equal(each.q_values(seen), values)
    with pytest.raises(ValueError, match="adaptive is fixed"):
        rl.Sarsa.load(file, adaptive=False)


@pytest.mark.parametrize("cls", [rl.MonteCarlo, rl.DoubleQLearning, rl.SarsaLambda])
@pytest.mark.parametrize("adaptive", [True, False])
def test_an_adaptive_network_starts_with_no_favourite_action(cls, adaptive, interpreted):
    model = cls("MlpPolicy", "CartPole-v1", adaptive=adaptive, policy_kwargs={"net_arch": [8]}, seed=0)
    left, right = model.q_values(np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)).T
    assert left.all() and (left == approx(right)) == adaptive


def test_monte_carlo_goes_backward_only_on_an_adaptive_network_and_as_it_was_saved(interpreted, monkeypatch):
    def last_error_is_of_first_step(model):
        model.learn_from([[(0, 0, 1000.0, 1, False), (1, 0, -500.0, 47, True)]])
        return model.live_rule.q.last_error > 0

    def new(policy="MlpPolicy", **settings):
        kwargs = POLICIES[policy] | ({"scale_rewards": False} if policy == "MlpPolicy" else {})
        return rl.MonteCarlo(policy, CLIFF, policy_kwargs=kwargs, seed=0, **settings)

    new().save(present := io.BytesIO())
    with monkeypatch.context() as patch:
        patch.delitem(rl.MonteCarlo.adaptive_network, "learn_backward")
        new().save(earlier := io.BytesIO())
    assert all(map(last_error_is_of_first_step, (new(), rl.load(present))))
    assert not any(map(last_error_is_of_first_step, (new(learning_rate=0.01), new("TabularPolicy"), rl.load(earlier))))
