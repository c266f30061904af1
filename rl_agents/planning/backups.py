"""The Bellman backup, and the orders in which to apply it."""

import numpy as np

from rl_agents.planning.compiled_mdp import ROUNDING, CompiledMDP, Pairs
from rl_envs.compiled import Array
from rl_envs.compiled.primitives import pick
from rl_envs.mdp import FiniteMDP

OUTCOMES_BETWEEN_INTERRUPTS = 20_000_000


class Backup(CompiledMDP, trusted=True):
    """One-step lookahead from the state values `v`."""

    pairs: Pairs
    gamma: float
    reward: Array
    v: Array
    q: Array
    best: Array
    greedy: Array  # the first action whose q is the best

    def __init__(self, mdp: FiniteMDP, pairs: Pairs, gamma: float) -> None:
        super().__init__(mdp)
        self.pairs, self.gamma, self.reward = pairs, gamma, pairs.reward
        self.v, self.q, self.best = np.zeros(0), np.zeros((0, 0)), np.zeros(0)
        self.greedy = np.empty(mdp.n_states, np.int64)

    def look_ahead(self, v: Array, rewards: bool = True) -> tuple[Array, Array]:
        """q(s, a) = r(s, a) + γ Σ p(s′|s, a) v(s′), and its maximum over the legal actions of each state."""
        self.reward = self.pairs.reward if rewards else np.zeros_like(self.pairs.reward)
        self.v, self.q, self.best = v, np.empty((self.n_states, self.n_actions)), np.empty(self.n_states)
        self.run("back_up_all", self.gamma if v.any() else 0.0, 0.0, np.inf)
        return self.q, self.best

    def look_again(self, v: Array, skip: bool) -> None:
        """`look_ahead` into the same arrays. With `skip`, an action that cannot be best gets only a bound on its q."""
        rise, span = 0.0, np.inf
        if skip:
            change, of_ending = v - self.v, [0.0] * self.pairs.any_ends
            low, high = min([change.min(), *of_ending]), max([change.max(), *of_ending])
            rise, span = self.gamma * high, self.gamma * (high - low) + 4 * ROUNDING * abs(v).max()
        self.v[:] = v
        self.run("back_up_all", self.gamma, rise, span)

    def back_up_all(self, gamma: float, rise: float, span: float) -> None:
        """Since the last time, every q has risen by between `rise - span` and `rise`."""
        skip = span < np.inf
        for state in range(self.n_states):
            best, greedy, hopeless = -np.inf, 0, self.best[state] - span
            for action in range(self.n_actions):
                if skip and (self.q[state, action] < hopeless or not self.pairs.legal[state, action]):
                    self.q[state, action] += rise
                    continue
                later = self.pairs.transitions.mean(state * self.n_actions + action, self.v) if gamma else 0.0
                q = self.q[state, action] = self.reward[state, action] + gamma * later
                if self.pairs.legal[state, action]:
                    greedy, best = pick(q > best, action, greedy), q if q > best else best
            self.best[state], self.greedy[state] = best, greedy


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

    def __init__(self, mdp: FiniteMDP, pairs: Pairs, gamma: float, v: Array, order: Array, depth: Array) -> None:
        super().__init__(mdp)
        self.pairs, self.gamma, self.v, self.order, self.depth = pairs, gamma, v, order, depth
        self.window = np.empty_like(order)

    def sweep(self, sum_loops: int) -> None:
        """Back up each state of `order` once, as the textbook does unless `sum_loops`."""
        for state in self.order:
            self.v[state] = self.best_value(state, state if sum_loops else -1)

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
        rows, best = self.pairs.transitions, -np.inf
        for action in range(self.n_actions):
            pair, later, stays = state * self.n_actions + action, 0.0, 0.0
            for i in range(rows.length(pair)):
                weight, following = rows.weights[rows.begin(pair) + i], rows.states[rows.begin(pair) + i]
                if weight > 0:
                    if following == solve_for:
                        stays += weight
                    else:
                        later += weight * self.v[following]
            q = self.pairs.reward[np.int64(state), action] + self.gamma * later
            if stays > 0:
                q /= max(1 - self.gamma * stays, 0.0)
            if self.pairs.legal[np.int64(state), action]:
                best = q if q > best else best
        return best
