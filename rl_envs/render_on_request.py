"""Making an env from an id so that it can be rendered, without its steps paying for that."""

import contextlib
from typing import Any

import gymnasium as gym

MODE = "rgb_array"
STEP_ALIKE_IN_ANY_MODE = ("rl_envs.", "gymnasium.envs.toy_text.", "gymnasium.envs.classic_control.")


def make_renderable(env_id: str) -> gym.Env[Any, Any]:
    """An env that steps as `gym.make(env_id)` does, and whose `render` gives frames if the env has any."""
    if str(getattr(gym.registry.get(env_id), "entry_point", "")).startswith(STEP_ALIKE_IN_ANY_MODE):
        with contextlib.suppress(TypeError, ValueError):  # it has no such mode
            return gym.make(env_id, render_mode=MODE)
    env = gym.make(env_id)
    return RenderOnRequest(env) if env.render_mode is None and MODE in env.metadata.get("render_modes", ()) else env


class RenderOnRequest(gym.Wrapper[Any, Any, Any, Any]):
    """Gives an env a render mode only while it renders. With one, LunarLander simulates its exhaust at every step.

    At the first `render`, a second env is made with the mode. The env borrows the attributes that only that one has.
    """

    render_mode = MODE

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self._own = {name for name, value in vars(env.unwrapped).items() if value is not None}
        self._borrowed: dict[str, Any] = {}

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec

    def render(self) -> Any:
        attributes = vars(self.unwrapped)
        if not self._borrowed:
            try:
                other = vars(gym.make(attributes["spec"], render_mode=MODE).unwrapped)
            except TypeError:  # the function that makes it takes no mode
                other = {"render_mode": MODE}
            self._borrowed = {name: other[name] for name in other.keys() - self._own if other[name] is not None}
        before = {name: attributes[name] for name in self._borrowed.keys() & attributes.keys()}
        attributes.update(self._borrowed)
        try:
            return self.env.render()
        finally:
            self._borrowed = {name: attributes.pop(name) for name in self._borrowed}
            attributes.update(before)
