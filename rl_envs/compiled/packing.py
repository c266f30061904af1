"""Copies of a part that each lie in one stretch of memory, and putting memory back as it was."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Generic, TypeVar, cast

import numpy as np

from rl_envs.compiled.functions import separate
from rl_envs.compiled.part import Array, Layout, Part, Reference, Scalar

CELL, CACHE_LINE = 8, 64  # bytes

P = TypeVar("P", bound=Part)


def parts_under(part: Part, seen: set[int]) -> Iterator[Part]:
    """All the parts under `part` and then itself, except those whose ids are in `seen`."""
    if id(part) not in seen:
        seen.add(id(part))
        for value in _held_by(part).values():
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, Part):
                    yield from parts_under(child, seen)
        yield part


def _held_by(part: Part) -> dict[str, Any]:
    """The fields that are not in the part's own cells."""
    return {name: vars(part)[name] for name in part.fields if name in part._kinds}


def _owner(array: Array) -> Array:
    """The array of whose memory `array` is a view, or else itself."""
    return array.base if isinstance(array.base, np.ndarray) else array


class Block(Part, trusted=True):
    """Some memory, and where a row of `SavedMemory` holds it."""

    live: Array
    start: int

    @separate  # never inlined: the compiler takes it that writing to an array cannot change a field
    def fill(self, row: Array) -> None:
        live, start = self.live, self.start
        for i in range(len(live)):
            live[i] = row[start + i]


class SavedMemory(Part, trusted=True):
    """Rows of bytes, each of which the `blocks` can be set to."""

    blocks: list[Block]
    rows: Array

    @classmethod
    def of(cls, memories: Sequence[Any]) -> "SavedMemory":
        """With one row, which is what these buffers hold now."""
        lives = [np.frombuffer(memory, np.uint8) for memory in memories]
        starts = np.cumsum([0, *map(len, lives)])
        blocks = [Block(live=live, start=start) for live, start in zip(lives, starts, strict=False)]
        return cls(blocks=blocks, rows=np.concatenate(lives)[None])

    def restore(self, row: int) -> None:
        for i in range(len(self.blocks)):
            self.blocks[i].fill(self.rows[row])


class Packing(Generic[P]):
    """A plan for copies of `root` and all under it, in which compiled code finds each part at a known distance.

    A loop over several copies cannot keep their addresses in registers, and would spend a third of its time following
    one pointer to the next. The first `size` bytes of a copy hold its numbers, and the arrays that would be saved.

    :param shared: parts that are not copied. Neither are read-only arrays.
    :param form: gives for each part what is to be copied: itself, or its fields in a subclass.
    """

    def __init__(self, root: P, shared: Collection[Part], form: Callable[[Part], Part]) -> None:
        seen = set(map(id, shared))
        self._parts: list[tuple[Part, Part]] = []  # each original with its form, and children before their parents
        for original in parts_under(root, seen):
            part = form(original)
            added = [] if part is original else list(parts_under(part, seen))[:-1]
            self._parts += [*zip(added, added, strict=True), (original, part)]
        self._held = {id(part): _held_by(part) for _, part in self._parts}
        arrays = [
            (_owner(value), name in part.saved_fields)
            for _, part in self._parts
            for name, value in self._held[id(part)].items()
            if isinstance(value, np.ndarray) and value.flags.writeable
        ]
        self._saved = {id(array): array for array, saved in arrays if saved}
        self._unsaved = {id(array): array for array, _ in arrays if id(array) not in self._saved}

        # Cells and single numbers come first, so that the distances, and the machine code, do not depend on the rest.
        self._starts, self.size = dict[int, int](), 0
        for original, part in self._parts:
            self._place(original, CELL * part.n_cells, CELL)
            for value in self._held[id(part)].values():
                if id(value) in self._saved and value.size == 1:
                    self._place(value, value.nbytes, CELL)
        self._layouts = self._packed_layouts()
        for array in self._saved.values():
            self._place(array, array.nbytes, CACHE_LINE)

    def _place(self, thing: Any, size: int, alignment: int) -> None:
        if id(thing) not in self._starts:
            self._starts[id(thing)] = start = self.size + -self.size % alignment
            self.size = start + size

    def _packed_layouts(self) -> dict[int, Layout]:
        """By original. Parts of one layout must stay so, and keep only the distances on which they all agree."""
        distances = defaultdict(list)
        for original, part in self._parts:
            own, held = self._starts[id(original)], self._held[id(part)]
            near = {
                (name, (self._starts[id(held[name])] - own) // CELL) for name in held if id(held[name]) in self._starts
            }
            distances[part.layout()].append(near)
        layouts: dict[int, Layout] = {}

        def packed(value: Any, kind: Any) -> Any:
            return ("list", packed(value[0], kind[1])) if isinstance(value, list) else layouts.get(id(value), kind)

        for original, part in self._parts:
            kinds = tuple(map(packed, self._held[id(part)].values(), part.layout().kinds))
            common = set.intersection(*distances[part.layout()])
            layouts[id(original)] = Layout(type(part), kinds, tuple(sorted(common)))
        return layouts

    def copy(self) -> tuple[P, Array]:
        """A copy of the root as it is now, and its first `size` bytes."""
        memory = np.zeros(self.size + CACHE_LINE, np.uint8)
        memory = memory[-memory.ctypes.data % CACHE_LINE :][: self.size]
        raw, address = memory.data, memory.ctypes.data
        buffers = {key: array.copy("K").ravel("K") for key, array in self._unsaved.items()}
        for key, array in self._saved.items():
            buffers[key] = np.frombuffer(raw, array.dtype, array.size, self._starts[key])
            buffers[key][:] = array.ravel("K")
        copies: dict[int, Any] = {}

        def copied(value: Any) -> Any:
            if isinstance(value, np.ndarray) and id(owner := _owner(value)) in buffers:
                offset = 0 if owner is value else value.ctypes.data - owner.ctypes.data
                return np.ndarray(value.shape, value.dtype, buffers[id(owner)], offset)
            return [*map(copied, value)] if isinstance(value, list) else copies.get(id(value), value)

        for original, part in self._parts:
            copy, start, held = object.__new__(type(part)), self._starts[id(original)], self._held[id(part)]
            copy._keep_cells_in(raw[start : start + CELL * part.n_cells], address + start)
            copy._q[:], copy._layout, copies[id(original)] = part._q, self._layouts[id(original)], copy
            vars(copy).update(held, _kinds=dict(zip(held, copy._layout.kinds, strict=True)))
            for name, value in held.items():
                if (new := copied(value)) is not value:
                    cast(Reference, part.fields[name]).point(copy, new)
        return cast(P, copy), memory

    def blocks(self) -> list[Block]:
        """The numbers and saved arrays of the original, each with where a copy holds it."""
        pieces = [(array.ravel("K"), self._starts[key]) for key, array in self._saved.items()]
        for original, _ in self._parts:
            offsets = [field.offset for field in original.fields.values() if isinstance(field, Scalar)]
            pieces += [(original._q[at : at + 1], self._starts[id(original)] + CELL * at) for at in offsets]
        return [Block(live=np.frombuffer(memory, np.uint8), start=start) for memory, start in pieces]
