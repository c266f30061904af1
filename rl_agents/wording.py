"""Counts and lists in plain English."""

from collections.abc import Sequence

from rl_envs.wording import counted

__all__ = ["counted", "listed"]


def listed(names: Sequence[str], most: int = 4) -> str:
    """As in "A, B and C". Past `most` names, the rest are only counted."""
    *first, last = names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1:,} others"]
    return f"{', '.join(first)} and {last}" if first else last
