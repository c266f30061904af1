"""Operations that compiled code needs and Python cannot spell."""

import functools
import sys
import time
from typing import Any

import numpy as np

from rl_envs.compiled.functions import compiled, primitive
from rl_envs.compiled.part import Array


def _emit_checks_indices(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return context.get_constant(signature.return_type, context.enable_boundscheck)


@primitive("bool", _emit_checks_indices)
def checks_indices() -> bool:
    """Whether this code is being run with every index checked."""
    return True


@compiled
def checked_action(action: int, n_actions: int) -> int:
    """`action`. Where indices are checked, one out of range is refused: it could land in another row of a table."""
    if checks_indices() and not 0 <= action < n_actions:
        raise IndexError("the rule used an action outside the action space")
    return action


def _emit_window(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    from numba.core import types

    from rl_envs.compiled.types import WORD, array_at, check_below

    array = context.make_array(signature.args[0])(context, builder, args[0])
    start, length = (context.cast(builder, args[i], signature.args[i], types.int64) for i in (1, 2))
    ends = builder.add(builder.extract_value(array.shape, 0), WORD(1))
    check_below(context, builder, length, ends)
    check_below(context, builder, start, builder.sub(ends, length))
    return array_at(context, builder, signature.args[0], builder.gep(array.data, [start], inbounds=True), [length])


@primitive("view", _emit_window)
def window(array: Array, start: int, length: int) -> Array:
    """A slice of a flat array, without the clamping that would hide its length from the compiler."""
    if not 0 <= start <= start + length <= len(array):
        raise IndexError("index is out of bounds")
    return array[start : start + length]


def _emit_prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    from llvmlite import ir
    from numba.core import cgutils

    from rl_envs.compiled.types import locate

    address = builder.bitcast(locate(context, builder, signature, args)[0], cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
    options = map(cgutils.int32_t, (0, 3, 1))  # for reading, into every level, of data
    builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *options])
    return context.get_dummy_value()


@primitive("none", _emit_prefetch)
def prefetch(array: Array, index: int) -> None:
    """Start to bring an entry, or the start of a row, into the cache, and go on without waiting for it."""


def _emit_pick(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    chosen, other = (context.cast(builder, args[i], signature.args[i], signature.return_type) for i in (1, 2))
    select = builder.select(args[0], chosen, other)
    select.set_metadata("unpredictable", builder.module.add_metadata([]))
    return select


@primitive("int", _emit_pick)
def pick(condition: bool, chosen: int, other: int) -> int:
    """`chosen if condition else other` with no branch, for conditions that the processor cannot guess."""
    return chosen if condition else other


def _emit_largest_bits(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Two vectors, which may overlap, cover the values. Only the width that suits their number survives inlining."""
    from llvmlite import ir
    from numba.core import cgutils

    from rl_envs.compiled.types import WORD, tagged

    array = context.make_array(signature.args[0])(context, builder, args[0])
    length, result = builder.extract_value(array.shape, 0), cgutils.alloca_once_value(builder, WORD(0))

    def larger(a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), a, b)

    for width in 1, 2, 4, 8:
        with builder.if_then(builder.icmp_signed(">=", length, WORD(width))):
            vector, starts = ir.VectorType(array.data.type.pointee, width), (WORD(0), builder.sub(length, WORD(width)))
            places = [builder.bitcast(builder.gep(array.data, [start]), vector.as_pointer()) for start in starts]
            halves = [tagged(builder, builder.load(place, align=1), f"{signature.args[0].dtype}[]") for place in places]
            best, bits = larger(*halves), WORD(0)
            for flip in (1, 2, 4)[: width.bit_length() - 1]:
                order = ir.VectorType(ir.IntType(32), width)([i ^ flip for i in range(width)])
                best = larger(best, builder.shuffle_vector(best, best, order))
            for half, start in zip(halves, starts, strict=True):
                found = builder.bitcast(builder.fcmp_unordered(">=", half, best), ir.IntType(width))
                bits = builder.or_(bits, builder.shl(builder.zext(found, WORD), start))
            builder.store(bits, result)
    return builder.load(result)


@primitive("int", _emit_largest_bits)
def largest_bits(values: Array) -> int:
    """A number whose bit i says whether `values[i]` is the largest, for 1 to 16 floats. A NaN counts as one."""
    return sum(1 << i for i, value in enumerate(values) if not value < values.max())


@primitive("int", lambda context, builder, signature, args: builder.ctpop(args[0]))
def count_bits(number: int) -> int:
    return int(number).bit_count()


def _emit_multiply_high(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    from llvmlite import ir

    wide = ir.IntType(128)
    product = builder.mul(builder.zext(args[0], wide), builder.zext(args[1], wide))
    return builder.trunc(builder.lshr(product, wide(64)), args[0].type)


@primitive("uint64", _emit_multiply_high)
def multiply_high(a: np.uint64, b: np.uint64) -> np.uint64:
    """The upper half of a 128-bit product."""
    return np.uint64(int(a) * int(b) >> 64)


def _emit_seconds_now(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    from llvmlite import ir
    from numba.core import cgutils

    def call(name: str, *values: Any) -> Any:
        kind = ir.FunctionType(cgutils.int32_t, [value.type for value in values])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    def seconds(ticks: Any, per_second: float) -> Any:
        return builder.fdiv(builder.uitofp(ticks, ir.DoubleType()), ir.DoubleType()(per_second))

    if sys.platform == "win32":
        return seconds(call("clock"), 1e3)
    place = cgutils.alloca_once(builder, ir.ArrayType(ir.IntType(64), 2))
    call("clock_gettime", cgutils.int32_t(time.CLOCK_MONOTONIC), place)
    return builder.fadd(*map(seconds, cgutils.unpack_tuple(builder, builder.load(place)), (1.0, 1e9)))


@primitive("float", _emit_seconds_now)
def seconds_now() -> float:
    """The time since some fixed moment. Unlike processor time, it is read without a system call."""
    return time.monotonic()


@functools.cache
def _ziggurat_tables() -> Array:
    from numba.np.random import _constants as numpys

    return np.concatenate([numpys.ki_double, numpys.wi_double, numpys.fi_double], dtype=np.float64)


def _emit_ziggurat(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    from llvmlite import ir

    numbers = _ziggurat_tables().tolist()
    tables = context.insert_unique_const(builder.module, "ziggurat", ir.ArrayType(ir.DoubleType(), 768)(numbers))
    index = builder.add(builder.mul(args[0], args[0].type(256)), args[1])
    return builder.load(builder.gep(tables, [index.type(0), index]))


@primitive("float", _emit_ziggurat)
def ziggurat(table: int, layer: int | np.int64) -> float:
    """An entry of the tables behind NumPy's normal draws. Numba has them, and is imported only to compile."""
    return float(_ziggurat_tables()[256 * table + layer])


def _emit_power(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    from llvmlite import ir
    from numba.core import cgutils

    numbers = [context.cast(builder, args[i], signature.args[i], signature.return_type) for i in (0, 1)]
    kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 2)
    call = builder.call(cgutils.get_or_insert_function(builder.module, kind, "pow"), numbers)
    set.update(call.attributes, ("nobuiltin", "readnone", "nounwind"))  # llvmlite does not know the first
    return call


@primitive("float", _emit_power)
def power(base: float, exponent: float) -> float:
    """`base ** exponent` as Python rounds it. The compiler would turn a square into a product, which may differ."""
    return float(base**exponent)


@compiled
def python_power(base: Any, exponent: Any) -> Any:
    """`base ** exponent` for anything, with `power` for floats."""
    if isinstance(base, int) and isinstance(exponent, int):
        if exponent < 0:  # Python would give a float
            raise ValueError("a negative power needs a float as its base, as in 2.0 ** -k")
    elif isinstance(base, (int, float)) and isinstance(exponent, (int, float)):
        return power(base, exponent)
    return base**exponent


def _copy_flat(out: Array, values: Any) -> bool:
    numbers = np.asarray(values).ravel()
    if len(numbers) == len(out):
        for i in range(len(out)):
            out[i] = numbers[i]
    return len(numbers) == len(out)


def _emit_copy_numbers(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    from numba.core import cgutils, types

    out_type, given = signature.args
    if not (isinstance(given, types.BaseTuple) and all(isinstance(t, types.Number | types.Boolean) for t in given)):
        return context.compile_internal(builder, _copy_flat, signature, args)
    out = context.make_array(out_type)(context, builder, args[0])
    fits = builder.icmp_signed("==", out.nitems, out.nitems.type(len(given)))
    with builder.if_then(fits, likely=True):
        for i, number in enumerate(cgutils.unpack_tuple(builder, args[1])):
            builder.store(context.cast(builder, number, given[i], out_type.dtype), cgutils.gep(builder, out.data, i))
    return fits


@primitive("bool", _emit_copy_numbers)
def copy_numbers(out: Array, values: Any) -> bool:
    """Fill a flat array from an array, a list or a tuple of mixed numbers, if it has as many. Return whether it had."""
    return _copy_flat(out, values)
