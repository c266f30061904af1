"""The envs of an experiment: their names, and a private one for each run."""

import functools
import inspect
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from rl_agents.experiments.streams import private_streams, seed_for
from rl_envs.copying import copy_env, reseed
from rl_envs.tabulation import TabulatedEnv
from rl_envs.twins import twin_of


@dataclass(frozen=True)
class EnvFactory:
    """A way to make an env. If it `varies`, `maker` takes the run's seed and each run has a problem of its own."""

    maker: Callable[..., Any]
    varies: bool = False

    def make(self, seed: int) -> gym.Env[Any, Any]:
        """A new env for the run with this seed. Every generator that it keeps is seeded for that run."""
        with private_streams(seed_for("making the env", seed)):
            env = _single(self.maker(seed=seed) if self.varies else self.maker())
        reseed(env, seed)
        return env


class SameEnv(EnvFactory):
    """Gives every run the one env that `maker` returns, as it is."""

    def make(self, seed: int) -> Any:
        return self.maker()


def _single(env: Any) -> gym.Env[Any, Any]:
    if not isinstance(env, gym.Env):
        hint = "; an agent's own function may build a vector env" if hasattr(env, "num_envs") else ""
        raise TypeError(f"env must be an id, a single env or a function that makes one, not {type(env).__name__}{hint}")
    return env


def env_factory_of(env: Any) -> EnvFactory:
    """The factory for an id, an env, or a function that makes one."""
    if isinstance(env, str):  # the spec, unlike the id, means something in a process that has not registered it
        spec: Any = gym.registry.get(env) or gym.make(env).spec
        return EnvFactory(functools.partial(gym.make, spec))
    if callable(env):
        seed = inspect.signature(env).parameters.get("seed")
        return EnvFactory(env, varies=seed is not None and seed.default is seed.empty)
    return EnvFactory(functools.partial(copy_env, copy_env(_single(env))))


def env_factories_of(envs: Any) -> dict[str, EnvFactory]:
    """One env, a list of them or a dict by name, as factories by name."""
    if isinstance(envs, Mapping):
        factories = {str(name): env_factory_of(env) for name, env in envs.items()}
    else:
        factories, seen = {}, Counter[str]()
        for env in envs if isinstance(envs, list | tuple) else [envs]:
            factory = env_factory_of(env)
            name = env if isinstance(env, str) else _name_of(factory.make(0))
            seen[name] += 1
            factories[name if seen[name] == 1 else f"{name} ({seen[name]})"] = factory
    if not factories:
        raise ValueError("give at least one env")
    return factories


def _name_of(env: gym.Env[Any, Any]) -> str:
    bare = env.unwrapped
    return getattr(bare.spec, "id", bare.name if isinstance(bare, TabulatedEnv) else type(bare).__name__)


def is_restored_by_a_seed(env: Any) -> bool:
    """Whether a reset with a seed leaves nothing of earlier runs. Only an env's twin can tell."""
    return isinstance(env, gym.Env) and (twin := twin_of(env)) is not None and twin.restored_by_a_seed
