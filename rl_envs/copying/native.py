"""Copying an `EzPickle` env that holds objects of a native library, such as a Box2D world.

Its constructor makes those objects anew. Everything that can be pickled is then set on the new env and on them.
"""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Native(NamedTuple):
    """Stands for an object that cannot be pickled: its class's name, and what can be read from it."""

    kind: str
    attributes: dict[Any, Any]
    properties: dict[str, Any]


def edits_of(attributes: dict[Any, Any], can_pickle: Callable[[Any], bool], seen: tuple[int, ...] = ()) -> Any:
    """`attributes`, with a `Native` in place of each value that cannot be pickled."""
    edits = {}
    for name, value in attributes.items():
        if can_pickle(value):
            edits[name] = value
        elif id(value) not in seen:
            inside = edits_of(_contents(value), can_pickle, (*seen, id(value)))
            edits[name] = Native(type(value).__name__, inside, _settable_numbers(value))
    return edits


def rebuild(env: Any, edits: dict[str, Any]) -> None:
    """Construct `env`, and give it `edits`. Refuses if that would leave out something that a reset does not make."""
    env.__init__(*edits["_ezpickle_args"], **edits["_ezpickle_kwargs"])
    if missing := _apply(env, edits):
        trial = type(env)(*edits["_ezpickle_args"], **edits["_ezpickle_kwargs"])
        trial.render_mode = None
        trial.reset(seed=0)
        for name in missing:
            if type(vars(trial).get(name)).__name__ != edits[name].kind:
                raise ValueError(f"its attribute {name!r} cannot be pickled, and is not one that the env makes itself")


def _apply(target: Any, edits: dict[Any, Any]) -> list[Any]:
    """Set `edits` on `target`. Returns the names under which it lacks a native object."""
    present, missing = _contents(target), []
    for name, edit in edits.items():
        if not isinstance(edit, Native):
            if name in present or not isinstance(target, list | tuple):
                present[name] = edit
        elif type(present.get(name)).__name__ != edit.kind:
            missing.append(name)
        else:
            if _apply(present[name], edit.attributes):
                missing.append(name)
            now = _settable_numbers(present[name])
            for setting, value in edit.properties.items():
                if now.get(setting) != value:
                    setattr(present[name], setting, value)
    if isinstance(target, list):
        target[:] = present.values()
    return missing


def _contents(item: Any) -> Any:
    if isinstance(item, list | tuple):
        return dict(enumerate(item))
    return item if isinstance(item, dict) else getattr(item, "__dict__", {})


def _settable_numbers(item: Any) -> dict[str, Any]:
    """The numbers and vectors that `item` lets one set through properties, such as a world's gravity."""
    found = {}
    for name in dir(type(item)):
        if not name.startswith(("_", "this")) and getattr(getattr(type(item), name, None), "fset", None):
            with contextlib.suppress(Exception):
                if (value := np.array(getattr(item, name))).dtype.kind in "biuf":
                    found[name] = value.tolist()
    return found
