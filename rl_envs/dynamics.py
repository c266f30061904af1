"""What an env does on reset and step, in a form that the fused loop can run."""

import copy
from functools import partial
from typing import Any, Final

import numpy as np

from rl_envs.compiled import Array, Part, compiled
from rl_envs.compiled.part import Constant, Scalar
from rl_envs.compiled.primitives import pick
from rl_envs.compiled.random import Uniform, normal_quantile
from rl_envs.mdp import FiniteMDP

FEW_OUTCOMES = 4  # up to this many, comparing a draw with each threshold is faster than a binary search


class Dynamics(Part, trusted=True):
    """An env's state and rules, in plain Python that can also be compiled. `DynamicsEnv` makes an env of it.

    Declare all that it keeps, as in `x: float = 0.0`: each field is an `int`, a `float`, a `bool` or an `np.ndarray`.
    The constructor takes them by name. `random` is the env's generator, and compiled code has its methods `random`,
    `uniform`, `integers`, `normal` and `standard_normal`, each for one number at a time.
    """

    def __init_subclass__(cls, trusted: bool = False) -> None:
        if taken := vars(cls).get("__annotations__", {}).keys() & {"address", *dir(Dynamics)}:
            raise TypeError(f"{cls.__name__} cannot have a field called {taken.pop()!r}; give it another name")
        super().__init_subclass__(trusted)
        for name, field in cls.fields.items():
            if isinstance(field, Constant) and not field.trusted:
                raise TypeError(f"declare {cls.__name__}.{name} without Final, as an int, a float or a bool")
            if isinstance(field, Scalar) and field.annotation == "int" and not field.trusted:
                field.convert = partial(_whole, name)

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        dynamics = super().__new__(cls)
        for name, value in cls.defaults.items():
            if isinstance(value, np.ndarray | Part):  # or all envs would share it
                setattr(dynamics, name, copy.deepcopy(value))
        return dynamics

    def reset(self, random: Any) -> None:
        """Begin an episode."""
        raise NotImplementedError(f"{type(self).__name__} needs a method reset(self, random)")

    def step(self, action: Any, random: Any) -> tuple[float, bool]:
        """Take an action: an int, or for a Box an array. Return the reward and whether the episode terminated."""
        raise NotImplementedError(f"{type(self).__name__} needs a method step(self, action, random)")

    def observe(self) -> Any:
        """What the agent sees: an int for a Discrete space, and otherwise a tuple or an array of numbers."""
        raise NotImplementedError(f"{type(self).__name__} needs a method observe(self)")


def _whole(name: str, value: Any) -> int:
    if (number := int(value)) != value:
        raise TypeError(f"{name} is declared as an int, so it cannot hold {value!r}; declare it as `{name}: float`")
    return number


@compiled
def first_above(thresholds: Array, first: int, count: int, draw: float) -> int:
    """The index of the first threshold above `draw`, among `count` of them from `first` on. The last is infinite.

    It tries the index that equally likely outcomes would give, and then a binary search.
    """
    guess = first + int(draw * count)
    if thresholds[guess] > draw and (guess == first or thresholds[guess - 1] <= draw):
        return guess
    while count > 1:
        half = count >> 1
        first = pick(thresholds[first + half - 1] <= draw, first + half, first)
        count -= half
    return first


class TableDynamics(Dynamics, trusted=True):
    """Samples a `FiniteMDP`.

    With `always_draws` it draws a random number even where only one outcome is possible, as Gymnasium's envs do.
    """

    state: int = 0
    last_action: int = -1
    n_actions: int
    width: Final[int]  # the most outcomes of any state and action, or 0 if that is over FEW_OUTCOMES
    shared_thresholds: int  # see FiniteMDP.shared_thresholds
    always_draws: Final[bool]
    noisy: Final[bool]
    offsets: Array
    thresholds: Array
    next_states: Array
    rewards: Array
    reward_stds: Array
    terminated: Array
    start_states: Array
    start_thresholds: Array

    def __init__(self, mdp: FiniteMDP, always_draws: bool = False) -> None:
        self.n_actions, self.always_draws = mdp.n_actions, always_draws
        self.width = mdp.width if mdp.width <= FEW_OUTCOMES else 0
        self.shared_thresholds = mdp.shared_thresholds if self.width > 1 else -1
        self.noisy = mdp.reward_stds is not None
        self.reward_stds = np.zeros(1) if mdp.reward_stds is None else mdp.reward_stds
        self.thresholds = np.zeros(1) if mdp.width == 1 else mdp.thresholds
        self.offsets, self.next_states = mdp.offsets, mdp.next_states
        self.rewards, self.terminated = mdp.rewards, mdp.terminated
        self.start_states, self.start_thresholds = mdp.start_states, mdp.start_thresholds

    def reset(self, random: Uniform) -> None:
        count = len(self.start_states)
        draw = random.random() if self.always_draws or count > 1 else 0.0
        self.state = self.start_states[first_above(self.start_thresholds, 0, count, draw)]
        self.last_action = -1

    def step(self, action: int, random: Uniform) -> tuple[float, bool]:
        draw = random.random() if self.always_draws or self.width != 1 else 0.0
        outcome = self.outcome(self.state * self.n_actions + action, draw)
        self.state, self.last_action = self.next_states[outcome], action
        reward = self.rewards[outcome]
        if self.noisy:
            reward += self.reward_stds[outcome] * normal_quantile(random.random())
        return reward, self.terminated[outcome]

    def move_to(self, state: int) -> None:
        self.state = state

    def outcome(self, pair: int, draw: float) -> int:
        """The index of the outcome that a uniform `draw` selects. `pair` is `state * n_actions + action`."""
        if self.width == 1:
            return pair
        first, end = self.offsets[pair], self.offsets[pair + 1]
        if self.shared_thresholds < 0 or end - first != self.width:
            return first_above(self.thresholds, first, end - first, draw)
        passed = 0  # this does not depend on the pair, so the processor can work on it while the action is chosen
        for k in range(self.width - 1):
            passed += self.thresholds[self.shared_thresholds + k] <= draw
        return first + passed

    def observe(self) -> int:
        return self.state
