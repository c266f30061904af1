"""Any observation as one flat array of numbers, which is how the twins of observation wrappers pass it on."""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rl_envs.compiled import Array
from rl_envs.twins.twin import NoStandIn, Twin
from rl_envs.twins.wrapped.base import Wrapped, WrapperTwin

MAX_LOOKUP_NUMBERS = 2**25
SIMPLE = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary


class Leaf(NamedTuple):
    """A piece of an observation that has no pieces itself. Its `dtype` is the one it has, whatever its space says."""

    path: tuple[Any, ...]
    shape: tuple[int, ...]
    dtype: Any

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def within(self, whole: Any) -> Any:
        """This piece of an observation, a batch or a space."""
        return reduce(operator.getitem, self.path, whole)


def leaves_of(space: Any, path: tuple[Any, ...] = ()) -> tuple[Leaf, ...]:
    if type(space) in (spaces.Dict, spaces.Tuple):
        parts = space.spaces.items() if type(space) is spaces.Dict else enumerate(space.spaces)
        return tuple(leaf for key, part in parts for leaf in leaves_of(part, (*path, key)))
    if type(space) not in SIMPLE or (space.dtype.kind == "f" and space.dtype.itemsize not in (4, 8)):
        raise NoStandIn(f"the twins of wrappers do not take observations from {space}")
    return (Leaf(path, space.shape, space.dtype),)


def zeros_for(leaves: tuple[Leaf, ...]) -> Array:
    """An array that can hold all their numbers."""
    return np.zeros(sum(leaf.size for leaf in leaves), np.result_type(*(leaf.dtype for leaf in leaves)))


def to_numbers(leaves: tuple[Leaf, ...], observation: Any, *batch_size: int) -> Array:
    return np.concatenate([np.reshape(leaf.within(observation), (*batch_size, leaf.size)) for leaf in leaves], axis=-1)


def from_numbers(leaves: tuple[Leaf, ...], numbers: Array, space: Any) -> Any:
    ends = itertools.accumulate(leaf.size for leaf in leaves)
    pieces = (numbers[end - x.size : end].astype(x.dtype).reshape(x.shape) for x, end in zip(leaves, ends, strict=True))
    return _nested(space, pieces)


def _nested(space: Any, pieces: Iterator[Array]) -> Any:
    if type(space) is spaces.Dict:
        return {key: _nested(part, pieces) for key, part in space.spaces.items()}
    if type(space) is spaces.Tuple:
        return tuple(_nested(part, pieces) for part in space.spaces)
    return next(pieces).item() if type(space) is spaces.Discrete else next(pieces)


class LookedUp(Wrapped, trusted=True):
    table: Array

    def observe(self) -> Array:
        return self.table[self.inner.observe()]


class NumbersTwin(WrapperTwin):
    """The same twin, with dynamics that observe numbers where its own observe an index."""

    leaves: tuple[Leaf, ...]

    def __init__(self, inner: Twin) -> None:
        super().__init__(inner, None)
        space, self.leaves = inner.observation_space, leaves_of(inner.observation_space)
        if inner.observe is not None:
            batch = inner.observe(np.zeros(1, np.int64))
            self.leaves = tuple(leaf._replace(dtype=np.asarray(leaf.within(batch)).dtype) for leaf in self.leaves)
        if inner.observe is not None or type(space) is spaces.Discrete:
            counts = inner.mdp.n_states if inner.mdp is not None else space.nvec if space.shape else space.n
            self.kind, self.n_rows = LookedUp, math.prod(np.ravel(counts).tolist())
            if self.n_rows * len(zeros_for(self.leaves)) > MAX_LOOKUP_NUMBERS:
                raise NoStandIn("the env has too many observations to keep them all for its wrappers")
        self.mdp = self.observe = None

    def state_fields(self) -> dict[str, Any]:
        if self.kind is not LookedUp:
            return {}
        states = np.arange(self.n_rows)
        batch = states if self.inner.observe is None else self.inner.observe(states)
        table = np.ascontiguousarray(to_numbers(self.leaves, batch, self.n_rows))
        table.flags.writeable = False
        return {"table": table}


def as_numbers(twin: Twin) -> Twin:
    return NumbersTwin(twin) if twin.leaves is None else twin


def current_observation(twin: Twin) -> Any:
    """What the twin's dynamics last observed, in the form that its env or wrapper would give."""
    seen = twin.dynamics.observe()
    if twin.leaves is not None:
        return from_numbers(twin.leaves, seen, twin.observation_space)
    if twin.observe is not None:
        return twin.observe(seen)
    return seen.reshape(twin.observation_space.shape) if isinstance(seen, np.ndarray) else seen


def require_no_rounding(given: Iterable[Leaf], space: Any) -> None:
    """Refuse observations that would change on being cast to the types of their space."""
    for leaf in given:
        if leaf.dtype.kind == "f" and not np.can_cast(leaf.dtype, wanted := leaf.within(space).dtype):
            raise NoStandIn(f"the env's observations hold {leaf.dtype} where its space says {wanted}")
