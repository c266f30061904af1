"""SIMD registers of float32, for the inner loop of a matrix product. As Python, they are short arrays.

A load or store of part of a register is one instruction with AVX, and elsewhere a branch for each lane. Where the
compiler can see that `count` is `lanes()`, it is a plain one everywhere. None checks its index.
"""

from typing import Any

import numpy as np

from rl_envs.compiled.functions import primitive
from rl_envs.compiled.kernel import processor
from rl_envs.compiled.part import Array

PYTHON_LANES = 32
TILE_SIDE = 8


def target_lanes() -> int:
    """`lanes()` in compiled code: AVX-512, AVX, or the 128 bits of NEON and SSE."""
    features = processor()[2].split(",")
    return 16 if "+avx512f" in features else 8 if {"+avx", "+avx2"}.intersection(features) else 4


def _emit_lanes(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return context.get_constant(signature.return_type, target_lanes())


@primitive("int", _emit_lanes)
def lanes() -> int:
    """How many numbers a register holds, as a constant."""
    return PYTHON_LANES


def _emit_registers(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    has_few = processor()[0].startswith("x86") and target_lanes() < 16
    return context.get_constant(signature.return_type, 16 if has_few else 32)


@primitive("int", _emit_registers)
def registers() -> int:
    """How many registers there are, as a constant."""
    return 32


def _emit_new_tile(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    from numba.core import cgutils

    from rl_envs.compiled.types import WORD, array_at

    data = cgutils.alloca_once(builder, context.get_value_type(signature.return_type.dtype), TILE_SIDE**2)
    return array_at(context, builder, signature.return_type, data, [WORD(TILE_SIDE)] * 2)


@primitive("tile", _emit_new_tile)
def new_tile() -> Array:
    """Room for a square of registers, until the caller returns.

    Index it only in loops of constant length. LLVM unrolls those, and then keeps each entry in a real register.
    """
    return np.empty((TILE_SIDE, TILE_SIDE, PYTHON_LANES), np.float32)


def _shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    from llvmlite import ir

    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(picks))(list(picks)))


def _halves(builder: Any, first: Any, second: Any, *picks: int) -> list[Any]:
    """Within each group of four lanes of two registers, those that are picked, and those two places further on."""
    groups = range(0, first.type.count, 4)
    return [_shuffle(builder, first, second, [g + pick + shift for g in groups for pick in picks]) for shift in (0, 2)]


def _spread(builder: Any, scalar: Any, length: int) -> Any:
    from llvmlite import ir

    first = builder.insert_element(ir.VectorType(scalar.type, length)(ir.Undefined), scalar, ir.IntType(32)(0))
    return _shuffle(builder, first, first, [0] * length)


def _call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    from llvmlite import ir
    from numba.core import cgutils

    function_type = ir.FunctionType(returns, [argument.type for argument in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]], inbounds=True)


def _place(context: Any, builder: Any, signature: Any, args: Any, length: int) -> tuple[Any, Any, Any]:
    """The address, alignment and mask of a load or store."""
    from llvmlite import ir

    index, count = ir.IntType(32), _spread(builder, builder.trunc(args[2], ir.IntType(32)), length)
    mask = builder.icmp_signed("<", ir.VectorType(index, length)(list(range(length))), count)
    return _address(context, builder, signature, args), index(4), mask


def _emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = context.get_value_type(signature.return_type)
    place = _place(context, builder, signature, args, kind.count)
    return _call(builder, f"llvm.masked.load.v{kind.count}f32.p0", kind, *place, kind(None))


@primitive("lanes", _emit_load)
def load(array: Array, start: int, count: int) -> Array:
    """Up to `lanes()` entries from `start` on. Lanes from `count` on are zero, and their memory is not touched."""
    register = np.zeros(PYTHON_LANES, np.float32)
    register[:count] = array[start : start + min(count, PYTHON_LANES)]
    return register


def _emit_load_columns(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Each group of four lanes is transposed by itself, since that is where shuffles are cheap."""
    from llvmlite import ir
    from numba.core import cgutils

    def rows(first: int, count: int) -> Any:
        """Four numbers from each of `count` rows that are four apart."""
        if count > 1:
            return _shuffle(builder, rows(first, count // 2), rows(first + 2 * count, count // 2), range(4 * count))
        place = builder.gep(corner, [builder.mul(args[2], args[2].type(first))])
        return builder.load(builder.bitcast(place, ir.VectorType(ir.FloatType(), 4).as_pointer()), align=4)

    n, corner = target_lanes(), _address(context, builder, signature, args)
    a, b, c, d = (rows(first, n // 4) for first in range(4))
    pairs = zip(_halves(builder, a, b, 0, n, 1, n + 1), _halves(builder, c, d, 0, n, 1, n + 1), strict=True)
    row = context.make_array(signature.args[3])(context, builder, args[3]).data
    for k, column in enumerate(column for pair in pairs for column in _halves(builder, *pair, 0, 1, n, n + 1)):
        builder.store(column, cgutils.gep(builder, row, k))
    return context.get_dummy_value()


@primitive("none", _emit_load_columns)
def load_columns(array: Array, start: int, stride: int, row: Array) -> None:
    """Put four columns of a matrix, each `lanes()` long, in a tile's `row`. The matrix's rows are `stride` apart."""
    row[:4] = array[start + np.arange(4)[:, None] + stride * np.arange(PYTHON_LANES)]


def _emit_broadcast(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _spread(builder, builder.load(_address(context, builder, signature, args)), target_lanes())


@primitive("lanes", _emit_broadcast)
def broadcast(array: Array, index: int) -> Array:
    """One entry, in every lane."""
    return array[index]


def _emit_store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    from llvmlite import ir

    count, register, length = args[2], args[3], args[3].type.count
    place = _place(context, builder, signature, args, length)
    with builder.if_else(builder.icmp_signed(">=", count, count.type(length))) as (whole, part):
        with whole:  # AMD's processors take tens of cycles over AVX2's masked store
            builder.store(register, builder.bitcast(place[0], register.type.as_pointer()), align=4)
        with part:
            _call(builder, f"llvm.masked.store.v{length}f32.p0", ir.VoidType(), register, *place)
    return context.get_dummy_value()


@primitive("none", _emit_store)
def store(array: Array, start: int, count: int, register: Array) -> None:
    """Write the first `count` lanes from `start` on."""
    array[start : start + min(count, PYTHON_LANES)] = register[:count]


def _emit_store_totals(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    from numba.core import cgutils

    def fold(first: Any, second: Any, *picks: int) -> Any:
        """Within each group of four lanes, which is where shuffles are cheap, add those picked to the rest."""
        return builder.fadd(*_halves(builder, first, second, *picks))

    n, row = target_lanes(), context.make_array(signature.args[3])(context, builder, args[3]).data
    a, b, c, d = (builder.load(cgutils.gep(builder, row, k)) for k in range(4))
    totals = fold(fold(a, b, 0, n, 1, n + 1), fold(c, d, 0, n, 1, n + 1), 0, 1, n, n + 1)
    while (half := totals.type.count // 2) >= 4:
        totals = builder.fadd(*(_shuffle(builder, totals, totals, range(first, first + half)) for first in (0, half)))
    return _emit_store(context, builder, signature, (*args[:3], totals))


@primitive("none", _emit_store_totals)
def store_totals(array: Array, start: int, count: int, row: Array) -> None:
    """Add up the lanes of each of four registers in a tile's `row`. Write the first `count` totals from `start` on."""
    array[start : start + min(count, 4)] = row[: min(count, 4)].sum(axis=1)


def _emit_multiply_add(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{target_lanes()}f32", args[0].type, *args)


@primitive("lanes", _emit_multiply_add)
def multiply_add(a: Array, b: Array, c: Array) -> Array:
    """`a * b + c`."""
    return a * b + c


def _emit_fma(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _call(builder, "llvm.fmuladd.f32", args[0].type, *args)


@primitive("float32", _emit_fma)
def fma(a: np.float32, b: np.float32, c: np.float32) -> np.float32:
    """`a * b + c` for single numbers, in one instruction where there is one."""
    return a * b + c
