"""The colours. Hues are Okabe and Ito's, every tile also has a shape, and scales differ in lightness."""

import numpy as np

from rl_envs.compiled import Array

Colour = tuple[int, int, int]

PAPER = (250, 249, 246)
WHITE = (255, 255, 255)
FLOOR = (233, 231, 225)
FAINT = (203, 203, 202)
MUTED = (104, 111, 124)
WALL = (78, 87, 104)
INK = (28, 34, 48)
ORANGE = (240, 152, 20)
SKY = (86, 180, 233)
GREEN = (0, 148, 110)
BLUE = (0, 114, 178)
RED = (205, 78, 30)
PINK = (204, 121, 167)
SERIES = (BLUE, RED, GREEN, PINK)


def mix(one: Colour, other: Colour, share: float) -> Colour:
    """The colour that is `share` of the way from `one` to `other`."""
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(one, other, strict=True))
    return red, green, blue


def packed(colour: Colour) -> int:
    """The colour as 0xRRGGBB."""
    return colour[0] << 16 | colour[1] << 8 | colour[2]


def unpacked(colour: int) -> Colour:
    return int(colour) >> 16 & 255, int(colour) >> 8 & 255, int(colour) & 255


def is_dark(colours: Array) -> Array:
    """Which of these packed colours need white writing."""
    return 0.3 * (colours >> 16 & 255) + 0.59 * (colours >> 8 & 255) + 0.11 * (colours & 255) < 135


def _scale(*stops: int) -> Array:
    at = np.linspace(0, 255, len(stops))
    red, green, blue = (
        np.interp(range(256), at, part).astype(np.uint32) for part in np.transpose([*map(unpacked, stops)])
    )
    return red << 16 | green << 8 | blue


VALUES = _scale(0xFBF4D5, 0xCBE6BE, 0x7CC7BC, 0x3A98B6, 0x27609F, 0x22336E)
COUNTS = _scale(0xF0ECF3, 0xD2C6E6, 0xA08DCB, 0x6E51A6, 0x3D1F70)
TRACES = _scale(0xEFECE7, 0xF6C0C4, 0xE27BA6, 0xAD3486, 0x5C1260)
ERRORS = _scale(0x5B2A80, 0xB79ACF, 0xF1EFEA, 0x7FC3B6, 0x075F57)
