"""An env with its budget and its way of scoring: all that the agents on it share."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents import checks
from rl_agents.experiments.env_factories import EnvFactory
from rl_agents.experiments.evaluation import Baselines, Evaluator
from rl_agents.experiments.fingerprint import fingerprint
from rl_agents.experiments.settings import env_settings_of
from rl_agents.experiments.streams import private_streams
from rl_agents.loops.true_state import TrueStateEnv
from rl_agents.planning.graph import never_ends
from rl_agents.planning.model import NoModelError, model_of
from rl_agents.planning.regret import TrueStateParts
from rl_envs.wrappers import only_watches, time_limit, wrappers_of


@dataclass(frozen=True)
class Task:
    """Runs are scored after each of `points` steps. A `threshold` of NaN is to follow from the optimum, if any."""

    name: str
    envs: EnvFactory
    settings: dict[str, Any]
    points: tuple[int, ...]
    horizon: int
    n_eval_episodes: int
    baselines: Baselines
    threshold: float
    notes: tuple[str, ...] = ()
    """What a report of the optimum must add."""
    average_reward: bool = False
    regret: bool = False
    typical_reward: float = 0.0
    """The median size of the rewards in the env's table, zeros left out."""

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
            maker = self.envs.varies and self.envs.maker
            scoring = self.points, self.horizon, self.n_eval_episodes, self.average_reward, self.regret
            return fingerprint(classes, repeatable, maker, scoring, read_modules=modules)


def make_task(
    name: str,
    envs: EnvFactory,
    seed: int,
    points: tuple[int, ...],
    horizon: int | None,
    episodes: int | None,
    threshold: Any,
    average_reward: bool | None = None,
    regret: bool = False,
) -> Task:
    """A task with defaults for what is None. If each run has its own problem, they come from that of `seed`."""
    first, second = (seed, seed) if envs.varies else (0, 1)
    env = envs.make(first)
    if average_reward is None:
        average_reward = horizon is None and _has_no_end(env)
    if regret:
        TrueStateEnv(env, TrueStateParts(False, True), None)  # which refuses an env that has no exact regret
    evaluator = Evaluator(env, horizon, lambda: envs.make(first), average_reward)
    if evaluator.exact and not _same_table(env, envs.make(second)):
        raise ValueError(
            f"{name} is a different problem each time that it is made. Pass one env, or a function that makes it from "
            "a `seed` argument"
        )
    episodes, baselines = episodes or evaluator.usual_episodes(env), evaluator.baselines(env, points[-1])
    registered = _registered_threshold(env, evaluator.horizon)
    registered = math.nan if average_reward or registered > baselines.optimal else registered
    threshold = registered if threshold is None else checks.number("threshold", threshold)
    settings = env_settings_of(env) | {"time_limit": time_limit(env)}
    notes = tuple(model_of(env).notes) if evaluator.exact else ()
    scoring = evaluator.horizon, episodes, baselines, threshold, notes, average_reward, regret
    return Task(name, envs, settings, points, *scoring, _typical_reward(env) if evaluator.exact else 0.0)


def _typical_reward(env: gym.Env[Any, Any]) -> float:
    rewards = model_of(env).mdp.rewards
    return float(np.median(abs(rewards[rewards != 0]))) if rewards.any() else 0.0


def _has_no_end(env: gym.Env[Any, Any]) -> bool:
    try:
        return time_limit(env) is None and (model := model_of(env)).time_limit is None and never_ends(model.mdp)
    except NoModelError:
        return False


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
