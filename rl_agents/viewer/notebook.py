"""A viewer in a notebook. The browser asks for each frame, so the kernel is free in between and needs no thread."""

import base64
import io
import math
import sys
import threading
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image

from rl_agents.viewer.controls import Viewer
from rl_agents.viewer.pace import Pace
from rl_agents.viewer.runs import Acting
from rl_agents.viewer.window import COMPILING
from rl_envs.compiled import compiling_through
from rl_envs.rendering import canvas

FPS, LEAST_FPS = 25, 10  # frames a second: at most, and when the runs take all the time that they can get
WIDTH, LEAST_WIDTH, MOST_WIDTH, MOST_HEIGHT = 960, 720, 1200, 600  # in the page's pixels
TEXT_SIZE = 14
SAVE_EVERY = 3  # seconds
UNWATCHED_SECONDS, UNWATCHED_STEPS = 20, 1000
# A reopened notebook has no widget, and Jupyter writes "model not found" in its place, above the saved picture.
HIDE_LOST_WIDGET = (
    "<style>.jp-OutputArea-child:has(+ * img.rl-%s) > .jupyter-widgets:not(:has(*)) { display: none }</style>"
)


def in_notebook() -> bool:
    """Whether this is a Jupyter kernel. Spyder's console has one too, but shows no widgets."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") and "spyder_kernels" not in sys.modules


def new_widget() -> Any:
    try:
        import anywidget
    except ImportError:
        raise ImportError(
            "in a notebook this needs the notebook extra: run %pip install anywidget, and reload the page. "
            "Or pass window=True for a window on the computer that runs the kernel"
        ) from None

    class Board(anywidget.AnyWidget):
        _esm = Path(__file__).with_suffix(".js").read_text("utf-8")
        _css = Path(__file__).with_suffix(".css").read_text("utf-8")

        def __repr__(self) -> str:
            return "Run this cell in Jupyter to steer it."  # above the saved picture, where there is no widget

    return Board()


class NotebookView:
    """Shows `viewer` in `widget`, under the running cell. Below that is a picture, for when the notebook is saved.

    The viewer rests while any cell runs, so cells can use its agents. It ends when its own cell is run again.
    """

    def __init__(self, viewer: Viewer, widget: Any) -> None:
        from IPython import get_ipython
        from IPython.display import DisplayHandle, display

        self.viewer, self.widget, self.shell = viewer, widget, get_ipython()
        request = self.shell.parent_header  # the message that the kernel is answering
        self._cell = request.get("metadata", {}).get("cellId")
        self._cell_running = request.get("msg_type") == "execute_request"
        self._lock = threading.Lock()  # JupyterLab has a widget's messages answered in a thread of their own
        self._inputs: list[Any] = []
        self._surface, self._stale = canvas.blank((1, 1)), False
        self._frame_at = self._saved_at = time.monotonic()
        try:
            if request.get("content", {}).get("allow_stdin") is False and viewer.moving:  # as under nbclient
                run_unwatched(viewer)
        finally:
            viewer.rest()
        self._still = DisplayHandle()
        still = self._still_of(self._draw(WIDTH, 1))
        display(widget)
        self._still.display(still, raw=True)
        widget.on_msg(self._answer)
        self.shell.events.register("pre_run_cell", self._before_cell)
        self.shell.events.register("post_run_cell", self._after_cell)

    def _before_cell(self, cell: Any) -> None:
        with self._lock:
            self._cell_running = self._stale = True
            self.viewer.rest()
        if self._cell is not None and getattr(cell, "cell_id", None) == self._cell:
            self.shell.events.unregister("pre_run_cell", self._before_cell)
            self.shell.events.unregister("post_run_cell", self._after_cell)
            self.widget.close()

    def _after_cell(self, _: Any) -> None:
        self._cell_running = False
        self.widget.send({"wake": True})

    def _answer(self, _: Any, request: dict[str, Any], buffers: Any) -> None:
        """Take the user's keys and clicks, advance, and send a frame. While a cell runs, that waits for its end."""
        with self._lock, compiling_through(self._announce):
            self._inputs += request["inputs"]
            if self._cell_running:
                return
            try:
                self._send_frame(request["width"], request["ratio"])
            except Exception as error:  # Jupyter would put it in a log that nobody reads
                self.widget.send({"message": f"{type(error).__name__}: {error}", "moving": False})
                raise

    def _announce(self, compile_: Callable[[], bytes]) -> bytes:
        self.widget.send({"message": COMPILING})
        return compile_()

    def _send_frame(self, width: float, ratio: float) -> None:
        viewer, now, (inputs, self._inputs) = self.viewer, time.monotonic(), (self._inputs, [])
        elapsed, self._frame_at = min(now - self._frame_at, 0.5) * viewer.moving, now
        if self._stale:
            self._stale = False
            viewer.catch_up()
        for given in inputs:
            if isinstance(given, str):
                viewer.press(given)
            else:
                viewer.click((given[0] * self._surface.width, given[1] * self._surface.height))
        viewer.update(elapsed, LEAST_FPS)
        image, data = self._draw(min(max(width, LEAST_WIDTH), MOST_WIDTH), min(max(ratio, 1), 2)), io.BytesIO()
        image.save(data, "JPEG", quality=90, subsampling=0)  # several times faster than PNG
        controls = [[(each.label, [b[:2] for b in each.buttons], each.on) for each in row] for row in viewer.controls()]
        state = {"controls": controls, "message": viewer.message, "moving": viewer.moving, "fps": FPS}
        self.widget.send(state | {"still": self._still.display_id}, [data.getvalue()])
        if not viewer.moving or now > self._saved_at + SAVE_EVERY:
            self._saved_at = now
            self._still.update(self._still_of(image), raw=True)

    def _draw(self, width: float, ratio: float) -> Image.Image:
        """The dashboard, `width` of the page's pixels wide, with `ratio` of the screen's pixels to each."""
        size = round(width * ratio), round(min(0.7 * width, MOST_HEIGHT) * ratio)
        if size != self._surface.size:
            self._surface = canvas.blank(size)
        self.viewer.draw(self._surface, TEXT_SIZE * ratio)
        return Image.fromarray(canvas.pixels(self._surface))

    def _still_of(self, image: Image.Image) -> dict[str, str]:
        """The output that is saved. A live widget finds its HTML by the class, and hides it."""
        image.save(data := io.BytesIO(), "PNG", compress_level=3)
        png, words = base64.b64encode(data.getvalue()).decode(), "The viewer, as it last was"
        tag = f'<img class="rl-{self._still.display_id}" alt="{words}" width="{WIDTH}" style="max-width: 100%"'
        html = f'{tag} src="data:image/png;base64,{png}">' + HIDE_LOST_WIDGET % self._still.display_id
        return {"image/png": png, "text/html": html, "text/plain": words}


def run_unwatched(viewer: Viewer) -> None:
    """Go to the end of learning, planning or one episode, so that the picture shows the result."""
    dashboard, pace, deadline = viewer.dashboard, Pace(math.inf), time.process_time() + UNWATCHED_SECONDS
    while any(run.learns and not run.finished for run in viewer.runs):
        if time.process_time() > deadline:
            return warnings.warn(f"with nobody watching, learning stopped after {UNWATCHED_SECONDS} s", stacklevel=4)
        pace.run(dashboard, 1, 0.2)
    for _ in range(UNWATCHED_STEPS):
        if all(run.finished or (isinstance(run, Acting) and run.ending and not run.is_bandit) for run in viewer.runs):
            return
        dashboard.advance(1)
