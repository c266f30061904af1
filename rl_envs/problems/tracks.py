"""The racetrack's built-in tracks, and the reader of a user's own."""

import re

from rl_envs.grids.blanks import PARTLY_SPACED, Blanks
from rl_envs.grids.cells import Cells
from rl_envs.grids.layout import Layout
from rl_envs.grids.tiles import PLAIN_TILES, Tile

FINISH = Tile(terminal=True, kind="goal")
TILES = PLAIN_TILES | {"F": FINISH, "G": FINISH, "X": PLAIN_TILES["#"]}


def _track(width: int, finish_rows: int, first: list[int], ends: list[int]) -> list[str]:
    """A right turn. `first` is where each row's road begins, and `ends` where it stops, in rows with no finish."""
    rows = [("#" * begin).ljust(width - 1, ".") + "F" for begin in first[:finish_rows]]
    rows += [("#" * a).ljust(b, ".").ljust(width, "#") for a, b in zip(first[finish_rows:], ends, strict=True)]
    return [*rows[:-1], rows[-1].replace(".", "S")]


TRACKS = {
    "small": _track(10, 3, [3, 2, 1, 1, 1, 1, 0, 0, 1, 1], [5] + [4] * 6),
    "narrow": _track(17, 6, [3, 2, 2, 1] + [0] * 10 + [1] * 8 + [2] * 7 + [3] * 3, [10] + [9] * 25),
    "wide": _track(
        32,
        9,
        [16, 13, 12, 11, 11, 11, 11, 12, 13] + [14] * 4 + [*range(14, 0, -1), 0, 0, 0],
        [30, 27, 26, 24] + [23] * 17,
    ),
}


def read_track(layout: Layout) -> tuple[str, ...]:
    """The rows of a track, or of the built-in one of that name, in the characters `.`, `#`, `S` and `F`."""
    if isinstance(layout, str) and re.fullmatch("[a-z]+", layout) and set(layout.upper()) - set(TILES):
        if layout not in TRACKS:
            raise ValueError(f"layout must be a track as text or a Path, or one of {', '.join(TRACKS)}, not {layout!r}")
        layout = TRACKS[layout]
    cells = Cells(layout, TILES, "gaps")
    lines = [line for line in cells.lines if line.strip()]
    if len({len(line) - len(line.lstrip()) for line in lines}) > 1:
        raise ValueError("the layout's rows are indented unevenly; line them up, and write # for what is off the track")
    if any(map(PARTLY_SPACED.search, lines)):
        raise ValueError("the layout has spaces between only some cells; write . for road and # for what is off it")
    if numbers := cells.codes.keys() - TILES.keys():
        raise ValueError(f"unknown tile {min(numbers)!r} in the layout; the tiles are {' '.join(TILES)}")
    rows = tuple(row.translate(str.maketrans("GX_", "F#.")) for row in Blanks(cells, TILES).rows())
    for character, name in ("S", "start"), ("F", "finish"):
        if not any(character in row for row in rows):
            raise ValueError(f"the layout has no {name} line; mark it with {character}")
    return rows
