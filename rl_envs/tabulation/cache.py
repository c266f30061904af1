"""Tabulating an env once for all the planners that ask."""

import contextlib
from collections import deque
from typing import Any

from rl_envs.copying import copy_env
from rl_envs.tabulation import TabulationError, tabulate
from rl_envs.tabulation.sandbox import sandbox

_recent: deque[tuple[Any, Any]] = deque(maxlen=4)  # a signature, and a tabulation or the cause of a refusal


def cached_tabulation(env: Any) -> Any:
    """`tabulate(env)`, or the result for an env with the same code and values. It must not be stepped."""
    signature = _signature(env)
    found = next((result for known, result in _recent if known == signature), None)
    if found is None:
        try:
            found = tabulate(env)
        except TabulationError as refusal:
            found = refusal
        _recent.appendleft((signature, found))
    if isinstance(found, TabulationError):
        raise found.with_traceback(None)
    return found


def _signature(env: Any) -> Any:
    """Equal for envs whose code is the same, and in which all that it can reach has the same values."""
    with contextlib.suppress(Exception):
        copy = copy_env(env, seed=0)
        with sandbox(copy, branching=False) as variables:
            return variables.contents()
    return object()
