"""Rows and columns of cells, each standing for one entry of an array. Its cost depends on pixels, not on cells."""

from collections.abc import Container, Iterator, Sequence
from functools import cached_property

import numpy as np
import pygame
from pygame import Rect, Surface, Vector2

from rl_envs.compiled import Array
from rl_envs.rendering import canvas
from rl_envs.rendering.layers import Heat, ink_on
from rl_envs.rendering.style import FLOOR, PAPER, packed, unpacked

Directions = Sequence[tuple[int, int]]
FRAMED = 9  # cells of this many pixels or more have gaps between them
LEGIBLE = 7.5  # the smallest text
SPLIT = 4  # and these can be split by action


class Lattice:
    """Cells that fill `area`.

    :param entries: [rows, columns], the index that each cell stands for.
    :param square: whether cells are square, and centred in `area`.
    :param directions: for each action, the side of a cell (rows down, columns right) that shows it.
    """

    def __init__(self, entries: Array, area: Rect, square: bool = True, directions: Directions = ()) -> None:
        self.entries, self.directions = entries, directions
        rows, columns = entries.shape
        sides = [max(area.width, 1) / columns, max(area.height, 1) / rows]
        self.width, self.height = (int(s) if s >= FRAMED else s for s in ([min(sides)] * 2 if square else sides))
        self.side = min(self.width, self.height)
        self.rect = Rect(0, 0, max(1, round(self.width * columns)), max(1, round(self.height * rows)))
        self.rect.center = area.center
        self.gap = max(1, round(self.side / 45)) if self.side >= FRAMED else 0
        self.radius = self.side * 0.11
        self.shown = entries[np.ix_(_spread(rows, self.rect.height), _spread(columns, self.rect.width))]
        """The entries, thinned out to one a pixel if there are more."""

    def centre(self, row: float, column: float) -> Vector2:
        return Vector2(self.rect.x + (column + 0.5) * self.width, self.rect.y + (row + 0.5) * self.height)

    def cell(self, row: int, column: int) -> Rect:
        """A cell without its gaps."""
        corner = self.centre(row - 0.5, column - 0.5)
        return Rect(corner, (max(1, self.width), max(1, self.height))).inflate(-2 * self.gap, -2 * self.gap)

    def cells(self) -> Iterator[tuple[int, Vector2]]:
        """Each entry and its centre."""
        for row, entries in enumerate(self.entries.tolist()):
            for column, entry in enumerate(entries):
                yield entry, self.centre(row, column)

    def paint(self, surface: Surface, heat: Heat | None) -> Array:
        """Colour the cells. Return the packed colour of each one's middle, in the shape of `shown`."""
        if heat is None:
            colours = np.full(self.shown.shape, packed(FLOOR), np.uint32)
        elif self.splits(heat):
            parts = heat.colours(heat.values[self.shown])
            surface.blit(canvas.picture(parts.take(self._wedges)), self.rect)
            self._frame(surface)
            return np.sort(parts)[..., parts.shape[-1] // 2] if self.gap else parts[..., 0]
        else:
            colours = heat.colours(heat.by_state[self.shown])
        self.fill(surface, colours)
        return colours

    def fill(self, surface: Surface, colours: Array) -> None:
        """Give the cells packed colours, in the shape of `shown`."""
        surface.blit(pygame.transform.scale(canvas.picture(colours), self.rect.size), self.rect)
        self._frame(surface)

    def splits(self, heat: Heat) -> bool:
        """Whether each action gets its own part of a cell."""
        return heat.values.ndim == 2 and len(self.directions) > 0 and self.side >= SPLIT

    def text_size(self, heat: Heat, low: bool) -> float:
        """The size in which `write` would write, or 0 if there is no room."""
        if self.splits(heat):
            size = self.side * 0.155 * (len(self.directions) <= 4)
        else:
            size = min(self.width * 0.19, self.height * 0.28) if low else min(self.width * 0.25, self.height * 0.55)
        return size if size >= LEGIBLE else 0.0

    def write(self, surface: Surface, heat: Heat, low: bool = False, crossed: Container[int] = ()) -> None:
        """Write each value in its cell, near the bottom if `low`. Where the trail `crossed`, on a plain background."""
        if not (size := self.text_size(heat, low)):
            return
        places, room = [Vector2(0, 0.31 * low * self.height)], 0.86 * self.width
        if self.splits(heat):
            places = [Vector2(right * 0.255, down * 0.36) * self.side for down, right in self.directions]
            room = 0.42 * self.side
        values = (heat.values if self.splits(heat) else heat.by_state[:, None])[self.entries.ravel()]
        colours = heat.colours(values)
        for (entry, centre), *row in zip(self.cells(), values.tolist(), colours.tolist(), strict=True):
            for value, colour, place in zip(*row, places, strict=True):
                if value == value and not (heat.sparse and abs(value) < 0.005):
                    image = canvas.number(value, round(size), room, ink_on(colour))
                    if entry in crossed:
                        surface.fill(unpacked(colour), image.get_rect(center=centre + place).inflate(0, -size / 5))
                    canvas.stamp(surface, image, centre + place)

    def room_for_agent(self, heat: Heat | None, low: bool) -> tuple[Vector2, float]:
        """Where the agent hides none of what `write` writes: its offset from a cell's centre, and its radius."""
        if heat is None or not self.text_size(heat, low):
            return Vector2(), 0.24 * self.side
        if low and not self.splits(heat):
            return round(Vector2(0, -0.1) * self.side), 0.24 * self.side
        return round(Vector2(-0.35, -0.24) * self.side), 0.14 * self.side

    def _frame(self, surface: Surface) -> None:
        if self.gap:
            surface.blit(self._gaps, self.rect)

    @cached_property
    def _gaps(self) -> Surface:
        def paint(large: Surface) -> None:
            large.fill(PAPER)
            hole = large.get_rect().inflate(-2 * self.gap * canvas.SMOOTH, -2 * self.gap * canvas.SMOOTH)
            pygame.draw.rect(large, (*PAPER, 0), hole, border_radius=round(self.radius * canvas.SMOOTH))

        one = canvas.sprite((int(self.width), int(self.height)), PAPER, paint)
        gaps = Surface(self.rect.size, pygame.SRCALPHA)
        gaps.fblits([(one, (x, y)) for x in range(0, gaps.width, one.width) for y in range(0, gaps.height, one.height)])
        return gaps

    @cached_property
    def _wedges(self) -> Array:
        """For each pixel, its place in an array [rows, columns, actions]."""
        row, down = np.divmod((np.arange(self.rect.height)[:, None] + 0.5) / self.rect.height * len(self.entries), 1)
        column, right = np.divmod((np.arange(self.rect.width) + 0.5) / self.rect.width * self.entries.shape[1], 1)
        down, right = down - 0.5, right - 0.499
        nearness = [
            (down * d + right * r) / np.hypot(d, r) if d or r else 0 * down * right + 0.2 for d, r in self.directions
        ]
        return (row * self.entries.shape[1] + column).astype(np.intp) * len(nearness) + np.argmax(nearness, axis=0)


def _spread(count: int, most: int) -> Array:
    """All indices below `count`, or `most` of them evenly spread."""
    return np.arange(count) if count <= most else np.linspace(0, count - 1, most).round().astype(np.intp)
