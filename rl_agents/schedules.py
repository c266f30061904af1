"""Settings that change while an agent learns: by progress, by episode or by visit count."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rl_agents import checks
from rl_agents.component import Component, Spec, require_below
from rl_envs.compiled import Array, separate

SAMPLES = 1025


@separate
def _power(base: float, exponent: float) -> float:
    """Kept out of line, or the compiler works it out even where it is not needed."""
    return math.pow(base, exponent)


class Clock(Component, trusted=True):
    """Counts steps and episodes, and knows how much of the budget each one is."""

    saved = ("steps", "episodes", "step_share", "episode_share")
    steps: int = 0
    episodes: int = 0
    step_share: float = 0.0
    episode_share: float = 0.0

    def progress(self) -> float:
        """From 0 at the start of `learn` to 1 at the end of its budget."""
        by_steps, by_episodes = self.steps * self.step_share, self.episodes * self.episode_share
        spent = by_steps if by_steps > by_episodes else by_episodes
        return spent if spent < 1.0 else 1.0

    def restored(self) -> None:
        require_below(np.array([self.steps, self.episodes]), 2**61, "the step and episode counts")
        checks.number("the share of the budget", min(self.step_share, self.episode_share), 0.0)


class Schedule(Spec, Component, trusted=True):
    """Base of the schedules."""

    counts_visits: ClassVar[bool] = False
    clock: Clock

    def at(self, visits: int) -> float:
        """The value now, for a state or pair that is on its `visits`-th visit."""
        raise NotImplementedError

    def extremes(self) -> tuple[float, float]:
        """Two values that all the others lie between."""
        raise NotImplementedError

    def hold(self, value: float) -> None:
        """Give `value` from now on."""
        raise NotImplementedError


class Constant(Schedule, trusted=True):
    value: float

    def __init__(self, value: float) -> None:
        self.value = value

    def at(self, visits: int) -> float:
        return self.value

    def extremes(self) -> tuple[float, float]:
        return self.value, self.value

    def hold(self, value: float) -> None:
        self.value = value


class Decay(Schedule, trusted=True):
    start: float
    end: float

    def extremes(self) -> tuple[float, float]:
        return self.start, self.end

    def hold(self, value: float) -> None:
        self.start = self.end = value


class LinearSchedule(Decay, trusted=True):
    """From `start` to `end` in a straight line over the first `end_fraction` of the budget, and then `end`."""

    end_fraction: float

    def __init__(self, start: float, end: float, end_fraction: float = 1.0) -> None:
        self.start, self.end = checks.number("start", start), checks.number("end", end)
        self.end_fraction = checks.number("end_fraction", end_fraction, 0.0)

    def at(self, visits: int) -> float:
        progress = self.clock.progress()
        if progress >= self.end_fraction:
            return self.end
        return self.start + progress * ((self.end - self.start) / self.end_fraction)


class EpisodeSchedule(Decay, trusted=True):
    """`start`, multiplied by `decay` after each episode, and never less than `end`."""

    decay: float
    episode: int = -1
    value: float = 0.0  # `decay` to the power of `episode`

    def __init__(self, start: float, decay: float, end: float = 0.0) -> None:
        self.start, self.end = checks.number("start", start), checks.number("end", end, high=start)
        self.decay = checks.number("decay", decay, 0.0, 1.0)

    def at(self, visits: int) -> float:
        if self.episode != self.clock.episodes:
            self.episode = self.clock.episodes
            self.value = _power(self.decay, float(self.episode))
        return max(self.end, self.start * self.value)


class VisitSchedule(Decay, trusted=True):
    """`start * (delay / (delay + n - 1)) ** power` on the n-th visit, and never less than `end`. For tables only.

    A learning rate counts visits to the entry that it updates, and ε counts updates of any action in the state.
    """

    counts_visits = True
    power: float
    delay: float

    def __init__(self, start: float = 1.0, power: float = 1.0, delay: float = 1.0, end: float = 0.0) -> None:
        self.start, self.end = checks.number("start", start), checks.number("end", end, high=start)
        self.power, self.delay = checks.number("power", power, 0.0), checks.number("delay", delay, 1e-9)

    def at(self, visits: int) -> float:
        share = self.delay / (self.delay + (visits - 1))
        value = self.start * (share if self.power == 1.0 else _power(share, self.power))
        return value if value > self.end else self.end


class SampledSchedule(Schedule, trusted=True):
    """Straight lines through `values`, spaced evenly over the budget. A function of progress becomes one of these."""

    values: Array

    def __init__(self, values: ArrayLike) -> None:
        self.values = np.array(values, np.float64)
        if self.values.ndim != 1 or len(self.values) < 2:
            raise ValueError("a sampled schedule needs a list of two or more values")

    def at(self, visits: int) -> float:
        position = self.clock.progress() * (len(self.values) - 1)
        left = min(int(position), len(self.values) - 2)
        return self.values[left] + (position - left) * (self.values[left + 1] - self.values[left])

    def extremes(self) -> tuple[float, float]:
        return float(self.values.min()), float(self.values.max())

    def hold(self, value: float) -> None:
        self.values[:] = value


Rate: TypeAlias = float | str | Schedule | Callable[[float], float]


def as_schedule(name: str, setting: Any, high: float = math.inf) -> Schedule:
    """A checked copy of a number, `"1/n"`, a schedule, or an SB3-style function of the progress remaining."""
    if isinstance(setting, Schedule):
        schedule = setting.fresh()
    elif isinstance(setting, str):
        if setting != "1/n":
            raise ValueError(f'{name} must be a number, a schedule, a function or "1/n", not {setting!r}')
        schedule = VisitSchedule()
    elif callable(setting):
        schedule = SampledSchedule([float(setting(remaining)) for remaining in np.linspace(1, 0, SAMPLES).tolist()])
    else:
        schedule = Constant(checks.number(name, setting))
    for value in schedule.extremes():
        checks.number(name, value, 0, high)
    return schedule
