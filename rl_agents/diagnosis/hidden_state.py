"""Whether states that look alike need different actions."""

import numpy as np

from rl_agents.diagnosis.report import Finding, number, shown
from rl_agents.diagnosis.solved import SolvedEnv
from rl_agents.planning import solve
from rl_envs.compiled import Array

ATTEMPTS = 6
CLEAR_LOSS = 0.01  # as a share of `SolvedEnv.stake`


class LookAlikes:
    """Looks for a policy that acts alike in states with the same observation and mask, and still does as well.

    It plans with a slight discount, without which wasting a step would be as good as any action.
    """

    def __init__(self, env: SolvedEnv) -> None:
        self.env, self.looks = env, np.unique(np.column_stack([env.looks, env.legal]), axis=0, return_inverse=True)[1]
        """A number for each state, which those that look alike share."""
        self.ignores_count = env.counts is None or self._count_is_only_a_limit()
        self.stands_for = env.situations if self.ignores_count else np.arange(len(self.looks))
        """The state whose best actions count. As under `TimeLimit`, they are those with all the time left."""
        kinds = np.unique(np.stack([self.looks, self.stands_for])[:, env.reachable], axis=1)
        self.any = np.bincount(kinds[0]).max() > 1
        if self.any:
            plan = solve(env.model, max(0.99, 1 - 1 / env.steps))
            self.best_actions, policy = plan.optimal_actions[self.stands_for], plan.policy[self.stands_for]
            self.regrets = np.where(self.best_actions, 0.0, (plan.v[:, None] - plan.q)[self.stands_for])
            self.visits, self.seeing = self._visits(policy), env.score(policy)
            self.blind = self._best_blind_return()

    def _count_is_only_a_limit(self) -> bool:
        """Whether each situation leads to the same rewards and observations at every step but the last."""
        env, labels = self.env, np.random.default_rng(0).random(len(self.looks))[self.looks]
        follows = env.mean_by_action(env.mdp.rewards + np.where(env.mdp.terminated, 0, labels[env.mdp.next_states]))
        states = np.unique(env.states[env.possible & ~env.timeouts])
        _, first, groups = np.unique(env.situations[states], return_index=True, return_inverse=True)
        return np.allclose(follows[states], follows[states[first[groups]]])

    def _visits(self, policy: Array) -> Array:
        return np.bincount(
            self.env.states[np.concatenate(self.env.play(policy, self.env.steps))], minlength=len(self.looks)
        )

    def _by_look(self, weights: Array) -> Array:
        """Each action's weighted regret, summed over the states that look alike."""
        totals = np.zeros(self.regrets.shape)
        np.add.at(totals, self.looks, weights[:, None] * np.where(self.env.legal, self.regrets, 0))
        return np.where(self.env.legal, totals, np.inf)

    def _best_blind_return(self) -> float:
        """Take the action with the least regret over the states visited, and then count that policy's visits too."""
        weights, best = self.visits + 1e-6, -np.inf
        for _ in range(ATTEMPTS):
            policy = self._by_look(weights).argmin(axis=1)[self.looks]
            if (best := max(best, self.env.score(policy))) >= self.seeing:
                break
            weights = weights + self._visits(policy)
        return best

    def notes(self) -> list[str]:
        if not self.any:
            return []
        if self.blind >= self.env.optimal - 1e-6 * self.env.stake:
            return ["Some states look alike, but a player who sees everything does no better for it."]
        return ["Some states look alike. The optimal return is that of a player who sees everything."]

    def finding(self) -> Finding | None:
        env = self.env
        if not self.any or self.blind >= self.seeing - CLEAR_LOSS * env.stake:
            return None
        conflicts = self._by_look(self.visits).min(axis=1)
        if not conflicts.any():
            return None
        one, other = self._clearest_pair(np.flatnonzero((self.looks == conflicts.argmax()) & (self.visits > 0)))
        names = self._differences(one, other)
        cases = [
            f"with {env.describe(state, names)} the best action is "
            f"{' or '.join(env.names(np.flatnonzero(self.best_actions[state])))}"
            for state in (one, other)
        ]
        return Finding(
            "hidden-state",
            f"States that look alike need different actions. At observation {shown(env.observation(one))}, "
            f"{cases[0]}, but {cases[1]}. The best policy found that takes one action for each observation earns "
            f"{number(self.blind)}, where seeing everything earns {number(env.optimal)}.",
            f"Add {' and '.join(names)} to the observation. If that is meant to be hidden, expect less than the "
            "optimal return, and try an agent with a memory or one that can learn to act at random.",
        )

    def _differences(self, one: int, other: int) -> list[str]:
        first, second = self.env.attributes(one), self.env.attributes(other)
        names = [name for name in first | second if repr(first.get(name)) != repr(second.get(name))]
        return [name for name in names if name != self.env.count_name or not self.ignores_count]

    def _clearest_pair(self, group: Array) -> tuple[int, int]:
        """Two states that share the fewest best actions, and then differ in the fewest attributes."""
        best, group = self.best_actions, group[np.argsort(-self.visits[group], kind="stable")]
        kinds = np.unique(best[group], axis=0, return_index=True)[1]
        states = sorted({*group[:30].tolist(), *group[kinds].tolist()})
        pairs = [(one, other) for one in states for other in states if one < other and (best[one] != best[other]).any()]
        return min(pairs, key=lambda pair: (best[list(pair)].all(axis=0).sum(), len(self._differences(*pair))))
