"""Find the table behind an env, or say why there is none."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers

from rl_envs.compiled import Array
from rl_envs.mdp import FiniteMDP
from rl_envs.tabulation import TabulatedEnv, TabulationError
from rl_envs.tabulation.cache import cached_tabulation
from rl_envs.tabulation.env import EarlyTruncation
from rl_envs.twins import NoStandIn, table_of
from rl_envs.twins.admission import may_change
from rl_envs.wrappers import sb3_class, wrappers_of

BATCH_NUMBERS = 1 << 22
DIFFERENT = "the envs in this vector env are different problems; pass one of them"


class NoModelError(ValueError):
    """The problem has no table that is known to describe it."""


@dataclass(frozen=True)
class Model:
    """A problem as planners see it. `observe` turns states into observations, and is None where they are the same."""

    mdp: FiniteMDP
    observation_space: gym.Space[Any]
    time_limit: int | None = None
    observe: Callable[[Array], Any] | None = None
    hidden: tuple[str, ...] = ()
    """The attributes of a tabulated env that its observations hide."""
    steps: Array | None = None
    """If the number of steps taken is a part of the state, that number in each state."""
    env: Any = field(default=None, compare=False, repr=False)
    """The env that it was read from, if any. It is only for pictures, and a copy leaves it out."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "env"}

    @property
    def notes(self) -> list[str]:
        """What every report of this problem's optimum must add."""
        whose = "so the optimum is that of a player who sees everything"
        return [f"The observations hide {', '.join(self.hidden)}, {whose}."] if self.hidden else []

    def observations(self, states: Array | None = None) -> Any:
        """The batch of observations of `states`, by default all of them."""
        states = np.arange(self.mdp.n_states) if states is None else states
        return states if self.observe is None else self.observe(states)

    def batches(self, one_hot: bool = False) -> Iterator[Any]:
        """The observations of all states, in order, in batches small enough to hold, or to encode `one_hot`."""
        space = self.observation_space
        size = max(
            1, BATCH_NUMBERS // (spaces.flatdim(space) if one_hot or space.shape is None else math.prod(space.shape))
        )
        for first in range(0, self.mdp.n_states, size):
            yield self.observations(np.arange(first, min(first + size, self.mdp.n_states)))


def model_of(problem: Any) -> Model:
    """The model of `problem` as it is now. Raises `NoModelError` if it has none.

    :param problem: an env or its id, a vector env of copies of one, a `FiniteMDP`, a `P` dict, or arrays `(T, R)`.
    """
    if isinstance(problem, Model):
        return problem
    if isinstance(problem, FiniteMDP):
        return Model(problem, spaces.Discrete(problem.n_states))
    if isinstance(problem, tuple) and len(problem) == 2:
        return model_of(FiniteMDP.from_arrays(*problem))
    if isinstance(problem, Mapping):
        return model_of(FiniteMDP.from_outcomes(problem))
    if isinstance(problem, str):
        return model_of(gym.make(problem))
    if isinstance(problem, gym.Env):
        try:
            table = table_of(_as_ending(problem))
        except NoStandIn as refusal:
            raise NoModelError(str(refusal)) from refusal.__cause__
        bare = problem.unwrapped
        more = (bare.hidden, bare.steps) if isinstance(bare, TabulatedEnv) else ((), None)
        return Model(table.mdp, problem.observation_space, table.time_limit, table.observe, *more, problem)
    return _vector_model(problem)


def with_model(problem: Any) -> Any:
    """`problem` if it has a model, and otherwise its tabulation. Raises `NoModelError` if it has neither."""
    problem = gym.make(problem) if isinstance(problem, str) else problem
    try:
        model_of(problem)
    except NoModelError as no_table:
        envs = problem.envs if type(problem) in (gym.vector.SyncVectorEnv, sb3_class("DummyVecEnv")) else [problem]
        if not all(isinstance(env, gym.Env) for env in envs):
            raise
        try:
            problem, *others = map(cached_tabulation, envs)
        except TabulationError as refusal:
            raise NoModelError(f"{no_table}. {refusal}") from refusal.__cause__
        first = model_of(problem)
        if not all(_same_problem(first, model_of(other)) for other in others):
            raise NoModelError(DIFFERENT) from None
    return problem


def _as_ending(env: Any) -> Any:
    """To a planner, an episode that a tabulated env truncates early has ended, as its table says."""
    if not isinstance(env.unwrapped, TabulatedEnv) or not any(type(w) is EarlyTruncation for w in wrappers_of(env)):
        return env
    if type(env) is EarlyTruncation:
        return env.env
    outer = copy.copy(env)
    outer.env = _as_ending(env.env)
    return outer


def _vector_model(envs: Any) -> Model:
    if type(envs) in map(sb3_class, ("VecMonitor", "VecVideoRecorder", "VecCheckNan")):
        return model_of(envs.venv)
    if type(envs) in (wrappers.vector.RecordEpisodeStatistics, wrappers.vector.DictInfoToList):
        return model_of(envs.env)
    if type(envs) in (gym.vector.SyncVectorEnv, sb3_class("DummyVecEnv")):
        first, *others = map(model_of, envs.envs)
        if not all(_same_problem(first, other) for other in others):
            raise NoModelError(DIFFERENT)
        return first
    if isinstance(envs, gym.vector.VectorWrapper) or hasattr(envs, "venv"):
        raise NoModelError(may_change(envs))
    if hasattr(envs, "num_envs"):
        raise NoModelError(f"the envs inside a {type(envs).__name__} cannot be read; pass a single env or its id")
    raise NoModelError(f"expected an env, an id, a FiniteMDP, a P dict or arrays (T, R), not {type(envs).__name__}")


def _same_problem(first: Model, second: Model) -> bool:
    if first.time_limit != second.time_limit:
        return False
    one, other = first.mdp, second.mdp
    arrays = "start", "offsets", "probabilities", "next_states", "rewards", "terminated", "legal"
    return one is other or all(np.array_equal(getattr(one, name), getattr(other, name)) for name in arrays)
