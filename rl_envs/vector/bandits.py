"""The vector env of a bandit."""

from copy import deepcopy
from typing import Any

import numpy as np

from rl_envs.bandits.arms import Arms, BanditEnv
from rl_envs.bandits.contextual import LinearArms
from rl_envs.compiled import Array, Kernel
from rl_envs.mdp import make_read_only
from rl_envs.twins.original import unmodified
from rl_envs.vector.batch import Batch
from rl_envs.vector.env import CompiledVectorEnv


class BanditBatch(Batch, trusted=True):
    """Each copy has arms of its own, since they may drift or depend on its context."""

    arms: list[Arms]
    regrets: Array

    def reset_copy(self, copy: int) -> None:
        self.arms[copy].reset(self.arrays.streams)
        self.regrets[copy] = 0.0
        self.note_observation(copy)

    def step_copy(self, copy: int, action: int) -> tuple[float, bool]:
        result = self.arms[copy].step(action, self.arrays.streams)
        self.regrets[copy] = self.arms[copy].regret(action)
        return result

    def note_observation(self, copy: int) -> None:
        pass


class ContextBatch(BanditBatch, trusted=True):
    arms: list[LinearArms]  # type: ignore[assignment]
    contexts: Array

    def note_observation(self, copy: int) -> None:
        context = self.arms[copy].context
        for feature in range(len(context)):
            self.contexts[copy, feature] = context[feature]


class BanditVectorEnv(CompiledVectorEnv):
    """Many copies of a bandit, all of the same task."""

    _env: BanditEnv

    @property
    def single_env(self) -> Any:
        env = super().single_env
        vars(env)["dynamics"] = arms = deepcopy(env.dynamics)
        make_read_only(*(value for value in vars(arms).values() if isinstance(value, np.ndarray)))
        return env

    def _entries(self, env: Any) -> int:
        if not (isinstance(env, BanditEnv) and unmodified(env, BanditEnv, "info")):
            raise TypeError(f"{env} is not an unwrapped bandit that pays by its arms; use SyncVectorEnv")
        return env.n_actions * int(np.prod(env.observation_space.shape or ()))

    def _build(self) -> None:
        space = self.observation_space
        self._observed = np.zeros(space.shape or (), space.dtype)
        self._env.dynamics = deepcopy(self._env.dynamics)
        arms = [deepcopy(self._env.dynamics) for _ in range(self.num_envs)]
        fields: Any = {"arrays": self._arrays, "arms": arms, "regrets": np.zeros(self.num_envs)}
        has_context = self._observed.ndim > 1
        self._batch = ContextBatch(contexts=self._observed, **fields) if has_context else BanditBatch(**fields)
        self._reset, self._step = Kernel(self._batch, "reset"), Kernel(self._batch, "step")

    def _restart(self, index: int) -> None:
        self._view(index).restart()

    def _reset_copies(self, chosen: Array) -> None:
        self._arrays.selected[:] = chosen
        self._reset.call()

    def _step_copies(self) -> int:
        return self._step.call(1)

    def _observations(self) -> Array:
        return self._observed.copy()

    def _infos(self, chosen: Array | None = None) -> dict[str, Any]:
        pulled = self._arrays.ended & (True if chosen is None else chosen)
        if not pulled.any():
            return {}
        regrets = self._batch.regrets * pulled
        return {"regret": regrets, "_regret": pulled, "optimal": pulled & (regrets == 0), "_optimal": pulled.copy()}

    def _copy_state_to(self, view: BanditEnv, index: int) -> None:
        vars(view)["dynamics"] = self._batch.arms[index]
