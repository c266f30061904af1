"""Showing, without trying it, that an episode's last step goes as the others do but for being truncated.

A comparison of a step counter that will come true later is given to the env as an `Unknown`. That is the proof, if the
env does nothing with it but return it as `truncated`. A `step` that tests it with `if`, only to choose between True and
False for `truncated`, is made to return the unknown itself.
"""

import math
import sys
from collections.abc import Callable
from functools import wraps
from types import FrameType, FunctionType
from typing import Any

from rl_envs.tabulation.branching import BRANCHER
from rl_envs.tabulation.counter import Time
from rl_envs.tabulation.forks import only_sets_truncated
from rl_envs.tabulation.patches import PATCHES
from rl_envs.tabulation.signals import Restart
from rl_envs.tabulation.unknown import Source, Unknown
from rl_envs.tabulation.variables import Fields

TESTED: dict[FrameType, "Deadline"] = {}
"""For each running frame of `_passing_on`, the deadline that the method inside it has been told is false."""


class Deadline(Source):
    """A comparison that is false up to step `last`. It is left `unknown` for as long as nothing needs it."""

    def __init__(self, time: "Deadlines", last: float) -> None:
        self.time, self.last = time, last
        self.is_needed, self.unknown = Unknown.booleans_are_tested, Unknown(frozenset([self]))
        self._passed: object = None  # the latest test that was read, since hashing its code is slow

    def keep(self) -> None:
        self.is_needed = True

    def may_be_false(self, unknown: Unknown, frame: FrameType) -> bool:
        test = frame.f_code, frame.f_lasti, self.time.is_equality
        if unknown is not self.unknown or not (test == self._passed or only_sets_truncated(*test)):
            return False
        self._passed = test
        if (caller := frame.f_back) is not None and caller.f_code is PASSING_ON:
            return TESTED.setdefault(caller, self) is self
        _wrap_step(frame)
        return False


class Deadlines(Time):
    """Time that also sees whether a comparison does nothing but come back as `truncated`."""

    def __init__(self) -> None:
        super().__init__()
        self.deadlines: dict[float, Deadline] = {}
        self.latest, self.is_equality = Deadline(self, math.inf), False
        """The deadline that the latest comparison gave, and whether that was `==`."""
        self.returned: list[float] = []
        """For each call that returned a deadline as `truncated`, the last step at which that is false."""

    def false_until(self, step: float, is_equality: bool) -> Any:
        deadline = self.deadlines.get(step)
        if deadline is None and BRANCHER.random:  # in random play, where starting again costs little
            deadline = self.deadlines[step] = Deadline(self, step)
        if deadline is None or deadline.is_needed:
            return super().false_until(step, is_equality)
        self.latest, self.is_equality = deadline, is_equality
        return deadline.unknown


def _wrap_step(frame: FrameType) -> None:
    """If `frame` is that of a class's `step`, put `_passing_on` around that method, and start again."""
    code = frame.f_code
    owner = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
    for base in type(owner).__mro__:
        if type(method := vars(base).get("step")) is FunctionType and method.__code__ is code:
            PATCHES.set(Fields(base, ()), "step", _passing_on(method))
            raise Restart


def _passing_on(method: Callable[..., Any]) -> Callable[..., Any]:
    """`method`, but with the deadline that it has tested in the place of a `truncated` that is False."""

    @wraps(method)
    def step(*arguments: Any, **options: Any) -> Any:
        try:
            result = method(*arguments, **options)
        except BaseException:
            if deadline := TESTED.pop(sys._getframe(), None):
                deadline.time.holds_until(deadline.last)
            raise
        if deadline := TESTED.pop(sys._getframe(), None):
            observation, reward, terminated, truncated, info = result
            if truncated is False:
                return observation, reward, terminated, deadline.unknown, info
            deadline.time.holds_until(deadline.last)
        return result

    return step


PASSING_ON = _passing_on(print).__code__
