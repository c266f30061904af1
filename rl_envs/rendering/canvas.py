"""Smooth text and shapes on a pygame surface. None of it needs a display."""

import math
import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pygame
from pygame import Rect, Surface, Vector2

from rl_envs.compiled import Array
from rl_envs.rendering.style import INK, ORANGE, PAPER, WHITE, Colour, mix

Point = tuple[float, float] | Vector2
Size = tuple[int, int]
SMOOTH = 4  # sprites are drawn this many times too large, and then shrunk


def blank(size: Size, colour: Colour = PAPER) -> Surface:
    surface = Surface(size, 0, 32)
    surface.fill(colour)
    return surface


def pixels(surface: Surface) -> Array:
    """A new array [height, width, 3] of the surface."""
    frame = np.empty((surface.height, surface.width, 3), np.uint8)
    pygame.image.frombuffer(frame.data, surface.size, "RGB").blit(surface)
    return frame


def from_pixels(frame: Array) -> Surface:
    return pygame.image.frombytes(frame.tobytes(), frame.shape[1::-1], "RGB")


def fit(surface: Surface, image: Surface) -> None:
    """Draw `image` in the middle of `surface`, as large as it fits."""
    place = image.get_rect().fit(surface.get_rect())
    surface.blit(pygame.transform.smoothscale(image, place.size), place)


def picture(colours: Array) -> Surface:
    """A surface of packed colours [height, width]."""
    surface = Surface(colours.shape[::-1], 0, 32)
    pygame.surfarray.blit_array(surface, colours.T)
    return surface


def sprite(size: Size, edge: Colour, paint: Callable[[Surface], object]) -> Surface:
    """What `paint` draws on a clear surface `SMOOTH` times `size`, shrunk. `edge` is the colour of its outline."""
    large = Surface((size[0] * SMOOTH, size[1] * SMOOTH), pygame.SRCALPHA)
    large.fill((*edge, 0))
    paint(large)
    return pygame.transform.smoothscale(large, size)


def stamp(surface: Surface, image: Surface, centre: Point) -> None:
    surface.blit(image, (round(centre[0] - image.width / 2), round(centre[1] - image.height / 2)))


@cache
def _font(size: int, bold: bool) -> pygame.font.Font:
    """DejaVu Sans, which comes with matplotlib and has Greek letters, arrows and suits."""
    pygame.font.init()
    pygame.register_quit(_font.cache_clear)  # closing one of Gymnasium's envs quits pygame, which ends every font
    folder = Path(find_spec("matplotlib").origin).parent / "mpl-data/fonts/ttf"  # type: ignore[union-attr, arg-type]
    return pygame.font.Font(folder / ("DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"), size)


@lru_cache(4096)
def lettering(words: str, size: int, colour: Colour, bold: bool = False) -> Surface:
    return _font(max(size, 1), bold).render(words, True, colour)


def text(
    surface: Surface,
    words: str,
    at: Point,
    size: float,
    colour: Colour = INK,
    anchor: str = "center",
    bold: bool = False,
) -> Rect:
    """Write `words` with their `anchor`, which is an attribute of `Rect`, at `at`."""
    image = lettering(words, round(size), colour, bold)
    place = image.get_rect(**{anchor: (round(at[0]), round(at[1]))})
    surface.blit(image, place)
    return place


@lru_cache(256)
def shortened(words: str, size: float, width: float, bold: bool = False) -> str:
    """`words` on one line, cut short if they are wider than `width`."""
    font, kept = _font(max(round(size), 1), bold), " ".join(words.replace("\0", " ").split())[:200]
    if font.size(kept)[0] <= width:
        return kept
    while kept and font.size(kept + "…")[0] > width:
        kept = kept[:-1]
    return kept and kept + "…"


def figure(value: float, digits: int = 3) -> str:
    """A number in few characters. Thousands become "k" only if they have more than `digits` digits."""
    for power, suffix in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if max(power * 0.9995, 10**digits - 0.5) <= abs(value) < power * 999.5:
            return figure(value / power, min(digits, 3)) + suffix
    if abs(value) < 1:
        value = round(value, digits) + 0.0
    return f"{value:.{digits if abs(value) < 10**digits - 0.5 else 3}g}".replace("-", "−")


@lru_cache(4096)
def number(value: float, size: int, width: float, colour: Colour) -> Surface:
    """`value` within `width` pixels: with fewer digits if need be, then with no leading zero, and then smaller."""
    short = figure(value, 2)
    for words in figure(value), short, re.sub(r"^(−?)0\.", r"\1.", short):
        if (image := lettering(words, size, colour)).width <= width:
            return image
    while size > 1 and image.width > width:
        image = lettering(words, size := size - 1, colour)
    return image


@lru_cache(512)
def _box(size: Size, fill: Colour | None, radius: int, outline: Colour | None, width: int) -> Surface:
    def paint(large: Surface) -> None:
        if fill:
            pygame.draw.rect(large, fill, large.get_rect(), border_radius=radius * SMOOTH)
        if outline:
            pygame.draw.rect(large, outline, large.get_rect(), width * SMOOTH, radius * SMOOTH)

    return sprite(size, outline or fill or PAPER, paint)


def box(
    surface: Surface, rect: Rect, fill: Colour | None, radius: float, outline: Colour | None = None, width: float = 1
) -> None:
    if rect.width > 0 and rect.height > 0:
        surface.blit(_box(rect.size, fill, round(radius), outline, max(1, round(width))), rect)


def disc(
    surface: Surface, centre: Point, radius: float, fill: Colour | None, outline: Colour | None = None, width: float = 1
) -> None:
    side = max(2, round(2 * radius))
    stamp(surface, _box((side, side), fill, side, outline, max(1, round(width))), centre)


def polygon(surface: Surface, points: Sequence[Point], colour: Colour) -> None:
    whole = [(round(x), round(y)) for x, y in points]
    pygame.draw.aalines(surface, colour, True, whole)
    pygame.draw.polygon(surface, colour, whole)


def line(surface: Surface, start: Point, end: Point, colour: Colour, width: float = 1) -> None:
    pygame.draw.aaline(surface, colour, start, end, max(1, round(width)))


def arrow(surface: Surface, start: Point, end: Point, colour: Colour, width: float) -> None:
    tail, tip = Vector2(start), Vector2(end)
    if (length := tail.distance_to(tip)) >= 1:
        back = (tail - tip) / length * min(length, 2.2 * width + 4)
        line(surface, tail, tip + back * 0.8, colour, width)
        polygon(surface, [tip, tip + back + back.rotate(90) * 0.5, tip + back - back.rotate(90) * 0.5], colour)


@lru_cache(1024)
def pointer(direction: tuple[int, int], length: int, colour: Colour, centred: bool = False) -> Surface:
    """An arrow towards (rows down, columns right), from the sprite's centre or through it. No direction is a ring."""

    def paint(large: Surface) -> None:
        centre, reach = Vector2(large.size) / 2, length * SMOOTH
        if direction == (0, 0):
            pygame.draw.circle(large, colour, centre, reach * 0.45, max(SMOOTH, reach // 8))
            return
        shaft, head = max(SMOOTH * 0.55, reach * 0.07), max(reach * 0.42, min(reach * 0.7, 4 * SMOOTH))
        half = [(0, shaft), (reach - head, shaft), (reach - head, head * 0.62), (reach, 0)]
        angle, back = math.degrees(math.atan2(*direction)), reach / 2 if centred else 0
        outline = half + [(x, -y) for x, y in half[::-1]]
        pygame.draw.polygon(large, colour, [centre + Vector2(x - back, y).rotate(angle) for x, y in outline])

    return sprite(((length + 2) * (1 if centred else 2),) * 2, colour, paint)


@lru_cache(128)
def _agent(radius: int, gaze: tuple[int, int]) -> Surface:
    def paint(large: Surface) -> None:
        centre, r, look = Vector2(large.size) / 2, radius * SMOOTH, Vector2(gaze[::-1])
        for colour, share in (WHITE, 1.0), (mix(ORANGE, INK, 0.75), 0.9), (ORANGE, 0.8):
            pygame.draw.circle(large, colour, centre, r * share)
        for side in (-1, 1) if radius >= 8 else ():
            eye = centre + Vector2(side * 0.28, -0.1) * r + look * r * 0.14
            pygame.draw.circle(large, WHITE, eye, r * 0.23)
            pygame.draw.circle(large, INK, eye + look * r * 0.08, r * 0.125)

    return sprite((2 * radius + 2,) * 2, WHITE, paint)


def agent(surface: Surface, centre: Point, radius: float, gaze: tuple[int, int] = (0, 0)) -> None:
    """The agent, looking towards (rows down, columns right)."""
    stamp(surface, _agent(max(5, round(radius)), gaze), centre)
