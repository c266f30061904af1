"""Values and policies as matplotlib plots."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import colors, pyplot, ticker
from matplotlib.axes import Axes

from rl_agents.plots.quantities import Quantities, copy_env_for
from rl_agents.plots.style import INK, SCALE, SERIES, colour, styled
from rl_envs.actions import action_names
from rl_envs.bandits import BanditEnv
from rl_envs.compiled import Array
from rl_envs.problems import Blackjack, CarRental
from rl_envs.rendering.canvas import figure
from rl_envs.rendering.other_envs import grid_of
from rl_envs.rendering.tiles import tile_colour

MAX_LABELLED = 16  # the longest side of a map whose cells are written in
MAX_ARROWS = 40  # along each side


class Map(NamedTuple):
    """States laid out in rows and columns, with -1 where there is none."""

    states: Array
    grid: Any = None


@styled
def plot_values(model: Any, env: Any = None, ax: Axes | None = None) -> Axes:
    """Plot each state's value, or a bandit agent's estimate of each arm. States that cannot be reached are blank.

    :param model: an agent, an SB3 model or a solution.
    :param env: an env or an id. By default, the model's own.
    :param ax: where to draw. By default, a new figure.
    """
    env_copy = copy_env_for(model, env)
    bare, quantities = env_copy.unwrapped, Quantities(env_copy)
    values = quantities.read("q" if isinstance(bare, BanditEnv) else "values", model)
    ax = ax or _new_axes()
    if isinstance(bare, BanditEnv):
        ax.bar(range(bare.n_actions), values[0], color=SERIES[5], label="estimate")
        ax.plot(bare.means, "D", color=INK, label="true mean")
        ax.set(xlabel="arm", ylabel="mean reward")
        ax.legend()
    elif (layout := _map(bare, ax)) is None:
        ax.plot(values, color=SERIES[0], marker="o" if len(values) <= 30 else "")
        ax.set(xlabel="state", ylabel="value")
    else:
        cells = np.append(values, np.nan)[layout.states]
        image: Any = ax.imshow(cells, cmap=SCALE, interpolation="nearest")
        ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.03, 1)), label="value")
        for (row, column), value in np.ndenumerate(cells if max(cells.shape) <= MAX_LABELLED else np.zeros((0, 0))):
            if value == value:
                ink = "white" if image.to_rgba(value)[1] < 0.6 else INK
                ax.text(column, row, figure(value), ha="center", va="center", color=ink, size=_text_size(cells))
        _draw_tiles(layout, ax)
        return ax
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    return ax


@styled
def plot_policy(model: Any, env: Any = None, ax: Axes | None = None) -> Axes:
    """Plot the policy: arrows on a grid, the likeliest action on other maps, and else each action's chance by state.

    :param model: an agent, an SB3 model or a solution.
    :param env: an env or an id. By default, the model's own.
    :param ax: where to draw. By default, a new figure.
    """
    env_copy = copy_env_for(model, env)
    policy, names = Quantities(env_copy).read("policy", model), action_names(env_copy)
    ax = ax or _new_axes()
    if isinstance(env_copy.unwrapped, BanditEnv):
        ax.bar(range(policy.shape[1]), policy[0], color=SERIES[0])
        ax.set(xlabel="arm", ylabel="chance")
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    elif (layout := _map(env_copy.unwrapped, ax)) is None:
        image = ax.imshow(policy.T, cmap=SCALE, vmin=0, vmax=1, origin="lower", aspect="auto", interpolation="nearest")
        ax.figure.colorbar(image, ax=ax, label="chance")
        ax.set(xlabel="state", ylabel="action")
        for axis in ax.xaxis, ax.yaxis:
            axis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
        if names:
            ax.set_yticks(range(len(names)), names)
    elif layout.grid is None:
        likeliest = np.where(np.isnan(policy[:, 0]), np.nan, np.nan_to_num(policy).argmax(axis=1))
        count = policy.shape[1]
        cells, scale = np.append(likeliest, np.nan)[layout.states], SCALE.resampled(count)
        image = ax.imshow(cells, cmap=scale, vmin=-0.5, vmax=count - 0.5)
        ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.03, 1))).set_ticks(range(count), labels=names)
    else:
        ax.imshow(np.full(layout.states.shape, np.nan), cmap=SCALE, vmin=0, vmax=1)
        _draw_tiles(layout, ax)
        _draw_arrows(layout, policy, ax)
    return ax


def _new_axes() -> Axes:
    return pyplot.subplots(figsize=(8, 4.8), layout="constrained")[1]


def _text_size(cells: Array) -> float:
    return float(min(12, 110 / cells.shape[1], 80 / len(cells)))


def _map(env: Any, ax: Axes) -> Map | None:
    """The map of `env`'s states, if it has one, with `ax` labelled for it."""
    if isinstance(env, Blackjack):
        totals, dealer = np.arange(21, 11, -1)[:, None], np.arange(1, 11)
        soft, hard = (env.state_of(totals, dealer, ace) for ace in (True, False))
        cards = ["A", *map(str, range(2, 11))]
        ax.set_xticks([*range(10), *range(11, 21)], cards * 2)
        ax.set_yticks(range(10), map(str, totals.ravel()))
        ax.set(xlabel="dealer shows (left: usable ace; right: none)", ylabel="player's sum")
        return Map(np.hstack([soft, np.full((10, 1), -1), hard]))
    if isinstance(env, CarRental):
        count = env.max_cars + 1
        ax.set(xlabel="cars at lot 2", ylabel="cars at lot 1", xlim=(-0.5, count - 0.5), ylim=(-0.5, count - 0.5))
        for axis in ax.xaxis, ax.yaxis:
            axis.set_major_locator(ticker.MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        return Map(np.arange(count**2).reshape(count, count))
    if (grid := grid_of(env)) is None:
        return None
    ax.set(xticks=[], yticks=[], frame_on=False)
    return Map(np.arange(grid.mdp.n_states).reshape(grid.shape), grid)


def _draw_tiles(layout: Map, ax: Axes) -> None:
    if layout.grid is None:
        return
    cells = layout.grid.cells
    picture = np.zeros((*cells.shape, 4))
    for name, tile in layout.grid.tiles.items():
        if rgb := tile_colour(tile):
            picture[cells == name] = colors.to_rgba(colour(rgb))
            for row, column in np.argwhere(cells == name) if name != "#" and max(cells.shape) <= MAX_LABELLED else ():
                ax.text(column, row, name, ha="center", va="center", color="white", weight="bold", parse_math=False)
    ax.imshow(picture, interpolation="nearest")
    if max(cells.shape) <= MAX_ARROWS:
        ax.hlines(np.arange(len(cells) + 1) - 0.5, -0.5, cells.shape[1] - 0.5, "white")
        ax.vlines(np.arange(cells.shape[1] + 1) - 0.5, -0.5, len(cells) - 0.5, "white")


def _draw_arrows(layout: Map, policy: Array, ax: Axes) -> None:
    stride = -(-max(layout.states.shape) // MAX_ARROWS)
    states = layout.states[stride // 2 :: stride, stride // 2 :: stride].ravel()
    cell, action = np.nonzero(policy[states] >= 0.04)
    rows, columns = np.divmod(states[cell], layout.states.shape[1])
    moves = np.array(layout.grid.moves)[action]
    lengths = np.sqrt(policy[states[cell], action]) * 0.45 * stride / np.hypot(*moves.T).clip(1)
    down, right = moves.T * lengths
    options: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "units": "xy", "scale": 1, "width": 0.045 * stride}
    ax.quiver(columns, rows, right, down, color=INK, headwidth=4, headlength=4, headaxislength=4, **options)
