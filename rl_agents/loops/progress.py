"""The progress bar of `learn` and of experiments, in a terminal or a notebook."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from rl_agents.schedules import Clock
from rl_agents.wording import counted

NOTEBOOK_SECONDS = 0.2  # between two redrawings


@contextlib.contextmanager
def progress_bar(title: str, clock: Clock) -> Iterator[Callable[[], None]]:
    """Show how much of its budget `clock` has spent. The block gets a function that brings the bar up to date."""
    with bar_of(title, lambda: (clock.progress(), counted(clock.steps, "step"))) as refresh:
        yield refresh


@contextlib.contextmanager
def bar_of(title: str, read: Callable[[], tuple[float, str]], transient: bool = False) -> Iterator[Callable[[], None]]:
    """Show a bar on standard error, or in a notebook's cell. The block gets a function that brings it up to date.

    :param read: gives the share that is done, and a count in words.
    :param transient: whether a terminal erases the bar at the end.
    """
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    console, columns = Console(stderr=True), (*Progress.get_default_columns(), TextColumn("{task.fields[count]}"))
    bar = Progress(*columns, console=console, transient=transient, redirect_stdout=sys.stdout.isatty())
    share, count = read()
    task = bar.add_task(title, total=1.0, completed=share, count=count)  # type: ignore[arg-type]

    def update() -> None:
        share, count = read()
        bar.update(task, completed=share, count=count)

    with _in_cell(bar, update) if console.is_jupyter else _in_terminal(bar, update) as refresh:
        yield refresh


@contextlib.contextmanager
def _in_terminal(bar: Any, update: Callable[[], None]) -> Iterator[Callable[[], None]]:
    with bar:
        try:
            yield update
        finally:
            update()


@contextlib.contextmanager
def _in_cell(bar: Any, update: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Rich's own way needs widgets, never draws the last state, and leaves nothing in a saved notebook."""
    from IPython.display import display

    output, drawn = display(bar, display_id=True), time.monotonic()

    def refresh(wait: float = NOTEBOOK_SECONDS) -> None:
        nonlocal drawn
        if time.monotonic() - drawn >= wait:
            update()
            output.update(bar)
            drawn = time.monotonic()

    try:
        yield refresh
    finally:
        refresh(0)
