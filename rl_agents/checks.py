"""Checks on the numbers that users give to agents, and the limits on size."""

from typing import Any

import numpy as np

from rl_envs import settings
from rl_envs.settings import flag, number, one_of

__all__ = ["flag", "number", "one_of", "require_below", "size", "whole"]

MAX_WEIGHTS = 128_000_000
MAX_NETWORK_WEIGHTS = 16_000_000
MAX_BUFFER_NUMBERS = 1_000_000_000
MAX_PER_ENV_NUMBERS = 250_000_000
MAX_ENVS = 65_536


def whole(name: str, value: Any, low: int = 0, high: int = 10**18) -> int:
    """A count, which by default may be anything that compiled code can hold."""
    return settings.whole(name, value, low, high)


def require_below(values: Any, limit: int, name: str) -> None:
    """Refuse indices outside 0 to `limit` - 1."""
    if np.size(values) and not 0 <= np.min(values) <= np.max(values) < limit:
        raise ValueError(f"{name} must lie between 0 and {limit - 1}")


def size(what: str, count: int, limit: int) -> None:
    """Refuse something too large before any memory is taken for it."""
    if count > limit:
        amount = f"{count:,}" if count < 10**18 else "over 1e18"
        raise ValueError(f"{what} would hold {amount} numbers; the limit is {limit:,}")
