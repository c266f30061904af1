"""Running statistics of observations and rewards, which fit learning to an env's units. Only learning moves them."""

import math
from typing import Any

import numpy as np

from rl_agents.experience import Rows, Transition
from rl_envs.compiled import Array, Derived, Part

MOST_DEVIATIONS = 10.0  # how far from its mean a standardised number may be
EARLY_STEPS = 10_000


class RunningMean(Part, trusted=True):
    """The mean and standard deviation of the numbers so far. Welford (1962)."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0

    def add(self, x: float) -> None:
        self.count += 1
        change = x - self.mean
        self.mean += change / self.count
        self.squares += change * (x - self.mean)

    def deviation(self) -> float:
        return math.sqrt(self.squares / self.count) if self.squares > 0 else 0.0

    def check_loaded(self) -> None:
        if not (self.count >= 0 and math.isfinite(self.mean) and 0 <= self.squares <= self.count * 1e290):
            raise ValueError("running statistics need a count, a finite mean and a finite sum of squares")


class Scale(Part, trusted=True):
    """The unit in which errors, a network's values and a bandit's confidence are measured. Here it is always 1."""

    def is_running(self) -> bool:
        return False

    def add(self, x: float) -> None:
        pass

    def unit(self) -> float:
        return 1.0

    def origin(self) -> float:
        return 0.0

    def to_env_units(self, outputs: Array, offsets: Array) -> None:
        pass


class RewardScale(RunningMean, Scale, trusted=True):
    """The deviation of u ← γu + r, the discounted sum of an episode's rewards so far. At γ = 0, that of the rewards."""

    def is_running(self) -> bool:
        return True

    def unit(self) -> float:
        if self.squares > 0:
            return self.deviation()
        return abs(self.mean) if self.mean != 0 else 1.0

    def origin(self) -> float:
        return self.mean

    def to_env_units(self, outputs: Array, offsets: Array) -> None:
        unit = max(self.unit(), abs(self.mean) / MOST_DEVIATIONS)  # or a large mean would be out of a network's reach
        for row in range(0, len(outputs), len(offsets)):
            for j in range(len(offsets)):
                outputs[row + j] = offsets[j] + unit * outputs[row + j]


class Inputs(Part, trusted=True):
    """How a network reads an observation. Here, as it is."""

    def add(self, x: Any) -> None:
        pass

    def read(self, x: Array, j: int) -> Any:
        return x[j]


class StandardizedInputs(Inputs, trusted=True):
    """Each number less its running mean, over its running deviation. One that has never varied reads as 0."""

    count: int = 0
    means: Array
    squares: Array
    factors: Array  # 1 / deviation

    def __init__(self, size: int) -> None:
        self.means, self.squares, self.factors = np.zeros(size), np.zeros(size), np.ones(size)

    def add(self, x: Array) -> None:
        self.count += 1
        for j in range(len(self.means)):
            change = x[j] - self.means[j]
            self.means[j] += change / self.count
            self.squares[j] += change * (x[j] - self.means[j])
            self.factors[j] = math.sqrt(self.count / self.squares[j]) if self.squares[j] > 0 else 0.0

    def read(self, x: Array, j: int) -> Any:
        return np.float32(min(max((x[j] - self.means[j]) * self.factors[j], -MOST_DEVIATIONS), MOST_DEVIATIONS))

    def check_loaded(self) -> None:
        if self.count < 0 or not np.isfinite([self.means, self.squares, self.factors]).all():
            raise ValueError("the statistics of the observations must be finite")


class Centering(Part, trusted=True):
    """Leaves tables alone."""

    def add(self, step: Transition, gamma: float) -> None:
        pass


class RewardCentering(Centering, trusted=True):
    """Adds r̄ / (1 - γ) to whole tables, so that each entry need only learn how it differs from that.

    It is the same as learning from r - r̄ (Naik, Wan, Tomar and Sutton, 2024), but the tables stay in the env's units.
    A constant added to every value changes nothing only while no episode terminates, so the first one that does ends
    the centring, and takes it back if learning has only just begun. Tables that do not start at zero are left alone.
    """

    tables: Derived[list[Rows]]
    rewards: RunningMean
    level: float = 0.0
    ended: bool = False

    def add(self, step: Transition, gamma: float) -> None:
        if not self.ended:
            self.rewards.add(step.reward)
            if step.terminated or self.rewards.count & (self.rewards.count - 1) == 0:  # after 1, 2, 4, 8, ... steps
                self.center(step.terminated, gamma)

    def center(self, terminated: bool, gamma: float) -> None:
        """It seldom runs, but as a `separate` call it would make the whole loop reload its fields at every step."""
        was_filled_in, values = False, self.tables[0].data[0]
        for i in range(len(values) if self.rewards.count == 1 else 0):
            was_filled_in |= values[i] != 0
        self.ended = terminated or was_filled_in or not 0 < gamma < 1
        if not self.ended:
            self.shift_to(self.typical_reward() / (1 - gamma))
        elif self.rewards.count < EARLY_STEPS:
            self.shift_to(0.0)

    def typical_reward(self) -> float:
        """r̄. Where rewards are costs, values that start too high are what drives the search for a goal: some stays."""
        mean, deviation = self.rewards.mean, self.rewards.deviation()
        if mean > 0:
            return mean
        return min(mean + deviation, 0.0) if deviation > 0 else 0.0

    def shift_to(self, level: float) -> None:
        if level != self.level:
            for k in range(len(self.tables)):
                values = self.tables[k].data[0]
                for i in range(len(values)):
                    values[i] = (values[i] - self.level) + level
            self.level = level


class Statistics(Part, trusted=True):
    """What is told of each step in one env, besides the rule. This base class keeps nothing."""

    def add_reward(self, step: Transition, gamma: float, is_first: bool) -> None:
        pass

    def add_observation(self, x: Any) -> None:
        pass


class RunningStatistics(Statistics, trusted=True):
    """Each env has its own, and they share the three parts."""

    inputs: Inputs
    scale: Scale
    centering: Centering
    discounted_sum: float = 0.0

    def add_reward(self, step: Transition, gamma: float, is_first: bool) -> None:
        if self.scale.is_running():
            self.discounted_sum = step.reward + (0.0 if is_first else gamma * self.discounted_sum)
            self.scale.add(self.discounted_sum)
        self.centering.add(step, gamma)

    def add_observation(self, x: Any) -> None:
        self.inputs.add(x)
