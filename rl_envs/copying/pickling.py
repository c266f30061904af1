"""Pickling that keeps all of an env. A copy in this process is a pickle too, in which code is shared."""

import contextlib
import copy
import copyreg
import io
import pickle
import random
import weakref
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.utils import EzPickle

from rl_envs.copying.generators import GENERATORS, class_generators, global_generators
from rl_envs.copying.native import edits_of, rebuild
from rl_envs.wrappers import RENDERERS, sb3_class

STATEFUL = (gym.Env, gym.Space, *GENERATORS)
PYGAME_HANDLES = ("Surface", "Clock", "Font", "Sound", "Channel", "Window", "JoystickType")

loads = pickle.loads


def dumps(value: Any) -> bytes:
    """Pickle an env, or anything that holds envs, for another process. `pickle.loads` reads it there.

    Unlike `pickle` and `cloudpickle`, this keeps the edits made to an `EzPickle` env, leaves out windows and monitor
    files, and keeps a reference to a global generator as a reference.
    """
    file = io.BytesIO()
    EnvPickler(file).dump(value)
    return file.getvalue()


def deep_copy(value: Any) -> Any:
    """What `dumps` would send, but with this process's own classes and modules."""
    file = io.BytesIO()
    pickler = LocalPickler(file)
    pickler.dump(value)
    file.seek(0)
    return LocalUnpickler(file, pickler.kept).load()


def is_pygame(value: object) -> bool:
    """Whether `value` is a pygame object or a list of them, as Gymnasium's envs keep once they have rendered."""
    first = value[0] if isinstance(value, list | tuple) and value else value
    return type(first).__module__.startswith("pygame")


class EnvPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Knows the things in envs that ordinary pickling loses, duplicates or fails on."""

    def __init__(self, file: Any, trying: frozenset[int] = frozenset()) -> None:
        super().__init__(file, protocol=4)  # with protocol 5, arrays would not own their memory
        self.globals = {id(generator): index for index, generator in enumerate(global_generators())}
        self.trying = trying
        """The envs whose attributes are being tried, one at a time, to see which can be pickled."""

    def reducer_override(self, item: Any) -> Any:
        kind = type(item)
        if id(item) in self.globals:
            return _global_generator, (self.globals[id(item)],)
        if id(item) in self.trying or kind is sb3_class("ResultsWriter", "monitor"):
            return _same, (None,)
        if kind in RENDERERS:
            return _same, (item.env,)
        if kind is random.SystemRandom:
            return kind, ()
        if kind is weakref.ref and item() is not None:
            return kind, (item(),)
        if kind.__name__ in PYGAME_HANDLES and is_pygame(item):
            return self.reduce_pygame(item)
        if kind.__name__ == "MujocoRenderer":
            return _by_attributes(item, vars(item) | {"viewer": None, "_viewers": {}})
        if kind is sb3_class("Monitor", "monitor"):
            return _by_attributes(item, vars(item) | {"allow_early_resets": True})
        if issubclass(kind, EzPickle) and kind.__getstate__ is EzPickle.__getstate__:
            return self.reduce_ezpickle(item)
        if issubclass(kind, gym.Env) and (shared := class_generators(item)):
            make, arguments, state = (*item.__reduce_ex__(4), None)[:3]
            if not hasattr(item, "__setstate__") and isinstance(state, dict | None):
                return make, arguments, shared | (state or {})
        return self.reduce_other(item)

    def reduce_other(self, item: Any) -> Any:
        return super().reducer_override(item)

    def reduce_pygame(self, handle: Any) -> Any:
        """A surface may be drawn on to make observations, so its pixels are kept."""
        import pygame

        if isinstance(handle, pygame.Surface):
            with contextlib.suppress(pygame.error):  # its window was closed
                form: Any = "RGBA" if handle.get_flags() & pygame.SRCALPHA else "RGB"
                return _surface, (pygame.image.tobytes(handle, form), handle.get_size(), form)
        return _same, (None,)

    def reduce_ezpickle(self, env: Any) -> Any:
        """`EzPickle` would keep only the constructor's arguments. They are used only for what cannot be pickled."""
        attributes = class_generators(env) | vars(env)

        def can_pickle(value: Any) -> bool:
            try:
                type(self)(io.BytesIO(), self.trying | {id(env)}).dump(value)
            except Exception:
                return False
            return True

        if can_pickle(attributes):
            return _by_attributes(env, attributes)
        return copyreg.__newobj__, (type(env),), edits_of(attributes, can_pickle), None, None, rebuild  # type: ignore[attr-defined]


class LocalPickler(EnvPickler):
    """Pickles for this process. What needs no pickling is put in `kept`, and the pickle holds its index there."""

    def __init__(self, file: Any, trying: frozenset[int] = frozenset()) -> None:
        super().__init__(file, trying)
        self.kept: list[Any] = []
        self.copies: dict[int, Any] = {}

    def keep(self, item: Any) -> Any:
        self.kept.append(item)
        return _kept, (len(self.kept) - 1,)

    def reduce_pygame(self, handle: Any) -> Any:
        return super().reduce_pygame(handle) if type(handle).__name__ == "Surface" else self.keep(handle)

    def reduce_other(self, item: Any) -> Any:
        if item is _kept:
            return NotImplemented
        kind = type(item)
        if kind is FunctionType:
            return self.reduce_function(item)
        if issubclass(kind, type | ModuleType | CodeType | property):
            return self.keep(item)
        if hasattr(kind, "__deepcopy__") and not (issubclass(kind, np.ndarray) and item.dtype == object):
            return self.keep(copy.deepcopy(item, self.copies))
        return NotImplemented

    def reduce_function(self, function: FunctionType) -> Any:
        """A function is copied if it has state: a closure, defaults, or a global that is an env or a generator."""
        named = dict(_globals_with_state(function, set()))
        defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
        if not (named or function.__closure__ or any(not isinstance(d, int | float | str | None) for d in defaults)):
            return self.keep(function)
        # The cells are filled once the function exists, since they may lead back to it.
        cells = function.__closure__ or ()
        empty = tuple(self.copies.setdefault(id(cell), CellType()) for cell in cells)
        scope = dict(function.__globals__) if named else function.__globals__
        duplicate = FunctionType(function.__code__, scope, function.__name__, None, empty)
        duplicate.__qualname__ = function.__qualname__
        contents = {}
        for index, cell in enumerate(cells):
            with contextlib.suppress(ValueError):  # the variable has no value yet
                contents[index] = cell.cell_contents
        state = named, contents, function.__defaults__, function.__kwdefaults__, dict(vars(function))
        return *self.keep(duplicate), state, None, None, _fill_function


class LocalUnpickler(pickle.Unpickler):
    def __init__(self, file: Any, kept: list[Any]) -> None:
        super().__init__(file)
        self.kept = kept

    def find_class(self, module: str, name: str) -> Any:
        return self.kept.__getitem__ if (module, name) == (__name__, "_kept") else super().find_class(module, name)


def _kept(index: int) -> Any:
    """Stands in a local pickle for a look-up in `LocalPickler.kept`."""
    raise pickle.UnpicklingError("this pickle can be read only by LocalUnpickler")


def _globals_with_state(function: FunctionType, seen: set[Any]) -> Iterator[tuple[str, Any]]:
    """The globals through which `function` reaches an env or a generator, as a lambda in a script does."""
    seen.add(function)
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for name in code.co_names:
            value: Any = function.__globals__.get(name)
            owner = value.__self__ if isinstance(value, MethodType) else value
            helper = type(value) is FunctionType and value.__globals__ is function.__globals__ and value not in seen
            if issubclass(type(owner), STATEFUL) or (helper and any(_globals_with_state(value, seen))):
                yield name, value


def _fill_function(function: Any, state: tuple[Any, ...]) -> None:
    named, contents, function.__defaults__, function.__kwdefaults__, attributes = state
    function.__globals__.update(named)
    vars(function).update(attributes, own_globals=named)  # where `reseed` looks
    for index, value in contents.items():
        function.__closure__[index].cell_contents = value


def _by_attributes(item: Any, attributes: dict[str, Any]) -> Any:
    return copyreg.__newobj__, (type(item),), attributes, None, None, _set_attributes  # type: ignore[attr-defined]


def _set_attributes(item: Any, attributes: dict[str, Any]) -> None:
    vars(item).update(attributes)


def _same(value: Any) -> Any:
    return value


def _global_generator(index: int) -> Any:
    return global_generators()[index]


def _surface(pixels: bytes, size: tuple[int, int], form: Any) -> Any:
    import pygame

    return pygame.image.frombytes(pixels, size, form)
