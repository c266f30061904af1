"""Being called while an agent learns: `Every`, and evaluations that do not leave the fused loop."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from rl_agents import checks
from rl_agents.schedules import Clock
from rl_envs.finite import NEVER


class Every:
    """A callback that calls `function(model)` every so many steps or episodes, on the fused loop too.

    The call comes after the update. Returning False stops learning.

    :param function: what to call.
    :param steps: call it whenever `num_timesteps` reaches a multiple of this.
    :param episodes: call it whenever the count of episodes reaches a multiple of this.
    """

    def __init__(
        self, function: Callable[[Any], Any], *, steps: int | None = None, episodes: int | None = None
    ) -> None:
        if not callable(function) or (steps is None) == (episodes is None):
            raise TypeError("Every takes a function, and either steps= or episodes=")
        self.function, self.unit = function, "steps" if episodes is None else "episodes"
        self.interval = checks.whole(self.unit, steps if episodes is None else episodes, 1)


class Evaluations:
    """Calls `evaluate()` after each of these steps. It must be quick, and may only read what the agent has learned.

    The fused loop then need not bring the env, its wrappers and the history up to date first, which is most of a stop.
    """

    def __init__(self, steps: Iterable[int] = (), evaluate: Callable[[], object] = lambda: None) -> None:
        self.evaluate, self._pending = evaluate, [NEVER, *sorted(steps, reverse=True)]

    @property
    def due(self) -> int:
        return self._pending[-1]

    def call_due(self, steps: int) -> None:
        while self._pending[-1] <= steps:
            self._pending.pop()
            self.evaluate()


class PeriodicCalls:
    """When each `Every` of one `learn` is next due."""

    def __init__(self, callbacks: list[Every], clock: Clock) -> None:
        self.clock, self.callbacks = clock, callbacks
        self.due = [self._next(every) for every in callbacks]

    def _next(self, every: Every) -> int:
        return int(getattr(self.clock, every.unit) // every.interval + 1) * every.interval

    def soonest(self, unit: str) -> int:
        soonest = NEVER
        for k, every in enumerate(self.callbacks):
            if every.unit == unit and self.due[k] < soonest:
                soonest = self.due[k]
        return soonest

    def any_due(self) -> bool:
        return True in [getattr(self.clock, every.unit) >= self.due[k] for k, every in enumerate(self.callbacks)]

    def call_due(self, agent: Any) -> bool:
        """Call those that are due. Return whether they all let learning go on."""
        answers = []
        for k, every in enumerate(self.callbacks):
            if getattr(self.clock, every.unit) >= self.due[k]:
                self.due[k] = self._next(every)
                answer = every.function(agent)
                answers.append(answer is not False and answer is not np.False_)
        return all(answers)
