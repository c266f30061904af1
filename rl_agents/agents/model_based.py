"""Agents that count what follows each state and action, and plan on those counts. `DynaQ` is with the value agents."""

from typing import Annotated, Any

import numpy as np

from rl_agents.agents.settings import Count, NotNegative, Positive, whole
from rl_agents.agents.value import ActionValueAgent, ValueAgent
from rl_agents.approximators.base import Approximator
from rl_agents.rules.base import Rule
from rl_agents.rules.posterior_sampling import PosteriorSamplingRule
from rl_agents.rules.prioritized_sweeping import PrioritizedSweepingRule
from rl_agents.rules.queues import Predecessors, PriorityQueue

__all__ = ["PrioritizedSweeping", "PosteriorSampling"]


class PrioritizedSweeping(ValueAgent):
    """Plans backward from surprises, by expected updates on a counted model. `live_rule.n_updates` counts them.

    :param planning_steps: the most updates after each real step.
    :param threshold: θ: a pair waits for an update only if its error is larger than this. None is 0.0001, in units
        of the deviation of the returns so far.
    """

    rule = PrioritizedSweepingRule
    centers_rewards = False
    textbook_settings = ("learning_rate", "threshold")
    planning_steps: Annotated[int, whole(1, 10**5)] = 5
    threshold: NotNegative | None = None

    def automatic_settings(self) -> dict[str, Any]:
        return super().automatic_settings() | {"learning_rate": 1.0, "threshold": 1e-4}

    def parts(self, q: Approximator) -> dict[str, Any]:
        model = self._builder.counted_model(q)
        predecessors = Predecessors(self._representation.features.size, model)
        queue = PriorityQueue(len(q.weights))
        return {"outcomes": model, "predecessors": predecessors, "queue": queue, "scale": self._representation.scale}


class PosteriorSampling(ActionValueAgent):
    """Explores by drawing an MDP that fits all it has seen, and following that MDP's best policy for a while.

    `q_table` and the deterministic policy are those of the counted model itself, as of the latest draw.

    :param resample_interval: the steps between draws. None is 50, or a quarter of the number of pairs if that is more.
    :param prior_std: how far an untried action's mean reward might be from the highest reward so far.
    :param n_sweeps: the most sweeps of value iteration for each draw.
    """

    rule = PosteriorSamplingRule
    resample_interval: Count | None = None
    prior_std: Positive = 1.0
    n_sweeps: Annotated[int, whole(1, 10**5)] = 100

    def automatic_settings(self) -> dict[str, Any]:
        return {"resample_interval": max(50, self._representation.features.size * self._builder.actions.n // 4)}

    def unused_settings(self) -> dict[str, str]:
        return {"learning_rate": "it solves its model"}

    def rule_and_parts(self) -> tuple[type[Rule], dict[str, Any]]:
        if self._builder.states.observations.grows:
            raise ValueError(
                "PosteriorSampling's prior is over all the states, so it needs a space that can be laid out"
            )
        q, drawn_q = self.new_approximator(), self.new_approximator()
        model, n_pairs = self._builder.counted_model(q), len(q.weights)
        if self._builder.forms.mask.dtype is not None:  # a draw can lead to a state that has never been seen
            model.next_states.masks.data[:] = True
        arrays = {name: np.zeros(n_pairs) for name in ("squares", "new_chances", "bonuses")}
        arrays |= {"weights": np.zeros(model.counts.shape), "new_states": np.zeros(n_pairs, np.int64)}
        return self.rule, {"q": q, "drawn_q": drawn_q, "outcomes": model, **arrays}
