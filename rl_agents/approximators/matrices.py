"""Products of small float32 matrices, held in flat arrays.

These loops keep a tile of the result in registers and read the operands where they are, which BLAS would first copy.
They match OpenBLAS on one core up to about 500 units a layer, and trail it by a quarter at 1,000. Unlike a BLAS call,
they need no library at run time, and their result does not depend on the number of threads.
"""

from typing import Any, NamedTuple

from rl_envs.compiled import Array, compiled, separate
from rl_envs.compiled.primitives import window
from rl_envs.compiled.simd import LANES, load, multiply_add, store, store_totals

Four = tuple[Array, Array, Array, Array]
Tile = tuple[Four, Four, Four, Four]
WIDE = 4 * LANES
DEEP = 128  # rows of b at a time: a strip of that many stays in the cache
TALL = 2 if LANES == 8 else 4  # rows in a tile: AVX2 has 16 registers, too few for four rows of four


class Product(NamedTuple):
    """c[i, j] = base[i, j] + Σₖ a[i, k] b[k, j], where `b` and `c` have rows of `width`.

    a[i, k] is a[i × row_stride + k × stride]. `base` is `c` itself, or with a `base_stride` of 0 one row for all.
    """

    c: Array
    base: Array
    base_stride: int
    a: Array
    b: Array
    row_stride: int
    stride: int
    depth: int
    width: int


@compiled
def _load_four(array: Array, start: int, step: int, count: int) -> Four:
    first, second = load(array, start, count), load(array, start + step, count)
    return first, second, load(array, start + 2 * step, count), load(array, start + 3 * step, count)


@compiled
def _store_four(array: Array, start: int, step: int, count: int, four: Four) -> None:
    store(array, start, count, four[0])
    store(array, start + step, count, four[1])
    store(array, start + 2 * step, count, four[2])
    store(array, start + 3 * step, count, four[3])


@compiled
def _add_four(a: Any, b: Four, c: Four) -> Four:
    return (
        multiply_add(a, b[0], c[0]),
        multiply_add(a, b[1], c[1]),
        multiply_add(a, b[2], c[2]),
        multiply_add(a, b[3], c[3]),
    )


@compiled
def _wide_tile(p: Product, i: int, j: int, rows: int) -> None:
    """One, two or four rows by four registers. `rows` is a constant at each call, so its tests vanish."""
    at, base = i * p.width + j, i * p.base_stride + j
    c0 = c1 = c2 = c3 = _load_four(p.base, base, LANES, LANES)
    if rows > 1:
        c1 = _load_four(p.base, base + p.base_stride, LANES, LANES)
    if rows > 2:
        c2 = _load_four(p.base, base + 2 * p.base_stride, LANES, LANES)
        c3 = _load_four(p.base, base + 3 * p.base_stride, LANES, LANES)
    for k in range(p.depth):
        a, b = i * p.row_stride + k * p.stride, _load_four(p.b, k * p.width + j, LANES, LANES)
        c0 = _add_four(p.a[a], b, c0)
        if rows > 1:
            c1 = _add_four(p.a[a + p.row_stride], b, c1)
        if rows > 2:
            c2, c3 = _add_four(p.a[a + 2 * p.row_stride], b, c2), _add_four(p.a[a + 3 * p.row_stride], b, c3)
    _store_four(p.c, at, LANES, LANES, c0)
    if rows > 1:
        _store_four(p.c, at + p.width, LANES, LANES, c1)
    if rows > 2:
        _store_four(p.c, at + 2 * p.width, LANES, LANES, c2)
        _store_four(p.c, at + 3 * p.width, LANES, LANES, c3)


@compiled
def _narrow_tile(p: Product, i: int, j: int, step: int) -> None:
    """Four rows, `step` apart, by up to one register. A step of 0 does a single row."""
    count, at, gap = p.width - j, i * p.width + j, step * p.row_stride
    c0, c1, c2, c3 = _load_four(p.base, i * p.base_stride + j, step * p.base_stride, count)
    for k in range(p.depth):
        a, b = i * p.row_stride + k * p.stride, load(p.b, k * p.width + j, count)
        c0, c1 = multiply_add(p.a[a], b, c0), multiply_add(p.a[a + gap], b, c1)
        c2, c3 = multiply_add(p.a[a + 2 * gap], b, c2), multiply_add(p.a[a + 3 * gap], b, c3)
    _store_four(p.c, at, step * p.width, count, (c0, c1, c2, c3))


@compiled
def _tiles(p: Product, height: int) -> None:
    wide_end = p.width - p.width % WIDE
    for j in range(0, wide_end, WIDE):
        for i in range(0, height - height % TALL, TALL):
            _wide_tile(p, i, j, TALL)
        for i in range(height - height % TALL, height):
            _wide_tile(p, i, j, 1)
    for j in range(wide_end, p.width, LANES):
        for i in range(0, height - height % 4, 4):
            _narrow_tile(p, i, j, 1)
        for i in range(height - height % 4, height):
            _narrow_tile(p, i, j, 0)


@separate
def multiply(p: Product, height: int) -> None:
    """Carry out the product for the first `height` rows of c."""
    base, base_stride = p.base, p.base_stride
    for k in range(0, p.depth, DEEP):
        a, b = window(p.a, k * p.stride, len(p.a) - k * p.stride), window(p.b, k * p.width, len(p.b) - k * p.width)
        _tiles(Product(p.c, base, base_stride, a, b, p.row_stride, p.stride, min(DEEP, p.depth - k), p.width), height)
        base, base_stride = p.c, p.width


class Dots(NamedTuple):
    """c[i, j] = Σₖ a[i, k] b[j, k]. `a` and `b` have rows of `depth`, and `c` has rows of `width`."""

    c: Array
    a: Array
    b: Array
    depth: int
    width: int


@compiled
def _add_products(d: Dots, i: int, j: int, k: int, count: int, rows: int, sums: Tile) -> Tile:
    """One register's worth of each dot product in a tile. Past the end of `b`, its last row stands in."""
    last = d.width - 1
    b = (
        load(d.b, j * d.depth + k, count),
        load(d.b, min(j + 1, last) * d.depth + k, count),
        load(d.b, min(j + 2, last) * d.depth + k, count),
        load(d.b, min(j + 3, last) * d.depth + k, count),
    )
    at, (c0, c1, c2, c3) = i * d.depth + k, sums
    c0 = _add_four(load(d.a, at, count), b, c0)
    if rows > 1:
        c1 = _add_four(load(d.a, at + d.depth, count), b, c1)
    if rows > 2:
        c2 = _add_four(load(d.a, at + 2 * d.depth, count), b, c2)
        c3 = _add_four(load(d.a, at + 3 * d.depth, count), b, c3)
    return c0, c1, c2, c3


@compiled
def _dot_tiles(d: Dots, i: int, rows: int) -> None:
    """One, two or four whole rows of c, four columns at a time."""
    zeros, whole = _load_four(d.a, 0, 0, 0), d.depth - d.depth % LANES
    for j in range(0, d.width, 4):
        sums = zeros, zeros, zeros, zeros
        for k in range(0, whole, LANES):
            sums = _add_products(d, i, j, k, LANES, rows, sums)
        if whole < d.depth:
            sums = _add_products(d, i, j, whole, d.depth - whole, rows, sums)
        at, count = i * d.width + j, d.width - j
        store_totals(d.c, at, count, sums[0])
        if rows > 1:
            store_totals(d.c, at + d.width, count, sums[1])
        if rows > 2:
            store_totals(d.c, at + 2 * d.width, count, sums[2])
            store_totals(d.c, at + 3 * d.width, count, sums[3])


@separate
def multiply_transposed(d: Dots, height: int) -> None:
    """Work out the first `height` rows of c."""
    for i in range(0, height - height % TALL, TALL):
        _dot_tiles(d, i, TALL)
    for i in range(height - height % TALL, height):
        _dot_tiles(d, i, 1)
