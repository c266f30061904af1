"""Chapter 5: Monte Carlo methods on blackjack."""

from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from rl_agents import MCPrediction, MonteCarlo, solve
from rl_agents.plots.panels import panels, surface
from rl_agents.plots.style import SERIES
from rl_agents.wording import counted
from rl_envs import FiniteEnv, FiniteMDP
from rl_envs.compiled import Array
from rl_envs.problems import Blackjack

CARDS, SUMS = np.arange(1, 11), np.arange(12, 22)
HANDS = {
    name: Blackjack.state_of(SUMS[:, None], CARDS, ace)
    for name, ace in [("usable ace", True), ("no usable ace", False)]
}
HIT_BELOW_20 = np.array([hand.total < 20 for hand in Blackjack.hands] + [False] * 3, int)  # then three ends
AXES: dict[str, Any] = {
    "xlabel": "dealer shows",
    "xticks": [1, 4, 7, 10],
    "xticklabels": ["A", "4", "7", "10"],
    "ylabel": "player's sum",
    "yticks": [12, 15, 18, 21],
}


def show_values(ax: Any, values: Array, title: str) -> None:
    surface(ax, CARDS, SUMS, values, title=title, zlim=(-1, 1), zticks=[-1, 0, 1], **AXES)


def figure_5_1() -> Figure:
    """Monte Carlo prediction of the policy that sticks only on 20 or 21."""
    figure, axes = panels("Figure 5.1: the values of sticking only on 20 or 21, by Monte Carlo", 2, 2, (8, 6.6))
    for column, episodes in zip(axes.T, (10_000, 500_000), strict=True):
        model = MCPrediction(
            "TabularPolicy", "rl_envs/Blackjack-v0", target_policy=HIT_BELOW_20, learning_rate="1/n", gamma=1.0, seed=0
        )
        model.learn(total_episodes=episodes)
        for ax, (name, states) in zip(column, HANDS.items(), strict=True):
            show_values(ax, model.v_table[states], f"{name}, {counted(episodes, 'episode')}")
    return figure


class ExploringStarts(FiniteEnv):
    """Blackjack from any hand, with a random first action.

    The table holds the game three times. Episodes start in the second copy, where the player must stick, or in the
    third, where the player must hit, and go on in the first. The agent cannot tell the copies apart.
    """

    def __init__(self) -> None:
        game = Blackjack()
        self.size = game.mdp.n_states
        legal = np.repeat([[True, True], [True, False], [False, True]], self.size, axis=0)
        start = np.zeros((3, self.size))
        start[1:, np.ravel([*HANDS.values()])] = 1
        table = FiniteMDP.from_outcomes([*game.P.values()] * 3, start.ravel() / start.sum(), legal=legal)
        super().__init__(table, observation_space=gym.spaces.Discrete(self.size))

    def observe(self, states: Any) -> Any:
        return states % self.size


def figure_5_2() -> Figure:
    """Monte Carlo control with exploring starts.

    The book gives no number of episodes.
    """
    figure, axes = panels("Figure 5.2: Monte Carlo with exploring starts (20 million episodes)", 2, 2, (8, 6.6))
    model = MonteCarlo("TabularPolicy", ExploringStarts(), epsilon=0.0, learning_rate="1/n", gamma=1.0, seed=0)
    q, best = model.learn(total_episodes=20_000_000).q_table, solve("rl_envs/Blackjack-v0").policy
    colours, extent = ListedColormap([SERIES[5], SERIES[4]]), (0.5, 10.5, 11.5, 21.5)
    for (left, right), (name, states) in zip(axes, HANDS.items(), strict=True):
        left.imshow(q[states].argmax(axis=2), cmap=colours, origin="lower", extent=extent)
        left.stairs(11.5 + best[states].sum(axis=0), np.arange(11) + 0.5, baseline=None, color="black", label="exact")
        left.text(5.5, 20, "stick", ha="center", size="large")
        left.text(9, 13, "hit", ha="center", size="large")
        left.set(title=f"{name}: policy", **AXES)
        left.legend(loc="upper right", fontsize="small")
        show_values(right, q[states].max(axis=2), f"{name}: values")
    return figure
