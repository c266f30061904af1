"""Which env an agent learned on, as far as a file can hold it."""

import json
import os
from typing import Any

import gymnasium as gym
import numpy as np

from rl_envs.wrappers import only_watches, time_limit, wrappers_of


def env_settings(env: Any) -> dict[str, Any] | None:
    """What `gym.make` needs besides the id to make `env` again, or None if that is more than numbers and text."""
    spec = env.unwrapped.spec
    if spec is None or spec.id not in gym.registry or not all(map(only_watches, wrappers_of(env))):
        return None
    usual = gym.registry[spec.id]
    given = {name: value for name, value in spec.kwargs.items() if name != "render_mode"}
    if isinstance(given.get("layout"), os.PathLike | np.ndarray):
        given["layout"] = getattr(env.unwrapped, "first_layout", given["layout"])
    if (limit := time_limit(env)) != usual.max_episode_steps:
        given["max_episode_steps"] = limit or -1
    try:
        json.dumps(given)
    except (TypeError, ValueError):
        return None
    return {name: value for name, value in given.items() if name not in usual.kwargs or usual.kwargs[name] != value}


def remade_env(model: Any) -> gym.Env[Any, Any] | None:
    """The env that a loaded agent learned on, if it is registered. An id such as "module:name" would import code."""
    if getattr(model, "env_id", None) not in gym.registry:
        return None
    if model.env_settings is None:
        raise ValueError(
            f"this agent learned on {model.env_id} with wrappers or settings that a file lacks: pass the env"
        )
    return gym.make(model.env_id, **model.env_settings)
