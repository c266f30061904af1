"""Chapter 2: the ten-armed testbed."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rl_agents import UCB, EpsilonGreedy, GradientBandit, testbed
from rl_agents.plots.panels import curve, label, panels
from rl_agents.plots.style import SERIES
from rl_agents.wording import counted

OPTIMAL = "share of pulls on the best arm"


def epsilon_greedy(epsilon: float, alpha: float | str = "1/n", start: float = 0.0) -> Any:
    initial = {"initial_value": start}
    return partial(EpsilonGreedy, "TabularPolicy", epsilon=epsilon, learning_rate=alpha, policy_kwargs=initial)


def upper_bound(c: float) -> Any:
    return partial(UCB, "TabularPolicy", c=c, learning_rate="1/n")


def gradient(alpha: float, baseline: bool = True) -> Any:
    return partial(GradientBandit, "TabularPolicy", learning_rate=alpha, baseline=baseline)


def figure_2_1() -> Figure:
    """One task of the ten-armed testbed.

    The task is drawn at random, so its means are not the book's.
    """
    figure, ax = panels("Figure 2.1: one task of the ten-armed testbed")
    [means] = testbed(epsilon_greedy(0), 1, 1).means
    noise = np.linspace(-3, 3, 61)
    width = 0.4 * np.exp(-(noise**2) / 2)
    for arm, mean in enumerate(means, 1):
        ax.fill_betweenx(mean + noise, arm - width, arm + width, color=SERIES[0], alpha=0.4, linewidth=0)
    ax.hlines(means, np.arange(10) + 0.6, np.arange(10) + 1.4, "black", label="q*(a), the mean")
    label(ax, "action", "reward distribution", "upper right", xticks=range(1, 11))
    return figure


def figure_2_2(runs: int = 2000) -> Figure:
    """ε-greedy methods on the ten-armed testbed."""
    figure, (left, right) = panels(
        f"Figure 2.2: ε-greedy on the ten-armed testbed ({counted(runs, 'run')})", 1, 2, (10, 4)
    )
    for epsilon in 0.1, 0.01, 0:
        pulls = testbed(epsilon_greedy(epsilon), runs, 1000)
        curve(left, pulls.rewards, f"ε = {epsilon}")
        curve(right, pulls.optimal, f"ε = {epsilon}")
    label(left, "step", "average reward", "lower right")
    label(right, "step", OPTIMAL, "lower right", ylim=(0, 1))
    return figure


def figure_2_3(runs: int = 2000) -> Figure:
    """Optimistic initial values."""
    figure, ax = panels(f"Figure 2.3: optimistic initial values (α = 0.1, {counted(runs, 'run')})")
    for start, epsilon in (5, 0), (0, 0.1):
        curve(ax, testbed(epsilon_greedy(epsilon, 0.1, start), runs, 1000).optimal, f"Q₁ = {start}, ε = {epsilon}")
    label(ax, "step", OPTIMAL, "lower right", ylim=(0, 1))
    return figure


def figure_2_4(runs: int = 2000) -> Figure:
    """Upper confidence bounds."""
    figure, ax = panels(f"Figure 2.4: upper confidence bounds ({counted(runs, 'run')})")
    curve(ax, testbed(upper_bound(2), runs, 1000).rewards, "UCB, c = 2")
    curve(ax, testbed(epsilon_greedy(0.1), runs, 1000).rewards, "ε-greedy, ε = 0.1")
    label(ax, "step", "average reward", "lower right")
    return figure


def figure_2_5(runs: int = 2000) -> Figure:
    """The gradient bandit with and without a baseline."""
    figure, ax = panels(f"Figure 2.5: the gradient bandit, with means near +4 ({counted(runs, 'run')})")
    for baseline in True, False:
        for alpha in 0.1, 0.4:
            pulls = testbed(gradient(alpha, baseline), runs, 1000, mean=4)
            curve(ax, pulls.optimal, f"α = {alpha}, {'with' if baseline else 'no'} baseline")
    label(ax, "step", OPTIMAL, "upper left", ylim=(0, 1))
    return figure


def figure_2_6(runs: int = 2000) -> Figure:
    """A parameter study of the bandit methods."""
    figure, ax = panels(f"Figure 2.6: a parameter study ({counted(runs, 'run')})")
    methods = {
        "ε-greedy (ε)": (epsilon_greedy, range(-7, -1)),
        "gradient bandit (α)": (gradient, range(-5, 3)),
        "UCB (c)": (upper_bound, range(-4, 3)),
        "greedy with α = 0.1 (Q₁)": (partial(epsilon_greedy, 0, 0.1), range(-2, 3)),
    }
    for (name, (method, powers)), colour, marker in zip(methods.items(), SERIES, "os^D", strict=False):
        rewards = [testbed(method(2.0**power), runs, 1000).rewards.mean() for power in powers]  # type: ignore[operator]
        ax.plot(powers, rewards, color=colour, marker=marker, markersize=4, label=name)
    ax.set_xticks(np.arange(-7, 3), [f"1/{2**-power}" if power < 0 else 2**power for power in range(-7, 3)])
    label(ax, "ε, α, c or Q₁", "average reward over the first 1,000 steps", "upper left", ylim=(1, 1.55))
    return figure
