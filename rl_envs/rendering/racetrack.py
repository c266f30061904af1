"""The picture of the racetrack."""

from itertools import pairwise
from typing import Any

import numpy as np
from pygame import Rect, Surface, Vector2

from rl_envs.compiled import Array
from rl_envs.grids.layout import characters
from rl_envs.rendering import canvas
from rl_envs.rendering.canvas import Size
from rl_envs.rendering.charts import action_table
from rl_envs.rendering.lattice import Lattice
from rl_envs.rendering.layers import Layers, ink_on
from rl_envs.rendering.scene import TRAIL, Scene
from rl_envs.rendering.style import BLUE, FLOOR, GREEN, INK, MUTED, ORANGE, PAPER, RED, SKY, Colour, packed


def likeliest_way(track: Any, policy: Array, first: int) -> list[int]:
    """The states that the likeliest actions lead through when they all work, up to a crash or the finish."""
    states, ended = [first], False
    while not ended and len(states) < TRAIL and not np.isnan(policy[states[-1]]).all():
        _, state, _, ended = track.mdp.outcomes(states[-1], int(np.nanargmax(policy[states[-1]])))[0]
        if track.mdp.start[state]:
            break
        states.append(state)
    return states


class RacetrackScene(Scene):
    """The track, each cell coloured by its largest value over the velocities, and beside it the car's nine actions."""

    policy_legend = "red line: likeliest way on; larger dot: likelier action"

    def __init__(self, env: Any, size: Size | None = None) -> None:
        super().__init__(env, size)
        area, unit, cells = self.area, self.unit, characters(env.layout)
        self.panel = Rect(area.right - 15 * unit, area.centery - 9 * unit, 15 * unit, 18 * unit)
        track = Rect(area.topleft, (max(2, area.width - 16 * unit), area.height))
        self.cells, self.lattice = cells.ravel(), Lattice(np.arange(cells.size).reshape(cells.shape), track)

    def natural_size(self) -> Size:
        return 768, 496

    def paint(self, surface: Surface, layers: Layers) -> None:
        lattice, (_, _, up, right) = self.lattice, self.env.car()
        self._draw_track(surface, layers)
        self._draw_path(surface, list(self.trail), ORANGE)
        if layers.policy is not None:
            self._draw_path(surface, likeliest_way(self.env, layers.policy, self.env.state), RED)
        here = self._centre(self.env.state)
        canvas.arrow(surface, here, here + Vector2(int(right), -int(up)) * lattice.side, BLUE, self.unit / 4)
        canvas.agent(surface, here, max(lattice.side * 0.4, self.unit * 0.55), (-int(up > 0), int(right > 0)))
        canvas.text(surface, f"speed {up} up, {right} right", self.panel.midtop, self.unit * 1.1, INK, "midtop", True)
        self._draw_actions(surface, layers)

    def _centre(self, state: int) -> Vector2:
        row, column, *_ = self.env.car(state)
        return self.lattice.centre(int(row), int(column))

    def _draw_track(self, surface: Surface, layers: Layers) -> None:
        lattice, cells = self.lattice, self.cells
        colours = np.where(cells == "S", packed(SKY), packed(FLOOR)).astype(np.uint32)
        if heat := layers.heat:
            road = cells != "#"
            colours[road] = heat.colours(np.fmax.reduce(heat.by_state.reshape(road.sum(), -1), axis=1))
            at = self.panel.centerx, self.panel.bottom
            canvas.text(surface, "cells: the most at any speed", at, self.unit * 0.85, MUTED, "midbottom")
        colours[cells == "F"], colours[cells == "#"] = packed(GREEN), packed(PAPER)
        lattice.fill(surface, colours[lattice.shown])
        for index in np.flatnonzero((cells == "S") | (cells == "F")).tolist() if lattice.gap else ():
            centre = lattice.centre(*divmod(index, lattice.entries.shape[1]))
            canvas.text(surface, cells[index], centre, lattice.side * 0.55, ink_on(colours[index]), bold=True)

    def _draw_path(self, surface: Surface, states: list[int], colour: Colour) -> None:
        """The moves since the car was last at rest."""
        began = max([0, *np.flatnonzero(self.env.mdp.start[states])])
        for start, end in pairwise(map(self._centre, states[began:])):
            canvas.line(surface, start, end, colour, self.unit / 6)
            canvas.disc(surface, start, self.unit / 4, colour)
            canvas.disc(surface, end, self.unit / 4, colour)

    def _draw_actions(self, surface: Surface, layers: Layers) -> None:
        unit, env = self.unit, self.env
        pairs = env.state * env.n_actions + np.arange(9).reshape(3, 3)[::-1]
        table = Lattice(pairs, Rect(self.panel.topleft + Vector2(4, 5) * unit, (10.5 * unit, 9 * unit)), square=False)
        by_action = layers.heat if layers.heat and layers.heat.values.ndim == 2 else None
        action_table(surface, table, by_action, layers.policy, ["up +1", "0", "−1"], unit)
        canvas.text(surface, "change of speed", table.rect.move(0, -3).midtop, unit * 0.85, MUTED, "midbottom")
        for column, name in enumerate(["−1", "0", "right +1"]):
            canvas.text(surface, name, table.centre(2.55, column), unit * 0.85, MUTED, "midtop")
