"""Telling SB3's `Monitor` and Gymnasium's `RecordEpisodeStatistics` about steps that bypassed them."""

import time
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.wrappers import TimeLimit

from rl_agents.sb3.monitor_file import write_rows
from rl_envs.compiled import Array
from rl_envs.twins import NoStandIn, Twin
from rl_envs.twins.wrapped.rewards import RecorderTwin
from rl_envs.wrappers import is_monitor, records_episodes

if TYPE_CHECKING:
    from rl_agents.loops.interaction import EpisodeLog, Interaction


KEY = "episode"  # of their record in `info`
ROUNDING = 1e-6  # Monitor rounds returns to this


class EpisodeRecorders:
    """The wrappers around one env that record its episodes. Raises `NoStandIn` if one needs to see the steps."""

    def __init__(self, wrappers: list[Any], twin: Twin) -> None:
        self.wrappers, limited = [], False
        for wrapper in wrappers:
            limited |= type(wrapper) is TimeLimit
            if records_episodes(wrapper):
                if limited:
                    raise NoStandIn(f"{type(wrapper).__name__} is inside a TimeLimit, so it never sees a truncation")
                if is_monitor(wrapper) and (wrapper.info_keywords or wrapper.reset_keywords):
                    raise NoStandIn("Monitor has info_keywords or reset_keywords, which only stepping can give it")
                self.wrappers.append(wrapper)
        self.twins = [layer for layer in twin.layers() if isinstance(layer, RecorderTwin)]
        """Where other wrappers may change the rewards, each recorder has a twin that sums those that it would see."""

    def make_room(self, log: "EpisodeLog") -> None:
        for twin in self.twins:
            twin.dynamics.returns = np.empty_like(log.returns)

    def feed(self, interaction: "Interaction", steps: int, started: float, first_step: int) -> None:
        """Record that env's episodes in the log, with end times spread evenly over the steps since `started`."""
        if not (self.wrappers and steps):
            return
        log = interaction.log
        count = 0 if interaction.history_interval else log.count  # pieces of an episode that never ends
        own: Any = slice(count)
        if interaction.clock.steps - first_step > steps:
            own = np.flatnonzero(log.env_indices[:count] == interaction.index)
        per_step = (time.time() - started) / (interaction.clock.steps - first_step)
        returns, lengths, so_far = log.returns[own], log.lengths[own], interaction.return_so_far()
        for wrapper, twin in zip_longest(self.wrappers, self.twins):
            if twin is not None:
                returns, so_far = twin.dynamics.returns[: len(lengths)], twin.dynamics.total
            if is_monitor(wrapper):
                times = (started - wrapper.t_start) + (log.timesteps[own] - first_step) * per_step
                _feed_monitor(wrapper, so_far, interaction.length, steps, returns, lengths, times)
            else:
                latest = slice(-(wrapper.return_queue.maxlen or 0), None)
                wrapper.return_queue.extend(returns[latest].tolist())
                wrapper.length_queue.extend(lengths[latest].tolist())
                wrapper.time_queue.extend((lengths[latest] * per_step).round(6).tolist())
                wrapper.episode_count += len(returns)
                wrapper.episode_returns, wrapper.episode_lengths = so_far, interaction.length
        if reporter := next((twin for twin in self.twins if getattr(twin.wrapper, "_stats_key", KEY) == KEY), None):
            recorded = reporter.dynamics.returns[: len(lengths)]  # the history takes these, as it does from `info`
            recorded = recorded.round(6) if is_monitor(reporter.wrapper) else recorded
            log.returns[own] = np.where(abs(recorded - log.returns[own]) > ROUNDING, recorded, log.returns[own])


class _Rewards(list[float]):
    """The rewards of an episode so far, in constant space: `Monitor` only appends, and takes the sum and the length."""

    folded = 0

    def __len__(self) -> int:
        return super().__len__() + self.folded


def _feed_monitor(
    monitor: Any, so_far: float, length: int, steps: int, returns: Array, lengths: Array, times: Array
) -> None:
    monitor.total_steps += steps
    monitor.episode_returns += returns.tolist()
    monitor.episode_lengths += lengths.tolist()
    monitor.episode_times += times.tolist()
    monitor.rewards = _Rewards([so_far] if length else [])
    monitor.rewards.folded = max(length - 1, 0)
    if monitor.results_writer is not None and len(returns):
        write_rows(monitor.results_writer, returns, lengths, times)
