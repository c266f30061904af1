"""Finds the env or the agent that a name on the command line stands for."""

import ast
import difflib
import re
import sys
from importlib import import_module, util
from pathlib import Path
from typing import Any

import gymnasium as gym

from rl_agents.cli.settings import keywords_of
from rl_agents.experiments.agent_factories import AgentFactory, merged
from rl_agents.experiments.fingerprint import is_library

SB3_AGENTS = ("a2c", "ddpg", "dqn", "ppo", "sac", "td3")
AGENT = re.compile(r"(?:(?P<label>.+?)=)??(?P<name>[^=()]+)(?P<settings>\(.*\))?", re.DOTALL)


def _simplified(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.lower())


def _unknown(kind: str, name: str, known: dict[str, str]) -> ValueError:
    """`known` maps each spelling to the name to suggest for it."""
    close = difflib.get_close_matches(name.lower(), list(known), 1)
    hint = f"did you mean {known[close[0]]}?" if close else "see `rl-classics list`"
    return ValueError(f"there is no {kind} {name!r}; {hint}")


def full_env_id(name: str) -> str:
    """The id that `name` stands for. Case, the version and `rl_envs/` may be left out; our own envs come first."""
    name = name.strip()
    if name in gym.registry or ":" in name:
        return name
    specs = sorted(
        gym.registry.values(), key=lambda s: (s.namespace != "rl_envs", bool(s.namespace), -(s.version or 0))
    )
    for spec in specs:
        forms = spec.id, spec.name, f"{spec.namespace}/{spec.name}", f"{spec.name}-v{spec.version}"
        if _simplified(name) in map(_simplified, forms):
            return spec.id
    raise _unknown("env", name, {form.lower(): spec.id for spec in reversed(specs) for form in (spec.id, spec.name)})


def label_of(text: str) -> str:
    """What to call the agent in tables and plots: the LABEL of `LABEL=AGENT`, or else the text itself."""
    return (_parts(text)["label"] or text).strip()


def agent_factory(text: str, settings: dict[str, Any] | None = None, policy: str | None = None) -> AgentFactory:
    """The agent written `[LABEL=]NAME[(SETTING=VALUE, ...)]`. Its own settings override `settings` and `policy`."""
    parts = _parts(text)
    source = f"agent{parts['settings'] or '()'}"
    try:
        call = ast.parse(source, mode="eval").body
    except SyntaxError:
        call = None
    if not isinstance(call, ast.Call) or call.args:
        raise ValueError(f'cannot read the settings in {text!r}; write them like "sarsa(epsilon=0.2, n_steps=4)"')
    chosen = merged({"policy": policy}, settings or {}, keywords_of(call, source))
    return AgentFactory(_class_of(parts["name"].strip()), **chosen)


def _parts(text: str) -> re.Match[str]:
    if (parts := AGENT.fullmatch(text.strip())) is None:
        raise ValueError(f'cannot read the agent {text!r}; write it like q-learning or "sarsa(epsilon=0.2)"')
    return parts


def _class_of(name: str) -> Any:
    where, _, attribute = name.rpartition(":")
    if not where:
        from rl_agents.agents.registry import AGENTS

        for known, cls in AGENTS.items():
            if _simplified(known) == _simplified(name):
                return cls
        if "," in name:
            raise ValueError(f"there is no agent {name!r}; put spaces between agents, not commas")
        raise _unknown("agent", name, {known: known for known in AGENTS})
    if where.lower() == "sb3":
        if attribute.lower() not in SB3_AGENTS:
            raise ValueError(f"there is no agent {name!r}; Stable-Baselines3 has {', '.join(SB3_AGENTS)}")
        if util.find_spec("stable_baselines3") is None:
            raise ValueError(f"{name} needs Stable-Baselines3: pip install stable-baselines3")
        return getattr(import_module("stable_baselines3"), attribute.upper())
    module = _module_in(Path(where).expanduser().resolve()) if where.endswith(".py") else _module_named(where)
    if not callable(found := getattr(module, attribute, None)):
        raise ValueError(f"{where} has no class or function {attribute!r}")
    return found


def _module_named(name: str, folder: Path | None = None) -> Any:
    """Import as a script in `folder` would. A user's own module is sent to workers whole: they may lack the file."""
    if str(folder := folder or Path.cwd()) not in sys.path:
        sys.path.append(str(folder))
    module = import_module(name)
    if not is_library(name):
        import cloudpickle

        cloudpickle.register_pickle_by_value(module)
    return module


def _module_in(path: Path) -> Any:
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    if not path.stem.isidentifier() or Path((module := _module_named(path.stem, path.parent)).__file__ or "") != path:
        raise ValueError(f"{path.name} cannot be imported as {path.stem!r}, or another module has that name: rename it")
    return module
