"""Keys as actions."""

from functools import partial
from typing import Any

import gymnasium as gym

from rl_agents.viewer.buttons import Control, switch
from rl_agents.viewer.controls import Viewer
from rl_agents.viewer.dashboard import Dashboard
from rl_agents.viewer.learning import Playing
from rl_envs.actions import action_names

KEYS = {
    "up": "up", "right": "right", "down": "down", "left": "left", "coast": "down", "stay": "space", "step": "space",
    "hit": "h", "stick": "s",
}  # fmt: skip
DIGITS = tuple("0123456789")


class PlayViewer(Viewer):
    """The viewer of `play`: a key press takes a step. Number keys count actions from 0, whatever their space."""

    def __init__(self, dashboard: Dashboard, run: Playing) -> None:
        super().__init__(dashboard)
        self.run, self.typed = run, ""
        space: Any = run.env.action_space
        assert isinstance(space, gym.spaces.Discrete)
        self.count, self.start = int(space.n), int(space.start)
        self.names = action_names(run.env) or ()

    def press(self, key: str) -> None:
        if key in DIGITS:
            self._type(key)
        else:
            super().press(key)

    def _type(self, digit: str) -> None:
        if (typed := int(self.typed + digit)) < self.count:
            self.typed = str(typed)
            if not typed or typed * 10 >= self.count:  # no further digit could follow
                self._move(typed)

    def _move(self, action: int) -> None:
        self.typed = ""
        self.run.move(self.start + action)
        self.dashboard.panels[0].scene.track()

    def run_controls(self) -> list[Control]:
        if self.count > len(DIGITS) or not self.names:
            span = f" ({self.names[0]} to {self.names[-1]})" if self.names else ""
            digits = [switch("", digit, partial(self._type, digit)).buttons[0] for digit in DIGITS[: self.count]]
            controls = [Control(f"action 0–{self.count - 1}{span}" + ", then Enter" * (self.count > 10), digits)]
        else:
            controls = [switch(n, KEYS.get(n, str(a)), partial(self._move, a)) for a, n in enumerate(self.names)]
        controls += super().run_controls()
        if self.run.ending or self.typed:
            label = "next episode" if self.run.ending else f"take action {self.typed}"
            controls.append(switch(label, "return", partial(self._move, int(self.typed or 0)), on=True))
        if self.typed:
            controls.append(switch("clear", "backspace", lambda: setattr(self, "typed", "")))
        return controls
