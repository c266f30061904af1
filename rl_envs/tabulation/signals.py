"""The ways in which a call of the env is cut short."""

import linecache
import sys
from pathlib import Path
from types import FrameType

LIBRARIES = {"numpy", "scipy", "torch", "pygame", "matplotlib", "PIL", "pandas", "numba", *sys.stdlib_module_names}


class TabulationError(ValueError):
    """The env has no exact table that `tabulate` can find. The message gives the cause."""


class TooLargeError(TabulationError):
    """The search has passed one of its limits."""


class Signal(BaseException):
    """Passes through the env's code. It is also put in `raised`, in case a bare `except` there swallows it."""

    raised: list["Signal"] = []

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)
        self.raised.append(self)


class Restart(Signal):
    """An assumption about the env's attributes was wrong and has been corrected, so the search begins again."""


class Abandon(Signal):
    """The rest of this call is too unlikely to matter, or is followed elsewhere."""


class Refusal(Signal):
    """Becomes a `TabulationError` that names the line of the env that is running."""

    def __init__(self, cause: str) -> None:
        frame = env_frame()
        super().__init__(cause if frame is None else f"{cause} ({place(frame, frame.f_lineno)})")


def is_library(module: str | None) -> bool:
    """Whether a module is one that computes for envs, and keeps none of their state."""
    module = module or "builtins"
    is_ours = module.startswith(("rl_envs.tabulation", "rl_envs.compiled", "gymnasium.spaces", "gymnasium.utils"))
    if is_ours or module.partition(".")[0] not in LIBRARIES:
        return is_ours
    file = getattr(sys.modules.get(module), "__file__", None)  # a user's file may be called code.py or queue.py
    return file is None or module.partition(".")[0] not in sys.stdlib_module_names or file.startswith(sys.base_prefix)


def env_frame() -> FrameType | None:
    """The innermost frame of the env's own code, if that is running."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and is_library(frame.f_globals.get("__name__")):
        if frame.f_globals.get("__name__") == "rl_envs.tabulation.stepping":
            return None
        frame = frame.f_back
    return frame


def place(frame: FrameType, line: int) -> str:
    """A file, a line and its text, for a message."""
    file = frame.f_code.co_filename
    text = linecache.getline(file, line).strip()
    return f"{Path(file).name}, line {line}" + f": {text}" * bool(text)
