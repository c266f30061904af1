"""What all the envs here share: checking actions, and handing rendering to `rl_envs.rendering`."""

import math
import operator
import sys
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rl_envs.compiled import Array
from rl_envs.dynamics import Dynamics
from rl_envs.fixed import FixedAttributes, is_built_in
from rl_envs.settings import one_of, whole

if "IPython" in sys.modules:
    from rl_envs.notebook import show_through_wrappers

    show_through_wrappers()


class ClassicEnv(FixedAttributes, gym.Env[Any, Any]):
    """An env that renders as `rgb_array`, `human` or `ansi`. `actions` is their number, or their space."""

    metadata = {"render_modes": ["human", "rgb_array", "ansi"], "render_fps": 8}
    action_names: tuple[str, ...] | None = None
    _in_vector_env = False  # such an env only shows one of the copies, so no change to it would take effect

    def __init__(self, observation_space: gym.Space[Any], actions: Any, render_mode: str | None = None) -> None:
        self.observation_space = observation_space
        self.action_space = actions if isinstance(actions, gym.Space) else spaces.Discrete(actions)
        self.n_actions = int(getattr(self.action_space, "n", 0))
        self.render_mode = self._accept("render_mode", render_mode)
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
                f"{type(self).__name__}.reset has no use for the options {options!r}. Give settings to gym.make; the "
                "only option is 'state', for an env with a table of states"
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

    def __repr__(self) -> str:
        if "action_space" not in vars(self):
            return super().__repr__()
        return f"{type(self).__name__}(observations {self.observation_space}, actions {self.action_space})"

    def _repr_html_(self) -> str:
        from rl_envs.notebook import env_html

        return env_html(self)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_renderer": None, "_in_vector_env": False}


class DynamicsEnv(ClassicEnv):
    """The Gymnasium env of a `Dynamics`. `step` runs it as Python, and the fused loop and the vector env compile it.

    :param dynamics: the state and the rules.
    :param observation_space: a Discrete, MultiDiscrete or Box space.
    :param action_space: a Discrete space, or a flat Box of floats, to which actions are clipped.
    :param render_mode: `"ansi"` for the fields as text, or None. A subclass with its own `render` may add modes.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 8}
    _advice = "Set the fields of its dynamics, as in env.unwrapped.dynamics.gravity = 3.7, or make a new env"
    _was_reset = False  # if `step` read `episodes` instead, `tabulate` would take that count for a part of the state

    def __init__(
        self,
        dynamics: Dynamics,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        render_mode: str | None = None,
    ) -> None:
        if not isinstance(dynamics, Dynamics):
            raise TypeError(f"dynamics must be an instance of a subclass of rl_envs.Dynamics, not {dynamics!r}")
        dynamics.layout()  # which names any array that was never set
        check_spaces(observation_space, action_space)
        super().__init__(observation_space, action_space, render_mode)
        self.dynamics = dynamics

    @classmethod
    def vector(
        cls, num_envs: int = 1, max_episode_steps: int | None = None, autoreset_mode: Any = "NextStep", **settings: Any
    ) -> Any:
        """A native vector env of `cls(**settings)`. Give this to `gym.register` as the `vector_entry_point`."""
        from rl_envs.vector import DynamicsVectorEnv

        settings.pop("disable_env_checker", None)  # gym.make's own setting, which make_vec passes on
        return DynamicsVectorEnv(cls(**settings), num_envs, max_episode_steps, autoreset_mode)

    def info(self, action: Any) -> dict[str, Any]:
        """The info after `action`, or after a reset if that is None. It must not change the env."""
        return {}

    def text(self) -> str:
        return "".join(f"{name} = {getattr(self.dynamics, name)}\n" for name in self.dynamics.fields)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._begin_episode(seed, options)
        self.__dict__["_was_reset"] = True
        self.dynamics.reset(self._np_random or self.np_random)  # the property is slower
        return self._observe(), self.info(None)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not (type(action) is int and 0 <= action < self.n_actions and self._was_reset):
            action = self.checked(action) if self.n_actions else self._clipped(action)
        result = self.dynamics.step(action, self._np_random or self.np_random)
        try:
            reward, terminated = result
            is_valid = math.isfinite(reward) and terminated in (True, False) and type(terminated) is not float
        except (TypeError, ValueError):
            is_valid = False
        if not is_valid:
            name = type(self.dynamics).__name__
            raise ValueError(f"{name}.step must return a finite reward and then True or False, not {result!r}")
        return self._observe(), float(reward), bool(terminated), False, self.info(action)

    def _clipped(self, action: Any) -> Array:
        """The action as float64, since Python and compiled code round float32 arithmetic differently."""
        space: Any = self.action_space
        if not self.episodes:
            raise gym.error.ResetNeeded("call reset() before step()")
        if (given := np.asarray(action)).shape != space.shape or given.dtype.kind not in "iuf" or np.isnan(given).any():
            raise ValueError(f"action {action!r} is outside {space}")
        return np.minimum(np.maximum(given, space.low), space.high, dtype=np.float64)

    def _observe(self) -> Any:
        if self.render_mode == "human":
            self.render()
        seen, space = self.dynamics.observe(), self.observation_space
        if isinstance(space, spaces.Discrete):
            if isinstance(seen, int | np.integer) and 0 <= seen < space.n:
                return int(seen)
        elif (observation := _as_observation(seen, space)) is not None:
            return observation
        raise ValueError(f"{type(self.dynamics).__name__}.observe returned {seen!r}, which is outside {space}")


def _as_observation(seen: Any, space: Any) -> Array | None:
    """A new array for the space, or None if `seen` does not fit. A Box's bounds are not enforced."""
    try:
        numbers = np.array(seen, space.dtype if isinstance(space, spaces.Box) else np.float64).reshape(space.shape)
    except (TypeError, ValueError):
        return None
    if isinstance(space, spaces.Box):
        return numbers if np.isfinite(numbers).all() else None
    return numbers.astype(space.dtype) if ((numbers >= 0) & (numbers < space.nvec) & (numbers % 1 == 0)).all() else None


def check_spaces(observations: Any, actions: Any) -> None:
    """Raise ValueError unless a `DynamicsEnv` can have these spaces."""
    if type(observations) not in (spaces.Discrete, spaces.MultiDiscrete, spaces.Box):
        raise ValueError(f"observation_space must be Discrete, MultiDiscrete or Box, not {observations!r}")
    is_flat_box = type(actions) is spaces.Box and len(actions.shape) == 1 and actions.dtype in (np.float32, np.float64)
    if not (is_flat_box or type(actions) is spaces.Discrete):
        raise ValueError(f"action_space must be Discrete, or a Box of floats with one axis, not {actions!r}")
    for space in observations, actions:
        if np.any(getattr(space, "start", 0)):
            raise ValueError(f"the spaces of a DynamicsEnv count from 0, which {space} does not")
