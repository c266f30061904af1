"""A digest of code and data that is the same in every process. It sees changes that a short run would miss."""

import copyreg
import dis
import functools
import hashlib
import os
import sys
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rl_envs.wrappers import only_watches, time_limit

PACKAGES = ("rl_agents", "rl_envs")
DRAWING_AND_COMMANDS = {"cli", "viewer", "rendering", "plots"}
PLAIN = (type(None), bool, int, float, complex, str, bytes, range, type(...))
CLASS_BOOKKEEPING = {"__dict__", "__weakref__", "__doc__", "_abc_impl", "__slotnames__", "__firstlineno__"}


def fingerprint(*things: Any, read_modules: Iterable[str] = ()) -> str:
    """A digest of `things`, which follows functions and classes into their code, closures and globals.

    Installed libraries count only by their version, except for `read_modules`. What cannot be read counts by its type.
    """
    return _Reader(set(read_modules)).digest((source_digest(), np.__version__, things))[:24]


@functools.cache
def source_digest() -> str:
    """A digest of this package's own source, as far as it can affect a result."""
    root, digest = Path(__file__).parents[2], hashlib.sha256()
    for path in sorted(path for package in PACKAGES for path in (root / package).rglob("*.py")):
        if not DRAWING_AND_COMMANDS & set(path.relative_to(root).parts):
            digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()


def is_library(module: str | None) -> bool:
    """Whether the module is installed, as opposed to a script, a notebook or a file that is being worked on."""
    top = (module or "__main__").partition(".")[0]
    file = getattr(sys.modules.get(top), "__file__", None) or ""
    installed = top != "__main__" and ("site-packages" in file or "dist-packages" in file)
    return installed or top in PACKAGES or top in sys.stdlib_module_names


def _outside_names(code: types.CodeType, scope: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The globals, modules and environment variables that `code` names, with their values."""
    for instruction in dis.get_instructions(code):
        operation, name = instruction.opname, instruction.argval
        if isinstance(name, types.CodeType):
            yield from _outside_names(name, scope)
        elif operation in ("LOAD_GLOBAL", "LOAD_NAME") and name in scope:
            yield name, scope[name]
        elif operation == "IMPORT_NAME" and name in sys.modules and not is_library(name):
            yield name, sys.modules[name]
        elif operation == "LOAD_CONST" and isinstance(name, str) and name.isupper() and name in os.environ:
            yield name, os.environ[name]


class _Reader:
    def __init__(self, read_modules: set[str]) -> None:
        self.read_modules = read_modules
        self.known: dict[int, tuple[Any, str]] = {}

    def digest(self, thing: Any) -> str:
        if type(thing) in PLAIN or isinstance(thing, np.generic):
            return repr(thing)
        if id(thing) not in self.known:
            self.known[id(thing)] = thing, "cycle"
            try:
                parts = [*map(self.digest, self.parts(thing))]
            except Exception:  # a lock, an open file and the like
                parts = []
            self.known[id(thing)] = thing, hashlib.sha256(repr([type(thing).__name__, parts]).encode()).hexdigest()
        return self.known[id(thing)][1]

    def parts(self, thing: Any) -> Any:
        if type(thing) in (list, tuple):
            return thing
        if type(thing) in (dict, types.MappingProxyType):
            return thing.items()
        match thing:
            case _ if getattr(type(thing), "only_draws", False):
                return ()
            case set() | frozenset():
                return sorted(map(self.digest, thing))
            case np.ndarray():
                data = thing.tolist() if thing.dtype.hasobject else hashlib.sha256(thing.tobytes()).digest()
                return str(thing.dtype), thing.shape, data
            case Path():
                return str(thing), thing.is_file() and hashlib.sha256(thing.read_bytes()).digest()
            case gym.Wrapper() if only_watches(thing):  # some of these keep the time of day
                return thing.env, time_limit(thing)
            case types.CodeType():
                return thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames
            case types.ModuleType():
                names = [item for item in vars(thing).items() if not item[0].startswith("__")]
                return self.version(thing.__name__) or names
            case type():
                members = sorted(item for item in vars(thing).items() if item[0] not in CLASS_BOOKKEEPING)
                return thing.__name__, self.version(thing.__module__) or (thing.__bases__, members)
            case types.FunctionType():
                return self.function_parts(thing)
            case staticmethod() | classmethod():
                return [thing.__func__]
            case property():
                return thing.fget, thing.fset
            case functools.cached_property():
                return [thing.func]
        reduced = copyreg.dispatch_table[type(thing)](thing) if type(thing) in copyreg.dispatch_table else None
        reduced = reduced or thing.__reduce_ex__(4)
        if isinstance(reduced, str):
            return reduced, getattr(thing, "__wrapped__", None)
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]

    def version(self, module: Any) -> tuple[str, str] | None:
        """What stands for a library's code, or None if the module's code is to be read."""
        if module in self.read_modules or not is_library(module):
            return None
        return module, str(getattr(sys.modules.get(module.partition(".")[0]), "__version__", ""))

    def function_parts(self, function: Any) -> Any:
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        if version := self.version(function.__globals__.get("__name__")):
            return function.__qualname__, version, getattr(function, "__wrapped__", cells)  # not a decorator's cache
        used = dict(_outside_names(function.__code__, function.__globals__))
        return function.__code__, function.__defaults__, function.__kwdefaults__, cells, used
