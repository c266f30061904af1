"""The Bellman backup, and the orders in which to apply it."""

from typing import Final

import numpy as np

from rl_agents.planning.compiled_mdp import CompiledMDP, Pairs
from rl_envs.compiled import Array
from rl_envs.mdp import FiniteMDP

OUTCOMES_BETWEEN_INTERRUPTS = 20_000_000
UNROLL_WIDTH = 4
UNROLL_STATES = 10_000  # below this, compiling for one more shape of table costs more than it saves


class Backup(CompiledMDP, trusted=True):
    """One-step lookahead from the state values `v`."""

    pairs: Pairs
    gamma: float
    v: Array
    q: Array
    best: Array
    reward: Array

    def __init__(self, mdp: FiniteMDP, pairs: Pairs, gamma: float) -> None:
        super().__init__(mdp)
        self.pairs, self.gamma = pairs, gamma
        self.reward = pairs.reward
        self.v, self.q, self.best = np.zeros(0), np.zeros((0, 0)), np.zeros(0)

    def look_ahead(self, v: Array, rewards: bool = True) -> tuple[Array, Array]:
        """q(s, a) = r(s, a) + γ Σ p(s′|s, a) v(s′), and its maximum over the legal actions of each state."""
        self.reward = self.pairs.reward if rewards else np.zeros_like(self.pairs.reward)
        self.v, self.q, self.best = v, np.empty((self.n_states, self.n_actions)), np.empty(self.n_states)
        self.run("back_up_all")
        return self.q, self.best

    def back_up_all(self) -> None:
        for state in range(self.n_states):
            best = -np.inf
            for action in range(self.n_actions):
                pair, later = state * self.n_actions + action, 0.0
                for outcome in range(self.offsets[pair], self.offsets[pair + 1]):
                    if self.continues(outcome):
                        later += self.probabilities[outcome] * self.v[self.next_states[outcome]]
                q = self.q[state, action] = self.reward[state, action] + self.gamma * later
                if q > best and self.pairs.legal[state, action]:
                    best = q
            self.best[state] = best


class InPlaceBackup(CompiledMDP, trusted=True):
    """Value iteration in one array, so that each backup sees the ones before it."""

    pairs: Pairs
    gamma: float
    v: Array
    order: Array
    depth: Array
    window: Array
    admitted: int = 0
    width: int = 0
    rounds: int = 0
    backups: int = 0
    unrolled: Final[int]  # the number of outcomes that every pair has, or 0 to look it up

    def __init__(self, mdp: FiniteMDP, pairs: Pairs, gamma: float, v: Array, order: Array, depth: Array) -> None:
        super().__init__(mdp)
        self.pairs, self.gamma, self.v, self.order, self.depth = pairs, gamma, v, order, depth
        self.window = np.empty_like(order)
        regular = len(mdp.probabilities) == mdp.width * mdp.n_states * mdp.n_actions
        self.unrolled = mdp.width if regular and mdp.width <= UNROLL_WIDTH and mdp.n_states >= UNROLL_STATES else 0

    def sweep(self) -> None:
        """Back up each state of `order` once."""
        for state in self.order:
            self.v[state] = self.best_value(state, -1)

    def wave(self, settled: float) -> None:
        """Sweep a window that moves outward, one `depth` a round. A state leaves it on changing `settled` or less.

        Values flow mostly outward, so a state settles a few rounds after it enters, however large the problem is.
        """
        self.admitted = self.width = self.rounds = self.backups = 0
        backups = 1 + OUTCOMES_BETWEEN_INTERRUPTS * self.n_states // len(self.probabilities)
        while self.run("advance", settled, backups):
            pass

    def advance(self, settled: float, backups: int) -> bool:
        """Carry the wave on for about that many backups. Return whether it has further to go."""
        while backups > 0:
            newest = self.n_states
            if self.admitted < len(self.order):
                depth = self.depth[self.order[self.admitted]]
                while self.admitted < len(self.order) and self.depth[self.order[self.admitted]] == depth:
                    self.window[self.width] = self.order[self.admitted]
                    self.width += 1
                    self.admitted += 1
                self.rounds += 1
                newest = depth - 1
            elif self.width == 0 or self.rounds == 0:
                return False
            else:
                self.rounds -= 1
            kept = 0
            for slot in range(self.width):
                state = self.window[slot]
                value = self.best_value(state, state)
                self.window[kept] = state
                # The newest states stay, since the states beyond them have not been updated yet.
                kept += (abs(value - self.v[state]) > settled) | (self.depth[state] >= newest)
                self.v[state] = value
            backups -= self.width
            self.backups += self.width
            self.width = kept
        return True

    def best_value(self, state: int, solve_for: int) -> float:
        """max q(state, ·). If `solve_for` is the state, its loops onto itself are summed in closed form."""
        best = -np.inf
        for action in range(self.n_actions):
            pair, later, stays = state * self.n_actions + action, 0.0, 0.0
            first = pair * self.unrolled if self.unrolled else self.offsets[pair]
            for branch in range(self.unrolled if self.unrolled else self.offsets[pair + 1] - first):
                outcome = first + branch
                if self.continues(outcome):
                    if self.next_states[outcome] == solve_for:
                        stays += self.probabilities[outcome]
                    else:
                        later += self.probabilities[outcome] * self.v[self.next_states[outcome]]
            q = self.pairs.reward[np.int64(state), action] + self.gamma * later
            if stays > 0:
                q /= max(1 - self.gamma * stays, 0.0)
            if self.pairs.legal[np.int64(state), action]:
                best = q if q > best else best
        return best
