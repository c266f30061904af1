"""TD agents that are made for learning about one policy while following another."""

from typing import Any

import numpy as np

from rl_agents.agents.average_reward import AverageRewardAgent
from rl_agents.agents.prediction import PredictionAgent
from rl_agents.agents.settings import Count, Fraction
from rl_agents.agents.value import ValueAgent
from rl_agents.approximators.base import Approximator
from rl_agents.rules.off_policy_td import EmphaticTDRule, GradientTDRule
from rl_agents.rules.tree_backup import TreeBackupRule
from rl_agents.schedules import LinearSchedule, Rate

__all__ = ["TreeBackup", "GradientTD", "EmphaticTD"]


class TreeBackup(ValueAgent, AverageRewardAgent):
    """n-step control that is off-policy without importance sampling: actions not taken count by their estimates.

    :param n_steps: the depth of the tree. With 1 and a greedy target, this is Q-learning.
    :param target_epsilon: the ε of the policy whose values are learned. 0 is greedy.
    """

    rule = TreeBackupRule
    n_steps: Count = 4
    target_epsilon: Fraction = 0.0

    def parts(self, q: Approximator) -> dict[str, Any]:
        return {"recent": self.new_episode(self.n_steps), "chances": np.zeros(q.n_outputs)}


class GradientTD(PredictionAgent):
    """TD with gradient correction (TDC), which converges off-policy with any linear features.

    :param correction_learning_rate: β, the step size of the second weights, which predict the TD error.
    """

    rule = GradientTDRule
    centers_rewards = False
    correction_learning_rate: Rate | None = None

    def automatic_settings(self) -> dict[str, Any]:
        rate = self.safe_rate(0.2) / self._representation.features.squared_norm()
        return {"learning_rate": LinearSchedule(rate, 0.0), "correction_learning_rate": rate / 2}

    def parts(self, v: Approximator) -> dict[str, Any]:
        self.require_linear("GradientTD's correction is derived")
        u = self.new_approximator("vf", "correction_learning_rate")
        u.weights[:] = 0
        return {"u": u, "direction": v.new_vector()}


class EmphaticTD(PredictionAgent):
    """TD(λ) that weights each update by how much the target policy would have come to that state.

    Its expected update is stable off-policy with linear features, but the weights can have a very large variance.

    :param lam: λ: 0 is one-step emphatic TD.
    """

    rule = EmphaticTDRule
    lam: Fraction = 0.0

    def automatic_settings(self) -> dict[str, Any]:
        emphasis = 1 / max(1 - self.gamma, 0.01)  # about what it comes to in a long episode
        rate = self.safe_rate(0.2, 2) / emphasis
        return {"learning_rate": self.default_rate(rate, 4000, rate)}

    def parts(self, v: Approximator) -> dict[str, Any]:
        return {"traces": self.new_traces(v)}
