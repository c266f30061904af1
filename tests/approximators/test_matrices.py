"""The matrix products against NumPy, at each width of register. Run as a script, it checks the width it is given."""

import subprocess
import sys

import numpy as np
import pytest

from rl_envs.compiled import Array, Kernel, Part, simd

if __name__ == "__main__":
    simd.LANES = int(sys.argv[1])

from rl_agents.approximators.matrices import Dots, Product, multiply, multiply_transposed

GUARD = 70  # NaNs on either side of each operand show any read or write beyond it


class Products(Part):
    a: Array
    b: Array
    c: Array
    bias: Array

    def run(self, form: int, height: int, depth: int, width: int) -> None:
        if form == 0:
            multiply(Product(self.c, self.bias, 0, self.a, self.b, depth, 1, depth, width), height)
        elif form == 1:
            multiply(Product(self.c, self.c, width, self.a, self.b, 1, height, depth, width), height)
        else:
            multiply_transposed(Dots(self.c, self.a, self.b, depth, width), height)


def check(compiled, shapes):
    random = np.random.default_rng(0)
    for height, depth, width in shapes:
        sizes = {"a": height * depth, "b": depth * width, "c": height * width, "bias": width}
        padded = {
            name: np.pad(random.normal(size=size).astype(np.float32), GUARD, constant_values=np.nan)
            for name, size in sizes.items()
        }
        products = Products(**{name: array[GUARD:-GUARD] for name, array in padded.items()})
        a, b, c = products.a.astype(float), products.b.astype(float), products.c.reshape(height, width)
        run = Kernel(products, "run").call if compiled else products.run
        plain = a.reshape(height, depth) @ b.reshape(depth, width) + products.bias
        accumulated = plain + a.reshape(depth, height).T @ b.reshape(depth, width)
        transposed = a.reshape(height, depth) @ b.reshape(width, depth).T
        for form, expected in enumerate([plain, accumulated, transposed]):
            run(form, height, depth, width)
            np.testing.assert_allclose(c, expected, atol=1e-4, err_msg=f"{form} {height} {depth} {width}")
            assert np.isnan(padded["c"]).sum() == 2 * GUARD


def many_shapes():
    edges = [1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 128, 150]
    return np.random.default_rng(1).choice(edges, (300, 3)).tolist()


def test_compiled():
    check(True, many_shapes())


def test_as_python():
    check(False, [(1, 1, 1), (5, 17, 70), (7, 3, 2), (4, 32, 64)])


@pytest.mark.parametrize("width", sorted({4, 8, 16} - {simd.LANES}))
def test_other_processors_registers(width):
    subprocess.run([sys.executable, __file__, str(width)], check=True)


if __name__ == "__main__":
    test_compiled()
