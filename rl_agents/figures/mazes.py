"""Chapter 8: planning with a learned model, in mazes."""

from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from rl_agents import DynaQ, PrioritizedSweeping, exact_return, replicate, solve
from rl_agents.figures.training import tabular, unlimited
from rl_agents.plots.panels import curve, label, level, panels
from rl_agents.plots.style import GREY
from rl_agents.wording import counted
from rl_envs.grids import DynaMaze

GAMMA = 0.95


def figure_8_2(runs: int = 30) -> Figure:
    """Dyna-Q in a maze."""
    figure, ax = panels(f"Figure 8.2: Dyna-Q in a maze (α = ε = 0.1, γ = 0.95, {counted(runs, 'run')})")
    for n in 0, 5, 50:
        agent = tabular(DynaQ, 0.1, GAMMA, planning_steps=n, kappa=0.0)
        steps = replicate(agent, unlimited("rl_envs/DynaMaze-v0"), runs, 50).lengths.mean(axis=0)
        ax.plot(range(2, 51), steps[1:], label=f"{n} planning steps")  # the first episode is a random walk for all
    level(ax, 14, "the shortest path, 14")
    label(ax, "episode", "steps in the episode", xticks=[2, 10, 20, 30, 40, 50], ylim=(0, None))
    return figure


def changing_maze(title: str, maze: str, runs: int, steps: int, n: int, kappa: float) -> Figure:
    figure, ax = panels(f"{title}: the {maze} maze ({counted(runs, 'run')})")
    env = unlimited("rl_envs/DynaMaze-v0", maze=maze)
    for name, bonus in ("Dyna-Q+", kappa), ("Dyna-Q", 0.0):
        agent = tabular(DynaQ, 1.0, GAMMA, planning_steps=n, kappa=bonus)
        goals_at = replicate(agent, env, runs, steps, total_timesteps=steps).lengths.cumsum(axis=1)
        curve(ax, np.bincount(goals_at[goals_at <= steps].astype(int), minlength=steps + 1).cumsum()[1:] / runs, name)
    ax.axvline(*env.unwrapped.changes, color=GREY, linestyle="--", linewidth=1, label="the wall changes")
    label(ax, "time step", "cumulative reward", "upper left")
    return figure


def figure_8_4(runs: int = 100) -> Figure:
    """Dyna-Q and Dyna-Q+ when the short way is blocked.

    The book gives no settings. Here α = 1, ε = 0.1, γ = 0.95 and κ = 0.0001, with 10 planning steps.
    """
    return changing_maze("Figure 8.4", "blocking", runs, 3000, n=10, kappa=1e-4)


def figure_8_5(runs: int = 30) -> Figure:
    """Dyna-Q and Dyna-Q+ when a shortcut opens.

    The book gives no settings. Here α = 1, ε = 0.1, γ = 0.95 and κ = 0.001, with 50 planning steps.
    """
    return changing_maze("Figure 8.5", "shortcut", runs, 6000, n=50, kappa=1e-3)


def finer_maze(doublings: int) -> dict[str, Any]:
    """The settings of Dyna's maze with its columns and its rows split in two, by turns."""
    tall, wide = 2 ** (doublings // 2), 2 ** ((doublings + 1) // 2)
    cells = np.array([[*row] for row in DynaMaze().first_layout]).repeat(tall, axis=0).repeat(wide, axis=1)
    return {"id": "rl_envs/DynaMaze-v0", "layout": cells, "start": (2 * tall, 0)}


def updates_to_solve(agent: Any, maze: dict[str, Any], runs: int) -> list[int]:
    """For each run, the updates made until the greedy path is at most a fifth longer than the shortest."""
    env, updates = gym.make(**maze, max_episode_steps=-1), []
    shortest = 1 + round(np.log(solve(env, GAMMA).start_value) / np.log(GAMMA))
    in_time = gym.make(**maze, max_episode_steps=int(1.2 * shortest))
    for seed in range(runs):
        model = tabular(agent, 1.0, GAMMA, planning_steps=5)(env=env, seed=seed)
        while len(model.history) < 2000 and exact_return(model, in_time) == 0:
            model.learn(total_episodes=1, reset_num_timesteps=False, log_interval=None)
        updates.append(6 * model.num_timesteps if agent is DynaQ else model.live_rule.n_updates)
    return updates


def example_8_4(runs: int = 9) -> Figure:
    """Prioritised sweeping and Dyna-Q on ever finer mazes.

    Chosen here: α = 1, ε = 0.1, γ = 0.95 and θ = 0.0001. A maze is solved once the greedy path is at most a fifth
    longer than the shortest, and a run stops after 2,000 episodes. The book goes on to 6,016 states.
    """
    figure, ax = panels(f"Example 8.4: prioritised sweeping, with 5 planning steps (median of {counted(runs, 'run')})")
    sizes = 47 * 2 ** np.arange(5)
    for name, agent in ("Dyna-Q", DynaQ), ("prioritised sweeping", PrioritizedSweeping):
        updates = [np.median(updates_to_solve(agent, finer_maze(k), runs)) for k in range(len(sizes))]
        ax.loglog(sizes, updates, "o-", markersize=4, label=name)
    ax.minorticks_off()
    label(ax, "states in the maze", "updates until it is solved", xticks=sizes, xticklabels=sizes)
    return figure
