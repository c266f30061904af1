"""The expected return of a policy, from following the distribution over states step by step."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rl_agents.planning.backups import OUTCOMES_BETWEEN_INTERRUPTS
from rl_agents.planning.chain import Chain, why_unbounded
from rl_agents.planning.compiled_mdp import NEGLIGIBLE, CompiledMDP
from rl_agents.planning.long_run import start_gain
from rl_agents.planning.policies import PolicyReader
from rl_agents.planning.problem import Problem, UnboundedError, expectation
from rl_agents.planning.small_chain import SmallChain
from rl_agents.planning.solution import Solution
from rl_envs.compiled import Array, Kernel
from rl_envs.finite import NEVER
from rl_envs.mdp import FiniteMDP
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
        self._chain = SmallChain(self.model.mdp, self.gamma) if SmallChain.suits(self.model.mdp, self.horizon) else None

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


class StateDistribution(CompiledMDP, trusted=True):
    """The chance of being in each state. Row `now` of `active` lists the `count` states whose `mass` is not zero."""

    gamma: float
    start: Array
    start_states: Array
    stochastic: bool = False
    actions: Array
    chances: Array
    mass: Array
    active: Array
    now: int = 0
    count: int = 0
    step: int = 0
    total: float = 0.0
    discount: float = 1.0
    running: float = 1.0
    negligible: float = NEGLIGIBLE
    # An earlier distribution. If it comes round again, whole periods can be skipped (Brent's cycle detection).
    saved_states: Array
    saved_mass: Array
    saved_count: int = -1
    saved_step: int = 0
    since_saved: float = 0.0

    def __init__(self, mdp: FiniteMDP, gamma: float) -> None:
        super().__init__(mdp)
        n = mdp.n_states
        self.gamma, self.start, self.start_states = gamma, mdp.start, mdp.start_states
        self.actions, self.chances = np.zeros(n, np.int64), np.zeros((0, 0))
        self.mass, self.active = np.zeros((2, n)), np.zeros((2, n + 1), np.int64)
        self.saved_states, self.saved_mass = np.zeros(n, np.int64), np.zeros(n)

    def allow_error(self, tol: float, horizon: int) -> None:
        """Each outcome, at each step, can lose a `negligible` chance of the largest reward at every later step."""
        sizes = abs(self.rewards)
        share = sizes.min(where=sizes > 0, initial=np.inf) / sizes.max() if sizes.any() else 1.0
        self.negligible = max(NEGLIGIBLE, tol * share / (len(sizes) * float(horizon) ** 2))

    def restart(self) -> None:
        for slot in range(self.count):
            self.mass[self.now, self.active[self.now, slot]] = 0.0
        self.count, self.step, self.total, self.discount = len(self.start_states), 0, 0.0, 1.0
        for slot in range(self.count):
            state = self.active[self.now, slot] = self.start_states[slot]
            self.mass[self.now, state] = self.start[state]

    def advance(self, last: int) -> bool:
        """Move toward step `last`. Return whether there is more to do, after a time in which Ctrl-C can wait."""
        moves = 1 + OUTCOMES_BETWEEN_INTERRUPTS * self.n_states // len(self.probabilities)
        while self.count > 0 and self.step < last and moves > 0:
            moves -= self.count
            if self.saved_count < 0 or self.step > 2 * self.saved_step:
                self.save()
            self.move()
            if self.repeats():
                self.skip_periods(last)
        self.running = 0.0
        for slot in range(self.count):
            self.running += self.mass[self.now, self.active[self.now, slot]]
        return self.count > 0 and self.step < last

    def move(self) -> None:
        here, reward, count = self.mass[self.now], 0.0, 0
        for slot in range(self.count):
            state = self.active[self.now, slot]
            mass, here[state] = here[state], 0.0
            if self.stochastic:
                for action in range(self.n_actions):
                    gain, count = self.spread(
                        state * self.n_actions + action, mass * self.chances[state, action], count
                    )
                    reward += gain
            else:
                gain, count = self.spread(state * self.n_actions + self.actions[state], mass, count)
                reward += gain
        self.total += self.discount * reward
        self.since_saved += self.discount * reward
        self.now, self.count, self.step, self.discount = 1 - self.now, count, self.step + 1, self.discount * self.gamma

    def spread(self, pair: int, mass: float, count: int) -> tuple[float, int]:
        """Share `mass` among the pair's outcomes. Return its reward, and the new count of states arrived at."""
        there, arrived, reward, outcome = self.mass[1 - self.now], self.active[1 - self.now], 0.0, self.offsets[pair]
        while outcome < self.offsets[pair + 1]:
            chance, following = mass * self.probabilities[outcome], self.next_states[outcome]
            reward += chance * self.rewards[outcome]
            if chance > self.negligible and not self.terminated[outcome]:
                if there[following] == 0:
                    arrived[count] = following
                    count += 1
                there[following] += chance
            outcome += 1
        return reward, count

    def save(self) -> None:
        self.saved_count, self.saved_step, self.since_saved = self.count, self.step, 0.0
        for slot in range(self.count):
            state = self.saved_states[slot] = self.active[self.now, slot]
            self.saved_mass[slot] = self.mass[self.now, state]

    def repeats(self) -> bool:
        if self.count != self.saved_count:
            return False
        slot = 0
        while slot < self.count and self.mass[self.now, self.saved_states[slot]] == self.saved_mass[slot]:
            slot += 1
        return slot == self.count

    def skip_periods(self, last: int) -> None:
        period = self.step - self.saved_step
        periods, ratio = (last - self.step) // period, self.gamma ** float(period)
        shrink = ratio ** float(periods)
        self.total += self.since_saved * (periods if ratio == 1 else ratio * (1 - shrink) / (1 - ratio))
        self.step, self.discount, self.saved_count = self.step + periods * period, self.discount * shrink, -1
