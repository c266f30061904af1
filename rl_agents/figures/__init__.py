"""Figures of Sutton & Barto, *Reinforcement Learning*, second edition. Each is one function.

The first line of its docstring names it, and the rest is its caption: what was chosen here, or differs from the book.
"""

import inspect
import re
import textwrap
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from rl_agents import checks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["NAMES", "draw", "full_name", "script"]

_BY_MODULE = {
    "bandits": "2.1 2.2 2.3 2.4 2.5 2.6",
    "planning": "3.2 3.5 4.1 4.2 4.3",
    "blackjack": "5.1 5.2",
    "importance": "5.3 5.4",
    "walks": "example-6.2 6.2 7.2 12.3 12.6 12.8",
    "control": "example-6.5 example-6.6 6.3 6.5",
    "paths": "7.4 example-12.1",
    "mazes": "8.2 8.4 8.5 example-8.4",
    "updates": "8.7 8.8",
    "long_walk": "9.1 9.2 9.5 9.10",
    "mountain_car": "10.1 10.2 10.3 10.4 12.10 12.11",
    "access_control": "10.5",
    "baird": "11.2 11.5 11.6",
    "corridor": "13.1 13.2",
}
_MODULES = {
    name if name.startswith("example") else f"figure-{name}": module
    for module, names in _BY_MODULE.items()
    for name in names.split()
}
NAMES = tuple(sorted(_MODULES, key=lambda name: [*map(int, re.findall(r"\d+", name))]))
"""The name of every figure, in the book's order."""


def full_name(name: str) -> str:
    """The entry of `NAMES` for a name typed like "2.2", "Fig. 2.2" or "example 6.6"."""
    typed = re.fullmatch(r"\s*(?:(ex)(?:ample)?|fig(?:ure)?)?[-_. ]*(\d+)[-_.](\d+)\s*", str(name).lower())
    full = f"{'example' if typed[1] else 'figure'}-{typed[2]}.{typed[3]}" if typed else None
    if full not in _MODULES:
        raise ValueError(f"there is no figure {name!r}; there are {', '.join(NAMES).replace('figure-', '')}")
    return full


def script(name: str) -> Callable[..., "Figure"]:
    """The function that computes and draws a figure."""
    name = full_name(name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), re.sub("[-.]", "_", name))


def description(name: str) -> tuple[str, str]:
    """A figure's summary, and its caption, which may be empty."""
    summary, _, caption = (inspect.getdoc(script(name)) or "").partition("\n\n")
    return summary, caption


def averages_runs(name: str) -> bool:
    """Whether a figure is a mean over runs, and so takes their number."""
    return "runs" in inspect.signature(script(name)).parameters


def draw(name: str, runs: int | None = None) -> "Figure":
    """Compute a figure, and return it as a matplotlib `Figure`.

    :param name: a figure's number, such as "2.2", or an example's, such as "example-6.6".
    :param runs: how many runs to average instead of the usual number. A figure that averages none refuses it.
    """
    from rl_agents.plots.style import GREY, styled

    if runs is not None and not averages_runs(name):
        raise ValueError(f"runs has no effect, since {full_name(name)} averages no runs")
    figure = styled(script(name))(**({} if runs is None else {"runs": checks.whole("runs", runs, 1)}))
    if caption := description(name)[1]:
        figure.supxlabel(textwrap.fill(caption, int(15 * figure.get_figwidth())), size="small", color=GREY)
    return figure
