"""Tree backup, gradient and emphatic TD, off-policy Monte Carlo, and double DQN."""

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx

import rl_agents as rl
from rl_envs.problems import Baird, InfiniteVariance

MDP = {"id": "rl_envs/RandomMDP-v0", "n_states": 4, "n_actions": 2}


@pytest.mark.parametrize("policy", ["TabularPolicy", "MlpPolicy"])
def test_one_step_tree_backup_is_q_learning(policy, interpreted):
    settings = {"learning_rate": 0.1, "seed": 0, "policy_kwargs": {"net_arch": [3]} if policy == "MlpPolicy" else {}}
    tree = rl.TreeBackup(policy, gym.make(**MDP), n_steps=1, **settings).learn(100)
    plain = rl.QLearning(policy, gym.make(**MDP), **settings).learn(100)
    rounding = 1e-4 if policy == "MlpPolicy" else 0  # a network's numbers have 32 bits
    assert tree.q_values(np.arange(4)) == approx(plain.q_values(np.arange(4)), rel=rounding, abs=0)


def test_tree_backup_by_hand(interpreted):
    model = rl.TreeBackup("TabularPolicy", gym.make(**MDP), n_steps=2, target_epsilon=0.2, learning_rate=1, gamma=0.5)
    model.q_table = [[0, 0], [4, 2], [1, 3], [0, 0]]
    model.update(0, 0, 1.0, 1)
    model.update(1, 1, 10.0, 2)
    assert model.q_table[0, 0] == approx(1 + 0.5 * (0.9 * 4 + 0.1 * (10 + 0.5 * (0.1 * 1 + 0.9 * 3))))


def on_baird(cls, **settings):
    policies = {"target_policy": Baird.target_policy, "behavior_policy": Baird.behavior_policy}
    model = cls("LinearPolicy", "rl_envs/Baird-v0", policy_kwargs={"features": Baird.features}, **policies, **settings)
    model.live_rule.v.weights[:] = Baird.initial_weights
    return model


def sweep(model, follow_on=None):
    """One synchronous expected update: the mean change over the seven states, where solid is taken 1/7 of the time."""
    arrays = [function.weights for function in model.learner.functions.values()]
    before, change = np.array(arrays), 0.0
    for state in range(7):
        if follow_on is not None:
            model.live_rule.follow_on = follow_on[state]
        model.live_rule.update(
            rl.Transition(*(seen(state), 1, 0.0, seen(6)), terminated=False, truncated=False, env_index=0)
        )
        change += (np.array(arrays) - before) / 49
        for array, values in zip(arrays, before, strict=True):
            array[:] = values
    for array, values in zip(arrays, change, strict=True):
        array += values


def seen(state):
    return rl.State(Baird.features[state], None, np.array([6 / 7, 1 / 7, 0, 1]))


def test_expected_td_diverges_as_in_the_reference():
    model = on_baird(rl.TDPrediction, learning_rate=0.01)
    for _ in range(1000):
        sweep(model)
    assert model.live_rule.v.weights == approx([114.4337] * 6 + [6.85, 335.0012], abs=5e-5)


def test_expected_tdc_gives_the_reference_weights():
    model = on_baird(rl.GradientTD, learning_rate=0.005, correction_learning_rate=0.05)
    for _ in range(1000):
        sweep(model)
    assert model.live_rule.v.weights == approx([2.1353] * 6 + [6.6281, -2.3380], abs=5e-5)


def test_expected_emphatic_td_gives_the_reference_weights():
    model, follow_on = on_baird(rl.EmphaticTD, learning_rate=0.03), np.ones(7)
    for _ in range(100):
        sweep(model, follow_on)
        follow_on[6] = 1 + 0.99 * follow_on.sum()
    assert model.live_rule.v.weights == approx([2.2455] * 6 + [5.7919, -3.6796], abs=5e-5)


def test_the_follow_on_trace_by_hand(interpreted):
    model, history = on_baird(rl.EmphaticTD), []
    for step in (0, 1, 0.0, 6), (6, 1, 0.0, 6), (6, 0, 0.0, 2):
        model.update(*step)
        history.append(model.live_rule.follow_on)
    assert history == approx([1 + 0.99 * 7, 1 + 0.99 * 7 * (1 + 0.99 * 7), 1])


def test_tdc_converges_on_baird_s_star_where_td_diverges():
    rates = {"learning_rate": 0.005, "correction_learning_rate": 0.05}
    errors = [on_baird(rl.GradientTD, seed=seed, **rates).learn(1000).rms_error() for seed in range(20)]
    assert np.mean(errors) == approx(1.9374, abs=4 * 0.0126 / 20**0.5)
    values = on_baird(rl.GradientTD, seed=0).learn(200_000).value(np.arange(7))
    assert np.abs(0.99 * values[6] - values).max() < 0.02  # the Bellman error, which begins at 8.9
    assert on_baird(rl.TDPrediction, learning_rate=0.005, seed=0).learn(5000).rms_error() > 1000


def test_per_decision_importance_sampling_by_hand(interpreted):
    policies = {"target_policy": np.tile([0.8, 0.2], (4, 1)), "behavior_policy": "uniform"}
    model = rl.MCPrediction("TabularPolicy", gym.make(**MDP), importance_sampling="per-decision", gamma=0.5, **policies)
    model.learn_from([[(0, 0, 1.0, 1, False), (1, 1, 10.0, 2, True)]])
    assert model.v_table[:2] == approx([1.6 * 1 + 1.6 * 0.4 * 0.5 * 10, 0.4 * 10])


def test_weighted_sampling_is_exact_where_ordinary_has_infinite_variance(interpreted):
    policies = {"target_policy": InfiniteVariance.target_policy, "behavior_policy": InfiniteVariance.behavior_policy}
    model = rl.MCPrediction("TabularPolicy", "rl_envs/InfiniteVariance-v0", gamma=1, seed=0, **policies)
    assert model.learn(total_episodes=200).v_table[0] == approx(1)


def test_off_policy_monte_carlo_control_by_hand(interpreted):
    model = rl.MonteCarlo("TabularPolicy", gym.make(**MDP), behavior_policy=np.tile([0.75, 0.25], (4, 1)), gamma=1)
    model.learn_from([[(0, 0, 0.0, 1, False), (1, 1, 8.0, 2, True)], [(0, 0, 3.0, 2, True)]])
    assert model.q_table[0, 0] == approx((4 * 8 + 1 * 3) / 5)
    model.learn_from([[(0, 0, 50.0, 1, False), (1, 0, 1.0, 2, True)]])  # the greedy policy would not have done that
    assert model.q_table[:2].tolist() == [[7, 0], [1, 8]] and model.action_probs(0) == approx([0.75, 0.25])


@pytest.mark.slow
def test_off_policy_monte_carlo_control_finds_the_optimal_values():
    env = gym.make("rl_envs/Blackjack-v0")
    model = rl.MonteCarlo("TabularPolicy", env, behavior_policy="uniform", gamma=1, seed=0).learn(3_000_000)
    assert rl.exact_return(model, env) == approx(rl.solve(env).start_value, abs=0.002)


@pytest.mark.parametrize(("double_q", "target"), [(False, 0.1 + 0.5 * 0.9), (True, 0.1 + 0.5 * 0.2)])
def test_double_dqn_chooses_by_one_network_and_values_by_the_other(double_q, target, interpreted):
    settings = {"gamma": 0.5, "learning_starts": 0, "train_freq": 1, "batch_size": 1}
    model = rl.DQN("TabularPolicy", gym.make(**MDP), double_q=double_q, **settings)
    model.q_table[1], model.live_rule.target.weights[2:4] = (1, 0), (0.2, 0.9)
    model.update(0, 0, 0.1, 1)
    assert model.live_rule.loss == approx(target**2 / 2)


@pytest.mark.parametrize(
    ("cls", "policy", "settings", "message"),
    [
        (rl.GradientTD, "MlpPolicy", {}, "linear function"),
        (rl.MonteCarlo, "LinearPolicy", {"behavior_policy": "uniform"}, "needs TabularPolicy"),
        (rl.MonteCarlo, "TabularPolicy", {"behavior_policy": "uniform", "epsilon": 0.1}, "acts by behavior_policy"),
        (rl.MonteCarlo, "TabularPolicy", {"behavior_policy": "exploration", "learning_rate": 0.1}, "averages"),
    ],
)
def test_refusals(cls, policy, settings, message):
    with pytest.raises(ValueError, match=message):
        cls(policy, gym.make(**MDP), policy_kwargs={"features": "raw"} if policy == "LinearPolicy" else {}, **settings)
