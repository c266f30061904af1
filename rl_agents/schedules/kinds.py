"""The schedules that compiled code reads, and the clock that they follow."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Final, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rl_agents import checks
from rl_agents.checks import require_below
from rl_agents.spec import Spec
from rl_envs.compiled import Array, Derived, Part, Scratch, separate


@separate
def _power(base: float, exponent: float) -> float:
    """Kept out of line, or the compiler works it out even where it is not needed."""
    return math.pow(base, exponent)


class Clock(Part, trusted=True):
    """Counts steps and episodes, and knows how much of the budget each one is."""

    steps: int = 0
    episodes: int = 0
    step_share: float = 0.0
    episode_share: float = 0.0

    def progress(self) -> float:
        """From 0 at the start of `learn` to 1 at the end of its budget."""
        by_steps, by_episodes = self.steps * self.step_share, self.episodes * self.episode_share
        spent = by_steps if by_steps > by_episodes else by_episodes
        return spent if spent < 1.0 else 1.0

    def check_loaded(self) -> None:
        require_below(np.array([self.steps, self.episodes]), 2**61, "the step and episode counts")
        for share in self.step_share, self.episode_share:
            checks.number("the share of the budget", share, 0.0, 1.0)


class Schedule(Spec, trusted=True):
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
        """Give `value` from now on. This is for an agent's own copy, so it may change the arguments."""
        raise NotImplementedError


class Constant(Schedule, trusted=True):
    value: Derived[float]

    def __init__(self, value: float) -> None:
        self.value = value

    def at(self, visits: int) -> float:
        return self.value

    def extremes(self) -> tuple[float, float]:
        return self.value, self.value

    def hold(self, value: float) -> None:
        object.__setattr__(self, "value", value)


class Decay(Schedule, trusted=True):
    start: Derived[float]
    end: Derived[float]

    def extremes(self) -> tuple[float, float]:
        return self.start, self.end

    def hold(self, value: float) -> None:
        for name in "start", "end":
            object.__setattr__(self, name, value)


class LinearSchedule(Decay, trusted=True):
    """From `start` to `end` in a straight line over the first `end_fraction` of the budget, and then `end`."""

    end_fraction: Derived[float]

    def __init__(self, start: float, end: float, end_fraction: float = 1.0) -> None:
        self.start, self.end = checks.number("start", start), checks.number("end", end)
        self.end_fraction = checks.number("end_fraction", end_fraction, 0.0)

    def at(self, visits: int) -> float:
        progress = self.clock.progress()
        if progress >= self.end_fraction:
            return self.end
        return self.start + progress * ((self.end - self.start) / self.end_fraction)


class OfEpisode:
    """What `EpisodeSchedule(function)` makes: a mark that `function` takes the number of finished episodes."""

    def __init__(self, function: Callable[[int], float]) -> None:
        self.function = function

    def __repr__(self) -> str:
        return f"EpisodeSchedule({getattr(self.function, '__name__', self.function)})"


class EpisodeSchedule(Decay, trusted=True):
    """`start`, multiplied by `decay` after each episode, and never less than `end`.

    `EpisodeSchedule(function)` is instead `function(episode)`, with the episodes counted from 0.
    """

    decay: Derived[float]
    episode: Scratch[int] = -1
    value: Scratch[float] = 0.0  # `decay` to the power of `episode`

    def __new__(cls, start: Any = None, decay: Any = None, end: float = 0.0) -> Any:
        if callable(start) and (decay is not None or end):
            raise TypeError("EpisodeSchedule takes either a function of the episode, or start, decay and end")
        return OfEpisode(start) if callable(start) else super().__new__(cls)

    def __init__(self, start: float | Callable[[int], float], decay: float | None = None, end: float = 0.0) -> None:
        self.start = checks.number("start", start)
        self.decay, self.end = checks.number("decay", decay, 0.0, 1.0), checks.number("end", end, high=self.start)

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
    power: Derived[float]
    delay: Derived[float]
    is_harmonic: Final[bool]

    def __init__(self, start: float = 1.0, power: float = 1.0, delay: float = 1.0, end: float = 0.0) -> None:
        self.start, self.end = checks.number("start", start), checks.number("end", end, high=start)
        self.power, self.delay = checks.number("power", power, 0.0), checks.number("delay", delay, 1e-9)
        self.is_harmonic = self.power == 1

    def at(self, visits: int) -> float:
        share = self.delay / (self.delay + self.count_before(visits))
        value = self.start * (share if self.is_harmonic else _power(share, self.power))
        return value if value > self.end else self.end

    def count_before(self, visits: int) -> int:
        return visits - 1


class StepSchedule(VisitSchedule, trusted=True):
    """`start * (delay / (delay + t)) ** power` after t steps, and never less than `end`, whatever the budget."""

    counts_visits = False
    __init__ = VisitSchedule.__init__  # or type checkers make one from the fields

    def count_before(self, visits: int) -> int:
        return self.clock.steps


class SampledSchedule(Schedule, trusted=True):
    """Straight lines through `values`, and level beyond them. A Python function reaches compiled code as one of these.

    :param values: two or more values.
    :param positions: the progress at each, in rising order. By default they are spaced evenly from 0 to 1.
    :param by_episode: whether the positions count episodes instead.
    """

    values: Derived[Array]
    knots: Derived[Array]  # the positions
    by_episode: Derived[bool]
    left: Scratch[int] = 0  # the sample at or before the last position that was asked for

    def __init__(self, values: ArrayLike, positions: ArrayLike | None = None, by_episode: bool = False) -> None:
        self.by_episode = checks.flag("by_episode", by_episode)
        self.positions = positions
        self.replace(values, np.linspace(0, 1, np.size(values)) if positions is None else positions)

    def replace(self, values: ArrayLike, positions: ArrayLike) -> None:
        values, positions = np.array(values, np.float64), np.array(positions, np.float64)
        if values.ndim != 1 or len(values) < 2 or positions.shape != values.shape or not (np.diff(positions) > 0).all():
            raise ValueError("a sampled schedule needs two or more values, at rising positions")
        for name, value in ("values", values), ("knots", positions), ("left", 0):
            object.__setattr__(self, name, value)

    def at(self, visits: int) -> float:
        positions, left = self.knots, self.left
        position = float(self.clock.episodes) if self.by_episode else self.clock.progress()
        while left > 0 and position < positions[left]:
            left -= 1
        while left < len(positions) - 1 and position >= positions[left + 1]:
            left += 1
        self.left = left
        if left == len(positions) - 1 or position <= positions[left]:
            return self.values[left]
        share = (position - positions[left]) / (positions[left + 1] - positions[left])
        return self.values[left] + share * (self.values[left + 1] - self.values[left])

    def extremes(self) -> tuple[float, float]:
        return float(self.values.min()), float(self.values.max())

    def hold(self, value: float) -> None:
        self.replace([value, value], [0, 1])


Rate: TypeAlias = float | str | Schedule | Callable[[float], float]


def as_schedule(name: str, setting: Any, high: float = math.inf) -> Schedule:
    """A checked copy of a number, `"1/n"` or a schedule."""
    if isinstance(setting, Schedule):
        schedule = setting.fresh()
    elif isinstance(setting, str):
        if setting != "1/n":
            raise ValueError(f'{name} must be a number, a schedule, a function or "1/n", not {setting!r}')
        schedule = VisitSchedule()
    else:
        schedule = Constant(checks.number(name, setting))
    for value in schedule.extremes():
        checks.number(name, value, 0, high)
    return schedule
