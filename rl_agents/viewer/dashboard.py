"""The whole picture: each run's env with its overlays, legend and numbers, and the curves."""

import math
import time
from collections.abc import Sequence

import numpy as np
import pygame
from pygame import Rect, Surface

from rl_agents.plots.quantities import Quantities
from rl_agents.viewer.curves import MARKS, draw_curves
from rl_agents.viewer.overlays import layers_of, on_one_scale
from rl_agents.viewer.planning import Planning
from rl_agents.viewer.runs import Acting, Run
from rl_agents.viewer.slice_scene import SliceReader, SliceScene
from rl_envs.rendering import Heat, Layers, Scene, canvas
from rl_envs.rendering.chain import ChainScene
from rl_envs.rendering.grid import GridScene
from rl_envs.rendering.other_envs import FrameScene, scene_for
from rl_envs.rendering.style import FAINT, INK, MUTED, PAPER, RED, SERIES

HEADER, LEGEND, FACTS, CHART = 2.2, 2.0, 1.5, 12  # heights, in units of text
SMALL_TEXT, NARROW = 0.8, 30  # the panels' text is smaller if they are stacked, or less than this many units wide
BOARDS_BESIDE_CHART = 0.68  # of the width


class Panel:
    """One run's part of the dashboard."""

    def __init__(self, run: Run) -> None:
        self._slice, self._corner = run.slice, (0, 0)
        self._use(run)
        self.scene = self._new_scene(None)
        self.natural_size = self.scene.size

    def show(self, run: Run) -> None:
        """Show `run` in the same place, reading its agent and env afresh."""
        self._use(run)
        earlier, self.scene = self.scene, self._new_scene(self.scene.size)
        self.scene.follow(earlier)

    def _new_scene(self, size: canvas.Size | None) -> Scene:
        reader = self.quantities
        scene = SliceScene(reader, size) if isinstance(reader, SliceReader) else scene_for(self.run.env, size)
        scene.shows_agent = not isinstance(self.run, Planning)
        return scene

    def _use(self, run: Run) -> None:
        self.run = run
        self.quantities = Quantities(run.env) if self._slice is None else SliceReader(run, self._slice)
        self.layers, self.missing = Layers(), ""
        self._read: tuple[object, ...] = ()
        self._next_read = 0.0

    def cell_at(self, point: canvas.Point) -> tuple[int, int] | None:
        """The row and column of the grid's cell that was last drawn at `point`, if there is one."""
        if isinstance(self.scene, GridScene):
            cells, (rows, columns) = self.scene.lattice.rect.move(self._corner), self.scene.env.shape
            if cells.collidepoint(point):
                x, y = int(point[0] - cells.x), int(point[1] - cells.y)
                return y * rows // cells.height, x * columns // cells.width
        return None

    @property
    def has_overlays(self) -> bool:
        return self.run.has_agent and not isinstance(self.scene, FrameScene)

    def refresh(self, colouring: str | None, policy: bool, fast: bool) -> None:
        """Read the agent if it may have changed. While the run goes `fast`, a slow agent is read less often."""
        run, start = self.run, time.perf_counter()
        if not self.has_overlays:
            return
        if self.quantities.outdated:
            self.quantities, self._read = Quantities(run.env), ()
        follows = self.quantities.is_bandit or (self._slice is not None and self._slice.has_free_dimensions)
        version = 0 if type(run) is Acting and not follows else (run.episode, run.steps)
        wanted = colouring, policy, version
        if wanted == self._read or (fast and wanted[:2] == self._read[:2] and start < self._next_read):
            return
        truth = isinstance(self.scene, ChainScene)
        self.layers, self.missing = layers_of(self.quantities, run.agent, colouring, policy, truth)
        self._read, self._next_read = wanted, start + min(1.0, 8 * (time.perf_counter() - start))

    def draw(self, surface: Surface, area: Rect, layers: Layers, unit: float, index: int | None, facts: bool) -> None:
        """Draw in `area`. `index` picks the colour and mark of the run's curve, if it shares the dashboard."""
        room = max(8, area.height - round((HEADER + LEGEND + FACTS * facts) * unit))
        width, height = self.natural_size
        if isinstance(self.scene, GridScene | FrameScene | SliceScene):
            tall = min(room, round(area.width * height / width))
        else:
            tall = min(room, round(area.width * 0.7))
        place = Rect(area.x, area.y + HEADER * unit + (room - tall) // 2, area.width, tall).clip(surface.get_rect())
        if place.size != self.scene.size:
            trail, self.scene = self.scene, self._new_scene(place.size)
            self.scene.follow(trail)
        self.scene.draw(surface.subsurface(place), layers)
        self._corner = place.topleft
        top = place.top - unit * 0.6
        name, colour = (self.run.name, INK) if index is None else (f"{MARKS[index]} {self.run.name}", SERIES[index])
        words, spare = self.run.status(), area.width - canvas.lettering(name, round(unit * 1.25), colour, True).width
        size = np.clip((spare - 2 * unit) / (0.55 * len(words) + 1), 0.75 * unit, unit)  # to keep the name whole
        words = canvas.shortened(words, size, area.width - 8)
        status = canvas.text(surface, words, (area.right - 4, top), size, MUTED, "bottomright")
        name = canvas.shortened(name, unit * 1.25, status.left - area.x - unit, bold=True)
        canvas.text(surface, name, (area.x + 4, top), unit * 1.25, colour, "bottomleft", bold=True)
        row = Rect(area.x + 4, place.bottom, area.width - 8, LEGEND * unit)
        self._draw_legend(surface, row, layers, unit)
        if facts:
            at = row.move(0, (LEGEND + FACTS) / 2 * unit).midleft
            letters = sum(len(label + value) + 3 for label, value in self.run.facts)
            size = min(unit, row.width / (0.57 * letters + 1))
            for label, value in self.run.facts:
                at = canvas.text(surface, label + " ", at, size, MUTED, "midleft").midright
                at = canvas.text(surface, value + "   ", at, size, INK, "midleft", bold=True).midright

    def _draw_legend(self, surface: Surface, row: Rect, layers: Layers, unit: float) -> None:
        size, left = unit * 0.9, row.left
        if layers.heat:
            left = _colour_bar(surface, row, layers.heat, unit)
        elif self.missing:
            left = canvas.text(
                surface, canvas.shortened(self.missing, size, row.width), row.midleft, size, RED, "midleft"
            ).right
        if layers.policy is not None and layers.policy.shape[1] > 1:
            words = canvas.shortened(self.scene.policy_legend, size, row.right - left - unit)
            canvas.text(surface, words, row.midright, size, MUTED, "midright")


def _colour_bar(surface: Surface, row: Rect, heat: Heat, unit: float) -> int:
    """Draw the legend of `heat`, in smaller text if `row` is short, and return where it ends."""
    low = "≤ " * bool(np.fmin.reduce(heat.values, None) < heat.low) + canvas.figure(heat.low)
    high = f" {canvas.figure(heat.high)}" + " (log scale)" * heat.logarithmic
    size = min(unit * 0.9, row.width * 0.84 / (0.62 * (len(heat.title + high) + 11)))
    title = canvas.text(surface, heat.title, row.midleft, size, INK, "midleft")
    bar = Rect(0, 0, min(unit * 10, row.width * 0.16), unit * 0.8)
    room = max(size * 4.2, canvas.lettering(low + " ", round(size), MUTED).width)  # so that the bar seldom moves
    bar.midleft = round(title.right + size * 0.6 + room), row.centery
    canvas.text(surface, low + " ", bar.midleft, size, MUTED, "midright")
    surface.blit(pygame.transform.scale(canvas.picture(heat.scale[None]), bar.size), bar)
    pygame.draw.rect(surface, FAINT, bar, 1)
    return canvas.text(surface, high, bar.midright, size, MUTED, "midleft").right


class Dashboard:
    """A panel for each run, and one chart of their learning curves.

    :param colouring: the overlay that colours the states, if any.
    :param policy: whether the policy is drawn.
    :param curves: whether there is a chart of the runs' curves.
    :param facts: whether each run's latest numbers are written under it.
    """

    def __init__(self, runs: Sequence[Run], colouring: str | None, policy: bool, curves: bool, facts: bool) -> None:
        self.panels = [Panel(run) for run in runs]
        self.colouring, self.policy, self.curves, self.facts = colouring, policy, curves, facts
        self.charted = list(runs)

    def show(self, runs: Sequence[Run]) -> None:
        """Give each panel a run: another, or its own after a change. The chart keeps the first runs."""
        for panel, run in zip(self.panels, runs, strict=True):
            panel.show(run)

    def natural_size(self, unit: float) -> tuple[float, float]:
        """A size in which the envs are about as large as their own frames, with text `unit` pixels high."""
        (width, height), count = self.panels[0].natural_size, len(self.panels)
        scale = min(1.0, 1300 / (width * count))
        extras = HEADER + LEGEND + FACTS * self.facts + 1.5 + (CHART + 1) * self.curves
        return max(560, width * scale) * count + unit * (count + 1), height * scale + extras * unit

    def advance(self, steps: int, trail: bool = True) -> None:
        """Advance every run. A few steps are taken one at a time, if they are to leave a `trail`.

        Beside an agent that learns, which may take millions of steps, the other runs take only one.
        """
        learning = any(panel.run.learns and not panel.run.finished for panel in self.panels)
        for count in [1] * steps if steps <= 8 and trail else [steps]:
            for panel in self.panels:
                if not panel.run.finished:
                    panel.run.advance(count if panel.run.learns == learning else min(count, 1))
                    panel.scene.track()

    @property
    def finished(self) -> bool:
        return all(panel.run.finished for panel in self.panels)

    def draw(self, surface: Surface, unit: float, fast: bool = False) -> None:
        """Draw on all of `surface`, with text `unit` pixels high."""
        for panel in self.panels:  # first, so that the last picture stays whole while this compiles
            panel.refresh(self.colouring, self.policy, fast and not panel.run.finished)
        surface.fill(PAPER)
        area, count = surface.get_rect().inflate(-2 * unit, -1.5 * unit), len(self.panels)
        columns, boards, chart = self._arrange(area, unit)
        if self.curves:
            draw_curves(surface, chart, [run.curve() for run in self.charted], [run.name for run in self.charted], unit)
        rows = math.ceil(count / columns)
        width, height = (boards.width + unit) / columns - unit, boards.height / rows
        text = unit * (SMALL_TEXT if rows > 1 or width < NARROW * unit else 1)
        for index, layers in enumerate(on_one_scale([panel.layers for panel in self.panels])):
            row, column = divmod(index, columns)
            place = Rect(boards.x + column * (width + unit), boards.y + row * height, width, height)
            self.panels[index].draw(surface, place, layers, text, index if count > 1 else None, self.facts)

    def _arrange(self, area: Rect, unit: float) -> tuple[int, Rect, Rect]:
        """How many panels go in a row, their room and the chart's: whichever way leaves the envs largest."""
        (width, height), count, ways = self.panels[0].natural_size, len(self.panels), []
        for columns in {1, math.ceil(count / 2), count}:
            rows = math.ceil(count / columns)
            words = (HEADER + LEGEND + FACTS * self.facts) * unit * rows * (SMALL_TEXT if rows > 1 else 1)
            gaps, widest = unit * (columns - 1), area.width * BOARDS_BESIDE_CHART
            for beside in False, self.curves:
                room = (widest, area.height) if beside else (area.width, area.height - CHART * unit * self.curves)
                scale = min((room[0] - gaps) / (width * columns), (room[1] - words) / (height * rows))
                boards = area.copy()
                if beside:
                    boards.width = round(max(scale * width * columns + gaps, min(38 * unit * columns, widest)))
                    chart = Rect(boards.right + 2 * unit, area.y, area.right - boards.right - 2 * unit, area.height)
                    chart.inflate_ip(0, -0.3 * area.height)
                else:
                    boards.height = round(max(scale * height, 8) * rows + words) if self.curves else area.height
                    top = boards.bottom + unit / 2
                    chart = Rect(area.x + 4, top, area.width - 8, area.bottom - top)
                ways.append((scale, columns, boards, chart))
        return max(ways, key=lambda way: way[:2])[1:]
