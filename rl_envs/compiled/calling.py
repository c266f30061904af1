"""Machine code as a built-in function of Python's. A call through ctypes would cost as much as a whole step."""

import ctypes
from typing import Any

import llvmlite.binding as llvm

FASTCALL = 0x80  # the convention in which a built-in function is given an array of its arguments
READERS = {"address": "PyLong_AsVoidPtr", "int": "PyLong_AsLongLong", "float": "PyFloat_AsDouble"}
PYTHONS_FUNCTIONS = (
    *READERS.values(),
    *("PyLong_FromLongLong", "PyErr_Occurred", "PyErr_BadArgument", "PyEval_SaveThread", "PyEval_RestoreThread"),
)
"""All are in Python's stable interface."""


def define_call(entry: Any, arguments: tuple[str, ...], long_running: bool) -> None:
    """Add `call` to the module of the LLVM function `entry`, which takes an address and then those arguments."""
    from llvmlite import ir
    from numba.core import cgutils

    def python(name: str, returns: Any, *values: Any) -> Any:
        kind = ir.FunctionType(returns, [value.type for value in values])
        return builder.call(cgutils.get_or_insert_function(entry.module, kind, name), values)

    pointer = cgutils.voidptr_t
    call = ir.Function(entry.module, ir.FunctionType(pointer, [pointer, pointer.as_pointer(), cgutils.intp_t]), "call")
    builder, (_, objects, count) = ir.IRBuilder(call.append_basic_block()), call.args
    with cgutils.if_unlikely(builder, builder.icmp_signed("!=", count, count.type(len(entry.args)))):
        python("PyErr_BadArgument", cgutils.int32_t)
        builder.ret(pointer(None))
    values = [
        python(READERS[name], argument.type, builder.load(cgutils.gep(builder, objects, i)))
        for i, (name, argument) in enumerate(zip(("address", *arguments), entry.args, strict=True))
    ]
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, python("PyErr_Occurred", pointer))):
        builder.ret(pointer(None))
    thread = python("PyEval_SaveThread", pointer) if long_running else None
    result = builder.call(entry, values)
    if long_running:
        python("PyEval_RestoreThread", ir.VoidType(), thread)
    builder.ret(python("PyLong_FromLongLong", pointer, result))


class _MethodDef(ctypes.Structure):
    _fields_ = ("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p)


def built_in_function(engine: Any, code: bytes, name: str) -> Any:
    """The `call` in an object file. It can be used for as long as `engine`, which it is loaded into, is kept."""
    for symbol in PYTHONS_FUNCTIONS:
        llvm.add_symbol(symbol, ctypes.cast(getattr(ctypes.pythonapi, symbol), ctypes.c_void_p).value)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    engine.definition = _MethodDef(name.encode(), engine.get_function_address("call"), FASTCALL)
    new = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCFunction_NewEx", ctypes.pythonapi))
    return new(ctypes.addressof(engine.definition), None, None)
