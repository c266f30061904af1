"""A sparse matrix of the chances of going on to each state, and its product with the values."""

from typing import Final

import numpy as np

from rl_envs.compiled import Array, Part, compiled, vectorized
from rl_envs.compiled.primitives import window

LONG_ROW = 16  # from this many outcomes on, a sum is quicker in several parts


@vectorized
def dot(weights: Array, values: Array) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] * values[i]
    return total


@compiled
def gathered_dot(weights: Array, states: Array, values: Array) -> float:
    """Four sums at once, so that no addition waits for the last. Vector instructions gather more slowly."""
    a = b = c = d = 0.0
    for i in range(0, len(weights) - 3, 4):
        a += weights[i] * values[states[i]]
        b += weights[i + 1] * values[states[i + 1]]
        c += weights[i + 2] * values[states[i + 2]]
        d += weights[i + 3] * values[states[i + 3]]
    for i in range(len(weights) // 4 * 4, len(weights)):
        a += weights[i] * values[states[i]]
    return (a + b) + (c + d)


class Transitions(Part, trusted=True):
    """Row i leads to `states[k]` with the chance `weights[k]`, for k from `first[i]` up to `last[i]`.

    An outcome that ends the episode has a weight of 0, and counts for nothing even beside an infinite value.
    """

    first: Array
    last: Array
    weights: Array
    states: Array
    consecutive: Array  # whether a row's states are s, s + 1, ..., so that they need not be read
    unrolled: Final[int]  # the length of every row, where they lie end to end; or 0 to look it up

    def __init__(self, first: Array, last: Array, weights: Array, states: Array, unrolled: int) -> None:
        self.first, self.last, self.weights, self.states, self.unrolled = first, last, weights, states, unrolled
        self.consecutive = np.zeros(len(first), bool)

    def begin(self, row: int) -> int:
        return row * self.unrolled if self.unrolled else self.first[row]

    def length(self, row: int) -> int:
        return self.unrolled if self.unrolled else self.last[row] - self.first[row]

    def mean(self, row: int, v: Array) -> float:
        """Σ p(s′) v(s′) over a row."""
        begin, length = self.begin(row), self.length(row)
        if length >= LONG_ROW:
            weights = window(self.weights, begin, length)
            if self.consecutive[row]:
                total = dot(weights, window(v, self.states[begin], length))
            else:
                total = gathered_dot(weights, window(self.states, begin, length), v)
            if total == total:  # otherwise it may have met 0 × ∞
                return total
        total = 0.0
        for i in range(length):
            weight, value = self.weights[begin + i], v[self.states[begin + i]]
            total += weight * value if weight > 0 else 0.0
        return total
