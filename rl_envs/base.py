"""What all the envs here share: checking actions, and handing rendering to `rl_envs.rendering`."""

import operator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rl_envs.dynamics import Dynamics
from rl_envs.fixed import FixedAttributes, is_built_in
from rl_envs.settings import one_of, whole


class ClassicEnv(FixedAttributes, gym.Env[Any, Any]):
    """An env with numbered actions that renders as `rgb_array`, `human` or `ansi`."""

    metadata = {"render_modes": ["human", "rgb_array", "ansi"], "render_fps": 8}
    action_names: tuple[str, ...] | None = None
    _in_vector_env = False  # such an env only shows one of the copies, so no change to it would take effect

    def __init__(self, observation_space: gym.Space[Any], n_actions: int, render_mode: str | None = None) -> None:
        self.observation_space, self.action_space = observation_space, spaces.Discrete(n_actions)
        self.n_actions, self.render_mode = n_actions, self._accept("render_mode", render_mode)
        self.episodes = 0
        """How many episodes have begun."""
        self._renderer: Any = None

    def _accept(self, name: str, value: Any) -> Any:
        match None if self._in_vector_env else name:
            case "render_mode":
                return one_of(name, value, (None, *self.metadata["render_modes"]))
            case "episodes":
                return whole(name, value, 0)
            case "action_names":
                if value is not None and len(value := tuple(map(str, value))) != self.n_actions:
                    raise ValueError(f"action_names must name each of the {self.n_actions} actions")
                self.close()  # the picture has the old names in it
                return value
            case "metadata":
                return value
            case "observation_space" | "action_space" if not is_built_in(type(self)):
                return value  # a subclass may observe and act in its own way
        return super()._accept(name, value)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """As in Gymnasium, except that a setting is refused, and not left unread on the outermost wrapper."""
        return super().set_wrapper_attr(name, value, force=force or name in self._fixed)

    def _begin_episode(self, seed: int | None, options: dict[str, Any] | None) -> None:
        """What every `reset` does first."""
        if options and is_built_in(self.reset):  # a subclass's own `reset` may pass on the options that it has used
            raise ValueError(
                f"{type(self).__name__}.reset takes no options, so {options!r} would be ignored. Give settings to "
                "gym.make; to begin in a state of your choice, set env.unwrapped.state after reset()"
            )
        if seed is not None:
            super().reset(seed=seed)
            self.restart()
        self.__dict__["episodes"] += 1

    def checked(self, action: Any) -> int:
        """`action` as an int. NumPy integers and the 0-d arrays of SB3's `predict` are accepted."""
        try:
            index = operator.index(action)
        except TypeError:
            index = -1
        if not 0 <= index < self.n_actions:
            raise ValueError(f"action {action!r} is outside {self.action_space}")
        if not self.episodes:
            raise gym.error.ResetNeeded("call reset() before step()")
        return index

    def restart(self) -> None:
        """Undo what outlasts an episode. A reset with a seed calls this, so that the same seed gives the same run."""

    def text(self) -> str:
        """The present state, for `ansi` rendering."""
        raise NotImplementedError

    def render(self) -> Any:
        if self.render_mode is None:
            gym.logger.warn("render() needs a render_mode, as in gym.make(..., render_mode='rgb_array')")
            return None
        if self.render_mode == "ansi":
            return self.text()
        if self._renderer is None:
            from rl_envs.rendering import Renderer

            self._renderer = Renderer(self)
        return self._renderer.render()

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_renderer": None, "_in_vector_env": False}


class DynamicsEnv(ClassicEnv):
    """An env whose state and rules are a `Dynamics`. `step` runs it as Python, and the fused loop compiles it."""

    dynamics: Dynamics

    def info(self, action: int | None) -> dict[str, Any]:
        """The info after `action`, or after a reset if that is None. It must not change the env."""
        return {}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._begin_episode(seed, options)
        self.dynamics.reset(self._np_random or self.np_random)  # the property is slower
        return self._observe(), self.info(None)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not (type(action) is int and 0 <= action < self.n_actions and self.episodes):
            action = self.checked(action)
        reward, terminated = self.dynamics.step(action, self._np_random or self.np_random)
        return self._observe(), float(reward), bool(terminated), False, self.info(action)

    def _observe(self) -> Any:
        if self.render_mode == "human":
            self.render()
        observation = self.dynamics.observe()
        return observation.copy() if isinstance(observation, np.ndarray) else int(observation)
