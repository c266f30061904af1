"""Grids in the forms that spreadsheets, courses and benchmarks use."""

import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from rl_envs import GridWorld, Tile
from rl_envs.grids import Cliff
from rl_envs.mdp import MAX_STATES

quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)
CODES = {".": 0, "#": 1, "S": 2, "G": -3, "H": 10}
MEANINGS = {code: name for name, code in CODES.items()}
BOOK = [[" ", " ", " ", 1], [" ", "#", " ", -1], ["S", " ", " ", " "]]


@st.composite
def mazes(draw):
    height, width = draw(st.integers(2, 5)), draw(st.integers(3, 6))
    cells = "SG." + draw(st.text("...#H", min_size=height * width - 3, max_size=height * width - 3))
    return np.reshape(np.random.default_rng(draw(st.integers(0, 999))).permutation(list(cells)), (height, width))


def rows_of(cells):
    return tuple(map("".join, cells))


def saved(cells, **dialect):
    csv.writer(file := io.StringIO(), **dialect).writerows(cells)
    return file.getvalue()


@quick
@given(mazes(), st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), st.booleans())
def test_a_spreadsheet(cells, delimiter, quoting, padded):
    for written, tiles in (cells, None), (np.vectorize(CODES.get)(cells), MEANINGS):
        table = np.pad(written.astype(object), (0, padded), constant_values="")
        assert GridWorld(saved(table, delimiter=delimiter, quoting=quoting), tiles=tiles).layout == rows_of(cells)


@quick
@given(mazes(), st.sampled_from(["", ",", ";", "\t"]), st.booleans())
def test_blanks_are_floor_or_the_argument_is_named(cells, delimiter, trimmed):
    lines = [delimiter.join(row).replace(".", "" if delimiter else " ") for row in cells]
    text = "\n".join(line.rstrip(" " * trimmed) for line in lines) + "\n"
    if trimmed and not delimiter and ((cells[:, -1] == ".").all() or (cells[[0, -1]] == ".").all(axis=1).any()):
        return  # the editor has removed that edge
    assert GridWorld(text, blanks="floor").layout == rows_of(cells)
    try:
        assert GridWorld(text).layout == rows_of(cells)
    except ValueError as error:
        assert "blanks='floor'" in str(error)


@quick
@given(mazes(), st.sampled_from(["", " ", "    "]), st.sampled_from(["", "  "]), st.sampled_from(["\n", "\r\n\r\n"]))
def test_a_border_leaves_no_doubt(cells, indent, margin, line_end):
    rows = rows_of(np.pad(cells, 1, constant_values="#"))
    assert GridWorld("".join(indent + row.replace(".", " ") + margin + line_end for row in rows)).layout == rows


@quick
@given(mazes(), st.sampled_from([np.int8, np.int64, np.float32, object]))
def test_arrays_of_numbers_and_bytes(cells, dtype):
    numbers = np.vectorize(CODES.get)(cells).astype(dtype)
    np.savetxt(file := io.StringIO(), numbers)
    for layout in numbers, numbers.tolist(), file.getvalue():
        assert GridWorld(layout, tiles=MEANINGS).layout == rows_of(cells)
    for layout in cells.astype("S1"), [row.encode() for row in rows_of(cells)]:
        assert GridWorld(layout).layout == rows_of(cells)


@quick
@given(mazes(), st.sampled_from(["{0},{1}", "{1} {0}", "{0}x{1}", "dim: {0} {1}", "{1}\n{0}"]), st.sampled_from(". "))
def test_a_size_line(cells, header, floor):
    text = header.format(*cells.shape) + "\n" + "\n".join(rows_of(cells)).replace(".", floor)
    assert GridWorld(text).layout == rows_of(cells)
    assert GridWorld("{},{}\n".format(*cells.shape) + saved(cells)).layout == rows_of(cells)


@quick
@given(mazes(), st.booleans())
def test_coordinates_on_a_maze_of_two_values(cells, wall):
    cells[cells == "H"] = "#"
    places = {"start": np.argwhere(cells == "S")[0], "goal": tuple(np.argwhere(cells == "G")[0])}
    binary = np.where(cells == "#", wall, not wall)
    octile = "type octile\nheight {}\nwidth {}\nmap\n".format(*cells.shape)
    octile += "\n".join(rows_of(np.where(cells == "#", "T" if wall else "@", ".")))
    for layout in binary, binary.astype(int), rows_of(binary.astype(int).astype(str)), octile:
        assert GridWorld(layout, **places).layout == rows_of(cells)


@pytest.mark.parametrize(
    ("layout", "arguments", "rows"),
    [
        ("S   \n    \n   G\n", {}, ["S...", "....", "...G"]),
        ("\n    S  #\n     #\n       G\n    ", {}, ["S..#", ".#..", "...G"]),
        ("#####\n#S #G\n     \n#   #\n#####", {}, ["#####", "#S.#G", ".....", "#...#", "#####"]),
        ("%%%%\n%P %\n% .%\n%%%%", {"tiles": {"%": "#", "P": "S", ".": "G"}}, ["####", "#S_#", "#_G#", "####"]),
        ("S,,#,\n,,G,\n,,,", {"blanks": "inside"}, ["S.#", "..G"]),
        ("```\n2,3\nS.#,\n..G,\n,\n```", {}, ["S.#", "..G"]),
        ("1X1\nS.G", {"tiles": {1: ".", "X": "#"}}, [".#.", "S.G"]),
        ("S #\n   \n# G\n", {}, ["S.#", "...", "#.G"]),
        (["    ", " ## ", " ## ", "    "], {"start": (0, 0), "goal": (3, 3)}, ["S...", ".##.", ".##.", "...G"]),
        ("S,,G", {}, ["S.G"]),
        ("sep=;\nS;.\n.;G", {}, ["S.", ".G"]),
        ("2,1\n0,-3", {"tiles": MEANINGS}, ["S#", ".G"]),
        ("S,G", {"tiles": {",": "."}}, ["S.G"]),
        ("type octile\nheight 1\nwidth 5\nmap\nSSGGW", {"start": (0, 1), "goal": (0, 2)}, [".SG.#"]),
        (["SFH", "FFG"], {"start": [(1, 0), (1, 1)], "goal": (0, 1)}, ["FGH", "SSF"]),
        (["S..G"], {"start": (0, 3), "goal": (0, 0)}, ["G..S"]),
    ],
)
def test_one_reading(layout, arguments, rows):
    assert list((env := GridWorld(layout, **arguments)).layout) == rows
    assert GridWorld(env.first_layout, **arguments).layout == env.layout  # as a saved agent remakes it


def test_coordinates_replace_every_other_start():
    assert Cliff(start=(0, 5)).mdp.start_states.tolist() == [5]
    env = GridWorld(["P.G"], tiles={"P": Tile(start=True)}, start=(0, 1), changes={3: ["..G"]})
    assert [table.start_states.tolist() for table in env.tables.values()] == [[1], [1]]


@pytest.mark.parametrize(
    "layout", [BOOK, saved(BOOK), saved(BOOK, delimiter=";").replace("-1", "−1.0"), "_ _ _ +1\n_ # _ -1\nS _ _ _"]
)
def test_numbers_are_exits_as_in_cs188(layout, solver):
    env = GridWorld(layout, slip=0.2, step_reward=0)
    published = [0.64, 0.74, 0.85, 1, 0.57, 0, 0.57, -1, 0.49, 0.43, 0.48, 0.28]
    assert solver(env, 0.9).optimal() == approx(published, abs=0.005)
    assert GridWorld(json.loads(json.dumps(env.first_layout))).layout == env.layout
    assert env.text().replace("_", ".") == " .  .  .  1\n .  #  . -1\n @  .  .  .\n"


@pytest.mark.parametrize(
    ("layout", "arguments", "message"),
    [
        ([["S", 0, 1], [0, 0, "G"]], {}, "tiles="),
        ([["S", " ", " "], [" ", "G"]], {}, "ragged"),
        ("     \n ### \n # # \n ### ", {"start": (0, 0)}, "blanks='floor'"),
        ("S..1", {}, "tiles="),
        ([[2, 0, 7]], {"tiles": MEANINGS}, "unknown tile '7'"),
        ([[0, 1]], {"start": (0, 0), "goal": (0, 1)}, "tiles="),
        ([["S", " ", np.nan]], {}, "unknown tile 'nan' on line 1"),
        (",0,1\n0,S,.\n1,.,G", {"blanks": "floor"}, "header=False"),
        ("S;.;0,5", {}, "'0,5' on line 1"),
        ("S;.;1.000", {}, "thousands"),
        ("S,,G\n.,.,.", {}, "blanks='floor'"),
        ("S,,\n,G,", {}, "edge is blank"),
        ("# # # #\n# S   #\n#   G #\n# # # #", {}, "every second column"),
        ("2,2\nS,.\n.,G", {}, "size or a row"),
        ("3,4\nS..\n..G", {}, "says that it is 3 by 4, but it has 2 rows of 3"),
        ("S#G", {"start": (0, 1)}, "start at row 0, column 1 is on the layout's #"),
        ("S.G", {"goal": (2, 0)}, "outside the layout's 1 row and 3 columns"),
        ("S.G", {"goal": (0, 0)}, "on the layout's S"),
        ("S.G", {"start": 1}, r"\(row, column\)"),
        ("S.G", {"tiles": {"X": "Y"}}, "no tile"),
        ("S G", {"tiles": {" ": Tile()}}, "blanks='floor'"),
        ([["S", " ", *range(1, 300)]], {}, "over the limit"),
        (np.broadcast_to(0, (5000, 5000)), {}, "over the limit"),
        pytest.param("," * (MAX_STATES + 1), {}, "over the limit", id="many cells"),
        pytest.param("S G" + "#" * 10**5 + "\n#" * 10**3, {}, "over the limit", id="one long row"),
    ],
)
def test_what_is_in_doubt_or_wrong_is_explained(layout, arguments, message):
    with pytest.raises(ValueError, match=message):
        GridWorld(layout, **arguments)
