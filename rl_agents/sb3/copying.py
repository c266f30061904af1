"""An agent's env inside a pickle or a deep copy of the agent."""

import copy
import pickle
from typing import Any

from gymnasium.utils import EzPickle

from rl_agents.drivers.base import Driver


def copyable(driver: Driver | None, description: dict[str, Any]) -> Any:
    """What to pickle for the driver's env. `VecNormalize` is pickled without the envs inside it."""
    if driver is None:
        return None
    wrapper = driver.vec_normalize
    parts = driver.env, wrapper and (wrapper, wrapper.venv, wrapper.returns)
    if not any(isinstance(env.unwrapped, EzPickle) for env in driver.singles):
        return parts
    from rl_envs.copying import dumps

    description["following"] = None  # such an env may keep its state in a native library
    return dumps(parts)  # which, unlike pickle, keeps the edits made to it


def rejoined(pickled: Any) -> Any:
    """The env, from a copy of what `copyable` gave."""
    env, normalized = pickle.loads(pickled) if isinstance(pickled, bytes) else pickled or (None, None)
    if normalized and normalized[0].venv is None:
        wrapper, inner, returns = normalized
        wrapper.set_venv(inner)
        wrapper.returns = copy.copy(returns)
    return env
