"""The arms of the bandit testbed, which keep its score."""

from typing import Final

import numpy as np

from rl_envs.bandits.arms import Arms
from rl_envs.compiled import Array, Part
from rl_envs.compiled.random import Uniform


class Totals(Part, trusted=True):
    """What the runs share: their tasks, which they take in order, and for each step the sums over their pulls."""

    tasks: Array
    tasks_taken: int = 0
    rewards: Array
    optimal: Array
    regrets: Array
    measures_regret: Final[bool]

    def __init__(self, tasks: Array, steps: int, measures_regret: bool) -> None:
        self.tasks, self.measures_regret = tasks, measures_regret
        self.rewards, self.optimal, self.regrets = np.zeros(steps), np.zeros(steps, np.int64), np.zeros(steps)

    def take_task(self, means: Array) -> None:
        for arm in range(len(means)):
            means[arm] = self.tasks[self.tasks_taken, arm]
        self.tasks_taken += 1

    def add(self, time: int, reward: float, mean: float, best: float) -> None:
        if time < len(self.rewards):  # agents that learn from batches may go past their budget
            self.rewards[time] += reward
            self.optimal[time] += mean == best
            if self.measures_regret:
                self.regrets[time] += best - mean


class ScoredArms(Arms, trusted=True):
    """Pays as `arms` do, and adds each pull to the totals. At `time` 0 it takes the means of the next task."""

    arms: Arms
    drifts: Final[bool]
    totals: Totals
    time: int = 0
    best: float = 0.0

    def __init__(self, arms: Arms, totals: Totals) -> None:
        super().__init__(arms.means)
        self.arms, self.drifts, self.totals = arms, getattr(arms, "drifts", False), totals

    def step(self, action: int, random: Uniform) -> tuple[float, bool]:
        """Nothing draws these arms, so they keep no record of their pulls."""
        return self.payout(action, random), True

    def payout(self, arm: int, random: Uniform) -> float:
        if self.time == 0:
            self.totals.take_task(self.means)
        reward = self.arms.payout(arm, random)
        if self.time == 0 or self.drifts:
            self.best = self.best_mean()
        self.totals.add(self.time, reward, self.means[arm], self.best)
        self.time += 1
        return reward

    def best_mean(self) -> float:
        best = self.means[0]
        for other in range(1, len(self.means)):
            best = max(best, self.means[other])
        return best
