"""Frames into the bytes of a GIF or an MP4."""

import io
import tempfile
from collections.abc import Iterable
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from rl_envs.compiled import Array
from rl_envs.rendering import style

Frames = Iterable[tuple[Array, int]]
"""Pictures, each with the number of ticks for which it is shown."""


@cache
def _palette() -> Image.Image:
    """The style's colours and their blends. One palette for all frames keeps a GIF small and free of flicker."""
    hues = style.ORANGE, style.SKY, style.GREEN, style.BLUE, style.RED, style.PINK, style.WALL, style.INK
    colours = [style.PAPER, style.WHITE, style.FLOOR, style.FAINT, style.MUTED]
    colours += [style.mix(hue, style.PAPER, k / 6) for hue in hues for k in range(6)]
    colours += [style.mix(hue, style.INK, share) for hue in hues[:6] for share in (0.4, 0.75)]
    for scale, count in (style.VALUES, 64), (style.COUNTS, 32), (style.TRACES, 32), (style.ERRORS, 48):
        colours += [style.unpacked(scale[round(at)]) for at in np.linspace(0, 255, count)]
    palette = Image.new("P", (1, 1))
    palette.putpalette([part for colour in colours for part in colour])
    return palette


def gif(frames: Frames, fps: float, in_style: bool) -> bytes:
    """A GIF that loops. `in_style` says whether the frames are all drawn in this package's colours."""
    images, ends = [], [0]
    for frame, ticks in frames:
        image = Image.fromarray(frame)
        if in_style:
            images.append(image.quantize(palette=_palette(), dither=Image.Dither.NONE))
        else:
            images.append(image.quantize(method=Image.Quantize.FASTOCTREE))
        ends.append(ends[-1] + ticks)
    # A GIF counts in hundredths of a second. Rounding the times, not the durations, lets no error add up.
    durations = np.diff(10 * np.floor(100 * np.array(ends) / fps + 0.5).astype(int)).tolist()
    data = io.BytesIO()
    images[0].save(data, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0)
    return data.getvalue()


def ffmpeg() -> Any:
    try:
        import imageio_ffmpeg
    except ImportError:
        raise ImportError("MP4 needs the video extra: pip install 'rl-classics[video]'. GIF needs nothing") from None
    return imageio_ffmpeg


def mp4(frames: Frames, fps: float) -> bytes:
    first = next(frames := iter(frames))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "video.mp4")
        writer = ffmpeg().write_frames(str(path), first[0].shape[1::-1], fps=fps, quality=7)
        writer.send(None)
        try:
            for frame, ticks in chain([first], frames):
                for _ in range(ticks):
                    writer.send(frame)
        finally:
            writer.close()
        return path.read_bytes()
