"""Settings and spaces as JSON. Arrays go beside it, and functions are left out to be asked for again."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_agents.spaces.observations import AnyText
from rl_agents.spec import Spec

SPACE_ARGUMENTS = {
    "Discrete": ("n", "start"),
    "MultiDiscrete": ("nvec", "start"),
    "MultiBinary": ("n",),
    "Box": ("low", "high"),
    "Tuple": ("spaces",),
    "Dict": ("spaces",),
}
CODE = ("features", "bins")
"""The `policy_kwargs` that may be a user's own code."""


class Missing:
    """Stands for a function or a model that a file cannot hold."""


def encode_all(entries: Mapping[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    """`entries` for a manifest. Their arrays are added to `arrays`."""
    own: dict[str, Any] = {}
    encoded = {key: encode(value, own) for key, value in entries.items()}
    arrays.update(own)
    return encoded


def decode_all(manifest: Mapping[str, Any], keys: Iterable[str], arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `encode_all` for `keys`. Each array serves once, so a small file cannot describe something huge."""
    unused = dict(arrays)
    return {key: decode(manifest[key], unused) for key in keys}


def completed(settings: dict[str, Any], code: dict[str, Any]) -> dict[str, Any]:
    """Decoded settings with `code` among their `policy_kwargs`. Whatever is still missing is asked for."""
    kwargs = dict(settings["policy_kwargs"] or {}) | code
    for name, value in (settings | kwargs).items():
        if isinstance(value, Missing):
            raise ValueError(f"files hold no code, so pass {name} again: load(path, {name}=...)")
    return settings | {"policy_kwargs": kwargs}


def require_savable(name: str, value: Any) -> None:
    """Refuse a user's attribute that would not come back as it is."""
    arrays: dict[str, Any] = {}
    if '{"type": "missing"}' in json.dumps(encode(value, arrays)) or any(
        a.dtype.kind not in "biuf" for a in arrays.values()
    ):
        raise ValueError(
            f"{name} cannot be saved: a file holds only numbers, text, arrays, and lists and dicts of them"
        )


def encode(value: Any, arrays: dict[str, Any]) -> Any:
    """`value` as JSON. Every JSON object in it has a "type"."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple | range):
        items = [encode(item, arrays) for item in value]
        return items if isinstance(value, list) else {"type": "tuple", "items": items}
    if isinstance(value, dict):
        return {"type": "dict", "items": [[encode(key, arrays), encode(item, arrays)] for key, item in value.items()]}
    if isinstance(value, np.ndarray):
        arrays[name := f"settings/{len(arrays)}"] = value
        return {"type": "array", "name": name}
    if isinstance(value, Spec) and Spec.classes.get(type(value).__name__) is type(value):
        return {"type": type(value).__name__, "arguments": encode(value.arguments(), arrays)}
    for name, names in SPACE_ARGUMENTS.items():
        if isinstance(value, getattr(spaces, name)):
            arguments = {key: getattr(value, key) for key in names}
            if name in ("Box", "Discrete", "MultiDiscrete"):
                arguments["dtype"] = value.dtype.name
            return {"type": f"spaces.{name}", "arguments": encode(arguments, arrays)}
    return {"type": "text" if AnyText() == value else "missing"}


def decode(value: Any, arrays: dict[str, Any]) -> Any:
    """Undo `encode`. Only the classes that it knows are ever constructed."""
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    kind = value["type"]
    if kind in ("tuple", "dict"):
        items = decode(value["items"], arrays)
        return tuple(items) if kind == "tuple" else dict(items)
    if kind == "array":
        return np.array(arrays.pop(value["name"]))
    if kind in ("missing", "text"):
        return Missing() if kind == "missing" else AnyText()
    arguments = decode(value["arguments"], arrays)
    if kind == "spaces.Dict":
        return spaces.Dict(list(arguments["spaces"].items()))  # a list keeps the order of the keys
    if (name := kind.removeprefix("spaces.")) in SPACE_ARGUMENTS:
        return getattr(spaces, name)(
            **{key: arguments[key] for key in (*SPACE_ARGUMENTS[name], "dtype") if key in arguments}
        )
    if kind not in Spec.classes:
        raise ValueError(f"it names {kind!r}, which is not a kind of setting")
    return Spec.classes[kind](**arguments)
