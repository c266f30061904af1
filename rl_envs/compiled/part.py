"""Objects whose fields Python and compiled code share."""

import array
import inspect
import re
from typing import Annotated, Any, ClassVar, NamedTuple, TypeAlias, TypeVar, dataclass_transform

import numpy as np

from rl_envs.compiled.cache import note_source
from rl_envs.compiled.functions import TREATMENTS, Treatment

Array: TypeAlias = np.ndarray[Any, Any]

T = TypeVar("T")
NOT_SAVED = "not saved"
Scratch = Annotated[T, NOT_SAVED]
"""Marks a field as work space, which is not saved: `total: Scratch[float]`."""
Derived = Annotated[T, NOT_SAVED]
"""Marks a field that is worked out again from the settings, and so is not saved either."""

SCALARS = {"int": "q", "bool": "q", "float": "d", "uint64": "Q"}
MAX_DIMENSIONS = 3


class Layout(NamedTuple):
    """All that compiled code assumes about a part: its class, and what kind of value each other field holds."""

    cls: Any
    kinds: tuple[Any, ...]
    distances: tuple[tuple[str, int], ...] = ()
    """In a packed copy, the fields whose values lie a known number of cells from the part."""


def kind_of(value: Any) -> Any:
    """Describe an array, a part, a list of like parts or None in the terms that decide the machine code."""
    if isinstance(value, np.ndarray):
        if not (value.flags.c_contiguous and 1 <= value.ndim <= MAX_DIMENSIONS and value.dtype.kind in "biuf"):
            raise TypeError(f"an array in a part must be numeric and C-contiguous, with 1 to {MAX_DIMENSIONS} axes")
        return ("array", value.dtype, value.ndim)
    if isinstance(value, Part):
        return value.layout()
    if value is None:
        return None
    if (
        isinstance(value, list)
        and all(isinstance(part, Part) for part in value)
        and len(kinds := {part.layout() for part in value}) == 1
    ):
        return ("list", kinds.pop())
    raise TypeError(f"a part holds numbers, arrays, parts and lists of like parts, not {type(value).__name__}")


def _read_annotation(annotation: Any) -> tuple[str, bool]:
    """The name of a field's type, and whether the field is saved. The annotation may be text."""
    saved = NOT_SAVED not in getattr(annotation, "__metadata__", ())
    annotation = annotation.__origin__ if hasattr(annotation, "__metadata__") else annotation
    text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    if marked := re.fullmatch(r"(?:\w+\.)*(?:Scratch|Derived)\[(.*)\]", text):
        text, saved = marked[1], False
    return text.removeprefix("typing.").removeprefix("np."), saved


class Field:
    """One annotated attribute. `offset` counts 8-byte cells."""

    cells = 0
    trusted = False
    """Whether a trusted class declared it."""

    def __init__(self, name: str, offset: int) -> None:
        self.name, self.offset = name, offset


class Scalar(Field):
    """A number that both sides read and write."""

    cells = 1

    def __init__(self, name: str, offset: int, annotation: str) -> None:
        super().__init__(name, offset)
        self.annotation, self.view = annotation, "_" + SCALARS[annotation]
        self.is_plain = annotation in ("int", "float")  # as a memoryview gives them
        self.convert: Any = {"int": int, "bool": bool, "float": float, "uint64": np.uint64}[annotation]

    def __get__(self, part: "Part | None", owner: type) -> Any:
        if part is None:
            return self
        value = part.__dict__[self.view][self.offset]
        return value if self.is_plain else self.convert(value)

    def __set__(self, part: "Part", value: Any) -> None:
        part.__dict__[self.view][self.offset] = self.convert(value)


class Constant(Field):
    """A `Final` number, which is compiled into the code."""

    def __set__(self, part: "Part", value: int) -> None:
        if self.name in part.__dict__:
            raise AttributeError(f"{self.name} is compiled into the code and cannot change")
        part.__dict__[self.name] = value if isinstance(value, bool) else int(value)
        part._kinds[self.name] = ("constant", type(part.__dict__[self.name]).__name__, int(value))


class Reference(Field):
    """An array, a part or a list of parts: an address, then the lengths. Only Python can point it elsewhere."""

    cells = 1 + MAX_DIMENSIONS

    def __set__(self, part: "Part", value: Any) -> None:
        kind = kind_of(value)
        if part._kinds.setdefault(self.name, kind) != kind:
            raise TypeError(f"{type(part).__name__}.{self.name} must keep its type")
        self.point(part, value)

    def point(self, part: "Part", value: Any) -> None:
        """Set the field to a value that is known to be of its kind."""
        part.__dict__[self.name] = value
        if isinstance(value, list):
            value = part.__dict__[f"_{self.name}_addresses"] = np.array([item.address for item in value], np.uintp)
        if isinstance(value, np.ndarray):
            for cell, word in enumerate((value.ctypes.data, *value.shape), self.offset):
                part._Q[cell] = word
        elif value is not None:
            part._Q[self.offset] = value.address


@dataclass_transform(kw_only_default=True, eq_default=False)
class Part:
    """Base of everything that runs compiled. Subclasses annotate fields and write ordinary methods.

    A field is an `int`, `float`, `bool` or `np.uint64` that either side may change; a `Final[int]` or `Final[bool]`
    that is compiled in; or an array, another part, a list of like parts, or None. Methods are compiled when a
    `Kernel` reaches them, for the actual classes of the fields, so overriding costs nothing. They cannot call
    `super()`.

    By default every index is checked. A class declared as `class Name(Part, trusted=True)` promises that its methods
    never allocate, index from the end or go out of bounds. Code made only of trusted classes checks no indices.
    Subclasses do not inherit the option.
    """

    trusted: ClassVar[bool] = True
    fields: ClassVar[dict[str, Field]] = {}
    defaults: ClassVar[dict[str, Any]] = {}
    saved_fields: ClassVar[frozenset[str]] = frozenset()
    """The fields that an agent's file holds: all but those marked `Scratch`, `Derived` or `Final`."""
    n_cells: ClassVar[int] = 1

    def __init_subclass__(cls, trusted: bool = False) -> None:
        cls.trusted = trusted
        if trusted:
            note_source(cls.__module__)
            for method in filter(inspect.isfunction, vars(cls).values()):
                TREATMENTS.setdefault(method, Treatment())
        cls.fields, cls.defaults = dict(cls.fields), dict(cls.defaults)
        for name, annotation in inspect.get_annotations(cls).items():
            text, saved = _read_annotation(annotation)
            if text.startswith("ClassVar"):
                continue
            cls.saved_fields = (
                cls.saved_fields | {name} if saved and not text.startswith("Final") else cls.saved_fields - {name}
            )
            if name in cls.fields:
                continue
            if text in SCALARS:
                cls.fields[name] = Scalar(name, cls.n_cells, text)
            else:
                cls.fields[name] = (Constant if text.startswith("Final") else Reference)(name, cls.n_cells)
            cls.fields[name].trusted = trusted
            cls.n_cells += cls.fields[name].cells
        for name, field in cls.fields.items():
            if not isinstance(vars(cls).get(name, field), Field):
                cls.defaults[name] = vars(cls)[name]
            setattr(cls, name, field)

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        part = super().__new__(cls)
        cells = array.array("q", bytes(8 * cls.n_cells))
        part._keep_cells_in(memoryview(cells).cast("B"), cells.buffer_info()[0])
        for name, value in cls.defaults.items():
            if not isinstance(cls.fields[name], Constant):
                setattr(part, name, value)
        return part

    def _keep_cells_in(self, raw: memoryview, address: int) -> None:
        """Give a part that has no fields yet its memory."""
        self._q: Any = raw.cast("q")
        self._d: Any = raw.cast("d")
        self._Q: Any = raw.cast("Q")
        self._kinds: dict[str, Any] = {}
        self.address = address

    def __init__(self, **values: Any) -> None:
        for name, value in values.items():
            if name not in self.fields:
                raise TypeError(f"{type(self).__name__} has no field {name!r}")
            setattr(self, name, value)

    def layout(self) -> Layout:
        """This part's type as the compiler sees it. It never changes once all fields are set."""
        if "_layout" not in self.__dict__:
            try:
                kinds = [self._kinds[name] for name, field in self.fields.items() if not isinstance(field, Scalar)]
            except KeyError as missing:
                raise TypeError(f"{type(self).__name__}.{missing.args[0]} was never set") from None
            self._layout = Layout(type(self), tuple(kinds))
        return self._layout

    def rows_in_use(self) -> int | None:
        """If not None, the arrays in and under this part hold nothing worth saving past this many rows."""
        return None

    def check_loaded(self) -> None:
        """Called once the fields are filled from a file. Raise ValueError unless compiled code can trust them."""

    def __getstate__(self) -> dict[str, Any]:
        plain = {name: value for name, value in vars(self).items() if not name.startswith("_") and name != "address"}
        return plain | {name: getattr(self, name) for name in self.fields}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            # joblib hands large arrays to its workers as read-only maps, which compiled code would write through.
            read_only = isinstance(value, np.ndarray) and not value.flags.writeable
            setattr(self, name, np.array(value) if read_only else value)
