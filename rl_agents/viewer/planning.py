"""A planner in the viewer: its estimates one after another, forwards and back."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.planning import Solution
from rl_agents.viewer.runs import Curve, Run
from rl_envs.rendering.canvas import figure


class Planning(Run):
    """A planner's estimates, one after another."""

    unit = "sweep"
    can_step_back = True

    def __init__(self, name: str, solutions: Iterator[Solution], env: gym.Env[Any, Any]) -> None:
        self.name, self.env, self._solutions = name, env, solutions
        self._shown, self._changes = list[Solution](), list[float]()
        self._next = next(solutions, None)
        if not isinstance(self._next, Solution):
            raise TypeError(
                "an iterator must yield solutions, as value_sweeps does, and this one is used up or does not"
            )
        env.reset(seed=0)
        self.advance(1)

    def advance(self, steps: int) -> None:
        while len(self._shown) < self.steps + steps and self._next is not None:
            before = np.nan_to_num(self._shown[-1].v, posinf=0, neginf=0) if self._shown else 0.0
            self._changes.append(float(abs(np.nan_to_num(self._next.v, posinf=0, neginf=0) - before).max()))
            self._shown.append(self._next)
            self._next = next(self._solutions, None)
        self._show(min(self.steps + steps, len(self._shown)))

    def back(self) -> None:
        self._show(max(1, self.steps - 1))

    def _show(self, step: int) -> None:
        self.steps, self.agent = step, self._shown[step - 1]
        self.finished = self._next is None and step == len(self._shown)
        self.facts = (
            ("largest change", figure(self._changes[step - 1], 4)),
            ("start value", figure(self.agent.start_value, 4)),
        )

    def status(self) -> str:
        return f"sweep {self.steps:,}" + " · converged" * bool(self.finished and self.agent.converged)

    def curve(self) -> Curve:
        changes = np.array(self._changes[: self.steps])
        return Curve("largest change of a value", "sweeps", np.arange(self.steps) + 1, changes)
