"""Stepping a copy of an env beside its twin."""

import contextlib
import copy
import io
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from rl_envs.copying import copy_env
from rl_envs.global_random import GlobalRandom
from rl_envs.twins.twin import NoStandIn, Twin

STEPS, EPISODE_STEPS = 48, 24
MAX_OUTCOMES = 1_000_000


@contextlib.contextmanager
def trial_of(env: Any) -> Iterator[None]:
    """For stepping copies of `env`: silently, with private global generators, and with any error as a refusal."""
    try:
        with GlobalRandom(0), warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield
    except NoStandIn:
        raise
    except Exception as error:
        name = type(env).__name__
        raise NoStandIn(f"{name} could not be checked against its table: {type(error).__name__}: {error}") from error


def check_twin(twin: Twin) -> bool:
    """Raise `NoStandIn` unless `twin`'s kind, run as Python, gives what a copy of its env gives from the same draws.

    Returns whether there was a replay. There is none for a huge table or an env that cannot be copied: the env's code
    is known to be the original, and reads the very numbers that the twin reads.
    """
    if twin.mdp is not None and len(twin.mdp.rewards) > MAX_OUTCOMES:
        return False
    with trial_of(twin.env):
        try:
            env, other = copy_env(twin.env, seed=0), copy_env(twin.env, seed=0)
        except ValueError:
            return False
        env.reset(seed=0), other.reset(seed=0)
        env.np_random = np.random.default_rng(0)
        twin, random = type(twin)(other), copy.deepcopy(env.np_random)
        twin.pull()
        for step in range(1, min(STEPS, twin.steps_allowed()) + 1):
            action = env.action_space.sample()
            observation, *outcome, truncated, _ = env.step(action)
            expected = twin.dynamics.step(action if np.ndim(action) else int(action), random)
            same = not truncated and _close(outcome, expected) and _sees(twin, observation)
            if outcome[1] or step % EPISODE_STEPS == 0:
                twin.dynamics.reset(random)
                same = same and _sees(twin, env.reset()[0])
            if not same:
                raise NoStandIn(f"a copy of {type(env).__name__} does not step as its table says")
    return True


def _sees(twin: Any, observation: Any) -> bool:
    seen = twin.dynamics.observe()
    return _close(observation, seen if twin.observe is None else twin.observe(seen))


def _close(one: Any, other: Any) -> bool:
    if isinstance(one, dict):
        return all(_close(one[key], other[key]) for key in one)
    if isinstance(one, tuple | list):
        return all(map(_close, one, other))
    return bool(np.shape(one) == np.shape(other) and (np.array_equal(one, other) or np.allclose(one, other, 1e-9, 0)))
