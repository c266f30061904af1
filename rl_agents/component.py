"""Compiled parts that have something to save."""

from typing import Any, ClassVar

import numpy as np

from rl_envs.compiled import Array, Part


class Component(Part, trusted=True):
    """A part of an agent. `saved` names the fields that learning changes; the rest follow from the settings."""

    saved: ClassVar[tuple[str, ...]] = ()
    derived: ClassVar[tuple[str, ...]] = ()
    """Parts inside this one that are not saved either."""

    def rows_in_use(self) -> int | None:
        """If not None, the arrays in and under this part hold nothing worth saving past this many rows."""
        return None

    def restored(self) -> None:
        """Called once `saved` is filled from a file. Raise ValueError unless compiled code can trust the values."""


def require_below(values: Array | int, limit: int, name: str) -> None:
    """Refuse indices outside 0 to `limit` - 1."""
    if np.size(values) and not 0 <= np.min(values) <= np.max(values) < limit:
        raise ValueError(f"{name} must lie between 0 and {limit - 1}")


class Spec:
    """A setting that is an object, such as a schedule. It is its constructor's arguments, which it keeps by name."""

    classes: ClassVar[dict[str, type]] = {}

    def __init_subclass__(cls, trusted: bool = False) -> None:
        super().__init_subclass__(trusted=trusted)  # type: ignore[call-arg]
        if trusted:
            Spec.classes[cls.__name__] = cls

    def arguments(self) -> dict[str, Any]:
        code = type(self).__init__.__code__
        return {name: getattr(self, name) for name in code.co_varnames[1 : code.co_argcount]}

    def fresh(self) -> Any:
        """A copy that belongs to no agent yet."""
        return type(self)(**self.arguments())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.arguments().values())

    def __eq__(self, other: Any) -> bool:
        same = type(other) is type(self)
        return same and all(np.array_equal(value, getattr(other, name)) for name, value in self.arguments().items())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.arguments().items())})"
