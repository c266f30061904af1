"""What every benchmark shares: a result, and fair ways to time things."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

KEPT_SHARE = 0.8  # of the last release's speed: the floor wherever no other is set


class Result(NamedTuple):
    """Our figure beside a peer's. `unit` ends in "/s" for a rate; anything else is a cost, where less is better."""

    case: str
    ours: float
    peer: float
    unit: str
    peer_name: str
    floor: float | None = None
    goal: float | None = None

    @property
    def ratio(self) -> float:
        return self.ours / self.peer if self.unit.endswith("/s") else self.peer / self.ours


def seconds(*jobs: Callable[[], object], repeats: int = 3) -> list[float]:
    """The median time of each job, after one warm-up. The jobs take turns, so that drift hits all alike."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(repeats + 1):
        for job, record in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            record.append(time.perf_counter() - start)
    return [statistics.median(record[1:]) for record in times]


def python(*arguments: str, **options) -> str:
    """Run a new Python process and return what it printed."""
    return subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.PIPE, text=True, **options).stdout
