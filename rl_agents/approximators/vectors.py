"""Vectors with an entry for each weight: gradients and eligibility traces."""

import numpy as np

from rl_agents.checks import require_below
from rl_envs.compiled import Array, Derived, Part, vectorized

NEGLIGIBLE = 1e-12
ALIGNMENT = 64


def aligned_zeros(size: int, dtype: type) -> Array:
    """Zeros that start on a cache line, where SIMD loads are fastest."""
    raw: Array = np.zeros(size + ALIGNMENT, dtype)
    return raw[-raw.ctypes.data % ALIGNMENT // raw.itemsize :][:size]


class Vector(Part, trusted=True):
    """A dense vector. Callers walk the `count` entries held: `values[k]` belongs to weight `index(k)`."""

    values: Array
    count: Derived[int]

    def __init__(self, size: int, dtype: type) -> None:
        self.values, self.count = aligned_zeros(size, dtype), size

    def index(self, k: int) -> int:
        return k

    def get(self, i: int) -> float:
        return self.values[i]

    def slot(self, i: int) -> int:
        """The k that holds weight i's entry."""
        return i

    def add(self, i: int, amount: float) -> None:
        self.values[self.slot(i)] += amount

    def add_scaled(self, other: "Vector", scale: float) -> None:
        factor = self.values.dtype.type(scale)
        for k in range(other.count):
            self.add(other.index(k), factor * other.values[k])

    def scale(self, scale: float) -> None:
        factor = self.values.dtype.type(scale)
        for k in range(self.count):
            self.values[k] *= factor

    @vectorized
    def squared_norm(self) -> float:
        total = self.values.dtype.type(0)
        for k in range(self.count):
            total += self.values[k] * self.values[k]
        return total

    def prune(self) -> None:
        """Zero the entries that have decayed to nothing."""
        zero, least = self.values.dtype.type(0), self.values.dtype.type(NEGLIGIBLE)
        for k in range(self.count):
            self.values[k] = zero if abs(self.values[k]) < least else self.values[k]

    def clear(self) -> None:
        for k in range(self.count):
            self.values[k] = 0

    def forget_indices(self) -> None:
        """`clear`, for a vector whose entries are 0 already."""

    def dense(self) -> Array:
        return self.values.copy()


class SparseVector(Vector, trusted=True):
    """Holds only the entries that were touched, so that its cost follows their number and not the table's size."""

    count: int
    indices: Array
    slots: Derived[Array]  # where each weight's entry is, if `indices` agrees: stale values never need clearing

    def __init__(self, size: int, dtype: type) -> None:
        self.values, self.count = np.zeros(size, dtype), 0
        self.indices, self.slots = np.zeros(size, np.int32), np.zeros(size, np.int32)

    def index(self, k: int) -> int:
        return self.indices[k]

    def holds(self, i: int) -> bool:
        return (self.slots[i] < self.count) & (self.indices[self.slots[i]] == i)

    def get(self, i: int) -> float:
        return self.values[self.slots[i]] if self.holds(i) else 0.0

    def slot(self, i: int) -> int:
        if not self.holds(i):
            self.slots[i], self.indices[self.count], self.values[self.count] = self.count, i, 0
            self.count += 1
        return self.slots[i]

    def prune(self) -> None:
        kept = 0
        for k in range(self.count):
            i, value = self.indices[k], self.values[k]
            self.slots[i], self.indices[kept], self.values[kept] = kept, i, value
            kept += abs(value) >= NEGLIGIBLE
        self.count = kept

    def clear(self) -> None:
        self.count = 0

    def forget_indices(self) -> None:
        self.clear()

    def dense(self) -> Array:
        result = np.zeros_like(self.values)
        result[self.indices[: self.count]] = self.values[: self.count]
        return result

    def rows_in_use(self) -> int:
        return self.count

    def check_loaded(self) -> None:
        require_below(self.count, len(self.slots) + 1, "a sparse vector's length")
        held = self.indices[: self.count]
        require_below(held, len(self.slots), "a sparse vector's indices")
        if len(np.unique(held)) != self.count:
            raise ValueError("a sparse vector's indices must differ")
        self.slots[held] = np.arange(self.count)
