"""Finished runs on disk, as files of JSON lines that are only ever added to."""

import contextlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from rl_agents.experiments.jobs import Job
from rl_agents.experiments.runs import CRASHED, Run


class Store:
    """The stored runs of one job, in `folder`. Files are named after the job's fingerprint.

    A fingerprint can miss a change, such as one to a data file. So a file is used only if one of its runs is done
    again with the same result, and otherwise a new file is begun beside it.
    """

    def __init__(self, folder: Path, job: Job) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.job = job
        key, self._files = job.fingerprint(), dict[Path, dict[int, Run]]()
        while (path := folder / f"{key}-{len(self._files) + 1}.jsonl").exists():
            self._files[path] = _read(path, len(job.task.points))
        self.path = path
        """Where new runs go."""

    def seeds_to_repeat(self) -> list[int]:
        """The seed of one run from each file."""
        return sorted({_best(runs).seed for runs in self._files.values() if runs})

    def reusable(self, repeated: Mapping[int, Run]) -> dict[int, Run]:
        """The runs, by seed, of the file that agrees with the `repeated` ones. New runs are added to that file."""
        for path, runs in self._files.items():
            if not runs or (stored := _best(runs)).agrees_with(repeated[stored.seed]):
                self.path = path
                return runs
        return {}

    def add(self, runs: Iterable[Run]) -> None:
        """Keep these runs. One that crashed is tried again next time, since the cause may have passed."""
        # The line break comes first, so that a line that was cut short cannot spoil the next.
        lines = "".join(f"\n{json.dumps(run._asdict())}" for run in runs if run.status != CRASHED)
        with self.path.open("ab") as file:
            file.write(lines.encode())


def _read(path: Path, n_points: int) -> dict[int, Run]:
    """A line that was cut short or damaged is left out, so that its run is done again."""
    runs = {}
    for line in path.read_bytes().splitlines():
        with contextlib.suppress(ValueError, TypeError):
            run = Run(**json.loads(line))
            if len(run.policy) == len(run.online) == len(run.seconds) == n_points:
                runs[run.seed] = run
    return runs


def _best(runs: Mapping[int, Run]) -> Run:
    """The run that earned most while learning. It is the likeliest to have met a rare reward."""
    return max(runs.values(), key=lambda run: np.fmax(run.online_mean, -np.inf))
