"""Stand-ins for Gymnasium's FrozenLake, CliffWalking and Taxi, made from their `P` tables, and for Blackjack."""

from typing import Any

import numpy as np
from gymnasium.envs.toy_text import BlackjackEnv, CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from rl_envs.compiled import Array
from rl_envs.twins.blackjack import BlackjackTwin
from rl_envs.twins.tables import read_outcomes
from rl_envs.twins.twin import NoStandIn, TableTwin, require_discrete


class ToyTextTwin(TableTwin):
    names = "s", "lastaction"
    always_draws = True

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        if getattr(env, "fickle_passenger", False):
            raise NoStandIn("Taxi's P table leaves out the fickle passenger's change of destination")
        self.source = self.mdp = read_outcomes(env)
        require_discrete(env.observation_space, self.mdp.n_states)
        require_discrete(env.action_space, self.mdp.n_actions)
        if isinstance(env, TaxiEnv):  # its masks come from its map
            self.source = self.mdp, np.asarray(env.desc).tobytes(), [*map(tuple, env.locs)]

    def masks(self, source: str | bool) -> Array | None:
        if source != "info" or not isinstance(self.env, TaxiEnv):
            return None
        return np.array([self.env.action_mask(state) for state in range(self.mdp.n_states)], bool)


TWINS = {CliffWalkingEnv: ToyTextTwin, FrozenLakeEnv: ToyTextTwin, TaxiEnv: ToyTextTwin, BlackjackEnv: BlackjackTwin}
