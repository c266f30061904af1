"""A `FiniteMDP` in the form that the planners' compiled loops read."""

from weakref import WeakKeyDictionary

import numpy as np

from rl_agents.planning.transitions import LONG_ROW, Transitions
from rl_envs.compiled import Array, Part, vectorized
from rl_envs.compiled.kernel import run_compiled
from rl_envs.mdp import FiniteMDP, make_read_only

ROUNDING = float(np.finfo(float).eps)
NEGLIGIBLE = 1e-200  # numbers below this are dropped, before they become slow subnormal numbers
UNROLL_OUTCOMES = 100_000  # below this, compiling for one more shape of table costs more than it saves


class CompiledMDP(Part, trusted=True):
    """The arrays of a `FiniteMDP`. A state and an action make a *pair*, numbered `state * n_actions + action`."""

    n_states: int
    n_actions: int
    offsets: Array
    probabilities: Array
    next_states: Array
    rewards: Array
    terminated: Array

    def __init__(self, mdp: FiniteMDP) -> None:
        self.n_states, self.n_actions = mdp.n_states, mdp.n_actions
        self.offsets, self.probabilities, self.next_states = mdp.offsets, mdp.probabilities, mdp.next_states
        self.rewards, self.terminated = mdp.rewards, mdp.terminated

    def continues(self, outcome: int) -> bool:
        """Whether the outcome can happen, and the episode goes on after it."""
        return self.probabilities[outcome] > 0 and not self.terminated[outcome]

    def run(self, method: str, *numbers: float) -> int:
        """Run one of this part's methods as machine code."""
        return run_compiled(self, method, *numbers)


class Pairs(CompiledMDP, trusted=True):
    """For each state and action: its expected `reward`, the chance that it `ends` the episode, whether it is legal.

    Its row of `transitions` says where the episode goes on.
    """

    reward: Array
    ends: Array
    legal: Array
    transitions: Transitions

    def __init__(self, mdp: FiniteMDP) -> None:
        super().__init__(mdp)
        shape, self.any_ends = (mdp.n_states, mdp.n_actions), bool(mdp.terminated.any())
        self.reward, self.ends = np.empty(shape), np.empty(shape)
        self.legal = np.ones(shape, bool) if mdp.legal is None else mdp.legal
        weights = np.where(mdp.terminated, 0.0, mdp.probabilities) if self.any_ends else mdp.probabilities
        self.is_dense = 2 * len(weights) > self.reward.size * mdp.n_states  # a pair leads to most states, on average
        regular = len(weights) == mdp.width * self.reward.size
        unrolled = mdp.width if regular and mdp.width < LONG_ROW and len(weights) >= UNROLL_OUTCOMES else 0
        self.transitions = Transitions(mdp.offsets[:-1], mdp.offsets[1:], weights, mdp.next_states, unrolled)
        self.run("summarize")
        make_read_only(self.reward, self.ends)
        self.reward_size = float(max(self.reward.max(), -self.reward.min()))

    @staticmethod
    def of(mdp: FiniteMDP) -> "Pairs":
        """The pairs of a table, which are worked out once, since it never changes."""
        if mdp not in _pairs:
            _pairs[mdp] = Pairs(mdp)
        return _pairs[mdp]

    @vectorized
    def summarize(self) -> None:
        for state in range(self.n_states):
            for action in range(self.n_actions):
                pair = state * self.n_actions + action
                begin, length = self.transitions.begin(pair), self.transitions.length(pair)
                reward, size, ends, gaps = 0.0, 0.0, 0.0, 0
                for i in range(length):
                    reward += self.probabilities[begin + i] * self.rewards[begin + i]
                    size += self.probabilities[begin + i] * abs(self.rewards[begin + i])
                    ends += self.probabilities[begin + i] * self.terminated[begin + i]
                    gaps += self.next_states[begin + i] != self.next_states[begin] + i
                # A fair bet must come to exactly 0, or repeating it for ever would seem to pay without bound.
                self.reward[state, action] = reward if abs(reward) > 2 * ROUNDING * size else 0.0
                self.ends[state, action], self.transitions.consecutive[pair] = ends, gaps == 0


_pairs = WeakKeyDictionary[FiniteMDP, Pairs]()
