"""Chapters 6, 7 and 12: prediction on short random walks."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from rl_agents import LSTD, MCPrediction, TDLambda, TDPrediction, policy_evaluation, replicate
from rl_agents.plots.panels import curve, label, mark, panels, shades
from rl_agents.plots.style import SERIES
from rl_agents.wording import counted

ALPHAS = np.linspace(0, 1, 26) ** 1.5  # closer together near 0, where the curves bend most
LAMBDAS = (0, 0.4, 0.8, 0.9, 0.95, 0.975, 0.99, 1)
N_STEP = {f"n = {2**k}": partial(TDPrediction, "TabularPolicy", gamma=1.0, n_steps=2**k) for k in range(10)}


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
    label(right, "episode", "RMS error", title=f"mean of {counted(runs, 'run')}", ylim=(0, 0.25))
    return figure


def figure_6_2(runs: int = 100) -> Figure:
    """Batch TD(0) and Monte Carlo on the five-state walk.

    Least-squares TD with λ = 0 and λ = 1 gives directly the values that repeating each batch converges to. Monte Carlo
    counts every visit.
    """
    figure, ax = panels(f"Figure 6.2: batch training on the five-state walk ({counted(runs, 'run')})")
    batch = partial(LSTD, "TabularPolicy", gamma=1.0, regularization=1e-6, policy_kwargs={"initial_value": 0.5})
    for name, lam in ("TD", 0), ("MC", 1):
        curve(ax, replicate(partial(batch, lam=lam), "rl_envs/RandomWalk-v0", runs, 100).errors.mean(axis=0), name)
    label(ax, "episodes", "RMS error", ylim=(0, 0.25))
    return figure


def early_errors(ax: Any, title: str, runs: int, agents: dict[str, Any], walk: str = "rl_envs/RandomWalk19-v0") -> None:
    """Each agent's error over the first ten episodes, against α. All see the same walks."""
    env = gym.make(walk)
    for (name, agent), colour in zip(agents.items(), shades(len(agents)), strict=True):
        errors = [replicate(partial(agent, learning_rate=alpha), env, runs, 10).errors.mean() for alpha in ALPHAS]
        ax.plot(ALPHAS, np.minimum(errors, 1), color=colour, label=name)
        best = np.nanargmin(errors)
        mark(ax, ALPHAS[best], errors[best], name, colour)
    label(ax, "α", "RMS error over the first 10 episodes", None, title=title, xlim=(0, 1), ylim=(0.23, 0.55))


def figure_7_2(runs: int = 100) -> Figure:
    """n-step TD on the 19-state walk."""
    figure, ax = panels(f"Figure 7.2: n-step TD on the 19-state walk ({counted(runs, 'run')})")
    early_errors(ax, "", runs, N_STEP)
    return figure


def with_traces(trace: str) -> dict[str, Any]:
    return {f"λ = {lam}": partial(TDLambda, "TabularPolicy", gamma=1.0, lam=lam, trace=trace) for lam in LAMBDAS}


def beside_offline(title: str, name: str, agents: dict[str, Any], runs: int) -> Figure:
    figure, (left, right) = panels(f"{title} on the 19-state walk ({counted(runs, 'run')})", 1, 2, (10, 4.6))
    early_errors(left, name, runs, agents)
    early_errors(right, "offline λ-return", runs, with_traces("offline-recomputed"))
    return figure


def figure_12_3(runs: int = 100) -> Figure:
    """n-step TD beside the offline λ-return.

    Chosen here: each offline λ-return is computed from the values as updated so far.
    """
    return beside_offline("Figure 12.3: n-step and λ-returns", "n-step TD", N_STEP, runs)


def figure_12_6(runs: int = 100) -> Figure:
    """TD(λ) beside the offline λ-return.

    Chosen here: each offline λ-return is computed from the values as updated so far.
    """
    return beside_offline("Figure 12.6: TD(λ)", "TD(λ), accumulating traces", with_traces("accumulating"), runs)


def figure_12_8(runs: int = 100) -> Figure:
    """The online λ-return, which is true online TD(λ), beside the offline one.

    Chosen here: each offline λ-return is computed from the values as updated so far.
    """
    return beside_offline(
        "Figure 12.8: λ-returns", "online λ-return (true online TD(λ))", with_traces("true-online"), runs
    )
