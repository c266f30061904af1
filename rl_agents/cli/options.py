"""The options that commands share, and turning their text into envs and agents."""

import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import typer

import rl_envs
from rl_agents.cli.lookup import agent_factory, full_env_id
from rl_agents.cli.printing import remark
from rl_agents.cli.settings import parse_settings
from rl_envs.wrappers import only_watches, wrappers_of


def count(text: str | int) -> int:
    """A whole number, written like 2000000, 2_000_000, 2,000,000, 2e6, 2000k or 2M."""
    plain = str(text).strip().lower().replace(",", "")
    try:
        value = float(plain[:-1] + {"k": "e3", "m": "e6", "b": "e9"}[plain[-1]] if plain[-1:] in "kmb" else plain)
    except (ValueError, IndexError):
        value = math.nan
    if not (value.is_integer() and value >= 1):
        raise typer.BadParameter(f"{text!r} is not a positive whole number, such as 50000, 50k or 2M")
    return int(value)


ENV_HELP = "A Gymnasium id, such as rl_envs/Cliff-v0 or FrozenLake-v1. Also cliff, my_env.py:MyEnv or arrays.npz."
AGENT_HELP = 'q-learning, "sarsa(epsilon=0.2)", sb3:ppo, file.py:Class or module:Class. See `rl-classics list`.'
PAIR = "NAME=VALUE"

EnvId = Annotated[str, typer.Argument(metavar="ENV", help=ENV_HELP, show_default=False)]
EnvSettings = Annotated[
    list[str] | None,
    typer.Option("--env-set", "-e", metavar=PAIR, help="An env setting, such as slip=0.1 or layout=@maze.txt."),
]
SomeAgent = Annotated[str | None, typer.Option("--agent", metavar="AGENT", help=AGENT_HELP)]
AgentNames = Annotated[list[str] | None, typer.Option("--agents", "--agent", "-a", metavar="AGENT...", help=AGENT_HELP)]
AgentSettings = Annotated[
    list[str] | None, typer.Option("--set", "-s", metavar=PAIR, help="An agent setting, such as learning_rate=0.5.")
]
Policy = Annotated[
    str | None, typer.Option("--policy", help="TabularPolicy, LinearPolicy or MlpPolicy. By default, what suits.")
]
Steps = Annotated[
    int | None, typer.Option("--steps", parser=count, metavar="N", help="The budget in env steps, such as 50k or 2M.")
]
Episodes = Annotated[
    int | None,
    typer.Option(parser=count, metavar="N", help="For an env with no model, how many episodes a score takes."),
]
Horizon = Annotated[
    int | None,
    typer.Option(
        parser=count, metavar="N", help="The most steps in a scored episode. By default the time limit, or 1,000."
    ),
]
Seed = Annotated[int, typer.Option("--seed", min=0, help="The seed.")]
Tabulate = Annotated[
    bool, typer.Option("--tabulate", help="Turn the env into a table first, for exact scores and full speed.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def make_env(
    name: str, settings: Iterable[str] | None = None, saved: Any = None, tabulate: bool = False
) -> gym.Env[Any, Any]:
    """The env of that name, with `--env-set` settings over any that a `saved` agent learned with on the same env."""
    env_id, chosen = full_env_id(name), parse_settings(settings)
    if getattr(saved, "env_id", None) == env_id.rpartition(":")[2]:
        if saved.env_settings is None:
            remark(f"The file does not hold all the settings of {env_id}: give any that it had with --env-set.")
        elif kept := [setting for setting in saved.env_settings if setting not in chosen]:
            remark(f"Using the saved {', '.join(kept)} for {env_id}.")
        chosen = (saved.env_settings or {}) | chosen
    for setting in "layout", "T", "R":
        if isinstance(file := chosen.get(setting), str) and os.path.isfile(file):
            raise ValueError(f"to read the {setting} from that file, write {setting}=@{file}")
        if setting != "layout" and isinstance(file, Path):
            raise ValueError(f"{setting} is read from a .npy or .npz file, not from {file.name}")
    try:
        env = gym.make(env_id, **chosen)
    except TypeError as error:
        for setting in chosen:
            if f"unexpected keyword argument {setting!r}" in str(error):
                raise ValueError(f"{env_id} has no setting {setting!r}; see `rl-classics list {name}`") from error
        raise
    return tabulated(env) if tabulate else env


def tabulated(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """`env` as a table, unless it is one. It keeps the id and the settings, which a saved agent records."""
    if isinstance(env.unwrapped, rl_envs.FiniteEnv) and all(map(only_watches, wrappers_of(env))):
        return env
    table = rl_envs.tabulate(env)
    table.unwrapped.spec = env.unwrapped.spec
    remark_on_hidden(table.get_wrapper_attr("hidden"))
    return table


def remark_on_hidden(hidden: Sequence[str]) -> None:
    """Say what the optimum means, if a tabulated env's observations hide these attributes."""
    if hidden:
        remark(f"The observations hide {', '.join(hidden)}, so the optimum is that of a player who sees everything.")


def make_agent(
    name: str, env: Any, settings: Iterable[str] | None = None, policy: str | None = None, seed: int | None = None
) -> Any:
    """A new agent from an `--agent` name and `--set` settings."""
    return agent_factory(name, parse_settings(settings), policy)(env=env, seed=seed)


def load_agent(path: Path, env: Any = None, name: str | None = None) -> Any:
    """A saved agent. One that is not built in, such as SB3's, is opened only by the class that `name` gives."""
    path = path.expanduser()
    if name is not None:
        return agent_factory(name).agent.load(path, env=env)
    from rl_agents.agents.registry import load

    return load(path, env)
