"""Counts and lists in plain English."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    """As in "1 step" and "2,000 steps"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[str], most: int = 4) -> str:
    """As in "A, B and C". Past `most` names, the rest are only counted."""
    *first, last = names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1:,} others"]
    return f"{', '.join(first)} and {last}" if first else last
