"""Chapters 10 and 12: control with tile coding on the mountain car. Values start optimistic, so ε = 0."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rl_agents import Sarsa, SarsaLambda, State, TileCoding, replicate
from rl_agents.figures.training import unlimited
from rl_agents.plots.panels import curve, label, panels, shades, surface
from rl_agents.plots.style import SERIES
from rl_agents.rules.traces import ReplacingTraces
from rl_agents.wording import counted
from rl_envs.compiled import Array

CAR, LOW, HIGH = "MountainCar-v0", (-1.2, -0.07), (0.5, 0.07)
ALPHA_AXIS = "α × the number of tilings (8)"


def tiled(agent: Any, alpha: float, **settings: Any) -> Any:
    """An agent on eight tilings, each of which has an eighth of `alpha`."""
    tiles = {"features": TileCoding(tilings=8, tiles=8, low=LOW, high=HIGH)}
    return partial(
        agent, "LinearPolicy", learning_rate=alpha / 8, epsilon=0.0, gamma=1.0, policy_kwargs=tiles, **settings
    )


def figure_10_1() -> Figure:
    """The cost-to-go function during one run on the mountain car.

    Chosen here: α = 0.3/8.
    """
    figure, axes = panels("Figure 10.1: the mountain car's cost to go, −max Q(s, ·), in one run", 2, 3, (10, 6))
    positions, velocities = np.linspace(LOW, HIGH, 30).T
    grid = np.stack(np.meshgrid(positions, velocities), axis=-1).reshape(-1, 2)
    moments = {"step 428": {"total_timesteps": 428}}
    moments |= {f"episode {count:,}": {"total_episodes": count} for count in (12, 104, 1000, 9000)}
    places = {"xlabel": "position", "ylabel": "velocity", "xticks": [-1.2, 0.5], "yticks": [-0.07, 0.07]}
    for ax, (name, budget) in zip(axes.flat, moments.items(), strict=False):
        costs = -tiled(Sarsa, 0.3)(env=unlimited(CAR), seed=0).learn(**budget).value(grid).reshape(30, 30)
        surface(ax, positions, velocities, costs, title=name, zticks=[0, round(costs.max())], **places)
    axes[1, 2].remove()
    return figure


def learning_curves(title: str, runs: int, agents: dict[str, Any]) -> Figure:
    figure, ax = panels(f"{title} on the mountain car ({counted(runs, 'run')})")
    for name, agent in agents.items():
        curve(ax, replicate(agent, unlimited(CAR), runs, 500).lengths.mean(axis=0), name)
    label(ax, "episode", "steps in the episode (log scale)", yscale="log", ylim=(100, 1000))
    ax.set_yticks([100, 200, 400, 1000], ["100", "200", "400", "1000"])
    ax.minorticks_off()
    return figure


def figure_10_2(runs: int = 100) -> Figure:
    """Semi-gradient Sarsa with tile coding on the mountain car."""
    agents = {f"α = {alpha}/8": tiled(Sarsa, alpha) for alpha in (0.1, 0.2, 0.5)}
    return learning_curves("Figure 10.2: semi-gradient Sarsa", runs, agents)


def figure_10_3(runs: int = 100) -> Figure:
    """One-step and eight-step Sarsa on the mountain car."""
    agents = {f"n = {n}, α = {alpha}/8": tiled(Sarsa, alpha, n_steps=n) for n, alpha in ((1, 0.5), (8, 0.3))}
    return learning_curves("Figure 10.3: n-step Sarsa", runs, agents)


def early_steps(agent: Any, alphas: Array, runs: int, episodes: int, **settings: Any) -> Array:
    """The mean steps in the first episodes, up to the first α at which a run diverges or needs 1,000 an episode."""
    means, env = np.full(len(alphas), np.nan), unlimited(CAR)
    for k, alpha in enumerate(alphas):
        means[k] = replicate(tiled(agent, alpha, **settings), env, runs, episodes, 1000 * episodes).lengths.mean()
        if np.isnan(means[k]) and not np.isnan(means).all():
            break
    return means


def figure_10_4(runs: int = 15) -> Figure:
    """The effect of α and n on Sarsa's early performance.

    The book averages 100 runs. A curve ends where a run diverges, or needs over 1,000 steps an episode.
    """
    figure, ax = panels(f"Figure 10.4: n-step Sarsa on the mountain car ({counted(runs, 'run')})", size=(7, 4.6))
    alphas = np.array([0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1, 1.2, 1.4, 1.6])
    for n, colour in zip((1, 2, 4, 8, 16), shades(5), strict=True):
        ax.plot(alphas, early_steps(Sarsa, alphas, runs, 50, n_steps=n), ".-", color=colour, label=f"n = {n}")
    label(ax, ALPHA_AXIS, "steps per episode, over the first 50", "lower right", ylim=(200, 320), xlim=(0, 1.9))
    return figure


def figure_12_10(runs: int = 5) -> Figure:
    """The effect of α and λ on Sarsa(λ)'s early performance.

    The book averages 100 runs, and repeats figure 10.4 beside this. A curve ends where a run diverges, or needs over
    1,000 steps an episode.
    """
    figure, ax = panels(
        f"Figure 12.10: Sarsa(λ) with replacing traces on the mountain car ({counted(runs, 'run')})", size=(7, 4.6)
    )
    alphas = np.linspace(0.3, 1.8, 6)
    for lam, colour in zip((0, 0.68, 0.84, 0.92, 0.96, 0.98, 0.99), shades(7), strict=True):
        steps = early_steps(SarsaLambda, alphas, runs, 50, lam=lam, trace="replacing")
        ax.plot(alphas, steps, ".-", color=colour, label=f"λ = {lam}")
    label(ax, ALPHA_AXIS, "steps per episode, over the first 50", "lower right", ylim=(160, 300), xlim=(0.2, 2.2))
    return figure


class ClearingTraces(ReplacingTraces, trusted=True):
    """Replacing traces that also set to 0 the state's traces for the actions not taken."""

    def mark(self, f: Any, state: State, action: int) -> None:
        f.visit(state, action)
        for each in range(f.n_outputs):
            f.add_gradient(state, each, 1.0 if each == action else 0.0, self)


class ClearingSarsaLambda(SarsaLambda):
    def parts(self, q: Any) -> dict[str, Any]:
        return {"traces": ClearingTraces(z=super().parts(q)["traces"].z)}


def figure_12_11(runs: int = 10) -> Figure:
    """Four kinds of trace for Sarsa(λ).

    The book averages 100 runs. Chosen here: λ = 0.9. A curve ends where a run diverges, or needs over 1,000 steps an
    episode.
    """
    figure, ax = panels(f"Figure 12.11: Sarsa(λ) on the mountain car ({counted(runs, 'run')})", size=(7, 4.6))
    alphas = np.linspace(0.2, 2, 10)
    methods = {f"{trace} traces": (SarsaLambda, trace) for trace in ("true-online", "replacing", "accumulating")}
    methods["replacing, and clearing the other actions'"] = ClearingSarsaLambda, "replacing"
    for (name, (agent, trace)), colour, marker in zip(methods.items(), SERIES, "os^D", strict=False):
        rewards = -early_steps(agent, alphas, runs, 20, lam=0.9, trace=trace)
        ax.plot(alphas, rewards, color=colour, marker=marker, markersize=4, label=name)
    label(ax, ALPHA_AXIS, "reward per episode, over the first 20", "lower center", ylim=(-550, -150))
    return figure
