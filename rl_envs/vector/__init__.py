"""Native vector envs: compiled code steps every copy in one call. `gym.make_vec` uses them for all our ids."""

from functools import partial
from importlib import import_module
from typing import Any

from rl_envs.registration import ENVS
from rl_envs.vector.bandits import BanditVectorEnv
from rl_envs.vector.dynamics import DynamicsVectorEnv
from rl_envs.vector.env import CompiledVectorEnv
from rl_envs.vector.finite import FiniteVectorEnv

__all__ = ["BanditVectorEnv", "CompiledVectorEnv", "DynamicsVectorEnv", "FiniteVectorEnv"]


def _make(
    name: str,
    num_envs: int = 1,
    max_episode_steps: int | None = None,
    autoreset_mode: Any = "NextStep",
    **settings: Any,
) -> CompiledVectorEnv:
    package = ENVS[name][0]
    settings.pop("disable_env_checker", None)  # gym.make's own setting, which make_vec passes on
    env = getattr(import_module(f"rl_envs.{package}"), name)(**settings)
    vector_class = BanditVectorEnv if package == "bandits" else FiniteVectorEnv
    return vector_class(env, num_envs, max_episode_steps, autoreset_mode)


def __getattr__(name: str) -> Any:
    """`rl_envs.vector:NAME` is the vector entry point of `rl_envs/NAME-v0`."""
    if name not in ENVS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return partial(_make, name)
