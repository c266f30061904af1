"""The racetrack."""

from typing import Any

import numpy as np

from rl_envs.compiled import Array
from rl_envs.finite import FiniteEnv
from rl_envs.grids.layout import Layout, characters
from rl_envs.mdp import FiniteMDP, cached_if_small, check_size
from rl_envs.problems.tracks import read_track
from rl_envs.settings import number, whole

ACCELERATIONS = np.array([(up, right) for up in (-1, 0, 1) for right in (-1, 0, 1)])
COAST = 4  # the action that changes nothing
CRASH = -1
MAX_SPEED = 20


def _numbers(cells: Array) -> Array:
    """The number of each cell of the track, in reading order, and CRASH for those off it."""
    road = cells != "#"
    return np.where(road, road.cumsum().reshape(road.shape) - 1, CRASH)


def _landings(cells: Array, speeds: int) -> Array:
    """[cells, velocities]: the state after moving from that cell with that velocity, or CRASH."""
    places, finish = np.argwhere(cells != "#"), cells[cells != "#"] == "F"
    numbers = np.pad(_numbers(cells), (0, speeds), constant_values=CRASH)  # negative rows wrap round to the padding
    landings = np.empty((len(places), speeds**2), np.int32)
    for velocity, (up, right) in enumerate(np.ndindex(speeds, speeds)):
        cell, most = np.arange(len(places)), max(up, right)
        for k in range(1, most + 1):  # each cell on the way, with halves rounded up
            rows, columns = (2 * k * np.array([up, right]) + most) // (2 * most)
            met = numbers[places[:, 0] - rows, places[:, 1] + columns]
            cell = np.where((cell == CRASH) | finish[cell], cell, met)
        landings[:, velocity] = np.where(cell == CRASH, CRASH, cell * speeds**2 + velocity)
    return landings


@cached_if_small
def _table(track: tuple[str, ...], noise: float, speeds: int) -> FiniteMDP:
    cells = characters(track)
    n_states = int((cells != "#").sum()) * speeds**2
    check_size(n_states, n_states * len(ACCELERATIONS))
    kinds = cells[cells != "#"].repeat(speeds**2)
    start, finished = (kinds == "S") & (np.arange(n_states) % speeds**2 == 0), kinds == "F"
    velocities = np.array(list(np.ndindex(speeds, speeds)))
    changed = (velocities[:, None] + ACCELERATIONS).clip(0, speeds - 1) @ [speeds, 1]
    changed = np.where(changed == 0, np.arange(speeds**2)[:, None], changed)  # the car cannot stop
    intended = _landings(cells, speeds)[:, changed].reshape(n_states, -1)
    _check_finish(intended, start, finished)

    # Each action has two branches: it works, or the car coasts. A branch that crashes has an outcome for each start.
    branches = np.stack(np.broadcast_arrays(intended, intended[:, [COAST]]), axis=-1)
    chances = np.where(branches[..., :1] == branches[..., 1:], [1.0, 0.0], [1 - noise, noise])
    counts = np.where(branches == CRASH, start.sum(), 1) * (chances > 0)
    check_size(n_states, counts.sum())
    offsets = np.append(0, counts.sum(axis=-1).cumsum())
    next_states = branches.repeat(counts.ravel())
    crashed = next_states == CRASH
    next_states[crashed] = np.resize(np.flatnonzero(start), crashed.sum())
    probabilities = (chances / counts.clip(1)).repeat(counts.ravel())
    rewards = np.where(finished, 0.0, -1.0).repeat(counts.sum(axis=(1, 2)))
    outcomes = probabilities, next_states, rewards, finished[next_states]
    return FiniteMDP(len(ACCELERATIONS), start / start.sum(), offsets, *outcomes)


def _check_finish(intended: Array, start: Array, finished: Array) -> None:
    """Refuse a track that was drawn for a car that can also drive down or left."""
    found, latest = start.copy(), np.flatnonzero(start)
    while not finished[latest].any():
        latest = np.unique(intended[latest])
        latest = latest[(latest != CRASH) & ~found[latest]]
        found[latest] = True
        if not latest.size:
            raise ValueError("the finish of this layout cannot be reached, since the car drives only up and right")


class Racetrack(FiniteEnv):
    """Drive round a right turn as fast as possible, without leaving the track (Sutton & Barto, exercise 5.12).

    States: a cell and a velocity, up and right; see `state_of`. The car starts at rest on a random `S`. Actions:
    `3 * (up + 1) + (right + 1)` adds -1, 0 or 1 to each speed, within 0 to `max_speed`; one that would stop the car
    changes nothing. The car then moves. A path that meets `F` ends the episode, and one that leaves the track first
    goes back to a start, at rest. Rewards: -1 a step.

    :param layout: `"small"`; `"narrow"` or `"wide"`, which are like the two tracks of the book's figure 5.5; or your
        own, as text, a list of rows or a `Path`, with `.` for road, `#` for off the track, `S` and `F`.
    :param noise: the chance that an action changes nothing.
    :param max_speed: the limit on each of the two speeds.
    :param render_mode: `"rgb_array"`, `"human"`, `"ansi"` or None.
    """

    action_names = tuple(f"up {up:+} right {right:+}".replace("+0", "0") for up, right in ACCELERATIONS)

    def __init__(
        self, layout: Layout = "small", noise: float = 0.1, max_speed: int = 4, render_mode: str | None = None
    ) -> None:
        self.layout, self.noise = read_track(layout), number("noise", noise, 0, 1)
        self.max_speed = whole("max_speed", max_speed, 1, MAX_SPEED)
        table = _table(self.layout, self.noise, self.max_speed + 1)
        self._cell_numbers = _numbers(characters(self.layout))
        self._places = np.argwhere(self._cell_numbers != CRASH)
        super().__init__(table, render_mode)

    @property
    def _shape(self) -> tuple[int, int, int]:
        return len(self._places), self.max_speed + 1, self.max_speed + 1

    def state_of(self, row: Any, column: Any, up: Any = 0, right: Any = 0) -> Any:
        """The state of a car in that cell with those speeds. Rows count from the top. Arrays broadcast."""
        cell = self._cell_numbers.take(np.ravel_multi_index((row, column), self._cell_numbers.shape))
        if np.any(cell == CRASH):
            raise ValueError(f"row {row}, column {column} is off the track")
        return np.ravel_multi_index((cell, up, right), self._shape)

    def car(self, state: Any = None) -> tuple[Any, Any, Any, Any]:
        """The row, the column and the speeds up and right in a state, or in an array of them. By default, now."""
        cell, up, right = np.unravel_index(self.state if state is None else state, self._shape)
        return self._places[cell, 0], self._places[cell, 1], up, right

    def text(self) -> str:
        row, column, up, right = self.car()
        rows = list(self.layout)
        rows[row] = f"{rows[row][:column]}@{rows[row][column + 1 :]}"
        return "\n".join([*rows, f"speed {up} up, {right} right\n"])
