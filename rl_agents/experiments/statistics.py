"""Estimates over runs, with 95% bootstrap intervals. The same runs always give the same interval.

SciPy is not used, since importing its statistics takes longer than many a comparison. The tests check against it.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

RESAMPLES = 1999
NUMBERS_PER_BATCH = 2**21
FEWEST_FOR_A_VERDICT = 5
NORMAL_QUANTILE = 1.959963984540054  # 97.5% of a standard normal lies below it


class Estimate(NamedTuple):
    """A value with its 95% interval: numbers, or arrays for a curve. One run gives NaN bounds."""

    value: Any
    low: Any
    high: Any


def mean(values: Any) -> Estimate:
    """The mean over runs, which lie along the last axis."""
    values = np.asarray(values, float)
    first, n = values[..., :1], values.shape[-1]

    def resampled(batch: int, size: int) -> np.ndarray:
        return first + (values - first) @ _times_picked(n, batch, size).astype(float).T / n

    return _estimate(values.mean(-1), resampled, 1, n)


def interquartile_mean(scores: Sequence[Any]) -> Estimate:
    """The mean of the middle half of all runs. `scores` has an array for each env, and each is resampled apart."""
    table = np.array(scores, float)
    n_envs, n = table.shape

    def middle(pooled: np.ndarray) -> Any:
        return np.sort(pooled)[..., table.size // 4 : table.size - table.size // 4].mean(-1)

    def resampled(batch: int, size: int) -> np.ndarray:
        picks = np.random.default_rng(batch).integers(n, size=(n_envs, size, n))
        return middle(np.hstack([row[each] for row, each in zip(table, picks, strict=True)]))

    return _estimate(middle(table.ravel()), resampled, n_envs, n)


def gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """By how much each run of one agent is ahead of the other's with the same seed. Rounding counts as nothing."""
    return np.where(np.isclose(first, second, rtol=1e-12, atol=0), 0.0, first - second)


def verdict(difference: Estimate, n_runs: int) -> str:
    """Whether the first of two agents is "better" or "worse", or the runs are "inconclusive"."""
    if n_runs < FEWEST_FOR_A_VERDICT:
        return "inconclusive"
    return "better" if difference.low > 0 else "worse" if difference.high < 0 else "inconclusive"


def student_quantile(degrees: int) -> float:
    """The t below which 97.5% of Student's distribution lies. The angle atan(t / √ν) has the density cos^(ν - 1)."""
    edges = np.linspace(0, min(math.pi / 2, 10 / math.sqrt(degrees)), 4001)
    area = np.append(0, np.cos((edges[:-1] + edges[1:]) / 2) ** (degrees - 1)).cumsum()
    return math.sqrt(degrees) * math.tan(np.interp(0.95 * area[-1], area, edges))


@functools.lru_cache(16)  # every mean of a comparison is over the same number of runs
def _times_picked(n: int, batch: int, size: int) -> np.ndarray:
    """[size, n]: how often each resample of a batch holds each run. A few rows at a time stay in the CPU's cache."""
    random, counts = np.random.default_rng(batch), np.empty((size, n), np.uint8)
    for rows in np.array_split(counts, min(size, 1 + counts.size // 2**14)):
        places = random.integers(n, size=rows.shape) + n * np.arange(len(rows))[:, None]
        rows[:] = np.bincount(places.ravel(), minlength=rows.size).reshape(rows.shape)
    return counts


def _estimate(value: Any, resampled: Callable[[int, int], np.ndarray], n_envs: int, n: int) -> Estimate:
    """A percentile bootstrap is too narrow for few runs, so it is widened by the ratio of Student's interval to it.

    :param resampled: the statistic of each resample in a batch, given the batch's number and size.
    """
    if n == 1:
        return _plain(value, value * math.nan, value * math.nan)
    size = max(1, NUMBERS_PER_BATCH // (n_envs * n))
    batches = [resampled(batch, min(size, RESAMPLES - done)) for batch, done in enumerate(range(0, RESAMPLES, size))]
    low, high = np.percentile(np.concatenate(batches, -1), [2.5, 97.5], axis=-1)
    wider = math.sqrt(n / (n - 1)) * student_quantile(n_envs * (n - 1)) / NORMAL_QUANTILE * (low != high)
    return _plain(value, value - wider * np.maximum(value - low, 0), value + wider * np.maximum(high - value, 0))


def _plain(*parts: Any) -> Estimate:
    return Estimate(*(part if np.ndim(part) else float(part) for part in parts))
