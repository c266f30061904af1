"""Counts and lists in plain English."""

import itertools
from collections.abc import Sequence

from rl_envs.wording import counted

__all__ = ["counted", "listed"]


def listed(names: Sequence[str], room: int = 120) -> str:
    """As in "A, B and C". Names for which there is no `room`, in characters, are only counted."""
    fitting = max(1, sum(end <= room for end in itertools.accumulate(len(name) + 2 for name in names)))
    rest = len(names) - fitting
    *first, last = [*names[:fitting], f"{rest:,} others"] if rest > 1 else names
    return f"{', '.join(first)} and {last}" if first else last
