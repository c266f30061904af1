"""Overlays for an env that has no map of its own to carry them: a slice of its observations, beside its picture."""

from collections import deque
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pygame
from gymnasium import spaces
from pygame import Rect, Surface, Vector2

from rl_agents.plots.observed import Observed
from rl_agents.plots.slices import Slice
from rl_agents.viewer.runs import Run
from rl_envs.compiled import Array
from rl_envs.rendering import Layers, Scene, canvas, taxi
from rl_envs.rendering.arrows import arrow_legend, draw_arrows
from rl_envs.rendering.canvas import Size
from rl_envs.rendering.charts import action_table, state_bars, ticks
from rl_envs.rendering.lattice import Lattice
from rl_envs.rendering.layers import ink_on
from rl_envs.rendering.other_envs import has_picture, scene_for
from rl_envs.rendering.scene import TRAIL
from rl_envs.rendering.style import INK, MUTED, ORANGE, WHITE

WIDTH, HEIGHT = 520, 416  # of the slice's part of the picture
SIGNS = {"up": "↑", "down": "↓", "left": "←", "right": "→", "coast": "○"}


class SliceReader:
    """Reads a run's agent over a slice, as `Quantities` does over states. The slice follows the agent."""

    is_bandit = outdated = False

    def __init__(self, run: Run, cut: Slice) -> None:
        self.run, self.cut, self.observed = run, cut, Observed(cut.env, cut.coordinates, run.agent)
        self.trail: deque[Array] = deque(maxlen=TRAIL)
        """The latest points of the episode. It starts again after a step that `track` missed."""
        self._seen: tuple[int, int] = -1, -1

    def track(self) -> None:
        """Note where the agent is, if that can be told."""
        if (now := (self.run.episode, self.run.steps)) != self._seen:
            if now != (self._seen[0], self._seen[1] + 1):
                self.trail.clear()
            if (observation := self.run.observation) is not None:
                self.trail.append(self.cut.coordinates.point(observation))
            self._seen = now

    def read(self, name: str, agent: Any) -> Array:
        self.track()
        if self.trail:
            self.cut.pass_through(self.trail[-1])
        values, space = self.observed.read(name, agent, self.cut.points), self.cut.env.action_space
        if name != "policy" or isinstance(space, spaces.Discrete):
            return values
        share = values[:, :1] / max(1e-9, np.fmax.reduce(abs(values[:, 0])))
        return np.hstack([-share, share]).clip(0)  # drawn like the chances of two actions, "−" and "+"


class SliceScene(Scene):
    """The env's own picture, if it has one, and to its right the cells of a slice."""

    def __init__(self, reader: SliceReader, size: Size | None = None) -> None:
        self.reader, self.cut, env = reader, reader.cut, reader.run.env
        self._picture = scene_for(env) if has_picture(env) else None
        self._beside = min(WIDTH, HEIGHT * self._picture.size[0] // self._picture.size[1]) if self._picture else 0
        super().__init__(env.unwrapped, size)
        (width, height), cut = self.size, self.cut
        left = width * self._beside // (WIDTH + self._beside)
        self._picture = self._picture and scene_for(env, (max(1, left), height))
        self.unit = unit = max(6.0, 16 * min(height / HEIGHT, (width - left) / WIDTH))
        area = Rect(left + 5 * unit, 1.6 * unit, max(1, width - left - 6 * unit), max(1, height - 4.8 * unit))
        space = cut.env.action_space
        numbers = [str(space.start + i) for i in range(space.n)] if isinstance(space, spaces.Discrete) else ["−", "+"]
        self.names = cut.names or numbers
        if len(cut.dims) == 1:  # bars, over a table with a row for each action
            self.bars, area = Rect(area.topleft, (area.width, area.height * 0.5)), area.inflate(0, -area.height * 0.58)
            area.bottom = round(height - 3.2 * unit)
            pairs = cut.cells * len(self.names) + np.arange(len(self.names))[::-1, None]
            self.lattice = Lattice(pairs, area, square=False)
            return
        moves = cut.moves or ()
        self.lattice = Lattice(cut.cells, area, bool(moves), [move for move in moves if any(move)])
        self.signs = [SIGNS.get(name.lower(), name[:1].upper()) for name in self.names]
        self.signs = self.signs if cut.names and len(set(self.signs)) == len(self.signs) else numbers
        keys = zip(self.signs, self.names, moves or [(0, 0)] * len(self.names), strict=False)
        spelled = [f"{sign} {name}" for sign, name, move in keys if sign != name and not any(move)]
        self.policy_legend = ", ".join([arrow_legend(self.lattice)] * bool(moves) + spelled) or "the likeliest action"
        if not isinstance(space, spaces.Discrete):
            self.policy_legend = "the action's sign and size"

    def natural_size(self) -> Size:
        return WIDTH + self._beside, HEIGHT

    def track(self) -> None:
        self.reader.track()
        if self._picture is not None:
            self._picture.track()

    def paint(self, surface: Surface, layers: Layers) -> None:
        if self._picture is not None:
            self._picture.draw(surface.subsurface((0, 0), self._picture.size))
        self._draw_axes(surface)
        if len(self.cut.dims) == 1:
            self._draw_line(surface, layers)
        else:
            self._draw_plane(surface, layers)

    def _place(self, point: Array) -> Vector2:
        """Where a point lies in the picture. One that is outside the slice is at its edge."""
        shares = []
        for value, middles in zip(point[self.cut.dims], self.cut.values, strict=True):
            cell = (value - middles[0]) / (np.ptp(middles) or 1) * (len(middles) - 1)
            shares.append(float(np.clip(np.nan_to_num((cell + 0.5) / len(middles)), 0, 1)))
        rect, up = self.lattice.rect, shares[1] if len(shares) > 1 else 1.0
        return Vector2(rect.x + shares[0] * rect.width, rect.y + (up if self.cut.downward else 1 - up) * rect.height)

    def _cell(self, point: Array) -> tuple[int, int]:
        """The row and column that hold a point."""
        x, y = self._place(point) - self.lattice.rect.topleft
        return min(int(y / self.lattice.height), len(self.cut.cells) - 1), min(
            int(x / self.lattice.width), self.cut.cells.shape[1] - 1
        )

    def _draw_axes(self, surface: Surface) -> None:
        cut, rect, unit, small = self.cut, self.lattice.rect, self.unit, self.unit * 0.85
        for k, (dim, axis, middles) in enumerate(zip(cut.dims, cut.axes, cut.values, strict=True)):
            most = rect.height / (2 * unit) if k else rect.width / (4 * unit)
            marks = middles if axis.step and len(middles) <= most else ticks(middles[0], middles[-1], most)
            for value in marks:
                x, y = self._place(np.where(np.arange(len(cut.held)) == dim, value, cut.held))
                at, anchor = ((rect.left - unit / 3, y), "midright") if k else ((x, rect.bottom + unit / 4), "midtop")
                canvas.text(surface, axis.label(value), at, small, MUTED, anchor)
        canvas.text(surface, cut.axes[0].name, (rect.centerx, rect.bottom + 1.6 * unit), small, INK, "midtop")
        for axis in cut.axes[1:]:
            upright = pygame.transform.rotate(canvas.lettering(axis.name, round(small), INK), 90)
            canvas.stamp(
                surface, upright, (rect.left - (2.4 if axis.step == 1 and not axis.labels else 4) * unit, rect.centery)
            )
        top = rect.top if len(cut.dims) > 1 else self.bars.top
        caption = canvas.shortened(cut.caption, small, rect.width + 4 * unit)
        canvas.text(surface, caption, (rect.right, top - unit / 4), small, MUTED, "bottomright")

    def _draw_line(self, surface: Surface, layers: Layers) -> None:
        if layers.heat is not None:
            state_bars(surface, self.bars, layers.heat, None, self.unit)
        by_action = layers.heat if layers.heat is not None and layers.heat.values.ndim == 2 else None
        action_table(surface, self.lattice, by_action, layers.policy, self.names[::-1], self.unit)
        if self.reader.trail:
            canvas.agent(surface, self._place(self.reader.trail[-1]) - (0, self.unit * 0.8), self.unit * 0.7)

    def _draw_plane(self, surface: Surface, layers: Layers) -> None:
        lattice, heat, policy, moves = self.lattice, layers.heat, layers.policy, self.cut.moves
        going = np.any(moves, axis=1) if moves else np.zeros(len(self.names), bool)
        if heat is not None and heat.values.ndim == 2 and moves:
            heat = replace(heat, values=heat.values[:, going])
        ground = lattice.paint(surface, heat)
        if self.cut.is_taxi_map:
            self._draw_taxi_map(surface)
        offset, radius = lattice.room_for_agent(heat, policy is not None) if moves else (Vector2(), self.unit * 0.6)
        trail = [self._place(point) + offset for point in self.reader.trail]
        for start, end in pairwise(trail):
            if start.distance_to(end) < (1.5 * lattice.side if moves else lattice.rect.width / 2):  # else it jumped
                canvas.line(surface, start, end, ORANGE, self.unit / 6)
        if heat is not None:
            crossed = {self.cut.cells[self._cell(point)] for point in self.reader.trail}
            lattice.write(surface, heat, low=policy is not None, crossed=crossed)
        if policy is not None and moves:
            draw_arrows(surface, lattice, policy[:, going], heat, ground)
        if policy is not None:
            self._draw_signs(surface, np.where(going, 0, np.nan_to_num(policy)), ground)
        if trail:
            canvas.agent(surface, trail[-1], radius)

    def _draw_signs(self, surface: Surface, policy: Array, ground: Array) -> None:
        """In some of the cells, the sign of the likeliest action, if that is no move on a grid. Likelier is larger."""
        lattice, (rows, columns) = self.lattice, self.lattice.entries.shape
        down, across = (
            1 if side > 0.7 * self.unit else int(np.ceil(1.2 * self.unit / side))
            for side in (lattice.height, lattice.width)
        )
        for row in range(down // 2, rows, down):
            for column in range(across // 2, columns, across):
                chances = policy[lattice.entries[row, column]]
                if chances.max() > max(chances.min(), 0.5 * bool(self.cut.moves)):
                    ink = ink_on(ground[row * len(ground) // rows, column * ground.shape[1] // columns])
                    size = self.unit * (0.5 + 0.5 * chances.max()) * (1.3 if self.cut.moves else 1)
                    size = min(size, 0.8 * down * lattice.height, 0.8 * across * lattice.width)
                    at = lattice.centre(row - 0.08, column)
                    canvas.text(surface, self.signs[chances.argmax()], at, size, ink, bold=True)

    def _draw_taxi_map(self, surface: Surface) -> None:
        lattice = self.lattice
        for row, column in taxi.WALLS:
            ends = lattice.centre(row - 0.5, column + 0.5), lattice.centre(row + 0.5, column + 0.5)
            pygame.draw.line(surface, INK, *ends, max(2, round(lattice.side / 14)))
        for name, (row, column), colour in taxi.STOPS:
            canvas.disc(surface, at := lattice.centre(row - 0.34, column + 0.34), lattice.side * 0.14, colour, WHITE)
            canvas.text(surface, name, at, lattice.side * 0.18, WHITE, bold=True)
