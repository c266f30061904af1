"""The commands `watch`, `play` and `record`."""

from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import typer

import rl_agents
from rl_agents.cli import options
from rl_agents.cli.defaults import BANDIT_STEPS, default_agent
from rl_agents.cli.lookup import label_of
from rl_agents.cli.options import AgentSettings, EnvId, EnvSettings, Policy, Seed, Steps
from rl_agents.cli.printing import remark
from rl_agents.cli.saving import save, save_path, saved_if_interrupted
from rl_agents.cli.settings import parse_settings, parse_value
from rl_envs.bandits import BanditEnv

STEPS = 100_000
PLANNERS = ("policy-evaluation", "policy-iteration", "value-iteration", "optimal")

Subject = Annotated[
    str, typer.Argument(metavar="ENV|FILE", help=f"{options.ENV_HELP} Or a saved agent's .zip.", show_default=False)
]
Agents = Annotated[
    list[str] | None,
    typer.Option(
        "--agents",
        "--agent",
        "-a",
        metavar="AGENT...",
        help=f"Up to four agents side by side, or {', '.join(PLANNERS)}. With files: their class, as sb3:ppo.",
    ),
]
Files = Annotated[
    list[Path] | None, typer.Option("--model", "-m", metavar="FILE", help="A saved agent to show in ENV.")
]
Overlays = Annotated[
    str | None,
    typer.Option("--overlays", help="policy and one of values, q, visits, traces, error, with a comma; or none."),
]
Dims = Annotated[
    str | None, typer.Option(help="One or two dimensions of the observation for the overlays, with a comma.")
]
At = Annotated[
    list[str] | None, typer.Option(metavar="DIM=VALUE", help="Where to hold another dimension. It may be repeated.")
]
Shape = Annotated[str | None, typer.Option(help="The sizes that a Discrete observation counts through, as 4,6.")]
Stochastic = Annotated[bool, typer.Option("--stochastic", help="Sample the policy instead of taking its best action.")]


def watch(
    subject: Subject,
    agents: Agents = None,
    files: Files = None,
    steps: Steps = None,
    overlays: Overlays = None,
    dims: Dims = None,
    at: At = None,
    shape: Shape = None,
    speed: Annotated[float | None, typer.Option(help="Steps a second at first; inf is as fast as possible.")] = None,
    paused: Annotated[bool, typer.Option("--paused", help="Begin paused.")] = False,
    stochastic: Stochastic = False,
    env_set: EnvSettings = None,
    tabulate: options.Tabulate = False,
    set_: AgentSettings = None,
    policy: Policy = None,
    seed: Seed = 0,
) -> None:
    """Watch agents learn, a saved agent act or a planner sweep, in a window."""
    shown = _shown(subject, agents or [], files or [], steps, env_set, tabulate, set_, policy, seed)
    shown |= _view(dims, at, shape)
    rl_agents.watch(**shown, overlays=_names(overlays), speed=speed, paused=paused, deterministic=not stochastic)


def record(
    subject: Subject,
    out: Annotated[Path, typer.Option("--out", "-o", help="The .gif or .mp4 to write.", show_default=False)],
    agents: Agents = None,
    files: Files = None,
    steps: Steps = None,
    overlays: Overlays = None,
    dims: Dims = None,
    at: At = None,
    shape: Shape = None,
    episodes: Annotated[int | None, typer.Option(help="How many episodes: one, or 50 pulls of a bandit.")] = None,
    max_steps: Annotated[int, typer.Option(help="Stop after this many steps or sweeps, up to 1,000.")] = 200,
    frames: Annotated[int | None, typer.Option(help="How many frames the time-lapse has: 40 by default.")] = None,
    fps: Annotated[float | None, typer.Option(help="Steps shown a second.")] = None,
    width: Annotated[int | None, typer.Option(help="The width in pixels.")] = None,
    stochastic: Stochastic = False,
    env_set: EnvSettings = None,
    tabulate: options.Tabulate = False,
    set_: AgentSettings = None,
    policy: Policy = None,
    seed: Seed = 0,
) -> None:
    """Record a time-lapse of learning, a saved agent's episode or a planner's sweeps. It needs no display."""
    recording = rl_agents.record(
        **_shown(subject, agents or [], files or [], steps, env_set, tabulate, set_, policy, seed),
        **_view(dims, at, shape),
        path=out,
        overlays=_names(overlays),
        episodes=episodes,
        max_steps=max_steps,
        deterministic=not stochastic,
        fps=fps,
        width=width,
        time_lapse_frames=frames,
    )
    print(f"wrote {recording.path}")


def play(
    env_id: EnvId,
    agent: Annotated[str | None, typer.Option("--agent", help="A value agent that learns from your moves.")] = None,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Where to save that agent afterwards.")] = None,
    overlays: Overlays = None,
    env_set: EnvSettings = None,
    tabulate: options.Tabulate = False,
    set_: AgentSettings = None,
    policy: Policy = None,
    seed: Annotated[int | None, typer.Option(min=0, help="The seed. By default, a new one each time.")] = None,
) -> None:
    """Drive an env from the keyboard."""
    if agent is None and (out or set_ or policy):
        raise ValueError("--out, --set and --policy need an --agent")
    env = options.make_env(env_id, env_set, tabulate=tabulate)
    model = None if agent is None else options.make_agent(agent, env, set_, policy, seed)
    path = out and save_path(model, out, "taught")
    with saved_if_interrupted(model, path):
        returns = rl_agents.play(env, model, overlays=_names(overlays), seed=seed)
    if path is not None:
        remark(f"Saved {save(model, path)}")
    print(f"episodes finished: {len(returns)}" + (f", best return: {max(returns):g}" if returns else ""))


def _names(overlays: str | None) -> list[str] | None:
    return None if overlays is None else [name for name in overlays.lower().replace(",", " ").split() if name != "none"]


def _view(dims: str | None, at: list[str] | None, shape: str | None) -> dict[str, Any]:
    """The options that choose a slice of the observations, as arguments."""

    def parts(text: str) -> list[Any]:
        return [parse_value(part) if part.strip()[-1:].isdigit() else part.strip() for part in text.split(",")]

    held = {parts(name)[0]: parts(value) for name, _, value in (pair.partition("=") for pair in at or ())}
    return {"dims": dims and parts(dims), "at": held or None, "shape": shape and parts(shape)}


def _shown(
    subject: str,
    agents: list[str],
    files: list[Path],
    steps: int | None,
    env_set: list[str] | None,
    tabulate: bool,
    settings: list[str] | None,
    policy: str | None,
    seed: int,
) -> dict[str, Any]:
    """The arguments that `rl_agents.watch` and `rl_agents.record` share."""
    suffix = Path(subject).suffix.lower()
    is_file = suffix == ".zip" or (suffix not in (".py", ".npz") and Path(subject).expanduser().is_file())
    files = [Path(subject)] * is_file + files
    if files:
        if len(agents) > 1 or settings or policy:
            raise ValueError("a saved agent takes no settings, and at most one --agent: the class that opens it")
        models = [(file.stem, options.load_agent(file, None, agents[0] if agents else None)) for file in files]
        env_id = str(getattr(models[0][1], "env_id", None)) if is_file else subject
        if is_file and env_id not in gym.registry:  # an id of the form "module:name" would import that module
            raise ValueError(f"{subject} names no env that is registered: name the env, and add --model {subject}")
        env = options.make_env(env_id, env_set, models[0][1], tabulate)
    else:
        env = options.make_env(subject, env_set, tabulate=tabulate)
        agents = agents or ["td-prediction" if env.action_space == gym.spaces.Discrete(1) else default_agent(env)]
        models = [(label_of(name), _new(name, env, settings, policy, seed)) for name in agents]
        if any(_planner(name) is None for name in agents):
            steps = steps or (BANDIT_STEPS if isinstance(env.unwrapped, BanditEnv) else STEPS)
        elif policy:
            raise ValueError("--policy needs an agent that learns, not a planner")
    labels = [label for label, _ in models]
    named = {label if labels.count(label) == 1 else f"{label} {i}": model for i, (label, model) in enumerate(models, 1)}
    return {"model": named, "env": env, "total_timesteps": steps, "seed": seed}


def _planner(name: str) -> str | None:
    plain = name.strip().lower().replace("_", "-")
    return plain if plain in PLANNERS else None


def _new(name: str, env: gym.Env[Any, Any], settings: list[str] | None, policy: str | None, seed: int) -> Any:
    """A new agent, a solution, or a planner's successive estimates."""
    if (planner := _planner(name)) is None:
        return options.make_agent(name, env, settings, policy, seed)
    from rl_agents import planning

    planning.model_of(env)  # only --tabulate tabulates an env that is shown
    plan = planning.solve if planner == "optimal" else getattr(planning, f"{planner.replace('-', '_')}_steps")
    return plan(env, **parse_settings(settings))
