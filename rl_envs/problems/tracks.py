"""The racetrack's built-in tracks, and the reader of a user's own."""

import re

from rl_envs.grids.layout import Layout, layout_text, read_layout
from rl_envs.grids.tiles import PLAIN_TILES, Tile

FINISH = Tile(terminal=True, kind="goal")
TILES = PLAIN_TILES | {"F": FINISH, "G": FINISH, "X": PLAIN_TILES["#"]}
SIZE_LINE = re.compile(r"\A\s*(\d{1,9})[ \t,;x]+(\d{1,9})[ \t]*$", re.MULTILINE)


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
    text = layout_text(layout)
    if size := SIZE_LINE.match(text):
        text = "\n" * size[0].count("\n") + text[size.end() :]
    rows = read_layout(text, TILES)
    if size and sorted(map(int, size.groups())) != sorted([len(rows), len(rows[0])]):
        raise ValueError(f"the layout says that it is {size[1]} by {size[2]}, but it is {len(rows)} by {len(rows[0])}")
    if len({len(line) - len(line.lstrip()) for line in text.expandtabs().split("\n") if line.strip()}) > 1:
        raise ValueError("the layout's rows are indented unevenly; line them up, and write # for what is off the track")
    rows = tuple(row.replace("G", "F").replace("X", "#") for row in rows)
    for character, name in ("S", "start"), ("F", "finish"):
        if not any(character in row for row in rows):
            raise ValueError(f"the layout has no {name} line; mark it with {character}")
    return rows
