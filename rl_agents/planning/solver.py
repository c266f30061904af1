"""`solve`: the quickest way to the optimal values."""

from typing import Any

import numpy as np

from rl_agents.planning.average import best_gain, wants_average
from rl_agents.planning.backups import InPlaceBackup
from rl_agents.planning.bounds import StoppingRule
from rl_agents.planning.goals import checked_problem
from rl_agents.planning.graph import Routes
from rl_agents.planning.horizon import backward_induction
from rl_agents.planning.improvement import improve
from rl_agents.planning.modified import modified_policy_iteration
from rl_agents.planning.problem import TOLERANCE, Problem, distance
from rl_agents.planning.progress import Progress, last
from rl_agents.planning.solution import Solution
from rl_envs.compiled import Array

PATIENCE = 8  # the fewest waves within which the residual must fall by PROGRESS, or policy iteration takes over
PROGRESS = 0.1
MOSTLY_ENDING = 0.5  # waves are tried if fewer of the states than this can end an episode,
FAR = 12  # and some state is this many steps from any that can
WARM_UP_GAMMA = 0.999
AVERAGE_WARM_UP_GAMMA = 1 - 1e-6


def solve(
    problem: Any,
    gamma: float = 1.0,
    horizon: int | None = None,
    *,
    tol: float = TOLERANCE,
    average_reward: bool = False,
) -> Solution:
    """The optimal values and policy. Raises `UnboundedError` if the best return has no finite value.

    It warns if no goal can be reached.

    :param problem: an env, or anything else that `model_of` takes. Its time limit is not applied.
    :param gamma: the discount.
    :param horizon: plan for only this many steps.
    :param tol: the error bound to reach, where rounding allows it.
    :param average_reward: maximise the long-run reward for each step, which is the result's `gain`, to within rounding.
        An episode that ends is followed by another.
    """
    task, progress = checked_problem(problem, gamma), Progress()
    if wants_average(average_reward, gamma, horizon=horizon):
        # The best policy for a slight discount is seldom more than an improvement away.
        near = Problem(task.model, WARM_UP_GAMMA if task.pairs.ends.any() else AVERAGE_WARM_UP_GAMMA)
        return best_gain(task, task.one_hot(_quickest(near, tol, progress).policy), progress)
    if horizon is not None:
        return backward_induction(task, horizon)
    return _quickest(task, tol, progress)


def _quickest(task: Problem, tol: float, progress: Progress) -> Solution:
    """Sweeps of one kind or another, and policy iteration to finish if they are slow or their error has no bound."""
    stopping = StoppingRule(task, tol)
    rough = _sweeps(
        stopping if stopping.by_residual else StoppingRule(Problem(task.model, WARM_UP_GAMMA), tol), progress
    )
    if rough.converged and stopping.by_residual:
        return rough
    return last(improve(task, task.one_hot(rough.policy), stopping.endings, progress))


def _sweeps(stopping: StoppingRule, progress: Progress) -> Solution:
    """Waves where the endings are few and far away, as in a grid, and otherwise modified policy iteration."""
    task = stopping.task
    if task.gamma == 1:  # a sparse factorisation costs about √states sweeps
        return _waves(stopping, _outward(task), max(PATIENCE, int(task.mdp.n_states**0.5)), progress)
    v = np.zeros(task.mdp.n_states)
    if task.pairs.any_ends and task.can_end(task.legal).mean() < MOSTLY_ENDING:
        routes = _outward(task)
        if routes.depth.max() >= FAR:
            if (found := _waves(stopping, routes, PATIENCE, progress)).converged:
                return found
            v = found.v
    return modified_policy_iteration(stopping, v, progress)


def _waves(stopping: StoppingRule, routes: Routes, patience: int, progress: Progress) -> Solution:
    """Value iteration in place, from low values and outward from where episodes end, until it converges or slows."""
    task, v, (order, depth) = stopping.task, stopping.zeros(), routes
    order = np.concatenate([order, np.flatnonzero(depth < 0)], dtype=np.int32)
    order = order[np.isfinite(v[order])]
    v += _low_value(task, depth)
    in_place_backup = InPlaceBackup(task.mdp, task.pairs, task.gamma, v, order, depth)
    while True:
        old = v.copy()
        in_place_backup.wave(max(stopping.tol / stopping.steps(v, 0.0), task.rounding(v)) / 4)
        q, best = task.look_ahead(v)
        progress.record(distance(v, old), in_place_backup.backups + len(v))
        slow = not progress.residual() < PROGRESS * progress.residual(ago=patience)
        if slow or stopping.check(v, best)[1]:
            return stopping.solution(v, q, best, progress, "value iteration was slow")


def _outward(task: Problem) -> Routes:
    """States by their distance from an ending. Value spreads from goals, so endings worse than a step come second."""
    step = np.min(task.reward, initial=np.inf, where=task.pairs.ends == 0)
    routes = task.graph.routes(task.legal, task.can_end(task.legal & (task.reward >= step - 1e-9 * task.reward_size)))
    return routes if routes.found.mean() > 0.5 else task.graph.routes(task.legal, task.can_end(task.legal))


def _low_value(task: Problem, depth: Array) -> float:
    """A first value so low that backups prefer states already updated. With discounting it is a lower bound."""
    if task.gamma == 1:
        return -4.0 * task.reward_size * (1 + int(depth.max()))
    repeated = task.only_legal(task.reward / (1 - task.gamma + task.gamma * task.pairs.ends))
    best = repeated[:, 0].copy()
    for column in repeated.T[1:]:  # several times faster than max(axis=1) over a few actions
        np.maximum(best, column, out=best)
    return float(best.min())
