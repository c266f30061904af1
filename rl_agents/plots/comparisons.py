"""Learning curves and sensitivity plots, on figures that need no display."""

import math
import textwrap
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure

from rl_agents.experiments.outcomes import Outcome
from rl_agents.experiments.reports import tables
from rl_agents.experiments.reports.summaries import heading
from rl_agents.plots.style import INK, MARKERS, SERIES, Plot, fit_returns, styled

if TYPE_CHECKING:
    from rl_agents.experiments.results import Results
    from rl_agents.experiments.sweeping import SweepResults

EXTRA_STYLE: Any = {"axes.grid": True, "text.parse_math": False}  # a $ in an agent's name is only text
DOTS_SHOWN = 200


def _label(text: str, width: int = 50) -> str:
    return textwrap.fill(tables.printable(text), width) or " "


def _look(index: int) -> dict[str, Any]:
    return {"color": SERIES[index % len(SERIES)], "marker": MARKERS[index % len(MARKERS)]}


@styled
@matplotlib.rc_context(EXTRA_STYLE)
def learning_curves(results: "Results") -> Figure:
    """For each env: the return without exploration, the return while learning, and each run's final return."""
    names = [_label(agent) for agent in results.agents]
    line = 0.2 * max(name.count("\n") + 1 for name in names)
    height, legend_rows = max(4.0, 1.2 + (line + 0.08) * len(names)), math.ceil((len(names) + 2) / _columns(names))
    size = 11 + 0.08 * _longest(names), 0.4 + line * legend_rows + height * len(results.envs)
    figure = Plot(figsize=size, layout="constrained")
    grid = figure.subplots(len(results.envs), 3, squeeze=False, width_ratios=(4, 4, 3))
    legend: dict[tuple[int, str], Any] = {}
    for env, (policy, online, final) in zip(results.envs, grid, strict=True):
        outcomes = results[env].outcomes
        first, name = outcomes[0], "reward a step" if outcomes[0].task.average_reward else "return"
        online.sharey(policy)
        online.tick_params(labelleft=False)
        shown = [np.array([level for level, _ in _levels(first).values()])]
        for axes, kind in (policy, "policy"), (online, "online"):
            for i, outcome in enumerate(outcomes):
                legend[i, outcome.agent] = curve = _draw_curve(axes, outcome, kind, i, len(outcomes))
                shown.append(curve.get_ydata())
            for label, (level, look) in _levels(first).items():
                legend[-1, label] = axes.axhline(level, **look)
        fit_returns(policy, np.concatenate(shown), "y", name)
        _draw_final_scores(final, outcomes, name)
        policy.set_title(f"{_label(heading(first), 70)}\nThe policy so far, without exploration", loc="left")
        online.set_title("While learning, exploration included", loc="left")
    _add_legend(figure, dict(sorted(legend.items(), key=lambda entry: entry[0][0] < 0)))
    return figure


def _draw_curve(axes: Any, outcome: Outcome, kind: str, index: int, n_agents: int) -> Any:
    """The mean over runs in its 95% interval. Return the line."""
    points, (value, low, high) = outcome.points, outcome.estimate(outcome.column(kind).T, kind == "online")
    every = (index % 4, 4) if len(value) > 12 else 1
    [line] = axes.plot(points, value, linewidth=1.6, markersize=4, markevery=every, **_look(index))
    axes.fill_between(points, low, high, color=line.get_color(), alpha=min(0.18, 0.5 / n_agents), linewidth=0)
    axes.set(xscale="log", xlim=(points[0] / 1.08, points[-1] * 1.08), xlabel="env steps (logarithmic scale)")
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    return line


def _draw_final_scores(axes: Any, outcomes: list[Outcome], name: str) -> None:
    """A row for each agent, the best on top: a dot for each run, a bar at the mean, and the mean in figures."""
    order = sorted(range(len(outcomes)), key=lambda i: -outcomes[i].final_returns.mean())
    for row, i in enumerate(order):
        returns = np.sort(outcomes[i].final_returns)
        shown = returns[np.linspace(0, len(returns) - 1, min(len(returns), DOTS_SHOWN)).round().astype(int)]
        spread = (np.arange(len(shown)) * 0.618 + 0.5) % 1 - 0.5
        axes.plot(shown, row + 0.5 * spread, linestyle="", markersize=5, alpha=0.6, mew=0, **_look(i))
        axes.vlines(returns.mean(), row - 0.35, row + 0.35, color=INK, linewidth=1.5, zorder=3)
        mean = tables.figure(returns.mean()).replace("-", "−", 1)
        axes.text(1.03, row, mean, transform=axes.get_yaxis_transform(), va="center", weight="bold", color=INK)
    goals = [entry for label, entry in _levels(outcomes[0]).items() if label != "random"]
    for level, look in goals:
        axes.axvline(level, **look)
    fit_returns(axes, np.concatenate([*(o.final_returns for o in outcomes), [level for level, _ in goals]]), "x", name)
    if axes.get_xscale() == "linear":
        axes.xaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.set_yticks(range(len(order)), [_label(outcomes[i].agent) for i in order])
    axes.set_ylim(len(order) - 0.4, -0.6)
    axes.grid(False, axis="y")
    axes.set_title("Final policy: each run, and the mean", loc="left")


def _longest(labels: list[str]) -> int:
    return max(len(line) for label in labels for line in label.split("\n"))


def _columns(labels: list[str]) -> int:
    return max(1, 170 // (8 + _longest(labels)))


def _add_legend(figure: Figure, lines: dict[tuple[int, str], Any]) -> None:
    """The labels are set afterwards, because matplotlib hides those that start with an underscore."""
    names = [_label(name) for _, name in lines]
    legend = figure.legend(lines.values(), ["x"] * len(names), loc="outside lower center", ncols=_columns(names))
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)


def _optimal_label(outcome: Outcome) -> str:
    return "optimal, seeing everything" if outcome.task.notes else "optimal"


def _levels(outcome: Outcome) -> dict[str, tuple[float, dict[str, Any]]]:
    """The scores to mark, each with the look of its line: the optimum or else the threshold, and random."""
    goal = (
        (_optimal_label(outcome), outcome.optimal, "--") if outcome.exact else ("solved", outcome.task.threshold, "-.")
    )
    return {
        label: (level, {"color": INK, "linestyle": dashes, "linewidth": 1, "zorder": 1.5})
        for label, level, dashes in (goal, ("random", outcome.random, ":"))
        if not math.isnan(level)
    }


@styled
@matplotlib.rc_context(EXTRA_STYLE)
def sensitivity(results: "SweepResults") -> Figure:
    """A panel for each setting that varies, with the others held at their chosen values."""
    names = [name for name, values in results.grid.items() if len(values) > 1] or list(results.grid)
    figure = Plot(figsize=(max(7.0, 4.5 * len(names)), 4.4), layout="constrained")
    panels, first = figure.subplots(1, len(names), sharey=True, squeeze=False)[0], results.search.outcomes[0]
    legend, shown = {}, []
    for name, axes in zip(names, panels, strict=True):
        values, estimates = zip(*results.along(name), strict=True)
        positions = _place(axes, values)
        order = np.argsort(positions)
        mean, low, high = np.array(estimates).T
        [legend[0, "mean and 95% interval"]] = axes.plot(positions[order], mean[order], **_look(0))
        axes.fill_between(positions[order], low[order], high[order], color=SERIES[0], alpha=0.15, linewidth=0)
        fresh = results.fresh_score
        legend[1, "chosen, on fresh seeds"] = axes.errorbar(
            positions[results.chosen_index(name)],
            fresh.value,
            np.nan_to_num([[fresh.value - fresh.low], [fresh.high - fresh.value]]).clip(0),
            capsize=4,
            linestyle="",
            zorder=3,
            **_look(1),
        )
        if first.exact:
            legend[2, _optimal_label(first)] = axes.axhline(first.optimal, color=INK, linestyle="--", linewidth=1)
        axes.set_xlabel(_label(name))
        shown += [*mean, *fresh, first.optimal]
    fit_returns(panels[0], np.array([*shown, first.random] if np.isnan(shown).all() else shown))
    figure.suptitle(f"{_label(heading(first), 80)}\n{results.measure}", fontsize=11)
    _add_legend(figure, legend)
    return figure


def _place(axes: Any, values: tuple[Any, ...]) -> np.ndarray:
    """Positions for a setting's values: numbers lie on a linear or a logarithmic axis, and the rest in a row."""
    numeric = all(isinstance(value, int | float) and math.isfinite(value) for value in values)
    positions = np.array(values, float) if numeric else np.arange(len(values), dtype=float)
    if numeric and positions.min() > 0 and positions.max() >= 8 * positions.min():
        axes.set_xscale("log")
        axes.minorticks_off()
    every = math.ceil(len(values) / 10)
    labels = [f"{value:.3g}" if isinstance(value, float) else _label(str(value), 18) for value in values]
    axes.set_xticks(positions[::every], labels[::every])
    return positions
