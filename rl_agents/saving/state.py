"""Finding all that learning has changed in an agent's compiled parts, and putting it back."""

import copy
import reprlib
from collections.abc import Collection, Iterator, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from rl_agents.approximators.base import Approximator
from rl_agents.loops.learner import Learner
from rl_agents.rules.base import Rule
from rl_envs.compiled import Array, Part
from rl_envs.compiled.part import Scalar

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


def _walk(
    part: Any, path: str, seen: set[int], names: Collection[str], rows: int | None = None
) -> Iterator[tuple[str, Slot]]:
    seen.add(id(part))
    rows = rows if part.rows_in_use() is None else part.rows_in_use()
    for name in filter(part.saved_fields.__contains__, names):
        value, field = part.__dict__.get(name), part.fields[name]
        if isinstance(value, Part):
            if id(value) not in seen:
                yield from _walk(value, f"{path}{name}/", seen, value.fields, rows)
        elif name == "weights" and isinstance(part, Approximator):
            views = part.named_weights()
            spare = part.weights[sum(view.size for view in views.values()) :]
            for label, view in (views | ({"log_std": spare} if len(spare) else {})).items():
                yield path + label, Slot(part, name, view)
        elif isinstance(value, np.ndarray):
            yield path + name, Slot(part, name, value, rows)
        elif isinstance(field, Scalar):
            yield path + name, Slot(part, name, is_count=field.trusted and field.annotation == "int")


def slots(learner: Learner) -> tuple[dict[str, Slot], dict[str, Slot]]:
    """By path: what has been learned, and what belongs to the episodes under way."""
    rule, seen = learner.rule, {id(learner.log), id(learner.features)}
    settings = {name for name in learner.setting_names if isinstance(rule.fields.get(name), Scalar)}
    lasting = [name for name in rule.fields if name not in (*rule.per_env, *rule.batch_fields, *settings)]
    learned = dict(_walk(learner.clock, "clock/", seen, learner.clock.fields))
    learned |= _walk(rule, "rule/", seen, lasting)
    learned |= _walk(learner.statistics, "statistics/", seen, ("inputs", "scale", "centering"))
    learned |= _walk(learner.gain, "gain/", seen, learner.gain.fields)
    if (masks := learner.states.masks) is not None:
        learned |= _walk(masks, "masks/", seen, masks.fields)
    learned["predict/random"] = Slot(learner.prediction_random, "state")
    underway = dict(_walk(rule, "underway/", seen, rule.batch_fields))
    underway["underway/awaits_reset"] = Slot(None, "", learner.awaits_reset)
    for each in learner.interactions:
        underway |= _walk(each.rule, f"underway/{each.index}/", seen, rule.per_env)
        underway |= _walk(each, f"underway/{each.index}/lane/", seen, each.fields)
    return learned, underway


def carry_over(old: Learner, new: Learner, with_episodes: bool) -> None:
    """Put what `old` has learned into `new`, which was built with other settings or for another env."""
    before, after = (a | b if with_episodes else a for a, b in map(slots, (old, new)))
    if missing := [key for key, place in after.items() if key not in before and place.name == "weights"]:
        raise ValueError(f"the change would leave {missing[0]} unlearned: make a new agent instead")
    fill(after, {key: place.read() for key, place in before.items() if key in after})
    for key, place in slots(new)[0].items():
        if key.endswith("/masks/data") and key not in before:  # steps that were stored without masks
            place.read()[:] = True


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
        if part is not None:
            part.check_loaded()


def require_finite_weights(learner: Learner) -> None:
    require_finite({key: place for key, place in slots(learner)[0].items() if place.name == "weights"})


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
