"""Each rule against arithmetic done by hand, on given steps."""

import math

import numpy as np
import pytest
from pytest import approx

import rl_agents as rl

CLIFF = "rl_envs/Cliff-v0"
# States 0, 1, 0, 2 and then the end. The pair (0, 1) comes twice.
EPISODE = [(0, 1, 1.0, 1, False), (1, 2, 2.0, 0, False), (0, 1, 3.0, 2, False), (2, 0, 4.0, 3, True)]
RETURNS = [1 + 0.5 * (2 + 0.5 * (3 + 0.5 * 4)), 2 + 0.5 * (3 + 0.5 * 4), 3 + 0.5 * 4, 4]


def make(agent, **settings):
    return agent("TabularPolicy", CLIFF, **{"learning_rate": 0.1, "gamma": 0.5, "seed": 0} | settings)


def changed(table):
    return {tuple(index.tolist()): table[tuple(index)] for index in np.argwhere(table)}


def primed(agent, **settings):
    model = make(agent, epsilon=0.2, **settings)
    model.q_table[0, 1], model.q_table[1] = 1.0, [2.0, 8.0, 4.0, 8.0]
    return model


@pytest.mark.parametrize(
    ("agent", "next_value"),
    [(rl.QLearning, 8), (rl.Sarsa, 4), (rl.ExpectedSarsa, 0.05 * 22 + 0.8 * 8), (rl.SarsaLambda, 4), (rl.QLambda, 8)],
)
@pytest.mark.parametrize(("terminated", "truncated"), [(False, False), (False, True), (True, False), (True, True)])
def test_one_step_targets(agent, next_value, terminated, truncated):
    model = primed(agent)
    update = model.update(0, 1, 3.0, 1, terminated, truncated, next_action=2)
    error = 3 + (0 if terminated else 0.5 * next_value) - 1
    assert update == (1, 3.0, approx(error), terminated, truncated)
    assert model.q_table[0, 1] == approx(1 + 0.1 * error)


def test_double_q_values_one_tables_choice_by_the_other():
    outcomes = set()
    for seed in range(8):
        model = make(rl.DoubleQLearning, seed=seed)
        first, second = np.zeros((2, 48, 4))
        first[1], second[1] = [9, 1, 0, 0], [2, 7, 0, 0]
        model.set_parameters({"policy": {"q.weights": first, "q2.weights": second}}, exact_match=False)
        model.update(0, 1, 3.0, 1)
        outcomes.add(tuple(round(table[0, 1], 9) for table in model.get_parameters()["policy"].values()))
    assert outcomes == {(0.1 * (3 + 0.5 * 2), 0), (0, round(0.1 * (3 + 0.5 * 1), 9))}


def test_two_step_sarsa():
    model = make(rl.Sarsa, n_steps=2).learn_from([EPISODE])
    first = 0.1 * (1 + 0.5 * 2)
    assert changed(model.q_table) == approx({(0, 1): first + 0.1 * (5 - first), (1, 2): 0.1 * 3.5, (2, 0): 0.4})


@pytest.mark.parametrize(("first_visit", "mean"), [(True, RETURNS[0]), (False, (RETURNS[0] + RETURNS[2]) / 2)])
def test_monte_carlo_averages_returns(first_visit, mean):
    control = make(rl.MonteCarlo, learning_rate="1/n", first_visit=first_visit).learn_from([EPISODE])
    assert changed(control.q_table) == approx({(0, 1): mean, (1, 2): RETURNS[1], (2, 0): 4})
    prediction = make(rl.MCPrediction, learning_rate="1/n", first_visit=first_visit).learn_from([EPISODE])
    assert prediction.v_table[:4] == approx([mean, RETURNS[1], 4, 0])


def test_monte_carlo_bootstraps_where_an_episode_is_cut():
    model = primed(rl.MonteCarlo).learn_from([[(0, 1, 3.0, 1, False)]])
    assert model.q_table[0, 1] == approx(1 + 0.1 * (3 + 0.5 * 8 - 1))


@pytest.mark.parametrize(("trace", "again"), [("accumulating", 1 + 0.4**2), ("replacing", 1)])
def test_sarsa_lambda(trace, again):
    model = make(rl.SarsaLambda, lam=0.8, trace=trace).learn_from([EPISODE])
    errors = [1, 2 + 0.5 * 0.1]
    errors += [3 - 0.1 * (errors[0] + 0.4 * errors[1]), 4]
    traces = {(0, 1): [1, 0.4, again, 0.4 * again], (1, 2): [0, 1, 0.4, 0.16], (2, 0): [0, 0, 0, 1]}
    assert changed(model.q_table) == approx({pair: 0.1 * np.dot(errors, z) for pair, z in traces.items()})
    assert not model.traces.any()


@pytest.mark.parametrize(("next_action", "trace"), [(1, 0.4), (2, 0.0)])
def test_q_lambda_cuts_traces_at_an_exploratory_action(next_action, trace):
    model = primed(rl.QLambda, lam=0.8)
    model.update(0, 1, 3.0, 1, next_action=next_action)
    assert model.traces[0, 1] == approx(trace)


def test_dyna_replays_its_only_memory():
    model = make(rl.DynaQ, planning_steps=4)
    assert model.update(0, 1, 3.0, 1, True).error == 3
    assert changed(model.q_table) == approx({(0, 1): 3 * (1 - 0.9**5)})


def test_dyna_plus_pays_for_time_since_trying():
    model = make(rl.DynaQ, planning_steps=200, kappa=0.01, learning_rate=1.0, gamma=0.0)
    for _ in range(10):
        model.update(0, 1, 3.0, 0)
    assert model.q_table[0] == approx([0.03, 3, 0.03, 0.03])


def test_td_with_frozen_weights():
    steps = [(1, 0, 4.0, 2, False), (0, 0, 0.0, 1, False), (0, 0, 0.0, 1, False)]
    assert make(rl.TDPrediction).learn_from([steps[:2]]).v_table[0] == approx(0.1 * 0.5 * 0.4)
    assert make(rl.TDPrediction, target_update_interval=2).learn_from([steps[:2]]).v_table[0] == 0
    assert make(rl.TDPrediction, target_update_interval=2).learn_from([steps]).v_table[0] == approx(0.1 * 0.5 * 0.4)


def test_importance_sampling():
    policies = {"target_policy": np.tile([0.1, 0.5, 0.2, 0.2], (48, 1)), "behavior_policy": "uniform"}
    episodes = [[(0, 1, 1.0, 3, True)], [(0, 0, 6.0, 3, True)]]  # the ratios are 2 and 0.4
    ordinary = make(rl.MCPrediction, learning_rate="1/n", importance_sampling="ordinary", **policies)
    weighted = make(rl.MCPrediction, learning_rate="1/n", importance_sampling="weighted", **policies)
    assert ordinary.learn_from(episodes).v_table[0] == approx((2 * 1 + 0.4 * 6) / 2)
    assert weighted.learn_from(episodes).v_table[0] == approx((2 * 1 + 0.4 * 6) / 2.4)
    assert make(rl.TDPrediction, **policies).learn_from(episodes[:1]).v_table[0] == approx(0.1 * 2 * 1)


def test_true_online_is_the_online_lambda_return():
    """The forward view: at each horizon, redo the whole episode with λ-returns truncated there."""
    weights = [np.zeros(48)]
    for horizon in range(1, len(EPISODE) + 1):
        v = np.zeros(48)
        for t in range(horizon):
            values = [0 if step[4] else weights[k][step[3]] for k, step in enumerate(EPISODE[:horizon])]
            target = values[-1]
            for k in range(horizon - 1, t - 1, -1):
                target = EPISODE[k][2] + 0.5 * (0.2 * values[k] + 0.8 * target)
            v[EPISODE[t][0]] += 0.1 * (target - v[EPISODE[t][0]])
        weights.append(v)
    assert make(rl.TDLambda, lam=0.8, trace="true-online").learn_from([EPISODE]).v_table == approx(weights[-1])


def preferences(model):
    return model.get_parameters()["policy"]["actor.weights"]


SGD = {"policy_kwargs": {"optimizer_class": "SGD"}, "critic_learning_rate": 0.5}
SCORE = np.eye(4) - 0.25


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({"baseline": False}, RETURNS),
        ({"baseline": False, "whole_return": True}, [RETURNS[0]] * 4),
        ({"baseline": False, "discount_updates": True}, [g * 0.5**t for t, g in enumerate(RETURNS)]),
        ({}, [RETURNS[0], RETURNS[1], RETURNS[2] - 0.5 * RETURNS[0], RETURNS[3]]),
    ],
)
def test_reinforce(settings, weights):
    expected = np.zeros((48, 4))
    for (state, action, *_), weight in zip(EPISODE, weights, strict=True):
        expected[state] += 0.1 * weight * SCORE[action]
    assert preferences(make(rl.REINFORCE, **SGD, **settings).learn_from([EPISODE])) == approx(expected)


def test_reinforce_averages_a_batch():
    model = make(rl.REINFORCE, baseline=False, batch_episodes=2, **SGD)
    assert not preferences(model.learn_from([[(0, 1, 2.0, 3, True)]])).any()
    assert preferences(model.learn_from([[(0, 2, 6.0, 3, True)]]))[0] == approx(0.1 * (2 * SCORE[1] + 6 * SCORE[2]) / 2)


@pytest.mark.parametrize("lam", [0.0, 0.8])
def test_actor_critic(lam):
    model = make(rl.ActorCritic, lam=lam, **SGD).learn_from([EPISODE[:2]])
    errors, trace = [1, 2 + 0.5 * 0.5], 0.5 * lam
    assert model.v_table[:2] == approx([0.5 * (errors[0] + trace * errors[1]), 0.5 * errors[1]])
    assert preferences(model)[0] == approx(0.1 * (errors[0] + trace * errors[1]) * SCORE[1])
    assert preferences(model)[1] == approx(0.1 * errors[1] * SCORE[2])


def pulled(agent, pulls, **settings):
    model = agent("TabularPolicy", "rl_envs/Bandit-v0", seed=0, **settings)
    return model.learn_from([[(0, arm, reward, 0, True)] for arm, reward in pulls])


def test_epsilon_greedy_averages_rewards():
    assert changed(pulled(rl.EpsilonGreedy, [(3, 1.0), (3, 2.0), (5, 7.0), (3, 6.0)]).q_table) == {(0, 3): 3, (0, 5): 7}


@pytest.mark.parametrize("margin", [-0.01, 0.01])
def test_ucb_bound(margin):
    """After 13 pulls, arm 0 has four and arm 1 one; they tie when their means differ by half of c √ln 14."""
    lead = math.sqrt(math.log(14)) + margin
    model = pulled(rl.UCB, [(0, lead)] * 4 + [(1, 0.0)] + [(arm, -9.0) for arm in range(2, 10)], c=2)
    assert model.predict(0)[0] == (0 if margin > 0 else 1)


def test_gradient_bandit_compares_with_the_mean_so_far():
    model = pulled(rl.GradientBandit, [(0, 2.0), (1, 6.0)], learning_rate=0.1)
    assert preferences(model)[0] == approx(0.1 * (6 - 4) * (np.eye(10)[1] - 0.1))


@pytest.mark.parametrize(
    ("likelihood", "chance"),
    [
        ("gaussian", 0.5 * (1 + math.erf(1 / math.sqrt(2 * 2)))),
        ("bernoulli", 5 / 6),
    ],  # P(N(1, 1) > N(0, 1)); Beta(2, 1) > Beta(1, 2)
)
def test_thompson_picks_an_arm_as_often_as_it_is_best(likelihood, chance):
    hopeless = [(arm, 0.0 if likelihood == "bernoulli" else -50.0) for arm in range(2, 10)] * 400
    model = pulled(rl.ThompsonSampling, [(0, 1.0), (1, 0.0), *hopeless], likelihood=likelihood, noise_std=1.0)
    assert np.mean(model.predict(np.zeros(40_000, int))[0] == 0) == approx(chance, abs=0.01)


def test_lin_ucb_is_ridge_regression():
    model = rl.LinUCB("LinearPolicy", "rl_envs/ContextualBandit-v0", regularization=3.0, alpha=50.0)
    generator, (size,) = np.random.default_rng(0), model.observation_space.shape
    contexts, rewards = generator.uniform(-1, 1, (20, size)), generator.normal(size=20)
    model.learn_from([[(x, 0, r, x, True)] for x, r in zip(contexts, rewards, strict=True)])
    ridge = np.linalg.solve(3 * np.eye(size) + contexts.T @ contexts, contexts.T @ rewards)
    assert model.q_values(contexts)[:, 0] == approx(contexts @ ridge)
    assert (model.predict(contexts)[0] != 0).all()  # the untried arms are far more uncertain
