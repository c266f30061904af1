"""Chapters 3 and 4: values and policies computed from a model."""

from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from rl_agents import plot_policy, policy_evaluation, policy_iteration, solve, value_iteration
from rl_agents.plots.panels import label, panels, shades, surface
from rl_agents.plots.style import GREY, SCALE, SERIES
from rl_envs.compiled import Array

MOVES = colormaps["RdBu"].resampled(11)


def show_values(ax: Any, values: Array, title: str, lowest: float | None = None) -> None:
    """Write a square grid's values in its cells, to the book's one decimal."""
    cells = values.reshape(round(len(values) ** 0.5), -1)
    image = ax.imshow(cells, cmap=SCALE, vmin=lowest, vmax=cells.max())
    for (row, column), value in np.ndenumerate(cells):
        ink = "white" if image.norm(value) > 0.55 else "black"
        ax.text(column, row, f"{value:.1f}".replace("-", "−"), ha="center", va="center", color=ink, size="small")
    ax.set(title=title, xticks=[], yticks=[], frame_on=False)


def show_greedy(ax: Any, q: Array, env: Any, title: str = "") -> None:
    """An arrow for each action that ties for the highest value."""
    best = np.isclose(q, q.max(axis=1, keepdims=True))
    plot_policy(best / best.sum(axis=1, keepdims=True), env, ax)
    ax.set_title(title)


def figure_3_2() -> Figure:
    """The random policy's values in the gridworld."""
    figure, ax = panels("Figure 3.2: the gridworld (γ = 0.9)", size=(4.2, 4.2))
    show_values(ax, policy_evaluation("rl_envs/Grid5x5-v0", gamma=0.9).v, "values of the random policy")
    return figure


def figure_3_5() -> Figure:
    """The optimal values and actions in the gridworld."""
    figure, (left, right) = panels("Figure 3.5: the gridworld solved (γ = 0.9)", 1, 2, (7.6, 4.2))
    env = gym.make("rl_envs/Grid5x5-v0")
    best = solve(env, gamma=0.9)
    show_values(left, best.v, "optimal values")
    show_greedy(right, best.q, env, "optimal actions")
    return figure


def figure_4_1() -> Figure:
    """Iterative policy evaluation."""
    figure, axes = panels(
        "Figure 4.1: the random policy's values after k sweeps, and the greedy policy", 2, 6, (12, 4.6)
    )
    env = gym.make("rl_envs/Grid4x4-v0")
    for (top, bottom), sweeps in zip(axes.T, (0, 1, 2, 3, 10, None), strict=True):
        estimate = policy_evaluation(env, gamma=1.0, sweeps=sweeps)
        show_values(top, estimate.v, f"k = {'∞' if sweeps is None else sweeps}", lowest=-22)
        show_greedy(bottom, estimate.q, env)
    return figure


def figure_4_2() -> Figure:
    """Policy iteration on Jack's car rental."""
    figure, axes = panels("Figure 4.2: policy iteration on Jack's car rental (γ = 0.9)", 2, 3, (10, 6.4))
    found = policy_iteration("rl_envs/CarRental-v0", gamma=0.9, initial_policy=np.full(441, 5))  # 5 moves no car
    places = {"xlabel": "cars at lot 2", "ylabel": "cars at lot 1", "xticks": [0, 10, 20], "yticks": [0, 10, 20]}
    for k, (ax, policy) in enumerate(zip(axes.flat, found.policies, strict=False)):
        image = ax.imshow(policy.reshape(21, 21) - 5, origin="lower", cmap=MOVES, vmin=-5.5, vmax=5.5)
        ax.set(title=f"policy {k}", **places)
    figure.colorbar(image, ax=axes[0], ticks=range(-5, 6), label="cars moved from lot 1 to lot 2")
    surface(axes[1, 2], np.arange(21), np.arange(21), found.v.reshape(21, 21), title="optimal values", **places)
    return figure


def figure_4_3() -> Figure:
    """Value iteration on the gambler's problem."""
    figure, (left, right) = panels("Figure 4.3: the gambler's problem (heads 40% of the time)", 1, 2, (10, 4))
    env, capital = gym.make("rl_envs/Gambler-v0", p_heads=0.4), np.arange(1, 100)
    for sweeps, colour in zip((32, 3, 2, 1), shades(4), strict=True):
        values = value_iteration(env, gamma=1.0, sweeps=sweeps, in_place=True).v
        left.plot(capital, values[capital], color=colour, label=f"sweep {sweeps}", zorder=2 + 1 / sweeps)
    best = solve(env, gamma=1.0)
    left.plot(capital, best.v[capital], "k:", label="optimal", zorder=4)
    label(left, "capital", "value estimate")
    optimal = best.optimal_actions[capital]
    right.bar(capital, optimal.argmax(axis=1), 1, color=SERIES[0], label="the smallest optimal stake")
    rows, stakes = np.nonzero(optimal)
    right.plot(capital[rows], stakes, ".", color=GREY, markersize=3, label="every optimal stake")
    label(right, "capital", "stake", "upper left", ylim=(0, 60))
    return figure
