"""Settings: annotated class attributes that become a constructor's keywords, each with its check beside it.

class Example(Configurable):
    gamma: Fraction = 0.99
    bins: Annotated[int, whole(2, 100), FIXED] = 10
"""

import difflib
import functools
import inspect
import os
import re
import types
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple, Union, dataclass_transform, get_args, get_origin

import numpy as np

from rl_agents import checks

Check = Callable[[str, Any], Any]
"""Takes a setting's name and value, and returns the value in plain form or raises."""

FIXED = "it cannot be assigned to, since it shapes what is learned"
OUTSIDE_THE_RULE = "no compiled part depends on it"


def between(low: float, high: float = np.inf) -> Check:
    return functools.partial(checks.number, low=low, high=high)


def whole(low: int = 0, high: int = 10**18) -> Check:
    return functools.partial(checks.whole, low=low, high=high)


def among(*choices: Any) -> Check:
    return functools.partial(checks.one_of, options=choices)


def cpu(name: str, value: Any) -> str:
    if str(value) not in ("auto", "cpu"):
        raise ValueError(
            f'{name}={str(value)!r} is not supported: these agents run on the CPU, so pass "auto" or "cpu"'
        )
    return "cpu"


def folder(name: str, value: Any) -> Any:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be a path, not {value!r}")
    return value


def unsupported(name: str, value: Any) -> Any:
    if value:
        raise ValueError(f"{name} is not supported: use Stable-Baselines3 itself for that")
    return value


Fraction = Annotated[float, between(0, 1)]
NotNegative = Annotated[float, between(0)]
Positive = Annotated[float, between(1e-12)]
Count = Annotated[int, whole(1, 10**8)]
Unsupported = Annotated[Any, unsupported]
BY_TYPE = {"bool": checks.flag, "int": whole(-(10**18)), "float": checks.number}


class Setting(NamedTuple):
    check: Check | None
    takes_none: bool
    marks: tuple[Any, ...]

    @classmethod
    def of(cls, annotation: Any) -> "Setting":
        options = get_args(annotation) if get_origin(annotation) in (Union, types.UnionType) else (annotation,)
        kinds = [option for option in options if option is not type(None)]
        kind, *extras = get_args(kinds[0]) if get_origin(kinds[0]) is Annotated else kinds[:1]
        check = next(filter(callable, extras), None)
        if check is None and len(kinds) == 1:
            check = BY_TYPE.get(kind if isinstance(kind, str) else getattr(kind, "__name__", ""))
        return cls(check, len(kinds) < len(options), tuple(extras))

    def checked(self, name: str, value: Any) -> Any:
        return value if self.check is None or (value is None and self.takes_none) else self.check(name, value)


@functools.cache
def _declared_in(cls: type) -> dict[str, Setting]:
    """The settings that are annotated in the body of `cls` itself."""
    plain = {name for name, value in vars(cls).items() if name[0] != "_" and not isinstance(value, property)}
    annotations = inspect.get_annotations(cls).items()
    return {name: Setting.of(kind) for name, kind in annotations if name in plain and "ClassVar" not in str(kind)}


def argument(getter: Callable[[Any], Any], *, kw_only: bool) -> Any:
    """Declare to editors a positional argument of the constructor, which is read back through `getter`."""
    return property(getter)


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(argument,))
class Configurable:
    """Each annotated class attribute with a default is a keyword of the constructor, an attribute, and is saved.

    A subclass's docstring gains the `:param` entries of its bases, so that `help` explains every setting.
    """

    declared: ClassVar[dict[str, Setting]] = {}
    defaults: ClassVar[dict[str, Any]] = {}
    explanations: ClassVar[dict[str, str]] = {}

    def __init_subclass__(cls) -> None:
        cls.declared = {}
        for base in reversed(cls.__mro__):
            for name, setting in _declared_in(base).items():
                if name not in cls.declared or any(map(callable, setting.marks)):  # else it keeps the check that it has
                    cls.declared[name] = setting
        cls.defaults = {name: getattr(cls, name) for name in cls.declared}
        kind = inspect.Parameter
        parameters = [kind(name, kind.POSITIONAL_OR_KEYWORD) for name in ("policy", "env")]
        parameters += [kind(name, kind.KEYWORD_ONLY, default=value) for name, value in cls.defaults.items()]
        if not any("__init__" in vars(base) for base in cls.__mro__[:-1] if "policy" not in vars(base)):
            cls.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        else:  # a user's class has a constructor of its own
            cls.__signature__ = None  # type: ignore[attr-defined]
        summary, *entries = re.split(r"\n(?=:param )", inspect.cleandoc(cls.__doc__ or ""))
        inherited = {
            name: text for base in cls.__bases__[::-1] for name, text in getattr(base, "explanations", {}).items()
        }
        cls.explanations = inherited | {entry.split(":")[1].split()[1]: entry.rstrip() for entry in entries}
        explained = (cls.explanations[each.name] for each in parameters if each.name in cls.explanations)
        cls.__doc__ = "\n".join([summary.rstrip(), "", *explained]).lstrip()

    @classmethod
    def check_settings(cls, given: dict[str, Any]) -> dict[str, Any]:
        """`given` in plain form, if this class has all those settings and their values are valid."""
        for name in given.keys() - cls.declared.keys():
            close = difflib.get_close_matches(name, cls.declared, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"it takes {', '.join(cls.declared)}"
            raise TypeError(f"{cls.__name__} has no setting {name!r}; {hint}")
        return {name: cls.declared[name].checked(name, value) for name, value in given.items()}

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting in force, with the defaults filled in."""
        return {name: getattr(self, name) for name in self.declared}
