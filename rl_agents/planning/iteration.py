"""Policy iteration: evaluate the policy, then act greedily. Sutton & Barto, sections 4.3 and 5.4."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rl_agents.planning.average import best_gain, wants_average
from rl_agents.planning.bounds import StoppingRule
from rl_agents.planning.chain import Chain
from rl_agents.planning.evaluation import Evaluation
from rl_agents.planning.goals import checked_problem
from rl_agents.planning.horizon import backward_induction
from rl_agents.planning.improvement import MAX_IMPROVEMENTS, improve, improved, shortest_form
from rl_agents.planning.policies import PolicyReader
from rl_agents.planning.problem import MAX_SWEEPS, TOLERANCE, Problem, UnboundedError, chosen
from rl_agents.planning.progress import Progress, last
from rl_agents.planning.solution import Solution
from rl_agents.planning.steps import repeatable
from rl_agents.planning.undiscounted import Endings
from rl_agents.wording import counted
from rl_envs.compiled import Array
from rl_envs.settings import number, one_of, whole


def policy_iteration(
    problem: Any,
    gamma: float = 1.0,
    horizon: int | None = None,
    *,
    epsilon: float = 0.0,
    initial_policy: Any = None,
    theta: float | None = None,
    evaluation_sweeps: int | None = None,
    max_iterations: int = MAX_IMPROVEMENTS,
    average_reward: bool = False,
) -> Solution:
    """The optimal policy, or the best ε-greedy one. `policies` of the result holds each policy on the way.

    :param problem: an env, or anything else that `model_of` takes. Its time limit is not applied.
    :param gamma: the discount.
    :param horizon: plan for only this many steps. One backward pass is then exact, so there is nothing to iterate.
    :param epsilon: the chance of a random legal action, which the values then include.
    :param initial_policy: `"uniform"`, or anything that `policy_table` takes. None heads for the episode's end, or
        is uniform with `average_reward`.
    :param theta: evaluate as the book does: sweep on from the last values, at first zero, until none changes by more
        than this. By default, each evaluation solves the linear system.
    :param evaluation_sweeps: evaluate by at most this many sweeps, which is truncated policy iteration.
    :param max_iterations: stop after this many improvements.
    :param average_reward: maximise the long-run reward for each step, as in `solve`.
    """
    settings: dict[str, Any] = {
        "initial_policy": initial_policy,
        "theta": theta,
        "evaluation_sweeps": evaluation_sweeps,
    }
    if wants_average(average_reward, gamma, horizon=horizon, theta=theta, evaluation_sweeps=evaluation_sweeps):
        task = Problem((reader := PolicyReader(problem)).model, gamma)
        table = _first_policy(task, reader, None, "uniform" if initial_policy is None else initial_policy)
        return best_gain(
            task, table, Progress(), number("epsilon", epsilon, 0, 1), whole("max_iterations", max_iterations, 0)
        )
    if horizon is None:
        return last(policy_iteration_steps(problem, gamma, epsilon=epsilon, max_iterations=max_iterations, **settings))
    if epsilon or any(value is not None for value in settings.values()):
        raise ValueError(f"epsilon, {', '.join(settings)} cannot be combined with a horizon")
    return backward_induction(checked_problem(problem, gamma), horizon)


@repeatable
def policy_iteration_steps(
    problem: Any,
    gamma: float = 1.0,
    *,
    epsilon: float = 0.0,
    initial_policy: Any = "uniform",
    theta: float | None = None,
    evaluation_sweeps: int | None = None,
    max_iterations: int = MAX_IMPROVEMENTS,
) -> Iterator[Solution]:
    """Policy iteration one step at a time. The parameters are those of `policy_iteration`, but it starts from uniform.

    Each solution's `step` says what made it. The "start" has the first policy and values of zero. An "evaluation", or
    each sweep of one, changes only the values. An "improvement" changes only the policy; the last changes nothing.
    """
    epsilon, limit = number("epsilon", epsilon, 0, 1), whole("max_iterations", max_iterations, 0)
    reader = PolicyReader(problem)
    task, exact = checked_problem(reader.problem, gamma), theta is None and evaluation_sweeps is None
    if epsilon and not exact:
        raise ValueError("epsilon needs exact evaluation, so it cannot be combined with theta or evaluation_sweeps")
    theta = task.tolerance(TOLERANCE) if theta is None else number("theta", theta, 0)
    sweeps = None if evaluation_sweeps is None else whole("evaluation_sweeps", evaluation_sweeps, 1)
    endings = Endings(task) if task.gamma == 1 and not epsilon else None
    table = _first_policy(task, reader, endings, initial_policy)

    def solutions() -> Iterator[Solution]:
        policy = shortest_form(table)
        start = Solution(
            model=task.model,
            gamma=task.gamma,
            v=np.zeros(len(table)),
            q=task.only_legal(task.reward),
            policy=table.argmax(axis=1),
            stochastic=task.soften(table, epsilon) if epsilon or policy.ndim == 2 else None,
            converged=False,
            error_bound=np.inf,
            reason="the first policy, and values of zero",
            step="start",
            policies=[policy],
            **Progress().columns(),
        )
        yield start
        if exact:
            yield from improve(task, table, endings, Progress(), epsilon, limit)
        else:
            yield from _by_sweeps(task, start, theta, sweeps, limit)

    return solutions()


def _first_policy(task: Problem, reader: PolicyReader, endings: Endings | None, given: Any) -> Array:
    if given is None and endings is not None:
        return task.one_hot(endings.finishing_policy())
    if given is None:
        return task.one_hot(task.graph.approach(task.legal, task.can_end(task.legal)))
    if isinstance(given, str):
        one_of("initial_policy, as a word,", given, ["uniform"])
        return reader.probabilities(None)
    table = reader.probabilities(given, deterministic=True)
    if (illegal := np.argwhere((table > 0) & ~task.legal)).size:
        raise ValueError(f"initial_policy takes the illegal action {illegal[0, 1]} in state {illegal[0, 0]}")
    return table


def _by_sweeps(task: Problem, latest: Solution, theta: float, sweeps: int | None, limit: int) -> Iterator[Solution]:
    """The steps after `latest`, until the values have settled within `theta` and the policy is stable."""
    stopping, progress = StoppingRule(task, TOLERANCE), Progress()
    evaluation = Evaluation(task, latest.probabilities, progress)
    while True:
        with progress.paused():
            settles = sweeps or task.gamma < 1 or np.isfinite(Chain(task, evaluation.table).values().v).all()
        if not settles:
            raise UnboundedError(
                f"policy {len(latest.policies) - 1} may never end the episode, so at gamma = 1 its values would not "
                "settle within theta; give evaluation_sweeps too, or leave both out for exact evaluation"
            )
        for sweep in range(1, (sweeps or MAX_SWEEPS) + 1):
            evaluation.sweep()
            v, q = evaluation.v, task.only_legal(evaluation.q)
            with progress.paused():
                bound, _ = stopping.check(v, q.max(axis=1))
                reason = f"sweep {sweep} of evaluation {len(latest.policies)}"
                latest = replace(latest, v=v, q=q, error_bound=bound, reason=reason, **progress.columns())
                latest.step = "evaluation"
                yield latest
            if settled := progress.residual() <= max(theta, task.rounding(v)):
                break
        mixed, greedy = evaluation.table.max(axis=1) < 1, task.greedy(q)
        change = mixed | (chosen(q, greedy) > chosen(q, latest.policy) + 4 * task.rounding(v))
        made = counted(len(latest.policies) - 1, "improvement")
        if settled and not change.any():
            yield replace(latest, converged=True, reason=f"the policy was stable after {made}", step="improvement")
            return
        if len(latest.policies) > limit or progress.sweeps >= MAX_SWEEPS:
            yield replace(latest, reason=f"hit the limit after {made}")
            return
        latest = improved(latest, [*latest.policies, np.where(change, greedy, latest.policy)], change.sum())
        evaluation.table = latest.probabilities
        with progress.paused():
            yield latest
