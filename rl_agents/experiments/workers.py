"""Spreading runs over this machine's cores or a Dask cluster."""

import contextlib
import math
import os
import pickle
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rl_agents.experiments.fingerprint import source_digest
from rl_agents.experiments.jobs import Job, ScoredRuns
from rl_agents.experiments.runs import Run
from rl_agents.experiments.streams import private_streams
from rl_agents.experiments.trainers import Trainer
from rl_envs.compiled.kernel import CompileError
from rl_envs.copying import dumps

BATCH_SECONDS = 0.25
WORTH_WORKERS_SECONDS = 0.6
TIMING_SECONDS = 0.002
CONNECT_SECONDS = 10

Work = Sequence[tuple[Job, list[int]]]

_this_worker = threading.local()


class Batch(NamedTuple):
    """Some seeds of one job, with what a worker needs to check that the job is the same there as it is here."""

    number: int
    token: uuid.UUID
    """It is the same for all the batches of a job, so that a worker checks the job only once."""
    pickled: bytes
    fingerprint: str
    trial: Run
    seeds: list[int]
    n_runs: int
    """Of all the job's batches."""


Answer = tuple[int, list[Run] | str]
"""A job's number, and a batch of its runs or else why the worker could not do them."""


def run_all(work: Work, n_jobs: int, scheduler: Any) -> Iterator[tuple[int, Run]]:
    """Do each job for its seeds. Runs are yielded soon after they end, with the number of their job.

    Whatever the workers cannot be trusted with is done in this process.
    """
    left = [set(seeds) for _, seeds in work]
    for number, answer in _on_workers(work, n_jobs, scheduler):
        if isinstance(answer, str):
            warnings.warn(f"Runs are done in this process, because in a worker {answer}", stacklevel=2)
            continue
        left[number] -= {run.seed for run in answer}
        yield from ((number, run) for run in answer)
    for number, (job, _) in enumerate(work):
        yield from ((number, run) for run in ScoredRuns(job).runs(sorted(left[number])))


def _on_workers(work: Work, n_jobs: int, scheduler: Any) -> Iterator[Answer]:
    """There are no answers if workers would gain nothing."""
    n_runs, automatic = sum(len(seeds) for _, seeds in work), n_jobs == -1 and scheduler is None
    one_core = hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) == 1
    if not n_runs or (scheduler is None and (n_jobs == 1 or n_runs == 1)) or (automatic and one_core):
        return
    costs = [_seconds_per_run(job, seeds[0]) if seeds else 0.0 for job, seeds in work]
    if scheduler is not None:
        yield from _on_cluster(work, costs, scheduler)
        return
    if (
        automatic
        and sum(cost * len(seeds) for cost, (_, seeds) in zip(costs, work, strict=True)) < WORTH_WORKERS_SECONDS
    ):
        return
    import joblib

    if (workers := joblib.effective_n_jobs(n_jobs)) > 1:
        batches = _batches(work, costs, min(workers, n_runs), must_send=not automatic)
        parallel = joblib.Parallel(workers, return_as="generator_unordered", batch_size=1)
        here = os.getcwd(), sys.path, dict(os.environ)
        yield from parallel(joblib.delayed(_do_locally)(batch, *here) for batch in batches)


def _on_cluster(work: Work, costs: list[float], scheduler: Any) -> Iterator[Answer]:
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
        batches = _batches(work, costs, max(1, sum(client.nthreads().values())), must_send=True)
        futures = [client.submit(_do, batch, source_digest(), pure=False) for batch in batches]
        cleanup.callback(client.cancel, futures)
        for future in as_completed(futures, loop=client.loop):
            yield future.result()
            future.release()  # or the scheduler would compute it again if its worker died


def _do_locally(batch: Batch, folder: str, path: list[str], variables: dict[str, str]) -> Answer:
    """joblib reuses its workers, which would keep the folder and the environment that they were started with."""
    os.chdir(folder)
    sys.path[:] = path
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)
    return _do(batch)


def _do(batch: Batch, source: str | None = None) -> Answer:
    if source is not None and source != source_digest():
        raise RuntimeError("a worker has a different version of rl-classics; install the same one everywhere")
    if getattr(_this_worker, "token", None) != batch.token:
        _this_worker.runner, _this_worker.token = _checked_runner(batch), batch.token
    runner = _this_worker.runner
    return batch.number, runner if isinstance(runner, str) else list(runner.runs(batch.seeds, batch.n_runs))


def _checked_runner(batch: Batch) -> ScoredRuns | str:
    """A worker imports modules anew, so it lacks whatever was changed or registered after they were imported."""
    try:
        job = pickle.loads(batch.pickled)
        if not job.trial(batch.trial.seed).agrees_with(batch.trial):
            return "the agent or env gives other results"
        if job.fingerprint() != batch.fingerprint:
            return "the agent or env has other code or data"
    except Exception as error:
        return f"the agent or env cannot be made ({type(error).__name__}: {error})"
    return ScoredRuns(job)


def _batches(work: Work, costs: list[float], workers: int, must_send: bool) -> list[Batch]:
    """Slow jobs come first, and batches shrink toward the end, so that the workers finish together."""
    batches, left = [], sum(len(seeds) for _, seeds in work)
    for number in sorted((n for n, (_, seeds) in enumerate(work) if seeds), key=lambda number: -costs[number]):
        job, seeds = work[number]
        # The trial comes first. If it changes shared state that runs depend on, a worker's trial then differs.
        trial, fingerprint, token, first = job.trial(seeds[0]), job.fingerprint(), uuid.uuid4(), 0
        try:
            pickled = dumps(job)
        except Exception as error:  # an object's own way of being pickled may raise anything
            if must_send:
                raise TypeError(f"an agent or env cannot be sent to workers ({error}); pass n_jobs=1") from error
            continue
        while first < len(seeds):
            size = max(1, int(min(BATCH_SECONDS / costs[number], left / (2 * workers))))
            batches.append(Batch(number, token, pickled, fingerprint, trial, seeds[first : first + size], len(seeds)))
            first, left = first + size, left - len(batches[-1].seeds)
    return batches


def _seconds_per_run(job: Job, seed: int) -> float:
    """An estimate from a few steps. It also compiles the agent, so that the workers find its code on disk."""
    if job.trainer is not Trainer:
        return math.inf
    task, cost, env = job.task, math.inf, job.task.envs.make(seed)
    try:
        with warnings.catch_warnings(action="ignore"), private_streams(seed, env):
            model = job.make(env=env, seed=seed)
            with model.learning(task.points[-1], log_interval=None) as session:
                session.advance(1)
                started = time.perf_counter()
                while session.advance(model.num_timesteps + 255) and time.perf_counter() < started + TIMING_SECONDS:
                    pass
                cost = (time.perf_counter() - started) * task.points[-1] / model.num_timesteps
    except CompileError:
        raise
    except Exception:  # the run itself will meet this, and record it
        return cost
    rollout_steps = task.horizon * task.n_eval_episodes / 4 if math.isnan(task.baselines.optimal) else 0
    return cost + len(task.points) * (5e-5 + 1e-5 * rollout_steps)
