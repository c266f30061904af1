"""What every env's picture has in common."""

from collections import deque
from typing import Any

from pygame import Rect, Surface

from rl_envs.rendering.canvas import Size
from rl_envs.rendering.layers import NO_LAYERS, Layers
from rl_envs.rendering.style import PAPER

TRAIL = 40


class Scene:
    """The picture of one env at one size. It only ever reads the env.

    :param env: an unwrapped env.
    :param size: the width and height in pixels. By default, those of the env's `rgb_array` frames.
    """

    policy_legend = "larger dot: likelier action"
    shows_agent = True
    """Whether a grid or a chain has the agent on it. Nobody walks there while a planner works."""

    def __init__(self, env: Any, size: Size | None = None) -> None:
        self.env = env
        self.size = size or self.natural_size()
        self.unit = max(6.0, min(self.size[0] / 54, self.size[1] / 22))
        """The height of ordinary text. Everything else is measured in it."""
        self.area = Rect((0, 0), self.size).inflate(-1.5 * self.unit, -1.5 * self.unit)
        self.trail: deque[int] = deque(maxlen=TRAIL)
        """The latest states of the episode. It starts again after a step that `track` missed."""
        self._seen = (-1, -1)

    def natural_size(self) -> Size:
        return 720, 400

    def track(self) -> None:
        """Note where the agent is. Drawing does this; call it after any step that is not drawn."""
        now = self.env.episodes, self.env.total_steps
        if now != self._seen or self.trail[-1] != self.env.state:
            if now != (self._seen[0], self._seen[1] + 1):
                self.trail.clear()
            self.trail.append(self.env.state)
            self._seen = now

    def follow(self, earlier: "Scene") -> None:
        """Carry on the trail of a scene of the same env."""
        self.trail, self._seen = earlier.trail, earlier._seen

    def draw(self, surface: Surface, layers: Layers = NO_LAYERS) -> None:
        """Draw the env as it is now on all of `surface`, which has this scene's size."""
        self.track()
        self.clear(surface)
        self.paint(surface, layers)

    def clear(self, surface: Surface) -> None:
        surface.fill(PAPER)

    def paint(self, surface: Surface, layers: Layers) -> None:
        raise NotImplementedError
