"""Logging under SB3's key names: through SB3's own logger if the caller has imported it, else through this one."""

import re
import sys
import time
from numbers import Real
from pathlib import Path
from typing import Any


def make_logger(verbose: int, tensorboard_log: Any = None, name: str = "", new_run: bool = True) -> Any:
    """A logger for one run. As in SB3, runs in `tensorboard_log` are folders numbered `name`_1, `name`_2 and so on."""
    if (utils := sys.modules.get("stable_baselines3.common.utils")) is not None:
        return utils.configure_logger(verbose, tensorboard_log and str(tensorboard_log), name, new_run)
    if tensorboard_log is None:
        return Logger(verbose > 0)
    stem = Path(tensorboard_log, f"{name}_")
    runs = (re.fullmatch(rf"{re.escape(stem.name)}(\d+)", path.name) for path in stem.parent.glob("*"))
    latest = max((int(run[1]) for run in runs if run), default=0)
    return Logger(verbose > 0, Path(f"{stem}{latest + new_run}"))


class Logger:
    """Collects numbers with `record`, and on `dump` prints them and writes them for TensorBoard."""

    def __init__(self, prints: bool, folder: Path | None = None) -> None:
        self.prints, self.dir = prints, None if folder is None else str(folder)
        self.name_to_value: dict[str, Any] = {}
        self.name_to_excluded: dict[str, tuple[str, ...]] = {}
        self.writer = None
        if folder is not None:
            try:
                from tensorboard.summary.writer.event_file_writer import EventFileWriter
            except ImportError:
                raise ImportError("tensorboard_log needs TensorBoard: pip install tensorboard") from None
            self.writer = EventFileWriter(str(folder))

    def get_dir(self) -> str | None:
        return self.dir

    def record(self, key: str, value: Any, exclude: str | tuple[str, ...] | None = None) -> None:
        self.name_to_value[key] = value
        self.name_to_excluded[key] = (exclude,) if isinstance(exclude, str) else exclude or ()

    def _for(self, output: str) -> dict[str, Any]:
        return {
            key: value for key, value in sorted(self.name_to_value.items()) if output not in self.name_to_excluded[key]
        }

    def dump(self, step: int = 0) -> None:
        if self.prints and (shown := self._for("stdout")):
            texts = {key: f"{value:.4g}" if isinstance(value, float) else str(value) for key, value in shown.items()}
            left, right = max(map(len, texts)), max(map(len, texts.values()))
            rule = "-" * (left + right + 7)
            print(rule, *(f"| {key:{left}} | {text:{right}} |" for key, text in texts.items()), rule, sep="\n")
        if self.writer is not None:
            from tensorboard.compat.proto.event_pb2 import Event
            from tensorboard.compat.proto.summary_pb2 import Summary

            numbers = {key: value for key, value in self._for("tensorboard").items() if isinstance(value, Real)}
            summary = Summary(
                value=[Summary.Value(tag=key, simple_value=float(value)) for key, value in numbers.items()]
            )
            self.writer.add_event(Event(wall_time=time.time(), step=step, summary=summary))
            self.writer.flush()
        self.name_to_value.clear()

    def close(self) -> None:
        if self.writer is not None:
            self.writer.close()
            self.writer = None
