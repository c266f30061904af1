"""Questions that depend only on which transitions are possible: what can be reached, and what can be avoided."""

from typing import Any, NamedTuple

import numpy as np

from rl_agents.planning.compiled_mdp import CompiledMDP, Pairs
from rl_agents.planning.model import model_of
from rl_envs.compiled import Array
from rl_envs.mdp import FiniteMDP


def reachable(mdp: Any, allowed: Array | None = None) -> Array:
    """A mask of the states in which an agent can have to act: those reached from a start before termination.

    :param mdp: a `FiniteMDP`, or anything else that `model_of` takes.
    :param allowed: a mask [states, actions] of the actions to follow. By default, the legal ones.
    """
    search = Search(model_of(mdp).mdp, allowed)
    search.run("spread_forward")
    return search.depth >= 0


def never_ends(mdp: FiniteMDP) -> bool:
    """Whether no episode can terminate."""
    return not (Pairs(mdp).ends[reachable(mdp)] > 0).any()


class Search(CompiledMDP, trusted=True):
    """Breadth-first search from the start states. `depth` is -1 in the states not yet found."""

    allowed: Array
    depth: Array
    queue: Array
    found: int

    def __init__(self, mdp: FiniteMDP, allowed: Array | None = None) -> None:
        super().__init__(mdp)
        allowed = mdp.legal if allowed is None else allowed
        self.begin(np.True_ if allowed is None else allowed, mdp.start > 0)

    def begin(self, allowed: Any, sources: Array) -> None:
        self.allowed = np.broadcast_to(allowed, (self.n_states, self.n_actions)).astype(bool).ravel()
        self.depth, self.queue = sources.astype(np.int32) - 1, np.empty(self.n_states, np.int32)
        self.found = int(np.count_nonzero(sources))
        self.queue[: self.found] = np.flatnonzero(sources)

    def find(self, state: int, neighbour: int) -> None:
        if self.depth[state] < 0:
            self.depth[state] = self.depth[neighbour] + 1
            self.queue[self.found] = state
            self.found += 1

    def spread_forward(self) -> None:
        done = 0
        while done < self.found:
            state = self.queue[done]
            for pair in range(state * self.n_actions, (state + 1) * self.n_actions):
                for outcome in range(self.offsets[pair], self.offsets[pair + 1]):
                    if self.allowed[pair] and self.continues(outcome):
                        self.find(self.next_states[outcome], state)
            done += 1


class Routes(NamedTuple):
    """The states that can reach some targets, nearest first, and every state's fewest steps to one (or -1)."""

    order: Array
    depth: Array

    @property
    def found(self) -> Array:
        return self.depth >= 0


class Graph(Search, trusted=True):
    """Searches against the direction of time. `arrivals[first[s]:first[s + 1]]` are the pairs that can lead to `s`."""

    first: Array
    arrivals: Array
    choices: Array

    def __init__(self, mdp: FiniteMDP) -> None:
        super().__init__(mdp)
        self.first, self.arrivals = np.zeros(mdp.n_states + 2, np.int32), np.empty(len(mdp.next_states), np.int32)
        self.choices = np.zeros(0, np.int64)
        self.run("index_arrivals")

    def routes(self, allowed: Array, targets: Array) -> Routes:
        """Which states have some chance of reaching `targets` by `allowed` actions."""
        self.begin(allowed, targets)
        self.run("spread_backward")
        return Routes(self.queue[: self.found], self.depth)

    def approach(self, allowed: Array, targets: Array) -> Array:
        """In each state, an allowed action that leads toward `targets`, or 0 if there is none."""
        self.routes(allowed, targets)
        self.choices = np.zeros(self.n_states, np.int64)
        self.run("choose_approaches")
        return self.choices

    def sustainable(self, allowed: Array) -> Array:
        """The allowed actions that never lead to a state with no such action."""
        self.choices = allowed.sum(axis=1, dtype=np.int64)
        self.begin(allowed, self.choices == 0)
        self.run("spread_dead_ends")
        return self.allowed.reshape(allowed.shape)

    def index_arrivals(self) -> None:
        for outcome in range(len(self.next_states)):
            self.first[self.next_states[outcome] + 2] += self.continues(outcome)
        for state in range(self.n_states):
            self.first[state + 2] += self.first[state + 1]
        for pair in range(self.n_states * self.n_actions):
            for outcome in range(self.offsets[pair], self.offsets[pair + 1]):
                if self.continues(outcome):
                    slot = self.next_states[outcome] + 1
                    self.arrivals[self.first[slot]] = pair
                    self.first[slot] += 1

    def spread_backward(self) -> None:
        done = 0
        while done < self.found:
            state = self.queue[done]
            for arrival in range(self.first[state], self.first[state + 1]):
                pair = self.arrivals[arrival]
                if self.allowed[pair]:
                    self.find(pair // self.n_actions, state)
            done += 1

    def spread_dead_ends(self) -> None:
        done = 0
        while done < self.found:
            state = self.queue[done]
            for arrival in range(self.first[state], self.first[state + 1]):
                pair = self.arrivals[arrival]
                if self.allowed[pair]:
                    self.allowed[pair] = False
                    self.choices[pair // self.n_actions] -= 1
                    if self.choices[pair // self.n_actions] == 0:
                        self.find(pair // self.n_actions, state)
            done += 1

    def choose_approaches(self) -> None:
        """Take the action likeliest to come closer. One that does so only by slipping can take astronomically long."""
        for state in range(self.n_states):
            best = -1.0
            for action in range(self.n_actions):
                pair, closer = state * self.n_actions + action, 0.0
                for outcome in range(self.offsets[pair], self.offsets[pair + 1]):
                    if self.terminated[outcome] or 0 <= self.depth[self.next_states[outcome]] < self.depth[state]:
                        closer += self.probabilities[outcome]
                if self.allowed[pair] and closer > best:
                    best, self.choices[state] = closer, action
