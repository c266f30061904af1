"""Which wrappers leave a problem as it is, so that its table or twin can be used in place of `step`."""

import sys
from typing import Any

import gymnasium as gym
from gymnasium import wrappers

from rl_envs.render_on_request import RenderOnRequest

# Importing rl_zoo3 puts a subclass in the place of `TimeLimit`. It ends episodes at the same step.
TimeLimit: Any = next(cls for cls in wrappers.TimeLimit.__mro__ if cls.__module__.startswith("gymnasium."))
WATCHERS = (
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    TimeLimit,
    RenderOnRequest,
)
RENDERERS = (wrappers.RecordVideo, wrappers.RenderCollection, wrappers.HumanRendering)


def wrappers_of(env: gym.Env[Any, Any]) -> list[Any]:
    """The wrappers around `env.unwrapped`, outermost first."""
    found = []
    while isinstance(env, gym.Wrapper):
        found.append(env)
        env = env.env
    return found


def vec_layers(envs: Any) -> list[Any]:
    """One of SB3's vector envs and those inside it, outermost first."""
    return [envs, *vec_layers(envs.venv)] if isinstance(envs, sb3_class("VecEnvWrapper")) else [envs]


class NotImported:
    """Stands for a class of SB3's while SB3 is not imported. Nothing is an instance of it."""


def sb3_class(name: str, module: str = "vec_env") -> Any:
    """A class from `stable_baselines3.common`, or `NotImported`. This never imports SB3."""
    return getattr(sys.modules.get(f"stable_baselines3.common.{module}"), name, NotImported)


def is_monitor(wrapper: object) -> bool:
    """Whether `wrapper` is exactly SB3's `Monitor`."""
    return type(wrapper).__name__ == "Monitor" and type(wrapper) is sb3_class("Monitor", "monitor")


def records_episodes(wrapper: object) -> bool:
    return type(wrapper) is wrappers.RecordEpisodeStatistics or is_monitor(wrapper)


def only_watches(wrapper: object) -> bool:
    """Whether `wrapper` is known to change nothing but the time limit. Subclasses are not known."""
    if type(wrapper) in WATCHERS or is_monitor(wrapper):
        return True
    return type(wrapper) is getattr(sys.modules.get("rl_zoo3.gym_patches"), "PatchedTimeLimit", None)


def time_limits(env: gym.Env[Any, Any]) -> list[Any]:
    """The `TimeLimit` wrappers around `env`, outermost first."""
    return [wrapper for wrapper in wrappers_of(env) if isinstance(wrapper, TimeLimit)]


def time_limit(env: gym.Env[Any, Any]) -> int | None:
    """The shortest time limit around `env`, if it has any."""
    return min((limit._max_episode_steps for limit in time_limits(env)), default=None)
