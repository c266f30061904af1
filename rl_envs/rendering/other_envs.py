"""Scenes for envs from other packages: one of our grids where that fits, or else the env's own frames."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv

from rl_envs.base import ClassicEnv
from rl_envs.copying import is_pygame
from rl_envs.grids import Cliff, GridWorld
from rl_envs.rendering import Layers, Scene, canvas, scene_of
from rl_envs.rendering.canvas import Size, Surface
from rl_envs.rendering.grid import GridScene
from rl_envs.rendering.window import offscreen


def has_picture(env: gym.Env[Any, Any]) -> bool:
    return "rgb_array" in env.unwrapped.metadata.get("render_modes", ())


def has_map(env: gym.Env[Any, Any]) -> bool:
    """Whether the env's picture has a place for each state, and so can carry overlays."""
    return has_picture(env) and not isinstance(scene_for(env, (720, 400)), FrameScene)  # given a size, it draws nothing


def scene_for(env: gym.Env[Any, Any], size: Size | None = None) -> Scene:
    """A scene that follows `env`, whatever its `render_mode`. The env must have a picture."""
    bare = env.unwrapped
    if type(bare) in (CliffWalkingEnv, FrozenLakeEnv):
        return ToyGridScene(bare, size)
    ours = scene_of(bare, size) if type(bare).render is ClassicEnv.render else None
    return ours or FrameScene(bare, size)


def grid_of(env: Any) -> GridWorld | None:
    """An unwrapped env if it is one of our grids, or a grid that looks like Gymnasium's cliff or frozen lake."""
    if type(env) is FrozenLakeEnv:
        lake = GridWorld(["".join(row).replace("F", ".") for row in np.asarray(env.desc, str)], hole_reward=None)
        vars(lake)["moves"] = lake.moves[::-1]  # this grid is only drawn, never stepped
        return lake
    return Cliff() if type(env) is CliffWalkingEnv else env if isinstance(env, GridWorld) else None


class ToyGridScene(GridScene):
    """Gymnasium's cliff or frozen lake, drawn as a grid of ours that copies its every move."""

    def __init__(self, original: Any, size: Size | None = None) -> None:
        super().__init__(grid_of(original), size)
        self.original = original

    def track(self) -> None:
        grid, state = self.env, int(getattr(self.original, "s", self.env.state))
        action = getattr(self.original, "lastaction", None)
        if state != grid.state:
            distance = np.abs(np.subtract(divmod(state, grid.shape[1]), grid.position)).sum()
            grid.total_steps += 1 if distance == 1 else 2
        grid.episodes += action is None
        grid.state, grid.last_action = state, action
        super().track()


class FrameScene(Scene):
    """What the env draws itself. A shallow copy does the drawing, so that the env gains no mode and no surfaces."""

    def __init__(self, env: Any, size: Size | None = None) -> None:
        self._painter = object.__new__(type(env))
        vars(self._painter).update(dict.fromkeys(vars(env)))
        super().__init__(env, size)

    def natural_size(self) -> Size:
        return self._frame().size

    def track(self) -> None:
        pass

    def paint(self, surface: Surface, layers: Layers) -> None:
        canvas.fit(surface, self._frame())

    def _frame(self) -> Surface:
        state = {name: value for name, value in vars(self.env).items() if value is not None and not is_pygame(value)}
        vars(self._painter).update(state, render_mode="rgb_array")
        with offscreen():
            return canvas.from_pixels(self._painter.render())
