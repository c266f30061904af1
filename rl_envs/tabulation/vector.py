"""The native vector env of a tabulated env."""

from typing import Any

import numpy as np

from rl_envs.compiled import Array
from rl_envs.vector import FiniteVectorEnv


class TabulatedVectorEnv(FiniteVectorEnv):
    """Also takes `Tuple` and `Dict` observations, and a mask in `info` that is not that of `action_masks()`."""

    def _entries(self, env: Any) -> int:
        return super()._entries(env) if env.observation_space.shape is not None else int(env.n_actions)

    def _observations(self) -> Any:
        return self._env.observe(self._states.copy())

    def _last_observations(self, ended: Array) -> Any:
        return map(self._env.observe, self._states[ended])

    def _infos(self, chosen: Array | None = None) -> dict[str, Any]:
        if (masks := self._env.mask_table("info")) is None:
            return {}
        chosen = np.ones(self.num_envs, bool) if chosen is None else chosen.copy()
        return {"action_mask": (masks[self._states] & chosen[:, None]).view(np.int8), "_action_mask": chosen}
