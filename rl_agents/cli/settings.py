"""Settings as they are typed: `NAME=VALUE`. Nothing here runs the text as code."""

import ast
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

from rl_agents.cli.array_files import SUFFIXES, ArrayFile

WORDS = {"true": True, "false": False, "none": None, "null": None, "inf": float("inf")}
MAKERS = (
    *("LinearSchedule", "EpisodeSchedule", "StepSchedule", "VisitSchedule"),
    *("TileCoding", "FourierBasis", "PolynomialBasis", "RadialBasis", "StateAggregation"),
)


def parse_settings(pairs: Iterable[str] | None) -> dict[str, Any]:
    """`["gamma=0.9", "policy_kwargs.bins=8"]` as `{"gamma": 0.9, "policy_kwargs": {"bins": 8}}`."""
    from rl_agents.experiments.agent_factories import merged

    settings: dict[str, Any] = {}
    for pair in pairs or ():
        name, text = split_pair(pair)
        value = parse_value(text)
        if isinstance(value, Path) and value.suffix.lower() in SUFFIXES:
            value = ArrayFile(value).array(name)
        settings = merged(settings, {name: value})
    return settings


def parse_grid(pairs: Iterable[str]) -> dict[str, list[Any]]:
    """`["epsilon=0.1,0.2"]` as `{"epsilon": [0.1, 0.2]}`."""
    grid: dict[str, list[Any]] = {}
    for name, text in map(split_pair, pairs):
        values = parse_value(f"[{text}]")
        is_bracketed = len(values) == 1 and isinstance(values[0], list) and not text.endswith(",")
        grid.setdefault(name, []).extend(values[0] if is_bracketed else values)
    return grid


def split_pair(pair: str) -> tuple[str, str]:
    """The name and the text of the value."""
    name, equals, text = pair.partition("=")
    name = name.strip().lower().replace("-", "_")
    name = name.upper() if name in ("t", "r", "p") else name
    if not (equals and text.strip() and all(part.isidentifier() for part in name.split("."))):
        raise ValueError(f"a setting is written NAME=VALUE, such as gamma=0.9, not {pair!r}")
    return name, text.strip()


def parse_value(text: str) -> Any:
    """A Python literal, a schedule or features such as `LinearSchedule(1, 0.1)`, `@FILE` for a path, or else text."""
    if text.startswith("@"):
        return Path(text[1:]).expanduser()
    try:
        node = ast.parse(text, mode="eval").body
    except SyntaxError:
        if text[0] in "[({":
            raise ValueError(f"cannot read {text!r}: check its brackets, commas and quotes") from None
        return text
    return text if "#" in text and text[0] not in "[({'\"" else value_of(node, text)


def value_of(node: ast.expr, source: str) -> Any:
    """The value of one node of the parsed `source`."""
    match node:
        case ast.List(items) | ast.Tuple(items):
            return (list if isinstance(node, ast.List) else tuple)(value_of(item, source) for item in items)
        case ast.Dict(keys, values) if all(keys):
            return {value_of(k, source): value_of(v, source) for k, v in zip(keys, values, strict=True) if k}
        case ast.Name(word):
            return WORDS.get(word.lower(), word)
        case ast.Call(ast.Name(name), arguments, _):
            if name not in (*MAKERS, "dict"):
                raise ValueError(f"a setting cannot call {name}; it can call {', '.join(MAKERS)}")
            make = dict if name == "dict" else getattr(import_module("rl_agents"), name)
            return make(*(value_of(argument, source) for argument in arguments), **keywords_of(node, source))
    try:
        return ast.literal_eval(node)
    except ValueError:
        return ast.get_source_segment(source, node)


def keywords_of(call: ast.Call, source: str) -> dict[str, Any]:
    """The `name=value` arguments of a call."""
    return {str(keyword.arg): value_of(keyword.value, source) for keyword in call.keywords}
