"""Turning an env's values into a form that can be compared, kept, and turned back into values."""

import enum
from collections.abc import Iterator
from functools import cache
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NoReturn

import numpy as np

from rl_envs.compiled import Part
from rl_envs.mdp import FiniteMDP
from rl_envs.tabulation.continuous import Continuous
from rl_envs.tabulation.counter import Counter, Time
from rl_envs.tabulation.hand import ITEMS, Answers, Hand
from rl_envs.tabulation.patches import MISSING
from rl_envs.tabulation.signals import Refusal, Restart, is_library
from rl_envs.tabulation.unknown import CAN_BE_LEFT_OUT, Builtin, Holds, Source, StandIn, Unknown, held_by, parts_of

NUMPY_ATOMS = {np.dtype(code).type for code in "?bhilqBHILQefdU"}
ATOMS = frozenset({int, float, bool, str, bytes, range, type(None), type(MISSING), type(...), *NUMPY_ATOMS})
UNCHANGING = (type, ModuleType, CodeType, BuiltinFunctionType, enum.Enum, np.dtype, np.ufunc, Builtin, FiniteMDP)
"""Kinds of value that never change."""
FUNCTIONS = (FunctionType, type(np.random.default_rng))  # the second is Cython's
LEFT_OUT, COUNTER, HAND, KEPT = "left out", "step counter", "hand", "kept"
MIDWAY = -1
HEAP_TYPE = 1 << 9  # the flag of a class that was defined in Python


class Attribute(Source):
    """A variable of the env, and the least that the state can hold of it, as far as the search has seen.

    At first it is left out. If that fails, a whole number is tried as a step counter, and a list as a hand. If that
    fails too, it is kept.
    """

    def __init__(self, name: str, role: str = LEFT_OUT) -> None:
        self.name, self.role = name, role
        self.kind: type | None = None
        self.start: int | None = None
        self.stride: int | None = None
        self.stepped: object = self
        """The latest value that was found to be this counter, one step on."""
        self.questions: list[tuple[str, Any]] = []
        self.parts: dict[str, Attribute] = {}
        self.sources = frozenset([self])

    def __str__(self) -> str:
        return self.name if self is RESULT else f"`{self.name}`"

    def keep(self) -> None:
        """Hold more of this attribute from now on."""
        guess = {int: COUNTER, list: HAND}.get(self.kind, KEPT)  # type: ignore[arg-type]
        self.role, self.stepped = guess if self.role is LEFT_OUT else KEPT, self

    def need(self) -> NoReturn:
        self.keep()
        raise Restart

    def part(self, name: str) -> "Attribute":
        return self.parts.setdefault(name, Attribute(f"{self.name}.{name}"))

    def family(self) -> Iterator["Attribute"]:
        """This attribute and all its parts."""
        yield self
        for part in self.parts.values():
            yield from part.family()


class Tag:
    """Begins a frozen value. `build` makes the value from the rest."""

    def __init__(self, build: Any) -> None:
        self.build = build


class Same:
    """An object that is never copied. Either it does not change, or its attributes are saved one by one."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Freezer:
    """Freezes the values of one snapshot, keeping track of those that are the same object.

    :param shared: the objects that are not copied, by id.
    :param steps: how many steps the counters must have advanced by: 0 after a reset, 1 after a step, or None for any.
        `MIDWAY` through a step, stand-ins are frozen as they are; such a snapshot is only for comparing.
    :param literal: keep every value, whatever its attribute's role.
    """

    __slots__ = ("shared", "steps", "literal", "seen", "left_out", "repeats")

    def __init__(self, shared: dict[int, Same], steps: int | None = None, literal: bool = False) -> None:
        self.shared, self.steps, self.literal = shared, steps, literal
        self.seen: dict[int, tuple[int, Any]] = {}
        self.left_out: list[tuple[Any, Attribute]] = []
        self.repeats = False
        """Whether one object was met twice."""

    def forget(self) -> None:
        """Get ready for another snapshot."""
        self.seen, self.left_out = {}, []

    def attribute(self, value: Any, attribute: Attribute) -> Any:
        """Freeze as much of `value` as its attribute's role asks for."""
        role, kind = attribute.role, type(value)
        if role is LEFT_OUT and kind is attribute.kind and kind in ATOMS and not self.literal:
            return attribute
        if role is KEPT or self.literal or kind is bool or not issubclass(kind, CAN_BE_LEFT_OUT):
            return self.freeze(value, attribute)
        if role is COUNTER:
            return self._counter(value, attribute)
        if role is HAND:
            return self._hand(value, attribute)
        if issubclass(kind, enum.Enum):
            return self.freeze(value, attribute)
        if kind is not Unknown:
            attribute.kind = int if issubclass(kind, int | np.integer | Counter) else kind
        if kind not in ATOMS:
            self.left_out.append((value, attribute))
        return attribute

    def finish(self) -> None:
        """What is left out must not be the same object as anything that is kept, or edits to it would be lost."""
        for value, attribute in self.left_out:
            for part in parts_of(value):
                if type(part) is Hand:
                    part.need()
                elif id(part) in self.seen or id(part) in self.shared:
                    if part is value or (type(value) is np.ndarray and part is value.base):
                        attribute.need()
                    attribute.learn(Holds.SHARED)
            attribute.learn(held_by(value))

    def _counter(self, value: Any, attribute: Attribute) -> Attribute:
        if self.steps == 0:
            if not issubclass(type(value), int | np.integer) or attribute.start not in (None, value):
                attribute.need()
            attribute.start = int(value)
        elif self.steps == 1:
            if type(value) is not Counter or attribute.start is None or value.stride != (attribute.stride or 1):
                attribute.need()
            stride = value.start - attribute.start
            if stride == 0 or attribute.stride not in (None, stride):
                attribute.need()
            if attribute.stride is None:
                attribute.stride = stride
                raise Restart
            attribute.stepped = value
        return attribute

    def _hand(self, value: Any, attribute: Attribute) -> Answers:
        cards = value.cards if type(value) is Hand and value.attribute is attribute else value
        is_hand = type(cards) is list and ITEMS.issuperset(map(type, cards))
        if not is_hand or any(cards is other for other, _ in self.left_out):
            attribute.need()
        self.left_out.append((cards, attribute))
        return Answers.of(cards, attribute)

    def freeze(self, value: Any, attribute: Attribute) -> Any:
        """`value` in a hashable form. `attribute` is where it was found."""
        kind: Any = type(value)
        if kind in ATOMS or (kind is tuple and ATOMS.issuperset(map(type, value))):
            return value
        if (same := self.shared.get(id(value))) is not None:
            return same
        if kind is tuple:
            return TUPLE, *[self.freeze(item, attribute) for item in value]
        if id(value) in self.seen:
            self.repeats = True
            return AGAIN, self.seen[id(value)][0]
        if issubclass(kind, StandIn):
            return self._stand_in(value, attribute)
        if issubclass(kind, UNCHANGING) or (issubclass(kind, FUNCTIONS) and not getattr(value, "__closure__", None)):
            return self.shared.setdefault(id(value), Same(value))
        if kind is MethodType:
            return METHOD, self.freeze(value.__func__, attribute), self.freeze(value.__self__, attribute)
        self.seen[id(value)] = len(self.seen), value
        if kind is list:
            return LIST, *self._all(value, attribute)
        if kind is np.ndarray:
            return self._array(value, attribute)
        if kind is dict:
            return DICT, *self._items(value, attribute)
        if _is_ordinary(kind):
            return INSTANCE, kind, *self._items(vars(value), attribute)
        if kind is set and all(map(is_plain, value)):
            return SET, frozenset(value)
        return self._object(value, attribute)

    def observation(self, value: Any) -> Any:
        """Like `freeze`, for a value whose parts may be copied freely."""
        kind = type(value)
        if kind is np.ndarray:
            array = np.array(self.observation(value.tolist())[1:]) if value.dtype.hasobject else value
            return ARRAY, array.shape, array.dtype, array.tobytes()
        if is_plain(value):
            return value
        if issubclass(kind, tuple | list):
            return LIST if kind is list else TUPLE, *map(self.observation, value)
        if issubclass(kind, dict):
            return DICT, *[self.observation(part) for pair in value.items() for part in pair]
        return int(value) if issubclass(kind, int) else self.freeze(value, RESULT)

    def _all(self, values: Any, attribute: Attribute) -> Any:
        return values if ATOMS.issuperset(map(type, values)) else [self.freeze(each, attribute) for each in values]

    def _items(self, items: dict[Any, Any], attribute: Attribute) -> list[Any]:
        frozen: list[Any] = []
        for key, value in items.items():
            if type(key) is not str:
                frozen += self.freeze(key, attribute), self.freeze(value, attribute)
            elif (part := attribute.parts.get(key) or attribute.part(key)).role is KEPT and type(value) in ATOMS:
                frozen += key, value
            else:
                frozen += key, self.attribute(value, part)
        return frozen

    def _array(self, array: Any, attribute: Attribute) -> Any:
        base = array.base
        if array.dtype.hasobject:
            return OBJECTS, array.shape, *self._all(array.ravel().tolist(), attribute)
        if type(base) is np.ndarray and base.flags.c_contiguous:
            offset = array.ctypes.data - base.ctypes.data
            return VIEW, array.shape, array.dtype, self.freeze(base, attribute), offset, array.strides
        return ARRAY, array.shape, array.dtype, array.tobytes()

    def _object(self, value: Any, attribute: Attribute) -> Any:
        """Anything else is taken apart as `pickle` would."""
        try:
            make, arguments, state, items, pairs = (*value.__reduce_ex__(4), None, None, None)[:5]
        except Exception:
            raise Refusal(f"{attribute} holds a {type(value).__name__}, which cannot be restored") from None
        literal, self.literal = self.literal, True
        parts = make, arguments, state, items and list(items), pairs and list(pairs)
        frozen = OBJECT, *[self.freeze(part, attribute) for part in parts]
        self.literal = literal
        return frozen

    def _stand_in(self, value: Any, attribute: Attribute) -> Any:
        kind, is_situation = type(value), self.steps == MIDWAY
        if kind is Continuous:
            raise Refusal(f"a continuous draw reaches {attribute}, so there are endlessly many states")
        if kind is Counter:
            return (COUNTER, value.start, value.stride) if is_situation else value.value()
        if is_situation and kind is Unknown:
            return LEFT_OUT, value.sources
        if is_situation and kind is Hand and ITEMS.issuperset(map(type, value.cards)):
            self.seen[id(value)] = len(self.seen), value
            return HAND, Answers.of(value.cards, value.attribute)
        return value.need()


class Thawer:
    """Undoes a `Freezer`, making new objects for the env to change."""

    __slots__ = ("time", "made")

    def __init__(self, time: Time) -> None:
        self.time = time
        self.made: list[Any] = []

    def thaw(self, frozen: Any) -> Any:
        kind = type(frozen)
        if kind is tuple:
            return frozen[0].build(self, *frozen[1:]) if frozen and type(frozen[0]) is Tag else frozen
        if kind is Attribute:
            if frozen.role is COUNTER and frozen.start is not None:
                return self.time.counter(frozen.start, frozen.stride or 1)
            return Unknown(frozen.sources, whole=True)
        if kind is Answers:
            return Hand(list(frozen.items), frozen.attribute)
        return frozen.value if kind is Same else frozen

    def _new(self, value: Any) -> Any:
        self.made.append(value)
        return value

    def _list(self, *items: Any) -> list[Any]:
        made = self._new([])
        made += items if ATOMS.issuperset(map(type, items)) else map(self.thaw, items)
        return made  # type: ignore[no-any-return]

    def _dict(self, *items: Any) -> Any:
        made, thawed = self._new({}), map(self.thaw, items)
        made.update(zip(thawed, thawed, strict=True))
        return made

    def _instance(self, kind: type, *items: Any) -> Any:
        made = self._new(object.__new__(kind))
        vars(made).update(zip(items[::2], map(self.thaw, items[1::2]), strict=True))
        return made

    def _objects(self, shape: Any, *items: Any) -> Any:
        made = self._new(np.empty(shape, object))
        for index, item in enumerate(items):
            made.flat[index] = self.thaw(item)
        return made

    def _view(self, shape: Any, dtype: Any, base: Any, offset: int, strides: Any) -> Any:
        index = len(self.made)
        self.made.append(None)
        self.made[index] = np.ndarray(shape, dtype, self.thaw(base), offset, strides)
        return self.made[index]

    def _object(self, make: Any, arguments: Any, *rest: Any) -> Any:
        index = len(self.made)
        self.made.append(None)
        made = self.made[index] = self.thaw(make)(*self.thaw(arguments))
        state, items, pairs = map(self.thaw, rest)
        if state is not None and hasattr(made, "__setstate__"):
            made.__setstate__(state)
        elif state is not None:
            for part in state if type(state) is tuple else [state]:  # a pair if the object has slots
                for name, value in (part or {}).items():
                    object.__setattr__(made, name, value)
        for item in items or ():
            made.append(item)
        for key, value in pairs or ():
            made[key] = value
        return made


LIST, DICT, OBJECTS, VIEW, OBJECT = map(
    Tag, (Thawer._list, Thawer._dict, Thawer._objects, Thawer._view, Thawer._object)
)
INSTANCE = Tag(Thawer._instance)
TUPLE = Tag(lambda thawer, *items: tuple(map(thawer.thaw, items)))
SET = Tag(lambda thawer, items: thawer._new(set(items)))
ARRAY = Tag(lambda thawer, shape, dtype, data: thawer._new(np.frombuffer(data, dtype).reshape(shape).copy()))
METHOD = Tag(lambda thawer, function, owner: MethodType(thawer.thaw(function), thawer.thaw(owner)))
AGAIN = Tag(lambda thawer, index: thawer.made[index])
RESULT = Attribute("the observation", KEPT)


def is_transparent(kind: type) -> bool:
    """Whether an instance's attributes can be saved and set one by one."""
    return not is_library(getattr(kind, "__module__", None)) and not issubclass(kind, Part)


@cache
def _is_ordinary(kind: type) -> bool:
    """Whether all that an instance holds is in its `__dict__`."""
    in_python = all(base.__flags__ & HEAP_TYPE and not vars(base).get("__slots__") for base in kind.__mro__[:-1])
    return in_python and is_transparent(kind) and kind.__new__ is object.__new__


def is_plain(value: Any) -> bool:
    """Whether `value` is its own frozen form."""
    return type(value) in ATOMS or (type(value) is tuple and ATOMS.issuperset(map(type, value)))


def named_values(name: str, frozen: Any) -> Iterator[tuple[str, Any]]:
    """The kept values in a frozen attribute, with those of an object or a dict each under its own name."""
    tag = frozen[0] if type(frozen) is tuple and frozen else None
    if tag is INSTANCE and frozen[2:]:
        yield from named_values(name, (DICT, *frozen[2:]))
    elif tag is OBJECT and type(frozen[3]) is tuple and frozen[3][:1] == (DICT,) and frozen[4:] == (None, None):
        yield from named_values(name, frozen[3])
    elif tag is DICT and frozen[1:] and all(type(key) is str for key in frozen[1::2]):
        for key, part in zip(frozen[1::2], frozen[2::2], strict=True):
            yield from named_values(f"{name}.{key}", part)
    elif type(frozen) is not Attribute:
        yield name, readable(frozen)


def readable(frozen: Any) -> Any:
    """A frozen value as plain numbers, text and tuples."""
    kind = type(frozen)
    if kind is Answers:
        return tuple(map(readable, frozen.items))
    if kind is Same:
        return _readable_object(frozen.value)
    if kind is not tuple:
        return ... if kind is Attribute else frozen.item() if kind in NUMPY_ATOMS else frozen
    tagged: Any = frozen if frozen and type(frozen[0]) is Tag else (TUPLE, *frozen)
    tag, *rest = tagged
    if tag is ARRAY:
        return _readable_object(np.frombuffer(rest[2], rest[1]).reshape(rest[0]))
    if tag is INSTANCE:
        return rest[0].__name__, *readable((DICT, *rest[1:]))
    if tag is DICT:
        pairs = zip(map(readable, rest[::2]), map(readable, rest[1::2]), strict=True)
        return tuple(pair for pair in pairs if pair[1] is not ...)
    if tag is OBJECT:
        return next((readable(part) for part in (rest[3], rest[4], rest[2]) if part is not None), readable(rest[1]))
    return rest[0] if tag is SET else readable(rest[2]) if tag is VIEW else tuple(map(readable, rest))


def _readable_object(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(value, list | tuple):
        return tuple(map(_readable_object, value))
    return value if type(value) in ATOMS else getattr(value, "__name__", None) or repr(value)
