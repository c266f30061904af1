"""Spreading runs over this machine's cores or a Dask cluster."""

import contextlib
import math
import os
import pickle
import time
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rl_agents.experiments.fingerprint import source_digest
from rl_agents.experiments.runs import Job, Run
from rl_agents.experiments.training import Trainer
from rl_envs.compiled.kernel import CompileError

BATCH_SECONDS = 0.25
WORTH_WORKERS_SECONDS = 0.6
TRIAL_SECONDS = 0.002
CONNECT_SECONDS = 10

Work = Sequence[tuple[Job, list[int]]]
Finished = Iterator[tuple[int, list[Run]]]


class Batch(NamedTuple):
    """Some seeds of job number `number`, which is pickled in `job`."""

    number: int
    job: bytes
    seeds: list[int]


def finish(work: Work, n_jobs: int, scheduler: Any) -> Finished:
    """Do each job for its seeds. Runs are yielded soon after they end, with the number of their job."""
    if not any(seeds for _, seeds in work):
        return
    one_core = hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) == 1
    if scheduler is None and (n_jobs == 1 or (n_jobs == -1 and one_core)):
        yield from _here(work)
        return
    costs = [_seconds_per_run(job, seeds[0]) if seeds else 0.0 for job, seeds in work]
    total = sum(cost * len(seeds) for cost, (_, seeds) in zip(costs, work, strict=True))
    if scheduler is not None:
        yield from _on_cluster(work, costs, scheduler)
        return
    if n_jobs == -1 and total < WORTH_WORKERS_SECONDS:
        yield from _here(work)
        return
    import joblib

    if (workers := min(joblib.effective_n_jobs(n_jobs), sum(len(seeds) for _, seeds in work))) == 1:
        yield from _here(work)
        return
    parallel = joblib.Parallel(joblib.effective_n_jobs(n_jobs), return_as="generator_unordered", batch_size=1)
    yield from parallel(map(joblib.delayed(_do), _batches(work, costs, workers)))


def _here(work: Work) -> Finished:
    for number, (job, seeds) in enumerate(work):
        for run in job.runs(seeds):
            yield number, [run]


def _on_cluster(work: Work, costs: list[float], scheduler: Any) -> Finished:
    """The scheduler gives the batches of a worker that dies to the others."""
    try:
        from distributed import Client, as_completed
        from distributed.comm import get_address_host_port
    except ImportError:
        raise ImportError("a scheduler needs Dask: pip install 'dask[distributed]'") from None
    with contextlib.ExitStack() as cleanup:
        client = scheduler
        if not isinstance(client, Client):
            try:
                get_address_host_port(scheduler)
            except (TypeError, ValueError):
                raise ValueError(f"scheduler must be an address like tcp://HOST:8786, not {scheduler!r}") from None
            client = cleanup.enter_context(Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False))
        batches = _batches(work, costs, max(1, sum(client.nthreads().values())))
        futures = [client.submit(_do, batch, source_digest(), pure=False) for batch in batches]
        cleanup.callback(client.cancel, futures)
        for future in as_completed(futures, loop=client.loop):
            yield future.result()
            future.release()  # or the scheduler would compute it again if its worker died


def _do(batch: Batch, source: str | None = None) -> tuple[int, list[Run]]:
    if source is not None and source != source_digest():
        raise RuntimeError("a worker has a different version of rl-classics; install the same one everywhere")
    return batch.number, list(pickle.loads(batch.job).runs(batch.seeds))


def _batches(work: Work, costs: list[float], workers: int) -> list[Batch]:
    """Slow jobs come first, and batches shrink toward the end, so that the workers finish together."""
    import cloudpickle

    batches, left = [], sum(len(seeds) for _, seeds in work)
    for number in sorted(range(len(work)), key=lambda number: -costs[number]):
        job, seeds = work[number]
        try:
            pickled = cloudpickle.dumps(job)
        except (TypeError, ValueError, pickle.PicklingError) as error:
            raise TypeError(f"an agent or env cannot be sent to workers ({error}); pass n_jobs=1") from error
        first = 0
        while first < len(seeds):
            size = max(1, int(min(BATCH_SECONDS / costs[number], left / (2 * workers))))
            batches.append(Batch(number, pickled, seeds[first : first + size]))
            first, left = first + size, left - len(batches[-1].seeds)
    return batches


def _seconds_per_run(job: Job, seed: int) -> float:
    """An estimate from a short trial. It also compiles the agent, so that the workers find its code on disk."""
    if job.trainer is not Trainer:
        return math.inf
    course, cost = job.course, math.inf
    try:
        with warnings.catch_warnings(action="ignore"):
            env = course.envs.make(seed)
            model = job.make(env=env, seed=seed)
            model.predict(env.observation_space.sample(), deterministic=True)
            with model.learning(course.points[-1], log_interval=None) as session:
                session.advance(1)
                started = time.perf_counter()
                while session.advance(model.num_timesteps + 255) and time.perf_counter() < started + TRIAL_SECONDS:
                    pass
                cost = (time.perf_counter() - started) * course.points[-1] / model.num_timesteps
    except CompileError:
        raise
    except Exception:  # the run itself will meet this, and record it
        return cost
    rollout_steps = course.horizon * course.n_eval_episodes / 4 if math.isnan(course.baselines.optimal) else 0
    return cost + len(course.points) * (5e-5 + 1e-5 * rollout_steps)
