"""`compare`: several agents, on one env or several, over many seeds."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from rl_agents import checks
from rl_agents.experiments import workers
from rl_agents.experiments.agent_factories import makers_of
from rl_agents.experiments.env_factories import EnvFactory, env_factories_of
from rl_agents.experiments.jobs import make_job
from rl_agents.experiments.outcomes import Outcome
from rl_agents.experiments.results import Results
from rl_agents.experiments.runs import Run
from rl_agents.experiments.store import Store
from rl_agents.experiments.tasks import make_task
from rl_agents.loops.progress import bar_of

MAX_RUNS = 1_000_000
MAX_EVALS = 10_000
MAX_SCORES = 50_000_000
MAX_SEED = 2**32 - 1
FEWEST_EVALS, MOST_EVALS, FIRST_EVAL = 10, 40, 1000


def compare(
    agents: Any,
    env: Any,
    total_timesteps: int | Mapping[str, int],
    n_seeds: int = 30,
    seed: int = 0,
    n_jobs: int = -1,
    *,
    threshold: float | Mapping[str, float] | None = None,
    n_evals: int | None = None,
    n_eval_episodes: int | None = None,
    horizon: int | None = None,
    average_reward: bool | None = None,
    regret: bool = False,
    store: str | os.PathLike[str] | None = None,
    scheduler: Any = None,
    progress_bar: bool = False,
) -> Results:
    """Train each agent on each env from the same seeds, and score it as it learns.

    :param agents: a dict from a name to a callable that takes `env=` and `seed=`, such as
        `functools.partial(PPO, "MlpPolicy")`, or to an agent's class. A list of classes works too.
    :param env: an id, an env, or a function that makes one; or a list of them, or a dict by name. A function with a
        required `seed` parameter makes a different problem for each run.
    :param total_timesteps: each run's budget in env steps, or a dict of them by env.
    :param n_seeds: how many runs each agent gets on each env.
    :param seed: the first seed. The others follow it: `seed + 1`, `seed + 2` and so on.
    :param n_jobs: how many processes to use. -1 is one for each core, unless the work is too short to gain by it.
    :param threshold: the return that counts as solved, or a dict of them by env. By default, the env's registered
        one if it can be reached, or else one within 5% of the optimum.
    :param n_evals: how many times each run is scored, most densely early on. By default 10 to 40, by the budget.
    :param n_eval_episodes: for an env with no model, the episodes behind a final score. Earlier ones use a quarter.
        By default 20, or 500 if episodes last only a few steps.
    :param horizon: the most steps in a scored episode. By default the env's time limit, or 1,000 if it has none.
    :param average_reward: whether scores are gains, the long-run reward for each step, in place of returns. By default
        they are if an agent has `average_reward=True`, or the env's table never ends and it has no limit or `horizon`.
    :param regret: whether to measure each run's exact cumulative regret, on a bandit or an env with a table.
    :param store: a folder that keeps each run as it ends. Runs already there are reused if they still repeat.
    :param scheduler: the address of a Dask scheduler, or a `distributed.Client`, to use instead of local processes.
    :param progress_bar: whether to show one.
    """
    makers, envs = makers_of(agents), env_factories_of(env)
    n_seeds = checks.whole("n_seeds", n_seeds, 1, MAX_RUNS // (len(makers) * len(envs)))
    seed = checks.whole("seed", seed, 0, MAX_SEED - n_seeds + 1)
    if (n_jobs := checks.whole("n_jobs", n_jobs, -1024, 1024)) == 0:
        raise ValueError("n_jobs must be a number of processes, or -1 for one on each core, not 0")
    n_evals = None if n_evals is None else checks.whole("n_evals", n_evals, 1, MAX_EVALS)
    checks.size("the learning curves", (n_evals or 1) * n_seeds * len(makers) * len(envs), MAX_SCORES)
    n_eval_episodes = None if n_eval_episodes is None else checks.whole("n_eval_episodes", n_eval_episodes, 1, 10**6)
    horizon = None if horizon is None else checks.whole("horizon", horizon, 1, 10**9)
    average_reward = None if average_reward is None else checks.flag("average_reward", average_reward)
    budgets, thresholds = _by_env("total_timesteps", total_timesteps, envs), _by_env("threshold", threshold, envs)

    seeds, outcomes = range(seed, seed + n_seeds), list[Outcome]()
    for name, factory in envs.items():
        points = evaluation_points(checks.whole("total_timesteps", budgets[name], 1), n_evals)
        scoring = name, factory, seed, points, horizon, n_eval_episodes, thresholds[name]
        task = make_task(*scoring, average_reward, checks.flag("regret", regret))
        jobs = {agent: make_job(agent, make, task, seeds) for agent, make in makers.items()}
        if average_reward is None and any(job.settings.get("average_reward") for job in jobs.values()):
            task = make_task(*scoring, True, task.regret)
        outcomes += [Outcome(agent, replace(job, task=task)) for agent, job in jobs.items()]

    options = n_jobs, scheduler, progress_bar
    stores = [] if store is None else [Store(Path(store).expanduser(), outcome.job) for outcome in outcomes]
    done: list[dict[int, Run]] = [{} for _ in outcomes]
    for number, run in _run_all([(each.job, each.seeds_to_repeat()) for each in stores], *options):
        done[number][run.seed] = run
    for number, each in enumerate(stores):
        done[number], outcomes[number].key = each.reusable(done[number]), each.path.stem
    work = [(o.job, [seed for seed in seeds if seed not in runs]) for o, runs in zip(outcomes, done, strict=True)]
    for number, run in _run_all(work, *options):
        done[number][run.seed] = run
        if stores:
            stores[number].add([run])
    for outcome, by_seed in zip(outcomes, done, strict=True):
        outcome.runs = [by_seed[seed] for seed in seeds]
    return Results(outcomes, n_reused=sum(n_seeds - len(missing) for _, missing in work))


def evaluation_points(total: int, n_evals: int | None) -> tuple[int, ...]:
    """The steps after which a run is scored. They grow as squares, since most change comes early."""
    n = n_evals or min(max(math.isqrt(total // FIRST_EVAL), FEWEST_EVALS), MOST_EVALS)
    return tuple(sorted({max(1, total * k * k // (n * n)) for k in range(1, n + 1)}))


def _by_env(name: str, value: Any, envs: dict[str, EnvFactory]) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        return dict.fromkeys(envs, value)
    if unknown := value.keys() - envs.keys():
        raise ValueError(f"{name} names {min(map(str, unknown))!r}, but the envs are {', '.join(map(repr, envs))}")
    return {env: value.get(env) for env in envs}


def _run_all(work: workers.Work, n_jobs: int, scheduler: Any, progress_bar: bool) -> Iterator[tuple[int, Run]]:
    runs, total = workers.run_all(work, n_jobs, scheduler), sum(len(seeds) for _, seeds in work)
    if not (progress_bar and total):
        yield from runs
        return
    done = 0
    with bar_of("Runs", lambda: (done / total, f"{done:,}/{total:,}"), transient=True) as refresh:
        for run in runs:
            done += 1
            refresh()
            yield run
