"""The ways in which a call of the env is cut short."""

import linecache
import os
import sys
import sysconfig
from functools import cache
from pathlib import Path
from types import FrameType

ENV_PACKAGES: set[str] = set()
CALLERS = {f"rl_envs.tabulation{module}" for module in ("", ".stepping", ".pictures", ".cache")}
"""The modules that call the env. No frame beyond theirs is the env's."""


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
    """Whether a module only computes for envs: it is installed, and no env that has been met comes from its package."""
    module = module or "builtins"
    if module.startswith(("rl_envs.tabulation", "rl_envs.compiled", "gymnasium.spaces", "gymnasium.utils", "_cython")):
        return True
    return module.partition(".")[0] not in ENV_PACKAGES and _is_installed(module)


@cache
def _is_installed(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    if module == "__main__" or file is None:
        return module.partition(".")[0] in sys.stdlib_module_names
    return file.startswith(sysconfig.get_path("stdlib")) or not {"site-packages", "dist-packages"}.isdisjoint(
        Path(file).parts
    )


def env_frame() -> FrameType | None:
    """The innermost frame of the env's own code, if that is running."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and is_library(frame.f_globals.get("__name__")):
        if frame.f_globals.get("__name__") in CALLERS:
            return None
        frame = frame.f_back
    return frame


def place(frame: FrameType, line: int) -> str:
    """A file, a line and its text, for a message."""
    file = frame.f_code.co_filename
    text = linecache.getline(file, line).strip()
    return f"{os.path.basename(file)}, line {line}" + f": {text}" * bool(text)
