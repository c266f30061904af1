"""Turn a method of a part into a function that Python calls in a fraction of a microsecond."""

import contextlib
import ctypes
import functools
import importlib.util
import inspect
import math
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from rl_envs.compiled import cache
from rl_envs.compiled.calling import built_in_function
from rl_envs.compiled.part import Layout, Part
from rl_envs.compiled.users_code import Description, lineage, users_code_in
from rl_envs.garbage import no_garbage_collection

FAILED = -(2**63)
_lock = threading.Lock()
_engines: list[Any] = []  # they own the memory that the code runs from
_compile_through: ContextVar[Callable[[Callable[[], bytes]], bytes]] = ContextVar("run", default=lambda job: job())


@contextlib.contextmanager
def compiling_through(run: Callable[[Callable[[], bytes]], bytes]) -> Iterator[None]:
    """In this block, each compilation is passed as a function to `run`, which can tell the user while it calls that."""
    token = _compile_through.set(run)
    try:
        yield
    finally:
        _compile_through.reset(token)


class CompileError(TypeError):
    """A method uses Python that Numba cannot compile."""


class _Address(int):
    def __reduce_ex__(self, protocol: Any) -> Any:
        raise TypeError("a compiled call cannot be copied, since it would still work on the original's memory")


class Kernel:
    """`Kernel(part, "method").call(*numbers)` runs `part.method(*numbers)` as machine code.

    The method takes `int` and `float` arguments and returns an int or None. With `long_running`, other threads run
    meanwhile. Unless every class in the part is `trusted`, every index is checked.
    Where all the untrusted ones are under a part whose class `is_guard`, only the indices under it are checked.
    `NUMBA_DISABLE_JIT=1` runs the method as Python, and `NUMBA_BOUNDSCHECK=1` checks every index.
    """

    def __init__(self, part: Part, method: str, long_running: bool = False) -> None:
        self.part, self.method, self.long_running = part, method, long_running
        self.call: Callable[..., int]
        if switched_on("NUMBA_DISABLE_JIT"):
            self.call = np.errstate(all="ignore")(getattr(part, method))
        else:
            with _lock:
                layout, checked = part.layout(), switched_on("NUMBA_BOUNDSCHECK")
                function = _function(layout, method, long_running, checked, users_code_in(layout))
            self.call = functools.partial(function, _Address(part.address))
            vars(self.call)["part"] = part  # whoever keeps only `call` keeps the memory that it works on

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self.part, self.method, self.long_running)


def run_compiled(part: Part, method: str, *numbers: float) -> int:
    """`Kernel(part, method).call(*numbers)`, for a short-lived part. It keeps the code of its first such call."""
    calls = vars(part).setdefault("_calls", {})
    if (call := calls.get(method)) is None:
        call = Kernel(part, method).call
        if vars(call).pop("part", None) is not None:  # a cycle would keep the part's arrays until a garbage collection
            calls[method] = call
    return call(*numbers)


def switched_on(variable: str) -> bool:
    return os.environ.get(variable, "0") not in ("", "0")


@functools.cache
def _function(
    layout: Layout, method: str, long_running: bool, checked: bool, users_code: tuple[Any, ...]
) -> Callable[..., int]:
    parameters = list(inspect.signature(getattr(layout.cls, method)).parameters.values())[1:]
    arguments = tuple(getattr(p.annotation, "__name__", p.annotation) for p in parameters)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    code = _object_file(layout, method, arguments, long_running, checked, users_code)
    if sys.platform == "win32":
        _bind_pythons_maths()
    _engines.append(engine)
    function = built_in_function(engine, code, method)
    if checked or users_code:
        return functools.partial(_raise_failure, engine.get_global_value_address("failure"), function)
    return function


def _object_file(
    layout: Layout,
    method: str,
    arguments: tuple[str, ...],
    long_running: bool,
    checked: bool,
    users_code: tuple[Any, ...],
) -> bytes:
    """The machine code, from the cache if it is there. An entry's first byte says whether it needs Numba's helpers."""
    modules = {str(getattr(thing, "__module__", "")) for thing in (*lineage(layout), *users_code)}
    users = Description(layout)
    key = cache.fingerprint(modules, layout, method, long_running, checked, users.text, _toolchain())
    if entry := cache.read(key):
        if entry[0]:
            from rl_envs.compiled.lowering import start_numba

            start_numba()
        return entry[1:]
    if sys.stderr is not None and sys.stderr.isatty():
        print(f"rl-classics: compiling {layout.cls.__name__}.{method} for first use...", file=sys.stderr)

    @no_garbage_collection()
    def compile_() -> bytes:
        from rl_envs.compiled.lowering import machine_code

        made = machine_code(layout, method, arguments, long_running, checked, users_code)
        if made.portable and users.unclear.isdisjoint(made.functions):
            cache.write(key, bytes([made.needs_numba]) + made.code)
        return made.code

    return _compile_through.get()(compile_)


def _bind_pythons_maths() -> None:
    """Have code call the `sin`, `exp` and so on that Python calls, in double and single precision.

    Windows has several C runtimes, which round differently. Numba picks Python's, but a warm start never imports it.
    """
    runtime = ctypes.CDLL("ucrtbase")
    for name in (name + suffix for name in dir(math) if name[0] != "_" for suffix in ("", "f")):
        if address := ctypes.cast(getattr(runtime, name, 0), ctypes.c_void_p).value:
            llvm.add_symbol(name, address)


def _raise_failure(address: int, function: Callable[..., int], *numbers: float) -> int:
    """Call `function`, and raise any exception that it records. Numba keeps its class and arguments as constants."""
    if (result := function(*numbers)) != FAILED:
        return result
    record = ctypes.c_void_p.from_address(address).value or 0
    data, length = ctypes.c_void_p.from_address(record).value or 0, ctypes.c_int32.from_address(record + 8).value
    exception, arguments, _place = pickle.loads(ctypes.string_at(data, length))
    message = " ".join(text for text in arguments or () if isinstance(text, str))
    raise exception(f"{message} (in compiled code; run with NUMBA_DISABLE_JIT=1 for a traceback)")


@functools.cache
def _toolchain() -> tuple[Any, ...]:
    numba = importlib.util.find_spec("numba")
    assert numba is not None and numba.origin is not None
    numba_version = Path(numba.origin).with_name("_version.py").read_bytes()
    return sys.version, numba_version, np.__version__, llvmlite.__version__, processor()


@functools.cache
def processor() -> tuple[str, str, str]:
    """The triple, name and features of what code is made for: this processor, unless Numba's variables name another."""
    name = os.environ.get("NUMBA_CPU_NAME", "")
    features = os.environ.get("NUMBA_CPU_FEATURES", "" if name == "generic" else llvm.get_host_cpu_features().flatten())
    return llvm.get_process_triple(), name or llvm.get_host_cpu_name(), features


def target_machine() -> Any:
    """LLVM's code generator for that processor."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, name, features = processor()
    return llvm.Target.from_triple(triple).create_target_machine(cpu=name, features=features, opt=3, jit=True)
