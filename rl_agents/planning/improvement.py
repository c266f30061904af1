"""Policy iteration: evaluate exactly, then act greedily. Sutton & Barto, sections 4.3 and 5.4."""

from dataclasses import replace
from typing import Any

import numpy as np

from rl_agents.planning.chain import Chain, PrecisionError, Values, why_unbounded
from rl_agents.planning.horizon import backward_induction
from rl_agents.planning.policies import PolicyReader
from rl_agents.planning.problem import Problem, UnboundedError, chosen, distance, expectation, largest
from rl_agents.planning.solution import Solution
from rl_agents.planning.undiscounted import Endings
from rl_envs.compiled import Array
from rl_envs.settings import number, whole

MAX_IMPROVEMENTS = 10_000
NEARLY_ONE = 1 - 1e-8


def policy_iteration(
    problem: Any,
    gamma: float = 1.0,
    horizon: int | None = None,
    *,
    epsilon: float = 0.0,
    initial_policy: Any = None,
    max_iterations: int = MAX_IMPROVEMENTS,
) -> Solution:
    """The optimal policy, or the best ε-greedy one. `policies` of the result holds each policy on the way.

    :param problem: an env, or anything else that `model_of` takes. Its time limit is not applied.
    :param gamma: the discount.
    :param horizon: plan for only this many steps. One backward pass is then exact, so there is nothing to iterate.
    :param epsilon: the chance of a random legal action, which the values then include.
    :param initial_policy: anything that `policy_table` takes. By default, one that heads for the episode's end.
    :param max_iterations: stop after this many improvements.
    """
    epsilon, max_iterations = number("epsilon", epsilon, 0, 1), whole("max_iterations", max_iterations, 0)
    reader = PolicyReader(problem)
    task = Problem(reader.model, gamma)
    if horizon is not None:
        if epsilon or initial_policy is not None:
            raise ValueError("epsilon and initial_policy cannot be combined with a horizon")
        return backward_induction(task, horizon)
    endings = Endings(task) if task.gamma == 1 and not epsilon else None
    if initial_policy is not None:
        table = reader.probabilities(initial_policy, deterministic=True)
        if (illegal := np.argwhere((table > 0) & ~task.legal)).size:
            raise ValueError(f"initial_policy takes the illegal action {illegal[0, 1]} in state {illegal[0, 0]}")
    elif endings is not None:
        table = task.one_hot(endings.finishing_policy())
    else:
        table = task.one_hot(task.graph.approach(task.legal, task.can_end(task.legal)))
    return improve(task, table, endings, epsilon, max_iterations)


def improve(
    task: Problem, table: Array, endings: Endings | None, epsilon: float = 0.0, limit: int = MAX_IMPROVEMENTS
) -> Solution:
    """Improve on the probabilities `table` until no action is better. Undiscounted greedy problems need `endings`."""
    try:
        return _iterate(task, table, endings, epsilon, limit)
    except PrecisionError:
        if endings is None:
            raise
    # On a large frozen lake, ever smaller gains are bought with ever longer waits. A slight discount curbs the waiting.
    near = task.one_hot(_iterate(Problem(task.model, NEARLY_ONE), table, None, 0.0, limit).policy)
    try:
        return _iterate(task, near, endings, 0.0, limit)
    except PrecisionError:
        reason = f"better policies take too long for 64-bit arithmetic; this one is optimal at gamma = {NEARLY_ONE}"
        return replace(_iterate(task, near, endings, 0.0, 0), reason=reason)


def _iterate(task: Problem, table: Array, endings: Endings | None, epsilon: float, limit: int) -> Solution:
    uniform = task.legal / task.legal.sum(axis=1, keepdims=True)
    policies, residuals = [table.argmax(axis=1)], []
    seen: set[int] = set()
    finite = True if endings is None else endings.finite
    while True:
        soft = (1 - epsilon) * table + epsilon * uniform
        values = Chain(task, soft).values()
        q = task.only_legal(values.q)
        greedier = (1 - epsilon) * task.one_hot(task.greedy(q)) + epsilon * uniform
        residuals.append(distance(expectation(greedier, q), np.where(finite, values.v, np.inf)))
        actions = _better_actions(task, values, policies[-1], table.max(axis=1) < 1, endings)
        table, previous = task.one_hot(actions), table
        stable = np.array_equal(table, previous) or hash(actions.tobytes()) in seen  # only rounding can make a cycle
        if stable or len(policies) > limit:
            break
        seen.add(hash(actions.tobytes()))
        policies.append(actions)
    v = values.v
    if endings is not None and stable:
        v = np.where(endings.finite, v, endings.zeros)
        q = task.only_legal(task.look_ahead(v)[0])
    if stable and (cause := why_unbounded(task, v)):
        raise UnboundedError(cause)
    steps = 1 / (1 - task.gamma) if task.gamma < 1 else values.steps if stable else np.inf
    bound = (residuals[-1] + values.residual) * steps
    reason = "the policy was stable" if stable else "hit the limit"
    return Solution(
        model=task.model,
        gamma=task.gamma,
        v=v,
        q=q,
        policy=policies[-1],
        stochastic=soft if epsilon else None,
        converged=stable,
        error_bound=bound,
        reason=f"{reason} after {len(policies) - 1} improvement{'s' * (len(policies) != 2)}",
        residuals=np.array(residuals),
        policies=policies,
    )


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
        improved = np.where(gain > margin, greedy, actions)
        if endings is None or margin >= largest(gain):
            return improved
        if endings.finishes(improved, endings.can_rest & (values.v <= margin)):
            return improved
        margin *= 4  # no real gain closes a loop, so rounding was larger than it seemed
