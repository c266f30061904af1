"""An agent's reports, under SB3's key names."""

import time
from collections import deque
from typing import Any

import numpy as np

from rl_agents.history import History
from rl_agents.sb3.logger import make_logger


class Reporter:
    """Owns an agent's logger, and what its reports need to know about the present run."""

    def __init__(self) -> None:
        self.logger: Any = None
        self.is_users_logger = self.has_readers = False
        self.started, self.first_step = time.time(), 0

    def start(self, steps: int, verbose: int, folder: Any, name: str, new_run: bool, has_readers: bool) -> bool:
        """Open a run's logger, and return whether anyone is listening. With `has_readers`, callbacks may read it."""
        self.started, self.first_step, self.has_readers = time.time(), steps, has_readers
        if not self.is_users_logger:
            if self.logger is not None:
                self.logger.close()
            self.logger = None
            if verbose > 0 or folder is not None or has_readers:
                self.logger = make_logger(verbose, folder, name, new_run)
        return self.logger is not None

    def dump(
        self, logger: Any, report: dict[str, Any], steps: int, history: History, window: int, successes: deque[Any]
    ) -> None:
        """Log `report`, with the time and the means over the latest `window` episodes."""
        seconds = max(time.time() - self.started, 1e-9)
        for key, name in ("rollout/ep_rew_mean", "returns"), ("rollout/ep_len_mean", "lengths"):
            if len(latest := history.latest(name, window)):
                report[key] = float(np.mean(latest))
        if successes:
            report["rollout/success_rate"] = float(np.mean(successes))
        report["time/fps"] = int((steps - self.first_step) / seconds)
        report["time/time_elapsed"], report["time/total_timesteps"] = int(seconds), steps
        _record(logger, report)
        logger.dump(step=steps)
        if self.has_readers:  # they find these in `logger.name_to_value`, where SB3 leaves them until its next report
            _record(logger, {key: value for key, value in report.items() if key.startswith("train/")})


def _record(logger: Any, report: dict[str, Any]) -> None:
    for key, value in report.items():
        is_count = key == "train/n_updates" or (key.startswith("time/") and key != "time/fps")
        logger.record(key, value, exclude="tensorboard" if is_count else None)
