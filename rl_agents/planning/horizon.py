"""Backward induction: the optimal values and actions when only so many steps are left."""

import numpy as np

from rl_agents.planning.compiled_mdp import ROUNDING
from rl_agents.planning.problem import Problem, chosen, distance
from rl_agents.planning.progress import Progress
from rl_agents.planning.solution import Solution, Timetable
from rl_agents.wording import counted
from rl_envs.finite import NEVER
from rl_envs.settings import whole


def backward_induction(task: Problem, horizon: int) -> Solution:
    """Sweep k of synchronous value iteration from zero gives the optimal values with k steps left."""
    horizon = whole("horizon", horizon, 1, NEVER)
    v, policy = np.zeros(task.mdp.n_states), task.greedy(task.reward)
    changes, actions = [np.arange(len(v))], [policy.copy()]
    progress, bound = Progress(), 0.0
    for left in range(1, horizon + 1):
        q, best = task.look_ahead(v)
        # Among ties keep the action that was best with less time left, so that the policy does not waste steps.
        beaten = np.flatnonzero(chosen(q, policy) < best - 2 * ROUNDING * abs(best))
        policy[beaten] = np.where(task.legal[beaten], q[beaten], -np.inf).argmax(axis=1)
        if left > 1:
            changes.append(beaten)
            actions.append(policy[beaten])
        progress.record(distance(best, v), len(v))
        v = best
        bound += task.rounding(v) * (1 if progress.residual() else 1 + horizon - left)
        if progress.residual() == 0:
            break
    span = len(changes) + 1
    keys = np.concatenate([states * span + left for left, states in enumerate(changes, 1)])
    order = keys.argsort()
    return Solution(
        model=task.model,
        gamma=task.gamma,
        v=v,
        q=task.only_legal(q),
        policy=policy,
        converged=True,
        error_bound=bound,
        reason=f"planned the horizon of {counted(horizon, 'step')}",
        **progress.columns(),
        horizon=horizon,
        timetable=Timetable(keys[order], np.concatenate(actions)[order], span),
    )
