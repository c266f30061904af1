"""Noticing that someone else has stepped or reset the envs, after which the agent's episodes are no longer theirs."""

import functools
import hashlib
import itertools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.wrappers import OrderEnforcing

from rl_envs.base import ClassicEnv
from rl_envs.compiled import Part
from rl_envs.wrappers import TimeLimit, is_monitor, wrappers_of

MOVES = ("reset", "step", "step_wait")
DEPTH, WIDTH, MAX_BYTES = 4, 64, 2**20  # of an env's attributes that are looked at


def _layers(singles: list[Any]) -> list[Any]:
    return [layer for single in singles for layer in (*wrappers_of(single), single.unwrapped)]


def _counters(layer: Any) -> tuple[str, ...]:
    """The attributes in which an env or a wrapper is known to count its steps and resets."""
    if is_monitor(layer):
        return "total_steps", "needs_reset"
    if isinstance(layer, ClassicEnv):
        return tuple(name for name in ("episodes", "total_steps") if hasattr(layer, name))
    return ("_elapsed_steps",) if isinstance(layer, TimeLimit) else ("_has_reset",) * isinstance(layer, OrderEnforcing)


def _contents(value: Any, depth: int) -> Iterator[bytes]:
    """The numbers and text in `value`, in a form that a copy of it shares."""
    if isinstance(value, int | float | str | np.generic):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray):
        yield b"" if value.dtype.hasobject or value.nbytes > MAX_BYTES else value.tobytes()
    elif depth and not callable(value) and type(value).__reduce__ is object.__reduce__:
        value = value.__getstate__() if isinstance(value, Part) else getattr(value, "__dict__", value)
        if isinstance(value, dict):
            value = [item for key, item in value.items() if not str(key).startswith("_np_random")]
        if isinstance(value, list | tuple):
            for item in itertools.islice(value, WIDTH if depth < DEPTH else None):
                yield from _contents(item, depth - 1)


class _Tripwire:
    """Stands in for a method of one object, and notes each call. A copy of the object gets the plain method."""

    def __init__(self, owner: Any, name: str, calls: list[str]) -> None:
        self.owner, self.name, self.calls, self.own = owner, name, calls, vars(owner).get(name)
        self.__wrapped__ = getattr(owner, name)
        vars(owner)[name] = self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.calls.append(self.name)
        return self.__wrapped__(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (self.own,) if self.own else (getattr(type(self.owner), self.name), self.owner)

    def remove(self) -> None:
        if vars(self.owner).get(self.name) is self:
            del vars(self.owner)[self.name]
            vars(self.owner).update({self.name: self.own} if self.own else {})


class MovementDetector:
    """Our envs and some wrappers count their moves, and Gymnasium's envs draw a number at each reset.

    Any other env is watched for calls while a callback runs, since a callback may edit it without moving it. Between
    calls of `learn` its attributes are compared, since all that a false alarm costs there is one new episode.
    A known env's `__dict__` is left alone: once it has been asked for, Python reads the env's attributes more slowly.
    """

    def __init__(self, inner: Any, singles: list[Any]) -> None:
        """`inner` is the unwrapped env or vector env, and `singles` are the single envs that can be reached."""
        self._layers = _layers(singles)
        self._counters = [(layer, name) for layer in self._layers for name in _counters(layer)]
        foreign = [env.unwrapped for env in singles if not isinstance(env.unwrapped, ClassicEnv)]
        self._drawing = [env for env in foreign if type(env).reset.__module__.startswith("gymnasium.envs.")]
        self._unknown = [env for env in foreign if env not in self._drawing] if singles else [inner]
        known = [env.unwrapped for env in singles if env.unwrapped not in self._unknown]
        self._stateful = [(env, "s" if env in self._drawing and hasattr(env, "P") else "state") for env in known]
        self._states: list[bytes] = []
        self._tripwires: list[_Tripwire] = []
        self._inner, self._reset_infos = inner, None if singles else getattr(inner, "reset_infos", None)
        self.calls: list[str] = []
        """The calls that the envs have had since `watch`."""

    def has_same_layers(self, singles: list[Any]) -> bool:
        layers = _layers(singles)
        return len(layers) == len(self._layers) and all(map(operator.is_, layers, self._layers))

    def position(self) -> list[Any]:
        """Numbers that change when a known env moves."""
        draws = [env.np_random.bit_generator.state["state"] for env in self._drawing]
        return [*itertools.starmap(getattr, self._counters), *draws]

    def was_edited(self) -> bool:
        """Whether the state of a known env has been assigned to since the last call."""
        before = self._states
        self._states = [np.asarray(getattr(env, name, None)).tobytes() for env, name in self._stateful]
        return before != self._states

    def full_position(self) -> list[Any]:
        """The same in a form that a file can hold, and a digest of each other env's attributes."""
        digests = [hashlib.sha1(b",".join(_contents(env, DEPTH))).hexdigest() for env in self._unknown]
        replaced = self._reset_infos is not None and self._inner.reset_infos is not self._reset_infos
        position = [str(each) if isinstance(each, dict) else each for each in self.position()]
        return [*position, *digests, *[replaced] * replaced]

    def mark(self) -> list[Any]:
        """The full position after our own moves. `SubprocVecEnv` shows a move only by replacing its `reset_infos`."""
        if self._reset_infos is not None:
            self._reset_infos = self._inner.reset_infos
        return self.full_position()

    def watch(self) -> None:
        self.calls = []
        self.was_edited()
        self._tripwires = [
            _Tripwire(env, name, self.calls) for env in self._unknown for name in MOVES if hasattr(env, name)
        ]

    def stop_watching(self) -> None:
        while self._tripwires:
            self._tripwires.pop().remove()
