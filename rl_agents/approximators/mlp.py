"""A multilayer perceptron in float32: the forward pass, and backpropagation."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Final

import numpy as np

from rl_agents import checks
from rl_agents.approximators.activations import Activation
from rl_agents.approximators.base import BATCH, Approximator
from rl_agents.approximators.layer_norm import differentiate_normalized, normalize
from rl_agents.approximators.matrices import ROOM, Dots, Product, multiply, multiply_transposed
from rl_agents.approximators.statistics import Inputs, Scale
from rl_agents.approximators.vectors import aligned_zeros
from rl_agents.experience import State, States
from rl_envs.compiled import Array, Derived, Scratch, separate
from rl_envs.compiled.primitives import window

SINGLE = BATCH  # the row of `units` that `values` uses, so that it leaves a batch alone
ROWS = BATCH + 16  # keeps each layer's units on a cache line's edge
SPARSE_SHARE, SPARSE_LEAST = 0.05, 4  # how many of a unit's inputs have a weight, in a sparse start


class MLP(Approximator, trusted=True):
    """`state.x` is a vector. Each layer's weights are a matrix [inputs, outputs] and then the biases.

    The head, which follows the last hidden layer, has too few outputs to fill a register, so it is [outputs, inputs].
    An output is `offsets` + the head's × the unit of `scale`. Gradients are those of the head's.
    """

    activation: Activation
    normalizer: Inputs
    scale: Scale
    offsets: Derived[Array]
    layer_norm: Final[bool]
    normalized: Scratch[Array]  # with `layer_norm`, each activation's input, laid out as `units` is
    norm_factors: Scratch[Array]  # [layer, row]
    sizes: Derived[Array]  # units in each layer, the input first
    weight_starts: Derived[Array]
    unit_starts: Derived[Array]
    units: Scratch[Array]  # each layer's activations, [ROWS, size] after [ROWS, size]
    deltas: Scratch[Array]  # the objective's derivative by each unit's input, laid out alike
    zeros: Derived[Array]
    room: Scratch[Array]  # for `multiply`
    inputs: Scratch[Array]
    one: Derived[Array]
    one_hot: Final[bool]
    evaluated_at: Scratch[int] = -1  # the optimiser's count of steps when `values` was last called
    evaluated_unit: Scratch[float] = 1.0

    def __init__(
        self,
        sizes: Sequence[int],
        activation: Activation,
        n_spare: int = 0,
        layer_norm: bool = False,
        normalizer: Inputs | None = None,
        scale: Scale | None = None,
    ) -> None:
        one_hot = isinstance(self, OneHotMLP)
        counts = [(n_in + 1) * n_out for n_in, n_out in pairwise(sizes)]
        checks.size("the network", sum(counts), checks.MAX_NETWORK_WEIGHTS)
        super().__init__(aligned_zeros(sum(counts) + n_spare, np.float32), sizes[-1])
        self.activation, self.one_hot, self.sizes = activation, one_hot, np.array(sizes, np.int64)
        self.weight_starts = np.cumsum([0, *counts])
        self.unit_starts = ROWS * np.cumsum([0, 0 if one_hot else sizes[0], *sizes[1:]])
        self.units, self.deltas = (aligned_zeros(self.unit_starts[-1], np.float32) for _ in range(2))
        self.outputs, self.slopes = (a[self.unit_starts[-2] :].reshape(ROWS, -1) for a in (self.units, self.deltas))
        self.zeros, self.room = aligned_zeros(max(sizes[1:]), np.float32), aligned_zeros(ROOM, np.float32)
        self.inputs, self.one = np.zeros(ROWS, np.int64), np.ones(1, np.float32)
        self.normalizer, self.scale, self.offsets = normalizer or Inputs(), scale or Scale(), np.zeros(sizes[-1])
        self.layer_norm, self.norm_factors = layer_norm, np.zeros((len(sizes), ROWS), np.float32)
        self.normalized = aligned_zeros(len(self.units) * layer_norm, np.float32)

    def named_weights(self) -> dict[str, Array]:
        named: dict[str, Array] = {}
        for layer, n_out in enumerate(self.sizes[1:]):
            flat, bias = np.split(self.layer(self.weights, layer), [-n_out])
            matrix = flat.reshape(n_out, -1) if self.is_head(layer) else flat.reshape(-1, n_out).T
            named |= {f"{layer}.weight": matrix, f"{layer}.bias": bias}
        return named

    def initialize(self, generator: np.random.Generator, output_gain: float | None) -> None:
        """Orthogonal weights with that gain on the last layer, or if it is None the uniform ones of torch's Linear."""
        layers = list(self.named_weights().values())
        for weight, bias in zip(layers[::2], layers[1::2], strict=True):
            if output_gain is None:
                bound = weight.shape[1] ** -0.5
                weight[:], bias[:] = (generator.uniform(-bound, bound, a.shape) for a in (weight, bias))
            else:
                q, r = np.linalg.qr(generator.normal(size=sorted(weight.shape, reverse=True)))
                q *= np.sign(np.diag(r)) * (output_gain if bias is layers[-1] else np.sqrt(2))
                weight[:] = q if q.shape == weight.shape else q.T

    def thin_out(self, generator: np.random.Generator) -> None:
        """Zero most of each unit's weights, and the biases after the first layer's."""
        layers = list(self.named_weights().values())
        for weight in layers[::2]:
            kept = np.arange(weight.shape[1]) < max(SPARSE_SHARE * weight.shape[1], SPARSE_LEAST)
            weight *= generator.permuted(np.broadcast_to(kept, weight.shape), axis=1)
        for bias in layers[3::2]:
            bias[:] = 0

    def layer(self, weights: Array, layer: int) -> Array:
        return window(weights, self.weight_starts[layer], self.weight_starts[layer + 1] - self.weight_starts[layer])

    def batch(self, units: Array, layer: int, first: int, n: int) -> Array:
        size = 0 if self.one_hot and layer == 0 else self.sizes[layer]  # one-hot inputs are kept as indices
        return window(units, self.unit_starts[layer] + first * size, n * size)

    def put_input(self, row: int, x: Any) -> None:
        first = row * len(x)
        for j in range(len(x)):
            self.units[first + j] = self.normalizer.read(x, j)

    def holds_input(self, row: int, x: Any) -> bool:
        first, same = row * len(x), True
        for j in range(len(x)):
            same &= self.units[first + j] == self.normalizer.read(x, j)
        return same

    def is_head(self, layer: int) -> bool:
        return layer > 0 and layer == len(self.sizes) - 2

    @separate
    def propagate(self, first: int, n: int) -> None:
        """units[l + 1] = activation(units[l] × weights + bias), with no activation on the last layer."""
        n_layers = len(self.sizes) - 1
        for layer in range(n_layers):
            n_in, n_out, weights = self.sizes[layer], self.sizes[layer + 1], self.layer(self.weights, layer)
            before, after = self.batch(self.units, layer, first, n), self.batch(self.units, layer + 1, first, n)
            bias = window(weights, n_in * n_out, n_out)
            if self.one_hot and layer == 0:
                for row in range(n):
                    for j in range(n_out):
                        after[row * n_out + j] = weights[self.inputs[first + row] * n_out + j] + bias[j]
            elif self.is_head(layer):
                if n_out == 1:  # a column is laid out as a row is, and as a row it fills the tiles
                    multiply_transposed(Dots(after, weights, before, n_in, n), 1, self.room)
                else:
                    multiply_transposed(Dots(after, before, weights, n_in, n_out), n, self.room)
                for j in range(n_out):
                    for row in range(n):
                        after[row * n_out + j] += bias[j]
            else:
                multiply(Product(after, bias, 0, before, weights, n_in, 1, n_in, n_out, n_out), n, self.room)
            if layer < n_layers - 1:
                for row in range(first, first + n if self.layer_norm else 0):
                    kept = self.batch(self.normalized, layer + 1, row, 1)
                    self.norm_factors[layer + 1, row] = normalize(self.batch(self.units, layer + 1, row, 1), kept)
                self.activation.apply(after)
        self.scale.to_env_units(self.batch(self.units, n_layers, first, n), self.offsets)

    @separate
    def backpropagate(self, first: int, n: int) -> None:
        """deltas[l] = deltas[l + 1] × weightsᵀ × the activation's slope."""
        for layer in range(len(self.sizes) - 2, 0, -1):
            n_in, n_out, weights = self.sizes[layer], self.sizes[layer + 1], self.layer(self.weights, layer)
            before, after = self.batch(self.deltas, layer, 0, n), self.batch(self.deltas, layer + 1, 0, n)
            if self.is_head(layer):
                multiply(Product(before, self.zeros, 0, after, weights, n_out, 1, n_out, n_in, n_in), n, self.room)
            else:
                multiply_transposed(Dots(before, after, weights, n_out, n_in), n, self.room)
            self.activation.differentiate(self.batch(self.units, layer, first, n), before)
            for row in range(n if self.layer_norm else 0):
                kept, factor = self.batch(self.normalized, layer, first + row, 1), self.norm_factors[layer, first + row]
                differentiate_normalized(self.batch(self.deltas, layer, row, 1), kept, factor)

    @separate
    def add_products(self, first: int, n: int, gradient: Array) -> None:
        """gradient += units[l]ᵀ × deltas[l + 1]."""
        self.backpropagate(first, n)
        for layer in range(len(self.sizes) - 1):
            n_in, n_out, into = self.sizes[layer], self.sizes[layer + 1], self.layer(gradient, layer)
            units, deltas = self.batch(self.units, layer, first, n), self.batch(self.deltas, layer + 1, 0, n)
            into_bias = window(into, n_in * n_out, n_out)
            multiply(Product(into_bias, into_bias, 0, self.one, deltas, 0, 0, n, n_out, n_out), 1, self.room)
            if self.one_hot and layer == 0:
                for row in range(n):
                    for j in range(n_out):
                        into[self.inputs[first + row] * n_out + j] += deltas[row * n_out + j]
            elif self.is_head(layer):
                multiply(Product(into, into, n_in, deltas, units, 1, n_out, n, n_in, n_in), n_out, self.room)
            else:
                multiply(Product(into, into, n_out, units, deltas, 1, n_in, n, n_out, n_out), n_in, self.room)

    @separate
    def ascend_products(self) -> None:
        """A step along that gradient, for one state. Never storing it saves three passes over the weights."""
        optimizer, scale = self.optimizer, 1 / self.optimizer.scale.unit()
        self.backpropagate(SINGLE, 1)
        optimizer.start_step()
        for layer in range(len(self.sizes) - 1):
            units, deltas = self.batch(self.units, layer, SINGLE, 1), self.batch(self.deltas, layer + 1, 0, 1)
            column, row = (deltas, units) if self.is_head(layer) else (units, deltas)
            optimizer.ascend_outer(self.weight_starts[layer], column, row, scale)
            optimizer.ascend_outer(self.weight_starts[layer + 1] - len(deltas), self.one, deltas, scale)

    def values(self, state: State) -> Array:
        self.put_input(SINGLE, state.x)
        self.propagate(SINGLE, 1)
        self.evaluated_at, self.evaluated_unit = self.optimizer.steps, self.scale.unit()
        return window(self.outputs[SINGLE], 0, self.n_outputs)

    def values_again(self, state: State) -> Array:
        unchanged = self.evaluated_at == self.optimizer.steps and self.evaluated_unit == self.scale.unit()
        if not (unchanged and self.holds_input(SINGLE, state.x)):
            return self.values(state)
        return window(self.outputs[SINGLE], 0, self.n_outputs)

    def add_slopes(self, state: State, into: Any) -> None:
        self.add_products(SINGLE, 1, into.values)

    def set_slope(self, state: State, action: int, slope: float) -> None:
        self.values_again(state)
        for output in range(self.n_outputs):
            self.slopes[0, output] = slope if output == action else 0.0

    def add_gradient(self, state: State, action: int, scale: float, into: Any) -> None:
        self.set_slope(state, action, scale)
        self.add_slopes(state, into)

    def nudge(self, state: State, action: int, error: float) -> None:
        self.last_error = error
        self.set_slope(state, self.output(action), error)
        if self.one_hot or self.optimizer.max_norm < math.inf:
            self.add_slopes(state, self.optimizer.gradient)
            self.optimizer.step()
        else:
            self.ascend_products()

    def forward(self, states: States, rows: Array) -> None:
        for k in range(len(rows)):
            self.put_input(k, states.xs.get(rows[k]))
        self.propagate(0, len(rows))

    def backward(self, states: States, rows: Array) -> None:
        self.add_products(0, len(rows), self.optimizer.gradient.values)


class OneHotMLP(MLP, trusted=True):
    """`state.x` is an index that stands for a one-hot vector, so the first layer is a look-up."""

    def put_input(self, row: int, x: Any) -> None:
        self.inputs[row] = x

    def holds_input(self, row: int, x: Any) -> bool:
        return self.inputs[row] == x
