"""A2C, PPO and DQN as SB3's models, and back. Both give the same actions, or the conversion is refused."""

import functools
import inspect
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rl_agents.approximators.activations import ACTIVATIONS
from rl_agents.sb3.attributes import at_progress
from rl_agents.sb3.weights import SB3Weights, is_transposed
from rl_agents.schedules.kinds import Schedule
from rl_agents.spaces.readers import is_image

NOT_CARRIED = ("policy_kwargs", "device", "seed", "optimize_memory_usage", "use_rms_prop", "rms_prop_eps")
PLAIN_POLICIES = ("ActorCriticPolicy", "MultiInputActorCriticPolicy", "DQNPolicy", "MultiInputPolicy")
SHARED_KWARGS = ("ortho_init", "log_std_init", "normalize_images", "net_arch", "optimizer_kwargs")


def _counterpart(cls: type) -> Any:
    """SB3's class for one of ours."""
    import stable_baselines3

    return next(
        getattr(stable_baselines3, b.__name__) for b in cls.__mro__[::-1] if b.__name__ in ("A2C", "PPO", "DQN")
    )


def _shared_settings(cls: Any) -> set[str]:
    return (inspect.signature(_counterpart(cls)).parameters.keys() & cls.declared.keys()) - set(NOT_CARRIED)


def _require_shared_spaces(observation_space: Any, action_space: Any) -> None:
    parts = list(observation_space.values()) if isinstance(observation_space, spaces.Dict) else [observation_space]
    if isinstance(observation_space, spaces.Dict) and any(map(is_image, parts)):
        raise ValueError("SB3 gives an image in a Dict to a CNN, which these agents do not have")
    for space in *parts, action_space:
        if np.any(getattr(space, "start", 0)):
            raise ValueError(f"SB3 counts from 0, so it would not act alike in {space}")


def from_sb3(cls: Any, model: Any, env: Any, settings: dict[str, Any]) -> Any:
    """An agent of class `cls` with the weights and settings of SB3's `model`."""
    if not isinstance(model, _counterpart(cls)):
        raise TypeError(f"{cls.__name__}.from_sb3 takes SB3's {_counterpart(cls).__name__}, not {type(model).__name__}")
    _require_shared_spaces(model.observation_space, model.action_space)
    given = settings.pop("policy_kwargs", None) or {}
    own = {name: _plain_setting(model, name) for name in _shared_settings(cls)}
    if env is None:
        env = model.env or (model.observation_space, model.action_space)
    env = env.venv if type(env).__name__ == "VecTransposeImage" else env  # SB3 added it
    kwargs = _policy_kwargs(model.policy, with_optimizer="optimizer_class" not in given) | given
    agent = cls("MlpPolicy", env, policy_kwargs=kwargs, **own | {"action_masks": False} | settings)
    if (_as_sb3_sees(agent.observation_space), agent.action_space) != (model.observation_space, model.action_space):
        raise ValueError(f"the env's spaces are not the model's: {model.observation_space} and {model.action_space}")
    groups = model.get_parameters()
    agent.set_parameters({"policy": groups["policy"]} if "optimizer_class" in given else groups, exact_match=False)
    agent.num_timesteps = model.num_timesteps
    if hasattr(model, "exploration_rate"):
        agent.exploration_rate = model.exploration_rate
    return agent


def _as_sb3_sees(space: Any) -> Any:
    return spaces.Box(0, 255, np.roll(space.shape, 1), np.uint8) if is_transposed(space) else space


def _plain_setting(model: Any, name: str) -> Any:
    """A setting as it was given, before SB3 wrapped it or filled it in."""
    value = getattr(model, f"_{name}" if name == "stats_window_size" else name)
    if name == "train_freq":
        return value.frequency, value.unit.value
    if name.endswith(("buffer_class", "buffer_kwargs")):
        kind = getattr(model, name.replace("kwargs", "class"))
        return None if kind.__module__ == "stable_baselines3.common.buffers" else value
    value = getattr(value, "value_schedule", value)
    return getattr(value, "val", value)


def _policy_kwargs(policy: Any, with_optimizer: bool) -> dict[str, Any]:
    import torch

    kind, extractor = type(policy), policy.features_extractor_class.__name__
    if kind.__name__ not in PLAIN_POLICIES or not kind.__module__.startswith("stable_baselines3."):
        raise ValueError(f"only SB3's own MlpPolicy and MultiInputPolicy can be converted, not {kind.__name__}")
    if extractor not in ("FlattenExtractor", "CombinedExtractor") or policy.squash_output:
        raise ValueError(f"a policy with {'squash_output' if policy.squash_output else extractor} cannot be converted")
    activation = policy.activation_fn()
    name = type(activation).__name__
    if name not in ACTIVATIONS or repr(activation) != repr(getattr(torch.nn, name)()):
        raise ValueError(f"the activation must be one of {', '.join(ACTIVATIONS)} at its defaults, not {activation}")
    if type(activation) is not getattr(torch.nn, name):
        raise ValueError(f"the activation {name} is not torch's own")
    kwargs = {key: getattr(policy, key) for key in SHARED_KWARGS if hasattr(policy, key)} | {"activation_fn": name}
    return kwargs | ({"optimizer_class": policy.optimizer_class} if with_optimizer else {"optimizer_kwargs": None})


def to_sb3(agent: Any, options: dict[str, Any], settings: dict[str, Any]) -> Any:
    """SB3's model with the agent's weights and settings. `options` are its `policy_kwargs`, with the defaults."""
    import torch

    weights, cls = SB3Weights(agent.learner), _counterpart(type(agent))
    _require_shared_spaces(agent.observation_space, agent.action_space)
    if agent.action_masks or not agent.bootstrap_truncated or not isinstance(options["features"], str):
        raise ValueError("SB3 has nothing for action_masks, features or bootstrap_truncated=False")
    if not hasattr(torch.optim, optimizer := options["optimizer_class"] or "Adam"):
        raise ValueError(f"torch has no optimiser {optimizer}")
    kwargs = {key: options[key] for key in SHARED_KWARGS if key in options}
    kwargs |= {"activation_fn": getattr(torch.nn, options["activation_fn"])}
    kwargs |= {"optimizer_class": getattr(torch.optim, optimizer), "optimizer_kwargs": dict(kwargs["optimizer_kwargs"])}
    sizes = {name: function.sizes[1:-1].tolist() for name, function in agent.learner.functions.items()}
    if "q" in sizes:
        kwargs = {key: value for key, value in kwargs.items() if key != "ortho_init"}
    kwargs["net_arch"] = sizes["q"] if "q" in sizes else {"pi": sizes["actor"], "vf": sizes["critic"]}
    own = {name: _sb3_setting(name, getattr(agent, name)) for name in _shared_settings(type(agent)) - settings.keys()}
    has_env = agent.env is not None and not isinstance(agent.env, gym.vector.VectorEnv)
    env = agent.env if has_env else _SpacesOnly(agent.observation_space, agent.action_space)
    policy = "MultiInputPolicy" if isinstance(agent.observation_space, spaces.Dict) else "MlpPolicy"
    try:
        model = cls(policy, env, policy_kwargs=kwargs, **{"device": "cpu"} | own | settings)
    except (AssertionError, NotImplementedError) as error:
        raise ValueError(f"SB3 does not take this agent: {error}") from error
    model.policy.load_state_dict({name: torch.as_tensor(array) for name, array in weights.state_dict().items()})
    model.num_timesteps, model.env = agent.num_timesteps, model.env if has_env else None
    if hasattr(model, "exploration_rate"):
        model.exploration_rate = agent.exploration_rate
    return model


def _sb3_setting(name: str, value: Any) -> Any:
    """SB3 takes a schedule as a function of the progress remaining."""
    if isinstance(value, Schedule):
        function = functools.partial(at_progress, value.fresh())
        if all(function(remaining) == function(remaining, 2**40, 2**40) for remaining in (0.0, 0.5, 1.0)):
            return function
    elif not hasattr(value, "function"):
        return value
    raise ValueError(f"SB3 has no schedule by episodes or steps, such as {value!r}: pass another {name}= to to_sb3")


class _SpacesOnly(gym.Env[Any, Any]):
    """SB3's constructors need an env to read the spaces from."""

    def __init__(self, observation_space: Any, action_space: Any) -> None:
        self.observation_space, self.action_space = observation_space, action_space
