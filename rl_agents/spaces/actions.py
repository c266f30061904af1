"""Actions as rules see them, counted from 0 and flat, and as envs take them."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rl_agents import checks
from rl_agents.experience import Form
from rl_agents.spaces.observations import bounds
from rl_envs.compiled import Array

MAX_ACTIONS = 1_000_000
MAX_COMBINATIONS = 65_536


class Actions:
    """`n` counts a Discrete space's actions and is otherwise 0. `n_outputs` is what a policy's function must give.

    With `combine`, each combination of a MultiDiscrete or MultiBinary action's parts counts as one of `n` actions. The
    last part varies fastest.
    """

    def __init__(self, space: gym.Space[Any], combine: bool = False) -> None:
        if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary | spaces.Box):
            raise ValueError(f"the action space must be Discrete, MultiDiscrete, MultiBinary or Box, not {space}")
        self.space: Any = space
        self.continuous, self._is_flat = isinstance(space, spaces.Box), len(space.shape or ()) == 1
        self.is_plain_vector = self.continuous and self._is_flat and space.dtype == np.float32
        """Whether a rule's actions need only be clipped."""
        self.n, self.start = (int(space.n), int(space.start)) if isinstance(space, spaces.Discrete) else (0, 0)
        checks.size("an action", math.prod(space.shape or ()), MAX_ACTIONS)
        self.low, self.high = bounds(space)
        if self.continuous:
            self.n_outputs, self.form = len(self.low), Form(np.float32, len(self.low))
        else:
            self.counts = self.high - self.low + 1
            self.n_outputs = sum(self.counts.tolist())
            self.form = Form(np.int64, None, self.n) if self.n else Form(np.int64, len(self.low), self.counts)
        checks.size("a policy's output", self.n_outputs, MAX_ACTIONS)
        self.unchanged = bool(self.n and not self.start)
        """Whether a rule's actions are the env's own."""
        self.combinations: Array | None = None
        """If they are combined, each action's parts, counted from 0."""
        if combine and not (self.n or self.continuous):
            if np.log2(self.counts).sum() > math.log2(MAX_COMBINATIONS):
                raise ValueError(
                    f"{space} has over {MAX_COMBINATIONS:,} combinations, too many to learn a value for each: use a "
                    "policy agent, such as PPO"
                )
            self.n = self.n_outputs = math.prod(self.counts.tolist())
            self.strides = self.n // np.cumprod(self.counts)
            self.combinations = np.arange(self.n)[:, None] // self.strides % self.counts
            self.form = Form(np.int64, None, self.n)

    def to_env(self, chosen: Array) -> Array:
        """A rule's action, or a batch of them, as a new array for the env. Continuous ones are clipped to the space."""
        if self.combinations is not None:
            chosen = self.combinations[chosen]
        elif self.n:
            return chosen + self.start
        inside = np.minimum(np.maximum(chosen, self.low), self.high) if self.continuous else chosen + self.low
        typed = inside.astype(self.space.dtype, copy=False)
        return typed if self._is_flat else typed.reshape(chosen.shape[:-1] + self.space.shape)[()]

    def contains(self, numbers: Array) -> Any:
        """Which rows of an env's actions [actions, numbers] are in the space. A Box's bounds are not enforced."""
        if self.continuous:
            return np.isfinite(numbers).all(axis=-1)
        return ((numbers >= self.low) & (numbers <= self.high) & (numbers == np.floor(numbers * 1))).all(axis=-1)

    def from_numbers(self, numbers: Array) -> Array:
        """Such rows, if they are in the space, as a rule sees them."""
        if self.continuous:
            return numbers
        parts = (numbers - self.low).astype(np.int64)
        return parts @ self.strides if self.combinations is not None else parts[..., 0] if self.n else parts

    def from_env(self, action: Any) -> Any:
        """One action as a rule sees it."""
        if self.unchanged and isinstance(action, int | np.integer) and 0 <= action < self.n:
            return int(action)
        flat = np.ravel(action)
        if flat.shape != self.low.shape or flat.dtype.kind not in "biuf" or not self.contains(flat):
            raise ValueError(f"action {action!r} is outside {self.space}")
        return int(self.from_numbers(flat)) if self.n else self.from_numbers(flat)
