"""The env of a grid drawn in text."""

import copy
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from rl_envs.compiled import Array
from rl_envs.finite import FiniteEnv
from rl_envs.fixed import FixedDict, FixedList
from rl_envs.grids.layout import Layout, LayoutReader, Rows, characters
from rl_envs.grids.table import Rules, grid_table
from rl_envs.grids.tiles import FALL_REWARD, Tile, name_of, tile_set
from rl_envs.mdp import FiniteMDP, check_size
from rl_envs.settings import flag, number, one_of, whole

STRAIGHT = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
DIAGONAL = {"up-right": (-1, 1), "down-right": (1, 1), "down-left": (1, -1), "up-left": (-1, -1)}
MAX_WIND = 100


class GridWorld(FiniteEnv):
    """Walk a grid: `S` start, `G` goal, `H` hole, `C` cliff (back to a start), `#` wall, `.`, `_` or `F` floor.

    Actions: 0 up, 1 right, 2 down, 3 left; then the diagonals clockwise from up-right, and staying, if offered.
    States: `row * width + column`. Rewards: the tile's if it has one, else the step reward. Ends: on a goal or a hole.

    :param layout: a string with a line for each row, a list of rows, a 2-D array, or the `Path` of a text or CSV file.
        A number that `tiles` does not name is an exit: the next action there pays it and ends the episode.
    :param slip: the chance of moving at a right angle to the chosen move, split evenly between the two sides.
    :param step_reward: the reward of a move that has no other.
    :param goal_reward: the reward for entering `G`. None keeps the step reward.
    :param hole_reward: the same for `H`.
    :param cliff_reward: the same for `C`.
    :param obs_type: `"index"` for the state, `"coords"` for (row, column), or `"onehot"`.
    :param bump_reward: the reward for moving into a wall or the edge. None keeps the step reward.
    :param tiles: more tiles, by character or number: each a `Tile`, a dict of its arguments, or the character of the
        tile that it stands for, as in `{0: ".", 1: "#"}`.
    :param start: a (row, column), or a list of them, to start in instead of the layout's starts.
    :param goal: the same, instead of the layout's `G`.
    :param blanks: whether spaces and empty cells are `"floor"`, only `"gaps"`, or floor `"inside"` the outermost marks
        and margins beyond them. It is needed only where several of these make sense.
    :param wind: for each column, how many cells a move that starts there is blown upwards (downwards if negative).
    :param stochastic_wind: add -1, 0 or 1 at random to the wind of the columns that have any.
    :param king_moves: add the four diagonal moves.
    :param stay: add an action that makes no move.
    :param changes: later layouts of the same shape, each keyed by the total number of steps after which it takes over.
    :param render_mode: `"rgb_array"`, `"human"`, `"ansi"` or None.
    """

    def __init__(
        self,
        layout: Layout = ("S....", ".##..", "...#.", ".#...", "...HG"),
        slip: float = 0.0,
        step_reward: float = -1.0,
        goal_reward: float | None = None,
        hole_reward: float | None = FALL_REWARD,
        cliff_reward: float | None = FALL_REWARD,
        obs_type: str = "index",
        *,
        bump_reward: float | None = None,
        tiles: Mapping[Any, Tile | Mapping[str, Any] | str] | None = None,
        start: ArrayLike | None = None,
        goal: ArrayLike | None = None,
        blanks: str | None = None,
        wind: Iterable[int] | None = None,
        stochastic_wind: bool = False,
        king_moves: bool = False,
        stay: bool = False,
        changes: Mapping[int, Layout] | None = None,
        render_mode: str | None = None,
    ) -> None:
        self.obs_type = one_of("obs_type", obs_type, ("index", "coords", "onehot"))
        reader = LayoutReader(*tile_set(goal_reward, hole_reward, cliff_reward, tiles or {}), blanks, start, goal)
        if changes and not isinstance(changes, Mapping):
            raise ValueError("changes must map each step to a layout")
        later = {whole("a change's step", step, 1): reader.read(each) for step, each in (changes or {}).items()}
        rows = reader.read(layout)
        self._layouts = {0: rows} | later
        self.tiles = FixedDict(reader.tiles)
        """The `Tile` of each name."""
        self.shape = len(rows), len(rows[0])
        moves = STRAIGHT | (DIAGONAL if flag("king_moves", king_moves) else {})
        moves |= {"stay": (0, 0)} if flag("stay", stay) else {}
        self.action_names, self.moves = tuple(moves), tuple(moves.values())
        """The (rows down, columns right) of each action."""
        self.wind = (0,) * self.shape[1] if wind is None else _checked_wind(wind, self.shape[1])
        self.stochastic_wind, self.slip = flag("stochastic_wind", stochastic_wind), number("slip", slip, 0, 1)
        if self.stochastic_wind and not any(self.wind):
            raise ValueError("stochastic_wind varies the wind, so it needs a wind in some column")
        self._rules = rules = Rules(
            tuple(self.tiles.items()),
            self.moves,
            self.slip,
            number("step_reward", step_reward),
            None if bump_reward is None else number("bump_reward", bump_reward),
            self.wind,
            self.stochastic_wind,
        )

        table, later_tables = grid_table(rows, rules), self._later_tables(rules) if changes else None
        super().__init__(table, render_mode, self._observation_space(), later_tables)

    def with_tile(self, row: int, column: int, tile: Tile | str) -> Self:
        """A copy of this grid, in the same state, with a `Tile`, or the tile of that name, in one of its cells."""
        row, column = whole("row", row, 0, self.shape[0] - 1), whole("column", column, 0, self.shape[1] - 1)
        tile = tile if isinstance(tile, Tile) else self.tiles[one_of("tile", name_of(tile), self.tiles)]
        unused = (name for name in map(chr, itertools.count(ord("A"))) if name.isupper() and name not in self.tiles)
        name = next((name for name, known in self.tiles.items() if known == tile), None) or next(unused)
        grid, tiles = copy.copy(self), FixedDict({**self.tiles, name: tile})
        grid._rules, grid._layouts = self._rules._replace(tiles=tuple(tiles.items())), {}
        for step, rows in self._layouts.items():
            cells = *rows[row][:column], name, *rows[row][column + 1 :]
            grid._layouts[step] = *rows[:row], "".join(cells) if isinstance(rows[0], str) else cells, *rows[row + 1 :]
        vars(grid).update(tiles=tiles, spec=None, _np_random=copy.deepcopy(self._np_random))
        first, later = grid_table(grid._layouts[0], grid._rules), grid._later_tables(grid._rules)
        vars(grid).update(changes=FixedDict(later), tables=FixedDict({0: first} | later))
        grid.set_total_steps(self.total_steps)
        return grid

    def _later_tables(self, rules: Rules) -> dict[int, FiniteMDP]:
        standable = [name for name, tile in self.tiles.items() if tile.standable]
        rows, visited, tables, outcomes = self._layouts[0], np.zeros(self.shape, bool), {}, 0
        for step in sorted(self._layouts)[1:]:
            visited |= np.isin(characters(rows), standable)
            rows = self._layouts[step]
            if (len(rows), len(rows[0])) != self.shape:
                raise ValueError(f"the layout for step {step} must have the first one's shape, {self.shape}")
            tables[step] = grid_table(rows, rules, visited.tobytes())
            check_size(0, outcomes := outcomes + len(tables[step].rewards))
        return tables

    def _observation_space(self) -> spaces.Space[Any] | None:
        if self.obs_type == "onehot":
            return spaces.Box(0.0, 1.0, (self.shape[0] * self.shape[1],), np.float32)
        return spaces.MultiDiscrete(list(self.shape)) if self.obs_type == "coords" else None

    @property
    def first_layout(self) -> list[Sequence[str]]:
        """The rows before any change."""
        return FixedList(self._layouts[0])

    @property
    def layout(self) -> Rows:
        """The rows now in force. It is the same object until the layout changes."""
        return self._layouts[max(step for step in self._layouts if step <= self.total_steps)]

    @property
    def cells(self) -> Array:
        """`layout` as a 2-D array of the tiles' names."""
        return characters(self.layout)

    @property
    def position(self) -> tuple[int, int]:
        """The agent's row and column."""
        return divmod(self.state, self.shape[1])

    def observe(self, states: Any) -> Any:
        if self.obs_type == "index":
            return states
        if self.obs_type == "coords":
            coords = np.array(divmod(states, self.shape[1]), np.int64)
            return coords if coords.ndim == 1 else np.stack(tuple(coords), axis=-1)
        if isinstance(states, int):
            onehot = np.zeros(self.mdp.n_states, np.float32)
            onehot[states] = 1.0
        else:
            onehot = np.zeros((*np.shape(states), self.mdp.n_states), np.float32)
            np.put_along_axis(onehot, np.expand_dims(states, -1), 1.0, axis=-1)
        return onehot

    def text(self) -> str:
        rows, (row, column) = list(self.layout), self.position
        rows[row] = [*rows[row][:column], "@", *rows[row][column + 1 :]]
        if not isinstance(self.layout[0], str):  # names differ in length
            width = max(map(len, self.tiles))
            rows = [[name.rjust(width) for name in row] for row in rows]
        lines = [" ".join(row) for row in rows]
        return "\n".join(lines + ([" ".join(map(str, self.wind)) + "  wind"] if any(self.wind) else [])) + "\n"


def _checked_wind(wind: Iterable[int], width: int) -> tuple[int, ...]:
    if not isinstance(wind, Iterable) or len(wind := tuple(wind)) != width:
        raise ValueError(f"wind must list one whole number for each of the {width} columns")
    return tuple(whole("wind", strength, -MAX_WIND, MAX_WIND) for strength in wind)
