"""How far an estimate can be from the optimal values."""

from functools import cached_property

import numpy as np

from rl_agents.planning.improvement import improve
from rl_agents.planning.problem import Problem, distance
from rl_agents.planning.progress import Progress, last
from rl_agents.planning.solution import Solution
from rl_agents.planning.undiscounted import Endings
from rl_agents.wording import counted
from rl_envs.compiled import Array


class StoppingRule:
    """Says when value iteration may stop, from a bound on the error of its estimate v.

    The bound is the residual, max |Tv - v|, times the length of an episode, which is at most 1 / (1 - γ). At γ = 1 it
    is at most (final_reward - v) / (cost - residual), if every step costs at least `cost` and the end pays back at most
    `final_reward`. If steps can be free the residual bounds nothing, and v is compared with policy iteration's result.
    """

    def __init__(self, task: Problem, tol: float) -> None:
        self.task, self.tol = task, task.tolerance(tol)
        self.endings = Endings(task) if task.gamma == 1 else None
        self.cost = self.final_reward = 0.0
        if self.endings is not None:
            safe, ends = self.endings.safe, task.pairs.ends
            endless = safe & (ends == 0)
            self.cost = -float(task.reward[endless].max()) if endless.any() else task.reward_size or 1.0
            self.final_reward = float(
                np.max((task.reward[safe & ~endless] + self.cost) / ends[safe & ~endless], initial=0)
            )
        self.by_residual = task.gamma < 1 or self.cost > 0

    def zeros(self) -> Array:
        """An estimate of zero, but for the states known to have an infinite value."""
        return np.zeros(self.task.mdp.n_states) if self.endings is None else self.endings.zeros.copy()

    def steps(self, v: Array, residual: float) -> float:
        """The bound on an episode's discounted length."""
        if self.task.gamma < 1:
            return 1 / (1 - self.task.gamma)
        if residual >= self.cost:
            return np.inf
        return max(
            1.0, (self.final_reward - float(v.min(initial=np.inf, where=np.isfinite(v)))) / (self.cost - residual)
        )

    @cached_property
    def exact(self) -> Solution:
        assert self.endings is not None
        return last(improve(self.task, self.task.one_hot(self.endings.finishing_policy()), self.endings, Progress()))

    def check(self, v: Array, best: Array) -> tuple[float, bool]:
        """The error bound of `v`, whose backup is `best`, and whether it is small enough or as small as can be."""
        rounding = self.task.rounding(v)
        if self.by_residual:
            residual = distance(best, v) + rounding
            bound = residual * self.steps(v, residual)
            return bound, bound <= self.tol or (residual <= 2 * rounding and bound < np.inf)
        error = distance(self.exact.v, v)
        bound = error + self.exact.error_bound
        return bound, self.exact.converged and (bound <= self.tol or error <= self.exact.error_bound)

    def solution(self, v: Array, q: Array, best: Array, progress: Progress, otherwise: str | None) -> Solution:
        """The estimate `v` with its lookahead. `otherwise` says why it stopped short; None if it is at its best."""
        task, (bound, converged) = self.task, self.check(v, best)
        reason = otherwise if otherwise and not converged else f"converged after {counted(progress.sweeps, 'sweep')}"
        converged = converged or otherwise is None
        return Solution(
            model=task.model,
            gamma=task.gamma,
            v=v,
            q=task.only_legal(q),
            policy=self.exact.policy if converged and not self.by_residual else task.greedy(q),
            converged=bool(converged),
            error_bound=bound,
            reason=reason,
            **progress.columns(),
        )
