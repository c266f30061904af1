"""Observations as indices, vectors or keys."""

import math
import operator
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rl_agents import checks
from rl_envs.compiled import Array

MAX_DIMENSIONS = 1_000_000
MAX_REMEMBERED = 1_000_000
END_OF_TEXT = b"\xff"  # which UTF-8 never uses


class AnyText(gym.Space[str]):
    """Stands for any space of strings, such as Minigrid's missions, whose own class a saved file cannot hold."""

    def __init__(self) -> None:
        super().__init__((), str)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, gym.Space) and other.dtype == self.dtype

    def __repr__(self) -> str:
        return "AnyText()"


def _leaves(space: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for key, part in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from _leaves(part, (*path, key))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary | spaces.Box):
        yield path, space
    elif (text := AnyText()) == space:
        yield path, text
    else:
        raise ValueError(f"observations must have a fixed size, which those of {space} do not")


def _nested(space: Any, parts: Iterator[Any]) -> Any:
    """An observation, or a batch, from what it holds for each leaf of `space`."""
    if isinstance(space, spaces.Dict):
        return {key: _nested(part, parts) for key, part in space.spaces.items()}
    return tuple(_nested(part, parts) for part in space.spaces) if isinstance(space, spaces.Tuple) else next(parts)


def bounds(leaf: Any) -> tuple[Array, Array]:
    """The least and greatest value of each number in a space that has no parts."""
    if isinstance(leaf, spaces.Box):
        return leaf.low.ravel(), leaf.high.ravel()
    if isinstance(leaf, spaces.MultiBinary | AnyText):
        return np.zeros(math.prod(leaf.shape or ()), int), np.ones(math.prod(leaf.shape or ()), int)
    low = np.ravel(leaf.start).astype(np.int64)
    return low, low + np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec).astype(np.int64) - 1


class Observations:
    """Reads one observation, or a batch in the form that vector envs give, and refuses any outside the space.

    A Box's bounds are not enforced, since many envs and wrappers overstep them. The exception is a Box of integers
    `for_table`, which counts as finite.
    """

    grows = False
    """Whether rows are given out as observations are met."""

    def __init__(self, space: gym.Space[Any], for_table: bool = False) -> None:
        self.space, self.leaves = space, list(_leaves(space))
        if not self.leaves:
            raise ValueError(f"{space} holds nothing to observe")
        leaves = [leaf for _, leaf in self.leaves]
        checks.size("an observation", sum(math.prod(leaf.shape) for leaf in leaves), MAX_DIMENSIONS)
        self.is_index, self.is_box = isinstance(space, spaces.Discrete), isinstance(space, spaces.Box)
        self.has_text = AnyText() in leaves
        self.continuous = [isinstance(x, spaces.Box) and (x.dtype.kind == "f" or not for_table) for x in leaves]
        """For each leaf, whether it may hold any finite number."""
        self._bounds = [bounds(leaf) for leaf in leaves]
        self.low, self.high = map(np.concatenate, zip(*self._bounds, strict=True))
        self.size = 0
        """How many observations there are (or at least 2⁶⁴, if there are more), or 0 if they are not finite."""
        if not (any(self.continuous) or self.has_text):
            self.counts = [int(high) - int(low) + 1 for low, high in zip(self.low, self.high, strict=True)]
            self.size, self.start = math.prod([n for n in self.counts if n > 1][:64]), int(self.low[0])
        self.n_rows = self.size
        """How many rows a table over them has."""
        self._indices: dict[Any, int] = {}

    def parts(self, observation: Any) -> list[Array]:
        """What an observation, or a batch, holds for each leaf."""
        try:
            if isinstance(self.space, spaces.Tuple):
                if not isinstance(observation, tuple) and all(leaf.shape == () for _, leaf in self.leaves):
                    observation = tuple(np.asarray(observation).T)  # a list of tuples is a batch
                if len(observation) != len(self.space):
                    raise ValueError
            return [np.asarray(reduce(operator.getitem, path, observation)) for path, _ in self.leaves]
        except (LookupError, TypeError, ValueError):
            raise self.outside(observation) from None

    def outside(self, observation: Any) -> ValueError:
        has_info = isinstance(observation, tuple) and len(observation) == 2 and isinstance(observation[1], dict)
        hint = "; if you are mixing Gym API and VecEnv API, note that Gymnasium's reset gives (observation, info)"
        return ValueError(f"observation {observation!r} is outside {self.space}{hint * has_info}")

    def is_batch(self, observation: Any) -> bool:
        return self.parts(observation)[0].ndim > len(self.leaves[0][1].shape)

    def _inside(self, k: int, block: Array) -> Any:
        """Which rows of leaf k's `block` are in its space."""
        if block.dtype.kind == "U":
            return np.ones(len(block), bool)
        if self.continuous[k]:
            return np.isfinite(block).all(axis=1)
        low, high = self._bounds[k]
        return ((block >= low) & (block <= high) & (block.dtype.kind != "f" or block == np.floor(block))).all(axis=1)

    def contains(self, batch: Any) -> Array:
        """Which observations of a batch, whose shapes are right, are in the space."""
        blocks = (part.reshape(len(part), math.prod(part.shape[1:])) for part in self.parts(batch))
        return np.all([self._inside(k, block) for k, block in enumerate(blocks)], axis=0)

    def blocks(self, observation: Any, batch: bool) -> list[Array]:
        """Each leaf's numbers, checked, with shape [observations, numbers]."""
        parts, blocks = self.parts(observation), []
        lead: Any = parts[0].shape[:1] if batch else ()
        for k, (part, (_, leaf)) in enumerate(zip(parts, self.leaves, strict=True)):
            is_text = isinstance(leaf, AnyText)
            if part.shape != lead + leaf.shape or part.dtype.kind not in ("U" if is_text else "biuf"):
                raise self.outside(observation)
            block = part.reshape(lead[0] if batch else 1, math.prod(leaf.shape))
            if not (good := self._inside(k, block)).all():
                raise self.outside(part[good.argmin()].tolist() if batch else observation)
            blocks.append(block if is_text or isinstance(leaf, spaces.Box) else block.astype(np.int64, copy=False))
        return blocks

    def numbers(self, observation: Any, batch: bool) -> Array:
        """Every number in the observation, as it is."""
        blocks = self.blocks(observation, batch)
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)

    def from_numbers(self, numbers: Array) -> Any:
        """Undo `numbers` for a batch. Where observations hold text, `numbers` is an array of objects."""
        ends, parts = np.cumsum([len(low) for low, _ in self._bounds]), []
        for block, (_, leaf) in zip(np.hsplit(numbers, ends[:-1]), self.leaves, strict=True):
            if block.dtype == object:
                block = block.astype(str) if isinstance(leaf, AnyText) else np.array(block.tolist())
            parts.append(block.reshape(len(block), *leaf.shape))
        return _nested(self.space, iter(parts))

    def typed(self, batch: Any) -> Any:
        """A batch whose discrete parts have the types that their spaces do."""
        parts = zip(self.parts(batch), self.leaves, self.continuous, strict=True)
        return _nested(self.space, (x if free else x.astype(leaf.dtype, copy=False) for x, (_, leaf), free in parts))

    def flat_size(self) -> int:
        return int(spaces.flatdim(self.space))

    def flattened(self, observation: Any, batch: bool) -> Array:
        """Like `numbers`, but with each Discrete or MultiDiscrete number one-hot, as SB3 feeds its networks."""
        blocks = self.blocks(observation, batch)
        for k, (_, leaf) in enumerate(self.leaves):
            if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
                low, high = self._bounds[k]
                ends = np.cumsum(high - low + 1)
                hot = np.zeros((len(blocks[k]), ends[-1]), np.float32)
                np.put_along_axis(hot, blocks[k] - high - 1 + ends, 1, axis=1)
                blocks[k] = hot
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)

    def indices(self, observation: Any, batch: bool) -> Array:
        """Each finite observation's row in a table. The last number varies fastest."""
        offsets = self.numbers(observation, batch).astype(np.int64, copy=False) - self.low.astype(np.int64)
        return offsets[:, 0] if self.is_index else offsets @ np.cumprod([1, *self.counts[:0:-1]])[::-1]

    def index(self, observation: Any) -> int:
        """`indices` for one observation, quickly."""
        if self.is_index:
            try:
                index = operator.index(observation) - self.start
            except TypeError:
                index = -1
            return index if 0 <= index < self.size else int(self.indices(observation, False)[0])
        key = tuple(observation.tolist()) if type(observation) is np.ndarray and observation.ndim == 1 else observation
        try:
            index = self._indices.get(key, -1)
        except TypeError:  # it holds arrays or dicts
            index = self._indices.get(key := self.as_bytes(observation), -1)
        if index < 0:
            index = int(self.indices(observation, False)[0])
            if len(self._indices) < MAX_REMEMBERED:
                self._indices[key] = index
        return index

    def as_bytes(self, observation: Any) -> bytes:
        """One observation as a key for a dict. It has not always been checked against the space's bounds."""
        pieces = []
        for k, (part, (_, leaf)) in enumerate(zip(self.parts(observation), self.leaves, strict=True)):
            if part.shape != leaf.shape or not (part.dtype == leaf.dtype or part.dtype.kind == leaf.dtype.kind == "U"):
                part = self.blocks(observation, False)[k].astype(leaf.dtype)
            pieces.append(part.item().encode() + END_OF_TEXT if part.dtype.kind == "U" else part.tobytes())
        return b"".join(pieces)

    def from_bytes(self, key: bytes) -> Any:
        """Undo `as_bytes`."""
        parts: list[Any] = []
        for _, leaf in self.leaves:
            if isinstance(leaf, AnyText):
                text, key = key.split(END_OF_TEXT, 1)
                parts.append(text.decode())
            else:
                parts.append(np.frombuffer(key, leaf.dtype, math.prod(leaf.shape)).reshape(leaf.shape)[()])
                key = key[parts[-1].nbytes :]
        return _nested(self.space, iter(parts))

    def key(self, observation: Any) -> Any:
        """One checked observation in a form that can be compared: its index, or else its numbers."""
        return self.index(observation) if 0 < self.size < 2**62 else self.numbers(observation, False)

    def keys(self, batch: Any) -> list[Any]:
        """`key` for each of a batch of observations that have rows."""
        return self.indices(batch, True).tolist()

    def every(self) -> Any:
        """All the observations of a finite space as a batch, in the order of their indices."""
        return self.at_rows(np.arange(self.size))

    def at_rows(self, rows: Array) -> Any:
        """Undo `indices` for a batch."""
        digits = np.transpose(np.unravel_index(rows, self.counts))
        return self.typed(self.from_numbers(digits + self.low.astype(np.int64)))

    def by_row(self) -> list[Any]:
        """The observation of each row of a table."""
        if not self.size:
            raise AttributeError(f"the observations of {self.space} have no rows of their own")
        return list(self.unstack(self.every()))

    def stack(self, observations: Iterable[Any]) -> Any:
        """A batch of these observations."""
        columns = (
            np.array([reduce(operator.getitem, path, one) for one in observations], leaf.dtype)
            for path, leaf in self.leaves
        )
        return _nested(self.space, columns)

    def unstack(self, batch: Any) -> Any:
        """The observations in a batch, to be indexed or iterated."""
        if not isinstance(self.space, spaces.Tuple | spaces.Dict):
            return np.asarray(batch).tolist() if self.is_index else np.asarray(batch)
        if not isinstance(batch, tuple | dict):
            return list(map(tuple, batch))
        return [_nested(self.space, iter(parts)) for parts in zip(*self.parts(batch), strict=True)]
