"""A `FiniteMDP` in the form that the planners' compiled loops read."""

import numpy as np

from rl_envs.compiled import Array, Kernel, Part
from rl_envs.mdp import FiniteMDP

ROUNDING = float(np.finfo(float).eps)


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
        return Kernel(self, method).call(*numbers)


class Pairs(CompiledMDP, trusted=True):
    """For each state and action: its expected `reward`, the chance that it `ends` the episode, whether it is legal."""

    reward: Array
    ends: Array
    legal: Array

    def __init__(self, mdp: FiniteMDP) -> None:
        super().__init__(mdp)
        shape = mdp.n_states, mdp.n_actions
        self.reward, self.ends = np.empty(shape), np.empty(shape)
        self.legal = np.ones(shape, bool) if mdp.legal is None else mdp.legal
        self.run("summarize")

    def summarize(self) -> None:
        for state in range(self.n_states):
            for action in range(self.n_actions):
                pair = state * self.n_actions + action
                reward = size = ends = 0.0
                for outcome in range(self.offsets[pair], self.offsets[pair + 1]):
                    reward += self.probabilities[outcome] * self.rewards[outcome]
                    size += self.probabilities[outcome] * abs(self.rewards[outcome])
                    ends += self.probabilities[outcome] * self.terminated[outcome]
                # A fair bet must come to exactly 0, or repeating it for ever would seem to pay without bound.
                self.reward[state, action] = reward if abs(reward) > 2 * ROUNDING * size else 0.0
                self.ends[state, action] = ends
