"""The gain and the differential values of a fixed policy. Sutton & Barto, section 10.3."""

from typing import NamedTuple

import numpy as np

from rl_agents.planning.chain import Chain, PrecisionError
from rl_agents.planning.compiled_mdp import ROUNDING
from rl_agents.planning.graph import reachable
from rl_agents.planning.linear import fixed_point
from rl_agents.planning.problem import Problem, expectation, largest
from rl_envs.compiled import Array


class Differential(NamedTuple):
    """Each state's gain and differential value. `steps` bounds the time to reach an anchor, which multiplies errors."""

    gains: Array
    v: Array
    steps: float


class LongRun:
    """The chain that `policy` makes in an undiscounted problem, if each episode is followed by another.

    One more state, the last, stands for a reset. It takes no time, and leads to the start states. A *recurrent class*
    is a set of states that the chain keeps going round, and its *anchor* is the one that is visited most.

    :param within: the states to consider, which the policy must never leave. By default, all.
    """

    def __init__(self, problem: Problem, policy: Array, within: Array | None = None) -> None:
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        chain, mdp, n = Chain(problem, policy), problem.mdp, problem.mdp.n_states
        ends = expectation(policy, problem.pairs.ends)
        ending, starts = np.flatnonzero(ends), mdp.start_states
        self.rows = np.concatenate([chain.rows, ending, np.full_like(starts, n)])
        self.columns = np.concatenate([chain.columns, np.full_like(ending, n), starts])
        self.weights = np.concatenate([chain.weights, ends[ending], mdp.start[starts]])
        self.weights /= np.bincount(self.rows, self.weights)[self.rows]  # a table's rows need only sum nearly to 1
        self.reward, self.time = np.append(chain.reward, 0.0), np.append(np.ones(n), 0.0)
        self.width, within = mdp.width, np.append(np.ones(n, bool) if within is None else within, True)

        edges = sparse.csr_array((self.weights, (self.rows, self.columns)), shape=(n + 1, n + 1))
        _, label = connected_components(edges, connection="strong")
        left = np.bincount(label[self.rows], label[self.rows] != label[self.columns])[label] > 0
        self.recurrent, self.transient = within & ~left, within & left
        _, first, self.classes = np.unique(label[self.recurrent], return_index=True, return_inverse=True)
        self.shares = self._shares(first)
        by_share = np.lexsort((-self.shares, self.classes))
        self.anchors = np.zeros(n + 1, bool)
        self.anchors[np.flatnonzero(self.recurrent)[by_share[np.diff(self.classes[by_share], prepend=-1) > 0]]] = True

    def start_gain(self) -> float:
        """The gain from a reset."""
        self._sums(self.recurrent & ~self.anchors, self.time)  # which refuses a class that barely holds together
        return float(self.average(self.reward)[-1])

    def values(self) -> Differential:
        """Solve v = r - gain + P v, with v averaging zero in the long run."""
        gains = self.average(self.reward)
        v, steps = self._sums(~self.anchors, self.reward - gains * self.time)
        return Differential(gains[:-1], (v - self.average(v * self.time))[:-1], steps)

    def average(self, amounts: Array) -> Array:
        """From each state, the long-run mean for each step of what the states visited pay."""
        by_class = np.bincount(self.classes, self.shares * amounts[self.recurrent])
        means = np.full(len(amounts), by_class[0])
        if np.ptp(by_class) > 0:
            means[self.transient], means[self.recurrent] = 0.0, by_class[self.classes]
            means += self._sums(self.transient, np.bincount(self.rows, self.weights * means[self.columns]))[0]
        return means

    def _shares(self, first: Array) -> Array:
        """Each recurrent state's share of its class's time: μ = μP. Its `first` state's equation adds Σμ = 1."""
        rows, columns, weights = self._among(self.recurrent)
        states = np.arange(len(self.classes))
        rows, columns = np.append(rows, states), np.append(columns, first[self.classes])
        weights, totals = np.append(weights, -self.time[self.recurrent]), np.isin(states, first).astype(float)
        return fixed_point(rows, columns, weights, totals[:, None], transposed=True)[:, 0]

    def _among(self, inside: Array) -> tuple[Array, Array, Array]:
        index, kept = np.cumsum(inside) - 1, inside[self.rows] & inside[self.columns]
        return index[self.rows[kept]], index[self.columns[kept]], self.weights[kept]

    def _sums(self, inside: Array, amounts: Array) -> tuple[Array, float]:
        """The expected total of `amounts` until the chain leaves the states `inside`, and the longest that takes."""
        sums = np.zeros(len(inside))
        totals = np.column_stack([amounts[inside], np.ones(inside.sum())])
        sums[inside], lengths = fixed_point(*self._among(inside), totals).T
        doubt = largest(lengths) * ROUNDING * (2 + self.width)
        if not (doubt < 0.5 and (lengths > 0).all() and np.isfinite(sums).all() and np.isfinite(self.shares).all()):
            raise PrecisionError(
                "the policy takes too long to settle into its long-run behaviour for 64-bit arithmetic; "
                "use gamma < 1 or a horizon instead of average_reward"
            )
        return sums, max(largest(lengths), 1.0) / (1 - doubt)


def start_gain(problem: Problem, policy: Array) -> float:
    """The gain of `policy` from the start, for which only the states that it can reach matter."""
    return LongRun(problem, policy, reachable(problem.mdp, policy > 0)).start_gain()
