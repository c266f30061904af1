"""The twin of a user's own `DynamicsEnv`: the same dynamics, compiled, once that is seen to make no difference."""

import contextlib
import copy
import inspect
import random
import warnings
from collections.abc import Hashable

import numpy as np
from gymnasium import spaces

from rl_envs.base import DynamicsEnv, check_spaces
from rl_envs.compiled import Array, CompileError, Kernel, Part
from rl_envs.compiled.kernel import switched_on
from rl_envs.compiled.part import Reference, Scalar
from rl_envs.compiled.random import PCG64
from rl_envs.compiled.users_code import users_code_in
from rl_envs.copying.generators import global_generators
from rl_envs.twins.guard import Guard, guarded
from rl_envs.twins.replay import trial_of
from rl_envs.twins.twin import DynamicsTwin, NoStandIn

STEPS, EPISODE_STEPS = 200, 20
RESET = -1
ADVICE = (
    "Declare every attribute in the class, as in `x: float`, and change arrays in place. Draw one number at a time, "
    "with random.random, uniform, integers or normal"
)

_verdicts: dict[Hashable, str | None] = {}  # for each version of a user's code, why it cannot be compiled


class UsersTwin(DynamicsTwin):
    restored_by_a_seed = False  # its `reset` may leave some fields as they were
    needs_replay = False  # the env runs this very code, and `obstacle` replays it compiled
    dynamics: Guard

    def __init__(self, env: DynamicsEnv) -> None:
        super().__init__(env)
        observations, actions = env.observation_space, env.action_space
        try:
            check_spaces(observations, actions)
        except ValueError as error:
            raise NoStandIn(str(error)) from None
        if getattr(actions, "n", 0) != env.n_actions:
            raise NoStandIn("its action space has been replaced")
        self.dynamics = guarded(env.dynamics, observations, actions)
        self.code = self.dynamics.layout(), users_code_in(self.dynamics.layout())
        self.source = env.dynamics, self.code, repr(observations), repr(actions)
        if isinstance(observations, spaces.MultiDiscrete):
            self.observe = self._unravel

    def _unravel(self, indices: Array) -> Array:
        numbers = np.stack(np.unravel_index(indices, self.dynamics.counts), axis=-1)
        return numbers.reshape(*np.shape(indices), *self.env.observation_space.shape)

    def check_compilable(self) -> None:
        super().check_compilable()
        if obstacle := self.obstacle():
            warnings.warn(f"{type(self.env.dynamics).__name__} runs as slow Python: {obstacle}", stacklevel=1)
            raise NoStandIn(obstacle)

    def obstacle(self) -> str | None:
        """Why compiled code would not do as the env does, or None if it would."""
        dynamics = self.env.dynamics
        for name in dir(type(dynamics)):
            field, shared = dynamics.fields.get(name), inspect.getattr_static(type(dynamics), name)
            if (isinstance(field, Scalar) and shared is not field) or (callable(shared) and name in vars(dynamics)):
                return f"{name} has been replaced. Set fields on the instance, and write methods in the class"
            if isinstance(field, Reference):
                field.__set__(dynamics, getattr(dynamics, name))  # a resize in place may have moved its memory
        generators = random, np.random, *global_generators()
        if any(getattr(value, "__self__", value) is one for value in self.code[1] for one in generators):
            return "it draws from a global generator. Draw from the argument `random` of reset and step"
        if switched_on("NUMBA_DISABLE_JIT"):
            return None
        if self.code not in _verdicts:
            _verdicts[self.code] = _try_compiled(self.env)
        return _verdicts[self.code]


class Trial(Part):
    """One compiled step at a time."""

    guard: Guard
    random: PCG64
    actions: Array
    reward: float = 0.0
    terminated: bool = False

    def advance(self, step: int) -> None:
        """Take that action of `actions`, or reset."""
        if step == RESET:
            self.reward, self.terminated = 0.0, False
            self.guard.reset(self.random)
        else:
            self.reward, self.terminated = self.guard.step(self.actions[step], self.random)
        self.guard.record()


def _try_compiled(original: DynamicsEnv) -> str | None:
    """Play a copy of the dynamics as Python, up to any error, and then another compiled."""
    observations, space = original.observation_space, copy.deepcopy(original.action_space)
    env = DynamicsEnv(copy.deepcopy(original.dynamics), observations, space)
    guard = guarded(copy.deepcopy(original.dynamics), observations, space)
    space.seed(0)
    trial = Trial(guard=guard, random=PCG64(), actions=np.array([space.sample() for _ in range(STEPS)]))
    env.np_random = np.random.default_rng(0)
    trial.random.copy_from(env.np_random)
    expected, terminated = [], True
    with contextlib.suppress(NoStandIn), trial_of(env):
        for step, action in enumerate(trial.actions):
            if terminated or step % EPISODE_STEPS == 0:
                expected.append((RESET, [*np.ravel(env.reset()[0]), 0.0, False]))
            observation, reward, terminated, *_ = env.step(action)
            expected.append((step, [*np.ravel(observation), reward, terminated]))
    try:
        advance = Kernel(trial, "advance").call
        for move, outcome in expected:
            advance(move)
            if not np.allclose([*guard.observation, trial.reward, trial.terminated], outcome, 1e-9, 1e-12):
                return "compiled, it gives other results. Keep its state in float64 or int64, and in its fields"
    except CompileError as error:
        cause = str(error).rpartition("\n")[0]  # the last line says how to run it as Python
        return f"{cause}\n{ADVICE}"
    except Exception as error:
        return f"compiled, it raises {type(error).__name__}: {error}"
    return None
