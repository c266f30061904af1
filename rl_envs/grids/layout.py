"""Read a grid from text as people type and save it."""

import os
import re
import textwrap
from collections.abc import Collection, Iterable, Mapping, Set
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from rl_envs.compiled import Array
from rl_envs.grids.tiles import PLAIN_TILES, Tile
from rl_envs.mdp import check_size

Layout: TypeAlias = str | os.PathLike[str] | Iterable[Iterable[str]]

MAX_LAYOUT_BYTES = 64_000_000
FILE_NAME = re.compile(r".*[/\\].*|.*\w\.\w{1,8}")
PARTLY_SPACED = re.compile(r"\S\S[^\S\n]++\S|\S[^\S\n]++\S\S")


def read_layout(layout: Layout, tiles: Collection[str]) -> tuple[str, ...]:
    """The rows of `layout` in upper case, with no white space. Each character is one of `tiles`.

    Where `tiles` maps the characters to what they mean, a layout that can be read in two ways is refused.
    """
    text = layout_text(layout)
    used = set(text)
    blanks = {character for character in used if character.isspace()}
    packed = text.translate(dict.fromkeys(map(ord, blanks - {"\n"})))
    check_size(len(packed) - packed.count("\n"), 0)

    if unknown := [character for character in used - blanks if character.upper() not in tiles]:
        place = re.search(f"[{re.escape(''.join(unknown))}]", text)
        assert place is not None
        fault = f"unknown tile {place[0]!r} on line {_line(place)} of the layout; the tiles are {' '.join(tiles)}"
        if isinstance(layout, str) and len(layout) < 4096 and FILE_NAME.fullmatch(layout):
            fault += f". If {layout!r} is a file name, pass Path({layout!r})"
        raise ValueError(fault)
    if len(packed) < len(text) and (place := PARTLY_SPACED.search(text)):
        raise ValueError(f"line {_line(place)} of the layout has spaces between only some cells; write . for floor")
    rows = tuple(packed.upper().split())
    if not rows:
        raise ValueError("the layout is empty")
    if len(set(map(len, rows))) > 1:
        place = next(row for row in re.finditer(".+", packed) if len(row[0]) != len(rows[0]))
        raise ValueError(
            f"the layout is ragged: line {_line(place)} has {len(place[0])} cells, and the first row has {len(rows[0])}"
            + ("; a space is not a cell, so write . for floor" if len(packed) < len(text) else "")
        )
    if isinstance(tiles, Mapping):
        cells = {name: tiles[name] for name in {character.upper() for character in used - blanks}}
        _check_meaning_of_f(cells)
        if " " in blanks and _spaces_may_be_floor(text, cells):
            raise ValueError(
                f"the layout can be read in two ways: with its spaces as floor, or without them, as {len(rows)} by "
                f"{len(rows[0])} cells. For the first, write . for floor; for the second, take the spaces out"
            )
    return rows


def layout_text(layout: Layout) -> str:
    """The text of `layout`, with plain line ends and no byte-order mark."""
    return _text(layout).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _check_meaning_of_f(cells: Mapping[str, Tile]) -> None:
    """F is surely floor only in a map like FrozenLake's, which has a goal and no other sign for floor."""
    has_goal = any(tile.terminal and tile.kind != "hole" for tile in cells.values())
    if cells.get("F") is PLAIN_TILES["F"] and (cells.get(".") is PLAIN_TILES["."] or not has_goal):
        raise ValueError(
            "F in this layout can be floor, as in FrozenLake, or the finish, as in a racetrack. For floor, write . or "
            "pass tiles={'F': Tile(kind='floor')}; for the finish, write G or pass tiles={'F': Tile(terminal=True)}"
        )


def _spaces_may_be_floor(text: str, cells: Mapping[str, Tile]) -> bool:
    """Whether the spaces may be cells, and not only indentation and gaps between cells."""
    lines = text.strip("\n").split("\n")
    if len(set(map(len, lines))) == 1:  # a rectangle, spaces and all
        filled = [number for number, line in enumerate(lines) if line.strip()]
        all_alike = str.maketrans({character: "x" for character in set(text) if not character.isspace()})
        if len({line.translate(all_alike) for line in lines[filled[0] : filled[-1] + 1]}) > 1:
            return True  # the cells do not line up
    plain = (tile.standable and tile.reward is None and not (tile.start or tile.on_leaving) for tile in cells.values())
    mostly_starts = text.upper().count("S") > max(1, len("".join(text.split())) / 2)
    if any(plain) or mostly_starts:  # the floor is written in another way
        return False
    return " " in textwrap.dedent(text) or re.search(r"\S\n+ +\n", text.rstrip()) is not None


def _line(place: re.Match[str]) -> int:
    return place.string.count("\n", 0, place.start()) + 1


def _row(cells: Iterable[str]) -> str:
    if isinstance(cells, str):
        return cells
    cells = list(cells)
    if not all(isinstance(cell, str) and len(cell.strip()) == 1 for cell in cells):
        raise ValueError("each cell in a layout's rows must be one character; write . for floor")
    return "".join(cell.strip() for cell in cells)


def _text(layout: Any) -> str:
    if isinstance(layout, os.PathLike):
        with Path(layout).open("rb") as file:
            data = file.read(MAX_LAYOUT_BYTES + 1)
        _check_length(len(data))
        try:
            return data.decode()
        except UnicodeDecodeError:
            raise ValueError(f"{layout} is not UTF-8 text; save it as UTF-8") from None
    if not isinstance(layout, str):
        if not _is_ordered(layout) or not all(map(_is_ordered, rows := list(layout))):
            raise ValueError("a layout must be a string, a list of rows of text, or a Path")
        rows = list(map(_row, rows))
        _check_length(sum(map(len, rows)))
        return "\n".join(rows)
    _check_length(len(layout))
    return str(layout)


def _is_ordered(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, Set | Mapping)


def _check_length(length: int) -> None:
    if length > MAX_LAYOUT_BYTES:
        raise ValueError(f"the layout is over the limit of {MAX_LAYOUT_BYTES:,} bytes")


def characters(rows: tuple[str, ...]) -> Array:
    """Rows of equal length as a read-only 2-D array of characters."""
    return np.frombuffer("".join(rows).encode("utf-32-le"), "<U1").reshape(len(rows), -1)
