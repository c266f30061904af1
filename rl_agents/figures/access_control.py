"""Chapter 10: average reward, in the access-control queue."""

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from rl_agents import Sarsa, solve
from rl_agents.figures.training import tabular, unlimited
from rl_agents.plots.panels import label, panels
from rl_agents.plots.style import SERIES


def figure_10_5() -> Figure:
    """Differential Sarsa in the access-control queue.

    Chosen here: a server can become free in the step in which it is taken. States with many free servers are rare, so
    little is learned about them.
    """
    figure, (left, right) = panels("Figure 10.5: access control (α = β = 0.01, two million steps)", 1, 2, (10, 4.2))
    env = unlimited("rl_envs/AccessControl-v0")
    model = tabular(Sarsa, 0.01, average_reward=True, gain_learning_rate=0.01)(env=env, seed=0).learn(2_000_000)
    best, payments = solve(env, average_reward=True), [f"{payment:g}" for payment in env.unwrapped.payments]
    states = env.unwrapped.state_of(np.arange(11), np.arange(4)[:, None])
    accepts, colours = model.q_table[states[:, 1:]].argmax(axis=2), ListedColormap([SERIES[4], SERIES[5]])
    left.imshow(accepts, cmap=colours, vmin=0, vmax=1, extent=(0.5, 10.5, 3.5, -0.5), aspect="auto")
    customers, free = np.nonzero(best.policy[states])
    left.plot(free, customers, "k.")
    left.set(title="accept (blue) or reject; dots where accepting is optimal", xlabel="free servers", ylabel="priority")
    left.set(xticks=range(1, 11), yticks=range(4), yticklabels=payments)
    for payment, values in zip(payments, model.v_table[states], strict=True):
        right.plot(values, label=f"priority {payment}")
    gain = model.history.returns[1000:].mean() / 1000  # each entry holds 1,000 steps
    label(
        right, "free servers", "differential value of the best action", title=f"{gain:.2f} a step in the second million"
    )
    return figure
