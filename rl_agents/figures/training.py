"""Ways of setting up and training an agent that several figures share."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rl_envs.compiled import Array


def unlimited(name: str, **settings: Any) -> Any:
    """The env without its time limit, as in the book."""
    return gym.make(name, max_episode_steps=-1, **settings)


def tabular(agent: Any, alpha: float, gamma: float = 1.0, **settings: Any) -> Any:
    return partial(agent, "TabularPolicy", learning_rate=alpha, epsilon=0.1, gamma=gamma, **settings)


def snapshots(model: Any, counts: Iterable[int], measure: Callable[[Any], Any], unit: str = "episodes") -> Array:
    """`measure(model)` after each of these numbers of "episodes" or "timesteps", in one run."""
    results = []
    for more in np.diff([0, *counts]):
        model.learn(**{f"total_{unit}": more}, reset_num_timesteps=False, log_interval=None)
        results.append(np.array(measure(model)))
    return np.array(results)
