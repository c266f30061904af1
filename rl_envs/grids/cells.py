"""Split a layout into cells, whether it is text, a spreadsheet's file, a list or an array."""

import csv
import os
import re
from collections.abc import Collection, Iterable, Mapping, Set
from pathlib import Path
from typing import Any

import numpy as np

from rl_envs.grids.tiles import as_number, name_of
from rl_envs.mdp import check_size

MAX_LAYOUT_BYTES = 64_000_000
MAX_NUMBERS = 250
FIRST_CODE = 0xF0000  # characters from here on are for private use, so no tile is named by one

FILE_NAME = re.compile(r".*[/\\].*|.*\w\.\w{1,8}")
THOUSANDS = re.compile(r"(?<![\d.])[1-9]\d{0,2}\.\d{3}(?!\d)")
NOT_A_ROW = re.compile(r"^(?:sep=.|```\w*+ *+)$", re.MULTILINE)  # Excel's first line, and Markdown's fences
MOVING_AI_HEADER = re.compile(
    r"\s*+type\s++\w++\s++[a-z]++\s++(\d{1,9})\s++[a-z]++\s++(\d{1,9})\s++map *\n", re.IGNORECASE
)
SIZE_LINE = re.compile(r'\s*+(?:dim: *)?"?(\d{1,9})"?(?: *+[,;x×\t\n] *+| ++)"?(\d{1,9})"?[,; \t]*+\n', re.IGNORECASE)


class Cells:
    """A layout as lines of text with one character for each cell, and a space for each blank.

    :param tiles: the names that a cell may have, besides numbers.
    :param blanks: see `GridWorld`.
    """

    def __init__(self, layout: Any, tiles: Collection[str], blanks: str | None) -> None:
        self.tiles, self.blanks = {*tiles}, blanks
        self.listed = " ".join(tiles)
        self.lines: list[str] = []
        """One for each line of the layout, so that an error can give its number. A header's are empty."""
        self.codes: dict[str, str] = {}
        """For each name that is used, its character in `lines`. That is the name itself unless it is longer."""
        self.size: tuple[int, int] | None = None
        """The shape that a header states, in either order."""
        self.separated = self.moving_ai = False
        self.is_text = isinstance(layout, str | os.PathLike)
        if isinstance(layout, os.PathLike):
            layout = _file_text(Path(layout).expanduser())
        if isinstance(layout, str):
            self._read_text(layout)
        else:
            self._read_rows(layout)

    def _read_rows(self, layout: Any) -> None:
        if hasattr(layout, "notna"):  # pandas reads an empty cell as NaN
            layout = layout.astype(object).where(layout.notna(), "")
        if hasattr(layout, "__array__") and (layout := np.asarray(layout)).ndim == 2:
            check_size(layout.size, 0)
            self._add_cells(row.tolist() for row in layout)
            return
        if not _is_ordered(layout) or not all(map(_is_ordered, rows := list(layout))):
            raise ValueError("a layout must be a string, a list of rows, a 2-D array, or a Path")
        rows = [row.decode() if isinstance(row, bytes) else row for row in rows]
        if all(isinstance(row, str) for row in rows):
            _check_length(sum(map(len, rows)))
            self._read_text("\n".join(row.rstrip("\r\n") for row in rows))
        else:
            rows = [row if hasattr(row, "__len__") else list(row) for row in rows]
            check_size(sum(map(len, rows)), 0)
            self._add_cells(rows)

    def _read_text(self, text: str) -> None:
        _check_length(len(text))
        text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        check_size(text.count("\n") // 2, 0)
        text = self._without_header(NOT_A_ROW.sub("", text))
        delimiter = self._delimiter(text)
        if delimiter and not re.search(f"{delimiter} *+[^\\s{delimiter}]", text) and re.search(r"[^\s\d,;\"]{2}", text):
            text, delimiter = text.replace(delimiter, ""), None  # a spreadsheet with a whole row in each first cell
        if delimiter:
            check_size(text.count(delimiter), 0)
            if delimiter == ";" and (number := THOUSANDS.search(text)):
                raise ValueError(
                    f"in a layout with semicolons, {number[0]} may mean thousands: drop the point, or add a 0"
                )
            try:
                self._add_cells(csv.reader(text.split("\n"), delimiter=delimiter, skipinitialspace=True))
            except csv.Error as error:
                raise ValueError(f"line {len(self.lines) + 1} of the layout cannot be split: {error}") from None
            return
        spaces = dict.fromkeys((ord(each) for each in set(text) - {"\n"} if each.isspace()), " ")
        text = text.translate(spaces)
        if self._has_spaced_numbers(text):
            check_size(sum(len(line.split()) for line in text.split("\n")), 0)
            self._add_cells(line.split() for line in text.split("\n"))
            return
        check_size(len(text) - text.count("\n") - text.count(" "), 0)
        codes = {ord(each): self._code(each) for each in set(text) - {"\n"}}
        if unknown := [text.index(chr(each)) for each, code in codes.items() if code is None]:
            is_name = self.is_text and len(text) < 4096 and FILE_NAME.fullmatch(text)
            advice = f". If {text!r} is a file name, pass Path({text!r})" if is_name else ""
            raise self._unknown(text[min(unknown)], text.count("\n", 0, min(unknown)) + 1, advice)
        self.lines = text.translate(codes).split("\n")

    def _without_header(self, text: str) -> str:
        if header := MOVING_AI_HEADER.match(text):
            self.moving_ai, self.size = True, (int(header[1]), int(header[2]))
            self.tiles |= set("@OTW")
        elif (header := SIZE_LINE.match(text)) and not self._is_a_row(header):
            self.size = int(header[1]), int(header[2])
        else:
            return text
        return "\n" * header[0].count("\n") + text[header.end() :]

    def _is_a_row(self, header: re.Match[str]) -> bool:
        """Whether two numbers at the top are cells, and not the size. If so, they line up with the rows below."""
        top, body = header[0].strip("\n"), header.string[header.end() :]
        below, delimiter = body.lstrip("\n").partition("\n")[0], self._delimiter(header.string)
        if not body.strip():
            return True
        if "\n" in top or "X" in top.upper():  # these can be rows with a character for each cell
            are_tiles = below.strip().isdigit() or self.tiles >= {*"".join(top.upper().split())}
            return are_tiles and {*map(len, top.split())} == {len(below.strip())}
        width = len(cells := below.replace('"', "").split(delimiter))
        is_spaced = all(len(line.split()) in (0, 2) for line in body.split("\n"))
        if width != len(top.split(delimiter)) or not (delimiter or is_spaced) or not _are_cells(cells):
            return False
        height = sum(1 for _ in re.finditer(r"[^\s,;].*", body))
        if sorted([height, width]) != sorted(map(int, header.groups())):
            return True
        if width == 2 and not self.tiles >= {*header.groups()}:
            raise ValueError("the layout's first line can be its size or a row: leave it out, or name it in tiles")
        return width == 2

    def _delimiter(self, text: str) -> str | None:
        """Tabs separate cells only if nothing else does, since they also indent rows."""
        for delimiter in ";,":
            if delimiter in text and delimiter not in self.tiles:
                return delimiter
        return "\t" if "\t" in text and _are_cells(text.replace("\n", "\t").replace('"', "").split("\t")) else None

    def _has_spaced_numbers(self, text: str) -> bool:
        """Whether `text` has numbers among its cells, and spaces that only separate them."""
        if self.blanks in ("floor", "inside") or not (re.search(r"\d", text) and re.search(r"\S +\S", text)):
            return False
        words = {word for line in text.split("\n") for word in line.split()}
        if not _are_cells(words):
            return False
        names = set(map(name_of, words))
        return self.blanks == "gaps" or bool(names & {*"._F0"}) or None not in map(as_number, names)

    def _add_cells(self, rows: Iterable[Collection[Any]]) -> None:
        self.separated, codes = True, dict[Any, Any]()
        for row in rows:
            try:
                new = [cell for cell in dict.fromkeys(row) if cell not in codes]
            except TypeError:
                raise ValueError("each cell in a layout's rows must be one character or a number") from None
            for cell in new:
                codes[cell] = self._code(cell)
                if codes[cell] is None:
                    raise self._unknown(cell, len(self.lines) + 1)
            self.lines.append("".join(map(codes.__getitem__, row)))

    def _code(self, cell: Any) -> str | None:
        """The character for `cell`, or None if it is not blank, a tile or a number."""
        if not (name := name_of(cell)):
            return " "
        if name not in self.tiles and as_number(name) is None:
            return None
        if name not in self.tiles and name not in self.codes and len(self.codes.keys() - self.tiles) == MAX_NUMBERS:
            raise ValueError(f"the layout is over the limit of {MAX_NUMBERS} different numbers")
        return self.codes.setdefault(name, name if len(name) == 1 else chr(FIRST_CODE + len(self.codes)))

    def _unknown(self, cell: Any, line: int, advice: str = "") -> ValueError:
        return ValueError(
            f"unknown tile {str(cell)[:40]!r} on line {line} of the layout. A cell is one character or a number such "
            f"as -0.5; the tiles are {self.listed}, and tiles= adds others, as in tiles={{'X': '#'}}{advice}"
        )


def _are_cells(words: Iterable[str]) -> bool:
    return all(len(word.strip()) <= 1 or as_number(word) is not None for word in set(words))


def _file_text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_LAYOUT_BYTES + 1)
    _check_length(len(data))
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def _is_ordered(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, Set | Mapping)


def _check_length(length: int) -> None:
    if length > MAX_LAYOUT_BYTES:
        raise ValueError(f"the layout is over the limit of {MAX_LAYOUT_BYTES:,} bytes")
