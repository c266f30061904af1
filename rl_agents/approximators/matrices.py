"""Products of small float32 matrices, held in flat arrays.

These loops keep a tile of the result in registers, and mostly read the operands where they are, which BLAS would first
copy. They match OpenBLAS on one core up to about 500 units a layer, and trail it by a quarter at 1,000. Unlike a BLAS
call, they need no library at run time, and their result does not depend on the number of threads.
"""

from typing import NamedTuple

from rl_envs.compiled import Array, compiled, separate
from rl_envs.compiled.primitives import checks_indices, window
from rl_envs.compiled.simd import (
    broadcast,
    lanes,
    load,
    load_columns,
    multiply_add,
    new_tile,
    registers,
    store,
    store_totals,
)

DEEP = 128  # rows of b at a time: a strip of that many stays in the cache
LINE, FAR_APART, MANY_ROWS = 16, 128, 16  # a copy of a strip pays if it is this narrow, `b` this wide and `c` this tall
ROOM = 65 * DEEP  # holds such a copy, or a transposed one


class Product(NamedTuple):
    """c[i, j] = base[i, j] + Σₖ a[i, k] b[k, j], where `b` has rows of `width`, and those of `c` are `c_stride` apart.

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
    c_stride: int


@compiled
def _check_reach(array: Array, length: int) -> None:
    """Where indices are checked, this is done once for each operand, in place of a check in the inner loop."""
    if checks_indices() and length > len(array):
        raise IndexError("a matrix is larger than the array that holds it")


class Strip(NamedTuple):
    """The columns of `b` from `j` on. Row k of them starts at values[first + k × stride]."""

    j: int
    values: Array
    first: int
    stride: int


@compiled
def _strip(p: Product, j: int) -> Strip:
    return Strip(j, p.b, j, p.width)


@compiled
def _packed_strip(p: Product, j: int, columns: int, room: Array) -> Strip:
    """A copy of `columns` registers from each row. Rows that lie far apart would evict one another from the cache."""
    for k in range(p.depth):
        for v in range(columns):
            store(room, (k * columns + v) * lanes(), lanes(), load(p.b, k * p.width + j + v * lanes(), lanes()))
    return Strip(j, room, 0, columns * lanes())


@compiled
def _tile(p: Product, i: int, b: Strip, rows: int, columns: int, last: int, count: int) -> None:
    """`rows` by `columns` registers of `count` numbers each, from c[i, b.j] on. Rows after i + `last` repeat it."""
    tile, base, a, c = new_tile(), i * p.base_stride + b.j, i * p.row_stride, i * p.c_stride + b.j
    for r in range(rows):
        for v in range(columns):
            tile[r, v] = load(p.base, base + min(r, last) * p.base_stride + v * lanes(), count)
    for k in range(p.depth):
        for r in range(rows):
            factor = broadcast(p.a, a + k * p.stride + min(r, last) * p.row_stride)
            for v in range(columns):
                register = load(b.values, b.first + k * b.stride + v * lanes(), count)
                tile[r, v] = multiply_add(factor, register, tile[r, v])
    for r in range(rows):
        for v in range(columns):
            store(p.c, c + min(r, last) * p.c_stride + v * lanes(), count, tile[r, v])


@compiled
def _tiles(p: Product, height: int, room: Array) -> None:
    """Cover c with tiles. A processor works on 8 to 16 sums at once, so a tile should hold at least that many."""
    n = lanes()
    rows, columns = (4, 4) if registers() > 16 else (6, 2)
    tall, wide = height - height % rows, p.width - p.width % (4 * n)
    if rows > 4 and tall > 0 and height - tall in (2, 3):  # two tiles of four rows cover more than one of six
        tall -= rows
    by_tiles = height - (height - tall) % 4
    packs = columns * n <= LINE and p.width >= FAR_APART and height >= MANY_ROWS
    for j in range(0, wide, columns * n):
        strip = _packed_strip(p, j, columns, room) if packs else _strip(p, j)
        for i in range(0, tall, rows):
            _tile(p, i, strip, rows, columns, rows - 1, n)
        for i in range(tall, by_tiles if rows > 4 else 0, 4):
            _tile(p, i, strip, 4, columns, 3, n)
    for i in range(by_tiles, height):  # the rows left over, or a network's one state
        for j in range(0, wide - 4 * n, 8 * n):
            _tile(p, i, _strip(p, j), 1, 8, 0, n)
        if wide % (8 * n):
            _tile(p, i, _strip(p, wide - 4 * n), 1, 4, 0, n)
    for j in range(wide, p.width, n):  # the columns left over
        for i in range(0, height, 8):
            if i + 8 <= height and j + n <= p.width:
                _tile(p, i, _strip(p, j), 8, 1, 7, n)
            elif i + 1 < height:
                _tile(p, i, _strip(p, j), 8, 1, height - 1 - i, p.width - j)
            else:
                _tile(p, i, _strip(p, j), 1, 1, 0, p.width - j)


@separate
def multiply(p: Product, height: int, room: Array) -> None:
    """Carry out the product for the first `height` rows of c. It may write over `ROOM` numbers in `room`."""
    _check_reach(p.a, (height - 1) * p.row_stride + (p.depth - 1) * p.stride + 1)
    _check_reach(p.b, p.depth * p.width)
    _check_reach(p.c, (height - 1) * p.c_stride + p.width)
    _check_reach(p.base, (height - 1) * p.base_stride + p.width)
    _check_reach(room, ROOM)
    base, base_stride = p.base, p.base_stride
    for k in range(0, p.depth, DEEP):
        a, b = window(p.a, k * p.stride, len(p.a) - k * p.stride), window(p.b, k * p.width, len(p.b) - k * p.width)
        part = Product(
            p.c, base, base_stride, a, b, p.row_stride, p.stride, min(DEEP, p.depth - k), p.width, p.c_stride
        )
        _tiles(part, height, room)
        base, base_stride = p.c, p.c_stride


class Dots(NamedTuple):
    """c[i, j] = Σₖ a[i, k] b[j, k]. `a` and `b` have rows of `depth`, and `c` has rows of `width`."""

    c: Array
    a: Array
    b: Array
    depth: int
    width: int


@compiled
def _add_products(d: Dots, i: int, j: int, k: int, rows: int, count: int, tile: Array) -> None:
    """One register's worth of each dot product in a tile. Past the end of `b`, its last row stands in."""
    for v in range(4):
        b = load(d.b, min(j + v, d.width - 1) * d.depth + k, count)
        for r in range(rows):
            tile[r, v] = multiply_add(load(d.a, (i + r) * d.depth + k, count), b, tile[r, v])


@compiled
def _dot_tile(d: Dots, i: int, j: int, rows: int) -> None:
    """`rows` by up to four entries, from c[i, j] on."""
    tile, whole = new_tile(), d.depth - d.depth % lanes()
    for r in range(rows):
        for v in range(4):
            tile[r, v] = load(d.a, 0, 0)
    for k in range(0, whole, lanes()):
        _add_products(d, i, j, k, rows, lanes(), tile)
    if whole < d.depth:
        _add_products(d, i, j, whole, rows, d.depth - whole, tile)
    for r in range(rows):
        store_totals(d.c, (i + r) * d.width + j, d.width - j, tile[r])


@compiled
def _multiply_strips(d: Dots, height: int, room: Array) -> None:
    """The same by `multiply`, on a transposed copy of four registers' worth of `b` at a time."""
    tile, n, wide = new_tile(), lanes(), 4 * lanes()
    zeros = window(room, d.depth * wide, wide)
    for j in range(wide):
        zeros[j] = 0
    for j in range(0, d.width, wide):
        for v in range(0, wide, n):
            for k in range(0, d.depth, 4):
                load_columns(d.b, (j + v) * d.depth + k, d.depth, tile[0])
                for r in range(4):
                    store(room, (k + r) * wide + v, n, tile[0, r])
        c = window(d.c, j, len(d.c) - j)
        multiply(Product(c, zeros, 0, d.a, room, d.depth, 1, d.depth, wide, d.width), height, room)


@separate
def multiply_transposed(d: Dots, height: int, room: Array) -> None:
    """Work out the first `height` rows of c. Adding up lanes would be a third of the work of many short products."""
    _check_reach(d.a, height * d.depth)
    _check_reach(d.b, d.width * d.depth)
    _check_reach(d.c, height * d.width)
    if height >= MANY_ROWS and d.depth % 4 == d.width % (4 * lanes()) == 0 and (d.depth + 1) * 4 * lanes() <= ROOM:
        _multiply_strips(d, height, room)
        return
    rows = 4 if registers() > 16 else 3
    tall = height - height % rows
    for i in range(0, tall, rows):
        for j in range(0, d.width, 4):
            _dot_tile(d, i, j, rows)
    for i in range(tall, height):
        for j in range(0, d.width, 4):
            _dot_tile(d, i, j, 1)
