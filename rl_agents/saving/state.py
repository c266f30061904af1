"""Finding all that learning has changed in an agent's compiled parts, and putting it back."""

import copy
import functools
import reprlib
from collections.abc import Collection, Iterator, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from rl_agents.approximators.base import Approximator
from rl_agents.component import Component
from rl_agents.loops.learner import Learner
from rl_agents.rules.base import Rule
from rl_envs.compiled import Array, Part
from rl_envs.compiled.part import Constant, Scalar
from rl_envs.compiled.random import Random

MAX_COUNT = 2**61


class Slot(NamedTuple):
    """One number or array that is saved. `rows`, if not None, is how much of the array is in use."""

    part: Any
    name: str
    array: Array | None = None
    rows: int | None = None
    is_count: bool = False
    """Whether it is one of the library's own integers, which all count something or are -1 for "none"."""

    def read(self) -> Any:
        if self.array is None:
            value = getattr(self.part, self.name)
            return value.item() if isinstance(value, np.generic) else value
        return self.array[: self.rows]

    def write(self, key: str, value: Any) -> None:
        """Refuse `value` unless it fits."""
        if self.array is not None:
            self._write_array(key, self.array, np.asarray(value))
            return
        try:
            if not isinstance(value, Real if isinstance(self.read(), float) else Integral):
                raise TypeError
            if self.is_count and not -1 <= float(value) < MAX_COUNT:
                raise ValueError
            setattr(self.part, self.name, value)
        except (TypeError, ValueError, OverflowError):
            raise ValueError(f"{key} cannot be {reprlib.repr(value)}") from None

    def _write_array(self, key: str, own: Array, value: Array) -> None:
        like = value.ndim == own.ndim and value.shape[1:] == own.shape[1:]
        if not (like and (len(value) == len(own) or (self.rows is not None and len(value) < len(own)))):
            raise ValueError(f"{key} must have shape {own.shape}, not {value.shape}")
        if not np.can_cast(value.dtype, own.dtype, "same_kind" if own.dtype.kind == "f" else "safe"):
            raise ValueError(f"{key} must hold {own.dtype}, not {value.dtype}")
        with np.errstate(over="ignore"):
            own[: len(value)] = value


@functools.cache
def _saved_names(cls: Any) -> tuple[set[str], set[str]]:
    """What the library's classes list in `saved`, and the fields that a user's class adds."""
    ours = [base for base in cls.__mro__ if issubclass(base, Part) and base.trusted]
    listed = {"state"} if cls is Random else {name for base in ours for name in vars(base).get("saved", ())}
    added = cls.fields.keys() - {name for base in ours for name in base.fields}
    return listed, {name for name in added if not isinstance(cls.fields[name], Constant)}


def _walk(
    part: Any, path: str, seen: set[int], names: Collection[str], rows: int | None = None
) -> Iterator[tuple[str, Slot]]:
    seen.add(id(part))
    if isinstance(part, Component) and part.rows_in_use() is not None:
        rows = part.rows_in_use()
    listed, added = _saved_names(part.__class__)
    for name in names:
        value = part.__dict__.get(name)
        if isinstance(value, Part):
            if id(value) not in seen and name not in getattr(part, "derived", ()):
                yield from _walk(value, f"{path}{name}/", seen, value.fields, rows)
        elif name == "weights" and isinstance(part, Approximator):
            views = part.named_weights()
            spare = part.weights[sum(view.size for view in views.values()) :]
            for label, view in (views | ({"log_std": spare} if len(spare) else {})).items():
                yield path + label, Slot(part, name, view)
        elif name in listed or name in added:
            if isinstance(value, np.ndarray):
                yield path + name, Slot(part, name, value, rows)
            elif isinstance(field := part.fields[name], Scalar):
                yield path + name, Slot(part, name, is_count=name in listed and field.annotation == "int")


def slots(learner: Learner, settings: Collection[str]) -> tuple[dict[str, Slot], dict[str, Slot]]:
    """By path: what has been learned, and what belongs to the episodes under way."""
    rule, seen = learner.rule, {id(learner.log), id(learner.view.features)}
    passing = (*rule.per_env, *rule.underway)
    lasting = [n for n, f in rule.fields.items() if n not in passing and not (n in settings and isinstance(f, Scalar))]
    learned = dict(_walk(learner.clock, "clock/", seen, learner.clock.fields))
    learned |= dict(_walk(rule, "rule/", seen, lasting))
    learned |= {f"masks/{name}": Slot(None, name, array) for name, array in learner.options.state().items()}
    underway = dict(_walk(rule, "underway/", seen, rule.underway))
    underway["underway/awaits_reset"] = Slot(None, "", learner.awaits_reset)
    for lane in learner.lanes:
        underway |= dict(_walk(lane.rule, f"underway/{lane.index}/", seen, rule.per_env))
        underway |= dict(_walk(lane, f"underway/{lane.index}/lane/", seen, lane.fields))
    return learned, underway


def _numbers_in(value: Any) -> int:
    if isinstance(value, Part):
        return sum(_numbers_in(vars(value).get(name)) for name in value.fields)
    return value.size if isinstance(value, np.ndarray) else 0


def numbers_per_env(rule: Rule) -> int:
    """How many numbers each further env's copy of `rule` holds."""
    return sum(_numbers_in(getattr(rule, name)) for name in rule.per_env)


def fill(places: Mapping[str, Slot], values: Mapping[str, Any]) -> None:
    """Write `values` into their places, and have each part check that compiled code can trust the result."""
    for key, value in values.items():
        places[key].write(key, value)
    for part in {id(places[key].part): places[key].part for key in values}.values():
        if isinstance(part, Component):
            part.restored()


def require_finite(places: Mapping[str, Slot]) -> None:
    for key, place in places.items():
        if not np.isfinite(place.read()).all():
            raise ValueError(f"{key} holds NaN or infinity")


def replace(places: Mapping[str, Slot], values: Mapping[str, Any]) -> None:
    """`fill` for an agent in use: unless all of `values` fit and are finite, nothing changes."""
    whole = {key: places[key]._replace(rows=None) for key in values}
    before = {key: copy.copy(place.read()) for key, place in whole.items()}
    try:
        fill(places, values)
        require_finite(whole)
    except BaseException:
        fill(whole, before)
        raise
