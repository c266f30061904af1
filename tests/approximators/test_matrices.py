"""The matrix products against NumPy. test_widths.py repeats this at other widths of register."""

import itertools

import numpy as np
import pytest

from rl_agents.approximators.matrices import ROOM, Dots, Product, multiply, multiply_transposed
from rl_envs.compiled import Array, Kernel, Part

GUARD = 70  # NaNs on either side of each operand show any read or write beyond it


class Products(Part):
    a: Array
    b: Array
    c: Array
    bias: Array
    room: Array

    def run(self, form: int, height: int, depth: int, width: int) -> None:
        if form == 0:
            multiply(Product(self.c, self.bias, 0, self.a, self.b, depth, 1, depth, width, width), height, self.room)
        elif form == 1:
            multiply(Product(self.c, self.c, width, self.a, self.b, 1, height, depth, width, width), height, self.room)
        else:
            multiply_transposed(Dots(self.c, self.a, self.b, depth, width), height, self.room)


def check(compiled, shapes):
    random = np.random.default_rng(0)
    for height, depth, width in shapes:
        sizes = {"a": height * depth, "b": depth * width, "c": height * width, "bias": width, "room": ROOM}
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
            assert np.isnan(padded["c"]).sum() == np.isnan(padded["room"]).sum() == 2 * GUARD


def many_shapes():
    edges = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 128, 150, 200]
    whole_strips = itertools.product([15, 16, 17, 64], [4, 60, 64, 128, 132, 256, 260], [16, 32, 64, 128, 192])
    return [*np.random.default_rng(1).choice(edges, (300, 3)).tolist(), *whole_strips]


def test_compiled():
    check(True, many_shapes())


def test_as_python():
    check(False, [(1, 1, 1), (5, 17, 70), (7, 3, 2), (4, 32, 64), (9, 40, 390), (17, 12, 256)])


@pytest.mark.parametrize(
    ("short", "form"), [*((name, form) for name in "abc" for form in range(3)), ("bias", 0), ("room", 0)]
)
def test_an_operand_that_is_too_short_is_refused(short, form):
    sizes = {"a": 3 * 5, "b": 5 * 7, "c": 3 * 7, "bias": 7, "room": ROOM}
    products = Products(**{name: np.zeros(size - (name == short), np.float32) for name, size in sizes.items()})
    with pytest.raises(IndexError):
        Kernel(products, "run").call(form, 3, 5, 7)
