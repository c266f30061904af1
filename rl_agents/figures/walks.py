"""Chapters 6, 7, 9 and 12: prediction on random walks."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from rl_agents import MCPrediction, StateAggregation, TDLambda, TDPrediction, policy_evaluation, replicate
from rl_agents.plots.panels import curve, label, mark, panels, shades
from rl_agents.plots.style import GREY, SERIES

ALPHAS = np.linspace(0, 1, 26) ** 1.5  # closer together near 0, where the curves bend most
LAMBDAS = (0, 0.4, 0.8, 0.9, 0.95, 0.975, 0.99, 1)


def example_6_2(runs: int = 100) -> Figure:
    """TD(0) and Monte Carlo on the five-state walk."""
    figure, (left, right) = panels("Example 6.2: the five-state random walk", 1, 2, (10, 4))
    env = gym.make("rl_envs/RandomWalk-v0")
    common: dict[str, Any] = {"gamma": 1.0, "policy_kwargs": {"initial_value": 0.5}}
    td = partial(TDPrediction, "TabularPolicy", n_steps=1, **common)
    mc = partial(MCPrediction, "TabularPolicy", first_visit=False, **common)
    for episodes, colour in zip((100, 10, 1, 0), shades(4), strict=True):
        values = td(env=env, learning_rate=0.1, seed=0).learn(total_episodes=episodes).v_table
        left.plot([*"ABCDE"], values, "o-", color=colour, markersize=4, label=f"after {episodes}")
    left.plot(policy_evaluation(env).v, "k--", linewidth=1, label="true values")
    label(left, "state", "estimated value", title="one run of TD(0), α = 0.1, by episodes")
    for name, agent, alphas, colour in ("TD", td, (0.05, 0.1, 0.15), 0), ("MC", mc, (0.01, 0.02, 0.03, 0.04), 1):
        for alpha, dashes in zip(alphas, ("-", "--", "-.", ":"), strict=False):
            errors = replicate(partial(agent, learning_rate=alpha), env, runs, 100).errors
            curve(right, errors.mean(axis=0), f"{name}, α = {alpha}", color=SERIES[colour], linestyle=dashes)
    label(right, "episode", "RMS error", title=f"mean of {runs:,} runs", ylim=(0, 0.25))
    return figure


def early_errors(ax: Any, title: str, runs: int, agents: dict[str, Any]) -> None:
    """Each agent's error on the 19-state walk, over the first ten episodes, against α. All see the same walks."""
    env = gym.make("rl_envs/RandomWalk19-v0")
    for (name, agent), colour in zip(agents.items(), shades(len(agents)), strict=True):
        tables = [partial(agent, "TabularPolicy", gamma=1.0, learning_rate=alpha) for alpha in ALPHAS]
        errors = [replicate(table, env, runs, 10).errors.mean() for table in tables]
        ax.plot(ALPHAS, np.minimum(errors, 1), color=colour, label=name)
        best = np.nanargmin(errors)
        mark(ax, ALPHAS[best], errors[best], name, colour)
    label(ax, "α", "RMS error over the first 10 episodes", None, title=title, xlim=(0, 1), ylim=(0.23, 0.55))


def figure_7_2(runs: int = 100) -> Figure:
    """n-step TD on the 19-state walk."""
    figure, ax = panels(f"Figure 7.2: n-step TD on the 19-state walk ({runs:,} runs)")
    early_errors(ax, "", runs, {f"n = {2**k}": partial(TDPrediction, n_steps=2**k) for k in range(10)})
    return figure


def figure_9_1() -> Figure:
    """Gradient Monte Carlo with state aggregation on the 1,000-state walk."""
    figure, ax = panels("Figure 9.1: state aggregation on the 1,000-state walk (100,000 episodes)")
    env, states = gym.make("rl_envs/RandomWalk1000-v0"), np.arange(1000)
    agent = partial(MCPrediction, env=env, gamma=1.0, learning_rate=2e-5, first_visit=False, seed=0)
    model = agent("LinearPolicy", policy_kwargs={"features": StateAggregation(10)}).learn(total_episodes=100_000)
    visits = agent("TabularPolicy").learn(total_episodes=100_000).visit_counts  # the same walks, counted by state
    curve(ax, model.value(states), "gradient Monte Carlo, α = 2 × 10⁻⁵")
    curve(ax, policy_evaluation(env).v, "true values")
    label(ax, "state", "value", "upper left", ylim=(-1, 1), xlim=(1, 1000))
    behind = ax.twinx()
    behind.fill_between(states + 1, visits / visits.sum(), color=GREY, alpha=0.35)
    behind.set(ylabel="state distribution μ (shaded)", ylim=(0, 0.014))
    behind.spines["top"].set_visible(False)
    return figure


def beside_offline(title: str, name: str, trace: str, runs: int) -> Figure:
    figure, axes = panels(f"{title} on the 19-state walk ({runs:,} runs)", 1, 2, (10, 4.6))
    for ax, heading, kind in zip(axes, (name, "offline λ-return"), (trace, "offline-recomputed"), strict=True):
        early_errors(ax, heading, runs, {f"λ = {lam}": partial(TDLambda, lam=lam, trace=kind) for lam in LAMBDAS})
    return figure


def figure_12_6(runs: int = 100) -> Figure:
    """TD(λ) beside the offline λ-return."""
    return beside_offline("Figure 12.6: TD(λ)", "TD(λ), accumulating traces", "accumulating", runs)


def figure_12_8(runs: int = 100) -> Figure:
    """The online λ-return, which is true online TD(λ), beside the offline one."""
    return beside_offline("Figure 12.8: λ-returns", "online λ-return (true online TD(λ))", "true-online", runs)
