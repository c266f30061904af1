"""A planner in the viewer: its estimates one after another, forwards and back."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rl_agents.planning import Solution
from rl_agents.planning.steps import Steps
from rl_agents.plots.quantities import Quantities
from rl_agents.viewer.runs import Curve, Facts, Run, Setting
from rl_agents.wording import counted
from rl_envs.rendering.canvas import figure

MAX_KEPT, MAX_KEPT_VALUES = 10_000, 10_000_000  # of the steps that can be gone back to, and of their action values


class Stage(NamedTuple):
    """A planner's estimate, and what the viewer says of it.

    :param sweeps: how many times the values have been changed so far. An exact evaluation counts as one sweep.
    """

    solution: Solution
    status: str
    facts: Facts
    sweeps: int


class Planning(Run):
    """A planner's estimates, one after another. Nobody acts in `env`."""

    def __init__(self, name: str, solutions: Iterator[Solution], env: gym.Env[Any, Any]) -> None:
        self.name = name
        env.reset(seed=0)
        self._start(solutions, env)

    def _start(self, solutions: Iterator[Solution], env: gym.Env[Any, Any]) -> None:
        if not isinstance(first := next(solutions, None), Solution):
            raise TypeError(
                "an iterator must yield solutions, as value_iteration_steps does, and this one is used up or does not"
            )
        if first.observation_space != env.observation_space:
            raise ValueError(
                f"the planner observes {first.observation_space}, but the env gives {env.observation_space}"
            )
        self._next = next(solutions, None)
        self.env, self._solutions, self._blank = env, solutions, Quantities(env, first.model).blank_states
        self.unit = "step" if first.policies else "sweep"
        self._changes: list[float] = []
        self._past: deque[Stage] = deque(maxlen=min(MAX_KEPT, max(2, MAX_KEPT_VALUES // first.q.size)))
        self._undone: list[Stage] = []
        self._past.append(self._stage(first))
        self._show(0)

    @property
    def usual_speed(self) -> float:
        return 2 if self.unit == "sweep" else 1

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            if self._undone:
                self._past.append(self._undone.pop())
            elif self._next is not None:
                solution, self._next = self._next, next(self._solutions, None)
                self._past.append(self._stage(solution))
            else:
                return
            self._show(self.steps + 1)

    def back(self) -> None:
        """Undo the latest step, if it is still kept."""
        if len(self._past) > 1:
            self._undone.append(self._past.pop())
            self._show(self.steps - 1)

    def restart(self, **changes: Any) -> None:
        if not isinstance(self._solutions, Steps):
            raise ValueError(f"{self.name} cannot begin again, as value_iteration_steps and its like can")
        self._start(self._solutions.again(**changes), changes.get("problem", self.env))

    def settings(self) -> dict[str, Setting]:
        return {"gamma": Setting(self.agent.gamma, self.agent.gamma)} if isinstance(self._solutions, Steps) else {}

    def change(self, name: str, value: Any) -> None:
        self.restart(**{name: value})

    def move_to(self, env: gym.Env[Any, Any]) -> None:
        self.restart(problem=env)

    def status(self) -> str:
        return self._past[-1].status

    def curve(self) -> Curve:
        changes = np.array(self._changes[: self._past[-1].sweeps])
        return Curve("largest change of a value", "sweeps", np.arange(len(changes)) + 1, changes)

    def _show(self, steps: int) -> None:
        self.steps, self.finished = steps, self._next is None and not self._undone
        self.agent, _, self.facts, _ = self._past[-1]

    def _stage(self, new: Solution) -> Stage:
        """Describe the step that follows the latest one."""
        old = self._past[-1].solution if self._past else None
        facts: Facts = (("start value", figure(new.start_value, 4)),)
        if new.step not in ("start", "improvement"):
            self._changes.append(_largest_change(new.v, np.zeros_like(new.v) if old is None else old.v))
            facts = (("largest change", f"{self._changes[-1]:.4g}"), *facts)
        status = f"sweep {len(self._changes):,}" + " · converged" * bool(self._next is None and new.converged)
        if new.step and new.policies:  # policy iteration, whose arrows are its policy and not all the best actions
            new = replace(new, stochastic=new.probabilities)
            status = self._policy_iteration_status(new, old)
        return Stage(new, status, facts, len(self._changes))

    def _policy_iteration_status(self, new: Solution, old: Solution | None) -> str:
        if old is None or new.step == "start":
            return "start · values of zero"
        if self._next is None and not new.converged:
            return new.reason
        if new.step == "evaluation":
            return new.reason if new.reason.startswith("sweep") else f"evaluation {len(new.policies)}"
        changed = int(np.delete((new.probabilities != old.probabilities).any(axis=1), self._blank).sum())
        outcome = "policy stable" if new.converged else f"{counted(changed, 'state')} changed"
        return f"improvement {len(old.policies)} · {outcome}"


def _largest_change(new: Any, old: Any) -> float:
    """Among the values that are finite."""
    finite = np.isfinite(new) & np.isfinite(old)
    return float(abs(new[finite] - old[finite]).max(initial=0))
