"""Pictures of envs whose states stand in a row, with charts below them."""

from functools import cached_property
from typing import Any

import numpy as np
from pygame import Rect, Surface, Vector2

from rl_envs.rendering import canvas
from rl_envs.rendering.canvas import Size
from rl_envs.rendering.charts import action_table, state_bars, ticks
from rl_envs.rendering.lattice import Lattice
from rl_envs.rendering.layers import Layers, ink_on
from rl_envs.rendering.scene import Scene
from rl_envs.rendering.style import (
    BLUE,
    FAINT,
    FLOOR,
    GREEN,
    INK,
    MUTED,
    ORANGE,
    PAPER,
    RED,
    SKY,
    WALL,
    WHITE,
    mix,
    unpacked,
)

MAX_NODES = 25


class ChainScene(Scene):
    """States from left to right: circles if they are few, and a ruler if not."""

    def __init__(self, env: Any, size: Size | None = None) -> None:
        super().__init__(env, size)
        self.count = env.mdp.n_states
        self.row = self.area.inflate(-9 * self.unit, 0)
        """The states' share of the width."""
        self.pitch = self.row.width / self.count
        self.radius = min(self.pitch * 0.36, self.unit * 2.1) if self.count <= MAX_NODES else self.unit * 0.6

    def natural_size(self) -> Size:
        return 720, 320

    def name(self, state: int) -> str:
        return str(state)

    def caption(self) -> str:
        action = self.env.last_action
        return "" if action is None or self.env.n_actions == 1 else f"last action: {self.action_name(action)}"

    def action_name(self, action: int) -> str:
        return str(self.env.action_names[action] if self.env.action_names else action)

    def is_end(self, state: int) -> bool:
        return False

    def decorate(self, surface: Surface, y: float) -> None:
        """Draw what is particular to the env, under the states."""

    def x(self, state: float) -> float:
        return float(self.row.x + (state + 0.5) * self.pitch)

    def agent_position(self, y: float) -> Vector2:
        """The point that the agent stands on."""
        return Vector2(self.x(self.env.state), y - self.radius)

    def exit_x(self, right: bool) -> float:
        return self.row.right + self.unit * 2.4 if right else self.row.left - self.unit * 2.4

    def paint(self, surface: Surface, layers: Layers) -> None:
        unit = self.unit
        y = self.area.top + unit * 3.2 + self.radius if layers else self.area.centery + unit
        if self.count > 1:
            canvas.line(surface, (self.x(0), y), (self.x(self.count - 1), y), FAINT, unit / 5)
        self.decorate(surface, y)
        if self.count <= MAX_NODES:
            for state in range(self.count):
                self.draw_node(surface, state, Vector2(self.x(state), y), self.radius, layers)
        else:
            canvas.box(surface, Rect(self.row.x, y - self.radius, self.row.width, 2 * self.radius), FLOOR, unit / 3)
            for value in ticks(0, self.count - 1, 10):
                canvas.text(surface, canvas.figure(value), (self.x(value), y + unit * 1.3), unit * 0.85, MUTED)
        for age, state in enumerate(list(self.trail)[-2:-12:-1]):
            canvas.disc(surface, (self.x(state), y - self.radius - unit * 0.5), unit * (0.3 - 0.02 * age), ORANGE)
        action = self.env.last_action
        gaze = (0, {"left": -1, "right": 1}.get("" if action is None else self.action_name(action), 0))
        if self.shows_agent:
            canvas.agent(surface, self.agent_position(y) - (0, unit * 1.05), unit * 1.15, gaze)
            canvas.text(surface, self.caption(), (self.area.centerx, unit * 0.9), unit, MUTED)
        if layers:
            top = y + self.radius + unit * 2.6
            self.draw_charts(surface, Rect(self.row.x, top, self.row.width, max(2, self.area.bottom - top)), layers)

    def draw_node(self, surface: Surface, state: int, at: Vector2, radius: float, layers: Layers) -> None:
        fill, ink = WHITE, INK
        if layers.heat is not None:
            colour = layers.heat.colours(layers.heat.by_state[state])
            fill, ink = unpacked(int(colour)), ink_on(colour)
        if self.is_end(state):
            canvas.box(surface, Rect(at - (radius, radius), (2 * radius, 2 * radius)), GREEN, radius / 4)
            ink = WHITE
        else:
            canvas.disc(surface, at, radius, fill, WALL, self.unit / 8)
        canvas.text(surface, self.name(state), at, min(self.unit * 1.2, radius * 0.95), ink, bold=self.count < 10)

    def draw_charts(self, surface: Surface, rect: Rect, layers: Layers) -> None:
        """Bars for a quantity of states, and a table for one of actions or for the policy."""
        heat, n_actions = layers.heat, self.env.n_actions
        by_action = heat if heat and heat.values.ndim == 2 and n_actions > 1 else None
        policy = layers.policy if n_actions > 1 else None
        table = rect.copy()
        if heat and not by_action:
            table.height = 0 if policy is None else round(min(rect.height * 0.45, n_actions * self.unit * 1.7))
            table.bottom = rect.bottom
            bars = Rect(
                rect.topleft, (rect.width, max(1, rect.height - table.height - self.unit * (policy is not None)))
            )
            state_bars(surface, bars, heat, layers.truth, self.unit)
        if by_action or policy is not None:
            table.height = round(min(table.height, n_actions * self.unit * 3))
            if tuple(table) not in self._tables:
                pairs = np.arange(self.count * n_actions).reshape(self.count, n_actions).T[::-1]
                self._tables[tuple(table)] = Lattice(pairs, table, square=False)
            names = [self.action_name(action) for action in reversed(range(n_actions))]
            action_table(surface, self._tables[tuple(table)], by_action, policy, names, self.unit)

    @cached_property
    def _tables(self) -> dict[tuple[int, ...], Lattice]:
        return {}

    def draw_exit(self, surface: Surface, right: bool, y: float, reward: float) -> None:
        """A square beyond one end of the row, with the reward for getting there."""
        square = Rect(0, 0, self.unit * 2.8, self.unit * 2.8)
        square.center = round(self.exit_x(right)), round(y)
        canvas.line(surface, square.center, (self.x(self.count - 1 if right else 0), y), FAINT, self.unit / 5)
        canvas.box(surface, square, GREEN if reward > 0 else RED if reward < 0 else WALL, self.unit / 2)
        canvas.text(surface, "+" * (reward > 0) + canvas.figure(reward, 2), square.center, self.unit, WHITE, bold=True)

    def note(self, surface: Surface, words: str, x: float, y: float) -> None:
        """A remark under the states."""
        canvas.text(surface, words, (x, y + self.radius + self.unit * 0.9), self.unit * 0.85, MUTED)


class WalkScene(ChainScene):
    def name(self, state: int) -> str:
        return "ABCDE"[state] if self.count == 5 else str(state)

    def agent_position(self, y: float) -> Vector2:
        stayed = len(self.trail) > 1 and self.trail[-2] == self.trail[-1]  # which only passing an end can cause
        return (
            Vector2(self.exit_x(self.env.state > 0), y - self.unit * 1.4)
            if stayed and self.count > 1
            else super().agent_position(y)
        )

    def decorate(self, surface: Surface, y: float) -> None:
        self.draw_exit(surface, False, y, self.env.left_reward)
        self.draw_exit(surface, True, y, self.env.right_reward)


class GamblerScene(ChainScene):
    def caption(self) -> str:
        stake = "" if self.env.last_action is None else f", after a stake of {self.env.last_action}"
        return f"capital {self.env.state} of {self.env.goal}{stake}"

    def action_name(self, action: int) -> str:
        return f"stake {action}"

    def decorate(self, surface: Surface, y: float) -> None:
        self.draw_exit(surface, False, y, 0)
        self.draw_exit(surface, True, y, 1)


class CorridorScene(ChainScene):
    def name(self, state: int) -> str:
        return "★" if self.is_end(state) else str(state)

    def is_end(self, state: int) -> bool:
        return state == 3

    def decorate(self, surface: Surface, y: float) -> None:
        self.note(surface, "left and right are swapped", self.x(1), y)


class BiasScene(ChainScene):
    def name(self, state: int) -> str:
        return str(self.env.state_names[state])

    def is_end(self, state: int) -> bool:
        return state == 2

    def decorate(self, surface: Surface, y: float) -> None:
        self.note(surface, "0: on to B    1: end with 0", self.x(0), y)
        mean, std = canvas.figure(self.env.mean), canvas.figure(self.env.std)
        self.note(surface, f"any: end with {mean} ± {std}", self.x(1), y)


class RiverScene(ChainScene):
    def decorate(self, surface: Surface, y: float) -> None:
        water = Rect(self.row.x, 0, self.row.width, 2 * self.radius + self.unit * 0.6)
        water.centery = round(y)
        canvas.box(surface, water, mix(PAPER, SKY, 0.35), self.unit)
        for state in range(self.count - 1 if self.pitch > 2 * self.radius + 2 * self.unit else 0):
            canvas.text(surface, "‹‹‹", (self.x(state + 0.5), y - 1), self.unit * 1.6, BLUE)
        if self.count <= MAX_NODES:
            self.note(surface, "left pays 0.005", self.x(0), y)
            self.note(surface, "right pays 1", self.x(self.count - 1), y)
