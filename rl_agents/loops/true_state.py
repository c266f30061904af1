"""What needs an env's true state, in either loop: exploring starts, and measuring regret."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rl_agents.experience import State
from rl_agents.rules.choices import any_legal
from rl_envs.compiled import Array, Part
from rl_envs.finite import FiniteEnv
from rl_envs.twins import Twin, twin_of


class Choice(Part, trusted=True):
    """Who chooses an action. Here it is always the rule."""

    def action(self, rule: Any, state: State, is_first: bool) -> Any:
        return rule.act(state)


class RandomFirstChoice(Choice, trusted=True):
    def action(self, rule: Any, state: State, is_first: bool) -> Any:
        return any_legal(rule.q.n_outputs, state.mask, rule.random) if is_first else rule.act(state)


class Starts(Part, trusted=True):
    """Where episodes begin. Here it is where the env's reset left them."""

    def move(self, dynamics: Any, random: Any) -> None:
        pass


class ExploringStarts(Starts, trusted=True):
    """Any of `states`, evenly. Sutton & Barto, section 5.3."""

    states: Array

    def move(self, dynamics: Any, random: Any) -> None:
        dynamics.move_to(self.states[int(random.random() * len(self.states))])


class Regret(Part, trusted=True):
    """The regret of one env's episode so far. This base class keeps none."""

    def move_to(self, column: Array, row: int) -> None:
        pass


class RegretSum(Regret, trusted=True):
    total: float = 0.0
    measured: bool = False  # which a log's steps are not

    def add(self, gap: float) -> None:
        self.total, self.measured = self.total + gap, True

    def move_to(self, column: Array, row: int) -> None:
        column[row], self.total, self.measured = self.total if self.measured else math.nan, 0.0, False


class Gaps(Part, trusted=True):
    """Knows by how much each action is worse than the best. This base class does not."""

    def add(self, regret: Any, dynamics: Any, action: Any, elapsed: int) -> None:
        """Add the gap of an action that is about to be taken, `elapsed` steps into an episode."""


PartsFor = Callable[[Any, Twin], tuple[Starts, Gaps]]
"""Makes those two parts for an env and its twin."""


class TrueStateEnv:
    """Does for an env that is stepped in Python what a `Simulator` does in the fused loop.

    `episode` has the `regret` and the `length` of the episode so far.
    """

    def __init__(self, env: Any, parts_for: PartsFor, episode: Any) -> None:
        self.env, self.parts_for, self.episode = env, parts_for, episode
        self.get_wrapper_attr = env.get_wrapper_attr
        self._read_env()

    def _read_env(self) -> None:
        twin: Any = twin_of(self.env.unwrapped)
        self.starts, self.gaps = self.parts_for(self.env, twin)
        self.twin, self.masks = twin, twin.masks("info")

    def _pull(self) -> None:
        if isinstance(bare := self.twin.env, FiniteEnv) and bare.mdp is not self.twin.mdp:
            self._read_env()
        self.twin.pull()

    def reset(self) -> tuple[Any, dict[str, Any]]:
        return self.start(*self.env.reset())

    def start(self, observation: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Move an env that has just been reset to its start, and return what it would show there."""
        if not isinstance(self.starts, ExploringStarts):
            return observation, info
        self._pull()
        twin = self.twin
        self.starts.move(twin.dynamics, twin.env.np_random)
        twin.push(0, 0)
        state = int(twin.dynamics.observe())
        observation = state if twin.observe is None else twin.observe(state)
        return observation, info if self.masks is None else info | {"action_mask": self.masks[state].astype(np.int8)}

    def step(self, action: Any) -> Any:
        if type(self.gaps) is not Gaps:
            self._pull()
            self.gaps.add(self.episode.regret, self.twin.dynamics, int(action), self.episode.length)
        return self.env.step(action)
