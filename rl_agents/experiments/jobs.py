"""One agent on one task: checking that they fit, and scoring each run as it learns."""

import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.agents.base import ENDLESS_INTERVAL, Agent
from rl_agents.experiments.agent_factories import is_class_with_settings
from rl_agents.experiments.evaluation import Evaluator, predicts_by_its_rule
from rl_agents.experiments.fingerprint import fingerprint
from rl_agents.experiments.runner import Runner
from rl_agents.experiments.runs import CRASHED, DIVERGED, FINISHED, Run
from rl_agents.experiments.settings import settings_of
from rl_agents.experiments.streams import private_streams
from rl_agents.experiments.tasks import Task
from rl_agents.experiments.trainers import GenericTrainer, Trainer
from rl_envs.compiled.kernel import CompileError
from rl_envs.wrappers import only_watches, wrappers_of

SEEDS_TRIED = 5
LAST_SHARE = 0.1
TRIAL_STEPS, TRIAL_EPISODES = 1000, 4


@dataclass(frozen=True)
class Job:
    """The agent that `make` makes, which has these `settings`, on one task. It can be sent to another process."""

    make: Callable[..., Any]
    settings: dict[str, Any]
    trainer: Callable[..., Trainer]
    task: Task

    def runner(self) -> Runner:
        task, make, trainer = self.task, self.make, self.trainer
        records: dict[str, Any] = {"measure_regret": True} if task.regret else {}
        if task.average_reward and task.settings["time_limit"] is None:
            records["history_interval"] = min(task.points[0], ENDLESS_INTERVAL)
        if records and trainer is GenericTrainer:
            trainer = functools.partial(GenericTrainer, **records)
        elif records:
            takes_them = is_class_with_settings(make)
            make = (
                functools.partial(make, **records) if takes_them else functools.partial(_with_settings, make, records)
            )
        return Runner(make, task.envs, {"total_timesteps": task.points[-1]}, trainer)

    def fingerprint(self) -> str:
        """A digest of the agent, the env and the scoring, which is the same in any process that has the same job."""
        with private_streams(0):
            return fingerprint(self.make, self.settings, self.task.fingerprint)

    def trial(self, seed: int) -> Run:
        """A short run, for checking that another process gives the same."""
        steps, episodes = min(self.task.points[-1], TRIAL_STEPS), min(self.task.n_eval_episodes, TRIAL_EPISODES)
        short = replace(self, task=replace(self.task, points=(steps,), n_eval_episodes=episodes))
        return next(ScoredRuns(short).runs([seed]))

    def trained(self, seed: int) -> tuple[Any, gym.Env[Any, Any]]:
        """The agent that the run with this seed ends with, and its env."""

        def run(trainer: Trainer) -> tuple[Any, Any]:
            trainer.train()
            return trainer.agent, trainer.env

        return next(self.runner().map(run, [seed]))


def _with_settings(make: Callable[..., Agent], settings: dict[str, Any], **arguments: Any) -> Agent:
    agent = make(**arguments)
    for name, value in settings.items():
        setattr(agent, name, value)
    return agent


def make_job(name: str, make: Callable[..., Any], task: Task, seeds: Sequence[int]) -> Job:
    """The job for this agent. Settings that it refuses whatever the seed are an error here, before any run starts."""
    errors: list[Exception] = []
    for seed in seeds[:SEEDS_TRIED]:
        env = task.envs.make(seed)
        wrappers = wrappers_of(env)
        try:
            with private_streams(seed, env):
                model = make(env=env, seed=seed)
        except Exception as error:
            errors.append(error)
            continue
        _check(name, model, env, wrappers)
        can_pause = getattr(model.learn, "__func__", None) is Agent.learn
        return Job(make, settings_of(model), Trainer if can_pause else GenericTrainer, task)
    if all(isinstance(error, TypeError | ValueError | AssertionError) for error in errors):
        raise (TypeError if isinstance(errors[0], TypeError) else ValueError)(f"{name}: {errors[0]}") from errors[0]
    return Job(make, {}, GenericTrainer, task)


def _check(name: str, model: Any, env: gym.Env[Any, Any], given: list[Any]) -> None:
    if not (hasattr(model, "learn") and hasattr(model, "predict")):
        raise TypeError(f"{name} made a {type(model).__name__}, which lacks `learn` or `predict`")
    own = getattr(model, "env", None)
    own = getattr(own, "envs", [own])[0]
    added = wrappers_of(own) if getattr(own, "unwrapped", None) is env.unwrapped else []
    changes = [type(wrapper).__name__ for wrapper in added if wrapper not in given and not only_watches(wrapper)]
    shapes = (getattr(model, "observation_space", env.observation_space).shape, env.observation_space.shape)
    if changes or shapes[0] != shapes[1] and len(shapes[1] or ()) != 3:  # SB3 transposes images, in `predict` too
        raise ValueError(
            f"{name} learns on a changed env ({', '.join(changes) or model.observation_space}), so it cannot be scored "
            "on the one given. Put wrappers around the experiment's env instead"
        )


class ScoredRuns:
    """Does a job's runs in this process. A run that fails is recorded, and the others go on."""

    def __init__(self, job: Job) -> None:
        self.task, self.runner, self.baselines = job.task, job.runner(), job.task.baselines
        self.evaluator: Evaluator | None = None

    def runs(self, seeds: Sequence[int], n_runs: int = 0) -> Iterator[Run]:
        return self.runner.map(self._run, seeds, n_runs)

    def _evaluator_for(self, env: Any, seed: int) -> Evaluator:
        task = self.task
        if self.evaluator is None or task.envs.varies:
            with private_streams(seed, env):  # or the first run in each process would differ
                self.evaluator = Evaluator(env, task.horizon, average_reward=task.average_reward)
        self.evaluator.new_env, self.evaluator.sampled = functools.partial(task.envs.make, seed), False
        if task.envs.varies:
            self.baselines = self.evaluator.baselines(env, task.points[-1])
        return self.evaluator

    def _run(self, trainer: Trainer) -> Run:
        env, seed, points, episodes = trainer.env, trainer.seed, self.task.points, self.task.n_eval_episodes
        evaluator, scores, seconds = self._evaluator_for(env, seed), list[float](), list[float]()
        status, error, capped, started = FINISHED, "", math.nan, trainer.seconds()
        trainer.shows_visits = not predicts_by_its_rule(trainer.agent)

        def evaluate(episodes: int = math.ceil(episodes / 4)) -> float:
            nonlocal started
            paused = trainer.seconds()
            value, truncated = evaluator.score(trainer.agent, env, points[len(scores)], seed, episodes)
            if not math.isfinite(value):
                raise FloatingPointError(f"the policy's return is {value}")
            scores.append(value)
            seconds.append(paused - started)
            started += trainer.seconds() - paused
            return truncated

        try:
            trainer.train(points[:-1], evaluate, reads_env=not evaluator.exact)
            while len(scores) < len(points):  # more than once if the agent stopped early
                capped = evaluate(episodes)
        except CompileError:
            raise
        except Exception as failure:
            status, error = _status_of(failure), f"{type(failure).__name__}: {failure}"
        if not getattr(trainer.agent, "compiled", False) and env.render_mode is None:
            env.close()  # an env that was stepped may hold a process or a connection

        ended, (optimal, random) = trainer.episodes(), self.baselines
        online = ended.mean_returns(*_spans(points), self.task.average_reward).tolist()
        regret = ended.cumulative_regret(points) if status == FINISHED else None
        if missing := len(points) - len(scores):
            online[len(scores) :] = [float(np.fmin(random, online[-2]))] * (missing + 2)
            scores += [min([random, *scores[-1:]])] * missing
            seconds += [trainer.seconds() - started] * missing
        *curve, final, mean = online
        results = scores, curve, seconds, final, mean, capped, optimal, random, evaluator.sampled
        return Run(seed, status, error, trainer.steps, *results, regret)


@functools.lru_cache(16)
def _spans(points: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Where online returns are averaged: up to each point, over the budget's last tenth, and over all of it."""
    total = points[-1]
    return np.array([0, *points[:-1], int(total * (1 - LAST_SHARE)), 0]), np.array([*points, total, total])


def _status_of(failure: Exception) -> str:
    mentions_nan = isinstance(failure, ValueError) and re.search(r"\bnan\b", str(failure), re.IGNORECASE)
    return DIVERGED if isinstance(failure, FloatingPointError | OverflowError) or mentions_nan else CRASHED
