"""From a log's cells to an array of numbers for each field."""

import contextlib
import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rl_agents.logs.columns import Columns
from rl_agents.logs.text import numbers_in
from rl_agents.spaces.observations import AnyText
from rl_agents.wording import counted
from rl_envs.compiled import Array


class Log(NamedTuple):
    """Each field is an array [rows, numbers], with NaN for a blank. "episode" has a label for each row."""

    fields: dict[str, Array]
    where: Callable[[int], str]
    """Names a row for a message."""


class CellReader:
    """Text counts as a number only if it `reads_text`, and then has that `decimal` mark, if it is known."""

    def __init__(self, columns: Columns, reads_text: bool, decimal: str | None = ".") -> None:
        self.columns, self.reads_text, self.decimal = columns, reads_text, decimal
        self.observations = observations = columns.observations
        self.is_text = [isinstance(x, AnyText) for _, x in observations.leaves for _ in range(math.prod(x.shape))]

    def read(self, cells: Mapping[str, Sequence[Any]], where: Callable[[int], str]) -> Log:
        """`cells` has each field's columns."""
        lengths = {len(column) for own in cells.values() for column in own}
        if len(lengths) > 1:
            raise ValueError(f"the log's columns differ in length: {sorted(lengths)}")
        self.columns.check_length(*lengths)
        fields = {}
        for field, own in cells.items():
            if field == "episode":
                fields[field] = np.asarray(own[0])
                continue
            texts = self.is_text if field.endswith("observation") else [False] * self.columns.widths[field]
            parts = [texts] if len(own) == 1 else [[text] for text in texts]
            fields[field] = np.hstack([self._column(field, *pair, where) for pair in zip(own, parts, strict=True)])
        return Log(fields, where)

    def _column(self, field: str, cells: Any, texts: list[bool], where: Callable[[int], str]) -> Array:
        """`texts` says of each value in a cell whether it is text."""
        if texts == [True]:
            return np.array([str(cell) for cell in cells], object)[:, None]
        array = None if any(texts) else self._at_once(cells, len(texts))
        if array is not None and self.columns.fits(field, array.shape[1:], len(texts)):
            return array.reshape(len(cells), len(texts))
        rows = []
        for i, cell in enumerate(cells):
            try:
                row = self._values(cell, texts, field)
                if len(row) != len(texts):
                    raise ValueError(f"has {counted(len(row), 'number')}, not {len(texts)}")
            except ValueError as error:
                if not (field == "next_observation" or (field.startswith("next_") and cell is None)):
                    raise ValueError(f"in {where(i)}: the {field} {reprlib.repr(cell)} {error}") from None
                row = [math.nan] * len(texts)  # which will do if the episode has terminated
            rows.append(row)
        array = np.array(rows, object if any(texts) else None)
        return array if any(texts) or array.dtype != object else array.astype(float)

    def _at_once(self, cells: Any, width: int) -> Array | None:
        """The cells as an array, if they are all valid and of one kind."""
        with contextlib.suppress(ValueError):
            is_text = self.reads_text and set(map(type, cells)) == {str}
            array = self._from_text(cells, width) if is_text else np.asarray(cells)
            if (array := np.array(array.tolist()) if array.dtype == object else array).dtype.kind in "biuf":
                return array
        return None

    def _from_text(self, cells: Any, width: int) -> Array:
        for kind in (int, float) if self.decimal == "." else (int,):
            with contextlib.suppress(ValueError, OverflowError):
                return np.fromiter(map(kind, cells), kind, len(cells))
        places = {text: k for k, text in enumerate(set(cells))}
        return np.array([numbers_in(text, width, self.decimal) for text in places])[[places[text] for text in cells]]

    def _values(self, cell: Any, texts: list[bool], field: str) -> list[Any]:
        if isinstance(cell, str):
            if not self.reads_text or any(texts):
                raise ValueError("is text: convert it, or give the path of the CSV file that it came from")
            return numbers_in(cell, len(texts), self.decimal)
        if field.endswith("observation") and len(texts) == len(self.is_text):
            parts = self.observations.parts(cell)
        else:
            parts = [np.asarray(cell)]
        values = [value for part in parts for value in part.ravel().tolist()]
        if not all(isinstance(value, str if text else int | float) for value, text in zip(values, texts, strict=False)):
            raise ValueError("is not a number" if len(texts) == 1 else "is not a list of numbers")
        if len(parts) == 1 and parts[0].ndim > 1 and not self.columns.fits(field, parts[0].shape, len(values)):
            raise ValueError(f"cannot have the shape {parts[0].shape}")
        return values
