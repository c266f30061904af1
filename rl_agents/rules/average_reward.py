"""The average reward, which turns a TD rule into its differential form. Sutton & Barto, section 10.3."""

import math

from rl_agents.approximators.base import Approximator
from rl_agents.experience import Transition
from rl_agents.schedules import Schedule
from rl_envs.compiled import Derived, Part, Scratch


class Gain(Part, trusted=True):
    """Stands on both sides of a rule's update. This base class leaves rewards as they are."""

    def before_update(self, reward: float) -> float:
        """The reward that the rule is to be shown."""
        return reward

    def after_update(self, step: Transition) -> None:
        pass

    def require_continuing(self) -> None:
        """This runs as Python."""


class AverageReward(Gain, trusted=True):
    """At γ = 1, a rule that is shown R - R̄ computes δ = R - R̄ + Q(s′, a′) - Q(s, a). Then R̄ += β δ."""

    estimate: Derived[Approximator]  # whose latest error is δ
    rate: Schedule
    value: float = 0.0
    steps: int = 0
    terminated: Scratch[bool] = False

    def before_update(self, reward: float) -> float:
        self.estimate.last_error = 0.0  # an n-step rule has none at first
        return reward - self.value

    def after_update(self, step: Transition) -> None:
        self.steps += 1
        self.value += self.rate.at(self.steps) * self.estimate.last_error
        self.terminated |= step.terminated

    def require_continuing(self) -> None:
        if self.terminated:
            self.terminated = False
            raise ValueError(
                "average_reward is for an env that never terminates, but an episode has: use gamma instead"
            )

    def check_loaded(self) -> None:
        if not (math.isfinite(self.value) and self.steps >= 0):
            raise ValueError("the gain must be finite")
