"""What the twins of all wrappers share."""

from collections.abc import Hashable
from functools import cached_property
from types import FunctionType
from typing import Any, ClassVar

import numpy as np

from rl_envs.compiled import Array
from rl_envs.dynamics import Dynamics
from rl_envs.twins.twin import NoStandIn, Twin


class Wrapped(Dynamics, trusted=True):
    """Dynamics around other dynamics. A subclass overrides what its wrapper changes."""

    inner: Dynamics

    def reset(self, random: Any) -> None:
        self.inner.reset(random)

    def step(self, action: Any, random: Any) -> tuple[float, bool]:
        return self.inner.step(action, random)

    def observe(self) -> Any:
        return self.inner.observe()


class WrapperTwin(Twin):
    """Stands in for `wrapper` around the env of `inner`. Making one reads the wrapper's settings into `fields`.

    One is made whenever the user's code has run, so its dynamics are made only on demand.
    """

    changes: ClassVar[str | None] = None
    """The space that the wrapper replaces, if any."""
    kind: type[Wrapped] = Wrapped
    """The class of its dynamics."""

    def __init__(self, inner: Twin, wrapper: Any) -> None:
        self.env, self.inner, self.wrapper = inner.env, inner, wrapper
        self.observation_space, self.leaves = inner.observation_space, inner.leaves
        self.mdp, self.observe, self.restored_by_a_seed = inner.mdp, inner.observe, inner.restored_by_a_seed
        self.fields: dict[str, Any] = {}
        """Those of the dynamics that follow from the wrapper's settings."""

    @cached_property
    def dynamics(self) -> Any:  # type: ignore[override]
        return self.kind(inner=self.inner.dynamics, **self.fields, **self.state_fields())

    def state_fields(self) -> dict[str, Any]:
        """The other arrays and parts that the dynamics need."""
        return {}

    @cached_property
    def source(self) -> object:  # type: ignore[override]
        settings = [value.tobytes() if isinstance(value, np.ndarray) else value for value in self.fields.values()]
        return self.inner.source, self.wrapper, self.kind, self.leaves, settings

    def signature(self) -> Hashable:
        options = tuple(value for value in self.fields.values() if isinstance(value, int))
        return type(self.inner).__name__, self.inner.signature(), self.kind.__name__, self.leaves, options

    def masks(self, source: str | bool) -> Array | None:
        return self.inner.masks(source)

    def steps_allowed(self) -> int:
        return self.inner.steps_allowed()

    def pull(self) -> None:
        self.inner.pull()
        self.read(self.dynamics, self.wrapper)

    def push(self, steps: int, episodes: int) -> None:
        self.inner.push(steps, episodes)
        if steps:
            self.write(self.dynamics, self.wrapper)

    def read(self, dynamics: Any, wrapper: Any) -> None:
        """Copy the wrapper's own state into its dynamics."""

    def write(self, dynamics: Any, wrapper: Any) -> None:
        """Copy it back."""

    def closure(self, name: str, written_in: str | None = None) -> dict[str, Any]:
        """The variables of the function in the wrapper's attribute `name`, if it is the one that Gymnasium put there.

        :param written_in: the start of that function's qualified name, by default the wrapper's class.
        """
        function, kind = getattr(self.wrapper, name), type(self.wrapper).__name__
        if not (
            type(function) is FunctionType
            and function.__globals__.get("__name__", "").startswith("gymnasium.wrappers.")
            and function.__code__.co_qualname.startswith(written_in or f"{kind}.__init__.")
        ):
            raise NoStandIn(f"the {name} of this {kind} has been replaced")
        cells = (cell.cell_contents for cell in function.__closure__ or ())
        return dict(zip(function.__code__.co_freevars, cells, strict=True))

    def require(self, condition: Any, otherwise: str) -> None:
        """Refuse the wrapper unless `condition` holds. `otherwise` follows its name in the message."""
        if not condition:
            raise NoStandIn(f"the wrapper {type(self.wrapper).__name__} {otherwise}")

    def number(self, value: Any) -> float:
        """A setting that must be one number."""
        is_number = isinstance(value, int | float | np.integer | np.floating) and value == value
        self.require(is_number, "has a setting that is not a plain number")
        return float(value)

    def vector(self, value: Any, size: int, dtype: Any) -> Array:
        """A setting that must be an array of `size` numbers, as a flat copy."""
        self.require(np.size(value) == size, "has a setting that does not fit its space")
        return np.array(value, dtype).ravel()
