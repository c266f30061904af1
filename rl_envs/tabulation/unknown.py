"""A value that has been left out, and that objects as soon as it could make a difference.

If the whole search runs with `Unknown` in the place of an attribute, then no value of that attribute changes any
outcome. That is the proof that a counter, a total or a log is not part of the state.
"""

import builtins
import enum
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from rl_envs.tabulation.branching import BRANCHER
from rl_envs.tabulation.bytecode import EDITORS, REMOVERS, calls_with_empty_container, printing_lines
from rl_envs.tabulation.patches import PATCHES
from rl_envs.tabulation.signals import CALLERS, Refusal, Restart, env_frame

ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift")
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
READERS = {"copy", "count", "sum", "mean", "max", "min", "item", "astype", "tolist", "flatten"}
PURE_NUMPY = {"mean", "sum", "std", "max", "min", "round", "clip", "copy", "append", "count_nonzero"}
CONTAINERS = (list, dict, set, deque, np.ndarray)
PLAIN_NUMBERS = frozenset({int, float})
HOLD_NOTHING = PLAIN_NUMBERS | {str, np.int64, np.float64}


class Switch:
    __slots__ = ("on",)

    def __init__(self) -> None:
        self.on = False


COMPARING = Switch()
"""On while the search compares variables. A stand-in then simply equals nothing else."""


class StandIn:
    """Something that the env is given in the place of a value."""

    __slots__ = ()

    def through(self, builtin: Any) -> Any:
        """The result of one of Python's functions that would insist on a real value."""
        return builtin(self)

    def _reroute(self, *names: str) -> None:
        """If the running code calls one of these built-in functions, make those calls go to `through`."""
        frame = sys._getframe(2)
        new = [name for name in names if name in frame.f_code.co_names and name not in frame.f_globals]
        if new and frame is env_frame():
            for name in new:
                PATCHES.set(frame.f_globals, name, Builtin(getattr(builtins, name)))
            raise Restart

    def _is_only_printed(self) -> bool:
        frame = env_frame()
        return frame is not None and frame.f_lineno in printing_lines(frame.f_code)


CAN_BE_LEFT_OUT = (int, float, str, np.number, tuple, *CONTAINERS, StandIn)


class Builtin:
    """Takes the place of `float`, `len` and the like in the env's module, and lets stand-ins through."""

    def __init__(self, builtin: Any) -> None:
        self.builtin = builtin

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if len(arguments) == 1 and not options and issubclass(type(arguments[0]), StandIn):
            result = arguments[0].through(self.builtin)
        else:
            result = self.builtin(*arguments, **options)
        if self.builtin is type and result.__module__ == "builtins":  # so that `type(x) is int` still holds
            return sys._getframe(1).f_globals.get(result.__name__, result)
        return result

    def __getattr__(self, name: str) -> Any:
        return np.dtype(self.builtin) if name == "dtype" else getattr(self.builtin, name)

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, self.builtin)

    def __or__(self, other: Any) -> Any:
        return self, other

    __ror__ = __or__


class Holds(enum.Flag):
    """What an unknown value may be or hold, where that is more than a number or text."""

    NOTHING_MORE = 0
    CONTAINERS = enum.auto()
    SHARED = enum.auto()  # a container that the state may hold too, so that an edit of it cannot be dropped
    OBJECTS = enum.auto()  # None, a boolean or anything else that the env could test with `is`, which has no hook


class Source:
    """What an unknown value was computed from."""

    holds = Holds.NOTHING_MORE

    def keep(self) -> None:
        """Put more of it into the state."""
        raise NotImplementedError

    def may_be_false(self, unknown: "Unknown", frame: FrameType) -> bool:
        """Whether `frame`, which is testing `unknown`, can be told that it is false with no trial of the other way."""
        return False

    def learn(self, holds: Holds) -> None:
        if holds not in self.holds:
            self.holds |= holds
            raise Restart


class Unseen(Source):
    """The source of a value that no table can hold, such as the time of day."""

    def __init__(self, cause: str) -> None:
        self.cause = cause

    def keep(self) -> None:
        raise Refusal(self.cause)


def parts_of(value: Any) -> Iterator[Any]:
    """`value`, and all that is in it if it is a container."""
    found, seen = [value], set()
    for each in found:
        yield each
        if issubclass(kind := type(each), (tuple, *CONTAINERS)) and id(each) not in seen:
            seen.add(id(each))
            if issubclass(kind, np.ndarray):
                found += [*[each.base] * (each.base is not None), *(each.flat if each.dtype.hasobject else ())]
            else:
                found += each.values() if issubclass(kind, dict) else each


def held_by(*values: Any) -> Holds:
    holds = Holds.NOTHING_MORE
    for part in (part for value in values if type(value) not in (int, float) for part in parts_of(value)):
        if (kind := type(part)) is Unknown:
            for source in part.sources:
                holds |= source.holds
        elif issubclass(kind, (tuple, *CONTAINERS)):
            holds |= Holds.CONTAINERS
        elif issubclass(kind, bool | enum.Enum) or not issubclass(kind, CAN_BE_LEFT_OUT):
            holds |= Holds.OBJECTS
    return holds


class Unknown(StandIn):
    """Any value at all. What is computed from it is unknown too, and what is stored in it is dropped.

    :param sources: the attributes that it was computed from.
    :param whole: whether it is an attribute's own value, and not a part of one.
    """

    __slots__ = ("sources", "sums")
    booleans_are_tested = False
    """Whether the env's code has `is True` or `is False`, so that a comparison must give a real boolean."""

    def __init__(self, sources: frozenset[Any], whole: bool = False) -> None:
        self.sources = sources
        self.sums: dict[float, Unknown] | None = {} if whole else None
        """If it is whole, what `+=` has given for each number. The calls from one state mostly repeat these."""

    def need(self, *_: Any, **__: Any) -> NoReturn:
        """Put the sources back into the state, and search again."""
        for source in self.sources:
            source.keep()
        raise Restart

    def _derive(self, *others: Any, **options: Any) -> "Unknown":
        if options.get("out") is not None:
            self.need()
        sources = self.sources
        for other in others:
            if type(other) is Unknown:
                sources = sources | other.sources
            elif issubclass(type(other), list | np.ndarray) and not COMPARING.on:  # as in `log + [entry]`
                for source in self.sources:
                    source.learn(held_by(other) | Holds.SHARED)
        return Unknown(sources)

    def _may_fail(self, *others: Any) -> "Unknown":
        """For an operation that raises on some values, which matters if the env catches that."""
        frame: Any = sys._getframe(1)
        while frame is not None and frame.f_globals.get("__name__") not in CALLERS:
            if frame.f_code.co_exceptiontable and not frame.f_globals.get("__name__", "").startswith("rl_envs."):
                self.need()
            frame = frame.f_back
        return self._derive(*others)

    def _item(self, *keys: Any) -> "Unknown":
        return self.need() if Holds.OBJECTS in held_by(self) else self._may_fail(*keys)

    def _get(self, key: Any, default: Any = None) -> "Unknown":
        return self.need() if Holds.OBJECTS in held_by(self, default) else self._derive(key, default)

    def _compare(self, *others: Any) -> Any:
        if COMPARING.on or not Unknown.booleans_are_tested:
            return self._derive(*others)
        return self.need() if Holds.CONTAINERS in held_by(self, *others) else bool(self._derive(*others))

    def _store(self, *values: Any, **named: Any) -> None:
        if self.sums is None and Holds.SHARED in held_by(self):
            self.need()
        if not named and HOLD_NOTHING.issuperset(map(type, values)):
            return
        holds, frame = held_by(*values, *named.values()), env_frame()
        if any(type(part) in CONTAINERS for part in parts_of((*values, *named.values()))):
            is_new = frame is not None and frame.f_lasti in calls_with_empty_container(frame.f_code)
            holds |= Holds.NOTHING_MORE if is_new else Holds.SHARED
        for source in self.sources:
            source.learn(holds)

    def _in_place(self, other: Any) -> "Unknown":
        if self.sums is None or type(other) not in PLAIN_NUMBERS:
            self._store(other)
            return self._derive(other)
        return Unknown(self.sources)

    def _add_in_place(self, other: Any) -> "Unknown":
        if (sums := self.sums) is None or type(other) not in PLAIN_NUMBERS:
            return self._in_place(other)
        if other not in sums:
            sums[other] = Unknown(self.sources)
        return sums[other]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._may_fail()
        self._store(value)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name in EDITORS:
            return self._store
        if name in ("get", "any", "all"):
            return self._get if name == "get" else self._compare
        if name in READERS:
            return self._derive
        if name in REMOVERS:
            return lambda *values: self._store(*values) or self._item(*values)  # type: ignore[func-returns-value]
        self.need()

    def through(self, builtin: Any) -> Any:
        return self.need() if builtin is type else self._item() if builtin in (max, min) else self._derive()

    def __bool__(self) -> bool:
        if COMPARING.on:
            return False
        for source in self.sources:
            if source.may_be_false(self, sys._getframe(1)):
                return False
        return BRANCHER.guess(self)

    def __float__(self) -> NoReturn:
        self._reroute("float")
        self.need()

    def __int__(self) -> NoReturn:
        self._reroute("int")
        self.need()

    def __len__(self) -> NoReturn:
        self._reroute("len", "list", "tuple", "sorted")
        self.need()

    def __iter__(self) -> NoReturn:
        self._reroute("sum", "list", "tuple", "sorted", "set", "dict", "max", "min")
        self.need()

    def __contains__(self, value: Any) -> bool:
        return bool(self)

    def __repr__(self, *_: Any) -> str:
        return "?" if self._is_only_printed() else self.need()

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> "Unknown":
        return self.need() if method == "at" else self._derive(*inputs, **options)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> "Unknown":
        return self._derive(*arguments, **options) if function.__name__ in PURE_NUMPY else self.need()

    __format__ = __repr__
    __hash__ = __index__ = __delitem__ = __call__ = __reduce_ex__ = need
    __neg__ = __pos__ = __abs__ = __invert__ = __round__ = __floor__ = __ceil__ = __copy__ = __deepcopy__ = _derive
    __getitem__ = _item
    __class__ = property(need)  # type: ignore[assignment]  # which `isinstance` asks for


for _name in ARITHMETIC:
    _method = Unknown._may_fail if _name in ("truediv", "floordiv", "mod") else Unknown._derive
    setattr(Unknown, f"__{_name}__", Unknown._derive)
    setattr(Unknown, f"__r{_name}__", _method)
    setattr(Unknown, f"__i{_name}__", Unknown._add_in_place if _name == "add" else Unknown._in_place)
for _name in COMPARISONS:
    setattr(Unknown, f"__{_name}__", Unknown._compare)
Sequence.register(Unknown)  # so that a `match` statement asks for its length
