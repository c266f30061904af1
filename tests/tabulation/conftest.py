import math
from functools import cache

import numpy as np
import pytest


@pytest.fixture
def optimum():
    """The best return within `horizon` steps, by recursion over rules that a test writes out by hand.

    `rules(state, action, step)` lists (chance, next state or None, reward), and `starts` lists equally likely states.
    """

    def best(starts, n_actions, rules, horizon):
        @cache
        def value(state, step):
            if state is None or step == horizon:
                return 0.0
            return max(
                sum(chance * (reward + value(after, step + 1)) for chance, after, reward in rules(state, action, step))
                for action in range(n_actions)
            )

        return float(np.mean([value(state, 0) for state in starts]))

    return best


@pytest.fixture
def best_return():
    """The best return of a tabulated env within its time limit, or else within `horizon`, by plain NumPy."""

    def best(table, horizon=1000):
        mdp = table.unwrapped.mdp
        values = np.zeros(mdp.n_states)
        for _ in range(table.unwrapped.time_limit or horizon):
            gains = mdp.probabilities * (mdp.rewards + values[mdp.next_states] * ~mdp.terminated)
            q = np.add.reduceat(gains, mdp.offsets[:-1]).reshape(-1, mdp.n_actions)
            old, values = values, np.where(True if mdp.legal is None else mdp.legal, q, -math.inf).max(axis=1)
            if np.array_equal(old, values):
                break
        return float(mdp.start @ values)

    return best
