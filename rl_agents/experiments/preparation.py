"""Checking an agent against an env before any run starts, and noting its settings."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym

from rl_agents.experiments.agent_factories import AgentFactory, is_ours
from rl_agents.experiments.runs import Course, Job
from rl_agents.experiments.streams import private_streams
from rl_agents.experiments.training import OutsideTrainer, Trainer, learns_in_pieces
from rl_envs.wrappers import only_watches, wrappers_of

SEEDS_TRIED = 5
NOT_ABOUT_LEARNING = {"env", "seed", "verbose", "tensorboard_log", "device", "stats_window_size", "fuse"}


def makers_of(agents: Any) -> dict[str, Callable[..., Any]]:
    """Callables by name, from a dict or a list. An agent's bare class gets the policy that suits each env."""
    if not isinstance(agents, Mapping):
        listed = agents if isinstance(agents, list | tuple) else [agents]
        agents = {getattr(getattr(agent, "func", agent), "__name__", str(agent)): agent for agent in listed}
        if len(agents) < len(listed):
            raise ValueError("two agents have the same name; pass a dict that gives each its own")
    if not agents:
        raise ValueError("give at least one agent")
    return {str(name): maker_of(agent, f"the agent {name!r}") for name, agent in agents.items()}


def maker_of(agent: Any, called: str) -> Callable[..., Any]:
    """A callable that takes `env=` and `seed=`."""
    if not callable(agent):
        raise TypeError(
            f"{called} must be a class, or a callable that takes env= and seed= such as "
            f'functools.partial(QLearning, "TabularPolicy"), not a {type(agent).__name__}'
        )
    return AgentFactory(agent) if isinstance(agent, type) else agent


def enter(name: str, make: Callable[..., Any], course: Course, seeds: Sequence[int]) -> tuple[Job, dict[str, Any]]:
    """The job for this agent, and its settings. Settings that it refuses whatever the seed are an error here."""
    errors: list[Exception] = []
    for seed in seeds[:SEEDS_TRIED]:
        env = course.envs.make(seed)
        wrappers = wrappers_of(env)
        try:
            with private_streams(seed, env):
                model = make(env=env, seed=seed)
        except Exception as error:
            errors.append(error)
            continue
        _check(name, model, env, wrappers)
        return Job(make, Trainer if learns_in_pieces(model) else OutsideTrainer, course), settings_of(model)
    if all(isinstance(error, TypeError | ValueError | AssertionError) for error in errors):
        raise (TypeError if isinstance(errors[0], TypeError) else ValueError)(f"{name}: {errors[0]}") from errors[0]
    return Job(make, OutsideTrainer, course), {}


def _check(name: str, model: Any, env: gym.Env[Any, Any], given: list[Any]) -> None:
    if not (hasattr(model, "learn") and hasattr(model, "predict")):
        raise TypeError(f"{name} made a {type(model).__name__}, which lacks `learn` or `predict`")
    own = getattr(model, "env", None)
    own = getattr(own, "envs", [own])[0]
    added = wrappers_of(own) if getattr(own, "unwrapped", None) is env.unwrapped else []
    changes = [type(wrapper).__name__ for wrapper in added if wrapper not in given and not only_watches(wrapper)]
    shapes = (getattr(model, "observation_space", env.observation_space).shape, env.observation_space.shape)
    if changes or shapes[0] != shapes[1] and len(shapes[1] or ()) != 3:  # SB3 transposes images, in `predict` too
        raise ValueError(
            f"{name} learns on a changed env ({', '.join(changes) or model.observation_space}), so it cannot be scored "
            "on the one given. Put wrappers around the experiment's env instead"
        )


def settings_of(model: Any) -> dict[str, Any]:
    """The model's class and settings. For other libraries these are the attributes named like its parameters."""
    kind = type(model)
    if is_ours(model):
        settings = {"policy": model.policy} | model.settings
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
