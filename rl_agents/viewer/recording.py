"""`record`: an episode, a time-lapse of learning, or a planner's sweeps, as a GIF or an MP4."""

import base64
import math
import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rl_agents import checks
from rl_agents.plots.quantities import copy_env_for
from rl_agents.plots.slices import Dims, View
from rl_agents.viewer import video
from rl_agents.viewer.arguments import runs_for
from rl_agents.viewer.dashboard import Dashboard
from rl_agents.viewer.learning import Learning
from rl_agents.viewer.overlays import chosen
from rl_agents.viewer.planning import Planning
from rl_agents.viewer.runs import Acting, Run
from rl_envs.compiled import Array
from rl_envs.files import check_writable, write_file
from rl_envs.notebook import image
from rl_envs.rendering import canvas
from rl_envs.rendering.other_envs import has_map, has_picture

KINDS = {".gif": "a GIF", ".mp4": "an MP4 video"}
MAX_STEPS = 1000
BANDIT_PULLS = 50
MAX_FPS = 50  # browsers slow a faster GIF down
MAX_GIF_PIXELS = 1_000_000_000  # all of a GIF's frames are in memory at once
HOLD = 1.5  # seconds for which the last frame stays
TIME_LAPSE_SECONDS = 5
TEXT_SIZE = 15


@dataclass(frozen=True)
class Recording:
    """An animation. A notebook shows it inline, and it can stand for its `path`."""

    path: Path | None
    data: bytes = field(repr=False)

    def __fspath__(self) -> str:
        if self.path is None:
            raise ValueError("this recording was made with no path")
        return str(self.path)

    def _repr_html_(self) -> str:
        if self.data.startswith(b"GIF"):
            return image(self.data, "a recording of an agent", "gif")
        source = base64.b64encode(self.data).decode()
        return f'<video controls autoplay loop muted src="data:video/mp4;base64,{source}"></video>'


def record(
    model: Any,
    env: Any = None,
    path: str | os.PathLike[str] | None = None,
    *,
    total_timesteps: int | None = None,
    overlays: str | Iterable[str] | None = None,
    dims: Dims = None,
    at: Any = None,
    shape: Sequence[int] | None = None,
    episodes: int | None = None,
    max_steps: int = 200,
    deterministic: bool = True,
    seed: int | None = 0,
    fps: float | None = None,
    width: int | None = None,
    time_lapse_frames: int | None = None,
) -> Recording:
    """Record an episode, in a copy of the env. It needs no display.

    :param model: an agent, any other policy, or a planner's sweeps; or up to four of them, in a list or a dict by name.
    :param env: an env, with any `render_mode`, or an id. By default, the model's own.
    :param path: a `.gif` or `.mp4` file. With None, nothing is written and a notebook shows the result.
    :param total_timesteps: train the model for this many steps first, as `learn` would, in a time-lapse.
    :param overlays: `"policy"`, and one of `"values"`, `"q"`, `"visits"`, `"traces"` and `"error"`. By default the
        values and the policy, as far as the model has them. `()` draws none.
    :param dims: the one or two dimensions of the observation to draw the overlays over, as in `plot_values`.
    :param at: where the others are held. By default, they follow the agent.
    :param shape: the sizes that a Discrete observation counts through, as in `plot_values`.
    :param episodes: how many episodes: one, or 50 pulls of a bandit.
    :param max_steps: stop after this many steps or sweeps, up to 1,000, even if the episode has not ended.
    :param deterministic: passed to `predict`.
    :param seed: the seed of the env's copy.
    :param fps: steps shown a second, up to 50. By default, the env's `render_fps`.
    :param width: the width in pixels, from 320 to 1,920. Both sides are rounded to a multiple of 16, as codecs need.
    :param time_lapse_frames: how many frames the time-lapse has: 40 by default, and up to 500.
    """
    target = None if path is None else Path(path).expanduser()
    suffix = ".gif" if target is None else checks.one_of("the file's suffix", target.suffix.lower(), KINDS)
    max_steps = checks.whole("max_steps", max_steps, 1, MAX_STEPS)
    episodes = None if episodes is None else checks.whole("episodes", episodes, 1)
    fps = None if fps is None else checks.number("fps", fps, 0.1, MAX_FPS)
    width = None if width is None else checks.whole("width", width, 320, 1920)
    lapse_frames = 40 if time_lapse_frames is None else checks.whole("time_lapse_frames", time_lapse_frames, 1, 500)
    if time_lapse_frames is not None and total_timesteps is None:
        raise ValueError("the time-lapse's frames show learning, so they need total_timesteps (--steps)")
    colouring, policy, *_ = drawn = chosen(overlays)._replace(view=View(dims, at, shape))
    if suffix == ".mp4":
        video.ffmpeg()  # if it is missing, say so before any learning
    if target is not None:
        check_writable(target, KINDS[suffix])

    with ExitStack() as sessions:
        runs = runs_for(model, env, sessions, total_timesteps, seed, deterministic, drawn)
        if (episodes or not deterministic) and all(isinstance(run, Planning) for run in runs):
            raise ValueError("a planner's sweeps play no episode, so `episodes` and `deterministic` do not apply")
        only_acting = all(isinstance(run, Acting) for run in runs)
        dashboard = Dashboard(runs, colouring, policy, curves=not only_acting, facts=False)
        fps = fps or min(MAX_FPS, runs[0].usual_speed)
        camera = Camera(dashboard, width, fps)
        if suffix == ".gif" and math.prod(camera.surface.size) * (max_steps + lapse_frames) > MAX_GIF_PIXELS:
            raise ValueError("this GIF could be too large for memory: lower max_steps or width, or write an MP4")

        def frames() -> video.Frames:
            shown = dashboard
            if total_timesteps is not None:
                yield from camera.time_lapse(dashboard, int(total_timesteps), lapse_frames)
                sessions.close()
                shown = Dashboard([_acting(run, seed, deterministic) for run in runs], colouring, policy, True, False)
                shown.charted = runs
            yield from camera.steps(shown, episodes, max_steps)

        in_style = all(has_map(run.env) or not has_picture(run.env) for run in runs)
        data = video.gif(frames(), fps, in_style) if suffix == ".gif" else video.mp4(frames(), fps)
    if target is not None:
        write_file(target, data)
    return Recording(target, data)


def _acting(run: Run, seed: int | None, deterministic: bool) -> Run:
    """A run in which `run`'s agent acts on what it has learned. A planner's run goes on as it is."""
    if isinstance(run, Planning):
        return run
    env = copy_env_for(run.agent, None if isinstance(run, Learning) else run.env)
    acting = Acting(run.name, run.agent, env, seed, deterministic)
    acting.slice = run.slice
    return acting


class Camera:
    """Turns dashboards into frames. All have the size that suits the first dashboard."""

    def __init__(self, dashboard: Dashboard, width: int | None, fps: float) -> None:
        natural = dashboard.natural_size(TEXT_SIZE)
        scale = 1.0 if width is None else width / natural[0]
        self.surface = canvas.blank((round(natural[0] * scale / 16) * 16, math.ceil(natural[1] * scale / 16) * 16))
        self.unit, self.fps = TEXT_SIZE * scale, fps

    def frame(self, dashboard: Dashboard, seconds: float) -> tuple[Array, int]:
        dashboard.draw(self.surface, self.unit)
        return canvas.pixels(self.surface), max(1, round(seconds * self.fps))

    def time_lapse(self, dashboard: Dashboard, total_timesteps: int, frames: int) -> video.Frames:
        """Frames of learning. They grow further apart, since most changes come early."""
        done = 0
        for frame in range(1, frames + 1):
            if steps := -(-total_timesteps * frame**3 // frames**3) - done:
                dashboard.advance(steps)
                done += steps
                yield self.frame(dashboard, TIME_LAPSE_SECONDS / frames)

    def steps(self, dashboard: Dashboard, episodes: int | None, max_steps: int) -> video.Frames:
        for run in (panel.run for panel in dashboard.panels):
            if isinstance(run, Acting):
                run.limit = episodes or (BANDIT_PULLS if run.is_bandit else 1)
        for _ in range(max_steps):
            if dashboard.finished:
                break
            yield self.frame(dashboard, 0)
            dashboard.advance(1)
        yield self.frame(dashboard, HOLD)
