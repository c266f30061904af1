"""Choosing an action."""

import numpy as np
from numba import njit


@njit
def greedy(values):
    """One of the largest, at random."""
    best, ties = 0, 1
    for action in range(1, len(values)):
        if values[action] > values[best]:
            best, ties = action, 1
        elif values[action] == values[best]:
            ties += 1
            if np.random.random() * ties < 1:
                best = action
    return best


@njit
def epsilon_greedy(values, epsilon=0.1):
    return np.random.randint(len(values)) if np.random.random() < epsilon else greedy(values)
