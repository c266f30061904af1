"""Planning for the average reward, by policy iteration that allows several recurrent classes (Howard, 1960)."""

from dataclasses import replace

import numpy as np

from rl_agents.planning.improvement import MAX_IMPROVEMENTS, shortest_form
from rl_agents.planning.long_run import LongRun
from rl_agents.planning.problem import Problem, chosen, distance, expectation
from rl_agents.planning.progress import Progress
from rl_agents.planning.solution import Solution
from rl_agents.wording import counted
from rl_envs.compiled import Array
from rl_envs.settings import flag


def wants_average(average_reward: bool, gamma: float, **others: object) -> bool:
    """Whether to plan for the average reward. The settings that would then have no effect are refused."""
    if flag("average_reward", average_reward):
        for name, value in ({"a gamma below 1": None if gamma == 1 else gamma} | others).items():
            if value is not None:
                raise ValueError(f"average_reward cannot be combined with {name}")
    return bool(average_reward)


def differential_values(task: Problem, table: Array, progress: Progress) -> Solution:
    """The gain and the differential values of the policy with the probabilities `table`."""
    gains, v, steps = LongRun(task, table).values()
    later = _following(task, gains)
    q = task.reward - later + _following(task, v)
    # An error in a transient state's gain need not show in the residual of the values, so it is counted apart.
    drift = distance(expectation(table, later), gains) * steps if np.ptp(gains) else 0.0
    residual = distance(expectation(table, q), v) + task.rounding(v) + drift
    return Solution(
        model=task.model,
        gamma=1.0,
        v=v,
        q=q,
        policy=table.argmax(axis=1),
        stochastic=table,
        gains=gains,
        gain_error_bound=residual,
        converged=True,
        error_bound=4 * residual * (steps + 1),
        reason="solved the linear system",
        **progress.columns(),
    )


def best_gain(
    task: Problem, table: Array, progress: Progress, epsilon: float = 0.0, limit: int = MAX_IMPROVEMENTS
) -> Solution:
    """Improve on `table`. An action is better if it leads to a higher gain or, failing that, has a higher value."""
    policies, seen = [shortest_form(table)], set[int]()
    while True:
        found = differential_values(task, task.soften(table, epsilon), progress)
        old, mixed, margin = table.argmax(axis=1), table.max(axis=1) < 1, 4 * found.gain_error_bound
        later = np.where(task.legal, _following(task, found.gains), -np.inf)
        q = np.where(later >= later.max(axis=1, keepdims=True) - margin, found.q, -np.inf)
        advantage = q.max(axis=1) - chosen(q, old)
        actions = np.where(mixed | (advantage > margin), q.argmax(axis=1), old)
        progress.record(float(advantage.max()), len(q))
        stable = not (mixed | (actions != old)).any() or hash(actions.tobytes()) in seen  # only rounding can cycle
        if stable or len(policies) > limit:
            break
        seen.add(hash(actions.tobytes()))
        table, policies = task.one_hot(actions), [*policies, actions]
    reason = "the policy was stable" if stable else "hit the limit"
    return replace(
        found,
        q=q,
        policy=old,
        stochastic=found.stochastic if epsilon or mixed.any() else None,
        policies=policies,
        gain_error_bound=np.inf if mixed.any() else found.gain_error_bound + progress.residual(),
        converged=stable,
        reason=f"{reason} after {counted(len(policies) - 1, 'improvement')}",
        **progress.columns(),
    )


def _following(task: Problem, values: Array) -> Array:
    """For each state and action, the mean of `values` over the next state, which after an ending is a start."""

    def total(of: Array) -> Array:
        return task.look_ahead(of, rewards=False)[0] + task.pairs.ends * np.average(of, weights=task.mdp.start)

    return total(values) / total(np.ones(len(values)))  # a table's rows need only sum nearly to 1
