"""The rows of a table over a space that is too large to lay out: one for each observation that has been met."""

import copy
import itertools
from collections.abc import Mapping
from typing import Any, Self

import gymnasium as gym
import numpy as np

from rl_agents import checks
from rl_agents.spaces.observations import END_OF_TEXT, Observations
from rl_envs.compiled import Array

FIRST_ROWS = 4096
MAX_LAID_OUT_BOX = 2**22  # entries of a table over an integer Box
SAVED = "observations/"


class MetObservations(Observations):
    """Numbers observations in the order in which learning meets them, as the keys of a dict.

    All others read the last of the `n_rows`. It is never learned, and so keeps the initial values.
    """

    grows = True

    def __init__(self, space: gym.Space[Any]) -> None:
        super().__init__(space, for_table=True)
        self.size, self.n_rows = 0, FIRST_ROWS
        self.rows: dict[bytes, int] = {}

    @property
    def free_rows(self) -> int:
        return self.n_rows - 1 - len(self.rows)

    def with_room_for(self, more: int) -> Self:
        """These observations, for a table that has doubled until that many more would fit."""
        larger = copy.copy(self)
        while larger.free_rows < more:
            larger.n_rows *= 2
        return larger

    def key(self, observation: Any) -> bytes:
        if (key := self.as_bytes(observation)) not in self.rows:
            self.blocks(observation, False)
        return key

    def keys(self, batch: Any) -> list[bytes]:
        columns = []
        for block, (_, leaf) in zip(self.blocks(batch, True), self.leaves, strict=True):
            if block.dtype.kind == "U":
                columns.append([text.encode() + END_OF_TEXT for text in block[:, 0].tolist()])
            else:
                block = np.ascontiguousarray(block, leaf.dtype)
                columns.append(block.view(f"V{block.shape[1] * block.itemsize}")[:, 0].tolist())
        return list(map(b"".join, zip(*columns, strict=True)))

    def index(self, observation: Any) -> int:
        return self.rows.get(self.key(observation), self.n_rows - 1)

    def indices(self, observation: Any, batch: bool) -> Array:
        keys = self.keys(observation) if batch else [self.key(observation)]
        return np.array([self.rows.get(key, self.n_rows - 1) for key in keys], np.int64)

    def add(self, key: bytes) -> int:
        """The row for `key`, which gets the next free one if it is new."""
        if key not in self.rows and self.free_rows < 1:
            raise RuntimeError("the table has no free row")
        return self.rows.setdefault(key, len(self.rows))

    def at_rows(self, rows: Array) -> Any:
        raise ValueError("a table that grows does not keep an episode's last observation")

    def by_row(self) -> list[Any]:
        return list(map(self.from_bytes, self.rows))

    def export(self) -> dict[str, Any]:
        """The arrays and numbers to save, by path."""
        return {
            f"{SAVED}n_rows": self.n_rows,
            f"{SAVED}bytes": np.frombuffer(b"".join(self.rows), np.uint8),
            f"{SAVED}ends": np.cumsum([len(key) for key in self.rows], dtype=np.int64),
        }

    @classmethod
    def restore(cls, space: gym.Space[Any], values: Mapping[str, Any]) -> Self:
        """Undo `export`."""
        met, data, ends = cls(space), values[f"{SAVED}bytes"].tobytes(), [0, *values[f"{SAVED}ends"].tolist()]
        met.n_rows = checks.whole("the number of rows", values[f"{SAVED}n_rows"], len(ends), checks.MAX_WEIGHTS)
        if (np.diff(ends) <= 0).any() or ends[-1] != len(data):
            raise ValueError("the table's observations do not fit their lengths")
        met.rows = {data[start:end]: row for row, (start, end) in enumerate(itertools.pairwise(ends))}
        if len(met.rows) < len(ends) - 1:
            raise ValueError("an observation has two rows of the table")
        return met


def table_observations(space: gym.Space[Any], n_columns: int) -> Observations:
    """How a table with that many columns reads `space`: laid out in full where that is affordable."""
    observations = Observations(space, for_table=True)
    has_box = any(isinstance(leaf, gym.spaces.Box) for _, leaf in observations.leaves)
    fits = 0 < observations.size * n_columns <= (MAX_LAID_OUT_BOX if has_box else checks.MAX_WEIGHTS)
    return observations if fits or any(observations.continuous) else MetObservations(space)
