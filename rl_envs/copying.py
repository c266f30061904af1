"""Private copies of envs, so that showing an agent leaves the caller's env as it was."""

import copy
from typing import Any

import gymnasium as gym
from gymnasium import wrappers

from rl_envs.vector.env import CompiledVectorEnv
from rl_envs.wrappers import is_monitor

RECORDERS = (wrappers.RecordEpisodeStatistics, wrappers.RecordVideo, wrappers.RenderCollection, wrappers.HumanRendering)
HARMLESS = ("VecMonitor", "VecVideoRecorder", "VecCheckNan", "RecordEpisodeStatistics", "DictInfoToList")


def is_pygame(value: object) -> bool:
    """Whether `value` is a pygame object or a list of them, as Gymnasium's envs keep once they have rendered."""
    first = value[0] if isinstance(value, list | tuple) and value else value
    return type(first).__module__.startswith("pygame")


def copy_env(env: Any) -> gym.Env[Any, Any]:
    """A single env that behaves as `env` does, and that opens no window and writes no file.

    There is no need to close it, and closing one of Gymnasium's envs would shut every pygame window.

    :param env: an id, an env, or a vector env, of which the first is copied.
    """
    if isinstance(env, str):
        return gym.make(env)
    if isinstance(env, gym.Wrapper):
        inner = copy_env(env.env)
        if isinstance(env, RECORDERS) or is_monitor(env):
            return inner
        return _copy(env, {id(env.env): inner})
    if isinstance(env, gym.Env):
        spare = _copy(env, {id(value): None for value in vars(env).values() if is_pygame(value)})
        spare.render_mode = None
        return spare
    return _from_vector(env)


def _copy(env: gym.Env[Any, Any], replacements: dict[int, Any]) -> gym.Env[Any, Any]:
    try:
        return copy.deepcopy(env, replacements)
    except (TypeError, copy.Error) as error:
        raise ValueError(f"{type(env).__name__} cannot be copied ({error}); pass its id instead") from error


def _from_vector(envs: Any) -> gym.Env[Any, Any]:
    kind = type(envs).__name__
    if not hasattr(envs, "num_envs"):
        raise TypeError(f"env must be an id, an env or a vector env, not {kind}")
    if kind == "VecNormalize":
        return wrappers.TransformObservation(copy_env(envs.venv), envs.normalize_obs, envs.observation_space)
    if inner := vars(envs).get("venv") or vars(envs).get("env"):
        if kind not in HARMLESS:
            raise ValueError(f"a {kind} cannot be shown; pass a single env with the same observations")
        return copy_env(inner)
    if hasattr(envs, "envs"):
        return copy_env(envs.envs[0])
    if isinstance(envs, CompiledVectorEnv):
        single = copy_env(envs.single_env)
        return wrappers.TimeLimit(single, envs.max_episode_steps) if envs.max_episode_steps else single
    spec = envs.get_attr("spec")[0] if hasattr(envs, "get_attr") else envs.spec
    if spec is None:
        raise ValueError(f"the envs inside a {kind} cannot be copied; pass a single env or its id")
    settings = {name: value for name, value in spec.kwargs.items() if name not in ("num_envs", "vectorization_mode")}
    return copy_env(gym.make(spec.id, **{"max_episode_steps": spec.max_episode_steps} | settings))
