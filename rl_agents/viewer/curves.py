"""The chart of learning curves."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from pygame import Rect, Surface

from rl_agents.viewer.runs import Curve
from rl_envs.compiled import Array
from rl_envs.rendering import canvas
from rl_envs.rendering.charts import Axis, ticks
from rl_envs.rendering.style import INK, MUTED, SERIES

POINTS = 60
MARKS = "●■▲◆"


def averaged(curve: Curve, end: float) -> tuple[Array, Array]:
    """The curve's means over at most `POINTS` equal stretches of x, from 0 to `end`."""
    x, y = curve.x, curve.y
    firsts = np.unique(np.searchsorted(x, np.linspace(0, end, POINTS, endpoint=False), side="right"))
    firsts = firsts[firsts < len(x)]
    if not len(firsts):
        return np.zeros(0), np.zeros(0)
    counts = np.diff(firsts, append=len(x))
    return np.add.reduceat(x, firsts) / counts, np.add.reduceat(y, firsts) / counts


def draw_curves(surface: Surface, area: Rect, curves: Sequence[Curve], names: Sequence[str], unit: float) -> None:
    """Draw the curves that are of the first one's kind on one pair of axes."""
    first = curves[0]
    alike = {index: curve for index, curve in enumerate(curves) if curve[:2] == first[:2]}
    if area.width < 7 * unit or area.height < 5.6 * unit:
        return
    top = _draw_heading(surface, area, first, {index: names[index] for index in alike if len(alike) > 1}, unit)
    plot = Rect(area.x + 3.6 * unit, top + 0.8 * unit, area.width - 5 * unit, area.bottom - top - 2.4 * unit)
    if plot.height < 2 * unit:
        return
    end = max(curve.x[-1] if len(curve.x) else 1 for curve in alike.values())
    lines = {index: averaged(curve, end) for index, curve in alike.items()}
    axis = Axis(plot, *limits([y for _, y in lines.values()]))
    if begun := any(len(x) for x, _ in lines.values()):
        axis.draw(surface, unit)
    else:
        nothing = "no sweep has been made yet" if first.unit == "sweeps" else "no episode has ended yet"
        canvas.text(surface, nothing, plot.center, unit, MUTED)
    for value in ticks(0, end * begun, min(end, plot.width / (7 * unit))):
        at = plot.x + value / end * plot.width, plot.bottom + unit * 0.3
        canvas.text(surface, canvas.figure(value), at, unit * 0.85, MUTED, "midtop")
    for index, (x, y) in reversed(lines.items()):
        colour, seen = SERIES[index], np.isfinite(y)
        points = np.stack([plot.x + x[seen] / end * plot.width, axis.y(y[seen], beyond=20)], axis=1).tolist()
        surface.set_clip(plot.inflate(unit, 2))
        for start, stop in pairwise(points):
            canvas.line(surface, start, stop, colour, max(2, unit / 5.5))
        surface.set_clip(None)
        if points and points[-1][1] <= plot.bottom:
            canvas.text(surface, MARKS[index], points[-1], unit, colour)


def _draw_heading(surface: Surface, area: Rect, curve: Curve, names: dict[int, str], unit: float) -> int:
    """Write the title and then the curves' names, on as many lines as they need. Return where they end."""
    title = canvas.shortened(curve.title, unit, area.width, bold=True)
    last = canvas.text(surface, title, area.topleft, unit, INK, "topleft", bold=True)
    phrases = [(f"{MARKS[index]} {name}", SERIES[index], 1.5 * unit) for index, name in names.items()]
    for phrase, colour, gap in [(f"against {curve.unit}", MUTED, unit / 3), *phrases]:
        words = canvas.shortened(phrase, unit, area.width)
        fits = last.right + gap + canvas.lettering(words, round(unit), colour).width <= area.right
        at = (last.right + gap, last.top) if fits else (area.left, last.bottom)
        last = canvas.text(surface, words, at, unit, colour, "topleft")
    return last.bottom


def limits(lines: list[Array]) -> tuple[float, float]:
    """Limits that leave out the first few episodes if they are so bad that the rest would look flat."""
    values = np.concatenate(lines)
    values = values[np.isfinite(values)]
    if not len(values):
        return 0.0, 1.0
    low, high = values.min(), values.max()
    if len(values) >= 10:
        typical = min(np.quantile(line, 0.25) for line in lines if len(line))
        later = np.concatenate([line[len(line) // 4 :] for line in lines])  # a fall after an edit must be seen
        low = max(low, np.fmin.reduce([typical - 2 * (high - typical), *later])) if typical < high else low
    margin = (high - low) * 0.06
    return low - margin * (low != 0), high + margin
