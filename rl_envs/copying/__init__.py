"""Private copies of an env as the user has it now, in this process or another."""

import sys
from typing import Any

import gymnasium as gym
from gymnasium import wrappers

from rl_envs.copying.generators import reseed
from rl_envs.copying.pickling import deep_copy, dumps, is_pygame, loads
from rl_envs.wrappers import is_monitor, wrappers_of

__all__ = ["copy_env", "dumps", "is_pygame", "loads", "reseed"]

HARMLESS = ("VecMonitor", "VecVideoRecorder", "VecCheckNan", "RecordEpisodeStatistics", "DictInfoToList")


def copy_env(env: Any, seed: int | None = None) -> gym.Env[Any, Any]:
    """A single env that behaves as `env` does now, shares no state with it, opens no window and writes no file.

    Raises `ValueError` with the cause if there can be no such copy. An env that keeps its state in a native library,
    as Box2D's do, keeps its settings but needs a reset. There is no need to close the copy, and closing one of
    Gymnasium's envs would shut every pygame window.

    :param env: an id, an env, or a vector env, of which the first is copied.
    :param seed: gives the copy random streams of its own, as `reseed` does. Without it, the copy draws the numbers
        that `env` would draw next.
    """
    if isinstance(env, str):
        copy = gym.make(env)
    elif isinstance(env, gym.Env):
        copy = _from_single(env)
    else:
        copy = _from_vector(env)
    if seed is not None:
        reseed(copy, seed)
    return copy


def _from_single(env: Any) -> gym.Env[Any, Any]:
    while _only_keeps_statistics(env):
        env = env.env
    try:
        copy: gym.Env[Any, Any] = deep_copy(env)
    except Exception as error:  # an object's own way of being pickled may raise anything
        name = type(env.unwrapped).__name__
        raise ValueError(f"{name} cannot be copied ({error}); pass its id or a function that makes it") from error
    mode = copy.unwrapped.render_mode
    if mode == "human" or (mode is not None and not any(map(_observes_frames, wrappers_of(copy)))):
        copy.unwrapped.render_mode = None
    return copy


def _only_keeps_statistics(env: Any) -> bool:
    known = is_monitor(env) or type(env) is wrappers.RecordEpisodeStatistics
    same_spaces = known and env.observation_space is env.env.observation_space
    return same_spaces and env.action_space is env.env.action_space and not vars(env).keys() & {"step", "reset"}


def _observes_frames(wrapper: Any) -> bool:
    """Whether `wrapper` calls `render` as it steps, as one that turns frames into observations does."""
    methods = (getattr(wrapper, name, None) for name in ("step", "observation"))
    calls = any("render" in method.__code__.co_names for method in methods if hasattr(method, "__code__"))  # type: ignore[union-attr]
    return calls or isinstance(wrapper, wrappers.AddRenderObservation)


def _from_vector(envs: Any) -> gym.Env[Any, Any]:
    from rl_envs.vector.env import CompiledVectorEnv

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
        return _limited(copy_env(envs.single_env), envs.max_episode_steps)
    if hasattr(envs, "processes"):
        return _from_worker(envs)
    if type(envs) is getattr(sys.modules.get("gymnasium.envs.classic_control.cartpole"), "CartPoleVectorEnv", None):
        return _from_cart_poles(envs)
    raise ValueError(f"the envs inside a {kind} cannot be copied; pass a single env or its id")


def _limited(env: gym.Env[Any, Any], steps: int | None) -> gym.Env[Any, Any]:
    return wrappers.TimeLimit(env, steps) if steps else env


def _from_cart_poles(envs: Any) -> gym.Env[Any, Any]:
    """Gymnasium's vector of CartPoles holds no single env, but has the same constants."""
    from gymnasium.envs.classic_control import CartPoleEnv

    single = CartPoleEnv()
    for name in vars(single).keys() & vars(envs).keys() - {"render_mode"}:
        if isinstance(getattr(single, name), int | float | str):
            setattr(single, name, getattr(envs, name))
    return _limited(single, envs.max_episode_steps)


def _from_worker(envs: Any) -> gym.Env[Any, Any]:
    """The first env of SB3's `SubprocVecEnv` or Gymnasium's `AsyncVectorEnv`, fetched from its process."""
    envs.set_attr(_send_env.__name__, _send_env)
    answer = (envs.env_method if hasattr(envs, "env_method") else envs.call)(_send_env.__name__)[0]
    if isinstance(answer, str):
        raise ValueError(f"the envs inside a {type(envs).__name__} cannot be copied ({answer}); pass a single env")
    return copy_env(loads(answer))


def _send_env() -> bytes | str:
    """Runs in a vector env's worker. Returns its env, pickled, or else the reason: raising would end the worker."""
    try:
        import cloudpickle.cloudpickle

        # Workers call an env's attributes, but have no command that passes the env itself to a function.
        env = sys._getframe(1).f_locals["env"]
        for layer in (*wrappers_of(env), env.unwrapped):
            vars(layer).pop(_send_env.__name__, None)
        # A class that came from the user's script would otherwise overwrite the script's own on its way back.
        cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_CLASS.clear()
        return dumps(env)
    except Exception as error:
        return str(error)
