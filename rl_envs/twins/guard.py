"""The checks of `DynamicsEnv.step` in compiled code, between a user's dynamics and the loops that trust them."""

import math
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from rl_envs.compiled import Array, Part
from rl_envs.compiled.primitives import copy_numbers
from rl_envs.dynamics import Dynamics


class DiscreteActions(Part, trusted=True):
    def convert(self, action: Any) -> Any:
        return action


class BoxActions(DiscreteActions):
    action: Array
    low: Array
    high: Array

    def __init__(self, space: Any) -> None:
        self.action, self.low, self.high = np.zeros(space.shape), space.low.astype(float), space.high.astype(float)

    def convert(self, action: Array) -> Array:
        for i in range(len(self.action)):
            self.action[i] = min(max(action[i], self.low[i]), self.high[i])
        return self.action


class Guard(Dynamics):
    """For a Box of observations. A guard and all that it calls check their indices, so the rest need not."""

    is_guard: ClassVar[bool] = True
    inner: Dynamics
    actions: DiscreteActions
    observation: Array
    counts: Array  # how many values each number of a finite observation can take

    def reset(self, random: Any) -> None:
        self.inner.reset(random)

    def step(self, action: Any, random: Any) -> tuple[float, bool]:
        reward, terminated = self.inner.step(self.actions.convert(action), random)
        if not math.isfinite(reward) or isinstance(terminated, float) or not 0 <= terminated <= 1:
            raise ValueError("step must return a finite reward and then True or False")
        return float(reward), bool(terminated)

    def numbers(self) -> Array:
        """Fill `observation`."""
        if not copy_numbers(self.observation, self.inner.observe()):
            raise ValueError("observe returned more or fewer numbers than the observation space has")
        return self.observation

    def record(self) -> None:
        """Fill `observation`, and check it."""
        self.observe()

    def observe(self) -> Any:
        for number in self.numbers():
            if not math.isfinite(number):
                raise ValueError("observe returned NaN or infinity, which is outside the observation space")
        return self.observation


class MultiDiscreteGuard(Guard):
    def observe(self) -> int:
        """The observation's index, in which the last number varies fastest."""
        numbers, index = self.numbers(), 0
        for i in range(len(numbers)):
            if not (0 <= numbers[i] < self.counts[i] and numbers[i] == int(numbers[i])):
                raise ValueError("observe returned a number outside the observation space")
            index = index * self.counts[i] + int(numbers[i])
        return index


class DiscreteGuard(Guard):
    size: int

    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)
        self.size = self.counts[0]

    def record(self) -> None:
        self.observation[0] = self.observe()

    def observe(self) -> int:
        index = self.inner.observe()
        if isinstance(index, float) or not 0 <= index < self.size:
            raise ValueError("observe returned a number outside the observation space")
        return int(index)


def guarded(dynamics: Dynamics, observations: Any, actions: Any) -> Guard:
    """`dynamics` behind the guard for these spaces."""
    kinds = {spaces.Box: Guard, spaces.MultiDiscrete: MultiDiscreteGuard, spaces.Discrete: DiscreteGuard}
    kind = kinds[type(observations)]
    return kind(
        inner=dynamics,
        actions=BoxActions(actions) if actions.shape else DiscreteActions(),
        observation=np.zeros(
            math.prod(observations.shape), float if kind is MultiDiscreteGuard else observations.dtype
        ),
        counts=np.array(getattr(observations, "nvec", getattr(observations, "n", 0)), np.int64).ravel(),
    )
