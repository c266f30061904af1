"""Gradient ascent: plain, RMSprop, Adam and bounded. On a sparse gradient, only the entries touched change."""

import math
from typing import Any

import numpy as np

from rl_agents.approximators.statistics import Scale
from rl_agents.approximators.vectors import Vector, aligned_zeros
from rl_agents.checks import require_below
from rl_agents.schedules import Schedule
from rl_envs.compiled import Array, Derived, Part, Scratch, compiled, vectorized
from rl_envs.compiled.functions import loop_body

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
    size: Scratch[float] = 0.0  # α, for the step under way

    def __init__(self, weights: Array, **fields: Any) -> None:
        super().__init__(weights=weights, **{"scale": Scale()} | fields)

    @loop_body
    def move(self, i: int, g: Any) -> None:
        """Update weight i, whose entry in the gradient is g."""
        self.weights[i] += self.weights.dtype.type(self.size) * g

    def step(self) -> None:
        scale = 1 / self.scale.unit()
        if self.max_norm < math.inf:
            scale *= clipping_scale(scale * scale * self.gradient.squared_norm(), self.max_norm)
        self.step_scaled(scale)

    def step_scaled(self, scale: float) -> None:
        self.start_step()
        self.ascend(self.gradient, scale, True)
        self.gradient.forget_indices()
        self.pending = 0

    def follow(self, traces: Vector, error: float) -> None:
        """A step along error × traces. Reading them where they are saves two passes over the weights."""
        if self.max_norm < math.inf:
            self.gradient.add_scaled(traces, error)
            self.step()
        else:
            self.start_step()
            self.ascend(traces, error / self.scale.unit(), False)

    def start_step(self) -> None:
        """Count a step, and work out what is the same for all of its weights."""
        self.steps += 1
        self.size = self.rate.at(1)

    @vectorized
    def ascend(self, direction: Vector, scale: float, zero: bool) -> None:
        """Move along scale × direction. With `zero`, the same pass over memory sets the direction's entries to 0."""
        for k in range(direction.count):
            self.move(direction.index(k), self.weights.dtype.type(scale) * direction.values[k])
            if zero:
                direction.values[k] = 0

    @vectorized
    def ascend_outer(self, first: int, column: Array, row: Array, scale: float) -> None:
        """Move a matrix of weights, from weight `first` on, along scale × column × row."""
        for i in range(len(column)):
            factor = self.weights.dtype.type(scale) * column[i]
            for j in range(len(row)):
                self.move(first + i * len(row) + j, factor * row[j])

    def check_loaded(self) -> None:
        require_below(np.array([self.steps, self.pending]), 2**61, "an optimiser's counts")


class RMSprop(SGD, trusted=True):
    """Divides each step by the root of a running mean of squared gradients, as torch.optim.RMSprop does."""

    squares: Array
    alpha: Derived[float] = 0.99
    eps: Derived[float] = 1e-8

    def __init__(self, weights: Array, **fields: Any) -> None:
        super().__init__(weights=weights, squares=aligned_zeros(len(weights), weights.dtype.type), **fields)

    @loop_body
    def move(self, i: int, g: Any) -> None:
        real = self.weights.dtype.type
        self.squares[i] = square = real(self.alpha) * self.squares[i] + (real(1 - self.alpha) * g * g + real(TINY))
        self.weights[i] += real(self.size) * g / (math.sqrt(square) + real(self.eps))


class Adam(SGD, trusted=True):
    """Kingma and Ba (2015), as torch.optim.Adam computes it."""

    means: Array
    squares: Array
    beta1: Derived[float] = 0.9
    beta2: Derived[float] = 0.999
    eps: Derived[float] = 1e-8
    unbias: Scratch[float] = 1.0  # makes up for the squares' start at 0, as `size` does for the means'

    def __init__(self, weights: Array, **fields: Any) -> None:
        means, squares = (aligned_zeros(len(weights), weights.dtype.type) for _ in range(2))
        super().__init__(weights=weights, means=means, squares=squares, **fields)

    def start_step(self) -> None:
        self.steps += 1
        self.size = self.rate.at(1) / (1 - math.pow(self.beta1, float(self.steps)))
        self.unbias = 1 / math.sqrt(1 - math.pow(self.beta2, float(self.steps)))

    @loop_body
    def move(self, i: int, g: Any) -> None:
        real = self.weights.dtype.type
        self.means[i] = mean = real(self.beta1) * self.means[i] + (real(1 - self.beta1) * g + real(TINY))
        self.squares[i] = square = real(self.beta2) * self.squares[i] + (real(1 - self.beta2) * g * g + real(TINY))
        self.weights[i] += real(self.size) * mean / (math.sqrt(square) * real(self.unbias) + real(self.eps))


class Bounded(SGD, trusted=True):
    """m ← max(βm, |g|) and w += α g / m, so that no weight ever moves by more than α.

    Elsayed, Lupu, Vasan and Mahmood, "Streaming Deep Reinforcement Learning Finally Works".
    """

    peaks: Array
    beta: Derived[float] = 0.99995
    eps: Derived[float] = 1e-8

    def __init__(self, weights: Array, **fields: Any) -> None:
        super().__init__(weights=weights, peaks=aligned_zeros(len(weights), weights.dtype.type), **fields)

    @loop_body
    def move(self, i: int, g: Any) -> None:
        real = self.weights.dtype.type
        faded, reached = real(self.beta) * self.peaks[i], abs(g) + real(TINY)
        self.peaks[i] = peak = faded if faded > reached else reached
        self.weights[i] += real(self.size) * g / (peak + real(self.eps))
