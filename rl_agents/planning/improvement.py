"""Evaluate a policy exactly, then act greedily, until no action is better."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rl_agents.planning.chain import Chain, PrecisionError, Values, why_unbounded
from rl_agents.planning.problem import Problem, UnboundedError, chosen, distance, expectation, largest
from rl_agents.planning.progress import Progress, last
from rl_agents.planning.solution import Solution
from rl_agents.planning.undiscounted import Endings
from rl_agents.wording import counted
from rl_envs.compiled import Array

MAX_IMPROVEMENTS = 10_000
NEARLY_ONE = 1 - 1e-8


def improve(
    task: Problem,
    table: Array,
    endings: Endings | None,
    progress: Progress,
    epsilon: float = 0.0,
    limit: int = MAX_IMPROVEMENTS,
) -> Iterator[Solution]:
    """Each evaluation and improvement, from the probabilities `table`. Undiscounted greedy problems need `endings`."""
    try:
        yield from _iterate(task, table, endings, progress, epsilon, limit)
        return
    except PrecisionError:
        if endings is None:
            raise
    # On a large frozen lake, ever smaller gains are bought with ever longer waits. A slight discount curbs the waiting.
    near = task.one_hot(last(_iterate(Problem(task.model, NEARLY_ONE), table, None, progress, 0.0, limit)).policy)
    try:
        yield from _iterate(task, near, endings, progress, 0.0, limit)
    except PrecisionError:
        reason = f"better policies take too long for 64-bit arithmetic; this one is optimal at gamma = {NEARLY_ONE}"
        yield replace(last(_iterate(task, near, endings, progress, 0.0, 0)), reason=reason)


def _iterate(
    task: Problem, table: Array, endings: Endings | None, progress: Progress, epsilon: float, limit: int
) -> Iterator[Solution]:
    policies, seen = [shortest_form(table)], set[int]()
    finite = True if endings is None else endings.finite
    while True:
        soft, mixed = task.soften(table, epsilon), table.max(axis=1) < 1
        values = Chain(task, soft).values()
        q, old = task.only_legal(values.q), table.argmax(axis=1)
        greedier = task.soften(task.one_hot(task.greedy(q)), epsilon)
        actions = _better_actions(task, values, old, mixed, endings)
        progress.record(distance(expectation(greedier, q), np.where(finite, values.v, np.inf)), len(q))
        residual, changed = progress.residual() + values.residual, int((mixed | (actions != old)).sum())
        stable = not changed or hash(actions.tobytes()) in seen  # only rounding can make a cycle
        evaluated = Solution(
            model=task.model,
            gamma=task.gamma,
            v=values.v,
            q=q,
            policy=old,
            stochastic=soft if epsilon or mixed.any() else None,
            converged=False,
            error_bound=residual / (1 - task.gamma)
            if task.gamma < 1
            else residual * values.steps
            if stable
            else np.inf,
            reason=f"evaluated the policy after {counted(len(policies) - 1, 'improvement')}",
            step="evaluation",
            policies=policies,
            **progress.columns(),
        )
        with progress.paused():
            yield evaluated
            if stable or len(policies) > limit:
                break
            seen.add(hash(actions.tobytes()))
            table, policies = task.one_hot(actions), [*policies, actions]
            yield improved(evaluated, policies, changed, task.soften(table, epsilon) if epsilon else None)
    made, v = counted(len(policies) - 1, "improvement"), values.v
    if not stable:
        yield replace(evaluated, reason=f"hit the limit after {made}")
        return
    if endings is not None:
        v = np.where(endings.finite, v, endings.zeros)
        q = task.only_legal(task.look_ahead(v)[0])
    if cause := why_unbounded(task, v):
        raise UnboundedError(cause)
    yield replace(evaluated, v=v, q=q, converged=True, reason=f"the policy was stable after {made}", step="improvement")


def improved(evaluated: Solution, policies: list[Array], changed: int, stochastic: Array | None = None) -> Solution:
    """The step that keeps the values of `evaluated`, and acts by the last of `policies`."""
    reason = f"improvement {len(policies) - 1} changed the policy in {counted(changed, 'state')}"
    return replace(
        evaluated, policy=policies[-1], stochastic=stochastic, policies=policies, reason=reason, step="improvement"
    )


def shortest_form(table: Array) -> Array:
    """A policy as one action for each state, or as its probabilities if it is stochastic."""
    return table if (table.max(axis=1) < 1).any() else table.argmax(axis=1)


def _better_actions(task: Problem, values: Values, actions: Array, mixed: Array, endings: Endings | None) -> Array:
    """The greedy actions, changed only where the gain is beyond rounding: switching between ties need never stop."""
    if endings is not None:
        # Lookahead cannot see the way out of a loop worth -inf, nor that resting beats a loss that can be put off.
        stuck = endings.finite & ~np.isfinite(values.v) | endings.can_rest & (values.v < -4 * values.residual)
        if stuck.any() and not mixed.any():
            return np.where(stuck, endings.finishing_policy(), actions)
    q = task.only_legal(values.q)
    greedy, margin = task.greedy(q), 4 * values.residual
    with np.errstate(invalid="ignore"):
        gain = chosen(q, greedy) - chosen(q, actions)
    if mixed.any():
        return greedy
    if endings is not None:
        gain[~endings.finite] = 0.0
    while True:
        better = np.where(gain > margin, greedy, actions)
        if endings is None or margin >= largest(gain):
            return better
        if endings.finishes(better, endings.can_rest & (values.v <= margin)):
            return better
        margin *= 4  # no real gain closes a loop, so rounding was larger than it seemed
