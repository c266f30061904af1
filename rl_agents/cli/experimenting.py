"""The commands `compare` and `sweep`."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import typer

from rl_agents import experiments
from rl_agents.cli import options
from rl_agents.cli.defaults import default_agent, default_agents, default_steps
from rl_agents.cli.folder import Folder, identity
from rl_agents.cli.lookup import agent_factory, full_env_id, label_of
from rl_agents.cli.printing import json_text, remark, wants_progress
from rl_agents.cli.settings import parse_grid, parse_settings
from rl_agents.experiments.agent_factories import AgentFactory
from rl_agents.experiments.outcomes import Outcome
from rl_agents.experiments.reports.tables import printable, write_csv
from rl_envs.files import write_file

MAX_AGENTS_FILMED = 24

Out = Annotated[Path | None, typer.Option("--out", "-o", metavar="DIR", help="Keep runs, plots and a report here.")]
Seeds = Annotated[int, typer.Option("--seeds", parser=options.count, metavar="N", help="How many runs each gets.")]
FirstSeed = Annotated[int, typer.Option("--seed", min=0, help="The first seed.")]
Jobs = Annotated[int, typer.Option("--jobs", "-j", help="How many processes. -1 is one for each core.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")]
Threshold = Annotated[float | None, typer.Option(help="The return that counts as solved.")]
Evals = Annotated[int | None, typer.Option(min=1, help="How many times each run is scored.")]
NewTasks = Annotated[bool, typer.Option("--new-tasks", help="Give each run's env its own task_seed, as in a testbed.")]


def compare(
    envs: Annotated[list[str], typer.Argument(metavar="ENV...", help=options.ENV_HELP, show_default=False)],
    agents: options.AgentNames = None,
    steps: options.Steps = None,
    seeds: Seeds = 30,
    out: Out = None,
    env_set: options.EnvSettings = None,
    tabulate: options.Tabulate = False,
    set_: options.AgentSettings = None,
    policy: options.Policy = None,
    seed: FirstSeed = 0,
    threshold: Threshold = None,
    evals: Evals = None,
    episodes: options.Episodes = None,
    horizon: options.Horizon = None,
    new_tasks: NewTasks = False,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
    json: options.Json = False,
) -> None:
    """Train agents over many seeds, and compare them with each other and with the optimum."""
    samples = {full_env_id(name): options.make_env(name, env_set, tabulate=tabulate) for name in envs}
    tasks = {name: _env_maker(name, env, new_tasks, tabulate) for name, env in samples.items()}
    factories = _agent_factories(agents or list(default_agents(list(samples.values()))), parse_settings(set_), policy)
    budgets = {name: steps or default_steps(env, factories.values()) for name, env in samples.items()}
    scoring: dict[str, Any] = dict(threshold=threshold, n_evals=evals, n_eval_episodes=episodes, horizon=horizon)
    with _experiment(out, scheduler) as (folder, running):
        results = experiments.compare(factories, tasks, budgets, seeds, seed, jobs, **scoring, **running)
    _finish(results, results.outcomes, results.n_reused, folder, json)


def sweep(
    env: options.EnvId,
    grid: Annotated[
        list[str], typer.Option("--grid", "-g", metavar="NAME=A,B,...", help="A setting and the values to try.")
    ],
    agent: options.SomeAgent = None,
    steps: options.Steps = None,
    seeds: Seeds = 30,
    out: Out = None,
    metric: Annotated[
        str, typer.Option(help="Choose by the final 'policy', or by the mean 'online' return.")
    ] = "policy",
    env_set: options.EnvSettings = None,
    tabulate: options.Tabulate = False,
    set_: options.AgentSettings = None,
    policy: options.Policy = None,
    seed: FirstSeed = 0,
    threshold: Threshold = None,
    evals: Evals = None,
    episodes: options.Episodes = None,
    horizon: options.Horizon = None,
    new_tasks: NewTasks = False,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
    json: options.Json = False,
) -> None:
    """Try one agent over a grid of settings, and score the best again on fresh seeds."""
    sample = options.make_env(env, env_set, tabulate=tabulate)
    task = {full_env_id(env): _env_maker(env, sample, new_tasks, tabulate)}
    factory = agent_factory(agent or default_agent(sample), parse_settings(set_), policy)
    steps = steps or default_steps(sample, [factory])
    scoring: dict[str, Any] = dict(threshold=threshold, n_evals=evals, n_eval_episodes=episodes, horizon=horizon)
    with _experiment(out, scheduler) as (folder, running):
        results = experiments.sweep(
            factory, parse_grid(grid), task, steps, seeds, seed, jobs, metric=metric.lower(), **scoring, **running
        )
    outcomes = results.search.outcomes + results.fresh.outcomes
    _finish(results, outcomes, results.search.n_reused + results.fresh.n_reused, folder, json)


def _env_maker(name: str, env: gym.Env[Any, Any], new_tasks: bool, tabulate: bool) -> Any:
    if not new_tasks:
        return env
    if tabulate:
        raise ValueError("--tabulate makes one table, so it cannot be combined with --new-tasks")
    if "task_seed" not in inspect.signature(type(env.unwrapped)).parameters:
        raise ValueError(f"--new-tasks needs an env with a task_seed, such as a bandit, and {name} has none")
    return functools.partial(_with_task_seed, env.spec)


def _with_task_seed(spec: Any, seed: int) -> Any:
    return gym.make(spec, task_seed=seed)


def _agent_factories(names: list[str], settings: dict[str, Any], policy: str | None) -> dict[str, AgentFactory]:
    """Each agent gets those of `settings` that it has. One that none has goes to all, for them to refuse."""
    bare = [agent_factory(name) for name in names]
    unknown = {setting for setting in settings if not any(factory.takes(setting) for factory in bare)}
    factories: dict[str, AgentFactory] = {}
    for name, factory in zip(names, bare, strict=True):
        own = {setting: value for setting, value in settings.items() if factory.takes(setting) or setting in unknown}
        if (label := label_of(name)) in factories:
            raise ValueError(f"two agents are called {label!r}; name each, as in fast=sarsa")
        if lacking := sorted(settings.keys() - own.keys()):
            remark(f"{label} has no {' or '.join(lacking)}, and runs without.")
        factories[label] = agent_factory(name, own, policy)
    return factories


@contextlib.contextmanager
def _experiment(out: Path | None, scheduler: str | None) -> Iterator[tuple[Folder | None, dict[str, Any]]]:
    """The folder, and the arguments for where runs are done and kept. What agents print goes to standard error."""
    folder = None if out is None else Folder(out)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield folder, dict(store=folder and folder.runs, scheduler=scheduler, progress_bar=wants_progress())
    except KeyboardInterrupt:
        remark("Interrupted. " + ("The same command goes on from here." if folder else "With --out, runs are kept."))
        raise


def _finish(results: Any, outcomes: list[Any], n_reused: int, folder: Folder | None, json: bool) -> None:
    with contextlib.suppress(BrokenPipeError):  # a reader such as `head` has gone, but the files are still wanted
        print(json_text(results.to_dict()) if json else f"{results.summary()}\n", flush=True)
        if n_reused:
            remark(f"Reused {n_reused:,} stored runs.")
    if folder is not None:
        with folder.writing(identity(outcomes, getattr(results, "metric", None))) as draft:
            _write(results, draft)
        if folder.moved_to is not None:
            remark(f"Moved the earlier files to {folder.moved_to}.")
        remark(f"Wrote {', '.join(folder.written)} in {folder.path}.")
    if not any(outcome.finished_runs for outcome in outcomes):
        raise RuntimeError(f"no run finished: {outcomes[0].runs[0].error}")


def _write(results: Any, folder: Path) -> None:
    rows = results.statistics()
    write_csv(folder / "summary.csv", rows[0], (row.values() for row in rows))
    results.to_csv(folder / "curves.csv")
    write_file(folder / "results.json", json_text(results.to_dict()).encode())
    is_sweep = isinstance(results, experiments.SweepResults)
    plot = folder / ("sensitivity.png" if is_sweep else "curves.png")
    results.plot(plot).savefig(plot.with_suffix(".svg"))
    results.report(folder / "report.html", *([] if is_sweep else [_episodes(results, folder)]))


def _episodes(results: experiments.Results, folder: Path) -> dict[str, bytes]:
    """For each env, a GIF of an episode from each agent's median run, by its caption."""
    episodes = {}
    for number, env in enumerate(results.envs, 1):
        finished = [outcome for outcome in results[env].ranking() if outcome.finished_runs]
        if not (shown := finished[:MAX_AGENTS_FILMED]):
            continue
        try:
            with contextlib.redirect_stdout(sys.stderr):
                film = _film(shown)
        except Exception as error:  # the results matter more than the picture
            remark(f"No episode of {env} was recorded: {error}")
        else:
            write_file(folder / ("episode.gif" if number == 1 else f"episode-{number}.gif"), film)
            whose = "each agent" if shown == finished else f"each of the best {len(shown)} agents"
            seeds = ", ".join(f"{outcome.agent} {outcome.median_seed}" for outcome in shown)
            values = "Any values drawn are the agent's own estimates, discounted by its γ."
            episodes[f"{env}: the final policy of the median run of {whose}. {values} Seeds: {seeds}."] = film
    return episodes


def _film(outcomes: list[Outcome]) -> bytes:
    """The median runs are trained again, since an experiment keeps no agents."""
    from rl_agents.viewer.arguments import runs_for
    from rl_agents.viewer.tiling import tiled_gif

    runs = []
    for outcome in outcomes:
        model, env = outcome.job.trained(outcome.median_seed)
        runs += runs_for({printable(outcome.agent): model}, env, contextlib.ExitStack(), None, 0, True)
    return tiled_gif(runs)
