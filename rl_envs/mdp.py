"""A finite Markov decision process as one sparse table. Steps, the fused loop and the planners all read it."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, ParamSpec

import numpy as np
from numpy.typing import ArrayLike

from rl_envs.compiled import Array
from rl_envs.fixed import FixedAttributes
from rl_envs.wording import counted

if TYPE_CHECKING:
    from rl_envs.arrays import Arrays

MAX_STATES = 16_000_000
MAX_OUTCOMES = 200_000_000
TOLERANCE = 1e-6
MAX_CACHED_OUTCOMES = 4_000_000

Outcome = tuple[float, int, float, bool]
P = ParamSpec("P")


def check_size(n_states: int, n_outcomes: int) -> None:
    """Refuse a table that is too large. Call this before building its arrays."""
    if n_states > MAX_STATES:
        raise ValueError(f"{n_states:,} states is over the limit of {MAX_STATES:,}")
    if n_outcomes > MAX_OUTCOMES:
        raise ValueError(f"{n_outcomes:,} transitions is over the limit of {MAX_OUTCOMES:,}")


def make_read_only(*arrays: Array) -> tuple[Array, ...]:
    """Make new arrays read-only, so that a `FiniteMDP` takes them over with no copy."""
    for array in arrays:
        array.flags.writeable = False
    return arrays


def rounding_allowance(n_terms: Any) -> Any:
    """How far from 1 the sum of that many probabilities may be, when each was written to six decimal places."""
    return TOLERANCE * np.clip(n_terms, 10, 10_000)


def rescaled(probabilities: ArrayLike, offsets: Array | None = None) -> Array:
    """Make each run of `probabilities` between `offsets`, or all of them, sum to 1 where it misses only by rounding."""
    chances = np.asarray(probabilities, np.float64)
    counts = np.diff([0, chances.size] if offsets is None else offsets)
    if chances.ndim != 1 or not counts.all():  # `FiniteMDP` says what is wrong
        return chances
    totals = np.add.reduceat(chances, np.cumsum(counts) - counts)
    rounded = (abs(totals - 1) > 1e-12) & (abs(totals - 1) <= rounding_allowance(counts))
    return chances / np.where(rounded, totals, 1).repeat(counts) if rounded.any() else chances


def _frozen(values: ArrayLike, dtype: type, name: str, shape: tuple[int, ...] | None = None) -> Array:
    """A read-only array that nothing else can write to. One that is read-only already is shared, not copied."""
    given = np.asarray(values)
    shared = given.dtype == dtype and given.flags.c_contiguous and given.flags.owndata and not given.flags.writeable
    with np.errstate(invalid="ignore"):
        array = given if shared else np.array(given, dtype, order="C")
    if array.dtype.kind in "ib" and given.dtype != dtype and not np.array_equal(array, given):
        raise ValueError(f"{name} must be {'true or false' if dtype is np.bool_ else 'whole numbers within range'}")
    if array.shape != (shape or (array.size,)):
        raise ValueError(f"{name} must have shape {shape or '(n,)'}, not {array.shape}")
    array.flags.writeable = False
    return array


class FiniteMDP(FixedAttributes):
    """For each state and action, an ordered list of outcomes. It is checked when made and never changes.

    The outcomes of action `a` in state `s` are entries `offsets[p]` to `offsets[p + 1]` of the outcome arrays, with
    `p = s * n_actions + a`, the index of the pair. Every pair has at least one. Termination belongs to the outcome,
    not to the state.

    :param n_actions: how many actions each state has.
    :param start: the probability of starting in each state. Its length is the number of states.
    :param offsets: where each pair's outcomes begin, and then their total number.
    :param probabilities: each outcome's probability.
    :param next_states: each outcome's next state.
    :param rewards: each outcome's mean reward.
    :param terminated: whether each outcome ends the episode.
    :param reward_stds: the standard deviation of Gaussian noise on each outcome's reward, if there is any.
    :param legal: which actions agents that mask, and planners, may take: shape (states, actions). None allows all.
    """

    _advice = "Edit the arrays that to_arrays() gives, and make a new env of them with gym.make('rl_envs/MDP-v0', ...)"

    def __init__(
        self,
        n_actions: int,
        start: ArrayLike,
        offsets: ArrayLike,
        probabilities: ArrayLike,
        next_states: ArrayLike,
        rewards: ArrayLike,
        terminated: ArrayLike,
        reward_stds: ArrayLike | None = None,
        legal: ArrayLike | None = None,
    ) -> None:
        check_size(np.size(start), np.size(probabilities))
        self.start = _frozen(start, np.float64, "start")
        self.n_states, self.n_actions = len(self.start), int(n_actions)
        if self.n_states < 1 or self.n_actions < 1:
            raise ValueError("an MDP needs at least one state and one action")
        self.offsets = _frozen(offsets, np.int64, "offsets", (self.n_states * self.n_actions + 1,))
        self.probabilities = _frozen(probabilities, np.float64, "probabilities")
        shape = self.probabilities.shape
        self.next_states = _frozen(next_states, np.int32, "next_states", shape)
        self.rewards = _frozen(rewards, np.float64, "rewards", shape)
        self.terminated = _frozen(terminated, np.bool_, "terminated", shape)
        self.reward_stds = None if reward_stds is None else _frozen(reward_stds, np.float64, "reward_stds", shape)
        self.legal = None if legal is None else _frozen(legal, np.bool_, "legal", (self.n_states, self.n_actions))
        self._check()
        self.width = int(np.diff(self.offsets).max())
        """The most outcomes that any pair has."""

    def _check(self) -> None:
        if self.offsets[0] != 0 or self.offsets[-1] != len(self.probabilities):
            raise ValueError("offsets must run from 0 to the number of outcomes")
        self._require(self.offsets[1:] > self.offsets[:-1], "has no outcome", by_pair=True)
        self._require(self.probabilities >= 0, "has a negative or NaN probability")
        totals = np.add.reduceat(self.probabilities, self.offsets[:-1])
        self._require(
            abs(totals - 1) <= TOLERANCE, "has probabilities that do not sum to 1 to six places", by_pair=True
        )
        inside = (self.next_states >= 0) & (self.next_states < self.n_states)
        self._require(inside, f"leads to a state outside 0 to {self.n_states - 1}")
        self._require(np.isfinite(self.rewards), "has a NaN or infinite reward")
        if self.reward_stds is not None:
            self._require(np.isfinite(self.reward_stds) & (self.reward_stds >= 0), "has an invalid reward_stds entry")
        if not ((self.start >= 0).all() and abs(self.start.sum() - 1) <= TOLERANCE):
            raise ValueError(f"start probabilities must be non-negative and sum to 1, not {self.start.sum():g}")
        if self.legal is not None and not self.legal.any(axis=1).all():
            raise ValueError(f"state {self.legal.any(axis=1).argmin()} has no legal action")

    def _require(self, good: Array, fault: str, by_pair: bool = False) -> None:
        if not good.all():
            first = int(good.argmin())
            pair = first if by_pair else int(np.searchsorted(self.offsets, first, side="right")) - 1
            raise ValueError(f"action {pair % self.n_actions} in state {pair // self.n_actions} {fault}")

    @classmethod
    def from_outcomes(
        cls, table: Mapping[int, Any] | Sequence[Any], start: ArrayLike | None = None, legal: ArrayLike | None = None
    ) -> "FiniteMDP":
        """Read Gymnasium's `P` form: `table[s][a]` lists (probability, next state, reward, terminated).

        :param start: a state, or the probability of each. By default all but the terminal states are equally likely.
        :param legal: a boolean mask of shape (states, actions). An action that a state does not list is illegal too.
        """
        from rl_envs.arrays import from_outcomes

        return from_outcomes(table, start, legal)

    @classmethod
    def from_branches(
        cls,
        start: ArrayLike,
        probabilities: ArrayLike,
        next_states: ArrayLike,
        rewards: ArrayLike,
        terminated: ArrayLike,
        reward_stds: ArrayLike | None = None,
        legal: ArrayLike | None = None,
    ) -> "FiniteMDP":
        """Read arrays that broadcast to (states, actions, outcomes). Outcomes of probability 0 are dropped."""
        given = [probabilities, next_states, rewards, terminated] + ([] if reward_stds is None else [reward_stds])
        shape = np.broadcast_shapes((np.size(start), 1, 1), *map(np.shape, given))  # type: ignore[arg-type]
        if len(shape) != 3 or shape[0] != np.size(start):
            raise ValueError(f"the arrays must broadcast to ({np.size(start)} states, actions, outcomes), not {shape}")
        check_size(shape[0], math.prod(shape))
        possible = np.broadcast_to(probabilities, shape) != 0
        offsets = np.append(0, np.cumsum(possible.sum(axis=2)))
        columns = make_read_only(*(np.broadcast_to(column, shape)[possible] for column in given))
        return cls(shape[1], start, offsets, *columns, legal=legal)  # type: ignore[misc]

    @staticmethod
    def from_arrays(
        T: Any,
        R: Any,
        start: ArrayLike | None = None,
        terminal: ArrayLike | None = None,
        legal: ArrayLike | None = None,
        *,
        order: str | None = None,
        pay_terminal: bool | None = None,
    ) -> "FiniteMDP":
        """Read dense or SciPy sparse arrays.

        :param T: probabilities: `T[s, a, s′]` in any `order`, `T[s * n_actions + a, s′]`, or a matrix for each action.
        :param R: rewards for acting in `s`: `R[s]`, `R[s, a]`, or by transition in any form of `T`. An action whose
            reward is -inf is illegal.
        :param start: a state, or the probability of each. By default all but the terminal states are equally likely.
        :param terminal: the states that end an episode, as a list or a boolean mask. Their rows of `T` may be 0.
        :param legal: a boolean mask of shape (states, actions). An illegal action's row is not read: it acts as its
            state's first legal action.
        :param order: `"state-first"` for `T[s, a, s′]`, `"action-first"` for `T[a, s, s′]` or `"action-last"` for
            `T[s, s′, a]`; the same goes for an `R` with three axes. The shapes tell, unless there are as many actions
            as states.
        :param pay_terminal: whether a terminal state's own reward is paid, on one last step in that state. It is needed
            where `R` gives one a reward.
        """
        from rl_envs.arrays import from_arrays

        return from_arrays(T, R, start, terminal, legal, order, pay_terminal)

    def to_arrays(self, sparse: bool = False) -> "Arrays":
        """`T[s, a, s′]`, the mean rewards `R[s, a]`, `start`, `terminal` and `legal`. Every state keeps its values.

        Outcomes that end the episode anywhere but in an absorbing state lead to one extra, terminal state. Those that
        end it without moving lead to the first absorbing state, if there is one.

        :param sparse: give `T` as a CSR array of shape (states * actions, states).
        """
        from rl_envs.arrays import to_arrays

        return to_arrays(self, sparse)

    def outcomes(self, state: int, action: int) -> list[Outcome]:
        """The (probability, next state, mean reward, terminated) of each outcome, in order."""
        if not (0 <= state < self.n_states and 0 <= action < self.n_actions):
            raise IndexError(f"there is no action {action} in state {state}")
        pair = state * self.n_actions + action
        row = slice(self.offsets[pair], self.offsets[pair + 1])
        columns = self.probabilities, self.next_states, self.rewards, self.terminated
        return list(zip(*(column[row].tolist() for column in columns), strict=True))

    @cached_property
    def thresholds(self) -> Array:
        """Each pair's cumulative probabilities. A uniform draw selects the first outcome whose total is above it."""
        if len(self.probabilities) == self.width * (len(self.offsets) - 1):
            return _thresholds(self.probabilities.reshape(-1, self.width)).ravel()
        thresholds, widths = np.empty_like(self.probabilities), np.diff(self.offsets)
        for width in np.flatnonzero(np.bincount(widths)):
            entries = self.offsets[:-1][widths == width, None] + np.arange(width)
            thresholds[entries] = _thresholds(self.probabilities[entries])
        return make_read_only(thresholds)[0]

    @cached_property
    def start_states(self) -> Array:
        """The states that an episode can start in."""
        return make_read_only(np.flatnonzero(self.start))[0]

    @cached_property
    def start_thresholds(self) -> Array:
        """Like `thresholds`, over `start_states`."""
        return _thresholds(self.start[self.start_states])

    @cached_property
    def views(self) -> tuple[Any, ...]:
        """Offsets, thresholds, next states, rewards, terminations and reward noise, as Python indexes them fastest.

        The thresholds are None if no pair has several outcomes, and the noise is None if there is none.
        """
        thresholds = self.thresholds if self.width > 1 else None
        arrays = self.offsets, thresholds, self.next_states, self.rewards, self.terminated, self.reward_stds
        return tuple(None if array is None else array.data for array in arrays)

    def __repr__(self) -> str:
        sizes = {"state": self.n_states, "action": self.n_actions, "outcome": len(self.probabilities)}
        return f"FiniteMDP({', '.join(counted(size, noun) for noun, size in sizes.items())})"

    def __deepcopy__(self, memo: dict[int, Any]) -> "FiniteMDP":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        outcomes = self.probabilities, self.next_states, self.rewards, self.terminated, self.reward_stds
        return FiniteMDP, (self.n_actions, self.start, self.offsets, *outcomes, self.legal)


def _thresholds(probabilities: Array) -> Array:
    """Running totals along the last axis, infinite from the last possible outcome on so that rounding loses no draw."""
    totals = np.cumsum(probabilities, axis=-1)
    totals[totals == totals[..., -1:]] = np.inf
    return make_read_only(totals)[0]


def cached_if_small(build: Callable[P, FiniteMDP]) -> Callable[P, FiniteMDP]:
    """Reuse the tables that `build` made from equal arguments, since an experiment makes one env thousands of times."""
    tables: dict[Any, FiniteMDP] = {}

    @wraps(build)
    def cached(*args: P.args, **kwargs: P.kwargs) -> FiniteMDP:
        key = args, tuple(kwargs.items())
        if (table := tables.get(key)) is None:
            table = build(*args, **kwargs)
            if len(table.rewards) <= MAX_CACHED_OUTCOMES:
                held = sum(len(other.rewards) for other in [table, *tables.values()])
                if held > MAX_CACHED_OUTCOMES or len(tables) >= 32:
                    tables.clear()
                tables[key] = table
        return table

    return cached
