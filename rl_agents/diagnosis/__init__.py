"""What an env rewards, and what would keep an agent from learning it."""

import contextlib
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from rl_agents.diagnosis import checks
from rl_agents.diagnosis.hidden_state import LookAlikes
from rl_agents.diagnosis.report import Diagnosis, Finding, Step
from rl_agents.diagnosis.sampling import RandomPlay
from rl_agents.diagnosis.solved import SolvedEnv
from rl_agents.experiments.evaluation import DEFAULT_HORIZON
from rl_agents.planning import NoModelError, model_of
from rl_envs.actions import action_names
from rl_envs.copying import copy_env
from rl_envs.settings import whole
from rl_envs.tabulation import TabulationError, tabulate
from rl_envs.wrappers import time_limit

__all__ = ["Diagnosis", "Finding", "Step", "diagnose"]

NEED_A_TABLE = ("hidden-state", "reward-loop", "no-ending", "rare-reward", "discount-changes-policy")


def diagnose(env: Any, horizon: int | None = None, state: Callable[[Any], Any] | None = None) -> Diagnosis:
    """Find an env's optimal and random returns, its best episode, and any faults. Print the result to read it.

    The env is left as it was. Where it has no exact table, only the checks that random play allows are made.

    :param env: an env, its id, or a class or function that makes one.
    :param horizon: the most steps in an episode, if that is less than the env's own time limit.
    :param state: a function from the env to its state, as for `rl_envs.tabulate`.
    """
    horizon = None if horizon is None else whole("horizon", horizon, 1)
    env = env() if callable(env) else copy_env(env)
    if not isinstance(env, gym.Env):
        raise TypeError(f"env must be an env, an id or a function that makes an env, not one that makes {env!r}")
    name = getattr(env.unwrapped.spec, "id", type(env.unwrapped).__name__)
    horizon = min(filter(None, (horizon, time_limit(env))), default=None)
    try:
        solved = SolvedEnv(_with_table(env, state), horizon, action_names(env))
    except (NoModelError, TabulationError) as refusal:
        play = RandomPlay(env, horizon or DEFAULT_HORIZON, seeks_reward=True)
        findings = [each for each in (play.outside_space(), play.unseeded(), play.rare_reward()) if each]
        made = {finding.kind for finding in findings}
        return Diagnosis(
            name=name,
            horizon=horizon or (DEFAULT_HORIZON if play.was_cut_short else None),
            random_return=play.mean_return(),
            findings=findings,
            unchecked=[kind for kind in NEED_A_TABLE if kind not in made],
            notes=[play.accuracy(), f"The optimal return is unknown, because {refusal}"],
        )
    play, alike = RandomPlay(env, solved.steps), LookAlikes(solved)
    solved.count_name = min(play.counters or [solved.count_name])
    found = [play.outside_space() or checks.outside_space(solved), play.unseeded(), alike.finding()]
    found += [check(solved) for check in checks.OF_REWARDS_AND_ENDINGS]
    return Diagnosis(
        name=name,
        horizon=solved.horizon,
        optimal_return=solved.optimal,
        random_return=solved.random,
        best_episode=solved.steps_of(solved.typical),
        terminates=bool(solved.endings[solved.typical[-1]]),
        action_names=solved.action_names,
        findings=[finding for finding in found if finding],
        notes=[*solved.notes, *alike.notes()],
    )


def _with_table(env: gym.Env[Any, Any], state: Callable[[Any], Any] | None) -> gym.Env[Any, Any]:
    with contextlib.suppress(NoModelError):
        if state is None and model_of(env):
            return env
    return tabulate(env, state)
