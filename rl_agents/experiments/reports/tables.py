"""Tables for the terminal, for HTML and for CSV. In each, users' text stays text."""

import csv
import html
import io
import math
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rl_envs.files import write_file
from rl_envs.notebook import as_text

CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
ABSENT = "-"
PADDING = "padding: .25em .8em"  # not every notebook gives cells any


class TextTable(NamedTuple):
    """Text in columns. The first `n_names` columns are names, and the rest are figures."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    n_names: int = 1

    def text(self) -> str:
        """Aligned columns. No cell is wrapped or cut, and none can send the terminal a command."""
        from rich.cells import cell_len

        lines = [[printable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        for row in lines:
            for i, width in enumerate(widths):
                gap = " " * (width - cell_len(row[i]))
                row[i] = row[i] + gap if i < self.n_names else gap + row[i]
        body = ["  ".join(row).rstrip() for row in lines]
        return "\n".join([printable(self.title), *body, *map(printable, self.notes)])

    def html(self) -> str:
        def line(tag: str, row: Sequence[str]) -> str:
            sides = ["left"] * self.n_names + ["right"] * len(row)
            pairs = zip(sides, row, strict=False)
            cells = (f'<{tag} style="{PADDING}; text-align: {side}">{escaped(cell)}</{tag}>' for side, cell in pairs)
            return f"<tr>{''.join(cells)}</tr>"

        body = "\n".join(line("td", row) for row in self.rows)
        notes = "".join(f"<p><small>{escaped(note)}</small></p>" for note in self.notes)
        table = f"<table><thead>{line('th', self.header)}</thead><tbody>{body}</tbody></table>"
        title = f"<h3>{escaped(self.title)}</h3>\n" if self.title else ""
        return f'{title}<div class="table">{table}</div>{notes}'


class Sentences(NamedTuple):
    """A title over a list of statements."""

    title: str
    lines: Sequence[str]

    def text(self) -> str:
        return "\n".join([printable(self.title), *(f"- {printable(line)}" for line in self.lines)])

    def html(self) -> str:
        items = "".join(f"<li>{escaped(line)}</li>" for line in self.lines)
        return f"<h3>{escaped(self.title)}</h3>\n<ul>{items}</ul>"


Section = TextTable | Sentences


class Summary(str):
    """Sentences and tables as text. A notebook shows them as HTML."""

    sections: Sequence[Section] = ()

    @classmethod
    def of(cls, sections: Sequence[Section]) -> "Summary":
        summary = cls("\n\n".join(section.text() for section in sections))
        summary.sections = sections
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return as_text("\n".join(section.html() for section in self.sections))


def printable(text: str) -> str:
    """`text` with control characters spelled out."""
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def escaped(text: str) -> str:
    """`text` as HTML."""
    return html.escape(printable(text))


def figure(value: float) -> str:
    """A number to about four significant digits."""
    if not math.isfinite(value):
        return ABSENT if math.isnan(value) else str(value)
    size = abs(value)
    if size >= 1e9 or 1e-12 < size < 1e-3:
        return f"{value:.2e}"
    return f"{value:z,.{0 if size >= 1000 else 1 if size >= 100 else 2 if size >= 1 else 3}f}"


def span(low: float, high: float) -> str:
    """An interval."""
    return ABSENT if math.isnan(low) else f"[{figure(low)}, {figure(high)}]"


def percent(share: float) -> str:
    """A share. Only none shows as 0%, and only all as 100%."""
    if math.isnan(share):
        return ABSENT
    return "<1%" if 1e-12 < share < 0.005 else ">99%" if 0.995 <= share < 1 - 1e-12 else f"{share:.0%}"


def write_csv(path: str | os.PathLike[str], header: Iterable[str], rows: Iterable[Iterable[Any]]) -> Path:
    """NaN is left blank, and text that a spreadsheet would take for a formula gets a leading apostrophe."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return f"'{value}" if FORMULA.match(value) else value
        return "" if value != value else value

    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(cell, header))
    writer.writerows(map(cell, row) for row in rows)
    return write_file(path, text.getvalue().encode(errors="backslashreplace"))
