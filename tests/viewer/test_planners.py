"""Dynamic programming in the viewer, against figure 4.1 of Sutton & Barto."""

from contextlib import ExitStack

import gymnasium as gym
import numpy as np
import pytest

import rl_agents
from rl_agents.cli import main
from rl_agents.planning import policy_evaluation_steps, policy_iteration_steps, value_iteration_steps
from rl_agents.plots.quantities import Quantities
from rl_agents.viewer import planning
from rl_agents.viewer.arguments import runs_for

GRID = "rl_envs/Grid4x4-v0"
AFTER_3 = [-2.4375, -2.9375, -3, -2.4375, -2.875, -3, -2.9375]  # states 1 to 7; the rest mirror them
AFTER_10 = [-6.1380, -8.3524, -8.9673, -6.1380, -7.7374, -8.4278, -8.3524]
UNIFORM, OPTIMAL = [-14, -20, -22, -14, -18, -20, -20], [-1, -2, -3, -1, -2, -3, -2]


def run_of(model, env=None):
    return runs_for(model, env, ExitStack(), None, 0, True)[0]


def shown(run, name="values"):
    return Quantities(run.env).read(name, run.agent)[1:8]


@pytest.fixture
def commanded(monkeypatch):
    """The run that `rl-classics watch` makes."""

    def command(words):
        given = {}
        monkeypatch.setitem(vars(rl_agents), "watch", lambda **arguments: given.update(arguments))
        assert main(["watch", *words.split()]) == 0
        return run_of(given["model"], given["env"])

    return command


def test_policy_evaluation_forwards_and_back(commanded):
    run = commanded("grid4x4 --agent policy-evaluation")
    run.back()
    assert run.status() == "sweep 0" and not shown(run).any() and not len(run.curve().x)
    run.advance(10)
    assert run.status() == "sweep 10" and shown(run) == pytest.approx(AFTER_10, abs=1e-4)
    for _ in range(7):
        run.back()
    assert run.status() == "sweep 3" and shown(run).tolist() == AFTER_3 and run.curve().y.tolist() == [1, 1, 1]
    assert shown(run, "error") == pytest.approx(np.subtract(AFTER_3, UNIFORM))
    run.advance(10**6)
    assert run.finished and run.status().endswith("converged") and shown(run) == pytest.approx(UNIFORM)
    run.back()
    assert not run.finished


def test_policy_iteration_changes_the_values_and_the_policy_in_turn(commanded):
    run, seen = commanded("grid4x4 --agent policy-iteration"), []
    for _ in range(5):
        seen.append((run.status(), shown(run), shown(run, "policy")))
        run.advance(1)
    statuses, values, policies = zip(*seen, strict=True)
    assert run.finished and statuses == (
        "start · values of zero",
        "evaluation 1",
        "improvement 1 · 14 states changed",
        "evaluation 2",
        "improvement 2 · policy stable",
    )
    assert np.array(values) == pytest.approx(np.array([[0] * 7, UNIFORM, UNIFORM, OPTIMAL, OPTIMAL]))
    assert (np.array(policies[:2]) == 0.25).all() and (np.array(policies[2:]) == policies[2]).all()


def test_an_evaluation_by_sweeps_shows_each():
    run = run_of(policy_iteration_steps(GRID, evaluation_sweeps=3))
    run.advance(3)
    assert (run.name, run.status(), shown(run).tolist()) == ("Policy iteration", "sweep 3 of evaluation 1", AFTER_3)


def test_a_planner_begins_again_with_another_discount_or_grid():
    run = run_of(value_iteration_steps("rl_envs/Cliff-v0"))
    run.advance(100)
    run.change("gamma", 0.5)
    assert run.status() == "sweep 0" and run.settings()["gamma"].value == 0.5
    run.move_to(gym.make("rl_envs/GridWorld-v0", layout="S..G"))
    run.advance(100)
    assert run.agent.v.tolist() == [-1.75, -1.5, -1, 0]
    with pytest.raises(ValueError, match="gamma"):
        run.change("gamma", 2)
    assert run.finished and run.agent.gamma == 0.5, "a refusal changes nothing"
    with pytest.raises(ValueError, match="cannot begin again"):
        run_of(iter([run.agent]), run.env).restart()


def test_only_the_latest_steps_are_kept(monkeypatch):
    monkeypatch.setattr(planning, "MAX_KEPT_VALUES", 3 * 16 * 4)
    run = run_of(policy_evaluation_steps(GRID))
    run.advance(5)
    for _ in range(5):
        run.back()
    assert run.status() == "sweep 3" and shown(run).tolist() == AFTER_3


def test_an_improvement_counts_only_the_states_that_have_arrows():
    run = run_of(policy_iteration_steps("rl_envs/Grid4x3-v0"))
    run.advance(2)
    assert run.status() == "improvement 1 · 9 states changed"  # of 12 cells, one is a wall and two are exits


def test_a_small_change_is_not_shown_as_none():
    run = run_of(value_iteration_steps(gym.make("rl_envs/GridWorld-v0", layout="S........G"), 0.1))
    run.advance(7)
    assert dict(run.facts)["largest change"] == "1e-06"
