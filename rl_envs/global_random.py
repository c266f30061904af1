"""Private streams for an env that draws from `random` or `np.random`."""

import random
from typing import Any, Self

import numpy as np

GlobalState = tuple[Any, Any]
WORDS = 625  # of a Mersenne Twister, with its position last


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

    def as_array(self) -> np.ndarray:
        """Where the streams stand, as numbers to save. NaN stands for no spare normal draw."""
        with self:
            (_, words, spare), (_, key, position, has_spare, numpy_spare) = random.getstate(), np.random.get_state()
        return np.array([*words, *key, position, spare, numpy_spare if has_spare else None], float)  # type: ignore[misc]

    @classmethod
    def from_array(cls, numbers: np.ndarray) -> Self:
        """Undo `as_array`."""
        if numbers.shape != (2 * WORDS + 2,) or not (0 <= numbers[:-2].min() <= numbers[:-2].max() < 2**32):
            raise ValueError("the state of the global random streams is damaged")
        (python, numpy), spares = numbers[:-2].astype(np.int64).reshape(2, WORDS), numbers[-2:].astype(float).tolist()
        if max(python[-1], numpy[-1]) >= WORDS:
            raise ValueError("the position in a global random stream is damaged")
        streams, has_spare = cls(0), ~np.isnan(spares)
        streams.state = (
            (3, tuple(python.tolist()), spares[0] if has_spare[0] else None),
            ("MT19937", numpy[:-1], numpy[-1], int(has_spare[1]), spares[1]),
        )
        return streams
