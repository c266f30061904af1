"""What a rule may ask of a table, a linear function or a network."""

from typing import Any, Final

import numpy as np

from rl_agents.approximators.optimizers import SGD
from rl_agents.approximators.vectors import Vector
from rl_agents.experience import State, States
from rl_envs.compiled import Array, Part, Scratch
from rl_envs.compiled.primitives import checked_action

BATCH = 128


class Approximator(Part, trusted=True):
    """A function from a state to `n_outputs` numbers: action values, preferences, or one state value.

    `weights` may end with a few that the function does not use, such as a Gaussian policy's log σ.
    """

    weights: Array
    n_outputs: Final[int]
    optimizer: SGD
    outputs: Scratch[Array]  # [BATCH, n_outputs], from `forward`
    slopes: Scratch[Array]  # [BATCH, n_outputs], for `backward`: the objective's derivative by each output
    last_error: Scratch[float] = 0.0

    def __init__(self, weights: Array, n_outputs: int) -> None:
        self.weights, self.n_outputs = weights, n_outputs
        self.outputs, self.slopes = (np.zeros((BATCH, n_outputs), weights.dtype) for _ in range(2))

    def output(self, action: int) -> int:
        return checked_action(action, self.n_outputs)

    def values(self, state: State) -> Array:
        """All the outputs. The array is good until this approximator is next used."""
        raise NotImplementedError

    def value(self, state: State, action: int = 0) -> float:
        """One output."""
        return self.values(state)[self.output(action)]

    def values_again(self, state: State) -> Array:
        """`values`, for a state that was probably the last one evaluated. A network then does no work."""
        return self.values(state)

    def add_gradient(self, state: State, action: int, scale: float, into: Any) -> None:
        """into += scale × ∇value(state, action)."""
        raise NotImplementedError

    def nudge(self, state: State, action: int, error: float) -> None:
        """w += α × error × ∇value(state, action): move one estimate toward its target."""
        self.last_error = error
        self.add_gradient(state, self.output(action), error, self.optimizer.gradient)
        self.optimizer.step()

    def follow(self, traces: Vector, error: float) -> None:
        """w += α × error × traces."""
        self.last_error = error
        self.optimizer.follow(traces, error)

    def add_slopes(self, state: State, into: Any) -> None:
        """into += Σ slopes[0, a] × ∇value(state, a). It must come straight after `values(state)`."""
        for action in range(self.n_outputs):
            self.add_gradient(state, action, self.slopes[0, action], into)

    def forward(self, states: States, rows: Array) -> None:
        """Fill `outputs` for at most BATCH stored states."""
        for k in range(len(rows)):
            values = self.values(states.get(rows[k]))
            for action in range(self.n_outputs):
                self.outputs[k, action] = values[action]

    def backward(self, states: States, rows: Array) -> None:
        """Add `slopes` times the outputs' gradients to the optimiser's. Only `value` may come after `forward`."""
        for k in range(len(rows)):
            for action in range(self.n_outputs):
                if self.slopes[k, action] != 0:
                    self.add_gradient(states.get(rows[k]), action, self.slopes[k, action], self.optimizer.gradient)

    def blend(self, other: "Approximator", share: float) -> None:
        """Move every weight `share` of the way to the same weight of `other`."""
        keep, take = self.weights.dtype.type(1 - share), self.weights.dtype.type(share)
        for i in range(len(self.weights)):
            self.weights[i] = keep * self.weights[i] + take * other.weights[i]

    def index(self, state: State, action: int) -> int:
        """The one weight that is this output. Only tables have one."""
        return 0

    def visit(self, state: State, action: int) -> None:
        """Count a visit. Only tables do."""

    def visits_to(self, state: State) -> int:
        return 0

    def new_vector(self) -> Vector:
        """A zero vector of the kind that suits this function's gradients."""
        return Vector(len(self.weights), self.weights.dtype.type)

    def named_weights(self) -> dict[str, Array]:
        """Views of the function's weights in their natural shapes."""
        raise NotImplementedError
