"""Read a grid as people type, save and compute it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from rl_envs.compiled import Array
from rl_envs.grids.blanks import Blanks
from rl_envs.grids.cells import Cells
from rl_envs.grids.tiles import PLAIN_TILES, Tile
from rl_envs.mdp import check_size, make_read_only
from rl_envs.settings import one_of
from rl_envs.wording import counted

Layout: TypeAlias = str | os.PathLike[str] | Iterable[Iterable[Any]]
Rows: TypeAlias = tuple[Sequence[str], ...]
"""The name of each cell's tile. A row is a string or, in a layout with numbers for exits or long names, a tuple."""


class LayoutReader:
    """Reads the layouts of one grid. `tiles` gains an exit for each number in them that has no tile.

    :param synonyms: names that stand for other names. The other parameters are those of `GridWorld`.
    """

    def __init__(
        self, tiles: Mapping[str, Tile], synonyms: Mapping[str, str], blanks: str | None, start: Any, goal: Any
    ) -> None:
        self.tiles, self.synonyms, self.names = dict(tiles), dict(synonyms), list({**tiles, **synonyms})
        self.blanks = one_of("blanks", blanks, (None, "floor", "gaps", "inside"))
        self.names_numbers = any(name[-1].isdigit() for name in self.names)
        given = ("S", "start", start), ("G", "goal", goal)
        self.places = {name: _places(setting, value) for name, setting, value in given if value is not None}
        if start is not None:
            self.tiles |= {name: replace(t, start=False) for name, t in self.tiles.items() if t.start and name != "S"}
        self.floor = "." if self.tiles.get(".") is PLAIN_TILES["."] and "." not in synonyms else "_"

    def read(self, layout: Layout) -> Rows:
        """The rows of `layout`. One that can be read in two ways is refused."""
        cells = Cells(layout, self.names, self.blanks)
        synonyms = (self._moving_ai(cells) if cells.moving_ai else {}) | self.synonyms
        names = {code: synonyms.get(name, name) for name, code in cells.codes.items()}
        rows = Blanks(cells, {code: self.tiles[name] for code, name in names.items() if name in self.tiles}).rows()
        check_size(len(rows) * len(rows[0]), 0)
        if any(" " in row for row in rows):
            names[" "] = self.floor
        has_exits = False
        if numbers := set(names.values()).difference(self.names):
            if walls_and_floor := self._zeros_and_ones(rows, set(names.values())):
                names |= walls_and_floor
            else:
                self._add_exits(numbers, rows, names, cells.separated)
                has_exits = True
        used = set(names.values())
        _check_meaning_of_f({name: self.tiles[name] for name in used | self.places.keys()})
        floor = "F" if "F" in used and self.tiles["F"] is PLAIN_TILES["F"] else self.floor
        names |= {code: floor for code, name in names.items() if name in self.places}  # the layout's own S or G
        if has_exits or max(map(len, used)) > 1:
            return self._marked([tuple(map(names.__getitem__, row)) for row in rows])
        table = str.maketrans(names)
        return self._marked([row.translate(table) for row in rows])

    def _moving_ai(self, cells: Cells) -> dict[str, str]:
        """In that format G is ground and S is swamp. A lone one is taken for a mark that someone has added."""
        ground = [name for name in "SG" if sum(line.count(name) for line in cells.lines) > 1]
        return {name: "#" for name in "@OTW" if name not in self.names} | dict.fromkeys(ground, self.floor)

    def _zeros_and_ones(self, rows: list[str], used: set[str]) -> dict[str, str]:
        """In a maze of 0 and 1, the number under the start and the goal is floor, and the other is wall."""
        places = [place for some in self.places.values() for place in some]
        under = {rows[row][column : column + 1] for row, column in places if row < len(rows)}
        if self.names_numbers or not used <= {"0", "1"} or under not in ({"0"}, {"1"}):
            return {}
        return {number: self.floor if number in under else "#" for number in used}

    def _add_exits(self, numbers: set[str], rows: list[str], names: dict[str, str], separated: bool) -> None:
        """Numbers are exits only where they cannot be codes for floor and walls, or a table's row and column labels."""
        has_floor = any(self.tiles.get(name) == PLAIN_TILES["."] for name in names.values())
        each_once = "0" not in numbers and "S" in names.values()
        each_once = each_once and all("".join(rows).count(code) == 1 for code in names if names[code] in numbers)
        if self.names_numbers or not separated or not (has_floor or each_once):
            raise ValueError(
                f"unknown tile {min(numbers)!r} in the layout. Say what its numbers stand for, as in tiles={{0: '.', "
                "1: '#', 2: 'S', 3: 'G'}. Numbers are exits only if tiles names none, cells are set apart, and the "
                "floor is . or _ or blank"
            )
        for edge in rows[0], "".join(row[0] for row in rows):
            labels = [names[code] for code in edge.removeprefix(" ")]
            if len(labels) > 1 and all(label == str(count) for count, label in enumerate(labels)):
                raise ValueError(
                    "the layout's first row or column counts 0, 1, ..., as labels do. Save it with header=False and "
                    "index=False or, if these are exits, name its numbers in tiles"
                )
        for name in numbers:
            reward = float(name)
            self.tiles[name] = Tile(reward, terminal=True, on_leaving=True, kind="hole" if reward < 0 else "goal")

    def _marked(self, rows: list[Any]) -> Rows:
        """`rows` with the start and the goal that were given as coordinates."""
        edited: dict[int, list[str]] = {}
        for name, places in self.places.items():
            for row, column in places:
                where = f"the {'start' if name == 'S' else 'goal'} at row {row}, column {column}"
                if row >= len(rows) or column >= len(rows[0]):
                    raise ValueError(
                        f"{where} is outside the layout's {counted(len(rows), 'row')} "
                        f"and {counted(len(rows[0]), 'column')}"
                    )
                cells = edited.get(row) or edited.setdefault(row, list(rows[row]))
                if cells[column] != name and (cells[column] == "S" or not self.tiles[cells[column]].standable):
                    raise ValueError(f"{where} is on the layout's {cells[column]}, not on floor; both count from 0")
                cells[column] = name
        for row, cells in edited.items():
            rows[row] = "".join(cells) if isinstance(rows[row], str) else tuple(cells)
        return tuple(rows)


def _places(setting: str, value: Any) -> list[list[int]]:
    try:
        places = np.atleast_2d(sorted(value) if isinstance(value, set) else value)
    except ValueError:
        places = np.zeros(0)
    if places.dtype.kind not in "iu" or places.shape[1:] != (2,) or not places.size or places.min() < 0:
        raise ValueError(f"{setting} must be (row, column), counted from 0 at the top left, or a list of those")
    return places.tolist()


def _check_meaning_of_f(cells: Mapping[str, Tile]) -> None:
    """F is surely floor only in a map like FrozenLake's, which has a goal and no other sign for floor."""
    has_goal = any(tile.terminal and tile.kind != "hole" for tile in cells.values())
    other_floor = any(cells.get(name) is PLAIN_TILES[name] for name in "._")
    if cells.get("F") is PLAIN_TILES["F"] and (other_floor or not has_goal):
        raise ValueError(
            "F in this layout can be floor, as in FrozenLake, or the finish, as in a racetrack. For floor, write . or "
            "pass tiles={'F': '.'}; for the finish, write G or pass tiles={'F': 'G'}"
        )


def characters(rows: Rows) -> Array:
    """Rows of equal length as a read-only 2-D array of the tiles' names."""
    if isinstance(rows[0], str):
        return np.frombuffer("".join(map(str, rows)).encode("utf-32-le"), "<U1").reshape(len(rows), -1)
    return make_read_only(np.array(rows))[0]
