"""Telling SB3's `Monitor` and Gymnasium's `RecordEpisodeStatistics` about steps that bypassed them."""

import time
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit

from rl_agents.sb3.monitor_file import write_rows
from rl_envs.compiled import Array
from rl_envs.wrappers import is_monitor

if TYPE_CHECKING:
    from rl_agents.loops.interaction import Interaction


def _records(wrapper: object) -> bool:
    return is_monitor(wrapper) or type(wrapper) is RecordEpisodeStatistics


class EpisodeRecorders:
    """The wrappers around one env that record its episodes."""

    def __init__(self, wrappers: list[Any]) -> None:
        self.wrappers = [wrapper for wrapper in wrappers if _records(wrapper)]

    @staticmethod
    def can_feed(wrappers: list[Any]) -> bool:
        """Not if one wants entries of `info`, or sits inside a time limit and so never sees truncation."""
        limited = False
        for wrapper in wrappers:
            limited |= type(wrapper) is TimeLimit
            wants_info = is_monitor(wrapper) and (wrapper.info_keywords or wrapper.reset_keywords)
            if wants_info or (limited and _records(wrapper)):
                return False
        return True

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
        returns, lengths = log.returns[own], log.lengths[own]
        for wrapper in self.wrappers:
            if is_monitor(wrapper):
                times = (started - wrapper.t_start) + (log.timesteps[own] - first_step) * per_step
                _feed_monitor(wrapper, interaction, steps, returns, lengths, times)
            else:
                latest = slice(-(wrapper.return_queue.maxlen or 0), None)
                wrapper.return_queue.extend(returns[latest].tolist())
                wrapper.length_queue.extend(lengths[latest].tolist())
                wrapper.time_queue.extend((lengths[latest] * per_step).round(6).tolist())
                wrapper.episode_count += len(returns)
                wrapper.episode_returns, wrapper.episode_lengths = interaction.return_so_far(), interaction.length


class _Rewards(list[float]):
    """The rewards of an episode so far, in constant space: `Monitor` only appends, and takes the sum and the length."""

    folded = 0

    def __len__(self) -> int:
        return super().__len__() + self.folded


def _feed_monitor(
    monitor: Any, interaction: "Interaction", steps: int, returns: Array, lengths: Array, times: Array
) -> None:
    monitor.total_steps += steps
    monitor.episode_returns += returns.tolist()
    monitor.episode_lengths += lengths.tolist()
    monitor.episode_times += times.tolist()
    monitor.rewards = _Rewards([interaction.return_so_far()] if interaction.length else [])
    monitor.rewards.folded = max(interaction.length - 1, 0)
    if monitor.results_writer is not None and len(returns):
        write_rows(monitor.results_writer, returns, lengths, times)
