"""Decide whether the blanks in a layout are floor, or only gaps and margins."""

import re
from collections.abc import Mapping

from rl_envs.grids.cells import Cells
from rl_envs.grids.tiles import Tile
from rl_envs.mdp import check_size
from rl_envs.wording import counted

PARTLY_SPACED = re.compile(r"\S\S ++\S|\S ++\S\S")
WALLED = 0.75  # a maze has a border if this share of its outline is wall; the rest is doors


class Blanks:
    """The readings of a layout's blanks, and the choice between them. In a reading, each space is floor.

    :param tiles: what each character in `cells.lines` means. Numbers that have no tile yet are left out.
    """

    def __init__(self, cells: Cells, tiles: Mapping[str, Tile]) -> None:
        self.cells, self.tiles, self.lines = cells, tiles, cells.lines
        filled = [line for line in self.lines if line.strip()]
        if not filled:
            raise ValueError("the layout is empty")
        self.packed = [line.replace(" ", "") for line in filled]
        """The reading in which no blank is a cell."""
        if not (self.lines[0] or cells.separated):  # a string that begins on a new line is indented as code is
            indent = _margin(filled) // 4 * 4
            self.lines, filled = [line[indent:] for line in self.lines], [line[indent:] for line in filled]
        self.filled, self.width = filled, max(map(len, filled))

    def rows(self) -> list[str]:
        """The one reading that makes sense. Its rows have one length."""
        cells, has_blanks = self.cells, any(" " in line for line in self.lines)
        meaning = cells.blanks or (None if has_blanks else "gaps")
        if cells.size:
            return self._of_size(cells.size, meaning)
        if meaning == "gaps":
            if not _is_even(self.packed):
                raise ValueError(f"the layout is ragged: {self._unevenness()}. To fill rows up, pass blanks='floor'")
            return self.packed
        if cells.separated and not (meaning or cells.is_text or _is_even(self.filled)):
            raise ValueError("the layout is ragged: its rows differ in length. To fill them up, pass blanks='floor'")
        if meaning == "inside":
            return self._cropped()
        return self._as_written() if meaning or (cells.separated and not cells.is_text) else self._inferred()

    def _of_size(self, size: tuple[int, int], meaning: str | None) -> list[str]:
        readings = [] if meaning == "floor" else [self.packed]
        readings += [] if meaning == "gaps" else [self._cropped(), self._as_written()]
        for rows in readings:
            if _is_even(rows) and sorted(size) == sorted([len(rows), len(rows[0])]):
                return rows
        raise ValueError(
            f"the layout says that it is {size[0]} by {size[1]}, but it has {counted(len(self.filled), 'row')}"
            + (f" of {counted(self.width, 'cell')}" if _is_even(self.filled) else " that differ in length")
        )

    def _inferred(self) -> list[str]:
        box, marks, separated = self._cropped(), "".join(self.packed), self.cells.separated
        has_floor = any(map(_is_floor, self.tiles.values())) or marks.count("S") > max(1, len(marks) / 2)
        all_alike = dict.fromkeys(map(ord, self.cells.codes.values()), "x")
        lined_up = len({row.translate(all_alike) for row in box}) == 1
        if separated:
            can_pack, spread_out = lined_up and has_floor, False
        else:
            can_pack = _is_even(self.packed) and not any(map(PARTLY_SPACED.search, self.filled))
            can_pack &= lined_up or self.filled == self.packed or not _is_even(self.filled)
            spread_out = not any(row[1::2].strip() for row in box) and any(re.search(r"\S \S \S", row) for row in box)
        can_pack &= any(code not in self.tiles or self.tiles[code].standable for code in self.cells.codes.values())
        only_indented = box == self.packed and not any(line.endswith(" ") for line in self._full_lines())
        if can_pack and (has_floor or only_indented):
            return self.packed
        if self._is_walled(box) and not spread_out:
            return box
        if can_pack:
            raise _two_readings(f"it would then have {len(self.packed)} by {counted(len(self.packed[0]), 'cell')}")
        if has_floor or spread_out:
            sign = "it has another sign for floor" if has_floor else "every second column is blank"
            raise _two_readings(f"{sign}, but without them {self._unevenness()}")
        return self._without_border()

    def _without_border(self) -> list[str]:
        """Blanks are floor, but an empty line or a blank edge may be left over from typing or saving."""
        rows, is_even = self._padded(self._full_lines()), _is_even(self.filled)
        untrimmed = self.cells.separated or (is_even and any(line.endswith(" ") for line in self.filled))
        if not untrimmed and rows != self._as_written():
            raise _two_readings("it has an empty line", "inside")
        edges = rows[0], rows[-1], "".join(row[0] for row in rows), "".join(row[-1] for row in rows)
        if any(map(str.isspace, edges)) and (self.cells.is_text or not is_even):
            raise _two_readings("a whole row or column at its edge is blank", "inside")
        return rows

    def _as_written(self) -> list[str]:
        """The reading in which every blank is a cell, and an empty line between typed rows is a row."""
        if self.cells.separated:
            return self._padded(self._full_lines())
        full = [number for number, line in enumerate(self.lines) if self._is_full(line)]
        return self._padded(self.lines[full[0] : full[-1] + 1])

    def _cropped(self) -> list[str]:
        """The reading in which the blanks around the outermost marks are margins."""
        margin = _margin(self.filled)
        return self._padded("\n".join(line[margin:].rstrip() for line in self._full_lines()).strip("\n").split("\n"))

    def _is_full(self, line: str) -> bool:
        return bool(line.strip()) or len(line) == self.width

    def _full_lines(self) -> list[str]:
        return list(filter(self._is_full, self.lines))

    def _padded(self, rows: list[str]) -> list[str]:
        """Editors trim the spaces at the end of a line."""
        width = min(self.width, max(map(len, rows)))
        check_size(len(rows) * width // 2, 0)  # every second cell may yet be a gap
        return [row[:width].ljust(width) for row in rows]

    def _is_walled(self, box: list[str]) -> bool:
        """Whether `box` is a border, and not some walls in an open room, as it may be with no start inside it."""
        has_margin = self._full_lines()[0].isspace() or _margin(self.filled) > 0
        if min(len(box), len(box[0])) < 3 or (has_margin and not any(tile.start for tile in self.tiles.values())):
            return False
        outline = box[0] + box[-1] + "".join(row[0] + row[-1] for row in box)
        walls = sum(outline.count(code) for code, tile in self.tiles.items() if tile.kind == "wall")
        return walls >= WALLED * len(outline)

    def _unevenness(self) -> str:
        first = len(self.packed[0])
        for number, line in enumerate(self.lines, 1):
            if (count := len(line) - line.count(" ")) not in (0, first):
                return f"line {number} has {counted(count, 'cell')}, and the first row has {first}"
        return "its cells do not line up"


def _margin(filled: list[str]) -> int:
    return min(len(line) - len(line.lstrip()) for line in filled)


def _is_floor(tile: Tile) -> bool:
    return tile.standable and tile.reward is None and not (tile.start or tile.on_leaving)


def _is_even(rows: list[str]) -> bool:
    return len(set(map(len, rows))) == 1


def _two_readings(cause: str, otherwise: str = "gaps") -> ValueError:
    return ValueError(
        f"the layout can be read with its spaces as floor, or without them: {cause}. If those are floor, pass "
        f"blanks='floor'; if not, blanks={otherwise!r}"
    )
