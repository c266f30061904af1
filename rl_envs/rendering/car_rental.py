"""The picture of Jack's car rental."""

import math
from typing import Any

import numpy as np
import pygame
from pygame import Rect, Surface

from rl_envs.rendering import canvas
from rl_envs.rendering.canvas import Size
from rl_envs.rendering.charts import action_table, ticks
from rl_envs.rendering.lattice import Lattice
from rl_envs.rendering.layers import Layers, ink_on
from rl_envs.rendering.scene import Scene
from rl_envs.rendering.style import BLUE, INK, MUTED, ORANGE, WHITE, mix
from rl_envs.wording import counted


class RentalScene(Scene):
    """The two lots, and beside them every state by the cars at each."""

    policy_legend = "likeliest move, from lot 1 to lot 2"

    def __init__(self, env: Any, size: Size | None = None) -> None:
        super().__init__(env, size)
        area, unit, count = self.area, self.unit, env.max_cars + 1
        side = max(1, min(area.height - 2.6 * unit, area.width * 0.5))
        states = np.arange(count**2).reshape(count, count)[::-1]
        self.lattice = Lattice(states, Rect(area.right - side, area.centery - side / 2 - unit * 1.2, side, side))
        self.left = Rect(area.topleft, (max(2, area.width - side - 4.5 * unit), area.height))
        columns = math.ceil(math.sqrt(env.max_cars * 4.5))
        spaces = np.zeros((math.ceil(env.max_cars / columns), columns), int)
        self.lots = [
            Lattice(spaces, Rect(area.x, area.y + area.height * top, self.left.width, area.height * 0.22), square=False)
            for top in (0.07, 0.5)
        ]

    def paint(self, surface: Surface, layers: Layers) -> None:
        unit, env = self.unit, self.env
        for number, (lot, cars) in enumerate(zip(self.lots, env.cars, strict=True), 1):
            canvas.text(
                surface,
                f"lot {number}: {counted(cars, 'car')}",
                lot.rect.move(0, -3).topleft,
                unit,
                INK,
                "bottomleft",
                True,
            )
            lot.paint(surface, None)
            for space in range(cars):
                _car(surface, lot.cell(*divmod(space, lot.entries.shape[1])))
        if env.last_action is not None:
            moved, at = env.last_action - env.max_move, (self.left.centerx, self.left.y + self.left.height * 0.36)
            words = f"{'↓' if moved > 0 else '↑'} {abs(moved)} sent overnight" if moved else "none sent overnight"
            canvas.text(surface, words, at, unit, MUTED)
        self._draw_states(surface, layers)
        by_action = layers.heat if layers.heat and layers.heat.values.ndim == 2 else None
        if by_action or layers.policy is not None:
            pairs = env.state * env.n_actions + np.arange(env.n_actions)[None]
            place = Rect(self.left.x, self.left.bottom - unit * 3.4, self.left.width, unit * 2)
            row = Lattice(pairs, place, square=False)
            action_table(surface, row, by_action, layers.policy, [], unit)
            canvas.text(
                surface, "moves from this state", row.rect.move(0, -3).topleft, unit * 0.85, MUTED, "bottomleft"
            )
            for move in ticks(-env.max_move, env.max_move, min(2 * env.max_move, 12)):
                canvas.text(surface, canvas.figure(move), row.centre(0.85, move + env.max_move), unit * 0.8, MUTED)

    def _draw_states(self, surface: Surface, layers: Layers) -> None:
        lattice, unit, most = self.lattice, self.unit, self.env.max_cars
        colours = lattice.paint(surface, layers.heat)
        if layers.policy is not None and lattice.side >= 11:
            for (state, centre), colour in zip(lattice.cells(), colours.ravel(), strict=True):
                if not np.isnan(chances := layers.policy[state]).all():
                    move = int(np.nanargmax(chances)) - self.env.max_move
                    canvas.text(
                        surface, canvas.figure(move) if move else "·", centre, lattice.side * 0.55, ink_on(colour)
                    )
        for cars in ticks(0, most, min(most, 5)):
            left, below = lattice.centre(most - cars, -0.5), lattice.centre(most + 0.5, cars)
            canvas.text(surface, f"{cars:.0f} ", left, unit * 0.85, MUTED, "midright")
            canvas.text(surface, f"{cars:.0f}", below, unit * 0.85, MUTED, "midtop")
        canvas.text(surface, "cars at lot 2", lattice.rect.move(0, unit * 1.3).midbottom, unit * 0.85, MUTED, "midtop")
        upright = pygame.transform.rotate(canvas.lettering("cars at lot 1", round(unit * 0.85), MUTED), 90)
        canvas.stamp(surface, upright, lattice.rect.move(-unit * 2.4, 0).midleft)
        first, second = self.env.cars
        canvas.box(surface, lattice.cell(most - first, second).inflate(6, 6), None, unit / 3, ORANGE, unit / 4)


def _car(surface: Surface, space: Rect) -> None:
    """A car from above."""
    body = space.scale_by(0.68, 0.84)
    canvas.box(surface, body, BLUE, body.width * 0.3)
    for level, depth in (0.3, 0.17), (0.78, 0.1):
        glass = body.scale_by(0.72, depth)
        glass.centery = round(body.y + body.height * level)
        canvas.box(surface, glass, mix(BLUE, WHITE, 0.75), 2)
