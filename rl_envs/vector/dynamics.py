"""The vector env of a user's own `DynamicsEnv`."""

import math
from copy import deepcopy
from typing import Any

import numpy as np

from rl_envs.base import DynamicsEnv
from rl_envs.compiled import Array, CompileError, Kernel
from rl_envs.twins.guard import Guard, guarded
from rl_envs.twins.original import unmodified
from rl_envs.twins.users_dynamics import UsersTwin
from rl_envs.vector.batch import Batch
from rl_envs.vector.env import CompiledVectorEnv


class DynamicsBatch(Batch, trusted=True):
    """Each copy has dynamics of its own."""

    guards: list[Guard]
    actions: Array  # a number or a row for each copy
    observations: Array

    def reset_copy(self, copy: int) -> None:
        self.guards[copy].reset(self.arrays.streams.load())
        self.finish(copy)

    def step_copy(self, copy: int, action: int) -> tuple[float, bool]:
        result = self.guards[copy].step(self.actions[copy], self.arrays.streams.load())
        self.finish(copy)
        return result

    def finish(self, copy: int) -> None:
        guard = self.guards[copy]
        self.arrays.streams.store()
        guard.record()
        for i in range(len(guard.observation)):
            self.observations[copy, i] = guard.observation[i]


class DynamicsVectorEnv(CompiledVectorEnv):
    """Many copies of a `DynamicsEnv`. Raises `CompileError` if its dynamics can only run as Python."""

    _env: DynamicsEnv

    def _entries(self, env: Any) -> int:
        if not (isinstance(env, DynamicsEnv) and unmodified(env, DynamicsEnv, "info", "restart")):
            raise TypeError(f"{env} is not an unwrapped DynamicsEnv with the usual methods; use SyncVectorEnv")
        if obstacle := UsersTwin(env).obstacle():
            raise CompileError(f"{type(env.dynamics).__name__} needs SyncVectorEnv as it is: {obstacle}")
        arrays = (value.size for value in vars(env.dynamics).values() if isinstance(value, np.ndarray))
        return sum(arrays, super()._entries(env))

    def _build(self) -> None:
        env, observations, actions = self._env, self.single_observation_space, self.single_action_space
        vars(env)["dynamics"] = deepcopy(env.dynamics)
        self._batch = DynamicsBatch(
            arrays=self._arrays,
            guards=[guarded(deepcopy(env.dynamics), observations, actions) for _ in range(self.num_envs)],
            actions=self._arrays.actions if env.n_actions else np.zeros(self.action_space.shape),
            observations=np.zeros((self.num_envs, math.prod(observations.shape or ())), observations.dtype),
        )
        self._reset, self._step = Kernel(self._batch, "reset"), Kernel(self._batch, "step")

    def _restart(self, index: int) -> None:
        pass

    def _reset_copies(self, chosen: Array) -> None:
        self._arrays.selected[:] = chosen
        self._reset.call()

    def _take_actions(self, actions: Array) -> None:
        space: Any = self.action_space
        if self._env.n_actions:
            super()._take_actions(actions)
        elif actions.shape != space.shape or actions.dtype.kind not in "iuf" or np.isnan(actions).any():
            raise ValueError(f"actions must be numbers of shape {space.shape}, with no NaN")
        else:
            np.minimum(np.maximum(actions, space.low), space.high, out=self._batch.actions)

    def _step_copies(self) -> int:
        return self._step.call(1)

    def _observations(self) -> Array:
        return self._batch.observations.reshape(self.observation_space.shape).copy()

    def _infos(self, chosen: Array | None = None) -> dict[str, Any]:
        return {}

    def _copy_state_to(self, view: DynamicsEnv, index: int) -> None:
        vars(view)["dynamics"] = self._batch.guards[index].inner
