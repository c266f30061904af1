"""Layer normalisation, with no learned scale. Ba, Kiros and Hinton (2016)."""

import math

import numpy as np

from rl_envs.compiled import Array, vectorized

F32 = np.float32
EPSILON = 1e-5


@vectorized
def normalize(units: Array, kept: Array) -> np.float32:
    """Bring `units` to mean 0 and variance 1, with a copy in `kept`. Return the factor that they were scaled by."""
    total, squares, n = F32(0), F32(0), len(units)
    for j in range(n):
        total += units[j]
    mean = total / F32(n)
    for j in range(n):
        squares += (units[j] - mean) * (units[j] - mean)
    factor = F32(1 / math.sqrt(squares / n + EPSILON))
    for j in range(n):
        units[j] = kept[j] = (units[j] - mean) * factor
    return factor


@vectorized
def differentiate_normalized(deltas: Array, kept: Array, factor: np.float32) -> None:
    """Turn derivatives by the normalised units y into ones by the raw units: factor × (d - mean(d) - y mean(d y))."""
    total, overlap, n = F32(0), F32(0), len(deltas)
    for j in range(n):
        total += deltas[j]
        overlap += deltas[j] * kept[j]
    mean, mean_overlap = total / F32(n), overlap / F32(n)
    for j in range(n):
        deltas[j] = factor * (deltas[j] - mean - kept[j] * mean_overlap)
