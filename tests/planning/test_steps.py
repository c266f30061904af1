"""The planners one step at a time, against the book's figure 4.1 and loops written out by hand."""

import time

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx

from rl_agents.planning import (
    UnboundedError,
    exact_return,
    policy_evaluation,
    policy_evaluation_steps,
    policy_iteration,
    policy_iteration_steps,
    solve,
    value_iteration,
    value_iteration_steps,
)

GRID = "rl_envs/Grid4x4-v0"


def test_value_iteration_begins_with_sweep_0():
    steps = list(value_iteration_steps(GRID))
    assert [(each.step, each.iterations, each.v[3]) for each in steps] == [
        ("sweep" if k else "start", k, -k) for k in range(4)
    ]
    assert [each.reason for each in steps[1:]] == ["made 1 sweep", "made 2 sweeps", "converged after 3 sweeps"]


def test_policy_evaluation_alone():
    steps = list(policy_evaluation_steps(GRID, tol=1e-3))
    assert [each.v[1] for each in steps[:4]] == [0, -1, -1.75, -2.4375]
    assert [each.step for each in steps[:2]] == ["start", "evaluation"]
    assert [each.converged for each in steps[-2:]] == [False, True] and steps[-1].v[3] == approx(-22, abs=1e-3)
    endless = list(policy_evaluation_steps(GRID, [0] * 16, max_sweeps=5))
    assert len(endless) == 6 and endless[-1].v[3] == -5 and endless[-1].error_bound == np.inf


def test_policy_iteration_begins_with_the_uniform_policy_and_alternates():
    start, first, greedy, second, stable = steps = list(policy_iteration_steps(GRID))
    assert [each.step for each in steps] == ["start"] + ["evaluation", "improvement"] * 2
    assert not start.v.any() and (start.probabilities == 0.25).all() and (first.probabilities == 0.25).all()
    assert first.v[:4] == approx([0, -14, -20, -22]) and np.array_equal(greedy.v, first.v)
    assert np.array_equal(greedy.probabilities, second.probabilities) and second.v[:4] == approx([0, -1, -2, -3])
    assert [each.converged for each in steps] == [False] * 4 + [True]
    assert stable.reason == policy_iteration(GRID, initial_policy="uniform").reason
    assert (stable.policies[0] == 0.25).all() and len(stable.policies) == 2


@pytest.mark.parametrize("most", [None, 1, 3])
def test_evaluation_by_sweeps_counts_as_the_books_loop_does(most):
    env = gym.make("rl_envs/RandomMDP-v0", n_states=30)
    T, R, *_ = env.unwrapped.mdp.to_arrays()
    v, policy, states, sweeps, improvements = np.zeros(30), np.zeros(30, int), np.arange(30), 0, 0
    while True:
        for _ in range(most or 10**6):
            v, old, sweeps = (R + 0.9 * T @ v)[states, policy], v, sweeps + 1
            if settled := abs(v - old).max() <= 1e-3:
                break
        policy, old = (R + 0.9 * T @ v).argmax(axis=1), policy
        if settled and (policy == old).all():
            break
        improvements += 1
    found = policy_iteration(env, 0.9, initial_policy=[0] * 30, theta=1e-3, evaluation_sweeps=most)
    assert (found.iterations, len(found.policies) - 1, found.backups.sum()) == (sweeps, improvements, 30 * sweeps)
    assert found.v == approx(v) and abs(v - solve(env, 0.9).v).max() <= found.error_bound < 0.02


@pytest.mark.parametrize("name", ["FrozenLake-v1", "rl_envs/Gambler-v0", GRID])
@pytest.mark.parametrize("settings", [{}, {"theta": 1e-10}, {"evaluation_sweeps": 2}])
def test_the_uniform_start_ends_at_the_optimum_without_discounting(name, settings):
    env = gym.make(name).unwrapped
    found, best = policy_iteration(env, initial_policy="uniform", **settings), solve(env).start_value
    assert found.converged and [found.start_value, exact_return(found, env)] == approx([best, best], abs=1e-6)


def test_sweeps_that_cannot_settle_are_refused():
    with pytest.raises(UnboundedError, match="evaluation_sweeps"):
        policy_iteration(GRID, initial_policy=[0] * 16, theta=1e-3)
    assert policy_iteration(GRID, initial_policy=[0] * 16, evaluation_sweeps=5).v[3] == -3
    with pytest.raises(ValueError, match="uniform"):
        policy_iteration_steps(GRID, initial_policy="random")


def test_every_planner_reports_each_sweeps_time_and_backups():
    for found in (
        value_iteration(GRID),
        value_iteration(GRID, in_place=True),
        policy_iteration(GRID),
        policy_evaluation(GRID, sweeps=40),
        solve(GRID, horizon=2),
    ):
        assert found.backups.tolist() == [16] * found.iterations and found.iterations
        assert found.seconds.shape == found.residuals.shape and (found.seconds > 0).all()
    assert solve(GRID).backups.sum() >= 16


@pytest.mark.parametrize("steps", [value_iteration_steps, policy_evaluation_steps, policy_iteration_steps])
def test_the_time_between_steps_is_not_counted(steps, monkeypatch):
    away = 0
    monkeypatch.setattr("rl_agents.planning.progress.perf_counter", lambda: time.perf_counter() + away)
    for each in steps(GRID):
        away += 1000
        assert each.seconds.sum() < 1000
