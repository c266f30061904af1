"""Sparing the garbage collector's searches while objects that will last are being made."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def no_garbage_collection(lasting: bool = False) -> Iterator[None]:
    """For importing and compiling, which keep most of what they make. Collection is afterwards as it was.

    :param lasting: whether nearly all is kept, so that it can join the oldest generation without being searched.
    """
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if lasting and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
        if was_on:
            gc.enable()
