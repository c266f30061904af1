"""Twins of `ClipReward` and `NormalizeReward`, and of the wrappers that record episodes."""

import math
from typing import Any

import numpy as np

from rl_envs.compiled import Array
from rl_envs.dynamics import Dynamics
from rl_envs.twins.twin import Twin
from rl_envs.twins.wrapped.base import Wrapped, WrapperTwin
from rl_envs.twins.wrapped.statistics import RunningMeanStd, check_statistics, new_statistics
from rl_envs.wrappers import is_monitor, time_limit


class ClippedRewards(Wrapped, trusted=True):
    low: float
    high: float

    def step(self, action: Any, random: Any) -> tuple[float, bool]:
        reward, terminated = self.inner.step(action, random)
        return min(max(reward, self.low), self.high), terminated


class ClipRewardTwin(WrapperTwin):
    kind = ClippedRewards

    def __init__(self, inner: Twin, wrapper: Any) -> None:
        super().__init__(inner, wrapper)
        given = self.closure("func")
        for name, bound, none in ("low", given["min_reward"], -math.inf), ("high", given["max_reward"], math.inf):
            self.fields[name] = none if bound is None else self.number(bound)


class NormalizedRewards(Wrapped, trusted=True):
    """Rewards over the standard deviation of their discounted sum, which only termination restarts."""

    statistics: RunningMeanStd
    training: bool
    gamma: float
    epsilon: float
    discounted: float = 0.0

    def step(self, action: Any, random: Any) -> tuple[float, bool]:
        reward, terminated = self.inner.step(action, random)
        self.discounted = (0.0 if terminated else self.discounted * self.gamma) + reward
        if self.training:
            self.statistics.merge(0, self.discounted, 0.0, 1)
            self.statistics.count += 1
        return reward / self.statistics.std(0, self.epsilon), terminated


class NormalizeRewardTwin(WrapperTwin):
    kind = NormalizedRewards

    def __init__(self, inner: Twin, wrapper: Any) -> None:
        super().__init__(inner, wrapper)
        check_statistics(self, wrapper.return_rms, ())
        self.fields = {name: self.number(getattr(wrapper, name)) for name in ("gamma", "epsilon")}
        self.fields["training"], self.restored_by_a_seed = bool(wrapper._update_running_mean), False

    def state_fields(self) -> dict[str, Any]:
        return {"statistics": new_statistics(1)}

    def read(self, dynamics: NormalizedRewards, wrapper: Any) -> None:
        dynamics.statistics.read(wrapper.return_rms)
        dynamics.discounted = np.asarray(wrapper.discounted_reward).item()

    def write(self, dynamics: NormalizedRewards, wrapper: Any) -> None:
        dynamics.statistics.write(wrapper.return_rms)
        wrapper.discounted_reward = np.array([dynamics.discounted])


class SummedRewards(Wrapped, trusted=True):
    """The return of the episode so far, and how each of the `count` episodes since a `pull` went."""

    total: float = 0.0
    terminated: bool = False
    count: int = 0
    returns: Array
    terminations: Array

    def __init__(self, inner: Dynamics) -> None:
        self.inner = inner
        self.make_room(1)

    def make_room(self, n_episodes: int) -> None:
        self.returns, self.terminations = np.empty(n_episodes), np.empty(n_episodes, bool)

    def reset(self, random: Any) -> None:
        k = min(self.count, len(self.returns) - 1)
        self.returns[k], self.terminations[k] = self.total, self.terminated
        self.total, self.count = 0.0, self.count + 1
        self.inner.reset(random)

    def step(self, action: Any, random: Any) -> tuple[float, bool]:
        reward, self.terminated = self.inner.step(action, random)
        self.total += reward
        return reward, self.terminated


class RecorderTwin(WrapperTwin):
    """Notes what a `Monitor` or `RecordEpisodeStatistics` would see. The caller, who knows the times, feeds it."""

    kind = SummedRewards

    def episodes_seen(self, lengths: Array) -> tuple[Array, Array]:
        """Which episodes since the `pull` it saw end, and their returns. It never hears of a time limit outside it."""
        n, limit = len(lengths), time_limit(self.wrapper) or math.inf
        seen = self.dynamics.terminations[:n] | (lengths >= limit)
        return seen, self.dynamics.returns[:n][seen]

    def read(self, dynamics: SummedRewards, wrapper: Any) -> None:
        dynamics.total, dynamics.count = sum(wrapper.rewards) if is_monitor(wrapper) else wrapper.episode_returns, 0
