"""Stepping SB3's vector envs."""

import math
import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from rl_agents.drivers.base import Driver, VectorStep, info_mask
from rl_agents.rules.replay import Normalizer, VectorNormalizer
from rl_envs.twins import Twin, require_vec_twins
from rl_envs.wrappers import sb3_class

if TYPE_CHECKING:
    from rl_agents.loops.stepwise import StepwiseRunner


class VecEnvDriver(Driver):
    """As in SB3, a rule with a replay buffer gets the steps from before a `VecNormalize`, and rescales them itself."""

    normalizer: Normalizer | None = None

    def __init__(self, env: Any) -> None:
        self.inner = env.unwrapped
        super().__init__(env, env.num_envs, self._singles())
        self.vec_normalize = sys.modules["stable_baselines3.common.vec_env"].unwrap_vec_normalize(env)

    def _singles(self) -> list[Any]:
        return list(self.inner.envs) if isinstance(self.inner, sb3_class("DummyVecEnv")) else []

    def is_current(self) -> bool:
        return self.env.unwrapped is self.inner and self.movement.has_same_layers(self._singles())

    def twins(self) -> list[Twin]:
        return require_vec_twins(self.env, originals=self.normalizer is not None)

    def has_masks(self) -> bool:
        env = self.env
        try:
            offered = env.has_attr("action_masks")
        except NotImplementedError:  # a user's own VecEnv need not have `get_attr`
            return False
        return bool(offered and (not env.has_attr("has_masks") or any(env.get_attr("has_masks"))))

    def connect(self, normalizer: Normalizer | None) -> None:
        super().connect(normalizer)
        if normalizer is None or (wrapper := self.vec_normalize) is None:
            return
        outer_wrappers_differ = wrapper.observation_space != self.env.observation_space
        if outer_wrappers_differ or (wrapper.norm_obs and not isinstance(normalizer, VectorNormalizer)):
            raise ValueError(
                "stored observations are normalised again when they are replayed, so VecNormalize must be outside "
                "any wrapper that changes them, and norm_obs=True does not go with bins or features"
            )
        self.normalizer, normalizer.active = normalizer, True
        self._copy_statistics(normalizer)

    def _copy_statistics(self, normalizer: Any) -> None:
        wrapper, space, first = self.vec_normalize, self.env.observation_space, 0
        normalizer.reward_scale = 1 / np.sqrt(wrapper.ret_rms.var + wrapper.epsilon) if wrapper.norm_reward else 1.0
        normalizer.reward_limit = wrapper.clip_reward if wrapper.norm_reward else math.inf
        if not wrapper.norm_obs:
            return
        for key, part in space.items() if isinstance(space, spaces.Dict) else [(None, space)]:
            columns = slice(first, first := first + spaces.flatdim(part))
            if (statistics := wrapper.obs_rms if key is None else wrapper.obs_rms.get(key)) is not None:
                normalizer.means[columns], normalizer.limits[columns] = statistics.mean.ravel(), wrapper.clip_obs
                normalizer.scales[columns] = 1 / np.sqrt(statistics.var.ravel() + wrapper.epsilon)

    def _observed(self, batch: Any) -> Any:
        """The observations that the rule is to get, after a step or a reset that gave `batch`."""
        if self.normalizer is None:
            return batch
        self._copy_statistics(self.normalizer)
        return self.vec_normalize.get_original_obs()

    def reward_for_rule(self, shown: float) -> float:
        return shown if self.normalizer is None else float(self.vec_normalize.unnormalize_reward(shown))

    def _masks(self, source: Any, infos: Any) -> list[Any]:
        if source == "env":
            return list(self.env.env_method("action_masks"))
        return [info_mask(info) for info in infos] if source else [None] * self.n_envs

    def _reset_info(self, i: int) -> Any:
        """Only masks need it, and a `VecEnv` that skips its base's constructor has none."""
        return self.inner.reset_infos[i] if hasattr(self.inner, "reset_infos") else {}

    def reset(self, seed: int | None, mask_source: Any) -> tuple[Any, list[Any]]:
        if seed is not None:
            self.env.seed(seed)
        return self._observed(self.env.reset()), self._masks(mask_source, map(self._reset_info, range(self.n_envs)))

    def step(self, runner: "StepwiseRunner", report: bool) -> VectorStep:
        result = VectorStep(*self.env.step(runner.actions()))
        observations = runner.observations.unstack(self._observed(result.new_obs))
        rewards, dones = np.asarray(result.rewards).tolist(), np.asarray(result.dones).tolist()
        infos = (self._reset_info(i) if done else result.infos[i] for i, done in enumerate(dones))
        masks = self._masks(runner.mask_source, infos)
        if self.normalizer is not None:
            rewards = self.vec_normalize.get_original_reward().tolist()
        elif self.vec_normalize is not None:  # the history keeps the env's own rewards
            for i, original in enumerate(self.vec_normalize.get_original_reward().tolist()):
                runner.add_to_return(i, original - rewards[i])
        for i, info in enumerate(result.infos):
            if not dones[i]:
                runner.stepped(i, observations[i], rewards[i], False, False, masks[i])
                continue
            truncated = info.get("TimeLimit.truncated", False) and "terminal_observation" in info
            last = info.get("terminal_observation", observations[i])
            if self.normalizer is not None and "terminal_observation" in info:
                last = self.vec_normalize.unnormalize_obs(last)
            runner.stepped(i, last, rewards[i], not truncated, truncated, runner.last_mask(info))
            self.read_last_info(runner, i, info)
            runner.reset(i, observations[i], masks[i])
        return result
