"""Stepping single envs."""

from typing import TYPE_CHECKING, Any

import numpy as np

from rl_agents.drivers.base import Driver, VectorStep, info_mask
from rl_agents.drivers.old_gym import require_info
from rl_envs.twins import Twin, require_twin

if TYPE_CHECKING:
    from rl_agents.loops.stepwise import StepwiseRunner


def _mask(env: Any, info: Any, source: Any) -> Any:
    return None if not source else info_mask(info) if source == "info" else env.get_wrapper_attr("action_masks")()


class PlainDriver(Driver):
    """One env, or those of SB3's `DummyVecEnv`, which are stepped directly."""

    is_direct = True

    def __init__(self, env: Any, singles: list[Any]) -> None:
        super().__init__(env, len(singles), list(singles))
        self.numbered = list(enumerate(singles))

    def step_through(self, stand_ins: list[Any] | None) -> None:
        self.numbered = list(enumerate(stand_ins or self.singles))

    def explore_starts(self, mask_source: Any) -> tuple[Any, list[Any]]:
        """What `reset` gives, once the stand-ins have moved the envs to their exploring starts."""
        started = [(env, *env.start(None, {})) for _, env in self.numbered]
        return [first for _, first, _ in started], [_mask(env, info, mask_source) for env, _, info in started]

    def spaces(self) -> list[tuple[Any, Any]]:
        return [(env.observation_space, env.action_space) for env in self.singles]

    def twins(self) -> list[Twin]:
        return [require_twin(env) for env in self.singles]

    def is_current(self) -> bool:
        return self.movement.has_same_layers(self.singles if self.is_single else self.env.envs)

    def reset(self, seed: int | None, mask_source: Any) -> tuple[Any, list[Any]]:
        if self.is_single:
            observation, info = self.env.reset(seed=seed)
            require_info(info)
            return [observation], [_mask(self.env, info, mask_source)]
        if seed is not None:
            self.env.seed(seed)
        batch = self.env.reset()
        require_info(self.env.reset_infos[0])
        return batch, [_mask(env, self.env.reset_infos[i], mask_source) for i, env in self.numbered]

    def step(self, runner: "StepwiseRunner", report: bool) -> VectorStep | None:
        source, results = runner.mask_source, []
        for i, env in self.numbered:
            observation, reward, terminated, truncated, info = env.step(runner.chosen[i])
            mask = _mask(env, info, source) if source and not terminated else None
            runner.stepped(i, observation, reward, terminated, truncated, mask)
            if report:
                info = info | {"TimeLimit.truncated": bool(truncated and not terminated)}
            if terminated or truncated:
                if report:
                    info["terminal_observation"] = observation
                observation = self._restart(runner, i, env, info)
            if report:
                results.append((observation, runner.rewards[i], bool(terminated or truncated), info))
        if not report:
            return None
        observations, rewards, dones, infos = map(list, zip(*results, strict=True))
        if not self.is_single:
            self.env.buf_infos[:] = infos
        return VectorStep(
            runner.observations.stack(observations), np.array(rewards, np.float32), np.array(dones), infos
        )

    def run(self, runner: "StepwiseRunner") -> int:
        if len(self.numbered) > 1 or runner.mask_source:
            return super().run(runner)
        env = self.numbered[0][1]
        return runner.step_alone(env, lambda info: self._restart(runner, 0, env, info))

    def _restart(self, runner: "StepwiseRunner", i: int, env: Any, last_info: Any) -> Any:
        """Begin env i's next episode, and return its first observation."""
        if "episode" in last_info or "is_success" in last_info:
            self.read_last_info(runner, i, last_info)
        observation, info = env.reset()
        runner.reset(i, observation, _mask(env, info, runner.mask_source))
        if not self.is_single:
            self.env.reset_infos[i] = info
        return observation
