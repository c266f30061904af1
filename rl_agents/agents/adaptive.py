"""The defaults that fit an agent to its env, and the rule that turns them off."""

from typing import Annotated, Any, ClassVar

from rl_agents.agents.base import Agent
from rl_agents.agents.settings import FIXED
from rl_agents.approximators.features import TileCoding
from rl_agents.approximators.representation import NETWORK_SWITCHES
from rl_agents.saving.saved_agent import SavedAgent
from rl_agents.spaces.observations import Observations

NETWORK = {"net_arch": [128, 128], "activation_fn": "LeakyReLU", "ortho_init": False, "network_optimizer": "Bounded"}
PLAIN_NETWORK = {"layer_norm": False, "sparse_init": False}  # SB3's, for the agents that learn better with it


class AdaptiveAgent(Agent):
    """Base of the classic agents, whose defaults need no tuning to an env's units.

    :param adaptive: whether learning is fitted to the rewards and observations seen so far. False is the textbook's
        update. None is True, unless a step size, an optimiser or a bandit's confidence is given.
    """

    textbook_settings: ClassVar[tuple[str, ...]] = ("learning_rate",)
    """Giving one of these asks for the textbook's update."""
    centers_rewards: ClassVar[bool] = True
    """Whether its rule still works if a constant is added to its tables."""
    adaptive_network: ClassVar[dict[str, Any]] = NETWORK
    """The defaults for a network's `policy_kwargs`, if the agent is `adaptive`."""
    adaptive: Annotated[bool, FIXED] | None = None

    def _set_up(self, policy: Any, spaces: tuple[Any, Any], settings: dict[str, Any]) -> None:
        super()._set_up(policy, spaces, settings)
        if self.adaptive is None:
            given = [getattr(self, name) for name in self.textbook_settings]
            self.adaptive = all(value is None for value in (*given, self._policy_kwargs().get("optimizer_class")))

    def _import(self, saved: SavedAgent) -> None:
        super()._import(saved)
        if self.adaptive != self._representation.defaults.get("scale_rewards", False):
            raise ValueError("adaptive is fixed when an agent is made")

    def policy_defaults(self) -> dict[str, Any]:
        given = self._policy_kwargs()
        defaults = dict.fromkeys(("scale_rewards", "center_rewards", *NETWORK_SWITCHES), bool(self.adaptive))
        defaults["state_dependent_std"] &= "log_std_init" not in given
        defaults["sparse_init"] &= "ortho_init" not in given
        if not self.centers_rewards:
            del defaults["center_rewards"]
        return defaults | (self.adaptive_defaults() if self.adaptive else {})

    def adaptive_defaults(self) -> dict[str, Any]:
        """Further defaults for `policy_kwargs`, if the agent is `adaptive`."""
        if self._policy == "MlpPolicy":
            return self.adaptive_network
        many_dimensions = len(Observations(self.observation_space).low) > 4  # where fine tiles are seldom met twice
        return {"tiles": TileCoding(16, 2)} if many_dimensions and "features" not in self._policy_kwargs() else {}
