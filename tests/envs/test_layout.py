from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rl_envs.grids import GridWorld, Tile
from rl_envs.grids.cells import MAX_LAYOUT_BYTES
from rl_envs.grids.layout import LayoutReader

TILES = ".FS#GHC"
ROWS = ("S.#", ".CG")
quick = settings(derandomize=True, deadline=None, max_examples=200, database=None)
grids = st.integers(1, 5).flatmap(lambda n: st.lists(st.text(TILES, min_size=n, max_size=n), min_size=1, max_size=5))
blank = st.sampled_from(["", " ", "\t", "   ", "\xa0"])


@quick
@given(grids, st.sampled_from(["\n", "\r\n", "\r", "\n\n", "\r\r\n"]), blank, blank, st.booleans(), st.booleans())
def test_the_way_it_is_typed_changes_nothing(rows, line_end, gap, margin, lower, mark):
    text = "\ufeff" * mark + line_end + "".join(margin + gap.join(row) + margin + line_end for row in rows) + margin
    reader = LayoutReader(dict.fromkeys(TILES, Tile()), {}, None, None, None)
    assert reader.read(text.lower() if lower else text) == tuple(rows)


@quick
@given(st.text(TILES + "sg \t\r\n\ufeffß\0x,]^\\-\u2028", max_size=16))
def test_any_text_is_refused_or_read_with_no_cell_lost(text):
    try:
        env = GridWorld(text)
    except ValueError as error:
        assert "layout" in str(error)
    else:
        marks = "".join(text.removeprefix("\ufeff").upper().replace(",", "").split())
        assert "".join(env.layout).replace(".", "") == marks.replace(".", "")
        assert "".join(env.layout) == marks or "." not in marks
        assert env.mdp.n_states == sum(map(len, env.layout))


def test_every_form_reads_alike(tmp_path):
    (tmp_path / "maze.txt").write_bytes(b"\xef\xbb\xbf\r\n  s . #\r\n  . c g\r\n\r\n")
    cells = [list(row) for row in ROWS]
    for layout in (tmp_path / "maze.txt", ROWS, cells, np.array(cells), np.array(ROWS), ["S.#\n", ".CG\n"], iter(ROWS)):
        assert GridWorld(layout).layout == ROWS


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("\nS..\n.G", "ragged: line 3 has 2 cells, and the first row has 3"),
        ("S..\r\n.XG", "unknown tile 'X' on line 2"),
        ("..G", "no start"),
        (".CG", "no start"),
        (" \n", "empty"),
        ([], "empty"),
        ("mazes/big.txt", r"pass Path\('mazes/big.txt'\)"),
        ("maze.txt", "file name"),
        ("S . G\n.....", "line 2 has 5 cells, and the first row has 3.*blanks='floor'"),
        ([["S", "..", "G"]], "one character"),
        ([[0, 1]], "what its numbers stand for.*tiles="),
        ({"S.", ".G"}, "list of rows"),
        (b"SG", "list of rows"),
        (None, "list of rows"),
    ],
)
def test_a_bad_layout_is_explained(layout, message):
    with pytest.raises(ValueError, match=message):
        GridWorld(layout)


def test_a_bad_file_is_explained(tmp_path):
    path = Path(tmp_path, "maze.txt")
    with pytest.raises(FileNotFoundError):
        GridWorld(path)
    path.write_text("SG", encoding="utf-16")
    with pytest.raises(ValueError, match="not UTF-8"):
        GridWorld(path)
    with path.open("wb") as file:
        file.truncate(MAX_LAYOUT_BYTES + 1)
    with pytest.raises(ValueError, match="over the limit"):
        GridWorld(path)


@pytest.mark.parametrize(
    "arguments",
    [
        {"layout": ["S" * 4001] * 4001},
        {"layout": ["S" * 10**6] * 10**5},
        {"layout": ["S" * 3000] * 3000, "slip": 0.1, "king_moves": True},
        {"layout": ["SC" * 150] * 300},
    ],
)
def test_a_grid_past_the_limits_is_refused(arguments):
    with pytest.raises(ValueError, match="over the limit"):
        GridWorld(**arguments)
