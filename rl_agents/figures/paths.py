"""Chapters 7 and 12: which action values one episode changes."""

from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from rl_agents import Sarsa, SarsaLambda
from rl_agents.figures.training import tabular
from rl_agents.plots.panels import panels
from rl_agents.plots.style import GREY, SERIES

PATH = ["URDL".index(move) for move in "RRURUURRRRDDDDLLU"]
SARSAS = {"one-step Sarsa": tabular(Sarsa, 1.0), "10-step Sarsa": tabular(Sarsa, 1.0, n_steps=10)}


def increased_values(title: str, agents: dict[str, Any]) -> Figure:
    """The path, and for each agent an arrow as long as each action value that it has after taking that path."""
    figure, axes = panels(title, 1, 1 + len(agents), (3 + 3 * len(agents), 3.2))
    grid: Any = gym.make(
        "rl_envs/GridWorld-v0", layout=["." * 10] * 8, start=(4, 1), goal=(4, 6), step_reward=0, goal_reward=1
    )
    state, steps = grid.reset(seed=0)[0], []
    for action in PATH:
        following, reward, terminated, _, _ = grid.step(action)
        steps.append((state, action, reward, following, terminated))
        state = following
    states = [step[0] for step in steps]
    (rows, columns), (down, right) = np.divmod(states, 10), np.array(grid.unwrapped.moves)[PATH].T
    values = {name: agent(env=grid).learn_from([steps]).q_table[states, PATH] for name, agent in agents.items()}
    for ax, (name, sizes) in zip(axes, ({"the path taken": np.ones(len(PATH))} | values).items(), strict=True):
        arrows = np.array([columns, rows, 0.8 * sizes * right, 0.8 * sizes * down])[:, sizes > 0]
        ax.quiver(*arrows, angles="xy", scale_units="xy", scale=1, width=0.012, color=SERIES[name in values])
        ax.vlines(np.arange(11) - 0.5, -0.5, 7.5, GREY, linewidth=0.4)
        ax.hlines(np.arange(9) - 0.5, -0.5, 9.5, GREY, linewidth=0.4)
        ax.text(6, 3.9, "G", ha="center", va="center")
        ax.set(title=name, aspect=1, ylim=(7.6, -0.6), xticks=[], yticks=[], frame_on=False)
    return figure


def figure_7_4() -> Figure:
    """One-step and ten-step Sarsa after one episode.

    Values start at 0, and only reaching G pays. The path is chosen here, as are α = γ = 1.
    """
    return increased_values("Figure 7.4: the action values that one episode increases", SARSAS)


def example_12_1() -> Figure:
    """Traces in a gridworld.

    An arrow's length is its action's value. The path is chosen here, as are α = γ = 1.
    """
    agents = SARSAS | {"Sarsa(λ), λ = 0.9": tabular(SarsaLambda, 1.0, lam=0.9)}
    return increased_values("Example 12.1: the action values that one episode increases", agents)
