"""The one check that lets a twin or a table stand in for an env.

1. The code is the original: neither the env nor a wrapper runs anything but what its library wrote.
2. The stand-in fits the spaces of the env and of every wrapper.
3. It replays like a copy of the env.

The first two are tested at every call. A replay that passed is not repeated until the env's signature changes. A
user's own class has no original to compare with, so its table is held to a much longer replay.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rl_envs.bandits import BanditEnv
from rl_envs.base import DynamicsEnv
from rl_envs.compiled import Array
from rl_envs.finite import NEVER, FiniteEnv
from rl_envs.mdp import FiniteMDP
from rl_envs.twins.original import change_to, code_of
from rl_envs.twins.replay import check_twin
from rl_envs.twins.tables import check_table, read_table
from rl_envs.twins.twin import BanditTwin, FiniteTwin, NoStandIn, Twin, require_discrete
from rl_envs.twins.users_dynamics import UsersTwin
from rl_envs.wrappers import RENDERERS, only_watches, time_limit, time_limits, wrappers_of


class EnvTable(NamedTuple):
    """An env's table, what turns its states into observations if they differ, and the env's time limit."""

    mdp: FiniteMDP
    observe: Callable[[Array], Any] | None
    time_limit: int | None


def twin_of(env: gym.Env[Any, Any]) -> Twin | None:
    """A stand-in for `env` and its wrappers as they are now, or None if only its own `step` will do.

    Call it again whenever the env may have changed. It leaves the env and the global generators as they were.
    """
    try:
        _check_wrappers(env)
        _check_counters(env)
        twin = _admit(env.unwrapped)
        twin.check_compilable()
    except NoStandIn:
        return None
    return twin


def table_of(env: gym.Env[Any, Any]) -> EnvTable:
    """The table of `env` and its wrappers as they are now. Raises `NoStandIn` with the cause if it has none."""
    _check_wrappers(env, also=RENDERERS)
    bare, limit = env.unwrapped, time_limit(env)
    kind, base = _twin_class(bare)
    if kind is not None and kind.has_table:
        twin: Any = _admit(bare)
        return EnvTable(twin.mdp, twin.observe, limit)
    mdp = read_table(bare)
    require_discrete(bare.observation_space, mdp.n_states)
    require_discrete(bare.action_space, mdp.n_actions)
    if kind is BanditTwin:
        _check_code(bare, base)
        if change_to(bare, code_of(type(bare), type(bare), "mdp")) is None and twin_of(bare) is not None:
            return EnvTable(mdp, None, limit)  # the library wrote both the table and the dynamics
    limits = limit, check_table(bare, mdp)
    return EnvTable(mdp, None, min((steps for steps in limits if steps is not None), default=None))


def _twin_class(env: Any) -> tuple[type[Twin] | None, type]:
    """The kind of twin that `env` could have, and the class whose code that twin follows."""
    if isinstance(env, FiniteEnv):
        return FiniteTwin, FiniteEnv
    if isinstance(env, DynamicsEnv):
        return BanditTwin if isinstance(env, BanditEnv) else UsersTwin, DynamicsEnv
    for cls in type(env).__mro__:  # the modules of the twins import Gymnasium's envs, which takes time
        if cls.__module__.startswith("gymnasium.envs.toy_text."):
            from rl_envs.twins.toy_text import TWINS

            return TWINS.get(cls), cls
        if cls is type(env) and cls.__module__.startswith("gymnasium.envs.classic_control."):
            from rl_envs.twins.classic_control import PHYSICS, PhysicsTwin

            return PhysicsTwin if cls in PHYSICS else None, cls
    return None, type(env)


def _admit(env: Any) -> Twin:
    kind, base = _twin_class(env)
    if kind is None:
        raise NoStandIn(f"{type(env).__name__} has no twin")
    code = _check_code(env, base, *kind.also_follows)
    twin = kind(env)  # which checks the spaces
    if kind.needs_replay and (signature := twin.signature()) not in code.replayed and check_twin(twin):
        code.replayed.add(signature)
    return twin


def _check_code(item: Any, base: type, *more: str) -> Any:
    code = code_of(type(item), base, *more)
    if change := change_to(item, code):
        raise NoStandIn(f"{change}, so the env's table may not describe it")
    return code


def _check_wrappers(env: Any, also: tuple[type, ...] = ()) -> None:
    bare = env.unwrapped
    for wrapper in wrappers_of(env):
        if not (only_watches(wrapper) or type(wrapper) in also):
            raise NoStandIn(may_change(wrapper))
        _check_code(wrapper, type(wrapper))
        for name, own in ("observation_space", wrapper._observation_space), ("action_space", wrapper._action_space):
            if own is not None and own != getattr(bare, name):
                kind = type(wrapper).__name__
                raise NoStandIn(f"the {name} of {kind} is {own}, but the env inside has {getattr(bare, name)}")


def may_change(wrapper: object) -> str:
    """Why an env has no table under `wrapper`."""
    return (
        f"the wrapper {type(wrapper).__name__} may change rewards, dynamics or observations, so the env's table may "
        "not describe it; pass env.unwrapped to plan for the env inside"
    )


def _check_counters(env: Any) -> None:
    """The fused loop counts an episode's steps once, in whole numbers, for all the wrappers."""
    limits = time_limits(env)
    elapsed = {limit._elapsed_steps for limit in limits}
    counts = [limit._max_episode_steps for limit in limits] + [steps for steps in elapsed if steps is not None]
    if len(elapsed) > 1 or not all(isinstance(count, int | np.integer) and 0 <= count <= NEVER for count in counts):
        raise NoStandIn("its time limits do not count the same whole steps")
    if elapsed - {None} and not all(vars(wrapper).get("_has_reset", True) for wrapper in wrappers_of(env)):
        raise NoStandIn("only some of its wrappers have been reset")
