"""Gymnasium's vector interface over a compiled batch."""

import copy
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rl_envs.base import ClassicEnv
from rl_envs.compiled import Array
from rl_envs.finite import NEVER
from rl_envs.fixed import FixedAttributes
from rl_envs.settings import whole
from rl_envs.vector.batch import ALL_VALID, StepArrays
from rl_envs.wording import counted

MAX_ENVS = 1_000_000
MAX_ENTRIES = 100_000_000
SAME_STEP, DISABLED = AutoresetMode.SAME_STEP, AutoresetMode.DISABLED  # an enum is slow to look in


class CompiledVectorEnv(FixedAttributes, VectorEnv[Any, Any, Any]):
    """Many copies of one env. From the same seed and actions it gives the very results of `SyncVectorEnv`.

    :param env: the env to copy, with no wrappers.
    :param num_envs: how many copies.
    :param max_episode_steps: the time limit. None or -1 sets none.
    :param autoreset_mode: any member of Gymnasium's `AutoresetMode`.
    """

    _advice = "Give the setting to gym.make_vec, or pass vectorization_mode='sync' for copies that can be changed"

    def __init__(
        self,
        env: ClassicEnv,
        num_envs: int,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        most = min(MAX_ENVS, MAX_ENTRIES // self._entries(env))
        self._env, self.num_envs = copy.copy(env), whole("num_envs", num_envs, 1, most)
        self.max_episode_steps = (
            None if max_episode_steps in (None, -1) else whole("max_episode_steps", max_episode_steps, 1, NEVER)
        )
        self.render_mode = env.render_mode
        self.metadata = env.metadata | {"autoreset_mode": AutoresetMode(autoreset_mode)}
        self.single_observation_space, self.single_action_space = env.observation_space, env.action_space
        self.observation_space = batch_space(env.observation_space, self.num_envs)
        self.action_space = batch_space(env.action_space, self.num_envs)
        self._also_fixed = ("np_random", *env._fixed)  # such as `slip`
        self._arrays = StepArrays(self.num_envs, env.n_actions or 1, self.max_episode_steps or NEVER)
        self._views: dict[int, Any] = {}
        self._started = False
        self._build()

    def _accept(self, name: str, value: Any) -> Any:
        if name == "render_mode":
            self._env.render_mode = value
            return value
        if name == "metadata":
            return {"autoreset_mode": self.autoreset_mode} | value
        return super()._accept(name, value)

    @property
    def autoreset_mode(self) -> AutoresetMode:
        """When a copy whose episode has ended is reset."""
        mode = self.metadata["autoreset_mode"]
        return mode if type(mode) is AutoresetMode else AutoresetMode(mode)

    @property
    def single_env(self) -> Any:
        """The env that was copied, read-only. `copy.deepcopy` gives one that can be changed."""
        env = copy.copy(self._env)
        env._in_vector_env = True
        return env

    def _entries(self, env: Any) -> int:
        """How many numbers each copy of `env` needs."""
        return max(env.n_actions, int(np.prod(env.observation_space.shape)))

    def _build(self) -> None:
        raise NotImplementedError

    def _restart(self, index: int) -> None:
        """Do for one copy what `ClassicEnv.restart` does."""
        raise NotImplementedError

    def _reset_copies(self, chosen: Array) -> None:
        raise NotImplementedError

    def _take_actions(self, actions: Array) -> None:
        """Check the actions' form, and put them where the compiled code reads them."""
        if actions.shape != self._arrays.actions.shape or actions.dtype.kind not in "iu":
            raise ValueError(
                f"actions must be {counted(self.num_envs, 'integer')}, not {actions.dtype} of shape {actions.shape}"
            )
        self._arrays.actions[:] = actions

    def _step_copies(self) -> int:
        """Step every copy and return `ALL_VALID`, or step none and return a copy whose action is bad."""
        raise NotImplementedError

    def _observations(self) -> Array:
        raise NotImplementedError

    def _infos(self, chosen: Array | None = None) -> dict[str, Any]:
        """The infos of the chosen copies, or of all, with Gymnasium's `_key` masks."""
        raise NotImplementedError

    def _copy_state_to(self, view: Any, index: int) -> None:
        """Put a single env into the state of one copy."""
        raise NotImplementedError

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Reset every copy, or those in `options["reset_mask"]`. Copy i takes `seed + i`, or entry i of a list."""
        if unknown := (options or {}).keys() - {"reset_mask"}:
            raise ValueError(f"the only option of reset is 'reset_mask', so {unknown} would be ignored")
        chosen = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if chosen.dtype != bool or chosen.shape != (self.num_envs,):
            raise ValueError(f"reset_mask must be a boolean array of shape ({self.num_envs},)")
        if not (self._started or chosen.all()):
            raise gym.error.ResetNeeded("the first reset() must reset every copy")
        if seed is not None:
            seeds: Any = range(int(seed), int(seed) + self.num_envs) if isinstance(seed, Integral) else seed
            if np.shape(seeds) != (self.num_envs,):
                raise ValueError(f"seed must be a whole number or a list of {self.num_envs}")
            given = {i: whole("seed", seeds[i], 0) for i in np.flatnonzero(chosen).tolist() if seeds[i] is not None}
            super().reset(seed=given.get(0))
            for index, value in given.items():
                self._arrays.streams.seed(index, value)
                self._restart(index)
        self._reset_copies(chosen)
        self._started = True
        if self.render_mode == "human":
            self.render()
        return self._observations(), self._infos(chosen)

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """Step every copy. If any action is outside the action space, none moves."""
        arrays, actions, mode = self._arrays, np.asarray(actions), self.autoreset_mode
        self._take_actions(actions)
        if not self._started:
            raise gym.error.ResetNeeded("call reset() before step()")
        if mode is DISABLED and arrays.ended.any():
            raise gym.error.ResetNeeded(f"copy {arrays.ended.argmax()} has ended: reset it with a reset_mask")
        if (bad := self._step_copies()) != ALL_VALID:
            raise ValueError(f"action {actions[bad]} of copy {bad} is outside {self.single_action_space}")
        infos = self._reset_ended() if mode is SAME_STEP and arrays.ended.any() else self._infos()
        if self.render_mode == "human":
            self.render()
        return self._observations(), arrays.rewards.copy(), arrays.terminated.copy(), arrays.truncated.copy(), infos

    def _reset_ended(self) -> dict[str, Any]:
        ended = self._arrays.ended.copy()
        last = np.full(self.num_envs, None)
        last[ended] = np.fromiter(self._last_observations(ended), object)
        finals = {"final_obs": last, "_final_obs": ended, "final_info": self._infos(ended), "_final_info": ended.copy()}
        self._reset_copies(ended)
        return finals | self._infos()

    def _last_observations(self, ended: Array) -> Any:
        return self._observations()[ended]

    def _view(self, index: int) -> Any:
        """A single env that shows one copy as it is now."""
        if index not in self._views:
            self._views[index] = copy.copy(self._env)
        view = self._views[index]
        episodes = int(self._arrays.episodes[index])
        vars(view).update(episodes=episodes, render_mode=self.render_mode, metadata=self.metadata, _in_vector_env=True)
        self._copy_state_to(view, index)
        return view

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Read an attribute of every copy, or call a method of each that does not change it."""
        if name in ("step", "reset"):
            raise ValueError(f"use the vector env's own {name}()")
        if name in ("restart", "set_total_steps", "count_steps"):
            raise ValueError(f"{name}() cannot be called on the copies. {self._advice}")
        found = (getattr(self._view(index), name) for index in range(self.num_envs))
        return tuple(value(*args, **kwargs) if callable(value) else value for value in found)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Read an attribute of every copy."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Refused, since the copies share one table."""
        raise AttributeError(f"{name} cannot be set on the copies. {self._advice}")

    def render(self) -> Any:
        """A frame for each copy. In `human` mode the window shows the first."""
        return self._view(0).render() if self.render_mode == "human" else self.call("render")

    def close_extras(self, **kwargs: Any) -> None:
        for view in self._views.values():
            view.close()
