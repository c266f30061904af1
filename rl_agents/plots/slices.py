"""One or two dimensions of an env's observations, laid out in cells, with the others held still."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rl_agents import checks
from rl_agents.plots.coordinates import Coordinates, Dimension
from rl_envs.actions import action_names
from rl_envs.compiled import Array

MAX_CELLS = 65_536  # past this, whole numbers are thinned out

Key = int | str
Dims = Key | Sequence[Key] | Mapping[Key, tuple[float, float] | None] | None


class View(NamedTuple):
    """The user's choice of a slice: the arguments of these names in `plot_values`."""

    dims: Dims = None
    at: Any = None
    shape: Sequence[int] | None = None

    @property
    def chosen(self) -> bool:
        return any(each is not None for each in self)


class Slice:
    """Cells over the dimensions that `view` asks for. A continuous dimension gets `resolution` of them."""

    def __init__(self, env: gym.Env[Any, Any], view: View, resolution: int) -> None:
        dims: Any = [view.dims] if np.isscalar(view.dims) else view.dims
        limits = dict(dims) if isinstance(dims, Mapping) else dict.fromkeys(() if dims is None else dims)
        named = [*limits, *(view.at if isinstance(view.at, Mapping) else ())]
        self.coordinates = Coordinates(env, view.shape, any(not isinstance(key, str) for key in named))
        self.env, self.names = env, action_names(env)
        self.held: Array = self.coordinates.sampled[0].copy()
        """A point of the slice, and so where the other dimensions are held."""
        self._fixed = self._hold(view.at)
        shown = {i: ends for key, ends in limits.items() for i in self.coordinates.find(key)}
        if dims is not None and not (1 <= len(shown) <= 2 and len(shown) >= len(dims)):
            raise ValueError(f"dims must name one dimension or two different ones, not {view.dims!r}")
        is_observation = self._fixed.all()
        self.dims = list(shown) or self._usual_dims(np.flatnonzero(is_observation | ~self._fixed))
        """Across, and then up or down."""
        if not is_observation and self._fixed[self.dims].any():
            raise ValueError("a dimension cannot be both shown by dims and held by at")
        self.downward, self.moves = False, self._moves()
        """On a grid, where each action leads, as (rows down, columns right)."""
        if self.moves:
            self._orient(may_turn=len(limits) < 2)
        self.axes = [self.coordinates.dimensions[i] for i in self.dims]
        most = round(MAX_CELLS ** (1 / len(self.dims)))
        self.values = [
            _values(axis, shown.get(i), resolution, most) for i, axis in zip(self.dims, self.axes, strict=True)
        ]
        """The middles of the cells along each of `axes`, in rising order."""
        cells = np.arange(math.prod(map(len, self.values))).reshape(-1, len(self.values[0]))
        self.cells = cells if self.downward else cells[::-1]
        """[rows, columns] from the top left: each cell's place in `points`."""

    @property
    def points(self) -> Array:
        points = np.tile(self.held, (self.cells.size, 1))
        points[:, self.dims] = np.stack(np.meshgrid(*self.values), axis=-1).reshape(len(points), -1)
        return points

    @property
    def caption(self) -> str:
        """Where the other dimensions are held."""
        pairs = enumerate(zip(self.coordinates.dimensions, self.held.tolist(), strict=True))
        held = [f"{each.name} = {each.label(value)}" for i, (each, value) in pairs if i not in self.dims]
        return ", ".join(held[:4]) + ", …" * (len(held) > 4)

    @property
    def is_taxi_map(self) -> bool:
        whole_map = self.cells.shape == (5, 5) and self.downward
        return self.coordinates.kind == "TaxiEnv" and self.dims == [1, 0] and whole_map

    @property
    def has_free_dimensions(self) -> bool:
        """Whether any dimension is neither shown nor held by the user."""
        return not np.delete(self._fixed, self.dims).all()

    def pass_through(self, point: Array) -> None:
        """Hold the free dimensions at `point`."""
        self.held = np.where(self._fixed, self.held, point)

    def _hold(self, at: Any) -> Array:
        """Move `held` to `at`, and return which dimensions that names."""
        coordinates, fixed = self.coordinates, np.zeros(len(self.held), bool)
        if at is not None and not isinstance(at, Mapping):
            coordinates.reader.blocks(at, batch=False)  # which refuses what is no observation
            at = dict(enumerate(coordinates.point(at)))
        for key, given in (at or {}).items():
            found, values = coordinates.find(key), np.ravel(given).tolist()
            if len(found) != len(values):
                raise ValueError(
                    f"at must give {key!r} as many values as it has dimensions, {len(found)}: not {given!r}"
                )
            for i, value in zip(found, values, strict=True):
                self.held[i], fixed[i] = _checked(coordinates.dimensions[i], value), True
        return fixed

    def _usual_dims(self, free: Array) -> list[int]:
        """The first two of the `free` dimensions, preferring those that change during an episode."""
        usual, points = self.coordinates.usual_dims, self.coordinates.sampled
        if usual and np.isin(usual, free).all():
            return list(usual)
        interest = 2 * self.coordinates.sample.changes(points).any(axis=0) + (np.ptp(points, axis=0) > 0)
        return sorted(sorted(free.tolist(), key=lambda i: -interest[i])[:2])

    def _moves(self) -> list[tuple[int, int]] | None:
        steps = [self.coordinates.dimensions[i].step for i in self.dims]
        if len(steps) < 2 or not all(steps):
            return None
        return self.coordinates.sample.moves((self.coordinates.sampled[:, self.dims] / steps)[:, ::-1])

    def _orient(self, may_turn: bool) -> None:
        """Lay a grid out as an array is printed, unless the names of its dimensions or actions say otherwise."""
        moves, names = np.array(self.moves), [name.lower() for name in self.names or ()]
        up = moves[names.index("up")] if "up" in names else np.zeros(2)
        first, second = (self.coordinates.dimensions[i].name.lower() for i in self.dims)
        if may_turn and (up[1] if up.any() else first != "x" and second != "row"):
            self.dims, moves, up, second = self.dims[::-1], moves[:, ::-1], up[::-1], first
        self.downward = bool(up[0] < 0 if up[0] else second != "y")
        self.moves = [(down if self.downward else -down, right) for down, right in moves.tolist()]


def _checked(dimension: Dimension, value: Any) -> float:
    """`value`, which may be one of the dimension's labels, as a number."""
    name, low, high, step, labels, bounded = dimension
    if labels and isinstance(value, str):
        return [label.lower() for label in labels].index(checks.one_of(name, value.lower(), [*map(str.lower, labels)]))
    value = int(value) if isinstance(value, bool) else value
    return (
        checks.whole(name, value, int(low), int(high))
        if bounded and step == 1 and low % 1 == 0
        else checks.number(name, value)
    )


def _values(dimension: Dimension, limits: Any, resolution: int, most: int) -> Array:
    if limits is not None and np.shape(limits) != (2,):
        raise ValueError(f"the limits of {dimension.name} must be (low, high), not {limits!r}")
    low, high = dimension[1:3] if limits is None else (_checked(dimension, end) for end in limits)
    if limits is not None and low >= high:
        raise ValueError(f"the limits of {dimension.name} must rise, not {limits!r}")
    if not dimension.step:
        return np.unique(low + (high - low) * (np.arange(resolution) + 0.5) / resolution)
    count = round((high - low) / dimension.step) + 1
    return low + np.arange(0, count, -(-count // most)) * dimension.step
