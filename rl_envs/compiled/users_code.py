"""Finding a user's code in a part, with all that the compiler would build into it."""

import dis
import enum
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from rl_envs.compiled.functions import TREATMENTS
from rl_envs.compiled.part import Layout, Part

KNOWN_PACKAGES = {"numpy", "rl_envs", "rl_agents", *sys.stdlib_module_names} - {"__main__"}
PLAIN = type(None), bool, int, float, complex, str, bytes, slice, type(...)
_trusted_members: dict[type, list[Any]] = {}  # as they were when each class was last found to be trusted


@functools.cache
def lineage(layout: Layout) -> tuple[type, ...]:
    """The class of every part in `layout`, and their bases."""
    return tuple({base: None for cls in _classes_in(layout) for base in cls.__mro__[:-1]})


def _classes_in(kind: Any) -> Iterator[type]:
    """The class of every part in a layout, in order."""
    if isinstance(kind, Layout):
        yield kind.cls
    if isinstance(kind, tuple):
        for item in kind:
            yield from _classes_in(item)


def users_code_in(layout: Layout) -> tuple[Any, ...]:
    """Untrusted classes and methods as they are now, with the outside values that they read, which are compiled in."""
    classes = _users_classes(layout)
    facts: list[Any] = list(classes)
    for function, values in _functions(classes):
        facts += [function, *map(_comparable, values)]
    return tuple(facts)


class Description:
    """The user's code in a layout as `text`, which two processes share only if they would compile it alike.

    That holds unless the compiler reaches one of the `unclear` functions. These read something that cannot be put into
    text, such as a function that Numba compiled earlier, with the globals of that time.
    """

    def __init__(self, layout: Layout) -> None:
        classes = _users_classes(layout)
        functions = dict(_functions(classes))
        # They go by number, since two may share a name, as those from one factory do.
        self.numbers = {id(thing): number for number, thing in enumerate([*lineage(layout), *functions])}
        self.unclear: set[Any] = set()
        facts: list[Any] = [lineage(layout), [self.describe(cls.__mro__) for cls in _classes_in(layout)]]
        for cls in classes:
            fields = [(field.name, vars(field).get("annotation")) for field in getattr(cls, "fields", {}).values()]
            facts += [fields, getattr(cls, "is_guard", False), self.describe(tuple(_methods(cls).items()))]
        for function, values in functions.items():
            try:
                facts.append(self.describe(values))
            except LookupError:
                self.unclear.add(function)
                facts.append(None)
        self.text = repr(facts)

    def describe(self, value: Any) -> Any:
        if id(value) in self.numbers:
            return [self.numbers[id(value)]]
        if type(value) in PLAIN or isinstance(value, np.dtype):
            return value
        if isinstance(value, enum.Enum):
            return self.describe(type(value)), value.name
        if isinstance(value, tuple):
            return self.describe(type(value)), *map(self.describe, value)
        if isinstance(value, frozenset):
            return "set", sorted(repr(self.describe(member)) for member in value)
        if isinstance(value, np.ndarray | np.generic):
            return type(value), value.dtype, value.shape, value.strides, hashlib.sha256(value.tobytes()).digest()
        if isinstance(value, CodeType):
            signature = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags
            names = value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars
            return value.co_code, value.co_exceptiontable, signature, names, self.describe(value.co_consts)
        if isinstance(value, enum.EnumType):
            members: Any = value.__members__
            return value.__mro__, [(name, self.describe(member.value)) for name, member in members.items()]
        if isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields"):
            return value, value._fields, self.describe(value.__new__.__defaults__)
        if inspect.ismodule(value):
            return "module", value.__name__
        module = getattr(value, "__module__", None) or type(value).__module__
        if callable(value) and hasattr(value, "__name__") and module.partition(".")[0] in KNOWN_PACKAGES:
            return module, value.__name__
        raise LookupError


def is_users_function(value: Any) -> bool:
    """Whether `value` is a plain function that Numba does not know already."""
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    return type(value) is FunctionType and package not in KNOWN_PACKAGES and package != "numba"


def _users_classes(layout: Layout) -> list[type]:
    return [cls for cls in _unvouched(layout) if not _is_trusted(cls)]


@functools.cache
def _unvouched(layout: Layout) -> list[type]:
    """The lineage, less `Part` itself and the plain classes that a trusted one derives from."""
    parts = [cls for cls in lineage(layout) if issubclass(cls, Part)]
    vouched = {base for cls in parts if cls.trusted for base in cls.__mro__ if not issubclass(base, Part)}
    return [cls for cls in lineage(layout) if cls not in vouched and cls is not Part]


def _is_trusted(cls: type) -> bool:
    """Whether `cls` was declared trusted, and no method of it has been replaced since."""
    members = [*vars(cls).values()]
    if _trusted_members.get(cls) != members:
        methods = (value for value in members if type(value) is FunctionType)
        if not (issubclass(cls, Part) and cls.trusted and all(method in TREATMENTS for method in methods)):
            return False
        _trusted_members[cls] = members
    return True


def _methods(cls: type) -> dict[str, Any]:
    found = {name: getattr(value, "__func__", value) for name, value in vars(cls).items()}
    return {name: value for name, value in found.items() if inspect.isfunction(value)}


def _functions(classes: list[type]) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """The methods of `classes` and the user's functions that they reach, each with what it is made of."""
    functions = [method for cls in classes for method in _methods(cls).values()]
    for function in functions:
        outside = _outside_values(function)
        functions += [value for value in outside if is_users_function(value) and value not in functions]
        yield function, (function.__code__, function.__defaults__, *(function.__kwdefaults__ or {}).items(), *outside)


def _outside_values(function: Any) -> list[Any]:
    """What `function` reads from its closure and its globals, and from the modules among those."""
    globals_read, names = _names_in(function.__code__)
    values = [
        *map(function.__globals__.get, globals_read),
        *(cell.cell_contents for cell in function.__closure__ or ()),
    ]
    modules = list(dict.fromkeys(filter(inspect.ismodule, values)))
    for module in modules:
        found = [vars(module).get(name) for name in names]
        modules += [value for value in found if inspect.ismodule(value) and value not in modules]
        values += found
    return values


@functools.lru_cache(1024)
def _names_in(code: CodeType) -> tuple[list[str], list[str]]:
    """The globals that `code` loads, and all the names that it uses."""
    codes = [code]
    for each in codes:
        codes += filter(inspect.iscode, each.co_consts)
    loaded = [step.argval for each in codes for step in dis.get_instructions(each) if step.opname == "LOAD_GLOBAL"]
    return loaded, [name for each in codes for name in each.co_names]


def _comparable(value: Any) -> Any:
    if callable(value) or inspect.ismodule(value) or inspect.iscode(value):
        return value
    if isinstance(value, tuple):
        return type(value), *map(_comparable, value)
    return (value.dtype, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else repr(value)
