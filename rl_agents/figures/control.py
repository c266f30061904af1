"""Chapter 6: control by temporal differences."""

import numpy as np
from matplotlib.figure import Figure

from rl_agents import DoubleQLearning, ExpectedSarsa, QLearning, Sarsa, plot_policy, replicate, solve
from rl_agents.figures.training import tabular, unlimited
from rl_agents.plots.panels import curve, label, level, panels
from rl_agents.plots.style import GREY, SERIES
from rl_agents.wording import counted


def example_6_5(runs: int = 100) -> Figure:
    """Sarsa in the windy gridworld."""
    figure, (left, right) = panels("Example 6.5: Sarsa in the windy gridworld (α = 0.5, ε = 0.1)", 1, 2, (10, 4))
    env = unlimited("rl_envs/WindyGrid-v0")
    ends, episodes = replicate(tabular(Sarsa, 0.5), env, runs, 250).lengths.cumsum(axis=1), np.arange(1, 251)
    left.plot(ends[0], episodes, label="one run")
    left.plot(ends.mean(axis=0), episodes, "--", color=GREY, label=f"mean of {counted(runs, 'run')}")
    label(left, "time step", "episodes finished", xlim=(0, 8000), ylim=(0, 200))

    best, (state, _), done = solve(env, gamma=1.0), env.reset(seed=0), False
    path = [state]
    while not done:
        state, _, done, _, _ = env.step(best.predict(state, deterministic=True)[0])
        path.append(state)
    plot_policy(best, env, right)
    rows, columns = np.divmod(path, 10)
    right.plot(columns, rows, color=SERIES[0], linewidth=4, alpha=0.5)
    right.set(title=f"the optimal path: {counted(len(path) - 1, 'step')}", xlabel="upward wind")
    right.set_xticks(range(10), "0001112210")
    return figure


def example_6_6(runs: int = 1000) -> Figure:
    """Sarsa and Q-learning on the cliff.

    The book gives no step size or number of runs.
    """
    figure, ax = panels(f"Example 6.6: cliff walking (α = 0.5, ε = 0.1, {counted(runs, 'run')})")
    for name, agent in ("Sarsa", Sarsa), ("Q-learning", QLearning):
        curve(ax, replicate(tabular(agent, 0.5), unlimited("rl_envs/Cliff-v0"), runs, 500).returns.mean(axis=0), name)
    label(ax, "episode", "sum of rewards in the episode", "lower right", ylim=(-100, -15))
    return figure


def figure_6_3(runs: int = 5000) -> Figure:
    """Interim and asymptotic performance on the cliff.

    The book averages 50,000 interim runs. Dots mark each method's best interim step size.
    """
    long_runs = min(runs, 10)
    title = f"Figure 6.3: the cliff ({runs:,} interim runs, {long_runs} asymptotic)"
    figure, ax = panels(title, size=(8, 4.8))
    env, alphas = unlimited("rl_envs/Cliff-v0"), np.arange(1, 11) / 10
    methods = {"Sarsa": Sarsa, "Q-learning": QLearning, "Expected Sarsa": ExpectedSarsa}
    for (name, agent), colour, marker in zip(methods.items(), SERIES, "vsx", strict=False):
        interim = [replicate(tabular(agent, alpha), env, runs, 100).returns.mean() for alpha in alphas]
        # A run that needs over 200 steps an episode is far off the plot. It is stopped, and leaves a gap.
        lasting = [replicate(tabular(agent, a), env, long_runs, 100_000, 20_000_000).returns.mean() for a in alphas]
        look = {"color": colour, "marker": marker, "markerfacecolor": "none"}
        ax.plot(alphas, lasting, label=f"{name}, 100,000 episodes", **look)
        ax.plot(alphas, interim, ":", label=f"{name}, first 100", **look)
        ax.plot(alphas[np.argmax(interim)], max(interim), "o", color=colour, markersize=8)
    label(ax, "α", "sum of rewards per episode", "lower center", ylim=(-160, 0), xticks=alphas)
    return figure


def figure_6_5(runs: int = 10_000) -> Figure:
    """Maximization bias.

    The book does not say how many actions B has. Here it has ten.
    """
    figure, ax = panels(f"Figure 6.5: maximization bias (α = ε = 0.1, {counted(runs, 'run')})")
    for name, agent in ("Q-learning", QLearning), ("Double Q-learning", DoubleQLearning):
        lengths = replicate(tabular(agent, 0.1), "rl_envs/MaximizationBias-v0", runs, 300).lengths
        curve(ax, (lengths == 2).mean(axis=0), name)  # only going left takes two steps
    level(ax, 0.05, "optimal")
    label(ax, "episode", "share of left actions from A", ylim=(0, 1))
    return figure
