"""The dimensions of an env's observations: their names and ranges, and the observation at any point of them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rl_agents import checks
from rl_agents.approximators.features import UNBOUNDED
from rl_agents.plots.sample import Sample
from rl_agents.policies import UnavailableError
from rl_agents.spaces.observations import Observations
from rl_envs.compiled import Array
from rl_envs.grids import GridWorld

MAX_NUMBERS = 1000

# What the dimensions of Gymnasium's envs are called, which it says only in their documentation.
NAMES = {
    "AcrobotEnv": ("cos 1", "sin 1", "cos 2", "sin 2", "angular velocity 1", "angular velocity 2"),
    "CartPoleEnv": ("position", "velocity", "angle", "angular velocity"),
    "Continuous_MountainCarEnv": ("position", "velocity"),
    "LunarLander": ("x", "y", "x velocity", "y velocity", "angle", "angular velocity", "left leg", "right leg"),
    "MountainCarEnv": ("position", "velocity"),
    "PendulumEnv": ("cos", "sin", "angular velocity"),
}
USUAL_DIMS = {"AcrobotEnv": (4, 5), "BlackjackEnv": (1, 0), "CartPoleEnv": (2, 3)}


class Dimension(NamedTuple):
    """One number of an observation.

    :param step: the distance between its values, or 0 if it is continuous.
    :param labels: a name for each value, if they have names.
    :param bounded: whether `low` and `high` are the space's own, and not only the range that was seen.
    """

    name: str
    low: float
    high: float
    step: float = 1
    labels: Sequence[str] = ()
    bounded: bool = True

    def label(self, value: float) -> str:
        return self.labels[round(value)] if self.labels else f"{value + 0:.{6 if self.step else 2}g}".replace("-", "−")


BLACKJACK = Dimension("player's sum", 4, 21), Dimension("dealer shows", 1, 10), Dimension("usable ace", 0, 1)
TAXI = (
    Dimension("row", 0, 4),
    Dimension("column", 0, 4),
    Dimension("passenger", 0, 4, labels=(*"RGYB", "in taxi")),
    Dimension("destination", 0, 3, labels="RGYB"),
)


class Coordinates:
    """Turns observations into points, with a coordinate for each of `dimensions`, and back.

    The coordinates are the observation's own numbers, except where those stand for others: the index or one-hot
    vector of a grid's cell or of Taxi's state, and the cosine and sine of Pendulum's angle.

    :param shape: the sizes of the dimensions that an index counts through, the last one fastest.
    :param own_numbers: whether Pendulum keeps its cosine and sine.
    """

    def __init__(self, env: gym.Env[Any, Any], shape: Sequence[int] | None = None, own_numbers: bool = False) -> None:
        scaling = getattr(vars(env).get("func"), "__self__", None)
        self._normalizer: Any = scaling if hasattr(scaling, "unnormalize_obs") else None  # a copy of a VecNormalize
        env = vars(env)["env"] if self._normalizer else env
        self.reader, bare = Observations(env.observation_space), env.unwrapped
        if self.reader.has_text or len(self.reader.low) > MAX_NUMBERS:
            raise UnavailableError(f"observations with text, or with over {MAX_NUMBERS:,} numbers, cannot be mapped")
        self.sample = Sample(env)
        self._from_numbers: Callable[[Array], Array] = np.asarray
        self._to_numbers: Callable[[Array], Array] = np.asarray
        kinds = [kind.__name__ for kind in type(bare).__mro__ if kind.__module__.startswith("gymnasium")]
        self.kind = kinds[0]
        """The name of the class of Gymnasium's that the env is, or derives from."""
        unchanged, numbers = env.observation_space == bare.observation_space, self.sample.numbers
        is_one_hot = numbers.shape[1] > 2 and np.isin(numbers, (0, 1)).all() and (numbers.sum(axis=1) == 1).all()
        self.usual_dims = USUAL_DIMS.get(self.kind) if unchanged else None
        if self.reader.is_index or is_one_hot:
            self.dimensions = self._split_index(bare, shape)
        elif shape is not None:
            raise ValueError(f"shape lays out a Discrete or one-hot observation, not one of {env.observation_space}")
        elif self.kind == "BlackjackEnv" and unchanged and numbers.shape[1] == len(BLACKJACK):
            self.dimensions = list(BLACKJACK)
        elif self.kind == "PendulumEnv" and unchanged and not own_numbers:
            self._from_numbers = lambda x: np.c_[np.arctan2(x[:, 1], x[:, 0]), x[:, 2]]
            self._to_numbers = lambda x: np.c_[np.cos(x[:, 0]), np.sin(x[:, 0]), x[:, 1]]
            speed = float(self.reader.high[2])
            self.dimensions = [Dimension("angle", -np.pi, np.pi, 0), Dimension("angular velocity", -speed, speed, 0)]
        else:
            is_grid = isinstance(bare, GridWorld) and numbers.shape[1] == 2
            known = (("row", "column") if is_grid else NAMES.get(self.kind)) if unchanged else None
            self.dimensions = self._own_dimensions(known if known and len(known) == numbers.shape[1] else None)
        self.sampled = self._from_numbers(numbers)
        """The points of the sample. The first is a start."""

    def points(self, batch: Any) -> Array:
        """[observations, dimensions] for a batch of observations."""
        parts = self.reader.parts(self._normalizer.unnormalize_obs(batch) if self._normalizer else batch)
        return self._from_numbers(np.hstack([part.reshape(len(part), -1) for part in parts], dtype=float))

    def point(self, observation: Any) -> Array:
        """`points` for one observation."""
        return self.points(self.reader.stack([observation]))[0]

    def observations(self, points: Array) -> Any:
        """Undo `points`."""
        batch = self.reader.stack(self.reader.unstack(self.reader.from_numbers(self._to_numbers(points))))
        return self._normalizer.normalize_obs(batch) if self._normalizer else batch

    def find(self, key: int | str) -> list[int]:
        """The dimension with that number or name, or all those of the part of a Dict with that key."""
        names = [each.name for each in self.dimensions]
        if isinstance(key, int | np.integer) and -len(names) <= key < len(names):
            return [int(key) % len(names)]
        plain = str(key).strip().lower().replace("_", " ")
        found = [i for i, name in enumerate(names) if plain in _spellings(name)]
        if not found:
            listed = ", ".join(f"{i} {name!r}" for i, name in enumerate(names[:12])) + ", ..." * (len(names) > 12)
            raise ValueError(f"the observation has no dimension {key!r}; it has {listed}")
        return found

    def _split_index(self, bare: Any, shape: Sequence[int] | None) -> list[Dimension]:
        reader, is_index = self.reader, self.reader.is_index
        count, first = (reader.size, reader.start) if is_index else (len(reader.low), 0)

        def index_of(numbers: Array) -> Array:
            return numbers[:, 0] - first if is_index else numbers.argmax(axis=1).astype(float)

        if shape is not None:
            shape = [checks.whole("each size in shape", size, 1) for size in np.ravel(shape).tolist()]
            if math.prod(shape) != count:
                raise ValueError(f"the sizes in shape={tuple(shape)} must multiply to the env's {count:,} observations")
        elif self.kind == "TaxiEnv" and count == 500:
            shape = 5, 5, 5, 4
        elif isinstance(bare, GridWorld) and count == bare.mdp.n_states:
            shape = bare.shape
        else:
            width = self.sample.grid_width(index_of(self.sample.numbers), count)
            shape = (count // width, width) if width else (count,)
        sizes = np.array(shape)
        strides, offset = np.cumprod([1, *sizes[:0:-1]])[::-1], first * (len(sizes) == 1)
        self._from_numbers = lambda numbers: offset + index_of(numbers)[:, None] // strides % [count, *sizes[1:]]

        def to_numbers(points: Array) -> Array:
            index = ((points - offset) @ strides)[:, None]
            return index + first if is_index else index == np.arange(count)

        self._to_numbers = to_numbers
        if self.kind == "TaxiEnv" and tuple(shape) == (5, 5, 5, 4):
            return list(TAXI)
        names = {1: ["state"], 2: ["row", "column"]}.get(len(shape)) or [f"state[{i}]" for i in range(len(shape))]
        return [Dimension(name, offset, offset + size - 1) for name, size in zip(names, shape, strict=True)]

    def _own_dimensions(self, names: Sequence[str] | None) -> list[Dimension]:
        leaves = [(path, leaf, index) for path, leaf in self.reader.leaves for index in np.ndindex(leaf.shape)]
        dimensions = []
        for i, (path, leaf, index) in enumerate(leaves):
            first, *rest = path if path and isinstance(path[0], str) else ("observation", *path)
            name = first + "".join(f"[{part}]" for part in (*rest, *index * (leaf.shape != (1,))))
            is_whole = not (isinstance(leaf, spaces.Box) and leaf.dtype.kind == "f")
            limits = float(self.reader.low[i]), float(self.reader.high[i])
            dimensions.append(_measured(names[i] if names else name, *limits, is_whole, self.sample.numbers[:, i]))
        return dimensions


def _spellings(name: str) -> tuple[str, str]:
    plain = name.lower().replace("_", " ")
    return plain, plain.partition("[")[0]


def _measured(name: str, low: float, high: float, is_whole: bool, seen: Array) -> Dimension:
    """A dimension with these bounds. The values `seen` stand in for a missing bound, and show if it goes by steps."""
    unbounded = 2**31 - 1 if is_whole else UNBOUNDED
    values = np.unique(seen[np.isfinite(seen)])
    bounded = low > -unbounded and high < unbounded
    low, high = low if low > -unbounded else values[0], high if high < unbounded else values[-1]
    step = float(is_whole)
    if not is_whole and 1 < len(values) < len(seen) / 4:
        step = (high - low) / max(1, round((high - low) / np.diff(values).min()))
        steps = (values - low) / step
        step *= bool(abs(steps - steps.round()).max() < 1e-3 and steps.max() < 1000)
    return Dimension(name, float(low), float(high), step, bounded=bounded)
