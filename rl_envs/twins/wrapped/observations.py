"""Twins of the Gymnasium wrappers that flatten, rescale, normalise, add the time to, and stack observations."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate

from rl_envs.compiled import Array
from rl_envs.twins.twin import Twin
from rl_envs.twins.wrapped.base import Wrapped, WrapperTwin
from rl_envs.twins.wrapped.numbers import (
    Leaf,
    as_numbers,
    from_numbers,
    leaves_of,
    require_no_rounding,
    to_numbers,
    zeros_for,
)
from rl_envs.twins.wrapped.statistics import RunningMeanStd, check_statistics, new_statistics


class ChangedObservations(Wrapped, trusted=True):
    """After each reset and step, `see` fills `observation` from the numbers that the inner dynamics observe."""

    observation: Array

    def see(self, seen: Array, is_first: bool) -> None:
        raise NotImplementedError

    def reset(self, random: Any) -> None:
        self.inner.reset(random)
        self.see(self.inner.observe(), True)

    def step(self, action: Any, random: Any) -> tuple[float, bool]:
        outcome = self.inner.step(action, random)
        self.see(self.inner.observe(), False)
        return outcome

    def observe(self) -> Array:
        return self.observation


class ObservationTwin(WrapperTwin):
    changes = "observation_space"
    leaves: tuple[Leaf, ...]

    def __init__(self, inner: Twin, wrapper: Any) -> None:
        super().__init__(as_numbers(inner), wrapper)
        self.given = self.leaves
        """Those of the observations that the wrapper is given."""

    def gives(self, pieces: Iterable[tuple[int, Any]]) -> None:
        """Note the size and dtype of each leaf that the dynamics give. They must fit the wrapper's space."""
        self.observation_space = self.wrapper.observation_space
        leaves, pieces = leaves_of(self.observation_space), list(pieces)
        self.require([leaf.size for leaf in leaves] == [size for size, _ in pieces], "does not fit its own space")
        self.leaves = tuple(
            Leaf(x.path, x.shape, np.dtype(dtype)) for x, (_, dtype) in zip(leaves, pieces, strict=True)
        )

    def only_leaf(self) -> Leaf:
        self.require(not self.given[0].path, "has a twin only for observations that are one array")
        return self.given[0]

    def cast_to(self, space: Any) -> tuple[Leaf, ...]:
        """The leaves of `space`, to whose types the wrapper casts what it is given. One array can do that for one."""
        leaves = leaves_of(space)
        self.require([x[:2] for x in leaves] == [x[:2] for x in self.given], "does not fit the env inside it")
        require_no_rounding(self.given if len(leaves) > 1 else (), space)
        return leaves

    def state_fields(self) -> dict[str, Any]:
        return {"observation": zeros_for(self.leaves)}


class Flattened(ChangedObservations, trusted=True):
    """Number j goes to `places[j]`. If it is discrete, it sets one of the `counts[j]` places from there on."""

    places: Array
    counts: Array
    starts: Array
    hot: Array  # the place that each last set

    def see(self, seen: Array, is_first: bool) -> None:
        for j in range(len(self.places)):
            if self.counts[j]:
                self.observation[self.hot[j]] = 0
                self.hot[j] = self.places[j] + min(max(int(seen[j]) - self.starts[j], 0), self.counts[j] - 1)
                self.observation[self.hot[j]] = 1
            else:
                self.observation[self.places[j]] = seen[j]


class FlattenTwin(ObservationTwin):
    kind = Flattened

    def __init__(self, inner: Twin, wrapper: Any, space: Any = None) -> None:
        """With a `space`, it flattens observations from that as a part of some other work."""
        super().__init__(inner, wrapper)
        whole = self.closure("func")["env"].observation_space if space is None else space
        counts, starts = list[int](), list[int]()
        for leaf in (leaves := self.cast_to(whole)):
            part = leaf.within(whole)
            is_discrete = type(part) in (spaces.Discrete, spaces.MultiDiscrete)
            counts += np.ravel(part.nvec if part.shape else part.n).tolist() if is_discrete else [0] * leaf.size
            starts += np.ravel(part.start).tolist() if is_discrete else [0] * leaf.size
        widths = np.maximum(counts, 1)
        self.fields = {"places": widths.cumsum() - widths, "counts": np.array(counts), "starts": np.array(starts)}
        size, dtype = int(widths.sum()), zeros_for(leaves).dtype
        if space is None:
            self.gives([(size, dtype)])
        else:
            self.leaves = (Leaf((), (size,), dtype),)

    def state_fields(self) -> dict[str, Any]:
        return super().state_fields() | {"hot": self.fields["places"].copy()}


class Rescaled(ChangedObservations, trusted=True):
    gradient: Array
    intercept: Array

    def see(self, seen: Array, is_first: bool) -> None:
        for j in range(len(self.observation)):
            self.observation[j] = self.gradient[j] * seen[j]
            self.observation[j] += self.intercept[j]


class RescaleObservationTwin(ObservationTwin):
    kind = Rescaled

    def __init__(self, inner: Twin, wrapper: Any) -> None:
        super().__init__(inner, wrapper)
        line, leaf = self.closure("func", "rescale_box.<locals>.forward"), self.only_leaf()
        dtype = np.result_type(line["gradient"], leaf.dtype)
        self.fields = {name: self.vector(line[name], leaf.size, dtype) for name in ("gradient", "intercept")}
        self.require(np.isfinite([*self.fields.values()]).all(), "has no finite scale")
        self.gives([(leaf.size, dtype)])


class Normalized(ChangedObservations, trusted=True):
    statistics: RunningMeanStd
    single: bool  # whether they are float32
    training: bool
    epsilon: float

    def see(self, seen: Array, is_first: bool) -> None:
        statistics = self.statistics
        if self.training:
            for j in range(len(self.observation)):
                statistics.merge(j, seen[j], statistics.number(0), 1)
            statistics.count += 1
        for j in range(len(self.observation)):
            self.observation[j] = (seen[j] - statistics.mean[j]) / statistics.std(j, self.epsilon)


class NormalizeObservationTwin(ObservationTwin):
    """Its statistics begin as float32. The first update makes them float64, unless the observations are float32."""

    kind = Normalized

    def __init__(self, inner: Twin, wrapper: Any) -> None:
        super().__init__(inner, wrapper)
        leaf, self.restored_by_a_seed = self.only_leaf(), False
        single = bool(leaf.dtype == np.asarray(wrapper.obs_rms.mean).dtype == np.float32)
        check_statistics(self, wrapper.obs_rms, leaf.shape, np.float32 if single else np.float64)
        training, epsilon = bool(wrapper._update_running_mean), self.number(wrapper.epsilon)
        self.fields = {"single": single, "training": training, "epsilon": epsilon}
        self.gives([(leaf.size, np.float32)])

    def state_fields(self) -> dict[str, Any]:
        return super().state_fields() | {"statistics": new_statistics(self.leaves[0].size, self.fields["single"])}

    def read(self, dynamics: Normalized, wrapper: Any) -> None:
        dynamics.statistics.read(wrapper.obs_rms)

    def write(self, dynamics: Normalized, wrapper: Any) -> None:
        dynamics.statistics.write(wrapper.obs_rms)


class Timed(ChangedObservations, trusted=True):
    """The episode's steps so far go in at `place`, as a share of `limit` unless that is 0."""

    place: int
    limit: float
    steps: int = 0

    def see(self, seen: Array, is_first: bool) -> None:
        self.steps = 0 if is_first else self.steps + 1
        for j in range(self.place):
            self.observation[j] = seen[j]
        self.observation[self.place] = np.float32(self.steps / self.limit) if self.limit else self.steps
        for j in range(self.place + 1, len(self.observation)):
            self.observation[j] = seen[j - 1]


class TimeAwareTwin(ObservationTwin):
    kind = Timed

    def __init__(self, inner: Twin, wrapper: Any) -> None:
        self.wrapper, space = wrapper, inner.observation_space
        owner = self.closure("_time_preprocess_func").get("self")  # only the function that normalises has any
        flattened = self.closure("_obs_postprocess_func").get("observation_space")
        key = self.closure("_append_data_func").get(
            "dict_time_key", len(space) if type(space) is spaces.Tuple else "time"
        )
        super().__init__(inner if flattened is None else FlattenTwin(inner, wrapper, space), wrapper)
        joined = wrapper.observation_space if flattened is None else flattened
        leaves = leaves_of(joined)
        before = leaves[: [leaf.path for leaf in leaves].index((key,))]
        pieces = [(leaf.size, leaf.dtype) for leaf in self.given]
        pieces.insert(len(before), (1, np.int32 if owner is None else np.float32))
        place = sum(leaf.size if flattened is None else spaces.flatdim(leaf.within(joined)) for leaf in before)
        size, dtype = sum(size for size, _ in pieces), np.result_type(*(dtype for _, dtype in pieces))
        self.require(place < size, "does not fit its own space")
        self.fields = {"place": int(place), "limit": 0.0 if owner is None else self.number(owner.max_timesteps)}
        self.gives(pieces if flattened is None else [(size, dtype)])

    def read(self, dynamics: Timed, wrapper: Any) -> None:
        dynamics.steps = wrapper.timesteps

    def write(self, dynamics: Timed, wrapper: Any) -> None:
        wrapper.timesteps = dynamics.steps


class Stacked(ChangedObservations, trusted=True):
    """Number j of frame k is at `places[k, j]`. The newest frame is the last, and `padding` precedes an episode."""

    places: Array
    padding: Array
    pads_with_first: bool

    def see(self, seen: Array, is_first: bool) -> None:
        places, newest = self.places, len(self.places) - 1
        for j in range(len(self.padding)):
            if is_first and self.pads_with_first:
                self.padding[j] = seen[j]
            for k in range(newest):
                self.observation[places[k, j]] = self.padding[j] if is_first else self.observation[places[k + 1, j]]
            self.observation[places[newest, j]] = seen[j]


class StackTwin(ObservationTwin):
    kind = Stacked

    def stack(self, depth: int, blocks: list[int], pads_with_first: bool) -> None:
        """Have each of these runs of numbers stacked by itself, `depth` frames deep."""
        self.frame = self.cast_to(self.inner.observation_space)
        sizes = np.repeat(blocks, blocks)
        firsts = np.repeat(np.cumsum(blocks) - blocks, blocks)
        places = firsts * (depth - 1) + np.arange(len(sizes)) + np.arange(depth)[:, None] * sizes
        self.fields = {"places": places, "pads_with_first": pads_with_first}
        self.gives((leaf.size * depth, leaf.dtype) for leaf in self.frame)

    def state_fields(self) -> dict[str, Any]:
        return super().state_fields() | {"padding": zeros_for(self.frame)}


class FrameStackTwin(StackTwin):
    def __init__(self, inner: Twin, wrapper: Any) -> None:
        super().__init__(inner, wrapper)
        queue, depth = wrapper.obs_queue, wrapper.stack_size
        self.require(len(queue) == queue.maxlen == depth, "holds another number of frames than its stack_size")
        self.stack(depth, [leaf.size for leaf in self.given], wrapper.padding_type == "reset")

    def read(self, dynamics: Stacked, wrapper: Any) -> None:
        dynamics.padding[:] = to_numbers(self.frame, wrapper.padding_value)
        dynamics.observation[dynamics.places] = [to_numbers(self.frame, frame) for frame in wrapper.obs_queue]

    def write(self, dynamics: Stacked, wrapper: Any) -> None:
        space = self.inner.observation_space
        wrapper.obs_queue.extend(from_numbers(self.given, row, space) for row in dynamics.observation[dynamics.places])
        concatenate(space, wrapper.obs_queue, wrapper.stacked_obs)
        if dynamics.pads_with_first:
            wrapper.padding_value = from_numbers(self.given, dynamics.padding, space)
