"""Envs that were written for `gym`, which Gymnasium replaced."""

import inspect
import re
import sys
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

STEP = (
    "step must return (observation, reward, terminated, truncated, info): in place of `done`, give `terminated` for a "
    "true ending and `truncated` for a time limit"
)
RESET = "reset must be `def reset(self, seed=None, options=None)`, and return (observation, info), where info may be {}"
SYMPTOMS = {STEP: r"expected 5, got 4", RESET: r"unpack.*(expected 2|non-iterable)|0-d array|argument '(seed|options)'"}


def is_old_env(env: Any) -> bool:
    return isinstance(env, getattr(sys.modules.get("gym"), "Env", ())) and not isinstance(env, gym.Env)


def through_shimmy(env: Any) -> gym.Env[Any, Any]:
    """An env of the old `gym` as one of Gymnasium's."""
    try:
        import shimmy
    except ImportError:
        raise TypeError(
            f"{type(env).__name__} is written for the old `gym`. Run `pip install shimmy`, or change it: write "
            f"`import gymnasium as gym`; {RESET}; {STEP}"
        ) from None
    if "seed" in inspect.signature(env.unwrapped.reset).parameters:
        return shimmy.GymV26CompatibilityV0(env=env)
    if not hasattr(env, "seed"):  # Shimmy calls it, and gym 0.26 has dropped the default that did nothing
        env.seed = _ignore_seed
    return shimmy.GymV21CompatibilityV0(env=env)


def _ignore_seed(seed: int | None = None) -> None:
    pass


class explaining(NamedTuple):
    """Say what to change if the env fails as those do that break STEP or RESET, even inside a wrapper."""

    requirement: str

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        if isinstance(error, TypeError | ValueError) and re.search(SYMPTOMS[self.requirement], str(error)):
            raise kind(f"{error}. If the env is written for the old `gym`: {self.requirement}") from error


def require_info(info: Any) -> None:
    """A bare observation of two numbers unpacks as if it were (observation, info)."""
    if np.isscalar(info) or isinstance(info, np.ndarray):
        raise TypeError(f"the env's {RESET}")
