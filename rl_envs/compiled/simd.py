"""SIMD registers of float32, for the inner loop of a matrix product. As Python, they are short arrays."""

from typing import Any

import llvmlite.binding as llvm
import numpy as np

from rl_envs.compiled.functions import primitive
from rl_envs.compiled.part import Array

_FEATURES = llvm.get_host_cpu_features()
LANES = 16 if _FEATURES.get("avx512f") else 8 if _FEATURES.get("avx2") else 4


def _shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    from llvmlite import ir

    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(picks))(list(picks)))


def _spread(builder: Any, scalar: Any, length: int) -> Any:
    from llvmlite import ir

    first = builder.insert_element(ir.VectorType(scalar.type, length)(ir.Undefined), scalar, ir.IntType(32)(0))
    return _shuffle(builder, first, first, [0] * length)


def _call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    from llvmlite import ir
    from numba.core import cgutils

    function_type = ir.FunctionType(returns, [argument.type for argument in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def _place(context: Any, builder: Any, signature: Any, args: Any, length: int) -> tuple[Any, Any, Any]:
    """The address, alignment and mask of a load or store."""
    from llvmlite import ir

    from rl_envs.compiled.types import locate

    index, count = ir.IntType(32), _spread(builder, builder.trunc(args[2], ir.IntType(32)), length)
    mask = builder.icmp_signed("<", ir.VectorType(index, length)(list(range(length))), count)
    return locate(context, builder, signature, args)[0], index(4), mask


def _emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    lanes = context.get_value_type(signature.return_type)
    place = _place(context, builder, signature, args, LANES)
    return _call(builder, f"llvm.masked.load.v{LANES}f32.p0", lanes, *place, lanes(None))


@primitive("lanes", _emit_load)
def load(array: Array, start: int, count: int) -> Array:
    """Up to `LANES` entries from `start` on. Lanes from `count` on are zero, and their memory is not touched."""
    lanes = np.zeros(LANES, np.float32)
    lanes[:count] = array[start : start + min(count, LANES)]
    return lanes


def _emit_store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    from llvmlite import ir

    place = _place(context, builder, signature, args, length := args[3].type.count)
    _call(builder, f"llvm.masked.store.v{length}f32.p0", ir.VoidType(), args[3], *place)
    return context.get_dummy_value()


@primitive("none", _emit_store)
def store(array: Array, start: int, count: int, lanes: Array) -> None:
    """Write the first `count` lanes from `start` on."""
    array[start : start + min(count, LANES)] = lanes[:count]


def _emit_store_totals(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    def fold(first: Any, second: Any, *picks: int) -> Any:
        """Within each group of four lanes, which is where shuffles are cheap, add those picked to the rest."""
        halves = ([group + pick + shift for group in range(0, LANES, 4) for pick in picks] for shift in (0, 2))
        return builder.fadd(*(_shuffle(builder, first, second, half) for half in halves))

    a, b, c, d = (builder.extract_value(args[3], k) for k in range(4))
    totals = fold(fold(a, b, 0, LANES, 1, LANES + 1), fold(c, d, 0, LANES, 1, LANES + 1), 0, 1, LANES, LANES + 1)
    while (half := totals.type.count // 2) >= 4:
        totals = builder.fadd(*(_shuffle(builder, totals, totals, range(first, first + half)) for first in (0, half)))
    return _emit_store(context, builder, signature, (*args[:3], totals))


@primitive("none", _emit_store_totals)
def store_totals(array: Array, start: int, count: int, four: tuple[Array, ...]) -> None:
    """Add up the lanes of each of four registers, and write the first `count` totals from `start` on."""
    array[start : start + min(count, 4)] = np.sum(four[:count], axis=1)


def _emit_multiply_add(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    factor = args[0] if args[0].type == args[1].type else _spread(builder, args[0], LANES)
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", args[1].type, factor, args[1], args[2])


@primitive("lanes", _emit_multiply_add)
def multiply_add(factor: np.float32 | Array, lanes: Array, total: Array) -> Array:
    """`factor * lanes + total`."""
    return factor * lanes + total


def _emit_fma(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _call(builder, "llvm.fmuladd.f32", args[0].type, *args)


@primitive("float32", _emit_fma)
def fma(a: np.float32, b: np.float32, c: np.float32) -> np.float32:
    """`a * b + c` for single numbers, in one instruction where there is one."""
    return a * b + c
