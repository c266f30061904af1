"""The settings that let a TD agent learn on a task that never ends, with no discount."""

import math
from typing import Annotated, Any

from rl_agents.agents.adaptive import AdaptiveAgent
from rl_agents.agents.settings import FIXED
from rl_agents.approximators.base import Approximator
from rl_agents.rules.average_reward import AverageReward, Gain
from rl_agents.schedules import Rate, VisitSchedule

GAIN_RATE = VisitSchedule(0.05, power=0.75, delay=100)  # by steps


class AverageRewardAgent(AdaptiveAgent):
    """Base of the agents that have a differential form.

    :param average_reward: whether to learn the long-run reward for each step, `gain`, and values relative to it. The
        env must never terminate, and `gamma` is 1.
    :param gain_learning_rate: β, the step size of the gain. None starts at 0.05 and falls with the steps taken.
    """

    average_reward: Annotated[bool, FIXED] = False
    gain_learning_rate: Rate | None = None

    def _set_up(self, policy: Any, spaces: tuple[Any, Any], settings: dict[str, Any]) -> None:
        super()._set_up(policy, spaces, settings)
        if self.average_reward:
            self.gamma = self.gamma if "gamma" in settings else 1.0
            self.gain_learning_rate = GAIN_RATE if self.gain_learning_rate is None else self.gain_learning_rate

    def unused_settings(self) -> dict[str, str]:
        unused = {} if self.average_reward else {"gain_learning_rate": "it is for average_reward=True"}
        return super().unused_settings() | unused

    def _change_in_place(self, name: str, value: Any) -> bool:
        return not (self.average_reward and name == "gamma") and super()._change_in_place(name, value)

    def _new_gain(self, estimate: Approximator) -> Gain:
        if not self.average_reward:
            return Gain()
        if self.gamma != 1 or not self.bootstrap_truncated:
            raise ValueError("average_reward has no discount and no end, so it needs gamma=1 and bootstrap_truncated")
        rate = self._builder.schedules.new("gain_learning_rate", self.gain_learning_rate, math.inf)
        return AverageReward(estimate=estimate, rate=rate)

    @property
    def gain(self) -> float:
        """R̄, the estimate of the long-run reward for each step."""
        if not isinstance(self.learner.gain, AverageReward):
            raise AttributeError("gain exists only with average_reward=True")
        return self.learner.gain.value
