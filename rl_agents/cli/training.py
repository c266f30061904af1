"""The commands `train` and `eval`."""

import contextlib
import math
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from rl_agents.cli import options
from rl_agents.cli.defaults import default_agent, default_steps
from rl_agents.cli.lookup import agent_factory, full_env_id, label_of
from rl_agents.cli.printing import json_text, remark, wants_progress
from rl_agents.cli.saving import save, save_path, saved_if_interrupted
from rl_agents.cli.settings import parse_settings
from rl_agents.experiments import statistics
from rl_agents.experiments.agent_factories import AgentFactory, is_ours
from rl_agents.experiments.evaluation import Evaluator
from rl_agents.experiments.reports.tables import TextTable, figure, percent, span
from rl_agents.experiments.settings import settings_of
from rl_agents.wording import counted

Out = Annotated[
    Path | None, typer.Option("--out", "-o", help="The file to save. By default, a new one in this folder.")
]
Resume = Annotated[Path | None, typer.Option(metavar="FILE", help="Go on from this saved agent.")]
Episodes = Annotated[
    int | None,
    typer.Option(parser=options.count, metavar="N", help="Score over this many episodes, even if the env has a model."),
]
SavedAgent = Annotated[
    str | None, typer.Option("--agent", metavar="AGENT", help="The saved agent's class, if it is not built in.")
]


def train(
    env_id: options.EnvId,
    agent: options.SomeAgent = None,
    steps: options.Steps = None,
    out: Out = None,
    resume: Resume = None,
    env_set: options.EnvSettings = None,
    tabulate: options.Tabulate = False,
    set_: options.AgentSettings = None,
    policy: options.Policy = None,
    seed: Annotated[int | None, typer.Option(min=0, help="The seed: 0, or the saved streams with --resume.")] = None,
    episodes: Episodes = None,
    json: options.Json = False,
) -> None:
    """Train one agent, save it and score it. Ctrl-C saves what it has learned so far."""
    env = options.make_env(env_id, env_set, resume and options.load_agent(resume, None, agent), tabulate)
    if resume is None:
        factory = agent_factory(agent := agent or default_agent(env), parse_settings(set_), policy)
        model = factory(env=env, seed=seed or 0)
    else:
        if set_ or policy:
            raise ValueError("--resume goes on with the saved settings, so it takes neither --set nor --policy")
        model = options.load_agent(resume, env, agent)
        if seed is not None:
            model.set_random_seed(seed)
        factory = AgentFactory(type(model), str(model.policy))
    if not hasattr(model, "save"):
        raise TypeError(f"a {type(model).__name__} has no `save`; `rl-classics compare` can train it")
    steps = steps or default_steps(env, [factory])
    name = label_of(agent) if agent else type(model).__name__
    path = save_path(model, out, f"{name}-{full_env_id(env_id).split('/')[-1]}")
    learning = {"progress_bar": wants_progress()} if is_ours(model) else {}
    started = time.perf_counter()
    with saved_if_interrupted(model, path), contextlib.redirect_stdout(sys.stderr):
        model.learn(steps, **learning, **({} if resume is None else {"reset_num_timesteps": False}))
    seconds, path = time.perf_counter() - started, save(model, path)
    taken = getattr(model, "num_timesteps", steps)
    facts = {"path": str(path), "steps": taken, "seconds": seconds, "settings": settings_of(model)}
    _print(facts | _score(model, env, taken, seed or 0, episodes, None, True), env_id, json)
    remark(f"Learned for {seconds:.2g} s, to step {taken:,}. Saved {path}")


def evaluate(
    saved: Annotated[Path, typer.Argument(metavar="FILE", help="A saved agent.", show_default=False)],
    env_id: options.EnvId,
    agent: SavedAgent = None,
    env_set: options.EnvSettings = None,
    tabulate: options.Tabulate = False,
    stochastic: Annotated[bool, typer.Option("--stochastic", help="Score the policy with its exploration.")] = False,
    episodes: Episodes = None,
    horizon: options.Horizon = None,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Score a saved agent: exactly if the env has a model, and otherwise over episodes."""
    model = options.load_agent(saved, None, agent)
    env = options.make_env(env_id, env_set, model, tabulate)
    if is_ours(model):
        model.set_env(env)
    if hasattr(model, "set_random_seed"):
        model.set_random_seed(seed)
    steps = getattr(model, "num_timesteps", 0)
    _print(_score(model, env, steps, seed, episodes, horizon, not stochastic), env_id, json)


def _score(
    model: Any, env: Any, steps: int, seed: int, episodes: int | None, horizon: int | None, deterministic: bool
) -> dict[str, Any]:
    evaluator = Evaluator(env, horizon)
    if horizon is not None and horizon > evaluator.horizon:
        raise ValueError(
            f"the env stops at {counted(evaluator.horizon, 'step')}: add --env-set max_episode_steps={horizon}"
        )
    exact = evaluator.exact and episodes is None
    episodes = episodes or evaluator.usual_episodes(env)
    if exact:
        value, capped = evaluator.score(model, env, steps, seed, episodes, deterministic)
        estimate, exact = statistics.Estimate(value, math.nan, math.nan), not evaluator.sampled
    if not exact:
        returns, cut = evaluator.play(model, env, episodes, (seed,), deterministic)
        estimate, capped = statistics.mean(returns), float(cut.mean())
    figures = {"return": estimate.value, "low": estimate.low, "high": estimate.high, "cap_rate": capped}
    how = {"exact": exact, "episodes": None if exact else episodes, "horizon": evaluator.horizon}
    return figures | evaluator.baselines(env, steps)._asdict() | how | {"deterministic": deterministic}


def _print(facts: dict[str, Any], env_id: str, json: bool) -> None:
    if json:
        print(json_text({"env": full_env_id(env_id)} | facts))
        return
    kind = "deterministic" if facts["deterministic"] else "stochastic"
    interval = "exact" if facts["exact"] else span(facts["low"], facts["high"])
    rows = [[f"the agent's, {kind}", figure(facts["return"]), interval, percent(facts["cap_rate"])]]
    rows += [[name, figure(facts[name]), "", ""] for name in ("optimal", "random") if not math.isnan(facts[name])]
    title = f"{full_env_id(env_id)}, within {counted(facts['horizon'], 'step')}"
    title += "" if facts["exact"] else f", over {counted(facts['episodes'], 'episode')}"
    print(TextTable(title, ("policy", "return", "95% interval", "capped"), rows).text())
