"""A policy's Markov chain near some states, copied into short flat arrays.

A step through the copy is several times as fast as one through the whole table: it stays in the cache, and has no
branch to guess. So the copy pays if it serves for several steps.
"""

import numpy as np

from rl_agents.planning.compiled_mdp import CompiledMDP
from rl_envs.compiled import Array, vectorized
from rl_envs.compiled.primitives import window
from rl_envs.mdp import FiniteMDP

MOST_STEPS = 256


class LocalChain(CompiledMDP, trusted=True):
    """Each state that is met gets the next row. Move i leads from row `sources[i]` to row `targets[i]`."""

    n_rows: int = 0
    states: Array
    rows: Array  # by state. An entry is stale unless `states` agrees
    mass: Array  # by row
    arriving: Array
    expected_rewards: Array
    n_moves: int = 0
    sources: Array
    targets: Array
    chances: Array
    rows_by_step: Array  # how many of the rows can hold any mass after each step,
    moves_by_step: Array  # and how many of the moves it can take

    def __init__(self, mdp: FiniteMDP) -> None:
        super().__init__(mdp)
        self.states, self.rows = np.zeros((2, mdp.n_states), np.int32)
        self.mass, self.arriving, self.expected_rewards = np.zeros((3, mdp.n_states))
        self.sources, self.targets = np.empty((2, len(mdp.rewards)), np.int32)
        self.chances = np.empty(len(mdp.rewards))
        self.rows_by_step, self.moves_by_step = np.zeros((2, MOST_STEPS), np.int64)

    def clear(self) -> None:
        self.n_rows = self.n_moves = 0

    def row_of(self, state: int) -> int:
        row = self.rows[state]
        if row >= self.n_rows or self.states[row] != state:
            row = self.rows[state] = self.n_rows
            self.states[row], self.mass[row], self.expected_rewards[row] = state, 0.0, 0.0
            self.n_rows += 1
        return row

    def add_action(self, row: int, action: int, chance: float) -> None:
        """Copy the outcomes of an action that the policy takes in that row's state, with that chance."""
        pair = self.states[row] * self.n_actions + action
        for outcome in range(self.offsets[pair], self.offsets[pair + 1] if chance > 0 else 0):
            self.expected_rewards[row] += chance * self.probabilities[outcome] * self.rewards[outcome]
            if self.continues(outcome):
                move, self.n_moves = self.n_moves, self.n_moves + 1
                self.sources[move], self.targets[move] = row, self.row_of(self.next_states[outcome])
                self.chances[move] = chance * self.probabilities[outcome]

    def end_step(self, step: int) -> None:
        """Say that the rows which can be left by then have all their actions."""
        self.rows_by_step[step], self.moves_by_step[step] = self.n_rows, self.n_moves

    @vectorized
    def move(self, step: int, negligible: float) -> float:
        """Take that step, drop any mass that is `negligible`, and return the expected reward."""
        mass, arriving, reward = window(self.mass, 0, self.rows_by_step[step]), self.arriving, 0.0
        for move in range(self.moves_by_step[step]):
            arriving[self.targets[move]] += mass[self.sources[move]] * self.chances[move]
        for row in range(len(mass)):
            reward += mass[row] * self.expected_rewards[row]
            mass[row], arriving[row] = arriving[row] if arriving[row] > negligible else 0.0, 0.0
        return reward
