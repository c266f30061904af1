"""The picture of a grid world."""

from itertools import pairwise
from typing import Any

import numpy as np
import pygame
from pygame import Rect, Surface, Vector2

from rl_envs.rendering import canvas
from rl_envs.rendering.arrows import arrow_legend, draw_arrows
from rl_envs.rendering.canvas import Size
from rl_envs.rendering.lattice import Lattice
from rl_envs.rendering.layers import Layers
from rl_envs.rendering.scene import TRAIL, Scene
from rl_envs.rendering.style import BLUE, FLOOR, ORANGE, PINK, SKY, WHITE, mix, packed
from rl_envs.rendering.tiles import tile_colour, tile_picture

WIND_ROWS = 0.6  # the height of the wind's labels, in cells


class GridScene(Scene):
    """Tiles, wind, the agent and its trail."""

    def __init__(self, env: Any, size: Size | None = None) -> None:
        super().__init__(env, size)
        area = Rect((0, 0), self.size).inflate(-8, -8)
        if any(env.wind):
            area.height -= round(WIND_ROWS * self._side(area.size, env))
        states = np.arange(env.mdp.n_states, dtype=np.int32).reshape(env.shape)
        self.lattice = Lattice(states, area, directions=env.moves)
        self._layout = None
        self._drawn: tuple[Layers, Surface] | None = None
        self.policy_legend = arrow_legend(self.lattice)

    @staticmethod
    def _side(size: Size, env: Any) -> float:
        return float(min(size[0] / env.shape[1], size[1] / (env.shape[0] + WIND_ROWS * any(env.wind))))

    def natural_size(self) -> Size:
        side, (rows, columns) = min(100.0, self._side((768, 576), self.env)), self.env.shape
        width, height = (max(48, round(n * side / 16) * 16) for n in (columns, rows + WIND_ROWS * any(self.env.wind)))
        return width, height

    def clear(self, surface: Surface) -> None:
        if self._layout is not self.env.layout:
            self._layout, self._drawn = self.env.layout, None
            self._tiles, self._plain = self._draw_tiles(), canvas.blank(self.size)
            self.lattice.paint(self._plain, None)
            self._draw_wind(self._plain)
            self._plain.blit(self._tiles, self.lattice.rect)
        surface.blit(self._plain)

    def paint(self, surface: Surface, layers: Layers) -> None:
        lattice, heat, arrows = self.lattice, layers.heat, layers.policy is not None
        offset, radius = lattice.room_for_agent(heat, arrows) if layers else (Vector2(), lattice.side * 0.36)
        if lattice.gap or not layers:
            self._draw_layers(surface, layers, offset)
        else:  # so many cells are drawn again only when the layers change, with the trail on top
            if self._drawn is None or self._drawn[0] is not layers:
                self._drawn = layers, self._plain.copy()
                self._draw_layers(self._drawn[1], layers, None)
            surface.blit(self._drawn[1])
            self._draw_trail(surface, offset, thin=True)
        if self.shows_agent:
            gaze = (0, 0) if self.env.last_action is None else self.env.moves[self.env.last_action]
            canvas.agent(surface, lattice.centre(*self.env.position) + offset, radius, gaze)

    def _draw_layers(self, surface: Surface, layers: Layers, trail_offset: Vector2 | None) -> None:
        """The colours, then the trail if it has an offset, and then the numbers and arrows."""
        lattice, heat, ground = self.lattice, layers.heat, None
        if heat is not None:
            ground = lattice.paint(surface, heat)
            surface.blit(self._tiles, lattice.rect)
        if trail_offset is not None:
            self._draw_trail(surface, trail_offset, thin=bool(layers))
        if heat is not None:
            lattice.write(surface, heat, low=layers.policy is not None, crossed=set(self.trail))
        if layers.policy is not None:
            draw_arrows(surface, lattice, layers.policy, heat, ground)

    def _draw_tiles(self) -> Surface:
        """All that is not plain floor, on a clear surface."""
        lattice, cells = self.lattice, self.env.cells
        layer = Surface(lattice.rect.size, pygame.SRCALPHA)
        several_starts = (cells == "S").sum() > max(1, cells.size // 3)
        for name, tile in self.env.tiles.items():
            is_plain = tile.reward is None and (tile.kind == "floor" or (tile.kind == "start" and several_starts))
            if is_plain or not (here := cells == name).any():
                continue
            if lattice.gap:
                image = tile_picture(name, tile, lattice.cell(0, 0).width, round(lattice.radius))
                layer.fblits(
                    [(image, lattice.cell(*at).move(-Vector2(lattice.rect.topleft))) for at in np.argwhere(here)]
                )
                continue
            colour = tile_colour(tile) or (BLUE if tile.kind == "start" else PINK)
            if here.sum() <= 16 and tile.kind != "wall":  # a lone goal stays visible however small the cells are
                for at in np.argwhere(here):
                    centre = lattice.centre(*at) - Vector2(lattice.rect.topleft)
                    canvas.disc(layer, centre, max(6, lattice.side), colour, WHITE)
            else:
                marks = canvas.picture(here.ravel()[lattice.shown] * np.uint32(packed(colour)))
                marks.set_colorkey((0, 0, 0))
                layer.blit(pygame.transform.scale(marks, layer.size))
        return layer

    def _draw_wind(self, surface: Surface) -> None:
        lattice, side = self.lattice, self.lattice.side
        strongest = max(map(abs, self.env.wind))
        if not strongest:
            return
        tints = [packed(mix(FLOOR, SKY, 0.45 * abs(wind) / strongest)) for wind in self.env.wind]
        lattice.fill(surface, np.array(tints, np.uint32)[lattice.shown % len(tints)])
        for column, wind in enumerate(self.env.wind if side >= 18 else ()):
            if wind:
                at = lattice.centre(self.env.shape[0] - 0.5 + WIND_ROWS / 2, column)
                words = f"{'↑' if wind > 0 else '↓'}{abs(wind)}{'±1' * self.env.stochastic_wind}"
                canvas.text(surface, words, at, side * (0.27 if self.env.stochastic_wind else 0.36), BLUE, bold=True)
                for row in range(self.env.shape[0]):
                    for k in range(count := min(abs(wind), 3)):
                        tip = lattice.centre(row + (k - count / 2 + 0.15) * 0.2 * np.sign(wind), column)
                        for wing in -1, 1:
                            end = tip + Vector2(wing * 0.17, 0.14 * np.sign(wind)) * side
                            canvas.line(surface, tip, end, mix(FLOOR, BLUE, 0.4), side / 26)

    def _draw_trail(self, surface: Surface, offset: Vector2, thin: bool) -> None:
        lattice, columns = self.lattice, self.env.shape[1]
        reach = 1.5 + max(map(abs, self.env.wind)) + self.env.stochastic_wind
        points = [lattice.centre(*divmod(state, columns)) + offset for state in self.trail]
        for index, (start, end) in enumerate(pairwise(points)):
            if 0 < start.distance_to(end) <= reach * lattice.side:  # a longer move was a teleport
                fresh = 1 - (len(points) - 2 - index) / TRAIL
                colour = mix(FLOOR, ORANGE, 0.2 + 0.8 * fresh)
                width = max(2, round(lattice.side * (0.04 if thin else 0.06))) * 2 - 1
                if start.x == end.x or start.y == end.y:
                    pygame.draw.line(surface, colour, start, end, width)
                else:
                    canvas.line(surface, start, end, colour, width)
                canvas.disc(surface, start + (0.5, 0.5), width / 2, colour)
