"""Telling SB3's `Monitor` and Gymnasium's `RecordEpisodeStatistics` about steps that bypassed them."""

import time
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from rl_agents.sb3.monitor_file import write_rows
from rl_envs.compiled import Array
from rl_envs.twins import NoStandIn, Twin
from rl_envs.twins.wrapped.rewards import RecorderTwin
from rl_envs.wrappers import is_monitor, records_episodes, time_limit

if TYPE_CHECKING:
    from rl_agents.loops.interaction import EpisodeLog, Interaction


KEY = "episode"  # of their record in `info`
ROUNDING = 1e-6  # Monitor rounds returns to this


class EpisodeRecorders:
    """The wrappers around one env that record its episodes. Raises `NoStandIn` if one needs to see the steps."""

    def __init__(self, wrappers: list[Any], twin: Twin) -> None:
        self.wrappers = [wrapper for wrapper in wrappers if records_episodes(wrapper)]
        self.twins = [layer for layer in twin.layers() if isinstance(layer, RecorderTwin)] if self.wrappers else []
        """Where they may see other rewards or endings than the agent, each has a twin that notes what it would see."""
        for monitor in filter(is_monitor, self.wrappers):
            if monitor.info_keywords or monitor.reset_keywords:
                raise NoStandIn("Monitor has info_keywords or reset_keywords, which only stepping can give it")
            if not monitor.allow_early_resets and time_limit(monitor) != time_limit(wrappers[0]):
                raise NoStandIn("Monitor allows no early resets, and a TimeLimit outside it makes them")

    def make_room(self, log: "EpisodeLog") -> None:
        for twin in self.twins:
            twin.dynamics.make_room(len(log.returns))

    def feed(self, interaction: "Interaction", steps: int, started: float, first_step: int) -> None:
        """Record that env's episodes in the log, with end times spread evenly over the steps since `started`."""
        if not (self.wrappers and steps):
            return
        log = interaction.log
        count = 0 if interaction.history_interval else log.count  # pieces of an episode that never ends
        own: Any = slice(count)
        if interaction.clock.steps - first_step > steps or self.twins:
            own = np.flatnonzero(log.env_indices[:count] == interaction.index)
        per_step, reported = (time.time() - started) / (interaction.clock.steps - first_step), False
        for wrapper, twin in zip_longest(self.wrappers, self.twins):
            rows, returns, so_far = own, log.returns[own], interaction.return_so_far()
            if twin is not None:
                seen, returns = twin.episodes_seen(log.lengths[own])
                rows, so_far = own[seen], twin.dynamics.total
                if not reported and (reported := getattr(wrapper, "_stats_key", KEY) == KEY):
                    told = returns.round(6) if is_monitor(wrapper) else returns  # as `info` would tell the history
                    log.returns[rows] = np.where(abs(told - log.returns[rows]) > ROUNDING, told, log.returns[rows])
            lengths = log.lengths[rows]
            if is_monitor(wrapper):
                times = (started - wrapper.t_start) + (log.timesteps[rows] - first_step) * per_step
                _feed_monitor(wrapper, so_far, interaction.length, steps, returns, lengths, times)
            else:
                latest = slice(-(wrapper.return_queue.maxlen or 0), None)
                wrapper.return_queue.extend(returns[latest].tolist())
                wrapper.length_queue.extend(lengths[latest].tolist())
                wrapper.time_queue.extend((lengths[latest] * per_step).round(6).tolist())
                wrapper.episode_count += len(returns)
                wrapper.episode_returns, wrapper.episode_lengths = so_far, interaction.length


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
