"""Pieces of plots: panels, curves and their labels, and surfaces."""

from typing import Any

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.figure import Figure

from rl_agents.plots.style import GREY, SCALE, Plot, styled
from rl_envs.compiled import Array


@styled
def panels(title: str, rows: int = 1, columns: int = 1, size: tuple[float, float] = (7, 4.2)) -> tuple[Figure, Any]:
    """A figure and its axes, as from `pyplot.subplots`."""
    figure = Plot(size, layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(rows, columns)


def label(ax: Any, x: str, y: str, legend: str | None = "best", **limits: Any) -> None:
    """Finish a plot of curves, with its legend at that place. `limits` go to `ax.set`."""
    ax.set(xlabel=x, ylabel=y, **limits)
    ax.grid()
    if y.startswith("share"):
        ax.yaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
    if legend:
        ax.legend(loc=legend, fontsize="small")


def curve(ax: Any, values: Array, name: str, **look: Any) -> None:
    """Plot `values` against 1, 2, 3 and so on."""
    ax.plot(np.arange(1, len(values) + 1), values, label=name, **{"linewidth": 1.2} | look)


def level(ax: Any, value: float, name: str) -> None:
    """A dashed line at a value known exactly."""
    ax.axhline(value, color=GREY, linestyle="--", linewidth=1, label=name)


def mark(ax: Any, x: float, y: float, name: str, colour: Any) -> None:
    """Name a curve at one of its points, clear of the names given before."""
    ax.plot(x, y, "o", color=colour, markersize=4)
    crowded = sum(np.hypot(x - text.xy[0], y - text.xy[1]) < 0.035 for text in ax.texts)
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.5}
    ax.annotate(
        name,
        (x, y),
        (8, 11 * crowded - 15) if crowded else (2, -11),
        textcoords="offset points",
        size="small",
        bbox=box,
    )


def shades(count: int) -> Array:
    """Colours for series that have an order, from dark to light."""
    return colormaps["viridis"](np.linspace(0, 0.9, count))


def surface(ax: Any, x: Array, y: Array, heights: Array, **settings: Any) -> Any:
    """Replace `ax` by 3-D axes that show `heights[y, x]`. `settings` go to `set`."""
    solid = ax.figure.add_subplot(ax.get_subplotspec(), projection="3d")
    ax.remove()
    solid.plot_surface(*np.meshgrid(x, y), heights, cmap=SCALE, edgecolor=GREY, linewidth=0.3)
    solid.set(**settings)
    solid.set_box_aspect((1, 1, 0.6), zoom=0.9)
    return solid
