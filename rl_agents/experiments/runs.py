"""One run: an agent learns an env from one seed, and is scored as it goes."""

import contextlib
import functools
import math
import re
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rl_agents.experiments.agent_factories import AgentFactory, is_ours
from rl_agents.experiments.env_factories import EnvFactory, is_like_new_when_seeded
from rl_agents.experiments.evaluation import Baselines, Evaluator
from rl_agents.experiments.fingerprint import fingerprint
from rl_agents.experiments.rewinding import Bookmark
from rl_agents.experiments.streams import private_streams
from rl_agents.experiments.training import Trainer
from rl_envs.compiled.kernel import CompileError
from rl_envs.wrappers import only_watches, wrappers_of

LAST_SHARE = 0.1
TRIAL_STEPS, TRIAL_EPISODES = 1000, 4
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
    :param sampled: whether a score came from episodes although the env has a model, as for a policy with memory.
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
    sampled: bool = False

    def agrees_with(self, other: "Run") -> bool:
        """Whether both gave the same results, but for rounding. How soon a divergence is noticed can vary."""
        names = ["policy", "optimal", "random"] + ["steps", "online", "online_mean"] * (self.status == FINISHED)
        one, two = (np.hstack([getattr(run, name) for name in names]) for run in (self, other))
        return self.status == other.status and np.allclose(one, two, rtol=1e-9, atol=0, equal_nan=True)


@dataclass(frozen=True)
class Course:
    """An env with its budget and its way of scoring: all that the agents on it share."""

    envs: EnvFactory
    points: tuple[int, ...]
    horizon: int
    n_eval_episodes: int
    baselines: Baselines

    def __getstate__(self) -> dict[str, Any]:
        """Another process must work out the fingerprint for itself."""
        return {name: value for name, value in vars(self).items() if name != "fingerprint"}

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of the env's code and contents, and of the scoring."""
        envs = [self.envs.make(0) for _ in range(2 if math.isnan(self.baselines.optimal) else 1)]
        layers = [envs[0].unwrapped, *(wrapper for wrapper in wrappers_of(envs[0]) if not only_watches(wrapper))]
        classes = [type(layer) for layer in layers]
        modules = {base.__module__ for cls in classes for base in cls.__mro__ if issubclass(base, gym.Env)}
        with private_streams(0, envs[0]):
            contents = {fingerprint(env.reset(seed=0), env) for env in envs}
            repeatable = contents if len(contents) == 1 else None  # an env may keep the time of day, for example
            maker, scoring = self.envs.varies and self.envs.maker, (self.points, self.horizon, self.n_eval_episodes)
            return fingerprint(classes, repeatable, maker, scoring, read_modules=modules)


@dataclass(frozen=True)
class Job:
    """One agent on one course. It can be sent to another process."""

    make: Callable[..., Any]
    trainer: type[Trainer]
    course: Course

    def runs(self, seeds: Iterable[int]) -> Iterator[Run]:
        """A run for each seed. None depends on those before it."""
        return map(Runner(self).run, seeds)

    def fingerprint(self, *more: object) -> str:
        """A digest of the agent, the env and the scoring, which is the same in any process that has the same job."""
        with private_streams(0):
            return fingerprint(self.make, self.course.fingerprint, more)

    def trial(self, seed: int) -> Run:
        """A short run, for checking that another process gives the same."""
        points, episodes = (min(self.course.points[-1], TRIAL_STEPS),), min(self.course.n_eval_episodes, TRIAL_EPISODES)
        return Runner(replace(self, course=replace(self.course, points=points, n_eval_episodes=episodes))).run(seed)

    def trained(self, seed: int) -> tuple[Any, gym.Env[Any, Any]]:
        """The model that the run with this seed ends with, and its env."""
        env = self.course.envs.make(seed)
        with private_streams(seed, env), self.trainer.alone():
            env.reset(seed=seed)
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
            with private_streams(seed, self.env):
                self.env.reset(seed=seed)  # in case the agent does not seed it
            self.shares_env = not task.varies and _leaves_env_alone(self.job.make) and is_like_new_when_seeded(self.env)
        if task.varies or not hasattr(self, "evaluator"):
            self.evaluator = Evaluator(self.env, self.course.horizon, functools.partial(task.make, seed))
        if task.varies:
            self.baselines = self.evaluator.baselines(self.env, self.course.points[-1])
        with contextlib.nullcontext() if self.bookmark else private_streams(seed, self.env), self.job.trainer.alone():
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
        baselines, self.evaluator.sampled = self.baselines, False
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
        return Run(
            seed, status, error, steps, scores, curve, seconds, final, mean, capped, *baselines, self.evaluator.sampled
        )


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
