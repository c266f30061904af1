"""A log in a CSV file."""

import contextlib
import csv
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rl_agents.logs.cells import CellReader, Log
from rl_agents.logs.columns import Columns, MissingColumnError, field_of
from rl_agents.logs.text import decimal_mark
from rl_agents.wording import counted

MAX_BYTES = 2**31
DELIMITERS = ",;\t| "
LINES_BEFORE_HEADER = 50
CELLS_PER_BATCH = 100_000


def read_csv(source: Any, columns: Columns, decimal: str | None) -> Log:
    """Read a path or an open text file. Titles above the header, blank rows and comments are passed over."""
    with contextlib.ExitStack() as stack:
        if isinstance(source, str | os.PathLike):
            if (path := Path(source).expanduser()).stat().st_size > MAX_BYTES:
                raise ValueError(f"{path} is over the limit of {MAX_BYTES:,} bytes: give it in several calls")
            source = stack.enter_context(path.open(encoding="utf-8-sig", errors="replace"))
        try:
            return _read(iter(source), columns, decimal)
        except csv.Error as error:
            raise ValueError(f"the log is not a CSV file: {error}") from None


def _read(lines: Iterator[str], columns: Columns, decimal: str | None) -> Log:
    top = list(itertools.islice(lines, LINES_BEFORE_HEADER))
    start, delimiter, header = _find_header(top, columns)
    places = columns.find(header)
    used = [place for own in places.values() for place in own]
    rows = _rows(itertools.chain(top[start:], lines), start, delimiter, header)
    first = list(itertools.islice(rows, 1))
    if not any(char.isdigit() for row in first for place in used for char in row[place]):
        first = []  # a header, or a row of units
    rows, n_rows = itertools.chain(first, rows), 0
    batches, line_numbers, reader = [], [], None
    while batch := list(itertools.islice(rows, CELLS_PER_BATCH // len(header) + 1)):
        *cells, numbers = zip(*batch, strict=True)
        columns.check_length(n_rows := n_rows + len(batch))
        reader = reader or CellReader(columns, True, decimal or _decimal([cells[place] for place in used], delimiter))
        by_field = {field: [cells[place] for place in own] for field, own in places.items()}
        line_numbers.append(np.array(numbers))
        batches.append(reader.read(by_field, lambda i: f"line {line_numbers[-1][i]}").fields)
    if not batches:
        raise ValueError("the log has a header, and no rows")
    fields = {field: np.concatenate([batch[field] for batch in batches]) for field in places}
    return Log(fields, lambda i: f"line {np.concatenate(line_numbers)[i]}")


def _find_header(top: list[str], columns: Columns) -> tuple[int, str, list[str]]:
    """How many lines come before the rows, the delimiter, and the names of the columns."""
    failures = []
    for (k, line), delimiter in itertools.product(enumerate(top), DELIMITERS):
        header = next(csv.reader([line.strip("\r\n")], delimiter=delimiter, skipinitialspace=True), [])
        while header and not header[-1].strip():
            header.pop()
        try:
            columns.find(header)
            return k + (columns.header is None), delimiter, header
        except MissingColumnError as error:
            failures.append((sum(field_of(name)[0] is not None for name in header), len(header), -k, str(error)))
    if not failures or "\0" in top[0]:
        raise ValueError("the log is not UTF-8 text: save it as CSV UTF-8" if top else "the log's file is empty")
    n_known, *_, message = max(failures)
    raise ValueError(message if n_known else f"{message}. If it has no header, list them all: columns=[name, ...]")


def _rows(lines: Iterable[str], start: int, delimiter: str, header: list[str]) -> Iterator[list[Any]]:
    """The cells of each row that holds a step, and then the number of its line."""
    reader, width = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), len(header)
    is_data = not any(field_of(name)[0] for name in header)
    for row in reader:
        if len(row) != width or not row[0].strip() or row[0][0] == "#":
            if not "".join(row).strip() or row[0].startswith(("#", "```")):
                continue
            if len(row) < width or "".join(row[width:]).strip():
                raise ValueError(
                    f"line {start + reader.line_num} has {counted(len(row), 'cell')}, and the header {width}: "
                    f"it may be cut off, or a cell that holds {delimiter!r} may lack its quotes"
                )
            del row[width:]
        if row != header or is_data:  # joined files repeat their header
            yield [*row, start + reader.line_num]


def _decimal(columns: list[tuple[str, ...]], delimiter: str) -> str | None:
    """The decimal mark that the first rows show. With no comma in them, only semicolons leave it in doubt."""
    cells = list(itertools.chain(*columns))
    has_commas = any("," in cell and cell[0] not in "[(" for cell in cells)
    return decimal_mark(cells) if has_commas or delimiter == ";" else "."
