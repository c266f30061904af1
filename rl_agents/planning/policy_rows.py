"""The transitions of a deterministic policy, and sweeps that converge quickly to its discounted values."""

import numpy as np

from rl_agents.planning.backups import Backup
from rl_agents.planning.problem import chosen
from rl_agents.planning.transitions import Transitions
from rl_envs.compiled import Array, Part
from rl_envs.compiled.kernel import run_compiled
from rl_envs.compiled.primitives import window


class PolicyRows(Part, trusted=True):
    """The `rows` and rewards of the actions that `backup` finds best. `v` is the estimate of that policy's values."""

    backup: Backup
    gamma: float
    actions: Array
    rows: Transitions
    reward: Array
    v: Array
    spare: Array
    order: Array  # the states. After the first `core`, each leads only to those before it
    core: int

    def __init__(self, backup: Backup) -> None:
        n, every = backup.n_states, backup.pairs.transitions
        self.backup, self.gamma, self.actions = backup, backup.gamma, np.full(n, -1)
        self.reward, self.v, self.spare = np.zeros((3, n))
        self.order, self.core = np.arange(n), n
        # Short rows are copied, so that a sweep does not drag the other actions' through the cache.
        weights = np.empty(n * every.unrolled) if every.unrolled else every.weights
        states = np.empty(n * every.unrolled, np.int32) if every.unrolled else every.states
        self.rows = Transitions(np.zeros(n, np.int64), np.zeros(n, np.int64), weights, states, every.unrolled)

    def act_greedily(self, margin: float) -> int:
        """Change each action whose q is more than `margin` below the best. Return how many were changed."""
        self.v[:] = self.backup.best
        return run_compiled(self, "choose", margin)

    def sweep_until(self, residual: float, most: int, core_only: bool) -> float:
        """Sweep `v` until its residual is about that small, or for the work of `most` sweeps. Return the work done.

        :param core_only: sweep only the states on cycles and after them, and back up the rest once at the end.
        """
        n, pairs = len(self.v), self.backup.pairs
        if core_only:
            run_compiled(self, "find_core")
        elif self.core < n:
            self.order, self.core = np.arange(n), n
        ends = chosen(pairs.ends, self.actions) if pairs.any_ends else np.zeros(1)
        least, greatest = self.gamma * (1 - min(ends.max(), 1.0)), self.gamma * (1 - ends.min())
        sweeps = run_compiled(self, "sweep", residual, most * n // max(self.core, 1), least, greatest)
        return (sweeps * self.core + n - self.core) / n

    def choose(self, margin: float) -> int:
        backup, every, rows, changed = self.backup, self.backup.pairs.transitions, self.rows, 0
        for state in range(backup.n_states):
            old, action = self.actions[state], backup.greedy[state]
            if old == action or (old >= 0 and backup.q[state, old] >= backup.best[state] - margin):
                continue
            pair, changed = state * backup.n_actions + action, changed + 1
            self.actions[state], self.reward[state] = action, backup.reward[state, action]
            if not rows.unrolled:
                rows.first[state], rows.last[state] = every.first[pair], every.last[pair]
                rows.consecutive[state] = every.consecutive[pair]
            for i in range(rows.unrolled):
                rows.weights[rows.begin(state) + i] = every.weights[every.begin(pair) + i]
                rows.states[rows.begin(state) + i] = every.states[every.begin(pair) + i]
        return changed

    def find_core(self) -> None:
        """Move to the end of `order` each state that none leads to, and then those that only such states lead to."""
        rows, arrivals, order, n = self.rows, self.spare, self.order, len(self.order)
        for state in range(n):
            arrivals[state] = 0
        for state in range(n):
            for k in range(rows.begin(state), rows.begin(state) + rows.length(state)):
                arrivals[rows.states[k]] += rows.weights[k] > 0
        core = done = n
        for state in range(n):
            order[core - 1] = state
            core -= arrivals[state] == 0
        while done > core:
            done -= 1
            for k in range(rows.begin(order[done]), rows.begin(order[done]) + rows.length(order[done])):
                arrivals[rows.states[k]] -= rows.weights[k] > 0
                if rows.weights[k] > 0 and arrivals[rows.states[k]] == 0:
                    core -= 1
                    order[core] = rows.states[k]
        self.core = 0
        for state in range(n):
            if arrivals[state] > 0:
                order[self.core] = state
                self.core += 1

    def backed_up(self, state: int, v: Array) -> float:
        return self.reward[state] + self.gamma * self.rows.mean(state, v)

    def sweep(self, residual: float, most: int, least: float, greatest: float) -> int:
        """`least` and `greatest` bound the discounted chance of going on, β.

        If a sweep raised every value by at least d, later ones will add at least βd + β²d + ... (MacQueen, 1966). With
        that added at once, only the span of the changes is left, which shrinks as fast as the chain mixes, however
        near γ is to 1.
        """
        core, v, spare = window(self.order, 0, self.core), self.v, self.spare
        sweeps, shared, left = 0, 0.0, np.inf
        while sweeps < most and left > residual:
            if sweeps % 5 == 4:
                self.extrapolate(greatest - least < 1e-9)
                sweeps += 1
            low, high, sweeps = np.inf, -np.inf, sweeps + 2
            for state in core:
                spare[state] = self.backed_up(state, v)
            for slot in range(len(core) - 1, -1, -1):  # backward, since the last rows are still in the cache
                state = core[slot]
                v[state] = self.backed_up(state, spare)
                change = v[state] - spare[state]
                low, high = change if change < low else low, change if change > high else high
            shared = min(max(low, 0.0), high)
            left = high - low + abs(shared) * (greatest - least) / (1 - least)
        for state in core:
            v[state] += shared * least / (1 - least)
        for slot in range(self.core, len(v)):
            v[self.order[slot]] = self.backed_up(self.order[slot], v)
        return sweeps

    def extrapolate(self, centred: bool) -> None:
        """One more sweep. If its changes are nearly ρ times the last ones, add their whole geometric series (Aitken).

        :param centred: leave out the mean change, which MacQueen's bound deals with.
        """
        core, v, spare = window(self.order, 0, self.core), self.v, self.spare
        x = y = xx = xy = yy = 0.0
        for state in core:
            before, after = v[state] - spare[state], self.backed_up(state, v) - v[state]
            x, y, xx, xy, yy = x + before, y + after, xx + before * before, xy + before * after, yy + after * after
            spare[state] = after
        weight = centred / len(core)
        xx, xy, yy = xx - weight * x * x, xy - weight * x * y, yy - weight * y * y
        ratio = xy / xx
        fits = 0 < ratio < self.gamma and abs(1 - ratio * xy / yy) < (1 - ratio) ** 2
        extra = ratio / (1 - ratio) if fits else 0.0
        for state in core:
            v[state] += spare[state] + extra * (spare[state] - weight * y)
