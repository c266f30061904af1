"""Refuse changes to an env that would have no effect, since its table is built once from its settings."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, NoReturn

import numpy as np

MAKE_ANOTHER = "Make a new env with the settings that you want, as in gym.make('rl_envs/Cliff-v0', slip=0.1)"


def is_built_in(thing: Any) -> bool:
    """Whether a class or function is this package's, and not a user's."""
    return str(getattr(thing, "__module__", "")).startswith("rl_envs.")


class FixedAttributes:
    """Once a built-in class's constructor has run, assigning to one of its attributes takes effect or is refused.

    That covers the public attributes that the constructor sets, the class's properties and constants, and the names of
    the constructor's arguments. All are refused unless `_accept` says how one takes effect. A user's subclass is free
    to add attributes of its own.

    Methods that run at every step write to `self.__dict__`, which skips the check.
    """

    _fixed: frozenset[str] = frozenset()
    _also_fixed: tuple[str, ...] = ()  # more names to cover, such as inherited attributes
    _advice = MAKE_ANOTHER

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if is_built_in(cls) and "__init__" in vars(cls):
            cls.__init__ = _fixing_attributes(cls.__init__)  # type: ignore[method-assign]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._fixed:
            value = self._accept(name, value)
        elif "_being_set" in self.__dict__ and not name.startswith("_"):
            self.__dict__["_being_set"].add(name)
        object.__setattr__(self, name, value)

    def _accept(self, name: str, value: Any) -> Any:
        """The checked value to store, if the assignment takes effect. Here, only one that changes nothing does."""
        if name in vars(self) and _equal(value, vars(self)[name]):
            return vars(self)[name]
        raise AttributeError(f"{type(self).__name__}.{name} cannot be changed. {self._advice}")


def _equal(one: Any, other: Any) -> bool:
    if isinstance(one, dict) or isinstance(other, dict):
        return isinstance(one, dict) and isinstance(other, dict) and one == other
    return bool(np.array_equal(np.array(one, object), np.array(other, object)))


def _fixing_attributes(constructor: Callable[..., None]) -> Callable[..., None]:
    @wraps(constructor)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        if "_being_set" in vars(self):  # called through super()
            return constructor(self, *args, **kwargs)
        earlier = self._fixed
        # Python reads an ordinary dict faster than the one that it makes for an object on demand.
        self.__dict__ = dict(list(vars(self).items()), _fixed=frozenset(), _being_set=set())
        try:
            constructor(self, *args, **kwargs)
        finally:
            self._fixed = earlier.union(vars(self).pop("_being_set"), _declared_names(self.__class__), self._also_fixed)

    return __init__


@cache
def _declared_names(cls: Any) -> frozenset[str]:
    """The properties and constants of the built-in classes that `cls` derives from, and perhaps their arguments."""
    names: set[str] = set()
    for base in filter(is_built_in, cls.__mro__):
        names |= {name for name in vars(base) if not callable(getattr(base, name))}
        if is_built_in(cls):  # a user's subclass may keep an argument under its own name
            names |= inspect.signature(base.__init__).parameters.keys()
    return frozenset(name for name in names if not name.startswith("_"))


def _refuse_edit(*_: Any, **__: Any) -> NoReturn:
    raise TypeError("this cannot be edited, as that would have no effect. Make a new env or agent from an edited copy")


class FixedDict(dict[Any, Any]):
    """A dict that cannot be edited. `copy()` gives one that can."""

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse_edit

    def __reduce__(self) -> tuple[Any, ...]:
        return FixedDict, (dict(self),)


class FixedList(list[Any]):
    """A list that cannot be edited. `copy()` gives one that can."""

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse_edit
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse_edit

    def __reduce__(self) -> tuple[Any, ...]:
        return FixedList, (list(self),)


def read_only(value: Any) -> Any:
    """A copy of a dict, list or array, and of those inside it, that refuses edits. Anything else is returned."""
    if isinstance(value, np.ndarray) and value.flags.writeable:
        (value := value.copy()).flags.writeable = False
    elif isinstance(value, dict):
        return FixedDict({key: read_only(item) for key, item in value.items()})
    return FixedList(map(read_only, value)) if isinstance(value, list) else value
