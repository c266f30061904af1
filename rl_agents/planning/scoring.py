"""The exact expected return of a policy."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rl_agents.planning.chain import Chain, why_unbounded
from rl_agents.planning.distribution import StateDistribution
from rl_agents.planning.long_run import start_gain
from rl_agents.planning.policies import PolicyReader
from rl_agents.planning.problem import Problem, UnboundedError, expectation
from rl_agents.planning.small_chain import chain_for
from rl_agents.planning.solution import Solution
from rl_envs.compiled import Array, Kernel
from rl_envs.finite import NEVER
from rl_envs.settings import number, whole

STEPS_BEFORE_SOLVING = 256


def exact_return(model: Any, env: Any, gamma: float = 1.0, deterministic: bool = True) -> float:
    """The expected return of an episode, within the env's time limit. With no limit it may be ±inf.

    :param model: an agent, an SB3 model, or any other policy that `policy_table` takes.
    :param env: an env, or anything else that `model_of` takes.
    :param gamma: the discount.
    :param deterministic: whether the model acts as in `predict(deterministic=True)`.
    """
    return ExactScorer(env, gamma)(model, deterministic)


def exact_gain(model: Any, env: Any, deterministic: bool = True) -> float:
    """The long-run reward for each step, from the start and with no time limit. The parameters are `exact_return`'s."""
    return ExactScorer(env).gain(model, deterministic)


class Score(NamedTuple):
    """A policy's expected return, and the chance that the horizon cuts its episode short."""

    value: float
    truncated: float


class ExactScorer:
    """`exact_return` for many policies on one env. Use one scorer for each thread.

    :param env: an env, or anything else that `model_of` takes.
    :param gamma: the discount.
    :param horizon: the most steps in an episode. By default, the env's time limit.
    :param tol: the error allowed from leaving out the least likely states, as a share of the smallest reward.
    """

    def __init__(self, env: Any, gamma: float = 1.0, horizon: int | None = None, tol: float = 1e-16) -> None:
        self._reader = PolicyReader(env)
        self.model, self.gamma = self._reader.model, number("gamma", gamma, 0, 1)
        self.horizon = self.model.time_limit if horizon is None else whole("horizon", horizon, 1, NEVER)
        self._distribution = StateDistribution(self.model.mdp, self.gamma)
        if self.horizon is not None:
            self._distribution.allow_error(number("tol", tol, 0, 1), self.horizon)
        self._restart, self._advance = Kernel(self._distribution, "restart"), Kernel(self._distribution, "advance")
        self._chain = chain_for(self.model.mdp, self.gamma, self.horizon)

    def __call__(self, policy: Any, deterministic: bool = True) -> float:
        """The expected return of `policy`, which is anything that `policy_table` takes."""
        return self.score(policy, deterministic).value

    def score(self, policy: Any, deterministic: bool = True) -> Score:
        """The expected return of `policy`, and the chance that it is still running at the horizon."""
        distribution, table = self._distribution, self._reader.table(policy, deterministic)
        if not (isinstance(policy, Solution) and policy.timetable is not None and policy.horizon is not None):
            return self.score_checked(table)
        tables = policy.timetable.count_down(policy.horizon)
        last = self.horizon or max(STEPS_BEFORE_SOLVING, policy.horizon)
        self._restart.call()
        while distribution.count and distribution.step < min(last, policy.horizon):
            self._follow(next(tables), distribution.step + 1)
        return self._finish(table, last)

    def score_checked(self, table: Array) -> Score:
        """`score` for actions [states] or probabilities [states, actions] that are known to fit the env."""
        if (chain := self._chain) is not None and table.ndim == 1:
            chain.actions[:] = table
            self._score_chain(self.horizon)
            return Score(chain.total, chain.running)
        self._restart.call()
        return self._finish(table, self.horizon or STEPS_BEFORE_SOLVING)

    def _finish(self, table: Array, last: int) -> Score:
        distribution = self._distribution
        self._follow(table, last)
        if self.horizon is not None or not distribution.count:
            return Score(distribution.total, distribution.running if distribution.count else 0.0)
        v = Chain(self._problem, self._reader.probabilities(table)).values().v
        value = distribution.total + distribution.discount * float(expectation(distribution.mass[distribution.now], v))
        if np.isnan(value):
            raise UnboundedError(why_unbounded(self._problem, v))
        return Score(value, 0.0)

    def gain(self, policy: Any, deterministic: bool = True) -> float:
        """The long-run reward for each step of `policy`. Neither the discount nor the horizon applies to it."""
        return start_gain(self._undiscounted, self._reader.probabilities(policy, deterministic))

    def _follow(self, table: Array, last: int) -> None:
        distribution = self._distribution
        distribution.stochastic, distribution.saved_count = table.ndim == 2, -1
        if table.ndim == 2:
            distribution.chances = table
        else:
            distribution.actions[:] = table
        while self._advance.call(last):
            pass

    @cached_property
    def _score_chain(self) -> Callable[..., int]:
        assert self._chain is not None
        return Kernel(self._chain, "score").call

    @cached_property
    def _problem(self) -> Problem:
        return Problem(self.model, self.gamma)

    @cached_property
    def _undiscounted(self) -> Problem:
        return Problem(self.model, 1.0)
