"""A deterministic policy's return within a horizon, by backward induction over the states that it reaches.

On a small table with random outcomes, the distribution over states soon covers them all. This is then three times as
fast as following it. On a table of any size with certain outcomes, many steps can be backed up at once.
"""

from typing import Final

import numpy as np

from rl_agents.planning.compiled_mdp import NEGLIGIBLE, CompiledMDP
from rl_envs.compiled import Array, vectorized
from rl_envs.mdp import FiniteMDP

MOST_STATES, MOST_OUTCOMES, LONGEST_HORIZON = 256, 4, 1000
VALUE, RUNNING = range(2)


class SmallChain(CompiledMDP, trusted=True):
    """The Markov chain of `actions`. Each state that it reaches gets the next row, and the start states come first."""

    width: Final[int]
    gamma: float
    start: Array
    start_states: Array
    actions: Array
    count: int = 0
    states: Array
    rows: Array  # by state, or -1; once they are built, free for other use
    expected_rewards: Array
    chances: Array
    next_rows: Array
    ahead: Array  # [2, rows × 2]: for this step and the last, each row's VALUE and its chance of still RUNNING
    total: float = 0.0
    running: float = 0.0

    def __init__(self, mdp: FiniteMDP, gamma: float) -> None:
        super().__init__(mdp)
        n, self.width, self.gamma = mdp.n_states, mdp.width, gamma
        self.start, self.start_states = mdp.start, mdp.start_states
        self.actions, self.states, self.rows = (np.zeros(n, np.int64) for _ in range(3))
        self.chances, self.next_rows = np.zeros(n * mdp.width), np.zeros(n * mdp.width, np.int64)
        self.expected_rewards, self.ahead = np.zeros(n), np.zeros((2, 2 * n))

    def score(self, horizon: int) -> None:
        """Set `total` to the expected return, and `running` to the chance that the horizon cuts the episode short."""
        self.build()
        for row in range(self.count):
            self.ahead[0, 2 * row + VALUE], self.ahead[0, 2 * row + RUNNING] = 0.0, 1.0
        ahead, self.total, self.running = self.ahead[self.back_up(horizon) & 1], 0.0, 0.0
        for row in range(len(self.start_states)):
            self.total += self.start[self.states[row]] * ahead[2 * row + VALUE]
            self.running += self.start[self.states[row]] * ahead[2 * row + RUNNING]

    def build(self) -> None:
        self.count, row = 0, 0
        for state in range(self.n_states):
            self.rows[state] = -1
        for i in range(len(self.start_states)):
            self.row_of(self.start_states[i])
        while row < self.count:
            pair = self.states[row] * self.n_actions + self.actions[self.states[row]]
            self.expected_rewards[row] = 0.0
            for k in range(self.width):
                outcome, chance, next_row = self.offsets[pair] + k, 0.0, 0
                if outcome < self.offsets[pair + 1]:
                    self.expected_rewards[row] += self.probabilities[outcome] * self.rewards[outcome]
                    if self.continues(outcome):
                        chance, next_row = self.probabilities[outcome], self.row_of(self.next_states[outcome])
                self.chances[row * self.width + k], self.next_rows[row * self.width + k] = chance, 2 * next_row
            row += 1

    def row_of(self, state: int) -> int:
        if self.rows[state] < 0:
            self.rows[state], self.states[self.count] = self.count, state
            self.count += 1
        return self.rows[state]

    @vectorized
    def back_up(self, horizon: int) -> int:
        """Return the number of steps, which is less than `horizon` if every episode has ended by then."""
        for step in range(horizon):
            later, now, any_running = self.ahead[step & 1], self.ahead[1 - (step & 1)], 0.0
            for row in range(self.count):
                value = running = 0.0
                for k in range(self.width):
                    chance, at = self.chances[row * self.width + k], self.next_rows[row * self.width + k]
                    value += chance * later[at + VALUE]
                    running += chance * later[at + RUNNING]
                now[2 * row + VALUE], now[2 * row + RUNNING] = self.expected_rewards[row] + self.gamma * value, running
                any_running += running
            if any_running < NEGLIGIBLE:
                return step + 1
        return horizon


class Paths(SmallChain, trusted=True):
    """Each row has one outcome, and so does any number of steps from it. They are backed up 1, 2, 4, ... at a time."""

    __init__ = SmallChain.__init__  # or type checkers make one from the fields

    def back_up(self, horizon: int) -> int:
        """Return the number of backups. It leaves the rows standing for many steps each."""
        backups, discount = 0, self.gamma
        while horizon > 0:
            if horizon & 1:
                later, now = self.ahead[backups & 1], self.ahead[1 - (backups & 1)]
                for row in range(self.count):
                    chance, at = self.chances[row], self.next_rows[row]
                    now[2 * row + VALUE] = self.expected_rewards[row] + discount * chance * later[at + VALUE]
                    now[2 * row + RUNNING] = chance * later[at + RUNNING]
                backups += 1
            self.double(self.ahead[1 - (backups & 1)], discount)
            horizon, discount = horizon >> 1, discount * discount
        return backups

    def double(self, spare: Array, discount: float) -> None:
        """Join each row's steps to those that follow them. `discount` is that of as many steps."""
        rewards, chances, next_rows = self.expected_rewards, self.chances, self.next_rows
        for row in range(self.count):
            then = next_rows[row] >> 1
            spare[2 * row + VALUE] = rewards[row] + discount * chances[row] * rewards[then]
            spare[2 * row + RUNNING], self.rows[row] = chances[row] * chances[then], next_rows[then]
        for row in range(self.count):
            rewards[row], chances[row] = spare[2 * row + VALUE], spare[2 * row + RUNNING]
            next_rows[row] = self.rows[row]


def chain_for(mdp: FiniteMDP, gamma: float, horizon: int | None) -> SmallChain | None:
    """The chain that scores deterministic policies on this table, if one is quicker than following the distribution."""
    if horizon is None:
        return None
    if mdp.width == 1:
        return Paths(mdp, gamma)
    is_small = mdp.n_states <= MOST_STATES and mdp.width <= MOST_OUTCOMES and horizon <= LONGEST_HORIZON
    return SmallChain(mdp, gamma) if is_small else None
