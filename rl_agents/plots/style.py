"""The look that every plot shares, and how a plot is saved. The hues are those of the envs' own pictures."""

import io
import os
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import rcsetup
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from rl_envs.files import write_file
from rl_envs.rendering import style as palette


def colour(rgb: palette.Colour) -> str:
    """A colour of the envs' pictures, as matplotlib writes it."""
    return f"#{palette.packed(rgb):06x}"


SERIES = [*map(colour, (*palette.SERIES, palette.ORANGE, palette.SKY)), "#332288", "#8c6d31", "#882255", "#555555"]
MARKERS = "osD^vP<X>"
INK, GREY = colour(palette.INK), colour(palette.MUTED)
SCALE = ListedColormap([colour(palette.unpacked(c)) for c in palette.VALUES]).with_extremes(bad=colour(palette.FLOOR))
STYLE: Any = {
    "axes.axisbelow": True,
    "axes.prop_cycle": rcsetup.cycler(color=SERIES),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "text.usetex": False,
}
styled = matplotlib.rc_context(STYLE)
"""A decorator for a function that draws. The user's own matplotlib settings are back afterwards."""


class Plot(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        data = io.BytesIO()
        self.savefig(data, format="png")
        return data.getvalue()


def saved(figure: Figure, path: str | os.PathLike[str] | None, dpi: int = 130) -> Figure:
    """`figure`, written to `path` if there is one. The suffix chooses the format, and is `.png` if there is none."""
    if path is not None:
        file = Path(path) if Path(path).suffix else Path(path).with_suffix(".png")
        write_file(file, lambda draft: figure.savefig(draft, format=file.suffix[1:].lower(), dpi=dpi))
    return figure
