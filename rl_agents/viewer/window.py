"""A viewer in a window: its dashboard, with its controls below."""

import contextlib
import textwrap
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

import pygame
from pygame import Rect, Surface

from rl_agents.viewer.buttons import Control, switch
from rl_agents.viewer.controls import Viewer
from rl_envs.compiled import compiling_through
from rl_envs.rendering import NoDisplayError, Window, canvas
from rl_envs.rendering.style import BLUE, FLOOR, INK, MUTED, PAPER, WHITE

FPS = 60
SIZE = 1280, 720
ROW = 1.65  # the height of a row of controls, in units of text
MESSAGE_SECONDS = 8
COMPILING = "Compiling for first use. This takes some seconds."


class Closed(BaseException):
    """The user has closed the window while the viewer was waiting for the compiler."""


@contextlib.contextmanager
def open_window(advice: str) -> Iterator["ViewerWindow"]:
    """A window that answers its user while the block compiles. `advice` says what to do if there is no display."""
    try:
        window = ViewerWindow("rl-classics", SIZE)
    except NoDisplayError as error:
        raise NoDisplayError(f"{error}; without one, {advice}") from None
    with contextlib.closing(window), contextlib.suppress(Closed), compiling_through(window.wait_for):
        yield window


class ViewerWindow(Window):
    def __init__(self, title: str, size: canvas.Size) -> None:
        super().__init__(title, size)
        self._frame = canvas.blank(size)  # drawing may compile, and the window may be closed or resized meanwhile
        self._buttons: list[tuple[Rect, str]] = []
        self._inputs: list[str | tuple[int, int]] = []
        self._message, self._message_ends = "", 0.0
        self._actions = {"f": self.toggle_fullscreen, "escape": self.close}

    def run(self, viewer: Viewer) -> None:
        """Show `viewer` until the user closes the window."""
        then = time.perf_counter()
        while True:
            self._read_events()
            while self._inputs:
                given, self._message = self._inputs.pop(0), ""
                viewer.press(given) if isinstance(given, str) else viewer.click(given)
            if not self.is_open:
                return
            now = time.perf_counter()
            viewer.update(min(now - then, 0.25), FPS)
            then = now
            self.draw(viewer)

    def _read_events(self) -> None:
        """Act on what concerns the window, and keep the viewer's keys and clicks in `_inputs`."""
        for event in self.events():
            if event.type == pygame.MOUSEBUTTONDOWN:
                given = next((key for place, key in self._buttons if place.collidepoint(event.pos)), event.pos)
            else:
                given = event.unicode.strip() * event.unicode.isprintable() or pygame.key.name(event.key)
            if (action := self._actions.get(str(given).lower())) is None:
                self._inputs.append(given)
            elif self.is_open:
                action()

    def wait_for(self, compile_: Callable[[], bytes]) -> bytes:
        """The result of `compile_`. If the window is closed meanwhile, that is finished for next time."""
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(compile_)
            while self.is_open and not job.done():
                self._present(COMPILING)
                wait([job], 0.1)
                self._read_events()
        if not self.is_open:
            raise Closed
        return job.result()

    def draw(self, viewer: Viewer, fps: float = FPS) -> None:
        if self.is_open and self._frame.size != self.surface.size:
            self._frame = canvas.blank(self.surface.size)
        own = [switch(label, key, self._actions[key]) for label, key in (("full screen", "f"), ("close", "escape"))]
        rows, frame, unit = [row for row in viewer.controls() if row], self._frame, _unit(self._frame)
        rows[-1] += own
        top = frame.height - round((ROW * len(rows) + 0.4) * unit)
        viewer.draw(frame.subsurface(0, 0, frame.width, top), unit)
        frame.fill(FLOOR, (0, top, frame.width, frame.height))
        self._buttons = []
        for index, row in enumerate(rows):
            self._buttons += _draw_controls(frame, row, top + unit * (0.2 + ROW * (index + 0.5)), unit)
        if viewer.message != self._message:
            self._message, self._message_ends = viewer.message, time.monotonic() + MESSAGE_SECONDS
        if time.monotonic() > self._message_ends and not viewer.failure:
            viewer.message = ""
        if self.is_open:
            self._present(viewer.message, fps)

    def _present(self, message: str, fps: float = FPS) -> None:
        """Show the frame, with any message in a box above its controls."""
        surface = self.surface
        if surface.size != self._frame.size:
            surface.fill(PAPER)
        surface.blit(self._frame)
        if message:
            unit = _unit(surface)
            lines = textwrap.fill(message.replace("\0", " "), round(1.6 * surface.width / unit), max_lines=4)
            words = canvas.lettering(lines, unit, WHITE)
            bottom = self._buttons[0][0].top - unit * 1.2 if self._buttons else surface.height / 2
            place = words.get_rect(midbottom=(surface.width / 2, min(bottom, surface.height - unit)))
            canvas.box(surface, place.inflate(2 * unit, unit), INK, unit / 2)
            surface.blit(words, place)
        self.show(fps)


def _unit(surface: Surface) -> int:
    """The height of ordinary text."""
    return max(8, round(min(surface.width / 76, surface.height / 43)))


def _draw_controls(surface: Surface, controls: Sequence[Control], y: float, unit: float) -> list[tuple[Rect, str]]:
    """Draw a row of controls, smaller if need be. Return where each key can be clicked."""
    length = sum(0.5 * len(each.label) + 1.2 + sum(1.1 + 0.55 * len(b.cap) for b in each.buttons) for each in controls)
    x, unit, places = unit + 4, min(unit, (surface.width - unit) / length), []
    for label, buttons, on in controls:
        for key, words, _ in buttons:
            cap = canvas.lettering(words, round(unit * 0.8), INK, True).get_rect().inflate(unit * 0.8, 0)
            cap.height = round(unit * 1.35)
            cap.midleft = round(x), round(y)
            canvas.box(surface, cap, BLUE if on else WHITE, unit / 3)
            canvas.text(surface, words, cap.center, unit * 0.8, WHITE if on else INK, bold=True)
            x = cap.right + unit * 0.25
            places.append((cap, key))
        written = canvas.text(surface, label, (x, y), unit * 0.9, INK if on or len(buttons) > 1 else MUTED, "midleft")
        if len(buttons) == 1:
            cap.union_ip(written)
        x = written.right + unit * 1.1
    return places
