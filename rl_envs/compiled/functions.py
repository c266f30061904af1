"""Decorators that make a function callable from compiled code. Each leaves it a plain Python function."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from rl_envs.compiled.cache import note_source

F = TypeVar("F", bound=Callable[..., Any])


class Treatment(NamedTuple):
    """How a function is compiled."""

    inline: bool = True
    reorder: bool = False
    returns: str = ""
    emit: Callable[..., Any] | None = None


TREATMENTS: dict[Callable[..., Any], Treatment] = {}


def _treat(function: F, treatment: Treatment) -> F:
    note_source(function.__module__)
    TREATMENTS[function] = treatment
    return function


def compiled(function: F) -> F:
    """Let compiled code call `function`, and inline it there. Methods of a `Part` get this by default."""
    return _treat(function, Treatment())


def separate(function: F) -> F:
    """Compile a large or seldom-run function once, instead of into each caller."""
    return _treat(function, Treatment(inline=False))


def vectorized(function: F) -> F:
    """Like `separate`, and let sums be reordered so that loops use SIMD. NaN and infinity keep their meaning."""
    return _treat(function, Treatment(inline=False, reorder=True))


def loop_body(function: F) -> F:
    """Like `compiled`, with the freedom of the `vectorized` loop that calls it."""
    return _treat(function, Treatment(reorder=True))


def primitive(returns: str, emit: Callable[..., Any]) -> Callable[[F], F]:
    """Compile calls as the instructions that `emit(context, builder, signature, args)` writes.

    For the few operations that Python cannot spell. `returns` names a type in `types.RETURN_TYPES`, or is "view"
    for a view of the first argument; in a user's code, a view is compiled from the function's own body.
    """
    return lambda function: _treat(function, Treatment(returns=returns, emit=emit))
