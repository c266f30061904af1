"""Modified policy iteration: act greedily, evaluate that policy roughly, and repeat (Puterman & Shin, 1978)."""

import numpy as np

from rl_agents.planning.backups import OUTCOMES_BETWEEN_INTERRUPTS, Backup, InPlaceBackup
from rl_agents.planning.band import Band
from rl_agents.planning.bounds import StoppingRule
from rl_agents.planning.policy_rows import PolicyRows
from rl_agents.planning.problem import distance
from rl_agents.planning.progress import Progress
from rl_agents.planning.solution import Solution
from rl_envs.compiled import Array

FEW_SWEEPS = 16
MOST_SWEEPS = 20_000  # after this much work, sparse factorisation is likely to be quicker
FEW_ROUNDS = 10
SHRINK = 0.2  # each evaluation aims to shrink the residual by this much, and by more if few actions changed
SKIP_OUTCOMES = 32  # in a state with fewer outcomes, deciding which actions to skip takes longer than backing them up


def modified_policy_iteration(stopping: StoppingRule, v: Array, progress: Progress) -> Solution:
    """Bring `v` to the optimal discounted values, in place. It gives up if that is slow."""
    task, n = stopping.task, len(v)
    backup, skip = Backup(task.mdp, task.pairs, task.gamma), len(task.mdp.rewards) >= SKIP_OUTCOMES * n
    q, best = backup.look_ahead(v)
    evaluator = Evaluator(policy := PolicyRows(backup))
    done = False
    while evaluator.work < MOST_SWEEPS:
        residual, rounding = distance(best, v), task.rounding(v)
        enough = max(stopping.tol * (1 - task.gamma) - rounding, rounding)
        # Among many states, the worst rounding error is a few times the usual one, and no sweep removes it.
        if done := progress.residual() / 2 < residual <= 4 * rounding or residual <= enough:
            break
        changed = policy.act_greedily(rounding / 2)
        sweeps = evaluator.evaluate(max(enough / 2, residual * min(SHRINK, changed / n)), changed > 0)
        # Along a chain each round improves only the next state, but a sweep in place carries the news a long way.
        if changed and (evaluator.exact or evaluator.rounds > FEW_ROUNDS):
            for order in np.arange(n, dtype=np.int32), np.arange(n - 1, -1, -1, dtype=np.int32):
                InPlaceBackup(task.mdp, task.pairs, task.gamma, policy.v, order, order).run("sweep", True)
                sweeps += 1
        backup.look_again(policy.v, skip)
        progress.record(residual, round(n * (sweeps + 1)))
    if skip:
        backup.look_again(v, False)
    return stopping.solution(v, q, best, progress, None if done else "modified policy iteration was slow")


class Evaluator:
    """Chooses how to evaluate each policy. It tries a costly way only after spending as much on cheap ones."""

    def __init__(self, policy: PolicyRows) -> None:
        self.policy, self.band, self.rounds, self.exact = policy, Band(policy), 0, False
        self.work = self._elimination = 0.0  # both in sweeps
        self._longest = 2 + 10 * OUTCOMES_BETWEEN_INTERRUPTS * policy.backup.n_actions // len(policy.backup.rewards)

    def evaluate(self, residual: float, changed: bool) -> float:
        """Bring the policy's values to about that residual, and return how many sweeps were made."""
        policy, slow, budget = self.policy, self.work >= FEW_SWEEPS, self.work / 3
        self.rounds += 1
        if slow and (changed or not self.exact) and self._elimination <= budget:
            self._elimination = self.band.sweeps()
            if self._elimination <= budget:
                self.band.solve()
                self.exact, self.work = True, self.work + self._elimination
                return 0.0
        core_only = (
            slow and not policy.backup.pairs.is_dense and (policy.core < len(policy.v) / 2 or self.rounds % 4 == 0)
        )
        sweeps = policy.sweep_until(residual, min(FEW_SWEEPS + int(self.work) // 4, self._longest), core_only)
        self.exact, self.work = False, self.work + max(sweeps, 1.0)
        return sweeps
