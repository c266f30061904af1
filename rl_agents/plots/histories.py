"""One curve over episodes or pulls."""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rl_agents import checks
from rl_agents.history import History
from rl_agents.plots.style import fit_returns, styled
from rl_envs.compiled import Array

COLUMNS = {
    "returns": "return",
    "lengths": "steps in the episode",
    "errors": "RMS error",
    "regrets": "regret",
    "cumulative_regret": "cumulative regret",
}
LABELS = COLUMNS | {"rewards": "mean reward", "optimal": "share of runs on a best arm"}
POINTS, DOTS = 100, 1500


def usual_column(history: History) -> str:
    """The errors if they were measured, as a prediction agent's are, and otherwise the returns."""
    return "returns" if np.isnan(history.errors).all() else "errors"


def plot_history(history: History, column: str | None, ax: Axes | None, label: str | None) -> Axes:
    """What `History.plot` does."""
    column = usual_column(history) if column is None else checks.one_of("column", column, COLUMNS)
    if not len(values := getattr(history, column)):
        raise ValueError("no episode has ended yet: learn for longer, or give the agent a history_interval")
    if np.isnan(values).all():
        needs = "a prediction agent on an env with a table" if column == "errors" else "measure_regret=True"
        raise ValueError(f"the history has no {column}: that needs {needs}")
    if ax is None:
        from matplotlib import pyplot

        ax = axes_in(pyplot.figure(figsize=(8, 4), layout="constrained"))
    draw_curve(ax, values, column, "episode", history.episodes, label)
    return ax


@styled
def axes_in(figure: Figure) -> Axes:
    """Axes that fill `figure`, in the shared style."""
    return figure.subplots()


@styled
def draw_curve(ax: Any, values: Array, name: str, unit: str, numbers: Any = None, label: str | None = None) -> None:
    """A line through the means of up to 100 equal groups of `values`, over faint dots for some single ones.

    :param numbers: where each value lies. By default at 1, 2, 3 and so on.
    """
    numbers = np.arange(1, len(values) + 1) if numbers is None else numbers
    x, y = ([part.mean() for part in np.array_split(each, min(POINTS, len(each)))] for each in (numbers, values))
    [line] = ax.plot(x, y, label=label, marker="o" if len(x) <= 20 else "")
    every = -(-len(values) // DOTS)
    ax.scatter(numbers[::every], values[::every], s=5, color=line.get_color(), alpha=0.2, linewidths=0)
    ax.set(xlabel=unit, ylabel=LABELS[name])
    ax.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
    ax.grid(True)
    if name == "returns" and not np.isnan(y).all():
        fit_returns(ax, np.concatenate([*(each.get_ydata() for each in ax.lines), ax.dataLim.intervaly[1:]]))
    if label is not None:
        ax.legend()
