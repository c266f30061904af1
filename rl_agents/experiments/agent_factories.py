"""The agents of an experiment: their names, and a way to make each for any env and seed."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym

from rl_agents.agents import bandits, deep, policy
from rl_agents.agents.base import Agent
from rl_agents.spaces.observations import Observations

MOST_ROWS_FOR_A_BOX = 10**6  # past this, as in an image, neighbouring values had better share what is learned


def merged(*layers: dict[str, Any]) -> dict[str, Any]:
    """Settings laid over one another. Dicts are merged, and the name "a.b" is the entry "b" of the dict "a"."""
    result: dict[str, Any] = {}
    for name, value in (item for layer in layers for item in layer.items()):
        if isinstance(name, str) and "." in name:
            name, inner = name.split(".", 1)
            value = merged({inner: value})
        both = isinstance(value, dict) and isinstance(result.get(name), dict)
        result[name] = merged(result[name], value) if both else value
    return result


def is_ours(agent: Any) -> bool:
    """Whether `agent`, a class or a model, is built on this package's `Agent`."""
    return issubclass(agent if isinstance(agent, type) else type(agent), Agent)


def suits_a_table(space: gym.Space[Any]) -> bool:
    """Whether the space is discrete, is a small Box of integers, or has text, which only a table takes."""
    observations = Observations(space, for_table=True)
    has_box = any(isinstance(leaf, gym.spaces.Box) for _, leaf in observations.leaves)
    return observations.has_text or 0 < observations.size <= (MOST_ROWS_FOR_A_BOX if has_box else math.inf)


def _passes_on_to_sb3(agent: Any) -> bool:
    """Whether it is a subclass of an SB3 algorithm whose `__init__(*args, **kwargs)` hides the policy."""
    is_sb3 = any(base.__module__.startswith("stable_baselines3.") for base in getattr(agent, "__mro__", ()))
    return is_sb3 and any(p.kind is p.VAR_POSITIONAL for p in inspect.signature(agent).parameters.values())


class AgentFactory:
    """Like `functools.partial(agent, policy, **settings)`. With no `policy`, it chooses one that suits the env."""

    def __init__(self, agent: Any, policy: str | None = None, **settings: Any) -> None:
        self.agent, self.policy, self.settings = agent, policy, settings
        parameter = inspect.signature(agent).parameters.get("policy")
        required = parameter is not None and parameter.default is parameter.empty
        self.takes_policy = policy is not None or required or _passes_on_to_sb3(agent)

    def __call__(self, env: Any, seed: int | None = None, **changes: Any) -> Any:
        settings = merged(self.settings, changes)
        if "seed" in settings:
            raise ValueError("the seed is not an agent setting here: each run is given its own")
        if self.takes_policy:
            settings["policy"] = self.policy_for(env, changes)
        return self.agent(env=env, seed=seed, **settings)

    def takes(self, name: str) -> bool:
        """Whether the agent has this setting, or accepts any."""
        parameters = inspect.signature(self.agent).parameters
        return name in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())

    def policy_for(self, env: Any, changes: dict[str, Any] | None = None) -> str:
        """The policy that was given, or else the one that suits the agent, its settings and the env."""
        settings = merged(self.settings, changes or {})
        if chosen := settings.get("policy") or self.policy:
            return chosen
        space, given = env.observation_space, settings.get("policy_kwargs") or {}
        if not is_ours(self.agent) or issubclass(self.agent, deep.A2C | deep.PPO | deep.DQN) or "net_arch" in given:
            return "MultiInputPolicy" if isinstance(space, gym.spaces.Dict) else "MlpPolicy"
        if "features" in given or issubclass(self.agent, bandits.LinUCB):
            return "LinearPolicy"
        if "bins" in given or suits_a_table(space):
            return "TabularPolicy"
        return "MlpPolicy" if issubclass(self.agent, policy.PolicyGradientAgent) else "LinearPolicy"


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


def is_class_with_settings(make: Any) -> bool:
    """Whether `make` only passes settings to an agent's class, which is made and trained as `Agent` is."""
    while isinstance(make, functools.partial | AgentFactory):
        make = make.agent if isinstance(make, AgentFactory) else make.func
    return all(getattr(make, name, None) is getattr(Agent, name) for name in ("__init__", "learn", "learning"))
