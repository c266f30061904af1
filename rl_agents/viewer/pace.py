"""How fast the runs of a dashboard advance."""

import math
import time

from rl_agents.viewer.dashboard import Dashboard
from rl_envs.rendering import canvas

SPEEDS = (1, 2, 4, 8, 15, 30, 60, 240, 1e3, 1e4, 1e5, 1e6, math.inf)
MOST_WITH_TRAIL = 480  # single steps cost so much more that a slow computer would never get past them


class Pace:
    """Turns a speed in steps a second into steps for each frame, but never more than a frame has time for."""

    def __init__(self, speed: float) -> None:
        self.speed, self.paused = speed, False
        self._due, self._most = 0.0, 1.0

    def change(self, faster: bool) -> None:
        if faster:
            self.speed = min((speed for speed in SPEEDS if speed > self.speed), default=math.inf)
        else:
            self.speed = max((speed for speed in SPEEDS if speed < self.speed), default=self.speed)

    def run(self, dashboard: Dashboard, elapsed: float, allowed: float) -> None:
        """Advance `dashboard` by the steps due in `elapsed` seconds, but work for at most `allowed` seconds."""
        if self.paused or dashboard.finished:
            return
        self._due = min(self._due + self.speed * max(elapsed, 1e-9), self._most + 0.999)
        if steps := int(self._due):
            start = time.perf_counter()
            dashboard.advance(steps, trail=self.speed <= MOST_WITH_TRAIL)
            self._due -= steps
            affordable = steps * allowed / (time.perf_counter() - start + 1e-9)
            self._most = max(1.0, self._most / 2, min(affordable, max(2 * steps, self._most)))

    def __str__(self) -> str:
        return "full speed" if self.speed == math.inf else f"{canvas.figure(self.speed)} a second"
