"""Problems and policies in the forms that people bring, and goals that are out of reach."""

import warnings
from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from rl_agents.planning import NoGoalWarning, exact_return, policy_iteration, policy_table, solve, value_iteration
from rl_agents.policies import policy_in
from rl_envs import GridWorld

LAKE = "FrozenLake-v1"


def test_a_bare_p_and_the_old_isd():
    lake = gym.make(LAKE).unwrapped

    class Old(gym.Env):
        observation_space, action_space, P, isd = lake.observation_space, lake.action_space, lake.P, np.eye(16)[14]

    assert solve(lake.P).v[0] == approx(14 / 17) and solve(Old()).start_value == approx(16 / 17)


def forms(q, env, shape, arrows, names):
    """The greedy policy of `q`, in each way of writing it."""
    actions, n = q.argmax(axis=1), len(q)
    grid = actions.reshape(shape)
    yield from (grid, grid.tolist(), grid.astype(float), actions[:, None], q, q.reshape(*shape, -1))
    yield np.array(list(arrows))[grid]
    yield "\n".join(" ".join(arrows[action] for action in row) for row in grid)
    yield ["".join(names[action][0].upper() for action in row) for row in grid]
    yield [names[action] for action in actions]
    yield {divmod(state, shape[1]): int(actions[state]) for state in range(n)}
    if env.observation_space.shape == ():
        yield {state: names[action] for state, action in enumerate(actions)}
        yield dict(enumerate(q))
        yield {state: dict(enumerate(row)) for state, row in enumerate(q)}
        yield defaultdict(float, np.ndenumerate(q))


@settings(derandomize=True, deadline=None, max_examples=12, database=None)
@given(st.integers(0, 10**6), st.sampled_from(["lake", "index", "coords", "onehot"]))
def test_every_way_of_writing_a_policy(seed, kind):
    if kind == "lake":
        env, shape, signs = gym.make(LAKE), (4, 4), ("<v>^", ("left", "down", "right", "up"))
    else:
        env, shape = GridWorld(["S..", "..G"], obs_type=kind), (2, 3)
        signs = "↑→↓←", ("up", "right", "down", "left")
    q = np.random.default_rng(seed).normal(size=(shape[0] * shape[1], 4))
    for policy in forms(q, env, shape, *signs):
        assert np.array_equal(policy_table(policy, env), np.eye(4)[q.argmax(axis=1)])
        if kind != "onehot":
            assert policy_in(env, policy).act(env.reset(seed=0)[0], True)[0] == q[0].argmax()


def test_an_array_by_the_parts_of_an_observation():
    hit = np.zeros((32, 11, 2), int)
    hit[:17] = 1
    expected = exact_return(lambda hand: int(hand[0] < 17), "Blackjack-v1")
    assert exact_return(hit, "Blackjack-v1") == exact_return(5 * np.eye(2)[hit] - 9, "Blackjack-v1") == expected


def test_a_grid_needs_no_action_where_nobody_acts():
    env = GridWorld(["S.#", "#.G"])
    for policy in ["→↓#", "#→G"], [[1, 2, -1], [-1, 1, -1]], [[1, 2, None], [None, 1, None]]:
        assert exact_return(policy, env) == -3
    with pytest.raises(ValueError, match="'x' in row 0, column 1"):
        exact_return(["→x#", "#→G"], env)
    with pytest.raises(ValueError, match="transpose"):
        exact_return(np.ones((3, 2), int), env)


def test_a_q_table_keeps_to_the_legal_actions():
    env = gym.make("rl_envs/Gambler-v0", goal=8)
    best = solve(env)
    q = np.nan_to_num(best.q, neginf=9.0)
    for policy in best.q, q, dict(enumerate(q)):
        assert exact_return(policy, env) == approx(best.start_value)
        adapter, (observation, info) = policy_in(env, policy), env.reset(seed=0)
        assert info["action_mask"][adapter.act(observation, True, adapter.mask(env, info))[0]]


def test_probabilities_are_not_taken_for_a_q_table():
    thirds = np.tile([0.333333, 0.333333, 0.333333, 0], (16, 1))
    assert policy_table(thirds, LAKE) == approx(np.tile([1 / 3, 1 / 3, 1 / 3, 0], (16, 1)))
    for mistake in thirds.round(2), np.ones((16, 4)), np.vstack([thirds[1:], [0.5, 0.9, 0, 0]]):
        with pytest.raises(ValueError, match="sum to 1.*argmax"):
            policy_table(mistake, LAKE)


@pytest.mark.parametrize("planner", [solve, value_iteration, policy_iteration])
@pytest.mark.parametrize("gamma", [0.5, 1])
def test_a_goal_out_of_reach_is_reported(planner, gamma):
    for problem in (
        GridWorld(["S#G", ".#."], step_reward=0, goal_reward=1),
        GridWorld(["S#G", "H#."]),
        GridWorld([["S", " ", -1, 10]]),
        GridWorld(["S.#"], step_reward=0),
        gym.make(LAKE, desc=["SHF", "HFG"]),
    ):
        with pytest.warns(NoGoalWarning, match="no goal can be reached"):
            planner(problem, gamma)


def test_other_problems_get_no_warning():
    with warnings.catch_warnings(action="error", category=NoGoalWarning):
        for name in "Cliff", "Grid5x5", "Grid4x3", "RiverSwim", "Gambler", "Blackjack", "MaximizationBias", "MDP":
            assert solve(f"rl_envs/{name}-v0", 0.9).converged
        assert solve(GridWorld(["GS#G"])).start_value == -1
