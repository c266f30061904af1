"""One run: an agent learns an env from one seed, and is scored as it goes."""

import functools
import math
import re
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rl_agents.experiments.agent_factories import AgentFactory, is_ours
from rl_agents.experiments.env_factories import EnvFactory, is_like_new_when_seeded
from rl_agents.experiments.evaluation import Baselines, Evaluator
from rl_agents.experiments.rewinding import Bookmark
from rl_agents.experiments.training import Trainer
from rl_envs.compiled.kernel import CompileError

LAST_SHARE = 0.1
FINISHED, DIVERGED, CRASHED = "finished", "diverged", "crashed"


class Run(NamedTuple):
    """What one run gave. The lists have an entry for each evaluation point.

    From where it failed, a run counts as the random policy, or as its own last score if that was lower.

    :param seed: the seed that the agent was given.
    :param status: "finished", "diverged" or "crashed".
    :param error: why it did not finish.
    :param steps: the env steps taken. Agents that learn from whole rollouts may pass the budget.
    :param policy: the deterministic policy's return.
    :param online: the mean return of the training episodes that ended since the point before.
    :param seconds: the time spent learning so far, without evaluation.
    :param online_final: the mean return of the training episodes in the last tenth of the budget.
    :param online_mean: the same over the whole budget.
    :param capped: the share of the final policy's episodes that the horizon cuts short.
    :param optimal: the optimal policy's return, or NaN if the env has no model.
    :param random: the random policy's return.
    """

    seed: int
    status: str
    error: str
    steps: int
    policy: list[float]
    online: list[float]
    seconds: list[float]
    online_final: float
    online_mean: float
    capped: float
    optimal: float
    random: float


@dataclass(frozen=True)
class Course:
    """An env with its budget and its way of scoring: all that the agents on it share."""

    envs: EnvFactory
    points: tuple[int, ...]
    horizon: int
    n_eval_episodes: int
    baselines: Baselines


@dataclass(frozen=True)
class Job:
    """One agent on one course. It can be sent to another process."""

    make: Callable[..., Any]
    trainer: type[Trainer]
    course: Course

    def runs(self, seeds: Iterable[int]) -> Iterator[Run]:
        """A run for each seed. None depends on those before it."""
        return map(Runner(self).run, seeds)

    def trained(self, seed: int) -> tuple[Any, gym.Env[Any, Any]]:
        """The model that the run with this seed ends with, and its env."""
        env = self.course.envs.make(seed)
        env.reset(seed=seed)
        with self.trainer.alone():
            trainer = self.trainer(self.make, env, seed)
            trainer.train(self.course.points[-1:], lambda: None)
        return trainer.model, env


class Runner:
    """Does a job's runs in turn. Where that cannot change a result, they share one env, evaluator and agent."""

    env: gym.Env[Any, Any]
    evaluator: Evaluator

    def __init__(self, job: Job) -> None:
        self.job, self.course, self.baselines = job, job.course, job.course.baselines
        self.shares_env = False
        self.bookmark: Bookmark | None = None

    def run(self, seed: int) -> Run:
        task = self.course.envs
        if not self.shares_env:
            self.env = task.make(seed)
            self.env.reset(seed=seed)  # in case the agent does not seed it
            self.shares_env = not task.varies and _leaves_env_alone(self.job.make) and is_like_new_when_seeded(self.env)
        if task.varies or not hasattr(self, "evaluator"):
            self.evaluator = Evaluator(self.env, self.course.horizon, functools.partial(task.make, seed))
        if task.varies:
            self.baselines = self.evaluator.baselines(self.env, self.course.points[-1])
        with self.job.trainer.alone():
            run = self._train_and_score(seed)
        if run.status != FINISHED:
            self.bookmark = None
        if not is_like_new_when_seeded(self.env) and self.env.render_mode is None:
            self.env.close()
        return run

    def _prepare_agent(self, seed: int) -> Trainer:
        if self.bookmark is not None:
            self.bookmark.rewind(seed)
            return self.trainer
        self.trainer: Trainer = self.job.trainer(self.job.make, self.env, seed)
        self.bookmark = Bookmark.of(self.trainer.model) if self.shares_env else None
        self.score, self.is_quick = self.evaluator.follow(self.trainer.model, self.env)
        return self.trainer

    def _train_and_score(self, seed: int) -> Run:
        baselines = self.baselines
        points, episodes = self.course.points, self.course.n_eval_episodes
        scores, seconds, trainer = list[float](), list[float](), None
        status, error, capped, started = FINISHED, "", math.nan, time.perf_counter()

        def look(episodes: int = math.ceil(episodes / 4)) -> float:
            nonlocal started
            paused = time.perf_counter()
            value, truncated = self.score(points[len(scores)], seed, episodes)
            if not math.isfinite(value):
                raise FloatingPointError(f"the policy's return is {value}")
            scores.append(value)
            seconds.append(paused - started)
            started += time.perf_counter() - paused
            return truncated

        try:
            trainer = self._prepare_agent(seed)
            trainer.train(points, look, self.is_quick)
            while len(scores) < len(points):  # more than once if the agent stopped early
                capped = look(episodes)
        except CompileError:
            raise
        except Exception as failure:
            status, error = _diagnosis(failure), f"{type(failure).__name__}: {failure}"

        starts, ends = _spans(points)
        online = [math.nan] * len(ends) if trainer is None else trainer.episodes().mean_returns(starts, ends).tolist()
        if missing := len(points) - len(scores):
            online[len(scores) :] = [float(np.fmin(baselines.random, online[-2]))] * (missing + 2)
            scores += [min([baselines.random, *scores[-1:]])] * missing
            seconds += [time.perf_counter() - started] * missing
        steps, (*curve, final, mean) = 0 if trainer is None else trainer.steps, online
        return Run(seed, status, error, steps, scores, curve, seconds, final, mean, capped, *baselines)


@functools.lru_cache(16)
def _spans(points: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Where online returns are averaged: up to each point, over the budget's last tenth, and over all of it."""
    total = points[-1]
    return np.array([0, *points[:-1], int(total * (1 - LAST_SHARE)), 0]), np.array([*points, total, total])


def _diagnosis(failure: Exception) -> str:
    mentions_nan = isinstance(failure, ValueError) and re.search(r"\bnan\b", str(failure), re.IGNORECASE)
    return DIVERGED if isinstance(failure, FloatingPointError | OverflowError) or mentions_nan else CRASHED


def _leaves_env_alone(make: Any) -> bool:
    """Whether `make` is only a built-in agent with settings. It then seeds its env, and changes nothing in it."""
    while isinstance(make, functools.partial | AgentFactory):
        make = make.agent if isinstance(make, AgentFactory) else make.func
    return isinstance(make, type) and is_ours(make) and make.__module__.startswith("rl_agents.")
