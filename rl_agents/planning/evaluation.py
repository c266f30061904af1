"""Policy evaluation: v(s) = Σ π(a|s) Σ p(r, s′|s, a) (r + γ v(s′)). Sutton & Barto, section 4.1."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from rl_agents.planning.average import differential_values, wants_average
from rl_agents.planning.chain import Chain, Values, why_unbounded
from rl_agents.planning.policies import PolicyReader
from rl_agents.planning.problem import MAX_SWEEPS, TOLERANCE, Problem, distance, expectation
from rl_agents.planning.progress import Progress
from rl_agents.planning.solution import Solution
from rl_agents.planning.steps import repeatable
from rl_agents.wording import counted
from rl_envs.compiled import Array
from rl_envs.finite import NEVER
from rl_envs.settings import whole


def policy_evaluation(
    problem: Any,
    policy: Any = None,
    gamma: float = 1.0,
    horizon: int | None = None,
    sweeps: int | None = None,
    *,
    deterministic: bool = False,
    average_reward: bool = False,
) -> Solution:
    """The values of a policy, exact by default. A state from which rewards add up without end is worth ±inf.

    :param problem: an env, or anything else that `model_of` takes. Its time limit is not applied.
    :param policy: None for uniform over the legal actions, or anything else that `policy_table` takes.
    :param gamma: the discount.
    :param horizon: count only this many steps.
    :param sweeps: instead, give the estimate after exactly this many synchronous sweeps from zero.
    :param deterministic: whether an agent acts as in `predict(deterministic=True)`.
    :param average_reward: instead, give the `gain` and the differential values.
    """
    if horizon is not None and sweeps is not None:
        raise ValueError("give either horizon or sweeps, not both")
    reader = PolicyReader(problem)
    evaluation = Evaluation(Problem(reader.model, gamma), reader.probabilities(policy, deterministic), Progress())
    if wants_average(average_reward, gamma, horizon=horizon, sweeps=sweeps):
        return differential_values(evaluation.task, evaluation.table, evaluation.progress)
    if horizon is not None:
        return evaluation.over(whole("horizon", horizon, 1, NEVER))
    if sweeps is None:
        return evaluation.solved()
    for _ in range(whole("sweeps", sweeps, 0)):
        evaluation.sweep()
    return evaluation.estimate(f"made the {counted(sweeps, 'sweep')} asked for")


@repeatable
def policy_evaluation_steps(
    problem: Any,
    policy: Any = None,
    gamma: float = 1.0,
    *,
    deterministic: bool = False,
    tol: float = TOLERANCE,
    max_sweeps: int = MAX_SWEEPS,
) -> Iterator[Solution]:
    """Policy evaluation one synchronous sweep at a time: yields values of zero, and then each sweep's.

    :param tol: stop when the error bound is this small.
    :param max_sweeps: give up after this many sweeps. The other parameters are those of `policy_evaluation`.
    """
    reader, limit = PolicyReader(problem), whole("max_sweeps", max_sweeps, 1)
    task, table = Problem(reader.model, gamma), reader.probabilities(policy, deterministic)
    tol = task.tolerance(tol)

    def solutions() -> Iterator[Solution]:
        evaluation = Evaluation(task, table, progress := Progress())
        while True:
            with progress.paused():
                solution = evaluation.estimate(f"made {counted(progress.sweeps, 'sweep')}", tol)
                solution.step = "evaluation" if progress.sweeps else "start"
                yield solution
            if solution.converged or progress.sweeps == limit or progress.residual() == 0:
                return
            evaluation.sweep()

    return solutions()


class Evaluation:
    """An estimate `v` of the values of the policy `table`, at first zero, and its lookahead `q`."""

    def __init__(self, task: Problem, table: Array, progress: Progress) -> None:
        self.task, self.table, self.progress = task, table, progress
        self.v, self.q = np.zeros(len(table)), task.reward

    def sweep(self) -> None:
        """Back up every state at once."""
        self.v, old = expectation(self.table, self.q), self.v
        self.q, _ = self.task.look_ahead(self.v)
        self.progress.record(distance(self.v, old), len(old))

    @cached_property
    def exact(self) -> Values:
        return Chain(self.task, self.table).values()

    def solved(self) -> Solution:
        """The values from the linear system."""
        v, q, residual, steps = self.exact
        bound, unbounded = residual * steps, why_unbounded(self.task, v)
        return self._solution(v, q, bound, not unbounded and bound < np.inf, unbounded or "solved the linear system")

    def estimate(self, reason: str, tol: float = 0.0) -> Solution:
        """The estimate as it stands, with its distance from the exact values."""
        doubt = self.exact.residual * self.exact.steps
        error = distance(self.exact.v, self.v)
        bound = np.inf if np.isnan(error) else doubt + error
        return self._solution(self.v, self.q, bound, error <= doubt or bound <= tol, reason)

    def over(self, horizon: int) -> Solution:
        """Sweep k from zero gives the values of the first k steps."""
        bound = 0.0
        for step in range(horizon):
            q = self.q
            self.sweep()
            bound += self.task.rounding(self.v) * (1 if self.progress.residual() else horizon - step)
            if self.progress.residual() == 0:
                break
        solution = self._solution(self.v, q, bound, True, f"summed the horizon of {counted(horizon, 'step')}")
        return replace(solution, horizon=horizon)

    def _solution(self, v: Array, q: Array, bound: float, converged: bool, reason: str) -> Solution:
        return Solution(
            model=self.task.model,
            gamma=self.task.gamma,
            v=v,
            q=q,
            policy=self.table.argmax(axis=1),
            stochastic=self.table,
            converged=bool(converged),
            error_bound=bound,
            reason=reason,
            **self.progress.columns(),
        )
