"""The fused loop under SB3's `VecNormalize`, whose statistics need the steps of all the envs before any is learned."""

from typing import Any

import numpy as np

from rl_agents.loops.fused import FusedLoop
from rl_agents.rules.replay import Normalizer
from rl_envs.compiled import Array
from rl_envs.twins.wrapped.vec_env import Member


class NormalizedLoop(FusedLoop, trusted=True):
    """Does with `members` what a `VecEnvDriver` does with the wrapper."""

    members: list[Member]
    normalizer: Normalizer  # by which a rule rescales its stored steps
    means: Array  # this and `scales` are the normalizer's, or empty
    scales: Array

    def __init__(self, members: list[Member], normalizer: Normalizer | None, **fields: Any) -> None:
        super().__init__(**fields)
        self.members, self.normalizer, size = members, normalizer or Normalizer(), len(members[0].batch.obs_rms.mean)
        self.means, self.scales = (getattr(normalizer, name, np.zeros(0))[:size] for name in ("means", "scales"))

    def step_all(self) -> bool:
        simulators, members, batch = self.simulators, self.members, self.members[0].batch
        for i in range(len(simulators)):
            simulator = simulators[i]
            simulator.interaction.choose()
            action = simulator.actions.get(simulator.interaction.action.get(0))
            members[i].step_ahead(action, simulator.random, simulator.elapsed + 1 >= simulator.limit)
        batch.update()
        if batch.norm_reward:
            self.normalizer.reward_scale = 1 / batch.ret_rms.std(0, batch.epsilon)
        for j in range(len(self.means)):
            self.means[j], self.scales[j] = batch.obs_rms.mean[j], 1 / batch.obs_rms.std(j, batch.epsilon)
        ended = False
        for i in range(len(simulators)):
            simulators[i].interaction.episode_return += batch.rewards[i] - members[i].reward()  # the env's own
            ended |= simulators[i].step()
        return ended
