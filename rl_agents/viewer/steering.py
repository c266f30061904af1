"""Changing the runs while they go on: their settings, and the cells of their grid."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym

from rl_agents.viewer.buttons import Control, stepper, switch
from rl_agents.viewer.runs import BY_VISITS, Run
from rl_envs.copying import copy_env
from rl_envs.grids import GridWorld, Tile
from rl_envs.grids.tiles import PLAIN_TILES
from rl_envs.rendering.canvas import figure
from rl_envs.wrappers import wrappers_of

TENTHS = [tenths / 10 for tenths in range(1, 10)]
SETTINGS = {  # each one's symbol, its key, and the values that it steps through
    "gamma": ("γ", "d", [0.0, *TENTHS, 0.95, 0.99, 0.999, 1.0]),
    "learning_rate": ("α", "a", [*(n / 10**k for k in range(6, 1, -1) for n in (1, 2, 5)), *TENTHS, 1.0]),
    "epsilon": ("ε", "x", [0.0, 0.01, 0.02, 0.05, *TENTHS, 1.0]),
}
REWARDS = [sign * size for sign in (-1, 1) for size in (0.0, 0.1, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0)]
TOOLS = {"w": ("wall", "#"), "g": ("goal", "G"), "h": ("hole", "H"), "s": ("start", "S"), "m": ("reward", None)}


def next_to(value: float, values: Sequence[float], higher: bool) -> float:
    """The nearest of `values` above `value`, or below it; or `value` itself if there is none."""
    return min((v for v in values if (v > value if higher else v < value)), key=lambda v: abs(v - value), default=value)


class Steering:
    """The controls that change runs. A change is made in all the runs or, if one refuses it, in none.

    :param attempt: calls a function that makes a change, and tells the user if it is refused.
    """

    def __init__(self, runs: Sequence[Run], attempt: Callable[[Callable[[], str]], None]) -> None:
        self.runs, self.attempt = runs, attempt
        self.tool: str | None = None
        """The key of what a click on a cell places."""
        self.reward, self._edited = 1.0, False

    @property
    def can_edit(self) -> bool:
        """Whether all the runs are in grids of one shape."""
        grids: list[Any] = [run.env.unwrapped for run in self.runs]
        return all(isinstance(grid, GridWorld) and grid.shape == grids[0].shape for grid in grids)

    def controls(self) -> list[Control]:
        controls, settings = [], [run.settings() for run in self.runs]
        for name, (symbol, key, _) in SETTINGS.items():
            if shown := [f"{own[name].value:.3g}{own[name].remark}" for own in settings if name in own]:
                label = f"{symbol} {' | '.join(shown if len(set(shown)) > 1 else shown[:1])}"
                controls.append(stepper(label, key, partial(self.step_setting, name)))
        if self.can_edit:
            controls += [switch(name, k, partial(self.pick, k), self.tool == k) for k, (name, _) in TOOLS.items()]
            controls.append(stepper("amount " + "+" * (self.reward > 0) + figure(self.reward), "b", self.step_reward))
        return controls

    def pick(self, tool: str) -> None:
        self.tool = None if tool == self.tool else tool

    def step_reward(self, higher: bool) -> None:
        self.reward, self.tool = next_to(self.reward, REWARDS, higher), "m"

    def step_setting(self, name: str, higher: bool) -> None:
        """Give each run that has the setting the next value, in place of any schedule."""

        def change() -> str:
            with ExitStack() as undo:
                for run in self.runs:
                    old = run.settings().get(name)
                    if old and (value := next_to(old.value, SETTINGS[name][2], higher)) != old.given:
                        run.change(name, value)
                        undo.callback(run.change, name, old.given)
                undo.pop_all()
            return ""

        self.attempt(change)

    def edit(self, cell: tuple[int, int], clicked: Any) -> str:
        """Use the tool on a (row, column) of the grid `clicked`, and move every run to an edited copy of its env."""
        if self.tool is None:
            return "To edit the grid, first choose wall, goal, hole, start or reward."
        tile = self._tile_after(clicked.tiles[clicked.cells[cell]], clicked, TOOLS[self.tool][1])
        with ExitStack() as undo:
            for run, old in [(run, run.env) for run in self.runs]:
                run.move_to(edited_copy(old, cell, tile))
                undo.callback(run.move_to, old)
            undo.pop_all()
        first, self._edited = not self._edited, True
        return self._advice() if first else ""

    def _advice(self) -> str:
        rates = [rate for run in self.runs if (rate := run.settings().get("learning_rate"))]
        learns, slow = any(run.learns for run in self.runs), any(rate.remark == BY_VISITS for rate in rates)
        words = "Your env is unchanged: this is a copy" + ", now at model.env" * learns
        return words + "." + " α has fallen with visits, so set it to relearn quickly." * slow

    def _tile_after(self, old: Tile, grid: GridWorld, name: str | None) -> Tile:
        """What placing the tile `name`, or with None the reward, makes of `old`. A second click takes it away."""
        if name is None:
            return replace(old, reward=None if old.reward == self.reward else self.reward)
        return PLAIN_TILES["."] if old.kind == grid.tiles[name].kind else grid.tiles[name]


def edited_copy(env: gym.Env[Any, Any], cell: tuple[int, int], tile: Tile) -> gym.Env[Any, Any]:
    """A copy of a grid and its wrappers, in the same episode, with `tile` in `cell`."""
    copy: Any = copy_env(env)
    grid, wrappers = copy.unwrapped.with_tile(*cell, tile), wrappers_of(copy)
    for wrapper in wrappers:
        wrapper._cached_spec = None  # which would name the grid as it was
    if not wrappers:
        return grid
    wrappers[-1].env = grid
    return copy
