"""A model and a discount, with the tables and the measures of error that all the planners share."""

from functools import cached_property
from typing import Any

import numpy as np

from rl_agents.planning.backups import Backup
from rl_agents.planning.compiled_mdp import ROUNDING, Pairs
from rl_agents.planning.graph import Graph
from rl_agents.planning.masks import masked_model
from rl_agents.planning.model import with_model
from rl_envs.compiled import Array
from rl_envs.settings import number

TOLERANCE = 1e-9
MAX_SWEEPS = 100_000


class UnboundedError(ValueError):
    """Without discounting, the return from the start has no finite value."""


def largest(values: Array) -> float:
    """The greatest magnitude among the finite `values`."""
    return _greatest(np.abs(values), values)


def distance(new: Array, old: Array) -> float:
    """The greatest difference over the states whose `old` value is finite."""
    with np.errstate(invalid="ignore"):
        return _greatest(np.abs(new - old), old)


def _greatest(sizes: Array, values: Array) -> float:
    overall = float(sizes.max(initial=0.0))  # several times faster than with `where`
    return overall if overall < np.inf else float(sizes.max(initial=0.0, where=np.isfinite(values)))


def expectation(probabilities: Array, values: Array) -> Array:
    """The mean along the last axis. An infinite value counts for nothing where it has no chance."""
    with np.errstate(invalid="ignore"):
        return np.einsum("...i,...i", probabilities, np.where(probabilities > 0, values, 0.0))


class Problem:
    """What is worked out once for a model and a discount."""

    def __init__(self, problem: Any, gamma: float) -> None:
        self.gamma = number("gamma", gamma, 0, 1)
        self.model = masked_model(with_model(problem))
        self.mdp = self.model.mdp
        self.pairs = Pairs.of(self.mdp)
        self.legal, self.reward, self.reward_size = self.pairs.legal, self.pairs.reward, self.pairs.reward_size
        self.look_ahead = Backup(self.mdp, self.pairs, self.gamma).look_ahead

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.mdp)

    def can_end(self, allowed: Array) -> Array:
        """The states in which an allowed action may end the episode."""
        mask = np.zeros(self.mdp.n_states, bool)
        mask[np.flatnonzero(allowed & (self.pairs.ends > 0)) // self.mdp.n_actions] = True
        return mask

    def tolerance(self, tol: float) -> float:
        """The error that a user allows, scaled down if all the rewards are small."""
        return number("tol", tol, 0) * min(1.0, self.reward_size)

    def rounding(self, v: Array) -> float:
        """How far rounding can move one backup from `v`."""
        return (2 + self.mdp.width**0.5) * ROUNDING * (largest(v) + self.reward_size)

    def one_hot(self, actions: Array) -> Array:
        """The mask [states, actions] of one action in each state."""
        return actions[:, None] == np.arange(self.mdp.n_actions)

    def soften(self, table: Array, epsilon: float) -> Array:
        """The policy that takes a random legal action with the chance `epsilon`, and otherwise follows `table`."""
        if not epsilon:
            return table.astype(float)
        return (1 - epsilon) * table + epsilon * self.legal / self.legal.sum(axis=1, keepdims=True)

    def only_legal(self, q: Array) -> Array:
        """`q` with -inf for the actions that are illegal or have no defined value."""
        if self.mdp.legal is None and self.gamma < 1:
            return q
        return np.where(self.legal & ~np.isnan(q), q, -np.inf)

    def greedy(self, q: Array) -> Array:
        """A best legal action in each state."""
        actions = self.only_legal(q).argmax(axis=1)
        if self.mdp.legal is None:
            return actions
        return np.where(chosen(self.legal, actions), actions, self.legal.argmax(axis=1))


def chosen(table: Array, actions: Array) -> Array:
    """Each state's entry for its action."""
    return table[np.arange(len(actions)), actions]
