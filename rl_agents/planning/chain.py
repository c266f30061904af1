"""The exact values of a fixed policy, from the Markov chain that it makes."""

from typing import NamedTuple

import numpy as np

from rl_agents.planning.compiled_mdp import ROUNDING
from rl_agents.planning.linear import fixed_point
from rl_agents.planning.problem import Problem, distance, expectation, largest
from rl_envs.compiled import Array


class PrecisionError(ValueError):
    """A policy's values are finite, but rounding would swamp them."""


class Values(NamedTuple):
    """`v` and its lookahead `q`. `steps` bounds the discounted length of an episode, which multiplies any residual."""

    v: Array
    q: Array
    residual: float
    steps: float


class Chain:
    """The transitions under `policy`, probabilities [states, actions]. A row of zeros stops the episode there."""

    def __init__(self, problem: Problem, policy: Array) -> None:
        self.problem, self.policy, self.taken = problem, policy, policy > 0
        mdp, pairs = problem.mdp, np.flatnonzero(self.taken)
        widths = mdp.offsets[pairs + 1] - mdp.offsets[pairs]
        outcomes = np.repeat(mdp.offsets[pairs + 1] - np.cumsum(widths), widths) + np.arange(widths.sum())
        pairs = np.repeat(pairs, widths)
        weights = policy.ravel()[pairs] * mdp.probabilities[outcomes]
        kept = (weights > 0) & ~mdp.terminated[outcomes]
        self.rows, self.columns = pairs[kept] // mdp.n_actions, mdp.next_states[outcomes[kept]]
        self.weights = problem.gamma * weights[kept]
        self.reward = expectation(policy, problem.reward)
        self.reward[abs(self.reward) <= 2 * ROUNDING * expectation(policy, abs(problem.reward))] = 0.0

    def values(self) -> Values:
        """Solve v = r + γ P v. At γ = 1, a state that may loop for ever is worth ±inf, or NaN if it has no limit."""
        problem, v = self.problem, np.zeros(len(self.reward))
        unknown = self._leads_to(self.reward != 0)
        if problem.gamma == 1:
            endless = ~self._leads_to(problem.can_end(self.taken) | ~unknown)
            if endless.any():
                v = self._unbounded_values(endless)
                unknown &= v == 0
        v[unknown], lengths = self._sums(unknown)
        # The lengths solve a system as ill-conditioned as the values do, so they are trusted only while it is mild.
        doubt = largest(lengths) * ROUNDING * (2 + problem.mdp.width)
        if not (doubt < 0.5 and (lengths > 0).all() and np.isfinite(v[unknown]).all()):
            raise PrecisionError(
                "the policy's episodes are too long, or its rewards too large, for 64-bit arithmetic; "
                "use a smaller gamma or a horizon"
            )
        q, _ = problem.look_ahead(v)
        residual = distance(expectation(self.policy, q), v) + problem.rounding(v)
        return Values(v, q, residual, max(largest(lengths), 1.0) / (1 - doubt))

    def _leads_to(self, targets: Array) -> Array:
        return self.problem.graph.routes(self.taken, targets).found

    def _sums(self, inside: Array) -> Array:
        """From each state `inside`, the expected reward and number of steps until the chain leaves those states."""
        index, kept = np.cumsum(inside) - 1, inside[self.rows] & inside[self.columns]
        totals = np.column_stack([self.reward[inside], np.ones(inside.sum())])
        return fixed_point(index[self.rows[kept]], index[self.columns[kept]], self.weights[kept], totals).T

    def _unbounded_values(self, endless: Array) -> Array:
        """The sum of the infinities of the loops that each state may fall into, and 0 if there is none."""
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        n = len(endless)
        edges = sparse.csr_array((self.weights, (self.rows, self.columns)), shape=(n, n))
        n_classes, label = connected_components(edges, connection="strong")

        def any_in_class(states: Array) -> Array:
            return np.bincount(label[states], minlength=n_classes)[label] > 0

        looping = endless & ~any_in_class(self.rows[label[self.rows] != label[self.columns]])
        gains, loses = looping & any_in_class(self.reward > 0), looping & any_in_class(self.reward < 0)
        if (mixed := gains & loses).any():
            # The sign of a loop's average is that of the reward from one of its states until the return there.
            anchors = np.flatnonzero(mixed)[np.unique(label[mixed], return_index=True)[1]]
            mixed[anchors] = False
            away = np.zeros((2, n))
            away[:, mixed] = self._sums(mixed)
            lap, length = (np.bincount(self.rows, self.weights * sums[self.columns], n)[anchors] for sums in away)
            lap, noise = lap + self.reward[anchors], 1e-12 * (1 + length) * self.problem.reward_size
            gains &= ~any_in_class(anchors[lap < -noise])
            loses &= ~any_in_class(anchors[lap > noise])
        with np.errstate(invalid="ignore"):
            return np.where(self._leads_to(gains), np.inf, 0.0) - np.where(self._leads_to(loses), np.inf, 0.0)


def why_unbounded(problem: Problem, v: Array) -> str | None:
    """Why a policy with the values `v` has no finite return from the start, or None if it has one."""
    starts = problem.mdp.start_states
    value = float(expectation(problem.mdp.start, v))
    if np.isfinite(value):
        return None
    rewards = "add up to no limit" if np.isnan(value) else f"add up to {value:+}"
    state = starts[np.isfinite(v[starts]).argmin()]
    return (
        f"the return is unbounded: from state {state} the policy may never end the episode, and its rewards {rewards}; "
        "use gamma < 1 or a horizon"
    )
