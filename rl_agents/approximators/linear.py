"""Functions that are linear in their weights. A table is the case with one active feature."""

from typing import Any

import numpy as np

from rl_agents import checks
from rl_agents.approximators.base import Approximator
from rl_agents.approximators.vectors import SparseVector, Vector
from rl_agents.checks import require_below
from rl_agents.experience import State
from rl_envs.compiled import Array, Derived, vectorized
from rl_envs.compiled.primitives import window


class Linear(Approximator, trusted=True):
    """Value updates go straight to the weights: w += α δ x."""

    def __init__(self, shape: tuple[int, ...], n_outputs: int, n_spare: int) -> None:
        self.shape, self.n_used = shape, shape[0] * shape[1]
        checks.size(f"a table of {shape[0]:,} × {shape[1]:,}", self.n_used, checks.MAX_WEIGHTS)
        super().__init__(np.zeros(self.n_used + n_spare), n_outputs)

    def values(self, state: State) -> Array:
        values = window(self.outputs[len(self.outputs) - 1], 0, self.n_outputs)
        for action in range(self.n_outputs):
            values[action] = self.value(state, action)
        return values

    def add(self, i: int, amount: float) -> None:
        self.weights[i] += amount

    def rate(self, i: int) -> float:
        return self.optimizer.rate.at(1)

    def nudge(self, state: State, action: int, error: float) -> None:
        self.last_error = error
        self.visit(state, action)
        self.add_gradient(state, action, self.rate(self.index(state, action)) * error, self)

    def follow(self, traces: Vector, error: float) -> None:
        self.last_error = error
        for k in range(traces.count):
            i = traces.index(k)
            self.weights[i] += self.rate(i) * error * traces.values[k]

    def named_weights(self) -> dict[str, Array]:
        return {"weights": self.weights[: self.n_used].reshape(self.shape)}


class BinaryLinear(Linear, trusted=True):
    """`state.x` lists the features that are 1. Each feature has a weight for each output."""

    def __init__(self, n_features: int, n_outputs: int, n_spare: int = 0) -> None:
        super().__init__((n_features, n_outputs), n_outputs, n_spare)

    def value(self, state: State, action: int = 0) -> float:
        total = 0.0
        for k in range(len(state.x)):
            total += self.weights[state.x[k] * self.n_outputs + self.output(action)]
        return total

    def add_gradient(self, state: State, action: int, scale: float, into: Any) -> None:
        for k in range(len(state.x)):
            into.add(state.x[k] * self.n_outputs + self.output(action), scale)

    def new_vector(self) -> Vector:
        return SparseVector(len(self.weights), np.float64)


class Table(BinaryLinear, trusted=True):
    """`state.x` is a row of the table. Visits are counted, for step sizes such as 1/n."""

    visits: Array

    def __init__(self, n_states: int, n_outputs: int, n_spare: int = 0) -> None:
        super().__init__(n_states, n_outputs, n_spare)
        self.visits = np.zeros(len(self.weights), np.int64)

    def index(self, state: State, action: int) -> int:
        return state.x * self.n_outputs + self.output(action)

    def values(self, state: State) -> Array:
        return window(self.weights, self.index(state, 0), self.n_outputs)

    def value(self, state: State, action: int = 0) -> float:
        return self.weights[self.index(state, action)]

    def add_gradient(self, state: State, action: int, scale: float, into: Any) -> None:
        into.add(self.index(state, action), scale)

    def rate(self, i: int) -> float:
        return self.optimizer.rate.at(self.visits[i])

    def visit(self, state: State, action: int) -> None:
        self.visits[self.index(state, action)] += 1

    def visits_to(self, state: State) -> int:
        total, visits = 0, window(self.visits, self.index(state, 0), self.n_outputs)
        for action in range(len(visits)):
            total += visits[action]
        return total

    def check_loaded(self) -> None:
        require_below(self.visits, 2**61, "visit counts")


@vectorized
def dot(a: Array, b: Array) -> float:
    total = a.dtype.type(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


class DenseLinear(Linear, trusted=True):
    """`state.x` is a vector of features. Each output has its own weights."""

    n_features: Derived[int]

    def __init__(self, n_features: int, n_outputs: int, n_spare: int = 0) -> None:
        super().__init__((n_outputs, n_features), n_outputs, n_spare)
        self.n_features = n_features

    def first_weight(self, action: int) -> int:
        return self.output(action) * self.n_features

    def features(self, state: State, action: int) -> Array:
        return state.x

    def value(self, state: State, action: int = 0) -> float:
        return dot(window(self.weights, self.first_weight(action), self.n_features), self.features(state, action))

    def add_gradient(self, state: State, action: int, scale: float, into: Any) -> None:
        first, features = self.first_weight(action), self.features(state, action)
        for j in range(self.n_features):
            into.add(first + j, scale * features[j])


class SharedLinear(DenseLinear, trusted=True):
    """`state.x` holds a vector of features for each action in turn. All the actions share one set of weights."""

    def __init__(self, n_features: int, n_outputs: int, n_spare: int = 0) -> None:
        Linear.__init__(self, (1, n_features), n_outputs, n_spare)
        self.n_features = n_features

    def first_weight(self, action: int) -> int:
        return 0

    def features(self, state: State, action: int) -> Array:
        return window(state.x, self.output(action) * self.n_features, self.n_features)
