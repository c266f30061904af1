"""The pictures of a grid's tiles."""

from functools import lru_cache

import pygame
from pygame import Surface, Vector2

from rl_envs.grids.tiles import Tile
from rl_envs.rendering import canvas
from rl_envs.rendering.style import BLUE, GREEN, INK, MUTED, PAPER, PINK, RED, WALL, WHITE, Colour, mix

COLOURS = {"wall": WALL, "goal": GREEN, "hole": INK, "cliff": RED, "start": BLUE, "custom": PINK}


def tile_colour(tile: Tile) -> Colour | None:
    """The colour of a tile that the agent cannot walk across: a wall, an exit, or a teleport on entry."""
    return None if tile.standable and not tile.terminal else COLOURS.get(tile.kind, PINK)


@lru_cache(256)
def tile_picture(name: str, tile: Tile, side: int, radius: int) -> Surface:
    """A tile of `side` pixels. One that can be stood on is clear but for its marks."""
    colour = tile_colour(tile)
    reward = side >= 36 and tile.reward is not None

    def paint(large: Surface) -> None:
        whole, s = large.get_rect(), large.width
        if colour:
            pygame.draw.rect(large, colour, whole, border_radius=radius * canvas.SMOOTH)
        elif tile.kind != "floor":
            pygame.draw.rect(large, COLOURS[tile.kind], whole, max(4, s // 22), radius * canvas.SMOOTH)
        centre = Vector2(s / 2, s * (0.4 if reward else 0.5))
        if tile.kind == "goal":
            points = [centre + Vector2(0, -s * (0.125 if k % 2 else 0.29)).rotate(36 * k) for k in range(10)]
            pygame.draw.polygon(large, WHITE, points)
        elif tile.kind == "hole":
            for share, shade in (0.27, MUTED), (0.22, INK), (0.15, WALL), (0.11, INK):
                pygame.draw.circle(large, shade, centre, s * share)
        elif tile.kind == "cliff":
            for x, depth in (-0.22, 0.1), (0.22, 0.14), (0.0, 0.24):
                points = [centre + Vector2(x + dx, y) * s for dx, y in ((-0.14, -0.2), (0.14, -0.2), (0, depth))]
                pygame.draw.polygon(large, mix(RED, PAPER, 0.45 if x else 0.85), points)

    image = canvas.sprite((side, side), colour or COLOURS.get(tile.kind, PAPER), paint)
    if side >= 24 and tile.kind in ("start", "custom"):
        if colour:
            canvas.text(
                image,
                name,
                (side / 2, side * (0.4 if reward else 0.5)),
                side * min(0.4, 1.2 / len(name)),
                INK,
                bold=True,
            )
        else:
            badge = (side * 0.83, side * 0.17)
            canvas.disc(image, badge, side * 0.15, COLOURS[tile.kind])
            canvas.text(
                image,
                name,
                badge,
                side * min(0.19, 0.38 / len(name)),
                WHITE if tile.kind == "start" else INK,
                bold=True,
            )
    if reward and tile.reward is not None:
        words = "+" * (tile.reward > 0) + canvas.figure(tile.reward)
        if colour:
            canvas.text(image, words, (side / 2, side * 0.81), side * 0.2, WHITE, bold=True)
        else:
            label = canvas.lettering(words, round(side * 0.15), INK, True).get_rect(topleft=(side * 0.07, side * 0.05))
            canvas.box(image, label.inflate(side * 0.12, side * 0.08), PINK, radius)
            canvas.text(image, words, label.center, side * 0.15, INK, bold=True)
    return image
