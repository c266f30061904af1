"""An agent's env inside a pickle or a deep copy of the agent."""

import copy
from typing import Any

from gymnasium.utils import EzPickle

from rl_agents.drivers.base import Driver


def copyable(driver: Driver | None, description: dict[str, Any]) -> Any:
    """What to pickle for the driver's env. `VecNormalize` is pickled without the envs inside it."""
    if driver is None:
        return None
    if any(isinstance(env.unwrapped, EzPickle) for env in driver.singles):
        description["following"] = None  # such an env is copied without its state
    wrapper = driver.vec_normalize
    return driver.env, wrapper and (wrapper, wrapper.venv, wrapper.returns)


def rejoined(pickled: Any) -> Any:
    """The env, from a copy of what `copyable` gave."""
    env, normalized = pickled or (None, None)
    if normalized and normalized[0].venv is None:
        wrapper, inner, returns = normalized
        wrapper.set_venv(inner)
        wrapper.returns = copy.copy(returns)
    return env
