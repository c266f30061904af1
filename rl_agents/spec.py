"""Settings that are objects, such as schedules and features."""

from typing import Any, ClassVar

import numpy as np

from rl_envs.compiled import Part


class Spec(Part, trusted=True):
    """An object that is fully described by its constructor's arguments, which it keeps under their own names.

    Each agent works on a copy, so a later change to an argument would have no effect, and is refused.
    """

    classes: ClassVar[dict[str, type]] = {}
    """The trusted subclasses, by name. A saved file can name no others."""
    argument_names: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, trusted: bool = False) -> None:
        super().__init_subclass__(trusted=trusted)
        code = cls.__init__.__code__
        cls.argument_names = code.co_varnames[1 : code.co_argcount]
        if trusted:
            Spec.classes[cls.__name__] = cls

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.argument_names and self.trusted:
            assigned = vars(self).setdefault("_assigned", set())
            if name in assigned:
                raise AttributeError(f"a {type(self).__name__} cannot be changed: give the agent a new one")
            assigned.add(name)
        super().__setattr__(name, value)

    def arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.argument_names}

    def fresh(self) -> Any:
        """A copy that belongs to no agent yet."""
        return type(self)(**self.arguments())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.arguments().values())

    def __eq__(self, other: Any) -> bool:
        same = type(other) is type(self)
        return same and all(np.array_equal(getattr(self, name), getattr(other, name)) for name in self.argument_names)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.arguments().items())})"
