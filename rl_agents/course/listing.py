"""A function's source as a notebook shows it. It is read from the installed code, so a lesson cannot drift from it."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer


class Listing(NamedTuple):
    code: str
    marked: list[int]  # line numbers, from 1

    def __repr__(self) -> str:
        return self.code

    def _repr_html_(self) -> str:
        style = "color: black; padding: 0.5em; white-space: pre-wrap"
        return highlight(self.code, PythonLexer(), HtmlFormatter(noclasses=True, hl_lines=self.marked, prestyles=style))


def show(function: Callable[..., Any], *marked: str) -> Listing:
    """The source of a function or a method, for the last line of a notebook's cell.

    :param function: such as `SarsaRule.update`.
    :param marked: pieces of text. The lines that hold one are highlighted, and one that no line holds is an error.
    """
    name = f"{function.__module__}.{function.__qualname__}"
    lines = [f"# {name}", *textwrap.dedent(inspect.getsource(function)).splitlines()]
    for piece in marked:
        if not any(piece in line for line in lines):
            raise ValueError(f"no line of {name} holds {piece!r}")
    return Listing("\n".join(lines), [n for n, line in enumerate(lines, 1) if any(piece in line for piece in marked)])
