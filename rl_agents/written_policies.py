"""Policies as people write them down: arrays, grids of actions or arrows, Q tables, and dicts of all these."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rl_envs.actions import action_names
from rl_envs.compiled import Array
from rl_envs.grids import GridWorld
from rl_envs.mdp import rounding_allowance
from rl_envs.wording import counted

SIGNS = {"up": "↑^u", "right": "→>r", "down": "↓vd", "left": "←<l"}
SIGNS |= {"up-right": "↗", "down-right": "↘", "down-left": "↙", "up-left": "↖"}
NEARLY = 0.05  # rows that sum to within this of 1 were meant as probabilities


class UnavailableError(ValueError):
    """The policy cannot answer that question."""


def checked_table(table: Array, n_states: int, n_actions: int, first_action: int = 0) -> Array:
    """An action for each state, counted from 0, or probabilities [states, actions] that sum to exactly 1."""
    if table.dtype.kind not in "biuf" or table.shape not in ((n_states,), (n_states, n_actions)):
        raise ValueError(
            f"a policy must have `predict`, or be a function, a dict, {counted(n_states, 'action')} in a row or "
            f"a grid, or probabilities or a Q table of shape ({n_states}, {n_actions}), not {table.dtype} of "
            f"shape {table.shape}"
        )
    if table.ndim == 1:
        good = (table >= first_action) & (table < first_action + n_actions)
        if table.dtype.kind == "f":
            good &= table == table.round()
        if not good.all():
            state, space = good.argmin(), spaces.Discrete(n_actions, start=first_action)
            raise ValueError(f"the policy's action {table[state]} in state {state} is outside {space}")
        return np.subtract(table, first_action, dtype=np.int64, casting="unsafe")
    totals, allowance = table @ np.ones(n_actions), rounding_allowance(n_actions)
    if not (table.min() >= 0 and abs(totals - 1).max() <= allowance):
        state = ((table >= 0).all(axis=1) & (abs(totals - 1) <= allowance)).argmin()
        raise ValueError(
            f"probabilities must be non-negative and sum to 1, but state {state} has {table[state]}; if these are "
            "action values, pass their argmax(axis=-1)"
        )
    return np.ascontiguousarray(table / totals[:, None])


def array_table(source: Any, n_states: int, n_actions: int, first_action: int = 0, legal: Any = None) -> Array:
    """`checked_table` of a user's array, whose states may be laid out as a grid.

    A Q table gives the first of the best actions that are `legal`, which is a mask [states, actions].
    """
    table = np.asarray(source)
    if table.ndim > 1 and table.shape[-1] == n_actions and table.size == n_states * n_actions and n_actions > 1:
        table = table.reshape(n_states, n_actions)
        if is_q_table(table):
            return greedy(table, legal)
    elif table.size == n_states and table.shape != (n_states, n_actions):
        table = table.ravel()
    return checked_table(table, n_states, n_actions, first_action)


def is_q_table(rows: Array) -> bool:
    """Whether `rows` [states, actions] are action values. Probabilities with a mistake in them are not.

    Those are told by half of the rows that are not 0 summing to about 1, or by being one positive number throughout.
    """
    if rows.dtype.kind not in "iuf" or np.isnan(rows).any():
        return False
    used = rows[rows.any(axis=1)]
    if not len(used):
        return True
    with np.errstate(invalid="ignore"):
        like_chances = abs(used.sum(axis=1) - 1) <= NEARLY
    return bool(like_chances.mean() < 0.5 and not 0 < rows.min() == rows.max())


def greedy(q: Array, legal: Any = None) -> Array:
    """The first of the best legal actions in each row."""
    if legal is not None:
        q = np.where(legal, np.maximum(q, np.finfo(float).min), -np.inf)
    return q.argmax(axis=-1)


def by_observation(policy: Mapping[Any, Any], observation_space: Any) -> Mapping[Any, Any]:
    """A dict with keys (observation, action) as a dict of dicts. Any other dict is returned as it is."""
    scalar = isinstance(observation_space, spaces.Discrete)
    pairs = all(isinstance(key, tuple) and len(key) == 2 and (scalar or isinstance(key[0], tuple)) for key in policy)
    if not (policy and pairs):
        return policy
    default = getattr(policy, "default_factory", None)
    nested: Any = defaultdict(lambda: defaultdict(default))
    for (observation, action), value in policy.items():
        nested[observation][action] = value
    return nested if default else dict(nested)


def action_row(answer: Any, space: Any, unlisted: float) -> Any:
    """A dict by action as a list. An action that it lacks has a defaultdict's default, or else is `unlisted`."""
    if not isinstance(answer, Mapping):
        return answer
    if stray := [action for action in answer if action not in range(space.start, space.start + space.n)]:
        raise ValueError(f"the policy has an entry for {stray[0]!r}, which is neither an action of {space} nor a state")
    default = answer.default_factory() if isinstance(answer, defaultdict) and answer.default_factory else unlisted
    return [answer.get(space.start + action, default) for action in range(space.n)]


def holds_q_values(policy: Mapping[Any, Any], space: Any) -> bool:
    """Whether the entries of a dict by observation are the rows of a Q table."""
    with contextlib.suppress(ValueError):  # its entries differ in form
        rows = np.array([action_row(answer, space, 0.0) for answer in policy.values()])
        return rows.shape[1:] == (space.n,) and space.n > 1 and is_q_table(rows)
    return False


def in_numbers(source: Any, env: Any) -> Any:
    """A policy that names actions, or is laid out by the cells of `env`, as a function. Others are left as they are.

    A cell that holds no action, such as a wall or the goal, is an error only if the policy is asked about it.
    """
    if not isinstance(env, gym.Env) or not isinstance(source, Mapping | list | tuple | np.ndarray | str):
        return source
    if isinstance(source, np.ndarray) and source.ndim == 1 and source.dtype.kind == "i":
        return source  # experiments score thousands of these
    shape, n_actions = _grid_shape(env), getattr(env.action_space, "n", 0)
    actions: dict[Any, int] = {}
    for action, name in enumerate(action_names(env) or ()):
        actions |= dict.fromkeys([name.lower(), *SIGNS.get(name, "")], action)

    if isinstance(source, Mapping):
        if not any(isinstance(answer, str) for answer in source.values()):
            actions = {}
        if shape and source and _is_by_cell(source, shape) and env.observation_space.shape != (2,):
            return _cell_policy(source, shape, actions, n_actions)
        named = {key: actions.get(each.lower(), each) for key, each in source.items() if isinstance(each, str)}
        return {**source, **named} if actions else source

    if isinstance(source, str):
        source = source.strip().splitlines()
    if shape and not isinstance(source, np.ndarray) and len(source) == shape[0] != shape[0] * shape[1]:
        source = [_words(row, shape[1]) if isinstance(row, str) else row for row in source]
    table = np.asarray(source)
    table = table.astype(str) if table.dtype.kind == "S" else table
    if shape and table.shape[:2] == shape[::-1] != shape and table.shape != (shape[0] * shape[1], n_actions):
        raise ValueError(f"the policy's grid has shape {table.shape[:2]}, but the env has {shape}: transpose it")
    if shape and table.shape in (shape, (shape[0] * shape[1],)):
        if table.dtype.kind in "OU" or (table.shape == shape and not (table >= 0).all()):
            return _cell_policy(table.reshape(shape), shape, actions, n_actions)
    elif table.dtype.kind == "U" and table.ndim == 1 and all(word.lower() in actions for word in table):
        return [actions[word.lower()] for word in table]
    return table


def _words(row: str, width: int) -> list[str]:
    return row.split() if len(row.split()) == width else list(row)


def _grid_shape(env: Any) -> tuple[int, int] | None:
    """The rows and columns of an env that observes which cell it is in, as ours and Gymnasium's grids do."""
    bare = env.unwrapped
    shape: Any = getattr(bare, "shape", (getattr(bare, "nrow", 0), getattr(bare, "ncol", 0)))
    if not (isinstance(shape, tuple) and len(shape) == 2 and env.observation_space == bare.observation_space):
        return None
    return shape if isinstance(bare, GridWorld) or getattr(env.observation_space, "n", -1) == np.prod(shape) else None


def _is_by_cell(source: Mapping[Any, Any], shape: tuple[int, int]) -> bool:
    """Keys (row, column) are told from keys (state, action) by their range, and by entries that are not values."""
    inside = all(
        isinstance(key, tuple) and len(key) == 2 and key[0] in range(shape[0]) and key[1] in range(shape[1])
        for key in source
    )
    return inside and all(isinstance(answer, str | int | np.integer | None) for answer in source.values())


def _cell_policy(entries: Any, shape: tuple[int, int], actions: dict[Any, int], n_actions: int) -> Any:
    """The function from an observation to the action in `entries[row, column]`."""
    actions = actions | {form(action): action for action in range(n_actions) for form in (int, str)}

    def policy(observation: Any) -> int:
        seen: Any = np.asarray(observation)
        seen = seen.argmax() if seen.dtype.kind == "f" else seen  # one-hot
        cell = tuple(seen.tolist()) if seen.ndim else divmod(int(seen), shape[1])
        entry = entries.get(cell) if isinstance(entries, Mapping) else entries.item(cell)
        if (key := entry.strip().lower() if isinstance(entry, str) else entry) not in actions:
            raise UnavailableError(f"the policy has {entry!r} in row {cell[0]}, column {cell[1]}, which is no action")
        return actions[key]

    return policy
