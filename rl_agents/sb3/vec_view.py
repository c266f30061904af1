"""A single env behind SB3's vector interface, for `get_env`."""

import sys
import time
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Dict, Tuple

from rl_agents.history import History
from rl_agents.spaces.observations import Observations
from rl_envs.wrappers import NotImported, sb3_class, wrappers_of


class VecView:
    """SB3's own wrapping of `env` if SB3 is imported, and otherwise a `OneEnv`.

    Learning bypasses the `Monitor` that this adds, and so pays for it only when someone asks for the view.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.env, self.vector, self.monitor = env, None, None
        self.history: History | None = None
        self.n_recorded = 0

    def _wrap(self) -> Any:
        space: Any = self.env.observation_space
        parts = space.values() if isinstance(space, Dict) else space if isinstance(space, Tuple) else ()
        dummy = sb3_class("DummyVecEnv")
        if dummy is NotImported or any(part.shape is None for part in parts or [space]):  # nested spaces, or text
            return self.vector or OneEnv(self.env)
        monitor_class = sys.modules["stable_baselines3.common.monitor"].Monitor
        if not any(isinstance(wrapper, monitor_class) for wrapper in wrappers_of(self.env)):
            self.monitor = monitor_class(self.env)
        vector = dummy([lambda: self.monitor or self.env])
        vector.only_env = self.env
        return vector

    def up_to_date(self, history: History, ending: list[tuple[float, int]]) -> Any:
        """The view, with its `Monitor` knowing of `history` and the episodes that are `ending` in the present step."""
        if self.vector is None or isinstance(self.vector, OneEnv):  # SB3 may have been imported since
            self.vector = self._wrap()
        if history is not self.history:
            self.history, self.n_recorded = history, 0
        monitor: Any = self.monitor
        if monitor is not None and (count := history.n_episodes + len(ending) - self.n_recorded) > 0:
            returns, lengths = (history.latest(name, count - len(ending)).tolist() for name in ("returns", "lengths"))
            monitor.episode_returns += returns + [total for total, _ in ending]
            monitor.episode_lengths += (lengths := lengths + [length for _, length in ending])
            monitor.episode_times += [time.time() - monitor.t_start] * len(lengths)
            monitor.total_steps += sum(lengths)
            self.n_recorded += count
        return self.vector


class OneEnv:
    """Enough of SB3's `VecEnv` to run a trained agent: batches of one, and a reset at each episode's end."""

    num_envs = 1

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.only_env, self.envs, self.render_mode = env, [env], env.render_mode
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._stack = Observations(env.observation_space).stack
        self._seed: int | None = None

    def seed(self, seed: int | None = None) -> list[int | None]:
        self._seed = seed
        return [seed]

    def reset(self) -> Any:
        seed, self._seed = self._seed, None
        return self._stack([self.only_env.reset(seed=seed)[0]])

    def step(self, actions: Any) -> tuple[Any, Any, Any, list[dict[str, Any]]]:
        observation, reward, terminated, truncated, info = self.only_env.step(actions[0])
        info = info | {"TimeLimit.truncated": truncated and not terminated}
        if done := terminated or truncated:
            info["terminal_observation"] = observation
        return (
            self.reset() if done else self._stack([observation]),
            np.array([reward], np.float32),
            np.array([done]),
            [info],
        )

    def render(self, mode: str | None = None) -> Any:
        return self.only_env.render()

    def close(self) -> None:
        self.only_env.close()
