"""A planner that goes step by step, and that can begin again on a changed problem."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec

import gymnasium as gym

from rl_agents.planning.solution import Solution

P = ParamSpec("P")


class Steps(Iterator[Solution]):
    """The solutions that `planner` yields, given these arguments."""

    def __init__(self, planner: Callable[..., Iterator[Solution]], /, *arguments: Any, **settings: Any) -> None:
        self._planner, self._solutions = planner, planner(*arguments, **settings)
        self._arguments = inspect.signature(planner).bind(*arguments, **settings).arguments
        self.name = planner.__name__.removesuffix("_steps").replace("_", " ").capitalize()
        self.env = problem if isinstance(problem := self._arguments["problem"], str | gym.Env) else None
        """The problem, if it is an env or an id."""

    def __next__(self) -> Solution:
        return next(self._solutions)

    def again(self, **changes: Any) -> "Steps":
        """The same planner from its start, with some arguments changed, such as `gamma` or `problem`."""
        return Steps(self._planner, **self._arguments | changes)


def repeatable(planner: Callable[P, Iterator[Solution]]) -> Callable[P, Steps]:
    """Make `planner` return `Steps`."""

    @functools.wraps(planner)
    def begin(*arguments: P.args, **settings: P.kwargs) -> Steps:
        return Steps(planner, *arguments, **settings)

    return begin
