"""The schedules of one agent, by the name of their setting."""

from typing import Any

from rl_agents.schedules.functions import ScheduleFunction
from rl_agents.schedules.kinds import Clock, Schedule, as_schedule
from rl_envs.finite import NEVER


class Schedules:
    """Makes an agent's compiled schedules, and keeps them true to its settings."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.named: dict[str, list[Schedule]] = {}
        self.functions: dict[str, ScheduleFunction] = {}
        """The settings that are Python functions."""
        self._highs: dict[str, float] = {}

    def new(self, name: str, setting: Any, high: float) -> Schedule:
        """A schedule that follows `setting`, whose values must lie between 0 and `high`."""
        schedules, self._highs[name] = self.named.setdefault(name, []), high
        if ScheduleFunction.takes(setting) and name not in self.functions:
            self.functions[name] = ScheduleFunction(name, setting, high, schedules)
        schedule = self.functions[name].new_schedule() if name in self.functions else as_schedule(name, setting, high)
        schedule.clock = self.clock
        schedules.append(schedule)
        return schedule

    def change(self, name: str, setting: Any) -> None:
        """Have the schedules that exist follow a number or a function from now on."""
        if ScheduleFunction.takes(setting):
            self.functions[name] = ScheduleFunction(name, setting, self._highs[name], self.named[name])
            return
        value = as_schedule(name, setting, self._highs[name]).extremes()[0]
        self.functions.pop(name, None)
        for schedule in self.named[name]:
            schedule.hold(value)

    def refresh(self, n_envs: int = 1, steered: bool = True, each_step: bool = True) -> tuple[int, int]:
        """Read the functions where that is needed. Return the counts of steps and episodes at which to call again."""
        steps = episodes = NEVER
        for function in self.functions.values():
            due = function.refresh(self.clock, n_envs, steered, each_step)
            steps, episodes = min(steps, due[0]), min(episodes, due[1])
        return steps, episodes
