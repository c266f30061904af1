"""The fused loop: dynamics and rule together, with no Python between steps."""

from typing import Any

from rl_agents.experience import Column, Rows
from rl_agents.loops.lane import SLICE, Lane, Loop
from rl_envs.compiled import Array, Part
from rl_envs.compiled.primitives import processor_seconds
from rl_envs.compiled.random import PCG64
from rl_envs.dynamics import Dynamics

MOST_STEPS_PER_LOOK = 8192
SECONDS_PER_LOOK = 0.002


class Same(Column, trusted=True):
    """Like the look-ups below, a column that is indexed by what the dynamics observe. This one gives that back."""

    def get(self, i: Any) -> Any:
        return i


class Fixed(Rows, trusted=True):
    def get(self, i: Any) -> Array:
        return self.data[0]


class Converted(Rows, trusted=True):
    def get(self, i: Any) -> Array:
        self.put(0, i)
        return self.data[0]


class Clipped(Rows, trusted=True):
    """Rows 1 and 2 are the bounds."""

    def get(self, i: Any) -> Array:
        for j in range(len(i)):
            self.data[0, j] = min(max(i[j], self.data[1, j]), self.data[2, j])
        return self.data[0]


class Simulator(Part, trusted=True):
    """Stands in for one env and its time limit."""

    lane: Lane
    dynamics: Dynamics
    random: PCG64
    observations: Column
    options: Column
    actions: Column
    limit: int = 0
    elapsed: int = 0
    resets: int = 0

    def observe(self) -> None:
        seen = self.dynamics.observe()
        self.lane.see(self.observations.get(seen), self.options.get(seen))

    def step(self) -> bool:
        """Take the lane's action. Return whether that ended an episode."""
        reward, terminated = self.dynamics.step(self.actions.get(self.lane.action.get(0)), self.random)
        self.elapsed += 1
        seen, truncated = self.dynamics.observe(), self.elapsed >= self.limit
        self.lane.learn(reward, self.observations.get(seen), self.options.get(seen), terminated, truncated)
        if terminated or truncated:
            self.lane.end_episode()
            self.dynamics.reset(self.random)
            self.elapsed, self.resets = 0, self.resets + 1
            self.observe()
        return terminated or truncated


class FusedLoop(Loop, trusted=True):
    simulators: list[Simulator]
    steps_per_look: int = 8  # at the clock; it adapts to what a step costs

    def run(self) -> None:
        """Run to a limit, or for a slice of time."""
        looked, look_at = processor_seconds(), self.clock.steps + self.steps_per_look
        deadline = looked + SLICE
        for i in range(len(self.simulators)):
            self.simulators[i].observe()
        while self.study(deadline) and not self.must_stop():
            if self.clock.steps >= look_at:
                before, looked = looked, processor_seconds()
                if looked - before > SECONDS_PER_LOOK:
                    self.steps_per_look = (self.steps_per_look + 1) >> 1
                elif self.steps_per_look < MOST_STEPS_PER_LOOK:
                    self.steps_per_look *= 2
                if looked > deadline:
                    return
                look_at = self.clock.steps + self.steps_per_look
            self.run_until(min(look_at, self.stop_steps))

    def run_until(self, steps: int) -> None:
        """The inner loop. Its tests come last, which lets the compiler move what never changes out of it."""
        while True:
            if (self.step_all() and self.must_stop()) or self.clock.steps >= steps or self.rule.ready():
                return

    def step_all(self) -> bool:
        for i in range(len(self.simulators)):
            self.simulators[i].lane.choose()
        ended = False
        for i in range(len(self.simulators)):
            ended |= self.simulators[i].step()
        return ended


class SingleFusedLoop(FusedLoop, trusted=True):
    """With one env, its state can stay in registers."""

    only: Simulator

    def step_all(self) -> bool:
        self.only.lane.choose()
        return self.only.step()
