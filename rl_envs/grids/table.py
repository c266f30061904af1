"""Turn a grid and its rules into a `FiniteMDP`."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rl_envs.compiled import Array
from rl_envs.grids.layout import Rows, characters
from rl_envs.grids.tiles import Tile
from rl_envs.mdp import FiniteMDP, cached_if_small, check_size, make_read_only


class Rules(NamedTuple):
    """All that a grid's table depends on besides its layout."""

    tiles: tuple[tuple[str, Tile], ...]
    moves: tuple[tuple[int, int], ...]
    slip: float
    step_reward: float
    bump_reward: float | None
    wind: tuple[int, ...]
    stochastic_wind: bool


class Grid:
    """A layout's tiles, as one array over the states for each property."""

    def __init__(self, rows: Rows, rules: Rules, visited: bytes) -> None:
        self.rules, self.cells = rules, characters(rows).ravel()
        used = set[str]().union(*rows)
        names, tiles = zip(*sorted(pair for pair in rules.tiles if pair[0] in used), strict=True)
        index = np.searchsorted(names, self.cells)

        def each(read: Callable[[Tile], Any], dtype: type = bool) -> Array:
            return np.array([read(tile) for tile in tiles], dtype)[index]

        self.start, self.standable = each(lambda tile: tile.start), each(lambda tile: tile.standable)
        self.terminal, self.on_leaving = each(lambda tile: tile.terminal), each(lambda tile: tile.on_leaving)
        self.walls = each(lambda tile: tile.kind == "wall").reshape(len(rows), -1)
        self.rewards = each(lambda tile: np.nan if tile.reward is None else tile.reward, float)
        self.absorbing = ~self.standable & (self.terminal | ~np.frombuffer(visited or b"\0", bool))
        """The states from which the agent never moves, such as goals and walls."""
        self.target_sets: list[Array] = []
        """The targets of each teleport that has several. `leads_to` holds -1 for the first set, -2 for the next..."""
        self.leads_to = np.arange(len(self.cells), dtype=np.int32)
        for position, tile in enumerate(tiles):
            if tile.teleport and self.start.any():
                self.leads_to[index == position] = self._target(tile.teleport)

    def _target(self, name: str) -> int:
        targets = np.flatnonzero(self.cells == name)
        if not len(targets):
            raise ValueError(f"a tile teleports to {name!r}, which is not in the layout")
        if not self.standable[targets[0]]:
            raise ValueError(f"a tile teleports to {name!r}, where the agent cannot stand")
        if len(targets) == 1:
            return int(targets[0])
        self.target_sets.append(targets)
        return -len(self.target_sets)

    def extra_outcomes(self, down: int, right: int, gust: int) -> int:
        """How many outcomes the teleports with several targets add to one move, over all states."""
        next_states = self.outcomes(down, right, gust)[0]
        return sum(int(np.sum(next_states == -k)) * (len(targets) - 1) for k, targets in enumerate(self.target_sets, 1))

    def outcomes(self, down: int, right: int, gust: int) -> tuple[Array, Array, Array]:
        """From each state, the next state, reward and termination of one move in one gust of wind."""
        rules, states = self.rules, np.arange(len(self.cells), dtype=np.int32)
        landed, bumped = _move(self.walls, rules.wind, down, right, gust)
        landed = np.where(self.on_leaving, states, landed)
        has_effect = self.on_leaving | ~self.on_leaving[landed]
        rewards = np.where(has_effect, self.rewards[landed], np.nan)
        if rules.bump_reward is not None:
            rewards[np.isnan(rewards) & bumped & ~self.on_leaving] = rules.bump_reward
        rewards[np.isnan(rewards)] = rules.step_reward
        next_states, terminated = (
            np.where(has_effect, self.leads_to[landed], landed),
            has_effect & self.terminal[landed],
        )
        return (
            np.where(self.absorbing, states, next_states),
            np.where(self.absorbing, 0.0, rewards),
            terminated | self.absorbing,
        )


@cached_if_small
def grid_table(rows: Rows, rules: Rules, visited: bytes = b"") -> FiniteMDP:
    """The table of the grid `rows`.

    Where the agent cannot stand, every action stays put and ends the episode with 0. `visited` is a mask of the cells
    that it could stand on in earlier layouts: from those it can walk out of a wall that has closed in on it.
    """
    # An action has a branch for each way to slip (not at all, or a turn to either side) in each gust of wind.
    turns = [(turn, p) for turn, p in ((0, 1 - rules.slip), (1, rules.slip / 2), (-1, rules.slip / 2)) if p > 0]
    gusts = (-1, 0, 1) if rules.stochastic_wind else (0,)
    branches = [(turn, gust, p / len(gusts)) for turn, p in turns for gust in gusts]
    shape = (len(rows) * len(rows[0]), len(rules.moves), len(branches))
    check_size(shape[0], math.prod(shape))

    grid = Grid(rows, rules, visited)
    if not grid.start.any():
        raise ValueError("the layout has no start: mark at least one cell with S, or pass start=(row, column)")
    places = defaultdict(list)  # for each move and gust, the (action, branch) pairs that lead to it
    for action, (down, right) in enumerate(rules.moves):
        for branch, (turn, gust, _) in enumerate(branches):
            move = (-turn * right, turn * down) if turn else (down, right)
            places[*move, gust].append((action, branch))
    n_outcomes = math.prod(shape)
    for (down, right, gust), found in places.items() if grid.target_sets else ():
        n_outcomes += len(found) * grid.extra_outcomes(down, right, gust)
        check_size(shape[0], n_outcomes)

    columns = [np.empty(math.prod(shape), dtype) for dtype in (np.float64, np.int32, np.float64, np.bool_)]
    columns[0].reshape(shape)[:] = [p for _, _, p in branches]
    for (down, right, gust), found in places.items():
        for column, values in zip(columns[1:], grid.outcomes(down, right, gust), strict=True):
            for action, branch in found:
                column.reshape(shape)[:, action, branch] = values
    offsets = np.arange(0, len(columns[0]) + 1, len(branches))
    if grid.target_sets:
        offsets = _split_teleports(offsets, columns, grid.target_sets)
    return FiniteMDP(shape[1], grid.start / grid.start.sum(), *make_read_only(offsets, *columns))


def _split_teleports(offsets: Array, columns: list[Array], target_sets: list[Array]) -> Array:
    """Replace each outcome that leads to state -k by one for each of `target_sets[k - 1]`. Return the new offsets."""
    split = np.flatnonzero(columns[1] < 0)
    which = -1 - columns[1][split]
    counts = np.array([len(targets) for targets in target_sets])[which]
    columns[0][split] /= counts
    copies = np.ones(len(columns[1]), np.int64)
    copies[split] = counts
    for index in range(len(columns)):
        columns[index] = np.repeat(columns[index], copies)
    added = np.append(0, np.cumsum(counts - 1))
    for index, targets in enumerate(target_sets):
        columns[1][(split + added[:-1])[which == index, None] + np.arange(len(targets))] = targets
    return offsets + added[np.searchsorted(split, offsets)]


def _move(walls: Array, wind: tuple[int, ...], down: int, right: int, gust: int) -> tuple[Array, Array]:
    """Where a move and the wind take the agent from each state, and whether the move met a wall or the edge."""
    height, width = walls.shape
    from_row, from_column = np.arange(height, dtype=np.int32)[:, None], np.arange(width, dtype=np.int32)
    row, column = from_row + down, (from_column + right).clip(0, width - 1)
    blocked = walls[row.clip(0, height - 1), column]
    bumped = blocked | (row < 0) | (row >= height) | (column != from_column + right)
    row, column = np.where(blocked, from_row, row), np.where(blocked, from_column, column)
    if any(wind):
        push = np.where(wind, np.add(wind, gust), 0).astype(np.int32)
        for distance in range(min(abs(push).max(), height + 1)):
            blown = row - np.sign(push) * (abs(push) > distance)
            row = np.where(walls[blown.clip(0, height - 1), column], row, blown)
    return (row.clip(0, height - 1) * width + column).ravel(), bumped.ravel()
