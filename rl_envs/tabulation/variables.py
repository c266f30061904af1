"""All that an env can reach and could change: attributes, helper objects, class attributes, globals and closures.

Everything is taken to be constant, and is watched. A variable that changes is from then on saved in each snapshot.
"""

import copy
import copyreg
import io
import logging
import pickle
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from functools import partial
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import gymnasium as gym
import numpy as np

from rl_envs.copying import dumps, is_pygame
from rl_envs.copying.generators import GENERATORS
from rl_envs.tabulation.bytecode import edits_containers, names_used, tests_booleans
from rl_envs.tabulation.generators import BRANCHING
from rl_envs.tabulation.patches import MISSING, PATCHES, assign
from rl_envs.tabulation.signals import Refusal, Restart, is_library
from rl_envs.tabulation.snapshots import ATOMS, UNCHANGING, Attribute, Same, is_plain, is_transparent
from rl_envs.tabulation.unknown import COMPARING, Builtin, Unknown

ITEMS_PER_CALL = 400  # larger constants are compared less often, unless code that edits containers names them
KEEP_NO_GLOBALS = ("gymnasium.core", "rl_envs.")
NOT_RUN = {"__init__", "render", "close"}
NOT_STATE = {"spec", "_cached_spec", "_saved_kwargs", "metadata"}


class Fields:
    """Some attributes of a class, a module, a closure's cell or an object with slots, used like a dict."""

    def __init__(self, owner: Any, names: Iterable[str]) -> None:
        self.owner, self.names = owner, list(names)

    def get(self, name: str, default: Any = MISSING) -> Any:
        if type(self.owner) is dict:
            return self.owner.get(name, default)
        try:
            return getattr(self.owner, name, default)
        except ValueError:  # an empty cell
            return default

    def __getitem__(self, name: str) -> Any:
        if (value := self.get(name)) is MISSING:
            raise KeyError(name)
        return value

    def __setitem__(self, name: str, value: Any) -> None:
        self.owner.__setitem__(name, value) if type(self.owner) is dict else setattr(self.owner, name, value)

    def pop(self, name: str, _: Any) -> None:
        if self.get(name) is not MISSING:
            self.owner.pop(name) if type(self.owner) is dict else delattr(self.owner, name)

    def copy(self) -> dict[str, Any]:
        return {name: value for name in self.names if (value := self.get(name)) is not MISSING}

    def __eq__(self, other: Any) -> bool:
        return bool(self.copy() == other)


class Namespace(NamedTuple):
    """Variables as they are now, as they were at first, and as they are expected to be."""

    live: Any
    first: dict[str, Any]
    expected: dict[str, Any]
    label: Callable[[str], str]


class Variable(NamedTuple):
    """One that is known to change."""

    live: Any
    name: str
    expected: dict[str, Any]
    attribute: Attribute


class Constant(NamedTuple):
    """A container, or an object that cannot be looked into, with its first contents as `read` gives them."""

    value: Any
    contents: Any
    read: Callable[[Any], Any] | None
    size: int


Holder = tuple[int, str]
"""The index of a namespace, and a name in it."""


class Variables:
    """Finds and watches the variables of `env`.

    :param replace: gives the generator to put in the place of each that is found.
    :param generators: more generators that the env may use.
    """

    def __init__(self, env: Any, replace: Callable[[Any], Any], generators: list[Any]) -> None:
        self.replace = replace
        self.namespaces: list[Namespace] = []
        self.constants: dict[int, Constant] = {}
        self.shared: dict[int, Same] = {}
        self.changing: dict[Holder, Variable] = {}
        self.functions: list[FunctionType] = []
        self.spaces: list[gym.Space[Any]] = []
        self.other_checks: Callable[[], None] = lambda: None
        self._holders: dict[int, set[Holder]] = defaultdict(set)
        self._names = {"step", "reset", "action_masks"}  # those that running code mentions
        self._found: dict[int, dict[str, Any]] = {}
        self._waiting: deque[tuple[Any, str, Holder | None]] = deque()
        self._scopes: list[tuple[Any, str]] = []
        self._waiting += [(env.unwrapped, "", None), (env, type(env).__name__, None)]
        self._waiting += [(generator, "the global generator", None) for generator in generators]
        self._find()
        Unknown.booleans_are_tested = any(tests_booleans(function.__code__) for function in self.functions)
        self._plan_checks()

    def _find(self) -> None:
        taken = set[tuple[int, str]]()
        while self._waiting:
            while self._waiting:
                self._visit(*self._waiting.popleft())
            for scope, label in list(self._scopes):  # of classes and modules, only the members that are mentioned
                names = [name for name in list(vars(scope)) if self._is_used(name) and (id(scope), name) not in taken]
                taken.update((id(scope), name) for name in names)
                self._add_members(scope, label, names)

    def _is_used(self, name: str) -> bool:
        return name not in NOT_STATE and (name in self._names or name[:2] == "__" or "getattr" in self._names)

    def _add_members(self, scope: Any, label: str, names: list[str]) -> None:
        data = []
        for name in names:
            member = vars(scope)[name]
            if isinstance(member, property):
                self._waiting += [(part, name, None) for part in (member.fget, member.fset)]
            elif hasattr(type(member), "__get__") and not isinstance(member, MethodType | BuiltinMethodType):
                function = getattr(member, "__func__", None) or getattr(member, "func", member)
                if type(function) is FunctionType and (name not in NOT_RUN):
                    self._waiting.append((function, name, None))
                elif callable(member) and not isinstance(member, type) and name[:2] != "__":
                    data.append(name)
            elif name[:2] != "__":
                data.append(name)
        if data:
            self._add_namespace(Fields(scope, data), lambda name: f"{label}.{name}")

    def _add_namespace(self, live: Any, label: Callable[[str], str]) -> None:
        for name, value in live.copy().items():
            if (new := self._replacement(value)) is not value:
                PATCHES.set(live, name, new)
        first = live.copy()
        self.namespaces.append(Namespace(live, first, dict(first), label))
        index = len(self.namespaces) - 1
        self._waiting += [(value, label(name), (index, name)) for name, value in first.items() if name not in NOT_STATE]

    def _replacement(self, value: Any) -> Any:
        if type(value) in BRANCHING:
            return self.replace(value)
        if callable(value) and type(getattr(value, "__self__", None)) in BRANCHING:
            return getattr(self.replace(value.__self__), value.__name__)
        if type(value).__name__ == "Clock" and is_pygame(value):
            return SimpleNamespace(tick=lambda *_: 0)
        return PATCHES.diverted.get(id(value), value)

    def _visit(self, value: Any, label: str, holder: Holder | None) -> None:
        kind = type(value)
        if is_plain(value) or kind is Builtin or issubclass(kind, logging.Logger):
            return
        if issubclass(kind, tuple | frozenset | list | dict | set | deque | np.ndarray):
            return self._visit_container(value, label, holder)
        if holder is not None:
            self._holders[id(value)].add(holder)
            if issubclass(kind, type):  # the env may make instances of it
                self._waiting += [(vars(base).get("__init__"), label, None) for base in value.__mro__]
        if id(value) in self.shared:
            return
        self.shared[id(value)] = Same(value)
        if kind is FunctionType:
            self._visit_function(value)
        elif kind is MethodType:
            self._waiting += [(value.__func__, label, None), (value.__self__, label, None)]
        elif issubclass(kind, type):
            self._waiting += [(base, base.__name__, None) for base in value.__mro__[1:]]
            if not is_library(getattr(value, "__module__", None)):
                self._scopes.append((value, value.__name__))
        elif kind is ModuleType:
            self._scopes += [(value, value.__name__)] * (not is_library(value.__name__))
        elif kind is partial:
            self._waiting += [(part, label, holder) for part in (value.func, value.args, value.keywords)]
        elif hasattr(value, "py_func") or hasattr(value, "cache_info"):  # compiled by Numba, or cached
            self._visit_opaque_function(value, label)
        elif issubclass(kind, BuiltinMethodType) and not isinstance(value.__self__, ModuleType):
            self._waiting.append((value.__self__, label, holder))
        elif not issubclass(kind, UNCHANGING):
            self._visit_object(value, label)

    def _visit_opaque_function(self, function: Any, label: str) -> None:
        code = getattr(getattr(function, "__wrapped__", None), "__code__", None)
        if code is not None and "random" in names_used(code):
            raise Refusal(f"`{label}` is compiled or cached, so its draws cannot be seen")
        self._waiting.append((getattr(function, "__wrapped__", None), label, None))

    def _visit_object(self, value: Any, label: str) -> None:
        kind, prefix = type(value), f"{label}." if label else ""
        if isinstance(value, gym.Wrapper):
            prefix = f"{kind.__name__}."
        self._waiting.append((kind, kind.__name__, None))
        if isinstance(value, gym.Env | gym.Space) and not isinstance(value, gym.Wrapper):
            PATCHES.set(vars(value), "_np_random", vars(value).get("_np_random") or np.random.Generator(_BITS))
        if hasattr(value, "rvs") and hasattr(each := getattr(value, "dist", value), "_random_state"):  # SciPy's
            PATCHES.set(vars(each), "_random_state", self._replacement(each._random_state))
        elif isinstance(value, gym.Space) and is_library(kind.__module__):
            PATCHES.set(vars(value), "_np_random", self._replacement(value._np_random))
            self.spaces.append(value)
            parts = getattr(value, "spaces", ())
            parts = *(parts.values() if isinstance(parts, dict) else parts), value._np_random
            self._waiting += [(part, f"{prefix}np_random", None) for part in parts]
        elif is_transparent(kind) or kind in BRANCHING.values() or kind is SimpleNamespace:
            if hasattr(value, "__dict__"):
                self._add_namespace(vars(value), lambda name: prefix + name)
            if slots := copyreg._slotnames(kind):  # type: ignore[attr-defined]
                self._add_namespace(Fields(value, slots), lambda name: prefix + name)
        elif not callable(value) and (contents := _pickled(value)) is not None:
            self.constants[id(value)] = Constant(value, contents, _pickled, 100 + len(contents))

    def _visit_container(self, value: Any, label: str, holder: Holder | None) -> None:
        if id(value) in self._holders and (holder is None or holder in self._holders[id(value)]):
            return
        self._holders[id(value)].update([holder] if holder else [])
        if isinstance(value, np.ndarray):
            read: Any = np.ndarray.tolist if value.dtype.hasobject else np.ndarray.tobytes
            self.constants[id(value)] = Constant(value, read(value), read, 10 + value.nbytes // 100)
            parts = [value.base] * isinstance(value.base, np.ndarray)
            parts += value.flat if value.dtype.hasobject else ()
        else:
            if isinstance(value, list | dict):
                for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
                    if type(item) not in ATOMS and (new := self._replacement(item)) is not item:
                        PATCHES.set(value, key, new)
            parts = [*value, *value.values()] if isinstance(value, dict) else value
            if not isinstance(value, tuple | frozenset):
                size = 5 + len(parts) * (4 if isinstance(value, set | dict) else 1)
                self.constants[id(value)] = Constant(value, copy.copy(value), None, size)
        if id(value) in self.constants:
            self.shared[id(value)] = Same(value)
        self._waiting += [(part, f"{label}[{i}]", holder) for i, part in enumerate(parts) if not is_plain(part)]

    def _visit_function(self, function: FunctionType) -> None:
        code, scope = function.__code__, function.__globals__
        if is_library(scope.get("__name__")) or id(function) in map(id, PATCHES.diverted.values()):
            self._waiting.append((getattr(function, "__wrapped__", None), "", None))
            return
        self.functions.append(function)
        self._names |= names_used(code)
        known = self._found.setdefault(id(scope), {})
        read, assigned = names_used(code, "LOAD_GLOBAL"), names_used(code, "STORE_GLOBAL")
        if "type" in read and "type" not in scope:
            PATCHES.set(scope, "type", Builtin(type))
        if new := sorted((read & scope.keys() | assigned) - known.keys()):
            known |= dict.fromkeys(new)
            self._add_namespace(Fields(scope, new), str)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if id(cell) not in self.shared and name != "__class__":
                self.shared[id(cell)] = Same(cell)
                self._add_namespace(Fields(cell, ["cell_contents"]), partial(lambda name, _: name, name))
        if not all(map(is_plain, [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()])):
            self._add_namespace(Fields(function, ["__defaults__", "__kwdefaults__"]), lambda _: function.__name__)
        if vars(function).keys() - {"own_globals"} or function.__name__ in read:
            self._add_namespace(vars(function), lambda name: f"{function.__name__}.{name}")

    def _plan_checks(self) -> None:
        """Decide what is compared after every call, and how often all the rest is."""
        codes = [each.__code__ for each in self.functions if not str(each.__module__).startswith(KEEP_NO_GLOBALS)]
        names = set[str]().union(*map(names_used, codes))
        assigned = set[str]().union(*(names_used(c, kind) for c in codes for kind in ("STORE_GLOBAL", "STORE_ATTR")))
        edited = set[str]().union(*(code.co_names for code in codes if edits_containers(code)))
        reaches_classes = {"type", "__class__"} & names or any("cls" in code.co_varnames for code in codes)

        def may_be_assigned(live: Any) -> bool:
            if type(live) is not Fields or type(live.owner) is CellType:
                return True
            is_named = not isinstance(live.owner, type) or reaches_classes or live.owner.__name__ in names
            return bool(is_named and ("setattr" in names or assigned.intersection(live.names)))

        watched = [each for each in self.namespaces if may_be_assigned(each.live)]
        sizes: dict[Holder, int] = defaultdict(int)
        for key, constant in self.constants.items():
            for holder in self._holders[key]:
                sizes[holder] += constant.size
        often, rest = [], 0
        for key, constant in self.constants.items():
            if any(sizes[holder] <= ITEMS_PER_CALL or holder[1] in edited for holder in self._holders[key]):
                often.append(constant)
            else:
                rest += constant.size
        self._live = [each.live for each in watched] + [each.value for each in often if each.read is None]
        self._expected = [each.expected for each in watched] + [each.contents for each in often if each.read is None]
        self._read = [each for each in often if each.read is not None]
        self._period = self._countdown = 4000 + rest // 4 + len(self.constants) * 5

    def check(self) -> None:
        """After a call: if a constant has changed, take it for a variable, and start again."""
        COMPARING.on = True
        try:
            same = self._live == self._expected
            for value, contents, read, _ in self._read:
                same = same and read(value) == contents  # type: ignore[misc]
        except ValueError:  # an array was replaced
            same = False
        COMPARING.on = False
        self._countdown -= 1
        if not (same and self._countdown):
            self.check_all()

    def check_all(self) -> None:
        """Like `check`, for everything."""
        self._countdown = self._period
        self.other_checks()
        changed = {
            (index, name): None
            for index, each in enumerate(self.namespaces)
            for name in _differences(each.live, each.expected)
            if (index, name) not in self.changing
        }
        edited = [key for key, constant in self.constants.items() if _has_changed(constant)]
        for key in edited:
            if _is_generator(self.constants[key].value):
                index, name = min(self._holders[key])
                name = self.namespaces[index].label(name)
                raise Refusal(f"the draws of the generator in `{name}` cannot be seen; use `self.np_random`")
        changed |= dict.fromkeys(holder for key in edited for holder in sorted(self._holders[key]))
        if not changed:
            return
        self.restore()
        for holder in changed:
            if holder not in self.changing:
                live, _, expected, label = self.namespaces[holder[0]]
                self.changing[holder] = Variable(live, holder[1], expected, Attribute(label(holder[1])))
        holders = {holder for key in edited for holder in self._holders[key]}
        for key in [key for key in self.constants if not holders.isdisjoint(self._holders[key])]:
            if self._holders[key] <= holders:  # otherwise a constant holds it too
                del self.constants[key], self.shared[key]
        self._plan_checks()
        raise Restart

    def contents(self) -> Any:
        """All the code and values, in a form that equals that of another copy of the same env."""

        numbers = {key: number for number, key in enumerate(self.shared)}

        def flat(value: Any) -> Any:
            kind = type(value)
            if kind in ATOMS or issubclass(kind, UNCHANGING):
                return kind, value.builtin if kind is Builtin else value
            if issubclass(kind, tuple | frozenset):
                return kind, [flat(item) for item in value]
            if kind is FunctionType:
                return value.__code__, flat(value.__defaults__), items(value.__kwdefaults__ or {})
            is_listed = id(value) in self.constants or is_transparent(kind) or isinstance(value, gym.Space)
            return kind, numbers.get(id(value)), None if is_listed or _is_generator(value) else dumps(value)

        def items(contents: Any) -> Any:
            if isinstance(contents, dict):
                return [(flat(key), flat(value)) for key, value in contents.items()]
            return contents if isinstance(contents, bytes) else list(map(flat, contents))

        constants = self.constants.values()
        forms = [(getattr(each.value, "shape", ()), getattr(each.value, "dtype", ())) for each in constants]
        values = [items(each.first) for each in self.namespaces] + [items(each.contents) for each in constants]
        return [function.__code__ for function in self.functions], forms, values, self.spaces

    def restore(self) -> None:
        """Put everything back as it was at first."""
        for live, first, expected, _ in self.namespaces:
            for name in _differences(live, first):
                assign(live, name, first.get(name, MISSING))
            expected.clear()
            expected.update(first)
        for constant in filter(_has_changed, self.constants.values()):
            _put_back(constant)


_BITS = np.random.PCG64(0)


def _is_generator(value: Any) -> bool:
    return isinstance(value, GENERATORS) or type(value).__name__ == "Generator"  # the second is PyTorch's


def _differences(live: Any, saved: dict[str, Any]) -> list[str]:
    now = live.copy()
    return [name for name in now | saved if now.get(name, MISSING) is not saved.get(name, MISSING)]


class _Pickler(pickle.Pickler):
    """Refers to a class by its id, since one that was defined in a function cannot be found by its name."""

    classes = WeakValueDictionary[int, type]()

    def reducer_override(self, value: Any) -> Any:
        if not (issubclass(type(value), type) and "<locals>" in value.__qualname__):
            return NotImplemented
        self.classes[id(value)] = value
        return _class_with_id, (id(value),)


def _class_with_id(key: int) -> type:
    return _Pickler.classes[key]


def _pickled(value: Any) -> bytes | None:
    try:
        _Pickler(file := io.BytesIO()).dump(value)
        return file.getvalue()
    except Exception:
        return None


def _has_changed(constant: Constant) -> bool:
    value, contents, read, _ = constant
    COMPARING.on = True
    try:
        return bool((value if read is None else read(value)) != contents)
    except ValueError:
        return True
    finally:
        COMPARING.on = False


def _put_back(constant: Constant) -> None:
    value, contents, read, _ = constant
    if isinstance(value, np.ndarray):
        value[...] = contents if value.dtype.hasobject else np.frombuffer(contents, value.dtype).reshape(value.shape)
    elif read is None:
        value.clear()
        value.extend(contents) if isinstance(value, list | deque) else value.update(contents)
    elif hasattr(value, "__setstate__") and len(parts := pickle.loads(contents).__reduce_ex__(4)) > 2:
        value.__setstate__(parts[2])
