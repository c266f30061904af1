"""How Numba sees parts and their arrays. Imported only to compile.

Every load and store is tagged with what it touches, so LLVM knows that writing a weight cannot change a field, and
keeps fields in registers through a loop.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, targetconfig, types
from numba.extending import lower_builtin, lower_getattr_generic, lower_setattr_generic, models, register_model
from numba.np import arrayobj, numpy_support

from rl_envs.compiled.part import Layout, Scalar
from rl_envs.compiled.simd import target_lanes

WORD = ir.IntType(64)
STRUCTURE = "structure"  # addresses and lengths, which only Python changes
SCALAR_TYPES = {"int": types.int64, "float": types.float64, "bool": types.boolean, "uint64": types.uint64}


def current_flags() -> Any:
    """Numba's flags for the function being compiled. Only a user's code has `nrt`, which lets it allocate."""
    return targetconfig.ConfigStack().top()


class PartType(types.Type):
    """A pointer to the cells of a part."""

    def __init__(self, layout: Layout) -> None:
        self.cls, self.layout = layout.cls, layout
        others = [name for name, field in self.cls.fields.items() if not isinstance(field, Scalar)]
        self.kinds = dict(zip(others, layout.kinds, strict=True))
        super().__init__(self.cls.__name__)

    @property
    def key(self) -> Layout:
        return self.layout

    def field_type(self, name: str) -> Any:
        field = self.cls.fields[name]
        if isinstance(field, Scalar):
            return SCALAR_TYPES[field.annotation]
        kind = self.kinds[name]
        if kind is None:
            return types.none
        if isinstance(kind, Layout):
            return PartType(kind)
        if kind[0] == "constant":
            return SCALAR_TYPES[kind[1]]
        array = types.Array if current_flags().nrt else BareArray
        if kind[0] == "list":
            return array(PartType(kind[1]), 1, "C")
        return array(numpy_support.from_dtype(np.dtype(kind[1])), kind[2], "C")


class BareArray(types.Array):
    """A contiguous array in which a negative index does not count from the end."""

    def __init__(self, dtype: Any, ndim: int, layout: str) -> None:
        super().__init__(dtype, ndim, layout, name=f"bare({dtype}, {ndim}d)")

    def copy(self, dtype: Any = None, ndim: Any = None, layout: Any = None, readonly: Any = None) -> Any:
        plain = super().copy(dtype, ndim, layout, readonly)
        return BareArray(plain.dtype, plain.ndim, "C") if plain.layout == "C" and plain.mutable else plain


def as_seen_by(users_code: bool, kind: Any) -> Any:
    """`kind`, with NumPy's arrays for a user's code and bare ones for trusted code. Their bytes are the same."""
    if isinstance(kind, types.BaseTuple):
        members = [as_seen_by(users_code, member) for member in kind]
        changed = members != list(kind)
        return types.BaseTuple.from_types(members, getattr(kind, "instance_class", None)) if changed else kind
    if isinstance(kind, types.Optional):
        return types.Optional(as_seen_by(users_code, kind.type))
    if type(kind) in (types.Array, BareArray) and kind.layout == "C" and kind.mutable and kind.ndim:
        return (types.Array if users_code else BareArray)(kind.dtype, kind.ndim, "C")
    return kind


class LanesType(types.Type):
    """A SIMD register's worth of float32."""


@register_model(LanesType)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: LanesType) -> None:
        super().__init__(manager, lanes_type, ir.VectorType(ir.FloatType(), target_lanes()))


register_model(PartType)(models.OpaqueModel)
register_model(BareArray)(models.ArrayModel)

RETURN_TYPES = {**SCALAR_TYPES, "float32": types.float32, "none": types.none, "lanes": LanesType("lanes")}
RETURN_TYPES["tile"] = BareArray(RETURN_TYPES["lanes"], 2, "C")


def tagged(builder: Any, instruction: Any, name: str) -> Any:
    """Promise LLVM that `instruction` touches only memory that is always reached under `name`.

    `STRUCTURE` is also promised to stay as it is, even through a call that LLVM cannot see into.
    """
    add, zero = builder.module.add_metadata, WORD(0)
    kind = add([name, add(["parts"]), zero])
    instruction.set_metadata("tbaa", add([kind, kind, zero, WORD(int(name == STRUCTURE))]))
    return instruction


def _cell(builder: Any, part: Any, offset: int, cell_type: Any) -> Any:
    return builder.bitcast(
        builder.gep(builder.bitcast(part, WORD.as_pointer()), [WORD(offset)]), cell_type.as_pointer()
    )


def array_at(context: Any, builder: Any, array_type: Any, data: Any, shape: list[Any]) -> Any:
    array = context.make_array(array_type)(context, builder)
    strides = [WORD(context.get_abi_sizeof(data.type.pointee))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    arrayobj.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


@lower_getattr_generic(PartType)
def _get_field(context: Any, builder: Any, part_type: PartType, part: Any, name: str) -> Any:
    field, field_type = part_type.cls.fields[name], part_type.field_type(name)

    def load(cell_type: Any, extra: int = 0) -> Any:
        tag = f"{part_type}.{name}" if isinstance(field, Scalar) else STRUCTURE
        return tagged(builder, builder.load(_cell(builder, part, field.offset + extra, cell_type)), tag)

    def address(pointee: Any) -> Any:
        distance = dict(part_type.layout.distances).get(name)
        return load(pointee.as_pointer()) if distance is None else _cell(builder, part, distance, pointee)

    if isinstance(field, Scalar):
        stored = types.int64 if field_type == types.boolean else field_type
        return context.cast(builder, load(context.get_value_type(stored)), stored, field_type)
    if isinstance(field_type, PartType):
        return address(cgutils.int8_t)
    if isinstance(field_type, types.Array):
        data = address(context.get_data_type(field_type.dtype))
        return array_at(context, builder, field_type, data, [load(WORD, 1 + axis) for axis in range(field_type.ndim)])
    if field_type == types.none:
        return context.get_dummy_value()
    return context.get_constant(field_type, part_type.kinds[name][2])


@lower_setattr_generic(PartType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    part_type, given = signature.args
    field, field_type = part_type.cls.fields[name], part_type.field_type(name)
    if not isinstance(field, Scalar):
        raise TypeError(f"compiled code can change the entries of {name}, but cannot assign to {name} itself")
    if isinstance(given, types.Float) and not isinstance(field_type, types.Float):
        raise TypeError(f"{name} is annotated as {field.annotation}, so it cannot hold a float")
    stored = types.int64 if field_type == types.boolean else field_type
    value = context.cast(builder, context.cast(builder, args[1], given, field_type), field_type, stored)
    tagged(builder, builder.store(value, _cell(builder, args[0], field.offset, value.type)), f"{part_type}.{name}")


def check_below(context: Any, builder: Any, index: Any, limit: Any) -> None:
    """Where indices are checked, raise unless 0 ≤ index < limit. Read as unsigned, a negative index is huge."""
    if context.enable_boundscheck:
        with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", index, limit)):
            context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))


def locate(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, list[Any]]:
    """The address that the index `args[1]` picks in the array `args[0]`, and the lengths of the axes left over."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    shape = cgutils.unpack_tuple(builder, array.shape)
    if isinstance(index_type, types.Integer):
        indices = [context.cast(builder, args[1], index_type, types.int64)]
    else:
        indices = [
            context.cast(builder, i, index_type.dtype, types.int64) for i in cgutils.unpack_tuple(builder, args[1])
        ]
    for index, length in zip(indices, shape, strict=False):
        check_below(context, builder, index, length)
    flat = indices[0]
    for axis in range(1, len(shape)):
        flat = builder.mul(flat, shape[axis], flags=["nsw"])
        if axis < len(indices):
            flat = builder.add(flat, indices[axis], flags=["nsw"])
    return builder.gep(array.data, [flat], inbounds=True), shape[len(indices) :]


@lower_builtin(operator.getitem, BareArray, types.Integer)
@lower_builtin(operator.getitem, BareArray, types.UniTuple)
def _get_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address, rest = locate(context, builder, signature, args)
    if rest:
        return array_at(context, builder, signature.return_type, address, rest)
    dtype = signature.args[0].dtype
    return context.data_model_manager[dtype].from_data(builder, tagged(builder, builder.load(address), f"{dtype}[]"))


@lower_builtin(operator.setitem, BareArray, types.Integer, types.Any)
@lower_builtin(operator.setitem, BareArray, types.UniTuple, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, args: Any) -> None:
    address, rest = locate(context, builder, signature, args)
    if rest:
        raise TypeError("assign to one entry at a time")
    dtype = signature.args[0].dtype
    value = context.cast(builder, args[2], signature.args[2], dtype)
    tagged(builder, builder.store(context.data_model_manager[dtype].as_data(builder, value), address), f"{dtype}[]")
