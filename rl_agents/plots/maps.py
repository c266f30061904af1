"""Where a plot puts each state or observation of an env, and what it draws of the env itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text import BlackjackEnv
from matplotlib import colors, ticker
from matplotlib.axes import Axes

from rl_agents.plots.coordinates import Coordinates
from rl_agents.plots.observed import Observed
from rl_agents.plots.quantities import Quantities, is_changed
from rl_agents.plots.slices import Slice, View
from rl_agents.plots.style import INK, colour
from rl_envs.compiled import Array
from rl_envs.finite import FiniteEnv
from rl_envs.grids.layout import characters
from rl_envs.problems import AccessControl, Blackjack, CarRental, Racetrack
from rl_envs.rendering import taxi
from rl_envs.rendering.canvas import figure
from rl_envs.rendering.other_envs import grid_of
from rl_envs.rendering.racetrack import likeliest_way
from rl_envs.rendering.style import GREEN, WALL
from rl_envs.rendering.tiles import tile_colour
from rl_envs.tabulation import TabulatedEnv

MAX_LABELLED = 16  # the longest side of a map whose cells are written in
MAX_ARROWS = 40  # along each side
RESOLUTION = 100


@dataclass
class Map:
    """Cells in rows and columns.

    :param read: from the name of a quantity to its values, as in `Quantities.read`.
    :param cells: for each cell from the top left, its row in those values, or -1 if it has none.
    :param x: the middle of each column.
    :param y: the middle of each row, or None if the cells lie along one dimension.
    :param label: labels the axes.
    :param moves: on a grid, where each action leads, as (rows down, columns right).
    :param decorate: draws the env's tiles or walls.
    :param stepped: whether the cells are separate states, and not samples of a continuous range.
    :param routes: where a cell stands for many states, what shows the policy: the x and y along each of its ways.
    """

    read: Callable[[str], Array]
    cells: Array
    x: Array
    y: Array | None
    label: Callable[[Axes], object]
    moves: Sequence[tuple[int, int]] | None = None
    decorate: Callable[[Axes], object] = lambda ax: None
    stepped: bool = True
    routes: Callable[[], list[tuple[Array, Array]]] | None = None

    def laid_out(self, values: Array) -> Array:
        """[rows, columns, ...] of what `read` gave."""
        return np.insert(values, len(values), np.nan, axis=0)[self.cells]


def map_of(env: Any, model: Any, view: View) -> Map:
    """The map that `view` asks for: by default the env's own, if it has one, and else a slice of its observations."""
    bare, read = env.unwrapped, partial(Quantities(env).read, agent=model)
    if view.chosen or is_changed(env):
        return _slice_map(env, model, view)
    if isinstance(bare, Blackjack | BlackjackEnv):
        return _blackjack_map(env, model)
    if isinstance(bare, CarRental):
        cars = np.arange(bare.max_cars + 1)
        label = partial(_label, x="cars at lot 2", y="cars at lot 1", whole=[True, True])
        return Map(read, (cars[:, None] * len(cars) + cars)[::-1], cars, cars[::-1], label)
    if isinstance(bare, AccessControl):
        return _access_map(bare, read)
    if isinstance(bare, Racetrack):
        return _track_map(bare, read)
    if (grid := grid_of(bare)) is not None:
        cells, (y, x) = np.arange(grid.mdp.n_states).reshape(grid.shape), map(np.arange, grid.shape)
        bare_axes = partial(Axes.set, xticks=[], yticks=[], frame_on=False)
        return Map(read, cells, x, y, bare_axes, grid.moves, partial(_draw_tiles, grid))
    if isinstance(bare, FiniteEnv) and not isinstance(bare, TabulatedEnv):
        states = np.arange(bare.mdp.n_states)
        return Map(read, states[None], states, None, partial(_label, x="state", y="", whole=[True]))
    return _slice_map(env, model, view)


def _label(ax: Axes, x: str, y: str, whole: Sequence[bool]) -> None:
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    for axis, is_whole in zip((ax.xaxis, ax.yaxis), whole, strict=False):
        if is_whole:
            axis.set_major_locator(ticker.MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def _access_map(env: AccessControl, read: Callable[[str], Array]) -> Map:
    free, customers = np.arange(env.n_servers + 1), np.arange(len(env.payments))[::-1]

    def label(ax: Axes) -> None:
        _label(ax, "free servers", "the customer pays", [True])
        ax.set_yticks(customers, [figure(env.payments[customer]) for customer in customers])

    return Map(read, env.state_of(free, customers[:, None]), free, customers, label)


def _track_map(track: Racetrack, read: Callable[[str], Array]) -> Map:
    """Each cell's largest value over the speeds, and the likeliest way from each start."""
    letters = characters(track.layout)
    road, (y, x) = letters != "#", map(np.arange, letters.shape)

    def largest(name: str) -> Array:
        return np.fmax.reduce(read(name).reshape(road.sum(), -1), axis=1)

    def routes() -> list[tuple[Array, Array]]:
        policy, starts = read("policy"), np.flatnonzero(track.mdp.start).tolist()
        return [track.car(likeliest_way(track, policy, start))[1::-1] for start in starts]

    def decorate(ax: Axes) -> None:
        picture = np.zeros((*road.shape, 4))
        picture[~road], picture[letters == "F"] = (colors.to_rgba(colour(rgb)) for rgb in (WALL, GREEN))
        ax.imshow(picture, interpolation="nearest")

    label = partial(Axes.set, xticks=[], yticks=[], xlabel="a cell's value is its largest at any speed")
    return Map(
        largest, np.where(road, road.cumsum().reshape(road.shape) - 1, -1), x, y, label, None, decorate, routes=routes
    )


def _blackjack_map(env: Any, model: Any) -> Map:
    """The book's two tables, side by side."""
    hands = np.array([(total, card, ace) for ace in (1, 0) for total in range(21, 11, -1) for card in range(1, 11)])
    if isinstance(env.observation_space, spaces.Discrete):
        places, read = Blackjack.state_of(*hands.T), partial(Quantities(env).read, agent=model)
    else:
        observed = Observed(env, Coordinates(env), model)
        places, read = np.arange(len(hands)), partial(observed.read, agent=model, points=hands.astype(float))
    soft, hard = places.reshape(2, 10, 10)

    def label(ax: Axes) -> None:
        ax.set_xticks([*range(10), *range(11, 21)], ["A", *map(str, range(2, 11))] * 2)
        ax.set_yticks(range(10), map(str, range(21, 11, -1)))
        ax.set(xlabel="dealer shows (left: usable ace; right: none)", ylabel="player's sum")

    return Map(read, np.hstack([soft, np.full((10, 1), -1), hard]), np.arange(21), np.arange(10), label)


def _slice_map(env: Any, model: Any, view: View) -> Map:
    cut = Slice(env, view, RESOLUTION)
    read = partial(Observed(env, cut.coordinates, model).read, agent=model, points=cut.points)

    def label(ax: Axes) -> None:
        names = [axis.name for axis in cut.axes]
        _label(
            ax,
            names[0] + f"\n(at {cut.caption})" * bool(cut.caption),
            "".join(names[1:]),
            [axis.step == 1 for axis in cut.axes],
        )
        for ruler, axis, values in zip((ax.xaxis, ax.yaxis), cut.axes, cut.values, strict=False):
            if axis.labels:
                ruler.set_ticks(values, [*map(axis.label, values)])

    y = None if len(cut.dims) == 1 else cut.values[1][:: 1 if cut.downward else -1]
    decorate = _draw_taxi if cut.is_taxi_map else lambda ax: None
    return Map(read, cut.cells, cut.values[0], y, label, cut.moves, decorate, all(axis.step for axis in cut.axes))


def _draw_taxi(ax: Axes) -> None:
    for row, column in taxi.WALLS:
        ax.plot([column + 0.5] * 2, [row - 0.5, row + 0.5], color=INK, linewidth=4, solid_capstyle="butt", scaley=False)
    for name, (row, column), rgb in taxi.STOPS:
        badge = {"boxstyle": "circle,pad=0.2", "facecolor": colour(rgb), "edgecolor": "white"}
        ax.text(column - 0.36, row - 0.36, name, ha="center", va="center", color="w", size=8, weight="bold", bbox=badge)


def _draw_tiles(grid: Any, ax: Axes) -> None:
    cells = grid.cells
    picture = np.zeros((*cells.shape, 4))
    for name, tile in grid.tiles.items():
        if rgb := tile_colour(tile):
            picture[cells == name] = colors.to_rgba(colour(rgb))
            words = f"{'+' * (tile.reward > 0)}{figure(tile.reward)}" if tile.terminal and tile.reward else name
            for row, column in np.argwhere(cells == name) if name != "#" and max(cells.shape) <= MAX_LABELLED else ():
                ax.text(column, row, words, ha="center", va="center", color="white", weight="bold", parse_math=False)
    ax.imshow(picture, interpolation="nearest")
