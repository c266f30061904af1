"""Gradient ascent: plain, RMSprop, Adam and bounded. On a sparse gradient, only the entries touched change."""

import math
from typing import Any

import numpy as np

from rl_agents.approximators.statistics import Scale
from rl_agents.approximators.vectors import Vector, aligned_zeros
from rl_agents.checks import require_below
from rl_agents.schedules import Schedule
from rl_envs.compiled import Array, Derived, Part, compiled, vectorized

TINY = 1e-30  # keeps averages of zero gradients out of the subnormal numbers, which are slow


@compiled
def clipping_scale(squared_norm: float, max_norm: float) -> float:
    """The factor that brings a gradient's norm down to `max_norm` at most."""
    scale = max_norm / (math.sqrt(squared_norm) + 1e-6)
    return scale if scale < 1.0 else 1.0


class SGD(Part, trusted=True):
    """w += α g. Rules add to `gradient` and then call `step`, which also clears it.

    g is the gradient over the unit of `scale`, so that the size of the rewards need not matter.
    """

    weights: Derived[Array]
    gradient: Vector
    rate: Schedule
    scale: Scale
    max_norm: Derived[float] = math.inf
    steps: int = 0
    pending: int = 0  # for rules that count what has gone into the gradient so far

    def __init__(self, weights: Array, **fields: Any) -> None:
        super().__init__(weights=weights, **{"scale": Scale()} | fields)

    def step(self) -> None:
        scale = 1 / self.scale.unit()
        if self.max_norm < math.inf:
            scale *= clipping_scale(scale * scale * self.gradient.squared_norm(), self.max_norm)
        self.step_scaled(scale)

    def follow(self, traces: Vector, error: float) -> None:
        """A step along error × traces."""
        self.add_and_step(traces, error)

    def add_and_step(self, traces: Vector, error: float) -> None:
        self.gradient.add_scaled(traces, error)
        self.step()

    def step_scaled(self, scale: float) -> None:
        self.steps += 1
        self.ascend(self.rate.at(1), scale)
        self.gradient.clear()
        self.pending = 0

    def ascend(self, rate: float, scale: float) -> None:
        gradient, size = self.gradient, self.weights.dtype.type(rate * scale)
        for k in range(gradient.count):
            self.weights[gradient.index(k)] += size * gradient.values[k]

    def check_loaded(self) -> None:
        require_below(np.array([self.steps, self.pending]), 2**61, "an optimiser's counts")


class RMSprop(SGD, trusted=True):
    """Divides each step by the root of a running mean of squared gradients, as torch.optim.RMSprop does."""

    squares: Array
    alpha: Derived[float] = 0.99
    eps: Derived[float] = 1e-8

    def __init__(self, weights: Array, **fields: Any) -> None:
        super().__init__(weights=weights, squares=aligned_zeros(len(weights), weights.dtype.type), **fields)

    @vectorized
    def ascend(self, rate: float, scale: float) -> None:
        real, gradient = self.weights.dtype.type, self.gradient
        keep, take, size, eps = real(self.alpha), real(1 - self.alpha), real(rate), real(self.eps)
        for k in range(gradient.count):
            i, g = gradient.index(k), real(scale) * gradient.values[k]
            square = keep * self.squares[i] + (take * g * g + real(TINY))
            self.squares[i] = square
            self.weights[i] += size * g / (math.sqrt(square) + eps)


class Adam(SGD, trusted=True):
    """Kingma and Ba (2015), as torch.optim.Adam computes it."""

    means: Array
    squares: Array
    beta1: Derived[float] = 0.9
    beta2: Derived[float] = 0.999
    eps: Derived[float] = 1e-8

    def __init__(self, weights: Array, **fields: Any) -> None:
        means, squares = (aligned_zeros(len(weights), weights.dtype.type) for _ in range(2))
        super().__init__(weights=weights, means=means, squares=squares, **fields)

    @vectorized
    def ascend(self, rate: float, scale: float) -> None:
        real, gradient = self.weights.dtype.type, self.gradient
        keep1, take1, keep2, take2 = real(self.beta1), real(1 - self.beta1), real(self.beta2), real(1 - self.beta2)
        size = real(rate / (1 - math.pow(self.beta1, float(self.steps))))
        unbias, eps = real(1 / math.sqrt(1 - math.pow(self.beta2, float(self.steps)))), real(self.eps)
        for k in range(gradient.count):
            i, g = gradient.index(k), real(scale) * gradient.values[k]
            mean = keep1 * self.means[i] + (take1 * g + real(TINY))
            square = keep2 * self.squares[i] + (take2 * g * g + real(TINY))
            self.means[i], self.squares[i] = mean, square
            self.weights[i] += size * mean / (math.sqrt(square) * unbias + eps)


class Bounded(SGD, trusted=True):
    """m ← max(βm, |g|) and w += α g / m, so that no weight ever moves by more than α.

    Elsayed, Lupu, Vasan and Mahmood, "Streaming Deep Reinforcement Learning Finally Works".
    """

    peaks: Array
    beta: Derived[float] = 0.99995
    eps: Derived[float] = 1e-8

    def __init__(self, weights: Array, **fields: Any) -> None:
        super().__init__(weights=weights, peaks=aligned_zeros(len(weights), weights.dtype.type), **fields)

    def ascend(self, rate: float, scale: float) -> None:
        self.move(self.gradient, rate, scale)

    def follow(self, traces: Vector, error: float) -> None:
        """Reading the traces where they are saves two passes over the weights."""
        if self.max_norm < math.inf:
            self.add_and_step(traces, error)
        else:
            self.steps += 1
            self.move(traces, self.rate.at(1), error / self.scale.unit())

    @vectorized
    def move(self, direction: Vector, rate: float, scale: float) -> None:
        real, weights, peaks, values = self.weights.dtype.type, self.weights, self.peaks, direction.values
        keep, size, eps = real(self.beta), real(rate), real(self.eps)
        for k in range(direction.count):
            i, g = direction.index(k), real(scale) * values[k]
            faded, reached = keep * peaks[i], abs(g) + real(TINY)
            peaks[i] = peak = faded if faded > reached else reached
            weights[i] += size * g / (peak + eps)
