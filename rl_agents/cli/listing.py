"""The command `list`."""

import inspect
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import gymnasium as gym
import typer
from gymnasium.envs.registration import load_env_creator

from rl_agents.agents.registry import AGENTS
from rl_agents.cli import options
from rl_agents.cli.lookup import agent_factory, full_env_id
from rl_agents.cli.printing import json_text
from rl_agents.experiments.reports.tables import Summary, TextTable

NARROWEST_PROSE = 30
What = Annotated[str | None, typer.Argument(help="'envs', 'agents', or one env or agent to see its settings.")]


def list_(what: What = None, json: options.Json = False) -> None:
    """Show the envs and agents, or the settings of one."""
    groups = {"envs": _envs, "agents": _agents}
    if what is not None and what.lower() not in groups:
        found = _settings(what)
        rows = [(name, repr(row["default"]) if "default" in row else "", row["about"]) for name, row in found.items()]
        print(json_text(found) if json else _table(what, ("setting", "default", "meaning"), rows).text())
        return
    lists = {name: read() for name, read in groups.items() if what is None or what.lower() == name}
    tables = [_table(name.title(), ("name", "about"), list(found.items())) for name, found in lists.items()]
    print(json_text(lists) if json else Summary.of(tables))


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> TextTable:
    """A table whose last column is prose, wrapped to fit the terminal."""
    *columns, _ = zip(header, *rows, strict=True)
    room = shutil.get_terminal_size().columns - sum(max(map(len, column)) + 2 for column in columns)
    lines = []
    for *names, prose in rows:
        first, *rest = textwrap.wrap(prose, max(room, NARROWEST_PROSE), break_on_hyphens=False) or [""]
        lines += [[*names, first], *([""] * len(names) + [line] for line in rest)]
    return TextTable(title, header, lines, n_names=len(header))


def _about(thing: Any) -> str:
    return " ".join(inspect.cleandoc(thing.__doc__ or "").split("\n\n")[0].split())


def _creator(env_id: str) -> Any:
    entry_point = gym.spec(env_id).entry_point
    return load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point


def _envs() -> dict[str, str]:
    return {name: _about(_creator(name)) for name in gym.registry if name.startswith("rl_envs/")}


def _agents() -> dict[str, str]:
    return {name: _about(agent) for name, agent in AGENTS.items()}


def _settings(name: str) -> dict[str, dict[str, Any]]:
    try:
        env_id = full_env_id(name)
        thing, registered = _creator(env_id), gym.spec(env_id).kwargs
    except (ValueError, gym.error.Error) as no_env:
        try:
            thing, registered = agent_factory(name).agent, {}
        except ValueError as no_agent:
            raise (no_env if "did you mean" in str(no_env) else no_agent) from None
    family = getattr(thing, "__mro__", [thing])
    meanings = dict(pair for cls in reversed(family) for pair in _documented(cls))
    settings: dict[str, dict[str, Any]] = {}
    for cls in family:  # a preset passes `**settings` on to its base, with defaults of its own
        parameters = inspect.signature(cls).parameters.values()
        if cls is not thing and all(p.default is p.empty and p.kind is not p.VAR_KEYWORD for p in parameters):
            continue  # what this base takes is for its subclasses to give
        for p in parameters:
            if p.name not in ("env", "policy") and p.name[0] != "_" and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL):
                default = registered.get(p.name, p.default if cls is thing else p.empty)
                known = {} if default is p.empty else {"default": default}
                settings.setdefault(p.name, {"about": meanings.get(p.name, "")} | known)
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            break
    return settings


def _documented(thing: Any) -> Iterator[tuple[str, str]]:
    for entry in (thing.__doc__ or "").split(":param ")[1:]:
        name, _, text = entry.partition(":")
        yield name, " ".join(text.split("\n\n")[0].split())
