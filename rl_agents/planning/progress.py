"""The work that a planner has done, sweep by sweep."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class Progress:
    """For each sweep: the largest change of a value, the time taken, and how many states were backed up."""

    def __init__(self) -> None:
        self._rows = np.empty(16, [("residuals", float), ("seconds", float), ("backups", np.int64)])
        self.sweeps, self._since = 0, perf_counter()

    def record(self, residual: float, backups: int) -> None:
        """Note a sweep that has just ended."""
        if self.sweeps == len(self._rows):
            self._rows = np.resize(self._rows, 2 * self.sweeps)
        now = perf_counter()
        self._rows[self.sweeps] = residual, now - self._since, backups
        self.sweeps, self._since = self.sweeps + 1, now

    def residual(self, ago: int = 0) -> float:
        """That of the latest sweep, or of an earlier one. Before the first it is infinite."""
        return float(self._rows["residuals"][self.sweeps - 1 - ago]) if ago < self.sweeps else np.inf

    def columns(self) -> dict[str, Any]:
        """The sweeps so far, as fields of a `Solution`."""
        return {name: self._rows[name][: self.sweeps] for name in ("residuals", "seconds", "backups")}

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the clock, while the caller looks at a step."""
        start = perf_counter()
        yield
        self._since += perf_counter() - start


def last(steps: Iterable[T]) -> T:
    """Take all the steps, and return the final one."""
    return deque(steps, maxlen=1)[0]
