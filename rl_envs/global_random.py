"""Private streams for an env that draws from `random` or `np.random`."""

import random
from typing import Any, Self

import numpy as np

GlobalState = tuple[Any, Any]


def _get_state() -> GlobalState:
    return random.getstate(), np.random.get_state(legacy=False)


def _set_state(state: GlobalState) -> None:
    random.setstate(state[0])
    np.random.set_state(state[1])


class GlobalRandom:
    """Inside a `with` block, `random` and `np.random` draw from this object's streams, which start from `seed`.

    Each block goes on where the last one stopped, and leaves the caller's own streams as they were.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.state: GlobalState | None = None
        """Where the streams stood when the last block ended."""
        self._outer: list[GlobalState] = []

    def __enter__(self) -> Self:
        self._outer.append(_get_state())
        if len(self._outer) > 1:  # the streams are in force already
            return self
        if self.state is None:
            random.seed(self.seed)
            np.random.seed(self.seed % 2**32)
        else:
            _set_state(self.state)
        return self

    def __exit__(self, *_: object) -> None:
        outer = self._outer.pop()
        if not self._outer:
            self.state = _get_state()
            _set_state(outer)
