"""What an env does on reset and step, in a form that the fused loop can run."""

import copy
from functools import partial
from typing import Any, Final, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from rl_envs.compiled import Array, Part, compiled
from rl_envs.compiled.part import Constant, Scalar
from rl_envs.compiled.primitives import pick, prefetch
from rl_envs.compiled.random import Uniform, normal_quantile
from rl_envs.mdp import MAX_CACHED_OUTCOMES, FiniteMDP, make_read_only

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


class Outcomes(NamedTuple):
    """A table's outcomes, laid out for sampling. The arrays are those of `FiniteMDP`."""

    width: int
    """How many each pair has, or 0 if `offsets` must say."""
    shared: bool
    """Whether `thresholds` holds only one row, which serves for every pair."""
    thresholds: Array
    next_states: Array
    rewards: Array
    terminated: Array
    reward_stds: Array

    @classmethod
    def of(cls, mdp: FiniteMDP) -> "Outcomes":
        """Where pairs have few outcomes, each repeats its last one up to the same number."""
        width, counts = mdp.width, np.diff(mdp.offsets)
        columns = [
            mdp.next_states,
            mdp.rewards,
            mdp.terminated,
            *([] if mdp.reward_stds is None else [mdp.reward_stds]),
        ]
        no_noise = [np.zeros(1)] * (mdp.reward_stds is None)
        is_even = counts.min() == width
        if width == 1:
            return cls(1, True, np.zeros(1), *columns, *no_noise)
        if width > FEW_OUTCOMES or not (is_even or width * len(counts) <= MAX_CACHED_OUTCOMES):
            return cls(0, False, mdp.thresholds, *columns, *no_noise)
        thresholds = mdp.thresholds
        if not is_even:
            entries = np.minimum(mdp.offsets[:-1, None] + np.arange(width), mdp.offsets[1:, None] - 1).ravel()
            thresholds, *columns = make_read_only(*(column[entries] for column in (thresholds, *columns)))
        rows = thresholds.reshape(-1, width)
        row = rows[counts.argmax()]
        shared = all(((rows[:, k] == row[k]) | (counts == 1)).all() for k in range(width))
        return cls(width, shared, row if shared else thresholds, *columns, *no_noise)


_outcomes = WeakKeyDictionary[FiniteMDP, Outcomes]()


class TableDynamics(Dynamics, trusted=True):
    """Samples a `FiniteMDP`.

    With `always_draws` it draws a random number even where only one outcome is possible, as Gymnasium's envs do.
    """

    state: int = 0
    last_action: int = -1
    n_actions: int
    width: Final[int]
    shared: bool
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
        if mdp not in _outcomes:
            _outcomes[mdp] = Outcomes.of(mdp)
        super().__init__(n_actions=mdp.n_actions, offsets=mdp.offsets, **_outcomes[mdp]._asdict())
        self.always_draws, self.noisy = always_draws, mdp.reward_stds is not None
        self.start_states, self.start_thresholds = mdp.start_states, mdp.start_thresholds

    def reset(self, random: Uniform) -> None:
        count = len(self.start_states)
        draw = random.random() if self.always_draws or count > 1 else 0.0
        self.state = self.start_states[first_above(self.start_thresholds, 0, count, draw)]
        self.last_action = -1

    def step(self, action: int, random: Uniform) -> tuple[float, bool]:
        outcome = self.outcome(self.state * self.n_actions + action, self.draw(random))
        self.state, self.last_action = self.next_states[outcome], action
        reward = self.rewards[outcome]
        if self.noisy:
            reward += self.reward_stds[outcome] * normal_quantile(random.random())
        return reward, self.terminated[outcome]

    def draw(self, random: Uniform) -> float:
        return random.random() if self.always_draws or self.width != 1 else 0.0

    def move_to(self, state: int) -> None:
        self.state = state

    def outcome(self, pair: int, draw: float) -> int:
        """The index of the outcome that a uniform `draw` selects. `pair` is `state * n_actions + action`."""
        if self.width == 0:
            return first_above(self.thresholds, self.offsets[pair], self.offsets[pair + 1] - self.offsets[pair], draw)
        first = pair * self.width
        if self.shared:  # a branch, so that the processor counts while the action is still being chosen
            return first + self.passed(0, draw)
        prefetch(self.next_states, first)  # on a large table, all three then wait for memory together
        prefetch(self.rewards, first)
        return first + self.passed(first, draw)

    def passed(self, first: int, draw: float) -> int:
        """How many thresholds of the row from `first` on are at most `draw`."""
        count = 0
        for k in range(self.width - 1):
            count += self.thresholds[first + k] <= draw
        return count

    def observe(self) -> int:
        return self.state
