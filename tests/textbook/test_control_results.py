"""The control examples of Sutton & Barto, against simulations/control.py. Episodes count from 1 there."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest

import rl_agents as rl


def unlimited(name, **settings):
    return gym.make(f"rl_envs/{name}-v0", max_episode_steps=-1, **settings)


def table(agent, rate, gamma=1.0, **settings):
    return partial(agent, "TabularPolicy", learning_rate=rate, epsilon=0.1, gamma=gamma, **settings)


def greedy_path(agent):
    """The steps that the greedy policy takes to the goal of a deterministic grid, or infinity if over 200."""
    grid, actions = agent.env.unwrapped, agent.q_table.argmax(axis=1)
    state = int(grid.initial_state_distrib.argmax())
    for steps in range(1, 201):
        pair = state * grid.n_actions + actions[state]
        if grid.mdp.terminated[pair]:
            return steps
        state = grid.mdp.next_states[pair]
    return np.inf


@pytest.mark.parametrize("moves, shortest", [(4, 15), (8, 7)])
def test_windy_gridworld(agrees, share_agrees, moves, shortest):
    env = unlimited("WindyGrid", king_moves=moves == 8)
    runs = rl.replicate(table(rl.Sarsa, 0.5), env, 500, 500, evaluate=greedy_path)
    agrees((runs.lengths.cumsum(axis=1) <= 8000).sum(axis=1).mean(), f"windy, {moves} moves: episodes by step 8000")
    agrees(runs.lengths[:, 400:].mean(), f"windy, {moves} moves: late length")
    for steps in shortest, np.inf:
        share_agrees(runs.evaluations == steps, f"windy, {moves} moves: greedy path of {steps}")


@pytest.mark.parametrize("agent, paths", [(rl.Sarsa, [17, np.inf]), (rl.QLearning, [13]), (rl.ExpectedSarsa, [15])])
def test_cliff_walking(agrees, share_agrees, agent, paths):
    runs = rl.replicate(table(agent, 0.5), unlimited("Cliff"), 1000, 500, evaluate=greedy_path)
    agrees(runs.returns[:, 400:].mean(), f"cliff, {agent.__name__}: late return")
    for steps in paths:
        share_agrees(runs.evaluations == steps, f"cliff, {agent.__name__}: greedy path of {steps}")


@pytest.mark.parametrize(
    "n_runs, episodes, rate", [(500, 100, 0.1), (500, 100, 0.5), (500, 100, 1.0), (3, 100_000, 0.1), (3, 100_000, 0.5)]
)
@pytest.mark.parametrize("agent", [rl.Sarsa, rl.QLearning, rl.ExpectedSarsa])
def test_interim_and_asymptotic_cliff(agrees, agent, n_runs, episodes, rate):
    runs = rl.replicate(table(agent, rate), unlimited("Cliff"), n_runs, episodes)
    agrees(runs.returns.mean(), f"cliff, {agent.__name__} at {rate}: return over {episodes} episodes", n_runs)


@pytest.mark.parametrize("agent", [rl.QLearning, rl.DoubleQLearning])
def test_maximization_bias(agrees, agent):
    left = rl.replicate(table(agent, 0.1), "rl_envs/MaximizationBias-v0", 10_000, 300).lengths == 2
    for first, last in (1, 1), (25, 25), (100, 100), (300, 300), (251, 300):
        agrees(left[:, first - 1 : last].mean(), f"bias, {agent.__name__}: left in episodes {first} to {last}")


@pytest.mark.parametrize("n", [0, 5, 50])
def test_dyna_maze(agrees, share_agrees, n):
    agent = table(rl.DynaQ, 0.1, 0.95, planning_steps=n, kappa=0.0)
    runs = rl.replicate(agent, unlimited("DynaMaze"), 300, 50, evaluate=greedy_path)
    steps = runs.lengths.mean(axis=0)
    for first, last in (2, 2), (3, 3), (5, 5), (10, 10), (25, 25), (41, 50):
        agrees(steps[first - 1 : last].mean(), f"maze, {n} planning steps: episodes {first} to {last}")
    assert steps[0] == pytest.approx(868.7254, abs=4 * runs.lengths[:, 0].std() / np.sqrt(300))  # a uniform walk
    share_agrees(runs.evaluations == 14, f"maze, {n} planning steps: greedy path of 14")


@pytest.mark.parametrize("rate", [0.1, 0.2, 0.5])
def test_mountain_car(agrees, rate):
    tiles = {"features": rl.TileCoding(8, 8, low=[-1.2, -0.07], high=[0.5, 0.07])}
    agent = partial(rl.Sarsa, "LinearPolicy", learning_rate=rate / 8, epsilon=0.0, gamma=1.0, policy_kwargs=tiles)
    steps = rl.replicate(agent, gym.make("MountainCar-v0", max_episode_steps=-1), 50, 500).lengths.mean(axis=0)
    for first, last in (1, 1), (1, 50), (91, 110), (401, 500):
        agrees(steps[first - 1 : last].mean(), f"car at {rate}: episodes {first} to {last}")


@pytest.mark.parametrize("power, baseline", [(-12, False), (-13, False), (-14, False), (-9, True)])
def test_short_corridor(agrees, share_agrees, power, baseline):
    rate, name = 2**power, f"corridor at 2**{power}"

    def agent(env, seed):
        settings = {"learning_rate": rate, "baseline": baseline, "critic_learning_rate": 2**-6, "step_by_step": True}
        model = rl.REINFORCE(
            "TabularPolicy", env, gamma=1.0, policy_kwargs={"optimizer_class": "SGD"}, seed=seed, **settings
        )
        model.set_parameters({"policy": {"actor.weights": np.log([[0.95, 0.05]])}}, exact_match=False)
        return model

    env = gym.make("rl_envs/ShortCorridor-v0", max_episode_steps=10_000)
    runs = rl.replicate(agent, env, 500, 1000, 100_000, evaluate=lambda model: model.action_probs(0)[1])
    collapsed = (runs.lengths == 10_000).any(axis=1)
    share_agrees(collapsed, f"{name}: collapsed")
    agrees(runs.evaluations[~collapsed].mean(), f"{name}: last chance of right")
    for first, last in (91, 110), (491, 510), (901, 1000):
        agrees(runs.returns[~collapsed, first - 1 : last].mean(), f"{name}: episodes {first} to {last}")
