"""What γ = 1 adds: states with no finite value, and loops that cost nothing."""

import numpy as np

from rl_agents.planning.chain import Chain
from rl_agents.planning.graph import reachable
from rl_agents.planning.problem import Problem, UnboundedError, chosen, largest
from rl_envs.compiled import Array

SMALLEST_GAIN = 1e-11
ADVICE = "use gamma < 1 or a horizon"


class Endings:
    """How episodes can finish, found before any value is. Raises `UnboundedError` if the start has no finite value.

    An episode finishes by terminating, or by *resting*: going on for ever with no reward.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, graph = problem, problem.graph
        gaining = self._gaining_states()
        allowed = problem.legal & ~gaining[:, None]
        self.rests = graph.sustainable(allowed & (problem.reward == 0))
        self.can_rest = self.rests.any(axis=1)
        while True:
            self.safe = graph.sustainable(allowed)
            """The actions after which finishing can still be made certain."""
            self.targets = problem.can_end(self.safe) | self.can_rest
            self.finite = graph.routes(self.safe, self.targets).found
            allowed = self.safe & self.finite[:, None]
            if np.array_equal(allowed, self.safe):
                break
        if (stuck := np.flatnonzero((problem.mdp.start > 0) & ~self.finite)).size:
            raise UnboundedError(
                f"the return is unbounded at gamma = 1: from state {stuck[0]} no policy is sure to end the episode, "
                f"and the rewards never stop; {ADVICE}"
            )
        self.zeros = np.where(self.finite, 0.0, np.where(gaining, np.inf, -np.inf))
        """Values of 0, but for the states whose optimal value is infinite."""

    def finishing_policy(self) -> Array:
        """Actions that are sure to finish, from every state where any are."""
        problem = self.problem
        actions = np.where(self.finite, problem.graph.approach(self.safe, self.targets), problem.legal.argmax(axis=1))
        return np.where(self.can_rest, self.rests.argmax(axis=1), actions)

    def finishes(self, actions: Array, may_rest: Array) -> bool:
        """Whether `actions` lead from every finite state to termination or to a state in `may_rest`."""
        taken = self.problem.one_hot(actions)
        return bool(self.problem.graph.routes(taken, self.problem.can_end(taken) | may_rest).found[self.finite].all())

    def _gaining_states(self) -> Array:
        """The states that can reach a loop with a positive average reward.

        Policy iteration that may stop anywhere, and stops everywhere at first, closes no other kind of loop.
        """
        problem, gaining = self.problem, np.zeros(self.problem.mdp.n_states, bool)
        endless = problem.legal & (problem.pairs.ends == 0)
        if not (endless & (problem.reward > 0)).any():
            return gaining
        endless = problem.graph.sustainable(endless)
        policy, v, q = np.zeros(endless.shape), np.zeros(len(gaining)), problem.reward
        while True:
            q = np.where(endless & ~gaining[:, None], q, -np.inf)
            better = q.max(axis=1) > v + SMALLEST_GAIN * (largest(v) + largest(chosen(q, q.argmax(axis=1)).clip(0)))
            if not better.any():
                return gaining
            policy[better] = problem.one_hot(q.argmax(axis=1))[better]
            v, q, *_ = Chain(problem, policy).values()
            if (looping := ~np.isfinite(v) & ~gaining).any():
                if (found := np.flatnonzero(looping & reachable(problem.mdp))).size:
                    raise UnboundedError(
                        f"the return is unbounded at gamma = 1: from state {found[0]} a policy can collect reward for "
                        f"ever without ending the episode; {ADVICE}"
                    )
                gaining |= problem.graph.routes(problem.legal, looping).found
