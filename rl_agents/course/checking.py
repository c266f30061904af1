"""Trying a student's function on an exercise's cases, and saying what may be wrong with it."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from rl_agents.course.exercises import EXERCISES


def check(function: Callable[..., Any]) -> None:
    """Print whether a function solves the course's exercise of the same name, with a hint if it does not.

    A wrong or missing answer raises no error, so the rest of the notebook still runs.

    :param function: the function itself, as in `check(td_update)`.
    """
    name = getattr(function, "__name__", None)
    if name not in EXERCISES:
        raise ValueError(f"check takes a function with one of these names, not {function!r}: {', '.join(EXERCISES)}")
    print(_verdict(name, function))


def _verdict(name: str, function: Callable[..., Any]) -> str:
    answer, cases, hint, mistakes = EXERCISES[name]
    for number, case in enumerate(cases):
        arguments = zip(inspect.signature(answer).parameters, case, strict=True)
        call = f"{name}({', '.join(f'{parameter}={_text(value)}' for parameter, value in arguments)})"
        try:
            result = function(*deepcopy(case))
        except Exception as error:
            return f"Not yet. {call}\nraised {type(error).__name__}: {error}\nHint: {hint}"
        if number == 0 and (result is None or result is ...):
            return f"{name} returns nothing so far. When you are ready, write it, and run this cell again."
        if not _same(result, expected := answer(*deepcopy(case))):
            hint = next((why for why, wrong in mistakes.items() if _same(result, wrong(*deepcopy(case)))), hint)
            return f"Not yet. {call}\ngave {_text(result)}, and should give {_text(expected)}.\nHint: {hint}"
    return f"Right! {name} passes all {len(cases)} cases."


def _same(result: Any, expected: Any) -> bool:
    try:
        return np.shape(result) == np.shape(expected) and np.allclose(result, expected)
    except (TypeError, ValueError):  # not numbers, or rows of unequal length
        return False


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_text, value))})"
    if isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype.kind == "f"):
        return str(np.round(value, 6).tolist())
    return getattr(value, "__name__", None) or repr(value.tolist() if hasattr(value, "tolist") else value)
