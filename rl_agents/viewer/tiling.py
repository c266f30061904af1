"""One GIF in which many agents each play an episode."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from rl_agents.viewer import video
from rl_agents.viewer.dashboard import Dashboard
from rl_agents.viewer.overlays import DEFAULT
from rl_agents.viewer.recording import MAX_FPS, TEXT_SIZE, Camera
from rl_agents.viewer.runs import Run
from rl_envs.compiled import Array
from rl_envs.rendering.other_envs import FrameScene
from rl_envs.rendering.style import PAPER

WIDTH, NARROWEST, SMALLEST_TEXT = 1280, 320, 11  # pixels
MAX_STEPS = 200


def tiled_gif(runs: Sequence[Run]) -> bytes:
    """A tile for each run, row by row. The runs are in envs of one kind, and one that has ended stays as it ended."""
    boards = [Dashboard([run], DEFAULT.colouring, DEFAULT.policy, curves=False, facts=False) for run in runs]
    width, height = boards[0].natural_size(TEXT_SIZE)
    rows = math.ceil(len(runs) / math.ceil(math.sqrt(1.5 * len(runs) * height / width)))
    columns, fps = math.ceil(len(runs) / rows), min(MAX_FPS, runs[0].usual_speed)
    width = round(min(width, max(WIDTH / columns, NARROWEST)))
    camera = Camera(boards[0], width, fps)
    camera.unit = max(camera.unit, SMALLEST_TEXT)
    films = [camera.steps(board, None, MAX_STEPS) for board in boards]

    def frames() -> video.Frames:
        tiles: list[Array] = []
        for latest in itertools.zip_longest(*films):
            tiles = [tiles[index] if frame is None else frame[0] for index, frame in enumerate(latest)]
            filled = tiles + [np.full_like(tiles[0], PAPER)] * (rows * columns - len(tiles))
            sheet = np.vstack([np.hstack(filled[row * columns :][:columns]) for row in range(rows)])
            yield sheet, min(ticks for _, ticks in filter(None, latest))

    return video.gif(frames(), fps, in_style=not isinstance(boards[0].panels[0].scene, FrameScene))
