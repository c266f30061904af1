"""A step counter that notes for which steps of an episode the env would do just the same."""

import math
import operator
from functools import lru_cache
from typing import Any

import numpy as np

from rl_envs.tabulation.unknown import ARITHMETIC, COMPARING, COMPARISONS, Source, StandIn, Unknown

NUMBERS = (int, float, np.integer, np.floating)


class Time(Source):
    """The steps taken so far in the episode, and the last such number for which all comparisons come out alike."""

    def __init__(self) -> None:
        self.now, self.until = 0, math.inf
        self.is_computed_with = False
        """Whether an outcome depends on more than comparisons of a counter."""
        self._counters: dict[tuple[int, int], Counter] = {}

    def counter(self, start: int, stride: int) -> "Counter":
        """One counter serves all states, so that what it remembers of its sums and comparisons is of use."""
        if (start, stride) not in self._counters:
            self._counters[start, stride] = Counter(self, start, stride)
        return self._counters[start, stride]

    def keep(self) -> None:
        self.is_computed_with = True

    def holds_until(self, step: float) -> None:
        if step < self.until:
            self.until = step

    def false_until(self, step: float, is_equality: bool) -> Any:
        """The result of a comparison that is true from the step after `step`."""
        self.holds_until(step)
        return False


class Counter(StandIn):
    """The whole number `start + stride * time.now`."""

    __slots__ = ("time", "start", "stride", "added", "sum", "compared")

    def __init__(self, time: Time, start: int, stride: int) -> None:
        self.time, self.start, self.stride = time, start, stride
        self.added, self.sum = 0, self
        """The latest addition. Every call is likely to repeat it."""
        self.compared: tuple[Any, ...] = (None,) * 5
        """The latest comparison: its operation, other operand and step, and what `_comparison` gave."""

    def value(self) -> int:
        """The number itself, after which nothing is known about any other step."""
        self.time.holds_until(self.time.now)
        return self.start + self.stride * self.time.now

    def _compute(self, operation: Any, *operands: Any) -> Any:
        if not self.time.is_computed_with:  # the result may only go into `info`
            return Unknown(frozenset([self.time]))._derive(*operands)
        return operation(*(each.value() if type(each) is Counter else each for each in operands))

    def __add__(self, other: Any) -> Any:
        if other is self.added:
            return self.sum
        if type(other) is int or issubclass(type(other), np.integer):
            self.added, self.sum = other, Counter(self.time, self.start + int(other), self.stride)
            return self.sum
        return self._compute(operator.add, self, other)

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __neg__(self) -> "Counter":
        return Counter(self.time, -self.start, -self.stride)

    def through(self, builtin: Any) -> Any:
        return self if builtin is int else int if builtin is type else self._compute(builtin, self)

    def __int__(self) -> int:
        self._reroute("int")
        return self.value()

    def __float__(self) -> float:
        self._reroute("float")
        return float(self.value())

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __format__(self, form: str = "") -> str:
        return "?" if self._is_only_printed() else format(self.value(), form)

    def __hash__(self) -> int:
        return hash(self.value())

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.value(), dtype)

    def __deepcopy__(self, memo: Any) -> "Counter":
        return self

    __radd__, __index__, __repr__ = __add__, value, __format__
    __class__ = property(lambda _: int)  # type: ignore[assignment]


@lru_cache(maxsize=256, typed=True)
def _comparison(operation: Any, start: int, stride: int, now: int, other: Any) -> tuple[Any, float]:
    """How a counter compares with `other` at step `now`, and the last step at which it still does so."""
    answer, crossing = operation(start + stride * now, other), (other - start) / stride
    for step in (math.floor(crossing), math.floor(crossing) + 1) if now <= crossing < math.inf else ():
        if step > now and operation(start + stride * step, other) != answer:
            return answer, step - 1
    return answer, math.inf


def _comparing(operation: Any) -> Any:
    is_equality = operation is operator.eq

    def compare(self: Counter, other: Any) -> Any:
        if COMPARING.on:
            return False
        time = self.time
        last_operation, last_other, now, answer, last = self.compared
        if other is not last_other or operation is not last_operation or now != time.now:
            if type(other) is not int and not issubclass(type(other), NUMBERS):
                return NotImplemented if type(other) is Unknown else operation(self.value(), other)
            answer, last = _comparison(operation, self.start, self.stride, time.now, other)
            self.compared = operation, other, time.now, answer, last
        if answer is False and last < math.inf:
            return time.false_until(last, is_equality)
        time.holds_until(last)
        return answer

    return compare


def _define(name: str) -> None:
    operation = getattr(operator, f"__{name}__")
    if name in COMPARISONS:
        setattr(Counter, f"__{name}__", _comparing(operation))
    elif name not in ("add", "sub"):
        setattr(Counter, f"__{name}__", lambda self, other: self._compute(operation, self, other))
        setattr(Counter, f"__r{name}__", lambda self, other: self._compute(operation, other, self))


for _name in (*ARITHMETIC, *COMPARISONS):
    _define(_name)
