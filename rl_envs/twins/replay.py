"""Stepping a copy of an env beside its twin."""

import contextlib
import copy
import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from rl_envs.copying import copy_env
from rl_envs.global_random import GlobalRandom
from rl_envs.twins.twin import NoStandIn, Twin
from rl_envs.twins.wrapped.numbers import current_observation
from rl_envs.twins.wrapped.vec_env import members_of
from rl_envs.wrappers import TimeLimit, only_watches, sb3_class, wrappers_of

STEPS, EPISODE_STEPS = 48, 24
MAX_OUTCOMES = 1_000_000
MAX_ENVS = 9  # NumPy sums more than eight numbers in another order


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


def check_twin(twin: Twin, env: Any, make: Callable[[Any], Twin]) -> bool:
    """Raise `NoStandIn` unless the twin that `make` gives a copy of `env`, run as Python, does as another copy does.

    Returns whether there was a replay. There is none for a huge table or an env that cannot be copied: the env's code
    is known to be the original, and reads the very numbers that the twin reads.
    """
    if _is_huge(twin):
        return False
    with trial_of(twin.env):
        if not (copies := _copies([env, env], [0, 0])):
            return False
        env, other = copies
        env.reset(seed=0), other.reset(seed=0)
        env.np_random = np.random.default_rng(0)
        twin, random = make(other), copy.deepcopy(env.np_random)
        twin.pull()
        for _ in range(min(STEPS, twin.steps_allowed())):
            action = env.action_space.sample()
            observation, *outcome, truncated, _ = env.step(action)
            expected = twin.dynamics.step(action if np.ndim(action) else int(action), random)
            _require(_close(outcome, expected) and _sees(twin, observation) and truncated == _is_cut(env), env)
            if outcome[1] or truncated:
                twin.dynamics.reset(random)
                _require(_sees(twin, env.reset()[0]), env)
    return True


def check_vec_twins(twin: Twin, layers: list[Any], make: Callable[[Any], list[Twin]]) -> bool:
    """The same for one of SB3's `DummyVecEnv`s in its wrappers, outermost first. `twin` is that of its first env."""
    singles = layers[-1].envs[:MAX_ENVS]
    if _is_huge(twin):
        return False
    with trial_of(twin.env):
        if not (copies := _copies(singles * 2, [*range(len(singles))] * 2)):
            return False
        envs, others = _vec_copy(layers, copies[: len(singles)]), _vec_copy(layers, copies[len(singles) :])
        twins, randoms = make(others), [copy.deepcopy(env.np_random) for env in envs.unwrapped.envs]
        members = members_of(twins)
        for twin in twins:
            twin.pull()
        for _ in range(min(EPISODE_STEPS + 2, twin.steps_allowed())):
            actions = [envs.action_space.sample() for _ in twins]
            batch, rewards, dones, infos = envs.step(np.array(actions))
            for member, action, random, done in zip(members, actions, randoms, dones, strict=False):
                member.step_ahead(action, random, done)
            for member in members[:1]:
                member.batch.update()
            for i, seen in enumerate(iterate(batch_space(envs.observation_space), batch)):
                twin = twins[i]
                _require(_close(rewards[i], twin.dynamics.step(actions[i], randoms[i])[0]), envs)
                if dones[i]:
                    _require(_sees(twin, infos[i]["terminal_observation"]), envs)
                    twin.dynamics.reset(randoms[i])
                _require(_sees(twin, seen), envs)
    return True


def _is_huge(twin: Twin) -> bool:
    return (mdp := twin.layers()[-1].mdp) is not None and len(mdp.rewards) > MAX_OUTCOMES


def _copies(envs: list[Any], seeds: list[int]) -> list[Any]:
    """Copies with a short time limit in place of the wrappers that only watch, or none if there can be none."""
    try:
        copies = [copy_env(env, seed) for env, seed in zip(envs, seeds, strict=True)]
    except ValueError:
        return []
    return [_with_short_limit(env) for env in copies]


def _with_short_limit(env: Any) -> Any:
    inner = TimeLimit(env.unwrapped, EPISODE_STEPS)
    for wrapper in reversed(wrappers_of(env)):
        if not only_watches(wrapper):
            wrapper.env, inner = inner, wrapper
    return inner


def _is_cut(env: Any) -> bool:
    return bool(wrappers_of(env)[-1]._elapsed_steps >= EPISODE_STEPS)


def _vec_copy(layers: list[Any], singles: list[Any]) -> Any:
    """Wrappers like `layers` around `singles`, after a seeded reset."""
    envs = type(layers[-1])([lambda env=env: env for env in singles])
    for wrapper in reversed(layers[:-1]):
        if type(wrapper) is sb3_class("VecNormalize"):
            envs, inner = copy.deepcopy(wrapper), envs  # which leaves out the envs
            envs.set_venv(inner)
        else:
            stack = wrapper.stacked_obs
            envs = type(wrapper)(envs, stack.n_stack, "first" if stack.channels_first else "last")
    envs.seed(0), envs.reset()
    return envs


def _require(same: bool, env: Any) -> None:
    if not same:
        name = type(env.unwrapped if only_watches(env) else env).__name__
        raise NoStandIn(f"a copy of {name} does not step as its table or its twin says")


def _sees(twin: Twin, observation: Any) -> bool:
    return _close(observation, current_observation(twin))


def _close(one: Any, other: Any) -> bool:
    if isinstance(one, dict):
        return all(_close(one[key], other[key]) for key in one)
    if isinstance(one, tuple | list):
        return all(map(_close, one, other))
    return bool(np.shape(one) == np.shape(other) and (np.array_equal(one, other) or np.allclose(one, other, 1e-9, 0)))
