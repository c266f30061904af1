"""Stepping Gymnasium's vector envs, in their three reset modes."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from rl_agents.drivers.base import Driver, VectorStep, info_mask
from rl_envs.vector.env import CompiledVectorEnv

if TYPE_CHECKING:
    from rl_agents.loops.stepwise import StepwiseRunner


class VectorDriver(Driver):
    def __init__(self, env: Any) -> None:
        self.inner = inner = env.unwrapped
        super().__init__(env, env.num_envs, self._singles())
        self.mode = AutoresetMode(
            getattr(inner, "autoreset_mode", None) or env.metadata.get("autoreset_mode", "NextStep")
        )
        # These can reset single copies in any mode, so no copy need sit out a step. A wrapper would lose count.
        resets_copies = type(env) in (SyncVectorEnv, AsyncVectorEnv) or isinstance(env, CompiledVectorEnv)
        if self.mode == AutoresetMode.NEXT_STEP and resets_copies:
            self.mode = AutoresetMode.DISABLED
        self.steps_evenly = self.mode != AutoresetMode.NEXT_STEP

    def _singles(self) -> list[Any]:
        return list(self.inner.envs) if isinstance(self.inner, SyncVectorEnv) else []

    def spaces(self) -> list[tuple[Any, Any]]:
        return [(self.env.single_observation_space, self.env.single_action_space)]

    def is_current(self) -> bool:
        return self.env.unwrapped is self.inner and self.movement.has_same_layers(self._singles())

    def has_masks(self) -> bool:
        inner = self.inner
        if hasattr(inner, "action_masks"):
            return bool(getattr(inner, "has_masks", True))
        if self.singles:
            return super().has_masks()
        if not isinstance(inner, AsyncVectorEnv) or not all(inner.call("has_wrapper_attr", "action_masks")):
            return False
        return not all(inner.call("has_wrapper_attr", "has_masks")) or any(inner.get_attr("has_masks"))

    def _masks(self, source: Any, infos: Any) -> Any:
        if source == "env":
            return self.inner.action_masks() if hasattr(self.inner, "action_masks") else self.inner.call("action_masks")
        if source and isinstance(infos, list):
            return [info.get("action_mask") for info in infos]
        return info_mask(infos) if source else [None] * self.n_envs

    def reset(self, seed: int | None, mask_source: Any) -> tuple[Any, list[Any]]:
        batch, infos = self.env.reset(seed=seed)
        return batch, self._masks(mask_source, infos)

    def step(self, runner: "StepwiseRunner", report: bool) -> VectorStep | None:
        batch, rewards, terminated, truncated, infos = self.env.step(runner.actions())
        unstack, source, dones = runner.observations.unstack, runner.mask_source, terminated | truncated
        observations, masks, awaits_reset = unstack(batch), self._masks(source, infos), runner.awaits_reset
        endings = {}
        steps = zip(rewards.tolist(), terminated.tolist(), truncated.tolist(), awaits_reset.tolist(), strict=True)
        for i, (reward, ended, cut, only_reset) in enumerate(steps):
            if only_reset:  # this step ignored the action
                runner.reset(i, observations[i], masks[i])
            elif not (ended or cut):
                runner.stepped(i, observations[i], reward, False, False, masks[i])
            else:
                info, last, mask = _info_of(infos, i), observations[i], masks[i]
                if self.mode == AutoresetMode.SAME_STEP:
                    info |= (final := info.get("final_info", {}))
                    last, mask = info["final_obs"], runner.last_mask(final)
                elif self.mode == AutoresetMode.DISABLED and self.env is not self.inner:
                    info.pop("episode", None)  # the vector RecordEpisodeStatistics restarts all its counts at any reset
                runner.stepped(i, last, reward, ended, cut, mask)
                self.read_last_info(runner, i, info)
                last = copy.deepcopy(last) if report else None  # a reset may write over it
                endings[i] = info | {"terminal_observation": last, "TimeLimit.truncated": cut and not ended}
        if self.mode == AutoresetMode.NEXT_STEP:
            awaits_reset[:] = dones
        elif endings:
            if self.mode == AutoresetMode.DISABLED:
                batch, fresh_infos = self.env.reset(options={"reset_mask": dones.copy()})
                observations, masks = unstack(batch), self._masks(source, fresh_infos)
            for i in endings:
                runner.reset(i, observations[i], masks[i])
        if not report:
            return None
        shown = [endings.get(i) or _info_of(infos, i) | {"TimeLimit.truncated": False} for i in range(self.n_envs)]
        return VectorStep(batch, np.array(rewards, np.float32), dones, shown)


def _info_of(infos: Any, i: int) -> dict[str, Any]:
    """One copy's entries. Gymnasium marks which copies have `key` under `_key`."""
    if isinstance(infos, list):
        return dict(infos[i])
    own = {}
    for key, value in infos.items():
        is_mark = str(key).startswith("_") and key[1:] in infos
        if not is_mark and (f"_{key}" not in infos or infos[f"_{key}"][i]):
            own[key] = _info_of(value, i) if isinstance(value, dict) else value[i] if np.ndim(value) else value
    return own
