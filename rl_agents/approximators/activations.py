"""The nonlinearities of a network. Each derivative is written in terms of the output."""

import math

import numpy as np

from rl_envs.compiled import Array, Part, compiled, vectorized
from rl_envs.compiled.simd import fma

F32 = np.float32


@compiled
def _cubic(x: np.float32, a: float | np.float32, b: float, c: float, d: float) -> np.float32:
    return fma(fma(fma(F32(a), x, F32(b)), x, F32(c)), x, F32(d))


@compiled
def tanh(x: np.float32) -> np.float32:
    """Within 4e-7 of tanh, and in SIMD. A rational fit, with the coefficients that Eigen and XLA use."""
    x = F32(7.9) if x > F32(7.9) else x
    x = F32(-7.9) if x < F32(-7.9) else x
    s = x * x
    high = _cubic(s, -2.76076847742355e-16, 2.00018790482477e-13, -8.60467152213735e-11, 5.12229709037114e-08)
    top = _cubic(s, high, 1.48572235717979e-05, 6.37261928875436e-04, 4.89352455891786e-03)
    return x * top / _cubic(s, 1.19825839466702e-06, 1.18534705686654e-04, 2.26843463243900e-03, 4.89352518554385e-03)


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
