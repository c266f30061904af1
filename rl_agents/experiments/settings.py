"""An agent's and an env's settings as plain data, for reports."""

import inspect
from typing import Any

import gymnasium as gym

from rl_agents.experiments.agent_factories import is_ours
from rl_envs.wrappers import only_watches, wrappers_of

NOT_ABOUT_LEARNING = {"env", "seed", "verbose", "tensorboard_log", "device", "stats_window_size", "fuse"}


def settings_of(model: Any) -> dict[str, Any]:
    """The model's class and settings. For other libraries these are the attributes named like its parameters."""
    kind = type(model)
    if is_ours(model):
        settings = {"policy": str(model.policy)} | model.settings
    else:
        settings = {name: getattr(model, name) for name in inspect.signature(kind).parameters if hasattr(model, name)}
        settings |= {"policy": model.policy_class.__name__} if hasattr(model, "policy_class") else {}
    plain = {name: _plain(value) for name, value in settings.items() if name not in NOT_ABOUT_LEARNING}
    return {"class": f"{kind.__module__.partition('.')[0]}.{kind.__name__}"} | plain


def _plain(value: Any) -> Any:
    """A value that JSON can hold, with no memory addresses in it."""
    if value is None or isinstance(value, bool | int | str) or isinstance(value, float) and abs(value) < float("inf"):
        return value
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple) and len(value) <= 32:
        return [_plain(item) for item in value]
    text = getattr(value, "__name__", None) or (str(value) if hasattr(value, "__fspath__") else repr(value))
    return type(value).__name__ if " at 0x" in text else text if len(text) <= 200 else f"{text[:200]}..."


def env_settings_of(env: gym.Env[Any, Any]) -> dict[str, Any]:
    """What the env was made with, and the wrappers that change it."""
    spec = env.unwrapped.spec
    wrappers = [type(wrapper).__name__ for wrapper in wrappers_of(env) if not only_watches(wrapper)]
    made = {"class": type(env.unwrapped).__name__} if spec is None else {"id": spec.id} | spec.kwargs
    return _plain(made | ({"wrappers": wrappers} if wrappers else {}))
