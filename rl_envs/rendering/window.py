"""Windows. Each env or viewer has its own, so that closing one leaves the others open."""

import contextlib
import os
import sys
import time
import weakref
from collections.abc import Iterator

import pygame
from pygame import Surface

from rl_envs.rendering.canvas import Size

NO_DISPLAY = "there is no display to open a window on"
REPEAT_AFTER, REPEAT_EVERY = 0.35, 0.06  # seconds for which a key is held
_open: weakref.WeakSet["Window"] = weakref.WeakSet()


class NoDisplayError(RuntimeError):
    """There is no screen to open a window on."""


def _is_headless() -> bool:
    return sys.platform == "linux" and not any(map(os.environ.get, ("SDL_VIDEODRIVER", "DISPLAY", "WAYLAND_DISPLAY")))


@contextlib.contextmanager
def offscreen() -> Iterator[None]:
    """For others' drawing code that starts pygame. With no display, SDL would print an error as it looked for one."""
    if not _is_headless():
        yield
        return
    os.environ["SDL_VIDEODRIVER"] = "dummy"
    try:
        yield
    finally:
        del os.environ["SDL_VIDEODRIVER"]


def _start_display() -> None:
    chosen = os.environ.get("SDL_VIDEODRIVER")
    if _is_headless():
        raise NoDisplayError(NO_DISPLAY)
    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # or SIGTERM would only close the window
    try:
        pygame.display.init()
    except pygame.error as error:
        raise NoDisplayError(f"{NO_DISPLAY} ({error})") from None
    if pygame.display.get_driver() in ("offscreen", "dummy") and not chosen:
        raise NoDisplayError(NO_DISPLAY)
    if pygame.display.get_driver() == "x11":  # going through OpenGL gains nothing here, and is slow with no GPU
        os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")


class Window:
    """A resizable window. Raises `NoDisplayError` if it would be invisible, unless `SDL_VIDEODRIVER` asks for that.

    :param title: its title.
    :param size: its first width and height.
    """

    def __init__(self, title: str, size: Size) -> None:
        _start_display()
        self._window: pygame.Window | None = pygame.Window(title, size, resizable=True)
        self._window.minimum_size = min(size[0], 480), min(size[1], 320)
        self._events: list[pygame.Event] = []
        self._held: pygame.Event | None = None
        self._repeat_at = 0.0
        self._clock = pygame.Clock()
        self._fullscreen = False
        self.dismissed = False
        """Whether the user has closed it."""
        _open.add(self)
        pygame.register_quit(_close_all)  # closing one of Gymnasium's envs quits pygame, which ends every window

    @property
    def is_open(self) -> bool:
        return self._window is not None and pygame.display.get_init()

    @property
    def surface(self) -> Surface:
        """What to draw on. Its size follows the window's."""
        assert self._window is not None
        return self._window.get_surface()

    def show(self, fps: float) -> None:
        """Show the surface, and wait so that frames come no faster than `fps`."""
        assert self._window is not None
        self._window.flip()
        self._clock.tick(fps)

    def events(self) -> list[pygame.Event]:
        """This window's key presses and left clicks since the last call. If the user has closed it, it ends here."""
        for event in pygame.event.get():
            for window in list(_open):
                mine = getattr(event, "window", None) is window._window
                if event.type == pygame.QUIT or (mine and event.type == pygame.WINDOWCLOSE):
                    window.dismissed = True
                    window.close()
                elif mine and event.type == pygame.KEYDOWN:
                    window._events.append(event)
                    window._held, window._repeat_at = event, time.monotonic() + REPEAT_AFTER
                elif mine and event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
                    window._events.append(event)
                elif event.type == pygame.KEYUP and window._held and window._held.key == event.key:
                    window._held = None
        # pygame's own repeat runs on a timer, and would pile up presses while a slow step keeps us from the release.
        if self._held and time.monotonic() >= self._repeat_at:
            self._events.append(self._held)
            self._repeat_at = time.monotonic() + REPEAT_EVERY
        events, self._events = self._events, []
        return events

    def toggle_fullscreen(self) -> None:
        assert self._window is not None
        self._fullscreen = not self._fullscreen
        self._window.set_fullscreen(True) if self._fullscreen else self._window.set_windowed()

    def close(self) -> None:
        if self._window is not None:
            self._window.destroy()
            self._window = None
        _open.discard(self)


def _close_all() -> None:
    for window in list(_open):
        window.close()
