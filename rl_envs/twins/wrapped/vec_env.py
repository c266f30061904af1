"""Twins of SB3's `DummyVecEnv` and of the wrappers around it. Each env inside has its own."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from rl_envs.compiled import Array, Part
from rl_envs.twins.original import method_unmodified
from rl_envs.twins.twin import Twin
from rl_envs.twins.wrapped.base import Wrapped, WrapperTwin
from rl_envs.twins.wrapped.numbers import as_numbers, current_observation, require_no_rounding, zeros_for
from rl_envs.twins.wrapped.observations import Stacked, StackTwin
from rl_envs.twins.wrapped.statistics import Columns, RunningMeanStd, check_statistics, new_statistics

NUMBERS = "gamma", "epsilon", "clip_obs", "clip_reward"  # among the settings of `VecNormalize`


class SingleRewards(Wrapped, trusted=True):
    def step(self, action: Any, random: Any) -> tuple[float, bool]:
        reward, terminated = self.inner.step(action, random)
        return np.float64(np.float32(reward)), terminated


class DummyVecEnvTwin(WrapperTwin):
    """It keeps rewards as float32. It resets before a time limit's last mask can be read, so no masks are known."""

    kind = SingleRewards

    def __init__(self, inner: Twin, wrapper: Any) -> None:
        super().__init__(inner, wrapper)
        require_no_rounding(as_numbers(inner).leaves, wrapper.observation_space)

    def masks(self, source: str | bool) -> None:
        return None


class VecFrameStackTwin(StackTwin):
    def __init__(self, inner: Twin, wrapper: Any, index: int) -> None:
        super().__init__(inner, wrapper)
        self.index, stack, leaf = index, wrapper.stacked_obs, self.only_leaf()
        self.require(method_unmodified(stack, type(stack), "update"), "has been edited")
        require_no_rounding(self.given, wrapper.observation_space)
        block = leaf.size if stack.channels_first else leaf.shape[-1]
        self.stack(stack.n_stack, [block] * (leaf.size // block), pads_with_first=False)

    def read(self, dynamics: Stacked, wrapper: Any) -> None:
        dynamics.observation[:] = wrapper.stacked_obs.stacked_obs[self.index].ravel()

    def write(self, dynamics: Stacked, wrapper: Any) -> None:
        stacks = wrapper.stacked_obs.stacked_obs = wrapper.stacked_obs.stacked_obs.copy()  # its caller holds the last
        stacks[self.index].flat = dynamics.observation


class Batch(Part, trusted=True):
    """The latest step of all the envs in a `VecNormalize`, and its settings and statistics."""

    observations: Columns  # after any reset. There are no columns without `norm_obs`.
    returns: Columns
    rewards: Array
    obs_rms: RunningMeanStd
    ret_rms: RunningMeanStd
    training: bool = False
    norm_reward: bool = False
    gamma: float = 0.0
    epsilon: float = 0.0
    clip_obs: float = 0.0
    clip_reward: float = 0.0

    def __init__(self, n_envs: int, size: int = 0, dtype: Any = np.float64) -> None:
        self.observations, self.returns = Columns(np.zeros((n_envs, size), dtype)), Columns(np.zeros((n_envs, 1)))
        self.rewards, self.obs_rms, self.ret_rms = np.zeros(n_envs), new_statistics(size), new_statistics(1)

    def read(self, wrapper: Any) -> None:
        for name in "training", "norm_reward", *NUMBERS:
            setattr(self, name, getattr(wrapper, name))
        self.returns.data[:, 0] = wrapper.returns
        self.ret_rms.read(wrapper.ret_rms)
        if len(self.obs_rms.mean):
            self.obs_rms.read(wrapper.obs_rms)

    def write(self, wrapper: Any) -> None:
        wrapper.old_reward, wrapper.returns = self.rewards.astype(np.float32), self.returns.data[:, 0].copy()
        self.ret_rms.write(wrapper.ret_rms)
        if len(self.obs_rms.mean):
            self.obs_rms.write(wrapper.obs_rms)

    def update(self) -> None:
        if self.training:
            for i in range(len(self.rewards)):
                self.returns.data[i, 0] = self.returns.data[i, 0] * self.gamma + self.rewards[i]
            self.observations.add_to(self.obs_rms)
            self.returns.add_to(self.ret_rms)

    def normalized_reward(self, i: int) -> float:
        if not self.norm_reward:
            return self.rewards[i]  # type: ignore[no-any-return]
        reward = self.rewards[i] / self.ret_rms.std(0, self.epsilon)
        return np.float64(np.float32(min(max(reward, -self.clip_reward), self.clip_reward)))

    def normalized_number(self, j: int, x: Any) -> Any:
        standard = (x - self.obs_rms.mean[j]) / self.obs_rms.std(j, self.epsilon)
        return np.float32(min(max(standard, -self.clip_obs), self.clip_obs))


class Member(Wrapped, trusted=True):
    """One env in a `VecNormalize` that leaves observations alone.

    The statistics need every env's step. So all the envs `step_ahead`, the batch has its `update`, and then each `step`
    only gives the result. With `originals` that is the one from before normalising, as SB3's replay buffers store it.
    """

    batch: Batch
    index: int
    originals: bool
    terminated: bool = False
    ended: bool = False

    def step_ahead(self, action: Any, random: Any, truncated: bool) -> None:
        self.batch.rewards[self.index], self.terminated = self.inner.step(action, random)
        self.ended = self.terminated or truncated
        self.keep_observations(random)

    def keep_observations(self, random: Any) -> None:
        pass

    def show_last(self) -> None:
        pass

    def reward(self) -> float:
        return self.batch.rewards[self.index] if self.originals else self.batch.normalized_reward(self.index)

    def step(self, action: Any, random: Any) -> tuple[float, bool]:
        if self.ended:
            self.batch.returns.data[self.index, 0] = 0.0
        self.show_last()
        return self.reward(), self.terminated


class NormalizedMember(Member, trusted=True):
    """With `norm_obs`. The statistics take a new episode's first observation in place of the old one's `last`."""

    last: Array
    observation: Array

    def keep_observations(self, random: Any) -> None:
        seen = self.inner.observe()
        for j in range(len(self.last)):
            self.last[j] = seen[j]
        if self.ended:
            self.inner.reset(random)
            seen = self.inner.observe()
        for j in range(len(self.last)):
            self.batch.observations.data[self.index, j] = seen[j]

    def show_last(self) -> None:
        self.show(self.last)
        batch = self.batch
        for j in range(len(self.last) if self.originals and self.ended else 0):  # SB3 has only the normalised one
            normalized = batch.normalized_number(j, self.last[j])
            self.observation[j] = normalized * batch.obs_rms.std(j, batch.epsilon) + batch.obs_rms.mean[j]

    def show(self, seen: Array) -> None:
        for j in range(len(self.observation)):
            self.observation[j] = seen[j] if self.originals else self.batch.normalized_number(j, seen[j])

    def reset(self, random: Any) -> None:
        self.show(self.batch.observations.data[self.index])

    def observe(self) -> Array:
        return self.observation


class VecNormalizeTwin(WrapperTwin):
    """It joins `members`, the twins of the envs before it. The first of them looks after what they share."""

    def __init__(self, inner: Twin, wrapper: Any, members: list["VecNormalizeTwin"], originals: bool) -> None:
        super().__init__(as_numbers(inner) if wrapper.norm_obs else inner, wrapper)
        self.members, self.fields = members, {"index": len(members), "originals": originals}
        self.kind, self.restored_by_a_seed = NormalizedMember if wrapper.norm_obs else Member, False
        if wrapper.norm_obs:
            self.require(wrapper.observation_space.shape is not None, "has no twin for norm_obs on a Dict")
            [self.given] = self.leaves
            self.require(self.given.shape == wrapper.observation_space.shape, "does not fit the env inside it")
            self.observation_space = wrapper.observation_space
            self.leaves = (self.given._replace(dtype=np.dtype(np.float64 if originals else np.float32)),)
        if not members:
            check_statistics(self, wrapper.ret_rms, ())
            if wrapper.norm_obs:
                check_statistics(self, wrapper.obs_rms, self.given.shape)
            for name in NUMBERS:
                self.number(getattr(wrapper, name))
        members.append(self)

    def signature(self) -> Hashable:
        return super().signature(), self.wrapper.training, self.wrapper.norm_reward

    @cached_property
    def batch(self) -> Batch:
        if self.kind is Member:
            return Batch(len(self.members))
        return Batch(len(self.members), self.given.size, self.inner.observation_space.dtype)

    def state_fields(self) -> dict[str, Any]:
        arrays = (
            {} if self.kind is Member else {"last": zeros_for((self.given,)), "observation": zeros_for(self.leaves)}
        )
        return {"batch": self.members[0].batch, **arrays}

    def read(self, dynamics: Member, wrapper: Any) -> None:
        if self is self.members[0]:
            self.batch.read(wrapper)

    def write(self, dynamics: Member, wrapper: Any) -> None:
        if self is self.members[0]:
            self.batch.write(wrapper)
            space, seen = self.inner.observation_space, [current_observation(member.inner) for member in self.members]
            empty: Any = create_empty_array(space, len(seen))
            wrapper.old_obs = concatenate(space, seen, empty)


def members_of(twins: list[Twin]) -> list[Member]:
    """The dynamics that must step ahead, if these twins are in a `VecNormalize`."""
    return [layer.dynamics for twin in twins for layer in twin.layers() if isinstance(layer, VecNormalizeTwin)]
