"""The running mean and variance that Gymnasium's and SB3's normalising wrappers keep."""

import math
from typing import Any

import numpy as np

from rl_envs.compiled import Array, Part
from rl_envs.twins.original import method_unmodified
from rl_envs.twins.wrapped.base import WrapperTwin


class RunningMeanStd(Part, trusted=True):
    """For each of some numbers. Chan, Golub and LeVeque's way of merging a batch into all that came before."""

    mean: Array
    var: Array
    count: float = 0.0

    def number(self, x: Any) -> Any:
        """`x` in the precision of the arrays."""
        return np.float64(x)

    def merge(self, j: int, batch_mean: Any, batch_squares: Any, batch_count: int) -> None:
        """Take in a batch of number j. `batch_squares` is its variance times its count. The caller adds to `count`."""
        count, n, total = self.number(self.count), self.number(batch_count), self.number(self.count + batch_count)
        delta = batch_mean - self.mean[j]
        self.mean[j] += delta * n / total
        self.var[j] = (self.var[j] * count + batch_squares + delta * delta * count * n / total) / total

    def std(self, j: int, epsilon: float) -> Any:
        return self.number(math.sqrt(self.var[j] + self.number(epsilon)))

    def read(self, original: Any) -> None:
        self.mean[:], self.var[:], self.count = np.ravel(original.mean), np.ravel(original.var), original.count

    def write(self, original: Any) -> None:
        shape, original.count = np.shape(original.mean), self.count
        original.mean, original.var = self.mean.reshape(shape).copy()[()], self.var.reshape(shape).copy()[()]


class SingleRunningMeanStd(RunningMeanStd, trusted=True):
    def number(self, x: Any) -> Any:
        return np.float32(x)


class Columns(Part, trusted=True):
    """A batch with a row for each env, whose columns' means and variances are worked out as NumPy does it."""

    data: Array
    terms: Array
    additions: Array

    def __init__(self, data: Array) -> None:
        n, width = data.shape
        self.data, self.terms = data, np.zeros(n, np.float32 if data.dtype == np.float32 else np.float64)
        additions = _pairwise(0, n) if width == 1 else [(0, i) for i in range(1, n)]
        self.additions = np.array(additions, np.int64).reshape(-1, 2)

    def mean_of_terms(self) -> Any:
        terms = self.terms
        for k in range(len(self.additions)):
            terms[self.additions[k, 0]] += terms[self.additions[k, 1]]
        terms[0] /= len(terms)
        return terms[0]

    def add_to(self, statistics: RunningMeanStd) -> None:
        terms, n = self.terms, len(self.terms)
        for j in range(self.data.shape[1]):
            for i in range(n):
                terms[i] = self.data[i, j]
            mean = self.mean_of_terms()
            for i in range(n):
                terms[i] = (self.data[i, j] - mean) * (self.data[i, j] - mean)
            terms[0] = self.mean_of_terms() * n
            statistics.merge(j, mean, terms[0], n)
        statistics.count += n


def _pairwise(first: int, n: int) -> list[tuple[int, int]]:
    """How NumPy sums n adjacent terms into the first: each pair (a, b) adds term b to term a."""
    if n > 128:
        half = n // 16 * 8
        return [*_pairwise(first, half), *_pairwise(first + half, n - half), (first, first + half)]
    in_eights = n - n % 8
    pairs = [(i % 8, i) for i in range(8, in_eights)]
    pairs += [(0, 1), (2, 3), (0, 2), (4, 5), (6, 7), (4, 6), (0, 4)] if in_eights else []
    pairs += [(0, i) for i in range(max(in_eights, 1), n)]
    return [(first + a, first + b) for a, b in pairs]


def new_statistics(size: int, single: bool = False) -> RunningMeanStd:
    kind, dtype = (SingleRunningMeanStd, np.float32) if single else (RunningMeanStd, np.float64)
    return kind(mean=np.zeros(size, dtype), var=np.ones(size, dtype))


def check_statistics(twin: WrapperTwin, original: Any, shape: tuple[int, ...], dtype: Any = np.float64) -> None:
    """Refuse the twin's wrapper unless `original` is its library's own `RunningMeanStd`, with such arrays."""
    twin.require(method_unmodified(original, type(original), "update"), "has edited statistics")
    mean, var, count, epsilon = (
        np.asarray(original.mean),
        np.asarray(original.var),
        original.count,
        twin.wrapper.epsilon,
    )
    fit = mean.shape == var.shape == shape and mean.dtype == var.dtype == dtype == np.result_type(var, count, epsilon)
    twin.require(fit, "has statistics of another shape or precision than usual")
    is_sound = min(twin.number(count), twin.number(epsilon) + var.min()) > 0 and math.isfinite((mean + var).sum())
    twin.require(is_sound, "has statistics that are not finite, or no variance")
    twin.statistics += (original,)
