"""Learning curves and sensitivity plots, on figures that need no display."""

import math
import textwrap
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure

from rl_agents.experiments.outcomes import Outcome
from rl_agents.experiments.reports.summaries import heading
from rl_agents.experiments.reports.tables import printable
from rl_agents.plots.style import INK, MARKERS, SERIES, Plot, fit_returns, styled

if TYPE_CHECKING:
    from rl_agents.experiments.results import Results
    from rl_agents.experiments.sweeping import SweepResults

EXTRA_STYLE: Any = {"axes.grid": True, "text.parse_math": False}  # a $ in an agent's name is only text
DOTS_SHOWN = 200


def _label(text: str, width: int = 40) -> str:
    return textwrap.fill(printable(text), width) or " "


def _look(index: int) -> dict[str, Any]:
    return {"color": SERIES[index % len(SERIES)], "marker": MARKERS[index % len(MARKERS)]}


@styled
@matplotlib.rc_context(EXTRA_STYLE)
def learning_curves(results: "Results") -> Figure:
    """For each env: the deterministic policy's return, the online return, and each run's final return."""
    height = max(4.0, 0.22 * len(results.agents))
    figure = Plot(figsize=(13, 0.7 + height * len(results.envs)), layout="constrained")
    grid = figure.subplots(len(results.envs), 3, sharey="row", squeeze=False, width_ratios=(3, 3, 2))
    legend: dict[tuple[int, str], Any] = {}
    for env, (policy, online, final) in zip(results.envs, grid, strict=True):
        outcomes, means, shade = results[env].outcomes, [], min(0.18, 0.5 / len(results.agents))
        for i, outcome in enumerate(outcomes):
            curves = [outcome.estimate(outcome.column(kind).T, kind == "online") for kind in ("policy", "online")]
            for axes, (value, low, high) in zip((policy, online), curves, strict=True):
                every = (i % 4, 4) if len(value) > 8 else 1
                [line] = axes.plot(outcome.points, value, linewidth=1.6, markersize=4, markevery=every, **_look(i))
                axes.fill_between(outcome.points, low, high, color=line.get_color(), alpha=shade, linewidth=0)
                legend[i, outcome.agent] = line
                means += [value]
            _draw_runs(final, i, outcome)
        first = outcomes[0]
        for axes in (policy, online, final):
            legend |= _draw_baselines(axes, first)
        for axes in (policy, online):
            axes.set(xlim=(first.points[0] / 1.08, first.points[-1] * 1.08), xscale="log", xlabel="env steps")
            axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
            axes.xaxis.set_minor_formatter(ticker.NullFormatter())
        finals = [outcome.final_returns for outcome in outcomes]
        fit_returns(policy, np.concatenate([*means, *finals, [first.optimal, first.random]]))
        if first.task.average_reward:
            policy.set_ylabel(policy.get_ylabel().replace("return", "reward for each step"))
        policy.set_title(f"{_label(heading(first), 60)}\nDeterministic policy{' (exact)' * first.exact}", loc="left")
        online.set_title("Online, while learning", loc="left")
        final.set_title("Final policy of each run", loc="left")
        names = [_label(outcome.agent, 24) for outcome in outcomes]
        final.set_xticks(range(len(names)), names, rotation=35, ha="right", rotation_mode="anchor", fontsize=9)
        final.set_xlim(-0.6, len(names) - 0.4)
    _add_legend(figure, legend)
    return figure


def _add_legend(figure: Figure, lines: dict[tuple[int, str], Any]) -> None:
    """The labels are set afterwards, because matplotlib hides those that start with an underscore."""
    names = [_label(name) for _, name in lines]
    columns = max(1, min(len(names), 170 // (8 + min(40, max(map(len, names))))))
    legend = figure.legend(lines.values(), ["x"] * len(names), loc="outside lower center", ncols=columns)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)


def _draw_runs(axes: Any, position: int, outcome: Outcome) -> None:
    """A dot for each run, or for evenly spaced ranks among very many, and a bar at the mean."""
    returns = np.sort(outcome.final_returns)
    shown = returns[np.linspace(0, len(returns) - 1, min(len(returns), DOTS_SHOWN)).round().astype(int)]
    spread = (np.arange(len(shown)) * 0.618 + 0.5) % 1 - 0.5
    axes.plot(position + 0.6 * spread, shown, linestyle="", markersize=4, alpha=0.55, mew=0, **_look(position))
    axes.hlines(returns.mean(), position - 0.4, position + 0.4, color=_look(position)["color"], linewidth=1.5)


def _optimal_label(outcome: Outcome) -> str:
    return "optimal, seeing everything" if outcome.task.notes else "optimal"


def _draw_baselines(axes: Any, outcome: Outcome) -> dict[tuple[int, str], Any]:
    levels = (_optimal_label(outcome), outcome.optimal, "--"), ("random", outcome.random, ":")
    return {
        (-1, name): axes.axhline(value, color=INK, linestyle=dashes, linewidth=1, zorder=1.5)
        for name, value, dashes in levels
        if not math.isnan(value)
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
