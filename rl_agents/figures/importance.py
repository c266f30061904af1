"""Chapter 5: off-policy Monte Carlo prediction by importance sampling."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from rl_agents import MCPrediction, policy_evaluation, replicate
from rl_agents.figures.blackjack import HIT_BELOW_20
from rl_agents.figures.training import snapshots
from rl_agents.plots.panels import label, level, panels
from rl_agents.wording import counted
from rl_envs.problems import Blackjack, InfiniteVariance


def off_policy(target: Any, kind: str) -> Any:
    settings = {"target_policy": target, "behavior_policy": "uniform", "importance_sampling": kind}
    return partial(MCPrediction, "TabularPolicy", learning_rate="1/n", gamma=1.0, measure_errors=False, **settings)


def figure_5_3(runs: int = 100) -> Figure:
    """Ordinary and weighted importance sampling on one blackjack hand."""
    figure, ax = panels(f"Figure 5.3: the value of a soft 13 against a 2, learned off-policy ({counted(runs, 'run')})")
    hand, episodes = int(Blackjack.state_of(13, 2, True)), np.unique(np.logspace(0, 4, 21).round().astype(int))
    env = gym.make("rl_envs/MDP-v0", P=Blackjack().P, start=hand, max_episode_steps=-1)
    true_value = policy_evaluation(env, HIT_BELOW_20).v[hand]
    for kind in "ordinary", "weighted":
        train = partial(replicate, off_policy(HIT_BELOW_20, kind), env, runs, evaluate=lambda m: m.v_table[hand])
        estimates = np.array([train(count).evaluations for count in episodes])  # longer parts of the same runs
        ax.plot(episodes, np.mean((estimates - true_value) ** 2, axis=1), label=f"{kind} importance sampling")
    label(ax, "episodes (log scale)", "mean squared error", xscale="log", ylim=(-0.1, 5))
    return figure


def figure_5_4() -> Figure:
    """Ordinary importance sampling with infinite variance.

    The runs stop at a million episodes, where the book's go on to a hundred million.
    """
    figure, ax = panels("Figure 5.4: ten runs of ordinary importance sampling, with infinite variance")
    episodes = np.unique(np.logspace(0, 6, 150).round().astype(int))
    for seed in range(10):
        model = off_policy(InfiniteVariance.target_policy, "ordinary")(env="rl_envs/InfiniteVariance-v0", seed=seed)
        ax.plot(episodes, snapshots(model, episodes, lambda model: model.v_table[0]), linewidth=0.9)
    level(ax, 1, "the true value")
    label(ax, "episodes (log scale)", "estimated value", "upper right", xscale="log", ylim=(0, 3))
    return figure
