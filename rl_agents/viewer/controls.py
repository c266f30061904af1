"""The window, its keys, and the pace at which runs advance."""

import math
import time
from collections.abc import Sequence

import pygame
from pygame import Rect, Surface

from rl_agents.viewer.dashboard import Dashboard
from rl_envs.rendering import NoDisplayError, Window, canvas
from rl_envs.rendering.style import BLUE, FLOOR, INK, MUTED, WHITE

FPS = 60
SIZE = 1280, 720
SPEEDS = (1, 2, 4, 8, 15, 30, 60, 240, 1e3, 1e4, 1e5, 1e6, math.inf)
BUSY = 0.7 / FPS  # the seconds of a frame for advancing and drawing; the rest is for the screen
LEAST_WORK = 0.003
OVERLAY_KEYS = {"v": "values", "q": "q", "n": "visits", "t": "traces", "e": "error"}

Hint = tuple[str, str, bool]
"""A key, what it does, and whether that is switched on."""


def open_window(advice: str) -> Window:
    """The viewer's window. `advice` says what to do if there is no display."""
    try:
        return Window("rl-classics", SIZE)
    except NoDisplayError as error:
        raise NoDisplayError(f"{error}; without one, {advice}") from None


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
            dashboard.advance(steps)
            self._due -= steps
            affordable = steps * allowed / (time.perf_counter() - start + 1e-9)
            self._most = max(1.0, self._most / 2, min(affordable, max(2 * steps, self._most)))

    def __str__(self) -> str:
        return "full speed" if self.speed == math.inf else f"{canvas.figure(self.speed)} a second"


class Viewer:
    """Shows a dashboard in a window until that is closed. A subclass says how the dashboard advances."""

    def __init__(self, dashboard: Dashboard) -> None:
        self.dashboard, self.running = dashboard, True

    def update(self, elapsed: float) -> None:
        """Let `elapsed` seconds pass."""

    def hints(self) -> list[Hint]:
        return []

    @property
    def fast(self) -> bool:
        return False

    def press(self, key: str) -> None:
        """React to a key, given by pygame's name for it or by the character it types."""
        dashboard = self.dashboard
        if key in OVERLAY_KEYS:
            dashboard.colouring = None if dashboard.colouring == OVERLAY_KEYS[key] else OVERLAY_KEYS[key]
        dashboard.policy ^= key == "p"
        dashboard.curves ^= key == "c"
        self.running &= key != "escape"

    def draw(self, surface: Surface) -> None:
        dashboard = self.dashboard
        unit = max(8, round(min(surface.width / 76, surface.height / 43)))
        general = [("C", "curve", dashboard.curves), ("F", "full screen", False), ("Esc", "close", False)]
        if any(panel.has_overlays for panel in dashboard.panels):
            overlays = [
                (key.upper(), name.replace("q", "Q-values"), dashboard.colouring == name)
                for key, name in OVERLAY_KEYS.items()
            ]
            general = [*overlays, ("P", "policy", dashboard.policy), *general]
        footer = Rect(0, surface.height - 4 * unit, surface.width, 4 * unit)
        dashboard.draw(surface.subsurface(0, 0, surface.width, footer.top), unit, self.fast)
        surface.fill(FLOOR, footer)
        for row, hints in enumerate([self.hints(), general]):
            _draw_hints(surface, hints, footer.top + unit * (1.15 + 1.7 * row), unit)

    def show(self, window: Window) -> None:
        """Run until the user closes `window`."""
        then = time.perf_counter()
        while self.running:
            for event in window.events():
                key = event.unicode.lower() if event.unicode.isprintable() and event.unicode.strip() else ""
                if key == "f" and window.is_open:
                    window.toggle_fullscreen()
                self.press(key or pygame.key.name(event.key))
            if not window.is_open:
                return
            now = time.perf_counter()
            self.update(min(now - then, 0.25))
            then = now
            self.draw(window.surface)
            window.show(FPS)


class WatchViewer(Viewer):
    """The viewer of `watch`: the runs advance by themselves, at a speed that keys change."""

    def __init__(self, dashboard: Dashboard, speed: float, paused: bool) -> None:
        super().__init__(dashboard)
        self.pace = Pace(speed)
        self.pace.paused, self._drawing = paused, 0.0

    @property
    def fast(self) -> bool:
        return not self.pace.paused and self.pace.speed > 8

    def update(self, elapsed: float) -> None:
        self.pace.run(self.dashboard, elapsed, max(LEAST_WORK, BUSY - self._drawing))

    def draw(self, surface: Surface) -> None:
        start = time.perf_counter()
        super().draw(surface)
        self._drawing = time.perf_counter() - start

    def press(self, key: str) -> None:
        super().press(key)
        if key == "space":
            self.pace.paused = not self.pace.paused
        elif key == "right":
            self.pace.paused = True
            self.dashboard.advance(1)
        elif key in ("up", "+", "=", "down", "-"):
            self.pace.change(faster=key in ("up", "+", "="))

    def hints(self) -> list[Hint]:
        return [
            ("Space", "pause", self.pace.paused),
            ("→", f"one {self.dashboard.panels[0].run.unit}", False),
            ("↑ ↓", f"speed: {self.pace}", False),
        ]


def _draw_hints(surface: Surface, hints: Sequence[Hint], y: float, unit: float) -> None:
    x = unit + 4
    for key, meaning, on in hints:
        cap = canvas.lettering(key, round(unit * 0.8), INK, True).get_rect().inflate(unit * 0.8, 0)
        cap.height = round(unit * 1.35)
        cap.midleft = round(x), round(y)
        canvas.box(surface, cap, BLUE if on else WHITE, unit / 3)
        canvas.text(surface, key, cap.center, unit * 0.8, WHITE if on else INK, bold=True)
        x = (
            canvas.text(surface, f" {meaning}", cap.midright, unit * 0.9, INK if on else MUTED, "midleft").right
            + unit * 1.2
        )
