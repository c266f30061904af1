"""The fused loop: dynamics and rule together, with no Python between steps."""

from typing import Any

from rl_agents.experience import Column, Rows, States
from rl_agents.loops.interaction import SLICE, Interaction, Loop
from rl_agents.loops.true_state import Gaps, Starts
from rl_envs.compiled import Array, Part
from rl_envs.compiled.primitives import seconds_now
from rl_envs.compiled.random import PCG64
from rl_envs.dynamics import Dynamics

MOST_STEPS_PER_CHECK = 8192
SECONDS_PER_CHECK = 0.002


# These columns convert an observation or an action, which they are given in place of an index.


class Unchanged(Column, trusted=True):
    def get(self, i: Any) -> Any:
        return i


class Fixed(Rows, trusted=True):
    """Always its one row."""

    def get(self, i: Any) -> Array:
        return self.data[0]


class Cast(Rows, trusted=True):
    """The same numbers in another type."""

    def get(self, i: Any) -> Array:
        self.put(0, i)
        return self.data[0]


class Clipped(Rows, trusted=True):
    """The same numbers within the bounds in rows 1 and 2."""

    def get(self, i: Any) -> Array:
        for j in range(len(i)):
            self.data[0, j] = min(max(i[j], self.data[1, j]), self.data[2, j])
        return self.data[0]


class StandIn(Part, trusted=True):
    """Stands in for one env and its time limit."""

    dynamics: Dynamics
    random: PCG64
    states: States  # indexed by what the dynamics observe
    actions: Column  # indexed by the rule's action
    limit: int = 0
    elapsed: int = 0


class Simulator(StandIn, trusted=True):
    """One env, and an agent that learns in it."""

    interaction: Interaction
    starts: Starts
    gaps: Gaps
    resets: int = 0
    keeps_observation: bool = False  # what wrappers last showed may not follow from the present state

    def look_again(self) -> None:
        """Show the agent the present state, which the user's code may have set."""
        if not self.keeps_observation:
            self.observe()

    def observe(self) -> None:
        self.interaction.observe(self.states.get(self.dynamics.observe()))

    def step(self) -> bool:
        """Take the chosen action. Return whether that may have added to the log."""
        action = self.actions.get(self.interaction.action.get(0))
        self.gaps.add(self.interaction.regret, self.dynamics, action, self.interaction.length)
        reward, terminated = self.dynamics.step(action, self.random)
        self.elapsed += 1
        seen, truncated = self.dynamics.observe(), self.elapsed >= self.limit
        self.interaction.learn(reward, self.states.get(seen), terminated, truncated)
        if terminated or truncated:
            self.interaction.end_episode()
            self.dynamics.reset(self.random)
            self.starts.move(self.dynamics, self.random)
            self.elapsed, self.resets = 0, self.resets + 1
            self.observe()
        return terminated or truncated or self.interaction.history_interval > 0


class FusedLoop(Loop, trusted=True):
    simulators: list[Simulator]
    steps_per_check: int = 8  # of the time; it adapts to what a step costs

    def run(self) -> None:
        """Run to a limit, or for a slice of time."""
        checked, check_at = seconds_now(), self.clock.steps + self.steps_per_check
        deadline = checked + SLICE
        for i in range(len(self.simulators)):
            self.simulators[i].look_again()
        while self.learn_batch(deadline) and not self.must_stop():
            if self.clock.steps >= check_at:
                before, checked = checked, seconds_now()
                if checked - before > SECONDS_PER_CHECK:
                    self.steps_per_check = (self.steps_per_check + 1) >> 1
                elif self.steps_per_check < MOST_STEPS_PER_CHECK:
                    self.steps_per_check *= 2
                if checked > deadline:
                    return
                check_at = self.clock.steps + self.steps_per_check
            self.run_until(min(check_at, self.stop_steps))

    def run_until(self, steps: int) -> None:
        """The inner loop. Its tests come last, which lets the compiler move what never changes out of it."""
        while self.step_and_go_on() and self.clock.steps < steps:
            pass

    def step_and_go_on(self) -> bool:
        return not ((self.step_all() and self.must_stop()) or self.rule.batch_ready())

    def step_all(self) -> bool:
        for i in range(len(self.simulators)):
            self.simulators[i].interaction.choose()
        ended = False
        for i in range(len(self.simulators)):
            ended |= self.simulators[i].step()
        return ended


class SingleFusedLoop(FusedLoop, trusted=True):
    """With one env, its state can stay in registers."""

    only: Simulator

    def step_all(self) -> bool:
        self.only.interaction.choose()
        return self.only.step()


class CheckedFusedLoop(SingleFusedLoop, trusted=True):
    """With a user's code, where any check may end the loop, so the compiler dare not move anything ahead of it."""

    def run_until(self, steps: int) -> None:
        """After a first step outside the loop, what never changes has been loaded and checked already."""
        left = steps - self.clock.steps
        if self.step_and_go_on():
            for _ in range(left - 1):
                if not self.step_and_go_on():
                    return
