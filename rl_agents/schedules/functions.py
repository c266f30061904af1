"""Following a user's Python function with a schedule that compiled code can read."""

import copy
import inspect
import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Any

from rl_agents import checks
from rl_agents.schedules.kinds import Clock, OfEpisode, SampledSchedule, Schedule
from rl_envs.finite import NEVER

TOLERANCE = 1e-4  # of a straight line between samples, relative to the value
SAMPLES_PER_BUDGET, SAMPLES_PER_DOUBLING = 256, 8  # the fewest; bends and jumps get more
MAX_SAMPLES = 2**16  # at a time
SPLIT = 0.382  # off centre, so that samples do not fall in step with a periodic function
SAVED_STEPS, SAVED_EPISODES = 2**30, 2**24
PROGRESS_NAMES, COUNT_NAMES = r"(?i)remain|left|progress|frac", r"(?i)episode|step|frame|^ep$"
AGENT_COUNTERS = {"num_timesteps", "_episode_num", "_n_updates", "_current_progress_remaining", "history", "n_calls"}

Sample = tuple[int, float]  # a tick (a step or an episode), and the function's value there


class ScheduleFunction:
    """A function of the progress remaining, or of the episode, sampled wherever a straight line would not do.

    The function may read other things, such as a number that a callback sets. So some samples are checked at each
    stop of the loop, and if any has changed, it is sampled again. If it changes with no callback, it is read each step.
    """

    def __init__(self, name: str, setting: Any, high: float, schedules: list[Schedule]) -> None:
        """`schedules` are the compiled ones that are to follow it, with values from 0 to `high`."""
        self.name, self.high, self.schedules, self.by_episode = name, high, schedules, isinstance(setting, OfEpisode)
        self.function: Callable[[Any], Any] = setting.function if self.by_episode else setting
        self.ticks, self.values, self.budget = list[int](), list[float](), 0
        code = getattr(self.function, "__code__", None)
        self.reads_agent = code is not None and not AGENT_COUNTERS.isdisjoint(code.co_names)
        if not self.reads_agent:  # else it cannot be called before the agent is made
            self._check()

    @staticmethod
    def takes(setting: Any) -> bool:
        return isinstance(setting, OfEpisode) or callable(setting)

    def _check(self) -> None:
        self.budget = 32
        values = [self._value(tick) for tick in range(1 if self.by_episode else self.budget + 1)]
        if values[0] != self._value(0):
            raise ValueError(f"{self.name} gives a new value at each call; it must depend on its argument instead")
        if not self.by_episode and _takes_a_count(self.function, values[0], values[-1]):
            raise ValueError(
                f"{self.name} looks like a function of the episode or step, but a plain function is given the progress "
                "remaining, from 1 down to 0. For a function of the episode, pass EpisodeSchedule(function); "
                "otherwise name its argument progress_remaining"
            )

    def _value(self, tick: int) -> float:
        value = self.function(tick if self.by_episode else 1 - tick / self.budget)
        if type(value) is float and 0 <= value <= min(self.high, 1e300):
            return value
        return checks.number(self.name, float(value), 0, self.high)

    def _value_or_nan(self, tick: int) -> float:
        """A run may never get as far as `tick`, so a fault there is raised only if it does."""
        try:
            return self._value(tick)
        except (ArithmeticError, LookupError, ValueError):
            return math.nan

    def _at_share(self, share: float, a: int, b: int) -> Sample:
        tick = a + max(1, int(share * (b - a)))
        return tick, self._value_or_nan(tick)

    def _between(self, left: Sample, right: Sample, widest: int, now: int) -> Iterator[Sample]:
        """The samples after `left`, up to `right`. Which they are does not depend on when they are asked for."""
        pending = [right]
        while pending:
            (a, at_a), (b, at_b) = left, pending[-1]
            if b - a > 1 and b > now:
                middle = self._at_share(SPLIT, a, b)
                probes = (self._at_share(2 * SPLIT, a, b) if second else middle for second in (False, True))
                if b - a > widest or not all(
                    abs(value - at_a - (at_b - at_a) * (tick - a) / (b - a)) <= TOLERANCE * value + 1e-12
                    for tick, value in probes
                ):
                    pending.append(middle)
                    continue
            yield (left := pending.pop())

    def _samples(self, now: int, until: int) -> Iterator[Sample]:
        """From at or before `now` to at least `until`, in spans that double, since schedules change fastest early."""
        start = 1 << now.bit_length() >> 1
        yield (left := (start, self._value_or_nan(start)))
        while left[0] < until:
            end = min(max(2 * left[0], 1), NEVER if self.by_episode else self.budget)
            widest = (end - left[0]) // SAMPLES_PER_DOUBLING
            widest = widest // 8 if self.by_episode else min(widest, self.budget // SAMPLES_PER_BUDGET)
            yield from self._between(left, right := (end, self._value_or_nan(end)), widest, now)
            left = right

    def _sample(self, now: int, until: int) -> None:
        """Sample from `now` on, as far as `until`, a fault or the limit on samples."""
        self.ticks, self.values = [now], [self._value(now)]
        for tick, value in self._samples(now, until):
            if tick > now and (math.isnan(value) or len(self.ticks) == MAX_SAMPLES):
                break
            if tick > now:
                self.ticks.append(tick)
                self.values.append(value)
            elif not math.isnan(value):
                self.ticks[0], self.values[0] = tick, value

    def _points(self) -> tuple[list[float], list[float]]:
        ticks, values = [*self.ticks, self.ticks[-1] + 1], [*self.values, self.values[-1]]
        return values, [tick * (1.0 if self.by_episode else 1 / self.budget) for tick in ticks]

    def sampled(self) -> SampledSchedule:
        """The whole function as it is now, as plain numbers."""
        whole = copy.copy(self)
        whole.budget = SAVED_STEPS
        whole._sample(0, SAVED_EPISODES if self.by_episode else SAVED_STEPS)
        return SampledSchedule(*whole._points(), self.by_episode)

    def new_schedule(self) -> SampledSchedule:
        """A compiled schedule that has the first value until `refresh` is called."""
        first = 0.0 if self.reads_agent else self._value(0)
        return SampledSchedule([first, first], [0, 1], self.by_episode)

    def _has_changed(self, now: int) -> bool:
        here, n = bisect_right(self.ticks, now) - 1, len(self.ticks)
        probes = {here, min(here + 1, n - 1), *range(n - 1, here, -max(1, (n - here) // 3))}
        return any(self._value_or_nan(self.ticks[k]) != self.values[k] for k in probes)

    def refresh(self, clock: Clock, n_envs: int, steered: bool, each_step: bool) -> tuple[int, int]:
        """Make the schedules right, and return the counts of steps and of episodes until which they will stay so.

        :param steered: whether the user's code has run since the last call.
        :param each_step: whether it will run again after the next step.
        """
        budget = round(1 / min(filter(None, (clock.step_share, clock.episode_share)), default=1))
        now = clock.episodes if self.by_episode else round(clock.progress() * budget)
        needed = now if self.by_episode else min(now + n_envs, budget)
        current = budget == self.budget and bool(self.ticks) and self.ticks[0] <= now
        changed = current and self._has_changed(now)
        self.budget, self.reads_agent = budget, self.reads_agent or (changed and not steered)
        if renewed := changed or not current or self.ticks[-1] < needed:
            if self.reads_agent or (changed and each_step):
                self.ticks = list(range(now, needed + 1))
                self.values = [self._value(tick) for tick in self.ticks]
            else:
                self._sample(now, 2 * now + 1024 if self.by_episode else budget)
        every_step = self.reads_agent
        for schedule in self.schedules:
            if not (isinstance(schedule, SampledSchedule) and schedule.by_episode == self.by_episode):
                schedule.hold(self._value(now))  # the function was given during `learn`, when no part can be replaced
                every_step |= min(self.values) != max(self.values)
            elif renewed:
                schedule.replace(*self._points())
        # Stops at doubling intervals find a function that changes by itself, at the same steps on both loops.
        steps, episodes = 0 if every_step else 1 << clock.steps.bit_length(), NEVER
        if self.by_episode:
            episodes = self.ticks[-1] + 1
        elif self.ticks[-1] < budget:
            progress = (self.ticks[-1] - n_envs + 1) / budget
            steps = min(steps, math.ceil(progress / clock.step_share) if clock.step_share else NEVER)
            episodes = math.ceil(progress / clock.episode_share) if clock.episode_share else NEVER
        return max(steps, clock.steps + 1), max(episodes, clock.episodes + 1)


def _takes_a_count(function: Any, at_start: float, at_end: float) -> bool:
    """Whether a function seems meant for counts that rise from 0. Read as progress, it would then not fall."""
    try:
        name = next(iter(inspect.signature(function).parameters), "")
    except ValueError:  # built-in functions have no signature
        name = ""
    if re.search(PROGRESS_NAMES, name) or at_end < at_start:
        return False
    rises = at_end > at_start
    return bool(re.search(COUNT_NAMES, name)) or (rises and (at_end < 1.05 * at_start or name in set("eiknt")))
