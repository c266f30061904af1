"""Chapter 13: REINFORCE in the short corridor."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from rl_agents import REINFORCE, replicate
from rl_agents.plots.panels import curve, label, level, panels
from rl_agents.wording import counted

TIME_LIMIT = 1000


def reinforce(env: Any, seed: int, **settings: Any) -> REINFORCE:
    """The book's algorithm, starting from a policy that goes right 5% of the time."""
    plain = {"optimizer_class": "SGD"}
    model = REINFORCE("TabularPolicy", env, gamma=1.0, step_by_step=True, policy_kwargs=plain, seed=seed, **settings)
    model.set_parameters({"policy": {"actor.weights": np.log([[0.95, 0.05]])}}, exact_match=False)
    return model


def learning_curves(title: str, runs: int, variants: dict[str, dict[str, Any]]) -> Figure:
    figure, ax = panels(f"{title} in the short corridor ({counted(runs, 'run')})")
    env = gym.make("rl_envs/ShortCorridor-v0", max_episode_steps=TIME_LIMIT)
    for name, settings in variants.items():
        returns = replicate(partial(reinforce, **settings), env, runs, 1000).returns
        collapsed = np.sum(returns[:, -100:].mean(axis=1) < -TIME_LIMIT / 2)
        curve(ax, returns.mean(axis=0), name + (f" ({collapsed} collapsed)" if collapsed else ""), linewidth=0.9)
    level(ax, -6 - 4 * 2**0.5, "the best policy")
    label(ax, "episode", "total reward in the episode", "lower right", ylim=(-95, -5))
    return figure


def figure_13_1(runs: int = 100) -> Figure:
    """REINFORCE at three step sizes.

    Chosen here: the first policy goes right 5% of the time, and episodes are cut at 1,000 steps. Every run counts, even
    one that collapses into a policy that never reaches the goal.
    """
    variants = {f"α = $2^{{{k}}}$": {"baseline": False, "learning_rate": 2.0**k} for k in (-12, -13, -14)}
    return learning_curves("Figure 13.1: REINFORCE", runs, variants)


def figure_13_2(runs: int = 100) -> Figure:
    """REINFORCE with and without a baseline.

    Chosen here: the first policy goes right 5% of the time, and episodes are cut at 1,000 steps. Every run counts.
    """
    variants = {
        "baseline, α = $2^{-9}$, and $2^{-6}$ for the baseline": {
            "baseline": True,
            "learning_rate": 2**-9,
            "critic_learning_rate": 2**-6,
        },
        "no baseline, α = $2^{-13}$": {"baseline": False, "learning_rate": 2**-13},
    }
    return learning_curves("Figure 13.2: REINFORCE with a baseline", runs, variants)
