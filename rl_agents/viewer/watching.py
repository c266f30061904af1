"""`watch` and `play`: the viewer, in a window or in a notebook."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import gymnasium as gym

from rl_agents import checks
from rl_agents.plots.quantities import copy_env_for
from rl_agents.plots.slices import Dims, View
from rl_agents.viewer.arguments import runs_for
from rl_agents.viewer.controls import Viewer, WatchViewer
from rl_agents.viewer.dashboard import Dashboard
from rl_agents.viewer.keyboard import PlayViewer
from rl_agents.viewer.learning import Playing
from rl_agents.viewer.notebook import NotebookView, in_notebook, new_widget
from rl_agents.viewer.overlays import Overlays, chosen, slice_for
from rl_agents.viewer.window import open_window


def watch(
    model: Any,
    env: Any = None,
    *,
    total_timesteps: int | None = None,
    overlays: str | Iterable[str] | None = None,
    dims: Dims = None,
    at: Any = None,
    shape: Sequence[int] | None = None,
    speed: float | None = None,
    paused: bool = False,
    deterministic: bool = True,
    seed: int | None = 0,
    window: bool = False,
) -> None:
    """Show an agent in a window until that is closed. Raises `NoDisplayError` if there is no display.

    In a notebook it returns at once, and a widget under the cell goes on whenever no cell is running.

    :param model: an agent, any other policy, or a planner's sweeps; or up to four of them, in a list or a dict by name.
    :param env: an env, with any `render_mode`, or an id. By default, the model's own. The model acts in a copy.
    :param total_timesteps: train the model in its own env for this many steps, as `learn` would, and show that.
    :param overlays: the overlays at first, as in `record`.
    :param dims: the one or two dimensions of the observation to draw the overlays over, as in `plot_values`.
    :param at: where the others are held. By default, they follow the agent.
    :param shape: the sizes that a Discrete observation counts through, as in `plot_values`.
    :param speed: steps a second at first; `math.inf` is as fast as possible. By default, the env's `render_fps`.
    :param paused: whether to begin paused.
    :param deterministic: passed to `predict`.
    :param seed: the seed of the env's copy.
    :param window: open a window even from a notebook.
    """
    drawn = chosen(overlays)._replace(view=View(dims, at, shape))
    if speed not in (None, math.inf):
        checks.number("speed", speed, 0.01)

    def viewer() -> Viewer:
        runs = runs_for(model, env, sessions, total_timesteps, seed, deterministic, drawn)
        dashboard = Dashboard(runs, drawn.colouring, drawn.policy, curves=True, facts=True)
        return WatchViewer(dashboard, speed or runs[0].usual_speed, paused)

    with ExitStack() as sessions:
        _show(viewer, window, "record() and `rl-classics record` write a GIF or an MP4")


def play(
    env: Any,
    model: Any = None,
    *,
    overlays: str | Iterable[str] | None = None,
    seed: int | None = None,
    window: bool = False,
) -> list[float]:
    """Drive an env from the keyboard until the window is closed, and return the returns of the finished episodes.

    In a notebook it returns at once, and the list grows as you play in a widget under the cell.

    :param env: an env with discrete actions, or an id. You play in a copy.
    :param model: an agent with `update`, such as `QLearning`, that learns from your moves.
    :param overlays: the model's overlays at first, as in `record`. By default, `"q"`.
    :param seed: the seed of the env's copy.
    :param window: open a window even from a notebook.
    """
    drawn = chosen(overlays, Overlays("q", False, requested=False))
    if drawn.requested and model is None:
        raise ValueError("overlays show what an agent has learned, so they need one")
    env_copy = copy_env_for(model, env)
    if not isinstance(env_copy.action_space, gym.spaces.Discrete):
        raise ValueError(f"only discrete actions can be played from the keyboard, not {env_copy.action_space}")
    if model is not None and not (hasattr(model, "update") and hasattr(model, "value")):
        raise ValueError(f"{type(model).__name__} cannot learn from your moves; use a value agent such as QLearning")
    run = Playing("You" if model is None else f"You, teaching {type(model).__name__}", model, env_copy, seed, True)
    run.slice = slice_for(model, env_copy, drawn)
    advice = "this package's envs can be stepped from Python with render_mode='ansi'"
    _show(lambda: PlayViewer(Dashboard([run], *drawn[:2], curves=True, facts=True), run), window, advice)
    run.teach()
    return run.scores


def _show(make_viewer: Callable[[], Viewer], window: bool, advice: str) -> None:
    """The viewer is made only once there is a place to show it, since that restarts its agents' histories."""
    if not checks.flag("window", window) and in_notebook():
        widget = new_widget()
        NotebookView(make_viewer(), widget)
        return
    with open_window(advice) as opened:
        opened.run(viewer := make_viewer())
        if viewer.failure:
            raise viewer.failure
