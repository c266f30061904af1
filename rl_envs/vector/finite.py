"""The vector env of a `FiniteEnv`."""

from typing import Any

import numpy as np

from rl_envs.compiled import Array, Kernel
from rl_envs.dynamics import TableDynamics
from rl_envs.finite import FiniteEnv
from rl_envs.twins.original import unmodified
from rl_envs.vector.batch import ALL_VALID, Batch
from rl_envs.vector.env import CompiledVectorEnv


class TableBatch(Batch, trusted=True):
    """All copies share one table, and differ only in their state."""

    dynamics: TableDynamics
    states: Array
    last_actions: Array
    total_steps: Array

    def reset_copy(self, copy: int) -> None:
        self.dynamics.reset(self.arrays.streams)
        self.states[copy], self.last_actions[copy] = self.dynamics.state, -1

    def step_copy(self, copy: int, action: int) -> tuple[float, bool]:
        self.dynamics.state = self.states[copy]
        result = self.dynamics.step(action, self.arrays.streams)
        self.states[copy], self.last_actions[copy] = self.dynamics.state, action
        self.total_steps[copy] += 1
        return result


class FiniteVectorEnv(CompiledVectorEnv):
    """Many copies of a `FiniteEnv`. Where its table changes, each copy counts its own steps."""

    _env: FiniteEnv

    def _entries(self, env: Any) -> int:
        if not (isinstance(env, FiniteEnv) and unmodified(env, FiniteEnv, "action_masks")):
            raise TypeError(f"{env} is not an unwrapped FiniteEnv that steps by its table; use SyncVectorEnv")
        return super()._entries(env)

    def _build(self) -> None:
        self._change_steps, self._tables = zip(*sorted(self._env.tables.items()), strict=True)
        self._states = np.full(self.num_envs, self._env.state, np.int64)
        self._last_actions = np.full(self.num_envs, -1, np.int32)
        self._total_steps = np.zeros(self.num_envs, np.int64)
        shared: Any = {"states": self._states, "last_actions": self._last_actions, "total_steps": self._total_steps}
        batches = [TableBatch(arrays=self._arrays, dynamics=TableDynamics(table), **shared) for table in self._tables]
        self._resets = [Kernel(batch, "reset") for batch in batches]
        self._steps = [Kernel(batch, "step") for batch in batches]
        self.has_masks = self._env.has_masks

    def _table_indices(self) -> Array:
        """Which table each copy is on."""
        return np.searchsorted(self._change_steps, self._total_steps, side="right") - 1

    def _restart(self, index: int) -> None:
        self._total_steps[index] = 0

    def _reset_copies(self, chosen: Array) -> None:
        indices = self._table_indices() if len(self._tables) > 1 else 0
        for index, kernel in enumerate(self._resets):
            self._arrays.selected[:] = chosen & (indices == index)
            kernel.call()

    def _step_copies(self) -> int:
        if len(self._tables) == 1:
            return self._steps[0].call(1)
        indices = self._table_indices()
        for index, kernel in enumerate(self._steps):
            self._arrays.selected[:] = indices == index
            if (bad := kernel.call(0)) != ALL_VALID:
                return bad
            self._arrays.actions[indices == index] = 0  # an ignored action must not fail the next table's check
        return ALL_VALID

    def _observations(self) -> Array:
        states = self._states.copy()
        return states if self._env.observes_index else np.asarray(self._env.observe(states))

    def action_masks(self) -> Array:
        """Which actions are legal now: shape (copies, actions)."""
        if not self.has_masks:
            return np.ones((self.num_envs, self._env.n_actions), bool)
        masks = np.take(self._tables[0].legal, self._states, axis=0)
        for step, table in zip(self._change_steps[1:], self._tables[1:], strict=True):
            masks[self._total_steps >= step] = table.legal[self._states[self._total_steps >= step]]
        return masks

    def _infos(self, chosen: Array | None = None) -> dict[str, Any]:
        if not self.has_masks:
            return {}
        masks = self.action_masks().view(np.int8)
        if chosen is None:
            return {"action_mask": masks, "_action_mask": np.ones(self.num_envs, bool)}
        return {"action_mask": masks * chosen[:, None], "_action_mask": chosen.copy()}

    def _copy_state_to(self, view: FiniteEnv, index: int) -> None:
        action = int(self._last_actions[index])
        vars(view).update(state=int(self._states[index]), last_action=None if action < 0 else action)
        view.set_total_steps(int(self._total_steps[index]))
