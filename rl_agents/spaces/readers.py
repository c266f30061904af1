"""The ways to turn an observation into the index or vector that features are made from."""

import contextlib
import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_agents import checks
from rl_agents.experience import Form
from rl_agents.spaces.growing import MetObservations
from rl_agents.spaces.observations import MAX_DIMENSIONS, Observations
from rl_agents.wording import counted
from rl_envs.compiled import Array


class Reader:
    """`one` reads an observation and `many` a batch. The results fit `form`, but a vector may hold NaN."""

    form: Form
    unchanged = False
    """Whether the result is the observation itself, flattened if it is an array."""
    pure = True
    """Whether the result depends on nothing but the observation."""
    n_per_action = 0
    """If not 0, the vector is this many features for each action in turn."""

    def __init__(self, observations: Observations) -> None:
        self.observations = observations

    def one(self, observation: Any) -> Any:
        raise NotImplementedError

    def many(self, batch: Any) -> Array:
        raise NotImplementedError

    def undo(self, xs: Array) -> Any:
        """The batch for which `many` gives `xs`."""
        raise ValueError("features cannot be turned back into observations")

    def for_learning(self) -> Callable[[Any], Any]:
        """`one`, for observations that will be learned about."""
        return self.one


class IndexReader(Reader):
    def __init__(self, observations: Observations) -> None:
        super().__init__(observations)
        checks.size(f"a table over {observations.space}", observations.n_rows, checks.MAX_WEIGHTS)
        self.form = Form(np.int64, None, observations.n_rows)
        self.unchanged = observations.is_index and observations.start == 0
        self.one = observations.index  # type: ignore[method-assign]

    def many(self, batch: Any) -> Array:
        return self.observations.indices(batch, True)

    def undo(self, xs: Array) -> Any:
        return self.observations.at_rows(xs.ravel())


class GrowingReader(IndexReader):
    """Only learning gives an observation a row of its own."""

    observations: MetObservations
    pure = False

    def for_learning(self) -> Callable[[Any], int]:
        return lambda observation: self.observations.add(self.observations.key(observation))


class SingleFeatureReader(IndexReader):
    """The index as a list of one active feature."""

    def __init__(self, observations: Observations) -> None:
        super().__init__(observations)
        self.form, self.unchanged = Form(np.int32, 1, observations.size), False

    def many(self, batch: Any) -> Array:
        return super().many(batch)[:, None]


class VectorReader(Reader):
    """The observation's numbers, with the discrete ones one-hot if asked."""

    def __init__(self, observations: Observations, dtype: type, one_hot: bool) -> None:
        super().__init__(observations)
        self.one_hot, self.read = one_hot, observations.flattened if one_hot else observations.numbers
        length = observations.flat_size() if one_hot else len(observations.low)
        checks.size("an observation", length, MAX_DIMENSIONS)
        self.form, self.unchanged = Form(dtype, length), observations.is_box
        self.plain_shape = (
            observations.space.shape if observations.is_box and len(observations.space.shape or ()) == 1 else None
        )

    def one(self, observation: Any) -> Array:
        if type(observation) is np.ndarray and observation.shape == self.plain_shape:
            return observation
        return self.read(observation, False)[0]

    def many(self, batch: Any) -> Array:
        return self.read(batch, True)

    def undo(self, xs: Array) -> Any:
        space, observations = self.observations.space, self.observations
        if observations.is_box or self.read == observations.numbers:
            return observations.from_numbers(xs)
        return observations.stack([spaces.unflatten(space, x) for x in xs])


class ImageReader(VectorReader):
    """The same, with the pixels of any image divided by 255, as SB3 feeds its networks."""

    def __init__(self, observations: Observations) -> None:
        super().__init__(observations, np.float32, True)
        leaves = [leaf for _, leaf in observations.leaves]
        divisors = np.array([255 if is_image(leaf) else 1 for leaf in leaves], np.float32)
        self.divisors, self.unchanged = divisors.repeat([spaces.flatdim(leaf) for leaf in leaves]), False

    def one(self, observation: Any) -> Array:
        return super().one(observation) / self.divisors

    def many(self, batch: Any) -> Array:
        return super().many(batch) / self.divisors

    def undo(self, xs: Array) -> Any:
        return super().undo(np.where(self.divisors == 1, xs, np.rint(xs * self.divisors)))


def is_image(space: Any) -> bool:
    is_bytes = isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) == 3
    return bool(is_bytes and (space.low == 0).all() and (space.high == 255).all())


class TableReader(Reader):
    """A user's features as an array [states, features] or [states, actions, features]."""

    def __init__(self, observations: Observations, table: Array, dtype: type, n_actions: int | None) -> None:
        super().__init__(observations)
        if table.shape[:-1] not in ((observations.size,), (observations.size, n_actions)) or not table.size:
            raise ValueError(
                f"an array of features needs a finite observation space, and the shape (states, features) or (states, "
                f"actions, features): here {counted(observations.size, 'state')} and "
                f"{counted(n_actions or 0, 'action')}, but shape {table.shape}"
            )
        if not np.isfinite(table).all():
            raise ValueError("the array of features holds NaN or infinity")
        self.n_per_action = table.shape[2] if table.ndim == 3 else 0
        self.table: Array = table.reshape(len(table), -1).astype(dtype)
        self.form = Form(dtype, self.table.shape[1])

    def one(self, observation: Any) -> Array:
        return self.table[self.observations.index(observation)]

    def many(self, batch: Any) -> Array:
        return self.table[self.observations.indices(batch, True)]


class FunctionReader(Reader):
    """A user's `features(observation)` or `features(observation, action)`. It may keep a memory of its own."""

    pure = False

    def __init__(self, observations: Observations, function: Callable[..., Any], dtype: type, actions: list[Any]):
        super().__init__(observations)
        self.function, self.actions = function, actions if _takes_action(function) else None
        if self.actions == []:
            raise ValueError("features of a state and an action need a Discrete action space")
        space = copy.deepcopy(observations.space)
        space.seed(0)
        length = len(self._call(space.sample()))
        checks.whole("the number of features", length, 1, MAX_DIMENSIONS)
        self.form, self.n_per_action = Form(dtype, length), length // len(self.actions) if self.actions else 0

    def _call(self, observation: Any) -> Array:
        function, actions = self.function, self.actions
        given = function(observation) if actions is None else [function(observation, action) for action in actions]
        with contextlib.suppress(ValueError):  # from lists of different lengths
            if (features := np.asarray(given)).dtype.kind in "biuf":
                return features.astype(float, copy=False).ravel()
        raise ValueError(f"the feature function must give a fixed count of numbers, not {given!r}")

    def one(self, observation: Any) -> Array:
        features = self._call(observation)
        if len(features) != self.form.length:
            at_first = counted(self.form.length or 0, "number")
            raise ValueError(f"the feature function gave {at_first} at first, and now {len(features)}")
        if not np.isfinite(features).all():
            raise ValueError(f"the feature function gave NaN or infinity for the observation {observation!r}")
        return features

    def many(self, batch: Any) -> Array:
        rows = [self.one(observation) for observation in self.observations.unstack(batch)]
        return np.array(rows).reshape(-1, self.form.length or 1)


def _takes_action(function: Callable[..., Any]) -> bool:
    if isinstance(function, np.ufunc):
        return function.nin == 2
    parameters = inspect.signature(function).parameters.values()
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters) == 2
