"""Finds the env or the agent that a name on the command line stands for."""

import ast
import difflib
import functools
import re
import sys
from importlib import import_module, util
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rl_agents.cli.array_files import ArrayFile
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
    """The id that `name` stands for. Case, the version and `rl_envs/` may be left out; our own envs come first.

    A user's file is imported, and a class, a function or a file of arrays is registered under an id of its own.
    """
    name = name.strip()
    if name in gym.registry:
        return name
    if name.lower().endswith(".npz"):
        return _registered("arrays", name[:-4], functools.partial(_mdp_in, Path(name).expanduser().resolve()), 100)
    if name.endswith(".py"):
        return _only_env_in(name)
    if ":" in name:
        where, _, attribute = name.rpartition(":")
        return _env_in(_module(where), attribute)
    specs = sorted(
        gym.registry.values(), key=lambda s: (s.namespace != "rl_envs", bool(s.namespace), -(s.version or 0))
    )
    for spec in specs:
        forms = spec.id, spec.name, f"{spec.namespace}/{spec.name}", f"{spec.name}-v{spec.version}"
        if _simplified(name) in map(_simplified, forms):
            return spec.id
    raise _unknown("env", name, {form.lower(): spec.id for spec in reversed(specs) for form in (spec.id, spec.name)})


def _env_in(module: Any, name: str) -> str:
    """The id of a class or a function in `module`, or the id that it has registered."""
    if callable(maker := getattr(module, name, None)):
        return _registered(module.__name__, name, maker)
    if not any(name in (spec.id, spec.id.removesuffix(f"-v{spec.version}")) for spec in gym.registry.values()):
        found = ", ".join(_envs_in(module)) or "no env class"
        raise ValueError(f"{module.__name__} has no class, function or registered id {name!r}; it has {found}")
    return f"{module.__name__}:{name}"


def _envs_in(module: Any) -> list[str]:
    """The env classes that `module` defines. One that it registers goes by its ids, which may add a time limit."""
    names = []
    for name, cls in vars(module).items():
        if isinstance(cls, type) and issubclass(cls, gym.Env) and cls.__module__ == module.__name__:
            ids = [spec.id for spec in gym.registry.values() if spec.entry_point in (cls, f"{cls.__module__}:{name}")]
            names += (
                [] if issubclass(cls, gym.Wrapper) else [i for i in ids if i != f"{cls.__module__}/{name}"] or [name]
            )
    return names


def _only_env_in(file: str) -> str:
    if len(names := _envs_in(module := _module(file))) != 1:
        raise ValueError(f"{file} has {' and '.join(names) or 'no env class'}: say what to make, as in {file}:NAME")
    return _env_in(module, names[0])


def _registered(namespace: str, name: str, maker: Any, time_limit: int | None = None) -> str:
    env_id = "/".join(re.sub(r"[^\w-]+", "_", part) for part in (namespace, name))
    gym.registry[env_id] = EnvSpec(env_id, maker, max_episode_steps=time_limit)
    return env_id


def _mdp_in(path: Path, **settings: Any) -> gym.Env[Any, Any]:
    from rl_envs.problems import MDP

    return MDP(**ArrayFile(path).mdp_settings() | settings)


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
    if not callable(found := getattr(_module(where), attribute, None)):
        raise ValueError(f"{where} has no class or function {attribute!r}")
    return found


def _module(where: str) -> Any:
    return _module_in(Path(where).expanduser().resolve()) if where.endswith(".py") else _module_named(where)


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
