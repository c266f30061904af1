"""Policy evaluation: v(s) = Σ π(a|s) Σ p(r, s′|s, a) (r + γ v(s′)). Sutton & Barto, section 4.1."""

from typing import Any

import numpy as np

from rl_agents.planning.chain import Chain, why_unbounded
from rl_agents.planning.policies import PolicyReader
from rl_agents.planning.problem import Problem, distance, expectation
from rl_agents.planning.solution import Solution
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
) -> Solution:
    """The values of a policy, exact by default. A state from which rewards add up without end is worth ±inf.

    :param problem: an env, or anything else that `model_of` takes. Its time limit is not applied.
    :param policy: None for uniform over the legal actions, or anything else that `policy_table` takes.
    :param gamma: the discount.
    :param horizon: count only this many steps.
    :param sweeps: instead, give the estimate after exactly this many synchronous sweeps from zero.
    :param deterministic: whether an agent acts as in `predict(deterministic=True)`.
    """
    if horizon is not None and sweeps is not None:
        raise ValueError("give either horizon or sweeps, not both")
    reader = PolicyReader(problem)
    task, table = Problem(reader.model, gamma), reader.probabilities(policy, deterministic)
    v, residuals = np.zeros(len(table)), []
    if horizon is not None:
        bound, converged, reason = 0.0, True, f"summed the horizon of {horizon} steps"
        for step in range(whole("horizon", horizon, 1, NEVER)):
            q, _ = task.look_ahead(v)
            v, old = expectation(table, q), v
            residuals.append(distance(v, old))
            bound += task.rounding(v) * (1 if residuals[-1] else horizon - step)
            if residuals[-1] == 0:
                break
    else:
        exact = Chain(task, table).values()
        unbounded = why_unbounded(task, exact.v)
        bound = exact.residual * exact.steps
        if sweeps is None:
            v, q = exact.v, exact.q
            converged, reason = not unbounded and bound < np.inf, unbounded or "solved the linear system"
        else:
            for _ in range(whole("sweeps", sweeps, 0)):
                v, old = expectation(table, task.look_ahead(v)[0]), v
                residuals.append(distance(v, old))
            q, error = task.look_ahead(v)[0], distance(exact.v, v)
            converged, reason = error <= bound, f"made the {sweeps} sweeps asked for"
            bound = np.inf if np.isnan(error) else bound + error
    return Solution(
        model=task.model,
        gamma=task.gamma,
        v=v,
        q=q,
        policy=table.argmax(axis=1),
        stochastic=table,
        converged=bool(converged),
        error_bound=bound,
        reason=reason,
        residuals=np.array(residuals),
        horizon=horizon,
    )
