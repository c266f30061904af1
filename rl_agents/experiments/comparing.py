"""`compare`: several agents, on one env or several, over many seeds."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym

from rl_agents import checks
from rl_agents.experiments import workers
from rl_agents.experiments.env_factories import EnvFactory, env_factories_of
from rl_agents.experiments.evaluation import Evaluator
from rl_agents.experiments.fingerprint import fingerprint
from rl_agents.experiments.outcomes import Outcome, Setting
from rl_agents.experiments.preparation import enter, env_settings_of, makers_of
from rl_agents.experiments.results import Results
from rl_agents.experiments.runs import Course, Run
from rl_agents.experiments.store import Store
from rl_agents.planning.model import model_of
from rl_envs.wrappers import time_limit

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
    :param threshold: the return that counts as success, or a dict of them by env. By default, the env's registered
        one if it can be reached, or else 95% of the way from the random policy's return to the optimal one.
    :param n_evals: how many times each run is scored, most densely early on. By default 10 to 40, by the budget.
    :param n_eval_episodes: for an env with no model, the episodes behind a final score. Earlier ones use a quarter.
        By default 20, or 500 if episodes last only a few steps.
    :param horizon: the most steps in a scored episode. By default the env's time limit, or 1,000 if it has none.
    :param store: a folder that keeps each run as it ends. Runs already there are reused if they still repeat.
    :param scheduler: the address of a Dask scheduler, or a `distributed.Client`, to use instead of local processes.
    :param progress_bar: whether to show one.
    """
    makers, tasks = makers_of(agents), env_factories_of(env)
    n_seeds = checks.whole("n_seeds", n_seeds, 1, MAX_RUNS // (len(makers) * len(tasks)))
    seed = checks.whole("seed", seed, 0, MAX_SEED - n_seeds + 1)
    if (n_jobs := checks.whole("n_jobs", n_jobs, -1024, 1024)) == 0:
        raise ValueError("n_jobs must be a number of processes, or -1 for one on each core, not 0")
    n_evals = None if n_evals is None else checks.whole("n_evals", n_evals, 1, MAX_EVALS)
    checks.size("the learning curves", (n_evals or 1) * n_seeds * len(makers) * len(tasks), MAX_SCORES)
    n_eval_episodes = None if n_eval_episodes is None else checks.whole("n_eval_episodes", n_eval_episodes, 1, 10**6)
    horizon = None if horizon is None else checks.whole("horizon", horizon, 1, 10**9)
    budgets, thresholds = _by_env("total_timesteps", total_timesteps, tasks), _by_env("threshold", threshold, tasks)

    seeds, outcomes = range(seed, seed + n_seeds), list[Outcome]()
    for name, task in tasks.items():
        points = evaluation_points(checks.whole("total_timesteps", budgets[name], 1), n_evals)
        setting = _setting(name, task, seed, points, horizon, n_eval_episodes, thresholds[name])
        outcomes += [
            Outcome(setting, agent, *enter(agent, make, setting.course, seeds)) for agent, make in makers.items()
        ]

    done: list[dict[int, Run]] = [{} for _ in outcomes]
    stores = [] if store is None else [Store(Path(store).expanduser(), o.job, o.settings) for o in outcomes]

    def run(seeds_of_each: list[list[int]]) -> Iterator[tuple[int, list[Run]]]:
        work = [(outcome.job, own) for outcome, own in zip(outcomes, seeds_of_each, strict=False)]
        with _progress(sum(map(len, seeds_of_each)) * bool(progress_bar)) as advance:
            for number, runs in workers.run_all(work, n_jobs, scheduler):
                done[number].update((run.seed, run) for run in runs)
                advance(len(runs))
                yield number, runs

    list(run([each.seeds_to_repeat() for each in stores]))
    for number, each in enumerate(stores):
        done[number], outcomes[number].key = each.reusable(done[number]), each.path.stem
    missing = [[seed for seed in seeds if seed not in runs] for runs in done]
    for number, runs in run(missing):
        if stores:
            stores[number].add(runs)
    for outcome, by_seed in zip(outcomes, done, strict=True):
        outcome.runs = [by_seed[seed] for seed in seeds]
    return Results(outcomes, n_reused=len(outcomes) * n_seeds - sum(map(len, missing)))


def evaluation_points(total: int, n_evals: int | None) -> tuple[int, ...]:
    """The steps after which a run is scored. They grow as squares, since most change comes early."""
    n = n_evals or min(max(math.isqrt(total // FIRST_EVAL), FEWEST_EVALS), MOST_EVALS)
    return tuple(sorted({max(1, total * k * k // (n * n)) for k in range(1, n + 1)}))


def _by_env(name: str, value: Any, tasks: dict[str, EnvFactory]) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        return dict.fromkeys(tasks, value)
    if unknown := value.keys() - tasks.keys():
        raise ValueError(f"{name} names {min(map(str, unknown))!r}, but the envs are {', '.join(map(repr, tasks))}")
    return {env: value.get(env) for env in tasks}


def _setting(
    name: str,
    task: EnvFactory,
    seed: int,
    points: tuple[int, ...],
    horizon: int | None,
    episodes: int | None,
    threshold: Any,
) -> Setting:
    seed = seed if task.varies else 0
    env = task.make(seed)
    evaluator = Evaluator(env, horizon, lambda: task.make(seed))
    if evaluator.exact and not _same_table(env, task.make(seed if task.varies else 1)):
        raise ValueError(
            f"{name} is a different problem each time that it is made. Pass one env, or a function that makes it from "
            "a `seed` argument"
        )
    episodes = episodes or evaluator.usual_episodes(env)
    course = Course(task, points, evaluator.horizon, episodes, evaluator.baselines(env, points[-1]))
    registered = _registered_threshold(env, evaluator.horizon)
    registered = math.nan if registered > course.baselines.optimal else registered
    chosen = registered if threshold is None else checks.number("threshold", threshold)
    return Setting(name, course, env_settings_of(env) | {"time_limit": time_limit(env)}, chosen)


def _same_table(*envs: gym.Env[Any, Any]) -> bool:
    first, second = (model_of(env).mdp for env in envs)
    return first is second or fingerprint(first) == fingerprint(second)


def _registered_threshold(env: gym.Env[Any, Any], horizon: int) -> float:
    """The threshold in Gymnasium's registry, if the env has the settings and time limit that it was meant for."""
    made = env.unwrapped.spec
    if made is None or (spec := gym.registry.get(made.id)) is None or spec.reward_threshold is None:
        return math.nan
    settings = {name: value for name, value in made.kwargs.items() if name != "render_mode"}
    same = repr(settings) == repr(spec.kwargs) and spec.max_episode_steps in (None, horizon)
    return spec.reward_threshold if same else math.nan


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    if not total:
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        bar = progress.add_task("Runs", total=total)
        yield lambda runs: progress.advance(bar, runs)
