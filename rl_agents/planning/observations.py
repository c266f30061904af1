"""From observations back to the states that gave them."""

from collections import defaultdict
from hashlib import blake2b
from itertools import cycle
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rl_agents.planning.graph import reachable
from rl_agents.planning.model import Model
from rl_envs.compiled import Array


class StateIndex:
    """Finds the states of a model by their observations. `values` helps where they differ in the steps taken."""

    def __init__(self, model: Model, values: Array | None = None) -> None:
        self.steps, self.values = model.steps, np.zeros(model.mdp.n_states) if values is None else values
        self.space, self.n_states = model.observation_space, model.mdp.n_states
        self.candidates: dict[bytes, list[int]] | None = None
        if model.observe is not None:
            groups = defaultdict(list)
            rows = (row for batch in model.batches() for row in _numbers(self.space, batch))
            for state, row in enumerate(rows):
                groups[_key(row)].append(state)
            met = reachable(model.mdp)
            self.candidates = {key: [s for s in group if met[s]] or group[:1] for key, group in groups.items()}

    def states(self, observation: Any, table: Array, steps: Any = None) -> Any:
        """The state of one observation, or of each in a batch. States that look alike must agree in `table`.

        :param steps: how many steps each episode has taken, if that is known.
        """
        if self.candidates is None:
            if isinstance(observation, int | np.integer) and 0 <= observation < self.n_states:
                return np.int64(observation)
            states = np.asarray(observation)
            if states.dtype.kind not in "iu" or states.ndim > 1 or ((states < 0) | (states >= self.n_states)).any():
                raise ValueError(f"observation {observation!r} is outside {self.space}")
            return states.astype(np.int64)[()]
        rows, found = _numbers(self.space, observation), []
        for row, step in zip(np.atleast_2d(rows), cycle(np.ravel(steps))):
            group = self.candidates.get(_key(row))
            if group is None:
                raise ValueError(f"no state has the observation {row}")
            group = group if self.steps is None else self._at_step(np.array(group), self.steps[group], step)
            if len(group) > 1 and not np.allclose(table[group], table[group[0]], rtol=1e-9, atol=0):
                raise ValueError(
                    f"states {group[:5]} share the observation {row} but not the answer; "
                    "index the solution's v, q or policy by state instead"
                )
            found.append(group[0])
        return np.array(found, np.int64).reshape(rows.shape[:-1])[()]

    def _at_step(self, group: Array, steps: Array, step: int | None) -> list[int]:
        """If the step is not known, take the last at which time has cost nothing yet: its policy wastes no steps."""
        if step is None:
            as_good = np.isclose(self.values[group], self.values[group[steps.argmin()]], rtol=1e-12, atol=0)
            step = steps[as_good].max()
        return group[steps == steps[abs(steps - step).argmin()]].tolist()  # type: ignore[no-any-return]


def _key(row: Array) -> bytes:
    return blake2b(row.tobytes(), digest_size=16).digest()


def _numbers(space: gym.Space[Any], observation: Any) -> Array:
    """One observation as a row of numbers, or a batch as a matrix."""
    if isinstance(space, spaces.Dict):
        return np.concatenate([_numbers(part, observation[key]) for key, part in space.items()], axis=-1)
    if isinstance(space, spaces.Tuple):
        if isinstance(observation, list | np.ndarray) and np.ndim(observation) == 2:  # one row an observation
            observation = np.transpose(observation)
        if np.isscalar(observation) or len(observation) != len(space):
            raise ValueError(f"observation {observation!r} is outside {space}")
        return np.concatenate([_numbers(*pair) for pair in zip(space, observation, strict=True)], axis=-1)
    shape, array = space.shape or (), np.asarray(observation, float)
    if shape not in (array.shape, array.shape[1:]):
        raise ValueError(f"an observation of shape {array.shape} is outside {space}")
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        array = array.astype(space.dtype).astype(float)
    return array.reshape(*array.shape[: array.ndim - len(shape)], int(np.prod(shape))) + 0.0  # -0.0 becomes 0.0
