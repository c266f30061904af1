"""Reading a log in any of its forms."""

import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from rl_agents import checks
from rl_agents.logs.cells import CellReader, Log
from rl_agents.logs.columns import BY_POSITION, Columns, field_of
from rl_agents.logs.csv_file import read_csv


def read_log(source: Any, columns: Columns, decimal: str | None) -> Log | None:
    """The log in a CSV file, a DataFrame, a dict of columns, a list or array of rows, or a list of such episodes."""
    checks.one_of("decimal", decimal, (None, ".", ","))
    if isinstance(source, str | os.PathLike) or hasattr(source, "readline"):
        return read_csv(source, columns, decimal)
    reader = CellReader(columns, _is_frame(source) or decimal is not None, decimal or ".")
    if _is_frame(source):
        cells = [source.iloc[:, k].to_numpy() for k in range(source.shape[1])]
        is_unnamed = list(source.columns) == list(range(len(cells)))
        return _table(None if is_unnamed else list(source.columns), cells, reader, "row {}".format)
    if isinstance(source, Mapping):
        return _table(list(source), list(source.values()), reader, "row {}".format)
    items = _listed(source, columns)
    if not len(items) or _is_row(items[0]):
        return _of_rows(items, reader, "row {}".format)
    episodes, n_rows = [], 0
    for episode in items:
        episodes.append(episode.to_dict("records") if _is_frame(episode) else _listed(episode, columns))
        columns.check_length(n_rows := n_rows + len(episodes[-1]))
    labels = np.repeat(np.arange(len(episodes)), [len(episode) for episode in episodes])
    are_arrays = len({getattr(episode, "shape", ())[1:] or id(episode) for episode in episodes}) == 1
    rows = (
        np.concatenate(episodes) if are_arrays and hasattr(episodes[0], "shape") else list(itertools.chain(*episodes))
    )
    log = _of_rows(rows, reader, lambda i: f"episode {labels[i]}, step {i - labels.searchsorted(labels[i])}")
    return log and log._replace(fields=log.fields | {"episode": labels})


def _is_frame(source: Any) -> bool:
    return hasattr(source, "iloc") and hasattr(source, "columns")


def _listed(items: Any, columns: Columns) -> Any:
    if not isinstance(items, Iterable) or isinstance(items, str | bytes):
        raise ValueError(f"each step must be (observation, action, reward, next observation), not {items!r}")
    if not isinstance(items, list | tuple | np.ndarray):
        columns.check_length(len(items) if isinstance(items, Sized) else 0)
        items = list(itertools.islice(items, columns.max_rows + 1))
    columns.check_length(len(items))
    return items


def _is_number(cell: Any) -> bool:
    return not isinstance(cell, tuple | list | Mapping | np.void) and np.size(cell) == 1


def _is_row(item: Any) -> bool:
    """A row holds a number, its reward, where an episode holds only rows."""
    if isinstance(item, Mapping | np.void):
        return True
    return isinstance(item, tuple | list | np.ndarray) and any(map(_is_number, item))


def _of_rows(rows: Any, reader: CellReader, where: Callable[[int], str]) -> Log | None:
    if not len(rows):
        return None
    if names := getattr(getattr(rows[0], "dtype", None), "names", None):
        return _table(names, [np.asarray(rows)[name] for name in names], reader, where)
    if isinstance(rows, np.ndarray) and rows.ndim == 2:
        return _table(None, list(rows.T), reader, where)
    if isinstance(rows[0], Mapping):
        names = list(rows[0])
        if not all(isinstance(row, Mapping) and row.keys() == rows[0].keys() for row in rows):
            raise ValueError(f"each step must have the keys that the first has: {names}")
        return _table(names, [[row[name] for row in rows] for name in names], reader, where)
    lengths = {len(row) if isinstance(row, Sized) else 0 for row in rows}
    if lengths == {5, 6} and reader.columns.header is None:
        rows, lengths = [(*row, False)[:6] for row in rows], {6}
    if len(lengths) > 1:
        raise ValueError(f"each step must have the same number of columns, not {sorted(lengths)}")
    if (names := getattr(rows[0], "_fields", None)) and not reader.columns.chosen:  # a named tuple
        usual = itertools.chain(BY_POSITION, itertools.repeat(""))
        names = [name if field_of(name)[0] else other for name, other in zip(names, usual, strict=False)]
    return _table(names, [[row[k] for row in rows] for k in range(lengths.pop())], reader, where)


def _table(
    header: Sequence[Any] | None, cells: list[Any], reader: CellReader, where: Callable[[int], str]
) -> Log | None:
    """`cells` has a column for each name in `header`."""
    columns = reader.columns
    if header is None and (columns.header or columns.chosen or not len(cells[0])):
        header = range(len(cells))
    elif header is None:
        header = columns.by_position(len(cells), spread=all(_is_number(column[0]) for column in cells))
    by_field = {field: [cells[place] for place in own] for field, own in columns.find(header).items()}
    return reader.read(by_field, where) if len(by_field["reward"][0]) else None
