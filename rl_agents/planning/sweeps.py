"""Value iteration: v(s) ← max Σ p(r, s′|s, a) (r + γ v(s′)). Sutton & Barto, section 4.4."""

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from typing import Any

import numpy as np

from rl_agents.planning.backups import InPlaceBackup
from rl_agents.planning.bounds import StoppingRule
from rl_agents.planning.chain import Chain
from rl_agents.planning.goals import checked_problem
from rl_agents.planning.horizon import backward_induction
from rl_agents.planning.problem import MAX_SWEEPS, TOLERANCE, Problem, distance
from rl_agents.planning.progress import Progress
from rl_agents.planning.solution import Solution
from rl_agents.planning.steps import repeatable
from rl_agents.wording import counted
from rl_envs.compiled import Array
from rl_envs.settings import whole


def value_iteration(
    problem: Any,
    gamma: float = 1.0,
    horizon: int | None = None,
    *,
    sweeps: int | None = None,
    in_place: bool = False,
    tol: float = TOLERANCE,
    max_sweeps: int = MAX_SWEEPS,
) -> Solution:
    """The optimal values by the textbook's sweeps. `solve` is faster.

    :param problem: an env, or anything else that `model_of` takes. Its time limit is not applied.
    :param gamma: the discount.
    :param horizon: plan for only this many steps.
    :param sweeps: make exactly this many sweeps from zero, converged or not.
    :param in_place: update one array in the order of the states, instead of all states at once.
    :param tol: stop when the error bound is this small.
    :param max_sweeps: give up after this many sweeps.
    """
    task = checked_problem(problem, gamma)
    if horizon is not None:
        if sweeps is not None or in_place:
            raise ValueError("sweeps and in_place cannot be combined with a horizon")
        return backward_induction(task, horizon)
    limit = whole("max_sweeps", max_sweeps, 0) if sweeps is None else whole("sweeps", sweeps, 0)
    stopping = StoppingRule(task, tol)
    start = _safe_start(stopping) if sweeps is None else np.zeros(task.mdp.n_states)
    progress = Progress()
    for v, q, best in _estimates(task, start, in_place, progress):
        if progress.sweeps == limit or (sweeps is None and stopping.check(v, best)[1]):
            reason = "stopped at the limit of {}" if sweeps is None else "made the {} asked for"
            return stopping.solution(v, q, best, progress, reason.format(counted(limit, "sweep")))
    raise AssertionError("the estimates never run out")


@repeatable
def value_iteration_steps(
    problem: Any, gamma: float = 1.0, *, in_place: bool = False, tol: float = TOLERANCE, max_sweeps: int = MAX_SWEEPS
) -> Iterator[Solution]:
    """Value iteration one sweep at a time: yields the first estimate, and then each sweep's until it has converged.

    The parameters are those of `value_iteration`.
    """
    stopping, limit = StoppingRule(Problem(problem, gamma), tol), whole("max_sweeps", max_sweeps, 1)

    def solutions() -> Iterator[Solution]:
        start, progress = _safe_start(stopping), Progress()
        for v, q, best in _estimates(stopping.task, start, in_place, progress):
            solution = stopping.solution(v, q, best, progress, f"made {counted(progress.sweeps, 'sweep')}")
            solution.step = "sweep" if progress.sweeps else "start"
            yield solution
            if (solution.converged and progress.sweeps) or progress.sweeps == limit:
                return

    return solutions()


@repeatable
def value_sweeps(
    problem: Any, gamma: float = 1.0, *, in_place: bool = False, tol: float = TOLERANCE, max_sweeps: int = MAX_SWEEPS
) -> Iterator[Solution]:
    """`value_iteration_steps` without the first estimate: yields that after sweep 1, 2, ..."""
    return islice(value_iteration_steps(problem, gamma, in_place=in_place, tol=tol, max_sweeps=max_sweeps), 1, None)


def _safe_start(stopping: StoppingRule) -> Array:
    """The first estimate: zero, or the values of a policy that finishes where zero would converge too high.

    That happens at γ = 1 with free loops and rewards of both signs: k sweeps plan for k steps, and can wait so that a
    gain falls inside those steps and its cost outside.
    """
    task, endings = stopping.task, stopping.endings
    if endings is None or stopping.by_residual:
        return stopping.zeros()
    rewards = task.reward[endings.safe]
    if rewards.min() >= 0 or rewards.max() <= 0:
        return stopping.zeros()
    finishing = Chain(task, task.one_hot(endings.finishing_policy()).astype(float)).values()
    return np.where(endings.finite, finishing.v, endings.zeros)


def _estimates(task: Problem, v: Array, in_place: bool, progress: Progress) -> Iterator[tuple[Array, Array, Array]]:
    """`v` and then each sweep's result, with its lookahead."""
    finite = np.isfinite(v)
    order = np.flatnonzero(finite).astype(np.int32)
    in_place_backup = InPlaceBackup(task.mdp, task.pairs, task.gamma, v, order, order)
    while True:
        with progress.paused() if in_place else nullcontext():  # a sweep in place has no use for the lookahead
            q, best = task.look_ahead(v)
        with progress.paused():
            yield v, q, best
        if in_place:
            new = in_place_backup.v = v.copy()
            in_place_backup.run("sweep", False)
        else:
            new = np.where(finite, best, v)
        progress.record(distance(new, v), len(order))
        v = new
