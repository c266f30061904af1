"""Keys as actions."""

from typing import Any

import gymnasium as gym

from rl_agents.viewer.controls import Hint, Viewer
from rl_agents.viewer.dashboard import Dashboard
from rl_agents.viewer.learning import Playing
from rl_envs.actions import action_names

KEYS = {
    "up": "up", "right": "right", "down": "down", "left": "left", "coast": "down", "stay": "space", "step": "space",
    "hit": "h", "stick": "s",
}  # fmt: skip
CAPS = {"up": "↑", "right": "→", "down": "↓", "left": "←"}


class PlayViewer(Viewer):
    """The viewer of `play`: a key press takes a step. Number keys count actions from 0, whatever their space."""

    def __init__(self, dashboard: Dashboard, run: Playing) -> None:
        super().__init__(dashboard)
        self.run, self.typed = run, ""
        space: Any = run.env.action_space
        assert isinstance(space, gym.spaces.Discrete)
        self.count, self.start = int(space.n), int(space.start)
        self.names = action_names(run.env) or ()
        self.keys = {KEYS[name]: action for action, name in enumerate(self.names) if name in KEYS}

    def press(self, key: str) -> None:
        super().press(key)
        if key in self.keys:
            self._move(self.keys[key])
        elif key in tuple("0123456789"):
            typed = int(self.typed + key)
            if typed < self.count:
                self.typed = str(typed)
                if not typed or typed * 10 >= self.count:  # no further digit could follow
                    self._move(typed)
        elif key in ("return", "enter") and (self.typed or self.run.ending):
            self._move(int(self.typed or 0))
        elif key == "backspace":
            self.typed = ""

    def _move(self, action: int) -> None:
        self.typed = ""
        self.run.move(self.start + action)
        self.dashboard.panels[0].scene.track()

    def hints(self) -> list[Hint]:
        if self.run.ending:
            return [("Enter", "next episode", True)]
        if self.typed:
            return [("Enter", f"take action {self.typed}", True), ("Backspace", "clear", False)]
        if self.count > 10 or not self.names:
            span = f" ({self.names[0]} to {self.names[-1]})" if self.names else ""
            return [(f"0–{self.count - 1}", f"action{span}" + ", then Enter" * (self.count > 10), False)]
        keys = [KEYS.get(name, str(action)) for action, name in enumerate(self.names)]
        return [(CAPS.get(key, key.capitalize()), name, False) for key, name in zip(keys, self.names, strict=True)]
