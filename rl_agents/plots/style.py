"""The look that every plot shares, and how a plot is saved. The hues are those of the envs' own pictures."""

import functools
import io
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import matplotlib
import numpy as np
from matplotlib import rcsetup, ticker
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from rl_envs.files import write_file
from rl_envs.rendering import style as palette

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def colour(rgb: palette.Colour) -> str:
    """A colour of the envs' pictures, as matplotlib writes it."""
    return f"#{palette.packed(rgb):06x}"


SERIES = [*map(colour, (*palette.SERIES, palette.ORANGE, palette.SKY)), "#332288", "#8c6d31", "#882255", "#555555"]
WIDE_RANGE = 20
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


def styled(draw: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A decorator for a function that draws. The user's own matplotlib settings are back afterwards.

    `rc_context` would also undo what pyplot sets at its first figure, without which a notebook shows none.
    """

    @functools.wraps(draw)
    def in_style(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        earlier = {name: matplotlib.rcParams[name] for name in STYLE}
        matplotlib.rcParams.update(STYLE)
        try:
            return draw(*args, **kwargs)
        finally:
            matplotlib.rcParams.update(earlier)

    return in_style


class Plot(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        data = io.BytesIO()
        self.savefig(data, format="png")
        return data.getvalue()


def fit_returns(axes: Any, values: np.ndarray, side: str = "y", name: str = "return") -> None:
    """Fit and name the "x" or "y" axis. Where bad returns dwarf good ones, as on the cliff, it is logarithmic."""
    axis, low, high = getattr(axes, f"{side}axis"), np.nanmin(values), np.nanmax(values)
    if low < -WIDE_RANGE * max(abs(high), 1):
        linear, name = 10 ** math.floor(math.log10(max(abs(high), 1)) + (high > 0)), f"{name} (logarithmic scale)"
        getattr(axes, f"set_{side}scale")("symlog", linthresh=linear)
        steps = (1, 2, 5) if low > -linear * (1000 if side == "y" else 100) else (1,)
        axis.set_major_locator(ticker.SymmetricalLogLocator(base=10, linthresh=linear, subs=steps))
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
    scale = axis.get_transform()
    low, high = scale.transform(np.array([low, high]))
    margin = 0.05 * ((high - low) or 1)
    limits = scale.inverted().transform(np.array([low - margin, high + margin]))
    axes.set(**{f"{side}lim": limits, f"{side}label": name})


def saved(figure: Figure, path: str | os.PathLike[str] | None, dpi: int = 130) -> Figure:
    """`figure`, written to `path` if there is one. The suffix chooses the format, and is `.png` if there is none."""
    if path is not None:
        file = Path(path) if Path(path).suffix else Path(path).with_suffix(".png")
        write_file(file, lambda draft: figure.savefig(draft, format=file.suffix[1:].lower(), dpi=dpi))
    return figure
