"""The one check that lets a twin or a table stand in for an env.

1. The code is the original: neither the env nor a wrapper runs anything but what its library wrote.
2. The stand-in fits the spaces of the env and of every wrapper.
3. It replays like a copy of the env. So it does inside the twins of the wrappers, if any of those changes anything.

The first two are tested at every call. A replay that passed is not repeated until the env's signature changes. A
user's own class has no original to compare with, so its table is held to a much longer replay.
"""

import functools
from collections.abc import Callable, Container, Hashable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rl_envs.bandits import BanditEnv
from rl_envs.base import DynamicsEnv
from rl_envs.compiled import Array
from rl_envs.finite import NEVER, FiniteEnv
from rl_envs.mdp import FiniteMDP
from rl_envs.twins.original import Code, change_to, code_of
from rl_envs.twins.replay import check_twin, check_vec_twins
from rl_envs.twins.tables import check_table, read_table
from rl_envs.twins.twin import BanditTwin, FiniteTwin, NoStandIn, Twin, require_discrete
from rl_envs.twins.users_dynamics import UsersTwin
from rl_envs.twins.wrapped import WRAPPER_TWINS
from rl_envs.twins.wrapped.rewards import RecorderTwin
from rl_envs.twins.wrapped.vec_env import DummyVecEnvTwin, VecFrameStackTwin, VecNormalizeTwin
from rl_envs.wrappers import (
    RENDERERS,
    TimeLimit,
    only_watches,
    records_episodes,
    sb3_class,
    time_limit,
    vec_layers,
    wrappers_of,
)

MAY_CHANGE = (
    "the wrapper {} may change rewards, dynamics or observations, so the env's table may not describe it; pass "
    "env.unwrapped to plan for the env inside"
)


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
        return require_twin(env)
    except NoStandIn:
        return None


def require_twin(env: gym.Env[Any, Any], in_vec_env: bool = False) -> Twin:
    """`twin_of`, which raises `NoStandIn` with the cause in place of giving None."""
    wrappers = wrappers_of(env)
    codes = _check_wrappers(wrappers, WRAPPER_TWINS, "the wrapper {} has no compiled twin")
    _check_counters(wrappers)
    bare = _admit(env.unwrapped)
    bare.check_compilable()
    misses_endings = any(time_limit(each) != time_limit(env) for each in wrappers[1:] if records_episodes(each))
    if not (codes or in_vec_env or misses_endings):  # any recorder sees what the agent does, and needs no twin
        return bare
    twin = _wrap(bare, wrappers)
    if codes:
        _replay_once(codes, twin, lambda: check_twin(twin, env, lambda copy: _like(bare, copy)))
    return twin


def require_vec_twins(envs: Any, originals: bool) -> list[Twin]:
    """A twin for each env inside the wrappers of an SB3 `VecEnv`, or else `NoStandIn` with the cause.

    :param originals: whether a `VecNormalize` is to give the steps from before it normalises them.
    """
    layers = vec_layers(envs)
    *kinds, innermost = map(type, layers)
    if innermost is not sb3_class("DummyVecEnv"):
        raise NoStandIn(f"the vector env {innermost.__name__} has no compiled twin; SB3's DummyVecEnv has")
    for kind in kinds:
        if kind not in (sb3_class("VecNormalize"), sb3_class("VecFrameStack")):
            raise NoStandIn(f"the vector wrapper {kind.__name__} has no compiled twin")
    if kinds.count(sb3_class("VecNormalize")) > 1:
        raise NoStandIn("there is a second VecNormalize")
    codes = [_check_code(layer, type(layer), "step_async", "step_wait") for layer in layers]
    inside = [require_twin(env, in_vec_env=True) for env in layers[-1].envs]
    twins = _wrap_vec(inside, layers, originals)

    def make(copy: Any) -> list[Twin]:
        alike = [_like(twin.layers()[-1], env) for twin, env in zip(inside, copy.unwrapped.envs, strict=False)]
        return _wrap_vec(alike, vec_layers(copy), False)

    _replay_once(codes, twins[0], lambda: check_vec_twins(twins[0], layers, make), len(twins))
    return twins


def table_of(env: gym.Env[Any, Any]) -> EnvTable:
    """The table of `env` and its wrappers as they are now. Raises `NoStandIn` with the cause if it has none."""
    _check_wrappers(wrappers_of(env), RENDERERS, MAY_CHANGE)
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
    kind: Any = type(env)
    return _gymnasiums_twin_class(kind)


@functools.lru_cache(maxsize=256)
def _gymnasiums_twin_class(kind: Any) -> tuple[type[Twin] | None, type]:
    for cls in kind.__mro__:  # the modules of the twins import Gymnasium's envs, which takes time
        if cls.__module__.startswith("gymnasium.envs.toy_text."):
            from rl_envs.twins.toy_text import TWINS

            return TWINS.get(cls), cls
        if cls is kind and cls.__module__.startswith("gymnasium.envs.classic_control."):
            from rl_envs.twins.classic_control import PHYSICS, PhysicsTwin

            return PhysicsTwin if cls in PHYSICS else None, cls
    return None, kind


def _admit(env: Any) -> Twin:
    kind, base = _twin_class(env)
    if kind is None:
        raise NoStandIn(f"{type(env).__name__} has no compiled twin, and is not tabulated or a Dynamics")
    code = _check_code(env, base, *kind.also_follows)
    twin = kind(env)  # which checks the spaces
    if kind.needs_replay:
        _replay_once([code], twin, lambda: check_twin(twin, env, lambda copy: _like(twin, copy)))
    return twin


def _replay_once(codes: list[Code], twin: Twin, replay: Callable[[], bool], *more: Hashable) -> None:
    if (signature := (twin.signature(), *codes[1:], *more)) not in codes[0].replayed and replay():
        codes[0].replayed.add(signature)


def _like(bare: Twin, env: Any) -> Twin:
    """An unchecked twin of `env` and its wrappers, with one of the same kind as `bare` innermost."""
    return _wrap(type(bare)(env.unwrapped), wrappers_of(env))


def _wrap(twin: Twin, wrappers: list[Any]) -> Twin:
    for wrapper in reversed(wrappers):
        if kind := RecorderTwin if records_episodes(wrapper) else WRAPPER_TWINS.get(type(wrapper)):
            twin = _around(twin, kind, wrapper)
    return twin


def _wrap_vec(twins: list[Twin], layers: list[Any], originals: bool) -> list[Twin]:
    twins = [_around(twin, DummyVecEnvTwin, layers[-1]) for twin in twins]
    for wrapper in reversed(layers[:-1]):
        if type(wrapper) is sb3_class("VecNormalize"):
            members: list[Any] = []
            twins = [_around(twin, VecNormalizeTwin, wrapper, members, originals) for twin in twins]
        else:
            twins = [_around(twin, VecFrameStackTwin, wrapper, i) for i, twin in enumerate(twins)]
    return twins


def _around(twin: Twin, kind: Callable[..., Twin], wrapper: Any, *more: Any) -> Twin:
    try:
        return kind(twin, wrapper, *more)
    except NoStandIn:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise NoStandIn(f"the wrapper {type(wrapper).__name__} is not as its twin expects: {error!r}") from error


def _check_code(item: Any, base: type, *more: str) -> Code:
    code = code_of(type(item), base, *more)
    if change := change_to(item, code):
        raise NoStandIn(f"{change}, so the env's table or twin may not describe it")
    return code


def _check_wrappers(wrappers: list[Any], also: Container[type], refusal: str) -> list[Code]:
    """Each must only watch, or be among `also`. Returns the code of the latter."""
    codes = []
    for wrapper in wrappers:
        kind, watches = type(wrapper), only_watches(wrapper)
        if not (watches or kind in also):
            raise NoStandIn(refusal.format(kind.__name__))
        code = _check_code(wrapper, kind)
        codes += [] if watches else [code]
        if wrapper._observation_space is wrapper._action_space is None:
            continue
        for name, own in ("observation_space", wrapper._observation_space), ("action_space", wrapper._action_space):
            if own is None or (kind in WRAPPER_TWINS and WRAPPER_TWINS[kind].changes == name):
                continue
            if own != (inside := getattr(wrapper.env, name)):
                raise NoStandIn(f"the {name} of {kind.__name__} is {own}, but the env inside has {inside}")
    return codes


def may_change(wrapper: object) -> str:
    """Why an env has no table under `wrapper`."""
    return MAY_CHANGE.format(type(wrapper).__name__)


def _check_counters(wrappers: list[Any]) -> None:
    """The fused loop counts an episode's steps once, in whole numbers, for all the wrappers."""
    elapsed, counts, all_reset = set(), list[Any](), True
    for wrapper in wrappers:
        all_reset = all_reset and vars(wrapper).get("_has_reset", True)
        if isinstance(wrapper, TimeLimit):
            elapsed.add(steps := wrapper._elapsed_steps)
            counts += wrapper._max_episode_steps, 0 if steps is None else steps
    for count in counts:
        if len(elapsed) > 1 or not (isinstance(count, (int, np.integer)) and 0 <= count <= NEVER):
            raise NoStandIn("its time limits do not count the same whole steps")
    if not all_reset and elapsed - {None}:
        raise NoStandIn("only some of its wrappers have been reset")
