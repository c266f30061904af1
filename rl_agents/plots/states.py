"""Values and policies as matplotlib plots."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from matplotlib import colors, pyplot, ticker
from matplotlib.axes import Axes

from rl_agents import checks
from rl_agents.plots.maps import MAX_ARROWS, MAX_LABELLED, Map, map_of
from rl_agents.plots.quantities import Quantities, copy_env_for
from rl_agents.plots.slices import Dims, View
from rl_agents.plots.style import INK, SCALE, SERIES, colour, styled
from rl_envs.actions import action_names
from rl_envs.bandits import BanditEnv
from rl_envs.compiled import Array
from rl_envs.rendering.canvas import figure
from rl_envs.rendering.style import FLOOR

BLANK = colour(FLOOR)
MAX_TICKS = 20
MAX_HUES = 6  # more actions than this are taken to have an order


@styled
def plot_values(
    model: Any,
    env: Any = None,
    ax: Axes | None = None,
    *,
    dims: Dims = None,
    at: Any = None,
    shape: Sequence[int] | None = None,
) -> Axes:
    """Plot the values over the env's map or over one or two dimensions of its observations; for a bandit, each arm's.

    :param model: an agent, an SB3 model or a solution.
    :param env: an env or an id. By default, the model's own. It needs no model.
    :param ax: where to draw. By default, a new figure.
    :param dims: the one or two dimensions to show, across and then up, by number or by name. A dict also gives each
        one's limits, `(low, high)`. By default, the first two that change during an episode.
    :param at: where the other dimensions are held: an observation, or a dict of values by dimension. By default, as at
        the start of an episode.
    :param shape: the sizes of the dimensions that a Discrete observation counts through, such as a grid's
        `(rows, columns)`. By default, a grid is recognised by how its actions move.
    """
    env_copy, view = copy_env_for(model, env), View(dims, at, shape)
    if isinstance(bare := env_copy.unwrapped, BanditEnv) and not view.chosen:
        ax = _arm_bars(Quantities(env_copy).read("q", model)[0], ax, "mean reward", color=SERIES[5], label="estimate")
        ax.plot(bare.means, "D", color=INK, label="true mean")
        ax.legend()
        return ax
    layout = map_of(env_copy, model, view)
    cells, ax = _cells(layout, "values", ax)
    if layout.y is None:
        ax.plot(layout.x, cells[0], color=SERIES[0], marker="o" if cells.size <= 30 else "")
        ax.set(ylabel="value")
        return ax
    image = _show(layout, cells, ax, cmap=SCALE)
    _colour_bar(image, ax, label="value")
    for (row, column), value in np.ndenumerate(cells if max(cells.shape) <= MAX_LABELLED else np.zeros((0, 0))):
        if value == value:
            ink = "white" if image.to_rgba(value)[1] < 0.6 else INK
            _write(layout, row, column, figure(value), ax, ink)
    layout.decorate(ax)
    return ax


@styled
def plot_policy(
    model: Any,
    env: Any = None,
    ax: Axes | None = None,
    *,
    dims: Dims = None,
    at: Any = None,
    shape: Sequence[int] | None = None,
    component: int = 0,
) -> Axes:
    """Plot the policy: arrows on a grid, the likeliest action on other maps, and each action's chance along a line.

    :param model: an agent or any other policy.
    :param component: where an action is a vector, which of its numbers to show. The other parameters are those of
        `plot_values`.
    """
    env_copy, view = copy_env_for(model, env), View(dims, at, shape)
    space = env_copy.action_space
    component = checks.whole("component", component, 0, int(np.prod(space.shape or ())) - 1)
    if isinstance(env_copy.unwrapped, BanditEnv) and not view.chosen:
        return _arm_bars(Quantities(env_copy).read("policy", model)[0], ax, "chance", color=SERIES[0])
    layout = map_of(env_copy, model, view)
    if layout.routes:
        return _draw_routes(layout, layout.routes(), _axes(ax))
    policy, ax = _cells(layout, "policy", ax)
    if not isinstance(space, spaces.Discrete):
        _draw_numbers(layout, policy[..., component], "action" + f"[{component}]" * (policy.shape[-1] > 1), ax)
        return ax
    names = action_names(env_copy) or [str(space.start + action) for action in range(space.n)]
    if layout.y is None:
        extent = *_ends(layout.x), -0.5, len(names) - 0.5
        options: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "nearest", "extent": extent}
        ax.figure.colorbar(ax.imshow(policy[0].T, cmap=SCALE, vmin=0, vmax=1, **options), ax=ax, label="chance")
        ax.set(ylabel="action")
        ax.set_yticks(*_ticks(names))
    elif layout.moves:
        _show(layout, policy[..., 0] * 0, ax, cmap=colors.ListedColormap([BLANK]))
        _draw_arrows(layout, policy, names, ax)
    else:
        undecided = np.isnan(policy[..., 0]) | (np.ptp(policy, axis=-1) == 0) & (len(names) > 1)
        likeliest = np.where(undecided, np.nan, np.nan_to_num(policy).argmax(axis=-1))
        hues = colors.ListedColormap(SERIES[: len(names)]) if len(names) <= MAX_HUES else SCALE.resampled(len(names))
        image = _show(layout, likeliest, ax, cmap=hues.with_extremes(bad=BLANK), vmin=-0.5, vmax=len(names) - 0.5)
        places, labels = _ticks(names)
        _colour_bar(image, ax, label="likeliest action").set_ticks(places, labels=labels)
    layout.decorate(ax)
    return ax


def _axes(ax: Axes | None) -> Axes:
    return ax or pyplot.subplots(figsize=(8, 4.8), layout="constrained")[1]


def _cells(layout: Map, name: str, ax: Axes | None) -> tuple[Array, Axes]:
    """The quantity `name` in each cell, and labelled axes for it. An error comes before any figure is opened."""
    cells = layout.laid_out(layout.read(name))
    if np.isnan(cells).all():
        raise ValueError("no observation of this slice is known to occur, with a known mask: choose another with `at`")
    layout.label(ax := _axes(ax))
    return cells, ax


def _arm_bars(heights: Array, ax: Axes | None, quantity: str, **look: Any) -> Axes:
    ax = _axes(ax)
    ax.bar(range(len(heights)), heights, **look)
    ax.set(xlabel="arm", ylabel=quantity)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    return ax


def _step(middles: Any) -> float:
    return float(middles[1] - middles[0]) if len(middles) > 1 else 1.0


def _ends(middles: Any) -> tuple[float, float]:
    return middles[0] - _step(middles) / 2, middles[-1] + _step(middles) / 2


def _ticks(names: Sequence[str]) -> tuple[range, Sequence[str]]:
    """Where names go on an axis, and those names, in which a dollar sign starts no formula."""
    stride = -(-len(names) // MAX_TICKS)
    return range(0, len(names), stride), [name.replace("$", r"\$") for name in names[::stride]]


def _show(layout: Map, cells: Array, ax: Axes, **colouring: Any) -> Any:
    """Colour the cells, in the units of the axes. Those of a grid are square, and have lines between them."""
    (left, right), (top, bottom) = _ends(layout.x), _ends(layout.y)
    square = layout.moves or (layout.stepped and max(cells.shape) <= 3 * min(cells.shape))
    aspect: Any = abs(_step(layout.x) / _step(layout.y)) if square else "auto"
    image = ax.imshow(cells, extent=(left, right, bottom, top), aspect=aspect, interpolation="nearest", **colouring)
    if layout.moves and max(cells.shape) <= MAX_ARROWS:
        ax.hlines(np.linspace(top, bottom, len(cells) + 1), left, right, "white")
        ax.vlines(np.linspace(left, right, cells.shape[1] + 1), top, bottom, "white")
    return image


def _colour_bar(image: Any, ax: Axes, label: str) -> Any:
    return ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.03, 1)), label=label)


def _write(layout: Any, row: int, column: int, words: str, ax: Axes, ink: str = INK) -> None:
    """Write in a cell, small enough for the axes as they are now."""
    (rows, columns), box = layout.cells.shape, ax.get_position(original=True)
    width, height = np.array(ax.figure.bbox.size) * 72 / ax.figure.dpi * box.size
    size = min(12, width / columns / 4.7, height / rows / 4.7)
    ax.text(layout.x[column], layout.y[row], words, ha="center", va="center", color=ink, size=size, parse_math=False)


def _draw_numbers(layout: Map, actions: Array, name: str, ax: Axes) -> None:
    """Actions that are not Discrete."""
    if layout.y is None:
        ax.plot(layout.x, actions[0], color=SERIES[0])
        ax.set(ylabel=name)
    else:
        _colour_bar(_show(layout, actions, ax, cmap=SCALE), ax, label=name)


def _draw_routes(layout: Map, routes: list[tuple[Array, Array]], ax: Axes) -> Axes:
    _show(layout, layout.cells * 0, ax, cmap=colors.ListedColormap([BLANK]))
    layout.decorate(ax)
    for x, y in routes:
        ax.plot(x, y, "o-", markersize=4)
    ax.set(xticks=[], yticks=[], xlabel="the likeliest way from each start, with a dot for each step")
    return ax


def _draw_arrows(layout: Any, policy: Array, names: Sequence[str], ax: Axes) -> None:
    """An arrow for each likely move, and the name of the likeliest action where that is no move."""
    stride, moves = -(-max(layout.cells.shape) // MAX_ARROWS), np.array(layout.moves)
    drawn = np.zeros(layout.cells.shape, bool)
    drawn[stride // 2 :: stride, stride // 2 :: stride] = True
    rows, columns, action = np.nonzero((policy >= 0.04) & drawn[..., None] & moves.any(axis=1))
    lengths = np.sqrt(policy[rows, columns, action]) * 0.45 * stride / np.hypot(*moves[action].T)
    down, right = moves[action].T * lengths * [[_step(layout.y)], [_step(layout.x)]]
    width = 0.045 * stride / layout.cells.shape[1]
    options: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "width": width, "color": INK}
    ax.quiver(layout.x[columns], layout.y[rows], right, down, headwidth=4, headlength=4, headaxislength=4, **options)
    for row, column, still in np.argwhere((policy > 0.5) & drawn[..., None] & ~moves.any(axis=1)):
        _write(layout, row, column, names[still].replace(" ", "\n"), ax)
