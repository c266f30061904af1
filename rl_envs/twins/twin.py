"""What a stand-in offers, and the stand-ins for this package's own envs."""

import copy
import pickle
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from rl_envs.base import DynamicsEnv
from rl_envs.compiled import Array
from rl_envs.compiled.part import Reference
from rl_envs.dynamics import Dynamics, TableDynamics
from rl_envs.finite import NEVER, FiniteEnv
from rl_envs.global_random import GlobalRandom
from rl_envs.mdp import FiniteMDP
from rl_envs.twins.original import code_of, method_unmodified, unmodified

MAX_CHECKED_NUMBERS = 1 << 20


class NoStandIn(ValueError):
    """Nothing can stand in for the env's own `step`. The message gives the cause."""


def require_discrete(space: Any, size: int) -> None:
    if not (type(space) is spaces.Discrete and space.n == size and space.start == 0):
        raise NoStandIn(f"the env's table needs the space Discrete({size}), but the env has {space}")


def require_vector(space: Any, length: int, dtype: Any = np.float32) -> None:
    if not (type(space) is spaces.Box and space.shape == (length,) and space.dtype == dtype):
        raise NoStandIn(f"the twin needs a Box of {length} numbers of {np.dtype(dtype)}, but the env has {space}")


class Twin:
    """Compiled dynamics, and the means to move an env's state into them and back.

    Making one raises `NoStandIn` if it would not fit the env's spaces. The caller looks after the env's random
    generator, and the wrappers that only watch.
    """

    also_follows: ClassVar[tuple[str, ...]] = ()
    """The env's methods, besides `step` and `reset`, whose work the twin takes over."""
    needs_replay: ClassVar[bool] = True
    """Whether its dynamics are other code than the env runs."""
    has_table: ClassVar[bool] = False
    """Whether it has an `mdp`."""
    restored_by_a_seed = True
    """Whether a reset with a seed is known to leave nothing of earlier episodes."""
    dynamics: Dynamics
    source: object = None
    """What the dynamics were built from. Twins of one env with equal sources are interchangeable."""
    mdp: FiniteMDP | None = None
    """If set, `dynamics.observe()` is a state of this table."""
    observe: Callable[[Array], Any] | None = None
    """Turns a batch of those states into observations, if they are not observations already."""
    inner: Any = None
    """If it is the twin of a wrapper, the twin of the env inside."""
    leaves: Any = None
    """If a wrapper changes observations, their pieces. `dynamics.observe()` is then all their numbers."""
    statistics: tuple[Any, ...] = ()
    """The wrapper's objects of which the dynamics keep a copy, and which no other twin may share."""

    def __init__(self, env: Any) -> None:
        self.env, self.observation_space = env, env.observation_space

    def layers(self) -> list[Any]:
        """This twin and those inside it, outermost first."""
        return [self] if self.inner is None else [self, *self.inner.layers()]

    def signature(self) -> Hashable:
        """Among envs that run the same code, one replay speaks for all whose twins have this signature."""
        return None

    def check_compilable(self) -> None:
        """Raise `NoStandIn` if the fused loop would not do as the env does, for a reason that planning can ignore."""
        random = self.env._np_random  # `np_random` would make one
        usual = random is None or (
            type(random) is np.random.Generator and type(random.bit_generator) is np.random.PCG64
        )
        if self.env.render_mode == "human":
            raise NoStandIn('with render_mode="human", the env renders at each step')
        if not usual:
            raise NoStandIn("the env draws from another kind of generator than NumPy's default")

    def masks(self, source: str | bool) -> Array | None:
        """For each state, the mask that the env gives there through `source`, "env" or "info", if that is known."""
        return None

    def steps_allowed(self) -> int:
        """After this many steps the env changes and needs a new twin."""
        return NEVER

    def pull(self) -> None:
        """Copy the env's state into the dynamics."""

    def push(self, steps: int, episodes: int) -> None:
        """Copy the state back, after that many steps and resets."""


class DynamicsTwin(Twin):
    """The env keeps its state in its dynamics, so there is nothing to copy."""

    def pull(self) -> None:
        _require_reset(self.env.episodes)

    def push(self, steps: int, episodes: int) -> None:
        self.env.episodes += episodes


class BanditTwin(DynamicsTwin):
    def __init__(self, env: DynamicsEnv) -> None:
        super().__init__(env)
        self.source = self.dynamics = dynamics = env.dynamics
        if not (vars(type(dynamics)).get("trusted") and unmodified(dynamics, type(dynamics), "observe")):
            raise NoStandIn("its dynamics are not the library's own")
        require_discrete(env.action_space, env.n_actions)
        seen = dynamics.observe()
        if isinstance(seen, np.ndarray):
            require_vector(env.observation_space, seen.size, seen.dtype)
        else:
            require_discrete(env.observation_space, 1)
        arms, features = env.n_actions, np.size(seen)
        shapes = {"means": (arms,), "pulls": (arms,), "weights": (arms, features), "context": (features,)}
        for name, field in dynamics.fields.items():
            if isinstance(field, Reference) and name in shapes:
                array = getattr(dynamics, name)
                if getattr(array, "shape", ()) != shapes.get(name) or not array.flags.writeable:
                    raise NoStandIn(f"`{name}` of its dynamics does not fit its spaces")
                Reference.__set__(field, dynamics, array)  # a resize in place may have moved its memory

    def signature(self) -> Hashable:
        return self.dynamics.layout()


class TableTwin(Twin):
    """For an env that samples `mdp`, and keeps its state and last action in the attributes that `names` gives."""

    has_table = True
    mdp: FiniteMDP
    names: tuple[str, str]
    always_draws = False

    def check_compilable(self) -> None:
        super().check_compilable()
        mdp = self.mdp
        for array in mdp.start, mdp.offsets, mdp.probabilities, mdp.next_states, mdp.rewards, mdp.terminated:
            if not isinstance(array, np.ndarray) or array.flags.writeable:
                raise NoStandIn("an array of its table was replaced after the table was checked")

    @cached_property
    def dynamics(self) -> TableDynamics:  # type: ignore[override]
        return TableDynamics(self.mdp, self.always_draws)

    def pull(self) -> None:
        state, action = getattr(self.env, self.names[0]), getattr(self.env, self.names[1])
        if not (0 <= state < self.mdp.n_states and state == int(state)):
            raise ValueError(f"the env's state {state} is outside 0 to {self.mdp.n_states - 1}")
        self.dynamics.state, self.dynamics.last_action = state, -1 if action is None else action

    def push(self, steps: int, episodes: int) -> None:
        action = self.dynamics.last_action
        setattr(self.env, self.names[0], self.dynamics.state)
        setattr(self.env, self.names[1], None if action < 0 else action)


class FiniteTwin(TableTwin):
    names = "state", "last_action"
    also_follows = "mdp", "count_steps"

    def __init__(self, env: FiniteEnv) -> None:
        super().__init__(env)
        self.source = self.mdp = env.mdp
        self.observe = None if env.observes_index else env.observe
        require_discrete(env.action_space, self.mdp.n_actions)
        require_discrete(env.action_space, env.n_actions)
        if self.observe is None:
            require_discrete(env.observation_space, self.mdp.n_states)

    def signature(self) -> Hashable:
        return self.observe is None, self.mdp.width > 1, self.mdp.reward_stds is None

    def check_compilable(self) -> None:
        super().check_compilable()
        if not method_unmodified(self.env, FiniteEnv, "action_masks"):
            raise NoStandIn("its masks are not its table's")
        if self.observe is not None:
            self.source = self.mdp, self._observations()

    def _observations(self) -> bytes:
        """What `observe` gives now, after a check that it fits the space and depends on nothing but the state.

        The library's own `observe` is asked about the first and last states. A user's is asked about all of them, or
        about as many as `MAX_CHECKED_NUMBERS` allows.
        """
        env, last = self.env, self.mdp.n_states - 1
        try:
            if "observe" not in vars(env) and code_of(type(env), type(env), "observe").change is None:
                return _checked_observations(env, np.array([0, last]))
            count = min(last + 1, max(2, MAX_CHECKED_NUMBERS // spaces.flatdim(env.observation_space)))
            count = last + 1 if type(env.observation_space) is spaces.Discrete else count
            env = copy.copy(env)
            env.np_random = np.random.default_rng(0)  # in case `observe` draws
            with GlobalRandom(0):
                return _checked_observations(env, np.linspace(0, last, count).round().astype(np.int64))
        except Exception as error:
            raise NoStandIn(f"its observations cannot be looked up: {error}") from error

    def masks(self, source: str | bool) -> Array | None:
        return self.env.mask_table(source)

    def steps_allowed(self) -> int:
        left = int(self.env.next_change - self.env.total_steps)
        return left if left > 0 else NEVER

    def pull(self) -> None:
        _require_reset(self.env.episodes)
        super().pull()

    def push(self, steps: int, episodes: int) -> None:
        super().push(steps, episodes)
        self.env.episodes += episodes
        self.env.count_steps(steps)


def _require_reset(episodes: int) -> None:
    if not episodes:
        raise ResetNeeded("call reset() before step()")


def _checked_observations(env: Any, states: Array) -> bytes:
    space, batch = env.observation_space, env.observe(states)
    if space.shape is None:  # a Tuple or Dict
        return pickle.dumps(batch)
    batch = np.asarray(batch)
    ends = [env.observe(int(state)) for state in states[[0, -1]]]
    if batch.shape != (len(states), *space.shape) or not np.array_equal(batch[[0, -1]], ends):
        raise ValueError("`observe` gives a batch of states other observations than it gives each")
    if type(space) is not spaces.Box and not all(map(space.contains, (batch.min(axis=0), batch.max(axis=0)))):
        raise ValueError(f"`observe` gives observations outside {space}")
    return batch.tobytes()
