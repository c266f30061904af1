"""Checks on the settings of an env. Each returns the value in plain form, or names the setting that is wrong."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from rl_envs.compiled import Array

T = TypeVar("T")


def _range_text(low: float, high: float) -> str:
    if high < math.inf:
        return f" from {low:,} to {high:,}"
    return f" of at least {low:,}" if low > -math.inf else ""


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number from `low` to `high`."""
    if not (isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high):
        raise ValueError(f"{name} must be a finite number{_range_text(low, high)}, not {value!r}")
    return float(value)


def whole(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> int:
    """An integer from `low` to `high`. It may be written like 1e6."""
    if type(value) is int and low <= value <= high:
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, float) and value.is_integer() and abs(value) <= 1e18:
        value = int(value)
    if isinstance(value, bool) or not (isinstance(value, Integral) and low <= int(value) <= high):
        raise ValueError(f"{name} must be a whole number{_range_text(low, high)}, not {value!r}")
    return int(value)


def one_of(name: str, value: T, options: Collection[Any]) -> T:
    """One of `options`."""
    if value not in list(options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def flag(name: str, value: Any) -> bool:
    """True or False. Text such as "no" is not taken for true."""
    return bool(one_of(name, value, (True, False)))


def numbers(name: str, values: Any) -> Array:
    """A new array of finite floats."""
    try:
        array = np.array(values, np.float64, order="C")
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be an array of numbers, with rows of equal length") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} has a NaN or infinite entry")
    return array


def task_generator(task_seed: int) -> np.random.Generator:
    """The stream that draws a random problem. It is unrelated to the stream of `reset` with the same seed."""
    return np.random.default_rng(np.random.SeedSequence(whole("task_seed", task_seed, 0), spawn_key=(2**31,)))
