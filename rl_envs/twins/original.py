"""Whether the code that an env or wrapper runs is still what its library wrote.

A function is judged by its code object, which records where it was written and which `functools.wraps` does not copy.
So a patch is found whether it was made before or after this module was imported.
"""

import functools
import operator
import sys
from collections.abc import Mapping
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

LIBRARIES = ("gymnasium", "rl_envs", "stable_baselines3", "rl_zoo3")
NOT_PART_OF_A_STEP = frozenset({"__init__", "render", "close", "restart"})  # `restart` runs only in a seeded reset
MEANT_TO_BE_OVERRIDDEN = frozenset({"observe", "info"})

_code_of = operator.attrgetter("__code__")
SINGLE_DISPATCH = _code_of(functools.singledispatch(len))  # which all such functions share


class Code:
    """The methods of `cls` named in `roots`, and all that they refer to by name, as it was when this was made.

    :param base: the library's class whose methods `cls` should have.
    """

    def __init__(self, cls: type, base: type, roots: tuple[str, ...]) -> None:
        self.cls, self.base, self.roots = cls, base, roots
        self.change: str | None = None
        """The first thing found that is not the library's own, if there is any."""
        self.methods: set[str] = set()
        self.replayed: set[Any] = set()
        """Signatures of the envs that ran this code and replayed like their stand-ins."""
        self._watched: dict[tuple[int, str], tuple[Mapping[str, Any], str]] = {}
        self._functions: list[FunctionType] = []
        for name in roots:
            if getattr(cls, name, None) is not getattr(base, name, None):
                self.change = self.change or f"{cls.__name__} overrides {name} of {base.__name__}"
            self._follow_attribute(name)
        present = [pair for pair in self._watched.values() if pair[1] in pair[0]]
        absent = [pair for pair in self._watched.values() if pair[1] not in pair[0]]
        self._present, self._absent = ([[pair[k] for pair in pairs] for k in (0, 1)] for pairs in (present, absent))
        self._values, self._codes = [namespace[name] for namespace, name in present], [*map(_code_of, self._functions)]

    def is_current(self) -> bool:
        """Whether nothing has been replaced, added or deleted since. This takes a few microseconds."""
        try:
            return (
                all(map(operator.is_, map(operator.getitem, *self._present), self._values))
                and not any(map(operator.contains, *self._absent))
                and [*map(_code_of, self._functions)] == self._codes
            )
        except KeyError:
            return False

    def _watch(self, owner: Any, name: str) -> bool:
        """Note that `owner`'s attribute matters. Returns whether that is news."""
        known = (id(owner), name) in self._watched
        self._watched[id(owner), name] = vars(owner), name
        return not known

    def _follow_attribute(self, name: str) -> None:
        if name not in self.roots and (name in NOT_PART_OF_A_STEP or not hasattr(self.base, name)):
            return
        is_method = callable(usual := getattr(self.base, name, None)) or isinstance(usual, property)
        may_differ = name in MEANT_TO_BE_OVERRIDDEN and name not in self.roots
        if may_differ or not (is_method or _is_users(self.base)):
            return
        self.methods.add(name)
        for owner in self.cls.__mro__:
            if owner.__module__ in ("builtins", "typing") or not self._watch(owner, name) or name not in vars(owner):
                continue
            value = vars(owner)[name]
            if not (callable(value) or hasattr(value, "__get__") or _is_users(owner)):
                continue  # a default, such as `Env._np_random`
            function: Any = value.fget if isinstance(value, property) else getattr(value, "__func__", value)
            if not (_is_librarys(function) and function.__code__.co_qualname == f"{owner.__qualname__}.{name}"):
                verb = "overrides" if _is_users(owner) else "has a patch on"
                self.change = self.change or f"{owner.__name__} {verb} {name}"
            self._follow_function(function, is_method=True)

    def _follow_function(self, function: Any, is_method: bool = False) -> None:
        if type(function) is not FunctionType or function in self._functions:
            return
        self._functions.append(function)
        names, module = names_in(function.__code__), sys.modules.get(function.__globals__.get("__name__", ""))
        modules = [module] if module is not None else []
        modules += [value for name in names if isinstance(value := function.__globals__.get(name), ModuleType)]
        for name in names:
            if is_method:
                self._follow_attribute(name)
            for owner in modules:
                if name in vars(owner) and self._watch(owner, name):
                    self._follow_global(owner, name, owner is module)

    def _follow_global(self, module: ModuleType, name: str, is_home: bool) -> None:
        value = vars(module)[name]
        if not callable(value) or isinstance(value, type | BuiltinFunctionType):
            return
        if getattr(value, "__code__", None) is SINGLE_DISPATCH:
            value = value.__wrapped__
        if isinstance(value, np.ufunc) and value.__name__ == name:
            return
        if is_home or not _is_users(module):
            if type(value) is FunctionType and _package(value.__globals__["__name__"]) in sys.stdlib_module_names:
                is_original = not hasattr(value, "__wrapped__")
            else:
                is_original = _is_librarys(value) or _package(type(value).__module__) == "typing"
                self._follow_function(value)
            if not is_original:
                self.change = self.change or f"{module.__name__} has a patch on {name}"


def names_in(code: CodeType) -> list[str]:
    """The globals and attributes that `code` names, in its comprehensions and inner functions too."""
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in names_in(constant)]
    return [*code.co_names, *inner]


def _package(module: str) -> str:
    return module.partition(".")[0]


def _is_users(owner: type | ModuleType) -> bool:
    return _package(owner.__name__ if isinstance(owner, ModuleType) else owner.__module__) not in LIBRARIES


def _is_librarys(function: Any) -> bool:
    return type(function) is FunctionType and _package(function.__globals__.get("__name__", "")) in LIBRARIES


@functools.lru_cache(maxsize=256)
def _latest(cls: type, base: type, roots: tuple[str, ...]) -> list[Code]:
    return [Code(cls, base, roots)]


def code_of(cls: type, base: type, *more: str) -> Code:
    """The code behind `step`, `reset` and `more` now. It is the same object until any of that code is replaced."""
    return _code_behind(cls, base, ("step", "reset", *more))


def _code_behind(cls: type, base: type, roots: tuple[str, ...]) -> Code:
    latest = _latest(cls, base, roots)
    if not latest[0].is_current():
        latest[0] = Code(cls, base, roots)
    return latest[0]


def change_to(item: Any, code: Code) -> str | None:
    """What `item` runs that is not its library's own code, in words, or None if there is nothing."""
    if code.change is None and not code.methods.isdisjoint(vars(item)):
        for name in sorted(code.methods.intersection(vars(item))):
            own = vars(item)[name]
            if not (type(own) is MethodType and own.__self__ is item and own.__func__ is getattr(code.cls, name)):
                return f"this {code.cls.__name__} has a patch on {name}"
    return code.change


def unmodified(env: Any, cls: type, *more: str) -> bool:
    """Whether `step`, `reset` and the methods in `more` are those that the library wrote for `cls`, with no patch."""
    return change_to(env, code_of(type(env), cls, *more)) is None


def method_unmodified(item: Any, cls: type, name: str) -> bool:
    """The same for that one method alone."""
    return change_to(item, _code_behind(type(item), cls, (name,))) is None
