"""Convert between a `FiniteMDP` and the arrays `T[s, a, s′]` and `R`, dense or sparse, or from a `P` table."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rl_envs.compiled import Array
from rl_envs.mdp import MAX_OUTCOMES, FiniteMDP, check_size, make_read_only, rescaled
from rl_envs.settings import flag, numbers, one_of, whole

# For each order, the axes of the state, the action and the next state.
AXES = {"state-first": (0, 1, 2), "action-first": (1, 0, 2), "action-last": (0, 2, 1)}


class _Arrays(NamedTuple):
    T: Any
    R: Array
    start: Array
    terminal: Array
    legal: Array | None


class Arrays(_Arrays):
    """An MDP as arrays, under the names that `FiniteMDP.from_arrays` and `MDP-v0` take."""

    def _asdict(self) -> dict[str, Any]:
        return super()._asdict() | {"order": "state-first"}


def _is_sparse(value: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


def _is_sparse_list(value: Any) -> bool:
    holds_objects = isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1
    return (holds_objects or isinstance(value, list | tuple)) and any(map(_is_sparse, value))


def _read(name: str, given: Any, order: str | None) -> Any:
    """A dense array of numbers, or a sparse one in COO form. With three axes, they come out as (s, a, s′)."""
    if _is_sparse_list(given):
        from scipy.sparse import coo_array, hstack

        n = np.shape(given[0])[0]
        if not all(np.shape(matrix) == (n, n) for matrix in given):
            raise ValueError(f"a list for {name} must hold one (states, states) matrix for each action")
        check_size(n, n * len(given))
        return coo_array(hstack(list(map(coo_array, given))), dtype=np.float64).reshape(n, len(given), n)
    if _is_sparse(given):
        from scipy.sparse import coo_array

        array = coo_array(given, dtype=np.float64)
    elif isinstance(given, np.ndarray) and given.dtype.kind in "biuf":
        array = np.asarray(given)
    else:
        try:
            array = np.asarray(given, np.float64)
        except (TypeError, ValueError):
            raise ValueError(f"{name} must be an array of numbers, with rows of equal length") from None
    if array.ndim != 3:
        if order == "action-first" and name == "T":
            raise ValueError(f"with order={order!r}, T must have shape (actions, states, states), not {array.shape}")
        return array
    fitting = (axes for axes in AXES.values() if array.shape[axes[0]] == array.shape[axes[2]])
    return array.transpose(AXES[order] if order else next(fitting, (0, 1, 2)))


def _swapped(array: Any) -> Any:
    return array.transpose((1, 0, 2))


def _depends_on_order(array: Any) -> bool:
    """Whether `array` has three axes of one length, and swapping the first two changes it."""
    if array.ndim != 3 or len(set(array.shape)) > 1:
        return False
    return bool((array != _swapped(array)).sum() if _is_sparse(array) else not np.array_equal(array, _swapped(array)))


def _two_orders(name: str) -> ValueError:
    return ValueError(
        f"there are as many actions as states, so {name} can be read as {name}[s, a, s′] or, as pymdptoolbox has it, "
        f"as {name}[a, s, s′]. Say which with order='state-first' or order='action-first', as in "
        "gym.make('rl_envs/MDP-v0', T=T, R=R, order='state-first'). An R with two axes is R[s, a] either way"
    )


def _dimensions(T: Any, order: str | None) -> tuple[int, int]:
    if T.ndim == 3 and T.shape[0] == T.shape[2] and all(T.shape):
        return T.shape[0], T.shape[1]
    if T.ndim == 2 and all(T.shape) and T.shape[0] % T.shape[1] == 0:
        return T.shape[1], T.shape[0] // T.shape[1]
    raise ValueError(
        f"T must have shape (states, actions, states) or (states * actions, states), not {T.shape}"
        + (f" as order={order!r} reads it" if order and T.ndim == 3 else "")
    )


def _entries(T: Any, n_states: int) -> tuple[Array, Array, Array]:
    """The pair, next state and probability of each entry of `T` that is not 0, in order."""
    if _is_sparse(T):
        check_size(n_states, T.nnz)
        T = T.reshape(-1, n_states).tocsr().tocoo()
        kept = T.data != 0
        return T.row[kept].astype(np.int64), T.col[kept], T.data[kept]
    check_size(n_states, int(np.count_nonzero(T)))
    places = np.nonzero(T)
    return np.ravel_multi_index(places[:-1], T.shape[:-1]), places[-1], T[places]


def _by_pair(R: Any, n_states: int, n_actions: int) -> Any:
    """`R[a, s]`, a column `R[s]` and a flat `R[s * n_actions + a]` in the usual shapes, and any other `R` as it is."""
    if R.shape == (n_actions, n_states) and n_actions != n_states:
        return R.T
    if R.shape in ((n_states, 1), (n_states * n_actions,)):
        return (R.toarray() if _is_sparse(R) else R).reshape(n_states, -1) + np.zeros(n_actions)
    return R


def _rewards(R: Any, n_states: int, n_actions: int, pairs: Array, next_states: Array) -> Array:
    if R.shape in ((n_states, n_actions, n_states), (n_states * n_actions, n_states)):
        R = R.reshape(-1, n_states)
        return np.asarray((R.tocsr() if _is_sparse(R) else R)[pairs, next_states] if len(pairs) else [], np.float64)
    if R.shape in ((n_states,), (n_states, n_actions)):
        flat = np.asarray(R.toarray() if _is_sparse(R) else R, np.float64).ravel()
        return flat[pairs // n_actions if R.ndim == 1 else pairs]
    raise ValueError(
        f"R must have shape ({n_states},), ({n_states}, {n_actions}) or ({n_states}, {n_actions}, {n_states}), "
        f"not {R.shape}"
    )


def _terminal_mask(terminal: ArrayLike | None, n_states: int) -> Array:
    given = np.atleast_1d([] if terminal is None else sorted(terminal) if isinstance(terminal, set) else terminal)
    if given.dtype == bool and given.shape == (n_states,):
        return given
    if given.size and not (given.dtype.kind in "iu" and given.ndim == 1 and 0 <= given.min() <= given.max() < n_states):
        raise ValueError(f"terminal must list states from 0 to {n_states - 1}, or be a boolean mask of them")
    mask = np.zeros(n_states, bool)
    mask[given.astype(np.int64)] = True
    if n_states == 2 and mask.all():
        raise ValueError(f"terminal={given.tolist()} can list both states or be a mask of one; give it as booleans")
    if mask.sum() < given.size:
        raise ValueError("terminal lists a state twice; if it is a mask, give it as booleans")
    return mask


def _start(start: ArrayLike | None, terminal: Array) -> Array:
    if start is None:
        if terminal.all():
            raise ValueError("every state is terminal, so there is none to start in")
        return ~terminal / np.sum(~terminal)
    if np.ndim(start) == 0:
        return np.arange(len(terminal)) == whole("start", start, 0, len(terminal) - 1)
    if (chances := numbers("start", start)).shape != terminal.shape:
        raise ValueError(f"start must be a state, or a probability for each of the {len(terminal)} states")
    return rescaled(chances)


def _forbidden(R: Any, n_states: int, n_actions: int, pairs: Array, rewards: Array) -> Array:
    """The mask [states, actions] of the actions that pay -inf: on a possible move or, if they have none, on staying."""
    mask, empty = np.zeros(n_states * n_actions, bool), np.ones(n_states * n_actions, bool)
    mask[pairs[rewards == -np.inf]], empty[pairs] = True, False
    mask[empty] = _rewards(R, n_states, n_actions, np.flatnonzero(empty), np.flatnonzero(empty) // n_actions) == -np.inf
    return mask.reshape(n_states, n_actions)


def _legal_mask(legal: ArrayLike | None, terminal: Array, forbidden: Array) -> Array:
    shape = forbidden.shape
    given = np.ones(shape, bool) if legal is None else np.asarray(legal)
    if given.shape != shape or not ((given == 0) | (given == 1)).all():
        raise ValueError(f"legal must be a boolean mask of shape {shape}")
    mask = given.astype(bool) & ~forbidden
    mask[terminal & ~mask.any(axis=1)] = True
    if not mask.any(axis=1).all():
        raise ValueError(
            f"state {mask.any(axis=1).argmin()} has no legal action; if it ends the episode, name it in terminal"
        )
    return mask


def _terminal_rewards(R: Any, ends: Array, allowed: Array, pairs: Array, chances: Array, rewards: Array) -> Array:
    """The mean reward of each legal action in each terminal state, and 0 elsewhere: shape (states, actions)."""
    n_states, n_actions = allowed.shape
    own = np.flatnonzero(ends[:, None] & allowed)
    means = np.zeros(allowed.size)
    means[own] = _rewards(R, n_states, n_actions, own, own // n_actions)  # for staying, where T's row is empty
    if R.shape not in ((n_states,), (n_states, n_actions)) and (inside := np.isin(pairs, own)).any():
        totals = np.bincount(pairs[inside], (chances * rewards)[inside], allowed.size)
        means[pairs[inside]] = totals[pairs[inside]]
    return np.where(np.isfinite(means), means, 0.0).reshape(n_states, n_actions)


def _paid_on_entry(own_rewards: Array, ends: Array, pairs: Array, next_states: Array, rewards: Array) -> bool:
    """Whether rewards by transition leave no doubt that the move into a terminal state pays for reaching it.

    So they do if they depend on the next state, or if that move pays just what the state's own rows repeat.
    """
    live = ~ends[pairs // own_rewards.shape[1]]
    pairs, next_states, rewards = pairs[live], next_states[live], rewards[live]
    entering = np.count_nonzero(own_rewards, axis=1)[next_states] > 0
    repeated = (own_rewards[next_states[entering]] == rewards[entering, None]).any(axis=1).all()
    return bool(repeated or ((pairs[1:] == pairs[:-1]) & (rewards[1:] != rewards[:-1])).any())


def from_arrays(
    T: Any,
    R: Any,
    start: ArrayLike | None,
    terminal: ArrayLike | None,
    legal: ArrayLike | None,
    order: str | None,
    pay_terminal: bool | None,
) -> FiniteMDP:
    """See `FiniteMDP.from_arrays`."""
    one_of("order", order, (None, *AXES))
    t_in_doubt, r_in_doubt = (order is None and not _is_sparse_list(given) for given in (T, R))
    T, R = _read("T", T, order), _read("R", R, order)
    n_states, n_actions = _dimensions(T, order)
    check_size(n_states, n_states * n_actions)
    R, ends = _by_pair(R, n_states, n_actions), _terminal_mask(terminal, n_states)
    pairs, next_states, chances = _entries(T, n_states)
    rewards = _rewards(R, n_states, n_actions, pairs, next_states)
    forbidden = _forbidden(R, n_states, n_actions, pairs, rewards)
    if t_in_doubt and _depends_on_order(T):
        allowed = _legal_mask(legal, np.ones_like(ends), forbidden.T if R.ndim == 3 else forbidden)
        if np.allclose(T.sum(axis=2).T[allowed & ~ends[:, None]], 1, atol=0.01):
            raise _two_orders("T")
        r_in_doubt = False  # empty rows rule out the other order
    if r_in_doubt and _depends_on_order(R) and n_actions == n_states == R.shape[0]:
        raise _two_orders("R")
    allowed = _legal_mask(legal, ends, forbidden)

    own_rewards = _terminal_rewards(R, ends, allowed, pairs, chances, rewards)
    if pay_terminal is None and own_rewards.any():
        by_transition = R.shape not in ((n_states,), (n_states, n_actions))
        if not (by_transition and _paid_on_entry(own_rewards, ends, pairs, next_states, rewards)):
            raise ValueError(
                f"terminal state {own_rewards.any(axis=1).argmax()} has a reward of its own in R, which can be read in "
                "two ways. With pay_terminal=True it is paid on one last step there, as in Russell and Norvig's third "
                "edition. With pay_terminal=False the episode ends on entry, and it is never paid"
            )
    if pay_terminal is not None and flag("pay_terminal", pay_terminal) and not ends.any():
        raise ValueError("pay_terminal would be ignored, since terminal names no state")
    own_rewards *= bool(pay_terminal)

    # A legal action's outcomes are its entries of T, and an illegal one's are those of its state's first legal action.
    # In a terminal state each action gets one new outcome, appended below, which terminals there and ends the episode.
    counts = np.bincount(pairs, minlength=n_states * n_actions)
    source = np.where(allowed, np.arange(n_actions), allowed.argmax(axis=1)[:, None])
    source += np.arange(n_states)[:, None] * n_actions
    firsts, counts = (np.cumsum(counts) - counts)[source], counts[source]
    terminals = np.flatnonzero(ends)
    firsts[terminals], counts[terminals] = len(pairs) + np.arange(len(terminals) * n_actions).reshape(-1, n_actions), 1
    if not counts[allowed].all():
        state, action = np.argwhere(allowed & (counts == 0))[0]
        raise ValueError(
            f"action {action} in state {state} has probabilities that do not sum to 1: they are all 0. "
            "Name states that end an episode in terminal, and actions that cannot be taken in legal"
        )
    offsets = np.append(0, np.cumsum(counts))
    check_size(n_states, int(offsets[-1]))
    picked = np.repeat(firsts.ravel() - offsets[:-1], counts.ravel()) + np.arange(offsets[-1])
    chances = np.append(chances, np.ones(len(terminals) * n_actions))[picked]
    rewards = np.append(rewards, own_rewards.ravel()[source[terminals]])[picked]
    ends_on_entry = ends & ~own_rewards.any(axis=1)
    terminated = np.append(ends_on_entry[next_states], np.ones(len(terminals) * n_actions, bool))[picked]
    next_states = np.append(next_states, terminals.repeat(n_actions)).astype(np.int32)[picked]
    columns: Any = make_read_only(offsets, rescaled(chances, offsets), next_states, rewards, terminated)
    mask = None if legal is None and allowed.all() else allowed
    return FiniteMDP(n_actions, _start(start, ends), *columns, legal=mask)  # type: ignore[misc]


def from_outcomes(table: Any, start: ArrayLike | None, legal: ArrayLike | None) -> FiniteMDP:
    """See `FiniteMDP.from_outcomes`."""
    check_size(n_states := len(table), 0)
    try:
        states = [table[state] for state in range(n_states)]
        states = [each if isinstance(each, Mapping) else dict(enumerate(each)) for each in states]
        n_actions = len(actions := set().union(*states))
        if stray := actions - set(range(n_actions)):
            raise ValueError(f"a P table's states and actions must count from 0, but it has the action {stray.pop()!r}")
        check_size(n_states, n_states * n_actions)
        unlisted = np.array([[a not in each for a in range(n_actions)] for each in states], bool)
        # An action that is not listed acts as the first that is. A state that lists none ends the episode.
        firsts = [each[min(each)] if each else [(1, state, 0, True)] for state, each in enumerate(states)]
        rows = [each.get(a, first) for each, first in zip(states, firsts, strict=True) for a in range(n_actions)]
        offsets = np.cumsum([0, *map(len, rows)])
        check_size(n_states, offsets[-1])
        if not rows or any(len(outcome) != 4 for row in rows for outcome in row):
            raise TypeError
        columns = np.array([outcome for row in rows for outcome in row], np.float64).reshape(-1, 4).T
    except LookupError as missing:
        raise ValueError(f"a P table's states and actions must count from 0; {missing} is missing") from None
    except TypeError:
        raise ValueError("each outcome in a P table must be (probability, next state, reward, terminated)") from None
    chances, next_states, rewards, terminated = columns
    sources, ends = np.arange(n_states).repeat(np.diff(offsets[::n_actions])), np.ones(n_states, bool)
    ends[sources[(chances > 0) & ((terminated == 0) | (next_states != sources) | (rewards != 0))]] = False
    mask = _legal_mask(legal, unlisted.sum(axis=1) == n_actions, unlisted) if unlisted.any() else legal
    chances = rescaled(chances, offsets)
    return FiniteMDP(n_actions, _start(start, ends), offsets, chances, next_states, rewards, terminated, legal=mask)


def to_arrays(mdp: FiniteMDP, sparse: bool) -> Arrays:
    """See `FiniteMDP.to_arrays`."""
    from scipy.sparse import csr_array

    n_actions, possible = mdp.n_actions, mdp.probabilities > 0
    pairs = np.repeat(np.arange(mdp.n_states * n_actions), np.diff(mdp.offsets))[possible]
    states, next_states, ended = pairs // n_actions, mdp.next_states[possible], mdp.terminated[possible]
    chances, rewards = mdp.probabilities[possible], mdp.rewards[possible]

    terminal = np.ones(mdp.n_states, bool)
    terminal[states[~ended | (rewards != 0) | (next_states != states)]] = False
    start, legal = mdp.start.copy(), None if mdp.legal is None else mdp.legal.copy()
    if terminal.any():  # an exit that pays on leaving can lead to any terminal state, and needs no extra one
        exits = ended & (next_states == states) & ~terminal[states]
        next_states = np.where(exits, terminal.argmax(), next_states)
    if (stray := ended & ~terminal[next_states]).any():
        next_states = np.append(np.where(stray, mdp.n_states, next_states), [mdp.n_states] * n_actions)
        pairs = np.append(pairs, mdp.n_states * n_actions + np.arange(n_actions))
        chances, rewards = np.append(chances, np.ones(n_actions)), np.append(rewards, np.zeros(n_actions))
        terminal, start = np.append(terminal, True), np.append(start, 0.0)
        legal = None if legal is None else np.vstack([legal, np.ones(n_actions, bool)])

    n = len(start)
    if not sparse and n * n_actions * n > MAX_OUTCOMES:
        raise ValueError(f"a dense T of {n:,} states is over the limit of {MAX_OUTCOMES:,} entries; pass sparse=True")
    T = csr_array((chances, (pairs, next_states)), shape=(n * n_actions, n))
    R = np.bincount(pairs, chances * rewards, n * n_actions).reshape(n, n_actions)
    return Arrays(T if sparse else T.toarray().reshape(n, n_actions, n), R, start, terminal, legal)
