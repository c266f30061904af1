"""The nonlinearities of a network. Each derivative is written in terms of the output."""

import math

import numpy as np

from rl_envs.compiled import Array, Part, compiled, vectorized
from rl_envs.compiled.simd import fma

F32 = np.float32


@compiled
def _cubic(x: np.float32, a: float, b: float, c: float, d: float) -> np.float32:
    return fma(fma(fma(F32(a), x, F32(b)), x, F32(c)), x, F32(d))


@compiled
def tanh(x: np.float32) -> np.float32:
    """Within 4e-7 of tanh, and in SIMD. A rational fit, with the coefficients that Eigen uses."""
    x = F32(7.9) if x > F32(7.9) else x
    x = F32(-7.9) if x < F32(-7.9) else x
    s = x * x
    top = fma(_cubic(s, 1.394553628e-8, 2.102733560e-5, 3.520756727e-3, 1.340216100e-1), x * s, x)
    return top / fma(_cubic(s, 8.015776984e-7, 3.326951409e-4, 2.597254514e-2, 4.673548340e-1), s, F32(1))


class Activation(Part, trusted=True):
    def output(self, x: np.float32) -> np.float32:
        raise NotImplementedError

    def slope(self, y: np.float32) -> np.float32:
        raise NotImplementedError

    @vectorized
    def apply(self, units: Array) -> None:
        for k in range(len(units)):
            units[k] = self.output(units[k])

    @vectorized
    def differentiate(self, units: Array, deltas: Array) -> None:
        for k in range(len(units)):
            deltas[k] *= self.slope(units[k])


class Tanh(Activation, trusted=True):
    def output(self, x: np.float32) -> np.float32:
        return tanh(x)

    def slope(self, y: np.float32) -> np.float32:
        return F32(1) - y * y


class Sigmoid(Activation, trusted=True):
    def output(self, x: np.float32) -> np.float32:
        return F32(0.5) + F32(0.5) * tanh(F32(0.5) * x)

    def slope(self, y: np.float32) -> np.float32:
        return y * (F32(1) - y)


class ReLU(Activation, trusted=True):
    def output(self, x: np.float32) -> np.float32:
        return F32(0) if x < F32(0) else x

    def slope(self, y: np.float32) -> np.float32:
        return F32(1) if y > F32(0) else F32(0)


class LeakyReLU(Activation, trusted=True):
    def output(self, x: np.float32) -> np.float32:
        return F32(0.01) * x if x < F32(0) else x

    def slope(self, y: np.float32) -> np.float32:
        return F32(1) if y > F32(0) else F32(0.01)


class ELU(Activation, trusted=True):
    def output(self, x: np.float32) -> np.float32:
        return F32(math.exp(x)) - F32(1) if x < F32(0) else x

    def slope(self, y: np.float32) -> np.float32:
        return F32(1) if y > F32(0) else y + F32(1)


ACTIVATIONS = {cls.__name__: cls for cls in (Tanh, ReLU, LeakyReLU, ELU, Sigmoid)}
