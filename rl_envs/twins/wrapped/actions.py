"""Twins of `ClipAction` and `RescaleAction`."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rl_envs.compiled import Array
from rl_envs.twins.twin import Twin
from rl_envs.twins.wrapped.base import Wrapped, WrapperTwin


class ClippedActions(Wrapped, trusted=True):
    action: Array
    low: Array
    high: Array

    def step(self, action: Array, random: Any) -> tuple[float, bool]:
        for j in range(len(self.action)):
            self.action[j] = min(max(action[j], self.low[j]), self.high[j])
        return self.inner.step(self.action, random)


class RescaledActions(Wrapped, trusted=True):
    action: Array
    gradient: Array
    intercept: Array

    def step(self, action: Array, random: Any) -> tuple[float, bool]:
        for j in range(len(self.action)):
            self.action[j] = (action[j] - self.intercept[j]) / self.gradient[j]
        return self.inner.step(self.action, random)


class ActionTwin(WrapperTwin):
    changes = "action_space"

    def __init__(self, inner: Twin, wrapper: Any) -> None:
        super().__init__(inner, wrapper)
        own, bare = wrapper.action_space, self.env.action_space
        is_alike = type(own) is type(bare) is spaces.Box and (own.shape, own.dtype) == (bare.shape, bare.dtype)
        self.require(is_alike, "takes actions of another shape or type than its env")
        self.form = bare.low.size, bare.dtype

    def state_fields(self) -> dict[str, Any]:
        return {"action": np.zeros(*self.form)}


class ClipActionTwin(ActionTwin):
    kind = ClippedActions

    def __init__(self, inner: Twin, wrapper: Any) -> None:
        super().__init__(inner, wrapper)
        space = self.closure("func")["env"].action_space
        self.fields = {name: self.vector(getattr(space, name), *self.form) for name in ("low", "high")}


class RescaleActionTwin(ActionTwin):
    kind = RescaledActions

    def __init__(self, inner: Twin, wrapper: Any) -> None:
        super().__init__(inner, wrapper)
        line = self.closure("func", "rescale_box.<locals>.backward")
        self.fields = {name: self.vector(line[name], *self.form) for name in ("gradient", "intercept")}
        self.require(self.fields["gradient"].all(), "divides by zero")
