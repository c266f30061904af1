"""Compiled stand-ins for envs, offered only where they are provably the same problem."""

from typing import Any

import gymnasium as gym
import numpy as np

from rl_envs.base import DynamicsEnv
from rl_envs.finite import FiniteEnv
from rl_envs.twins.twin import DynamicsTwin, FiniteTwin, Twin, unmodified
from rl_envs.wrappers import only_watches, wrappers_of

__all__ = ["Twin", "twin_of"]


def twin_of(env: gym.Env[Any, Any]) -> Twin | None:
    """A stand-in for `env` and its wrappers as they are now, or None if only its own `step` will do."""
    if not all(only_watches(w) and not vars(w).keys() & {"step", "reset"} for w in wrappers_of(env)):
        return None
    env = env.unwrapped
    if env.render_mode == "human" or type(env.np_random.bit_generator) is not np.random.PCG64:
        return None
    if isinstance(env, FiniteEnv):
        return FiniteTwin(env) if unmodified(env, FiniteEnv, "action_masks") else None
    if isinstance(env, DynamicsEnv):
        return DynamicsTwin(env) if unmodified(env, DynamicsEnv) else None
    if type(env).__module__.startswith("gymnasium.envs.toy_text."):
        from rl_envs.twins.toy_text import toy_text_twin

        return toy_text_twin(env)
    if type(env).__module__.startswith("gymnasium.envs.classic_control."):
        from rl_envs.twins.classic_control import classic_control_twin

        return classic_control_twin(env)
    return None
