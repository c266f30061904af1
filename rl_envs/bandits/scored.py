"""The arms of the bandit testbed, which keep its score."""

from typing import Final

import numpy as np

from rl_envs.bandits.arms import Arms
from rl_envs.compiled import Array
from rl_envs.compiled.random import Uniform


class ScoredArms(Arms, trusted=True):
    """Pays as `arms` do, with the means of the run's task, and adds each pull to the totals for its step."""

    arms: Arms
    drifts: Final[bool]
    tasks: Array
    rewards: Array
    optimal: Array
    regrets: Array
    measures_regret: Final[bool]
    run: int = 0
    time: int = 0
    best: float = 0.0

    def __init__(self, arms: Arms, tasks: Array, steps: int, measures_regret: bool = False) -> None:
        super().__init__(arms.means)
        self.arms, self.drifts, self.tasks = arms, getattr(arms, "drifts", False), tasks
        self.rewards, self.optimal = np.zeros(steps), np.zeros(steps, np.int64)
        self.regrets, self.measures_regret = np.zeros(steps), measures_regret

    def payout(self, arm: int, random: Uniform) -> float:
        if self.time == 0:
            for other in range(len(self.means)):
                self.means[other] = self.tasks[self.run, other]
        reward = self.arms.payout(arm, random)
        if self.time == 0 or self.drifts:
            self.best = self.best_mean()
        if self.time < len(self.rewards):  # agents that learn from batches may go past their budget
            self.rewards[self.time] += reward
            self.optimal[self.time] += self.means[arm] == self.best
            if self.measures_regret:
                self.regrets[self.time] += self.best - self.means[arm]
        self.time += 1
        return reward

    def best_mean(self) -> float:
        best = self.means[0]
        for other in range(1, len(self.means)):
            best = max(best, self.means[other])
        return best
