"""Keeping Ctrl-C out of short stretches of bookkeeping."""

import _signal as signal  # type: ignore[import-not-found]  # `signal` takes 3 µs a call to name each handler
import threading
from typing import Any


class uninterrupted:
    """Deliver a Ctrl-C that arrives during the block when the block ends."""

    heard: Any = None

    def __enter__(self) -> None:
        self.handler = signal.getsignal(signal.SIGINT)
        self.holds = callable(self.handler) and threading.get_ident() == threading.main_thread().ident
        if self.holds:
            signal.signal(signal.SIGINT, self.hear)

    def hear(self, *arguments: Any) -> None:
        self.heard = arguments

    def __exit__(self, *_: object) -> None:
        if self.holds:
            signal.signal(signal.SIGINT, self.handler)
            if self.heard:
                self.handler(*self.heard)
