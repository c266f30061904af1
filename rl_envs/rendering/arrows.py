"""A policy as arrows in the cells of a lattice."""

import numpy as np
from pygame import Surface

from rl_envs.compiled import Array
from rl_envs.rendering import canvas
from rl_envs.rendering.lattice import Lattice
from rl_envs.rendering.layers import Heat, ink_on
from rl_envs.rendering.style import INK, WHITE, is_dark

ALL_ARROWS = 22  # smaller cells show only the likeliest action
SPACING = 16
REACH = 0.46  # the length of a certain action's arrow, in cells
LEAST_SHARE = 0.15  # of the likeliest action's chance. A shorter arrow would read as a second head on the longest
LIFT = 0.1  # by which arrows make room for a number below them


def arrow_legend(lattice: Lattice) -> str:
    return "arrow: likeliest action" if lattice.side < ALL_ARROWS else "longer arrow: likelier"


def draw_arrows(surface: Surface, lattice: Lattice, policy: Array, heat: Heat | None, ground: Array | None) -> None:
    """An arrow in each of the lattice's `directions`, clear of the numbers of `heat`.

    :param ground: what `Lattice.paint` returned for `heat`.
    """
    written = heat is not None and lattice.text_size(heat, low=True) > 0
    if heat is not None and written and lattice.splits(heat):
        _draw_beside_numbers(surface, lattice, policy, heat)
        return
    moves, (height, width) = lattice.directions, lattice.entries.shape
    stride = max(1, int(np.ceil(SPACING / lattice.side))) if not lattice.gap else 1
    rows, columns = np.mgrid[stride // 2 : height : stride, stride // 2 : width : stride].reshape(2, -1)
    chances = np.nan_to_num(policy[lattice.entries[rows, columns]])
    dark = np.zeros(len(rows), bool)
    if ground is not None:
        dark = is_dark(ground[rows * len(ground) // height, columns * ground.shape[1] // width])
    centred = lattice.side < ALL_ARROWS
    if centred:
        likeliest = np.arange(len(moves)) == chances.argmax(axis=1)[:, None]
        lengths = likeliest * (chances > 0) * lattice.side * stride * 0.7
    else:
        lengths = np.sqrt(chances) * _worth_an_arrow(chances) * lattice.side * (REACH - LIFT / 2 * written)
    cell, action = np.nonzero(lengths >= 3)
    kinds = (lengths[cell, action].astype(int) * len(moves) + action) * 2 + dark[cell]
    directions = np.array(moves) / np.hypot(*np.transpose(moves)).clip(1)[:, None]
    x = lattice.rect.x + (columns + 0.5) * lattice.width
    y = lattice.rect.y + (rows + 0.5 - LIFT * written) * lattice.height
    if not centred:  # each cell's arrows, taken together, are centred in it
        for place, tips in (y, lengths * directions[:, 0]), (x, lengths * directions[:, 1]):
            place -= (tips.max(axis=1) + tips.min(axis=1)) / 2
    x, y = x[cell], y[cell]
    for kind in np.unique(kinds).tolist():
        length, move = divmod(kind // 2, len(moves))
        image, chosen = canvas.pointer(moves[move], length, WHITE if kind % 2 else INK, centred), kinds == kind
        corners = (np.stack([x[chosen], y[chosen]], axis=1) - image.width / 2).round().astype(int)
        surface.fblits([(image, corner) for corner in corners.tolist()])


def _worth_an_arrow(chances: Array) -> Array:
    return chances > LEAST_SHARE * chances.max(axis=-1, keepdims=True)


def _draw_beside_numbers(surface: Surface, lattice: Lattice, policy: Array, heat: Heat) -> None:
    """Where each side of a cell has its action's number, a short arrow goes under or over that."""
    chances, colours = policy[lattice.entries], heat.colours(heat.values[lattice.entries])
    for row, column, action in np.argwhere(_worth_an_arrow(chances)).tolist():
        down, right = move = lattice.directions[action]
        length = round(lattice.side * 0.19 * chances[row, column, action] ** 0.5)
        image = canvas.pointer(move, length, ink_on(colours[row, column, action]), centred=True)
        canvas.stamp(surface, image, lattice.centre(row + 0.17 * (down or 1), column + 0.32 * right))
