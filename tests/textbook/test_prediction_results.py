"""The random walks of Sutton & Barto, against simulations/walks.py and against exact fixed points."""

from functools import partial

import numpy as np
import pytest

import rl_agents as rl


def errors(agent, env, n_runs, episodes, **settings):
    runs = rl.replicate(partial(agent, "TabularPolicy", gamma=1.0, **settings), f"rl_envs/{env}-v0", n_runs, episodes)
    return runs.errors.mean(axis=0)


TD, EVERY_VISIT = partial(rl.TDPrediction, n_steps=1), partial(rl.MCPrediction, first_visit=False)


@pytest.mark.parametrize("name, rate", [("TD", 0.05), ("TD", 0.1), ("TD", 0.15), ("MC", 0.01), ("MC", 0.04)])
def test_five_states(agrees, name, rate):
    agent = TD if name == "TD" else EVERY_VISIT
    curve = errors(agent, "RandomWalk", 2000, 100, learning_rate=rate, policy_kwargs={"initial_value": 0.5})
    for episode in 25, 100:
        agrees(curve[episode - 1], f"5 states, {name} at {rate}: error after episode {episode}")


@pytest.mark.parametrize("n, rate", [(1, 0.8), (2, 0.6), (4, 0.4), (8, 0.2), (16, 0.1), (64, 0.1)])
def test_n_step_td(agrees, n, rate):
    error = errors(rl.TDPrediction, "RandomWalk19", 2000, 10, n_steps=n, learning_rate=rate).mean()
    agrees(error, f"19 states, {n}-step TD at {rate}: error")


TRACES = {"offline": 2000, "offline-recomputed": 500, "accumulating": 2000, "replacing": 2000, "true-online": 2000}


@pytest.mark.parametrize(
    "lam, rate", [(0, 0.8), (0.4, 0.6), (0.8, 0.3), (0.8, 0.4), (0.9, 0.2), (0.95, 0.1), (1, 0.05), (0.9, 0.8)]
)
@pytest.mark.parametrize("trace", TRACES)
def test_td_lambda(agrees, simulated, trace, lam, rate):
    name = f"19 states, {trace}, lambda {lam} at {rate}: error"
    error = errors(rl.TDLambda, "RandomWalk19", TRACES[trace], 10, trace=trace, lam=lam, learning_rate=rate).mean()
    if simulated[name]["mean"] < 100:
        agrees(error, name, TRACES[trace])
    else:  # it diverges
        assert not error < 100


MC_FIXED_POINT = [-0.8301, -0.6516, -0.4661, -0.2791, -0.0867, 0.0928, 0.2791, 0.4661, 0.6516, 0.8301]
TD_FIXED_POINT = [-0.6932, -0.4805, -0.3033, -0.1458, -0.0009, 0.1224, 0.2497, 0.3881, 0.5437, 0.7305]


def assert_mean_is(samples, exact):
    error = samples.std(axis=0, ddof=1) / np.sqrt(len(samples))
    np.testing.assert_array_less(abs(samples.mean(axis=0) - exact), 4 * error)


@pytest.mark.parametrize(
    "agent, rate, exact",
    [(EVERY_VISIT, "1/n", MC_FIXED_POINT), (TD, rl.VisitSchedule(0.05, delay=2000), TD_FIXED_POINT)],
)
def test_aggregated_walk_reaches_its_fixed_point(agent, rate, exact):
    settings = {"learning_rate": rate, "policy_kwargs": {"features": rl.StateAggregation(10)}, "measure_errors": False}
    factory = partial(agent, "LinearPolicy", gamma=1.0, **settings)
    runs = rl.replicate(factory, "rl_envs/RandomWalk1000-v0", 30, 15_000, evaluate=lambda m: m.value(np.arange(1000)))
    groups = runs.evaluations.reshape(30, 10, 100)
    assert (groups == groups[:, :, :1]).all()
    assert_mean_is(groups[:, :, 0], exact)
    assert_mean_is(runs.lengths.ravel(), 83.1524)


def test_time_spent_in_each_state_of_the_long_walk():
    factory = partial(TD, "TabularPolicy", gamma=1.0, learning_rate=0.1, measure_errors=False)
    visits = rl.replicate(factory, "rl_envs/RandomWalk1000-v0", 30, 5000, evaluate=lambda m: m.visit_counts).evaluations
    assert_mean_is(100 * visits[:, [499, 498, 0]] / visits.sum(axis=1, keepdims=True), [1.3692, 0.1726, 0.0147])
