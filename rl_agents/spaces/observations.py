"""Observations of any fixed-size space as indices or vectors."""

import math
import operator
from collections.abc import Iterator
from functools import reduce
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rl_agents import checks
from rl_envs.compiled import Array

MAX_DIMENSIONS = 1_000_000
MAX_REMEMBERED = 1_000_000


def _leaves(space: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for key, part in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from _leaves(part, (*path, key))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary | spaces.Box):
        yield path, space
    else:
        raise ValueError(f"observations must have a fixed size, which those of {space} do not")


def bounds(leaf: Any) -> tuple[Array, Array]:
    """The least and greatest value of each number in a space that has no parts."""
    if isinstance(leaf, spaces.Box):
        return leaf.low.ravel(), leaf.high.ravel()
    if isinstance(leaf, spaces.MultiBinary):
        return np.zeros(math.prod(leaf.shape), int), np.ones(math.prod(leaf.shape), int)
    low = np.ravel(leaf.start).astype(np.int64)
    return low, low + np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec).astype(np.int64) - 1


class Observations:
    """Reads one observation, or a batch in the form that vector envs give, and refuses any outside the space.

    A Box's bounds are not enforced, since many envs and wrappers overstep them.
    """

    def __init__(self, space: gym.Space[Any]) -> None:
        self.space, self.leaves = space, list(_leaves(space))
        if not self.leaves:
            raise ValueError(f"{space} holds nothing to observe")
        checks.size("an observation", sum(math.prod(leaf.shape) for _, leaf in self.leaves), MAX_DIMENSIONS)
        self.is_index, self.is_box = isinstance(space, spaces.Discrete), isinstance(space, spaces.Box)
        self.low, self.high = (
            np.concatenate(ends) for ends in zip(*(bounds(leaf) for _, leaf in self.leaves), strict=True)
        )
        self.size = 0
        """How many observations there are, or 0 if they are not finite."""
        if not any(isinstance(leaf, spaces.Box) for _, leaf in self.leaves):
            self.counts, self.start = (self.high - self.low + 1).tolist(), int(self.low[0])
            self.size = math.prod(self.counts)
        self._indices: dict[Any, int] = {}

    def _parts(self, observation: Any) -> list[Array]:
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
        return ValueError(f"observation {observation!r} is outside {self.space}")

    def is_batch(self, observation: Any) -> bool:
        return self._parts(observation)[0].ndim > len(self.leaves[0][1].shape)

    def blocks(self, observation: Any, batch: bool) -> list[Array]:
        """Each leaf's numbers, checked, with shape [observations, numbers]."""
        parts, blocks = self._parts(observation), []
        lead: Any = parts[0].shape[:1] if batch else ()
        for part, (_, leaf) in zip(parts, self.leaves, strict=True):
            if part.shape != lead + leaf.shape or part.dtype.kind not in "biuf":
                raise self.outside(observation)
            block = part.reshape(lead[0] if batch else 1, math.prod(leaf.shape))
            if isinstance(leaf, spaces.Box):
                good = np.isfinite(block)
            else:
                low, high = bounds(leaf)
                good = (block >= low) & (block <= high) & (block.dtype.kind != "f" or block == np.floor(block))
            if not good.all():
                raise self.outside(part[good.all(axis=1).argmin()].tolist() if batch else observation)
            blocks.append(block if isinstance(leaf, spaces.Box) else block.astype(np.int64, copy=False))
        return blocks

    def numbers(self, observation: Any, batch: bool) -> Array:
        """Every number in the observation, as it is."""
        blocks = self.blocks(observation, batch)
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)

    def flat_size(self) -> int:
        return int(spaces.flatdim(self.space))

    def flattened(self, observation: Any, batch: bool) -> Array:
        """Like `numbers`, but with each Discrete or MultiDiscrete number one-hot, as SB3 feeds its networks."""
        blocks = self.blocks(observation, batch)
        for k, (_, leaf) in enumerate(self.leaves):
            if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
                low, high = bounds(leaf)
                ends = np.cumsum(high - low + 1)
                hot = np.zeros((len(blocks[k]), ends[-1]), np.float32)
                np.put_along_axis(hot, blocks[k] - high - 1 + ends, 1, axis=1)
                blocks[k] = hot
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)

    def indices(self, observation: Any, batch: bool) -> Array:
        """Each finite observation's row in a table. The last number varies fastest."""
        offsets = self.numbers(observation, batch) - self.low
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
            return self._indices[key]
        except TypeError:  # it holds arrays or dicts
            return int(self.indices(observation, False)[0])
        except KeyError:
            index = int(self.indices(observation, False)[0])
        if len(self._indices) < MAX_REMEMBERED:
            self._indices[key] = index
        return index

    def key(self, observation: Any) -> Any:
        """One checked observation in a form that can be compared: its index, or else its numbers."""
        return self.index(observation) if 0 < self.size < 2**62 else self.numbers(observation, False)

    def every(self) -> Any:
        """All the observations of a finite space as a batch, in the order of their indices."""
        columns = iter(np.unravel_index(np.arange(self.size), self.counts) + self.low[:, None])

        def build(space: Any) -> Any:
            if isinstance(space, spaces.Dict):
                return {key: build(part) for key, part in space.spaces.items()}
            if isinstance(space, spaces.Tuple):
                return tuple(map(build, space.spaces))
            block = np.stack([next(columns) for _ in range(math.prod(space.shape))], axis=-1)
            return block.reshape(-1, *space.shape).astype(space.dtype)

        return build(self.space)

    def stack(self, observations: list[Any]) -> Any:
        """A batch of these observations."""
        if not isinstance(self.space, spaces.Tuple | spaces.Dict):
            return np.array(observations, self.space.dtype)
        from gymnasium.vector.utils import concatenate, create_empty_array

        out: Any = create_empty_array(self.space, len(observations))
        return concatenate(self.space, observations, out)

    def unstack(self, batch: Any) -> Any:
        """The observations in a batch, to be indexed or iterated."""
        from gymnasium.vector.utils import batch_space, iterate

        if isinstance(self.space, spaces.Tuple | spaces.Dict):
            return list(
                iterate(batch_space(self.space), batch) if isinstance(batch, tuple | dict) else map(tuple, batch)
            )
        return np.asarray(batch).tolist() if self.is_index else np.asarray(batch)
