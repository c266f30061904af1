"""Agents that learn a stochastic policy by following its gradient."""

from typing import Any, ClassVar

import numpy as np

from rl_agents.agents.adaptive import AdaptiveAgent
from rl_agents.agents.average_reward import AverageRewardAgent
from rl_agents.agents.base import Agent
from rl_agents.agents.settings import Count, Fraction, NotNegative
from rl_agents.approximators.base import Approximator
from rl_agents.drivers.base import Driver
from rl_agents.rules.base import Rule
from rl_agents.rules.policies import Gaussian, MultiSoftmax, Policy, Softmax, StateDependentGaussian
from rl_agents.rules.policy_gradient import ActorCriticLambdaRule, ActorCriticRule, ReinforceRule
from rl_agents.schedules import Rate, StepSchedule, VisitSchedule

__all__ = ["PolicyGradientAgent", "REINFORCE", "ActorCritic"]


class PolicyAgent(Agent):
    """Has a softmax policy over discrete actions, or a Gaussian one over a Box, and a critic."""

    def policy_parts(self, actor: Approximator, critic: Approximator) -> dict[str, Any]:
        actions = self._builder.actions
        if actor.n_outputs > actions.n_outputs:
            policy: Policy = StateDependentGaussian(actor, self.action_space.low, self.action_space.high)
        elif actions.continuous:
            policy = Gaussian(actor)
        else:
            policy = Softmax(actor) if actions.n else MultiSoftmax(actor, actions.counts)
        return {"actor": actor, "critic": critic, "policy": policy}


class PolicyGradientAgent(AdaptiveAgent, PolicyAgent):
    """Base of REINFORCE and actor-critic. For an algorithm of your own, subclass it and set `rule` to a `PolicyRule`.

    :param critic_learning_rate: the step size of the state values. None suits the policy.
    """

    optimizer: ClassVar[str] = "SGD"
    textbook_settings = ("learning_rate", "critic_learning_rate")
    critic_learning_rate: Rate | None = None

    def automatic_settings(self) -> dict[str, Any]:
        if self.adaptive:
            actor, critic = StepSchedule(5e-4, delay=200_000, end=1e-5), StepSchedule(1e-3, delay=400_000, end=5e-5)
            if self._builder.actions.continuous:  # a narrow Gaussian changes far more with each step than a softmax
                actor, critic = StepSchedule(2e-4, delay=300_000, end=1e-5), StepSchedule(3e-4, delay=10**6, end=5e-5)
            table = VisitSchedule(0.1, delay=3000)  # it shrinks slowly, since the policy that it values keeps changing
            return self._rates((0.02, 0.02, actor), (table, 0.1, critic))
        return self._rates((0.01, 0.01, 1e-4), (0.1, 0.1, 1e-3))

    def adaptive_defaults(self) -> dict[str, Any]:
        return super().adaptive_defaults() | {"pi_optimizer": "Bounded"}

    def _rates(self, actor: tuple[Any, ...], critic: tuple[Any, ...]) -> dict[str, Any]:
        """Each has a step size for a table, a linear function and a network."""
        return {"learning_rate": self.by_policy(*actor), "critic_learning_rate": self.by_policy(*critic)}

    def parts(self, actor: Approximator, critic: Approximator) -> dict[str, Any]:
        """The rule's arrays and parts, besides `actor`, `critic` and `policy`."""
        return {}

    def choose_rule(self) -> type[Rule]:
        return self.rule

    def rule_and_parts(self) -> tuple[type[Rule], dict[str, Any]]:
        actor = self.new_approximator("pi", optimizer="Adam" if self._representation.is_network else self.optimizer)
        critic = self.new_approximator("vf", "critic_learning_rate")
        return self.choose_rule(), self.policy_parts(actor, critic) | self.parts(actor, critic)


class REINFORCE(PolicyGradientAgent):
    """Monte Carlo policy gradient. Steps are scaled by Adam; `optimizer_class="SGD"` gives the textbook's.

    :param baseline: whether to subtract the learned state value from each return.
    :param normalize_returns: whether each episode's returns, less any baseline, are brought to mean 0 and deviation 1.
    :param whole_return: whether every step is weighted by the whole episode's return, not the return from then on.
    :param discount_updates: whether step t's update is also weighted by γᵗ.
    :param batch_episodes: how many episodes' gradients are averaged for each update.
    :param step_by_step: whether the policy changes after each of an episode's steps is replayed, as in the book's box.
    :param buffer_size: a longer episode is learned from in pieces of this many steps.
    """

    rule = ReinforceRule
    optimizer = "Adam"
    waits_for_episodes: ClassVar[bool] = True
    needs_rebuild = ("batch_episodes",)
    baseline: bool = True
    normalize_returns: bool = False
    whole_return: bool = False
    discount_updates: bool = False
    batch_episodes: Count = 1
    step_by_step: bool = False
    buffer_size: Count = 10_000

    def automatic_settings(self) -> dict[str, Any]:
        if self.adaptive:
            actor = StepSchedule(3e-4, delay=500_000, end=1e-5)
            return self._rates((0.015, 0.01, actor), (VisitSchedule(0.5, delay=100), 0.1, 3e-5))
        return self._rates((0.015, 0.01, 1e-3), (0.2, 0.1, 1e-3))

    def adaptive_defaults(self) -> dict[str, Any]:
        return super().adaptive_defaults() | {"pi_optimizer": "Adam"}

    def dependent_settings(self, driver: Driver | None) -> dict[str, Any]:
        return super().dependent_settings(driver) | {"bootstrap_truncated": self.baseline and self.gamma < 1}

    def parts(self, actor: Approximator, critic: Approximator) -> dict[str, Any]:
        if self.step_by_step and self.batch_episodes > 1:
            raise ValueError("step_by_step updates at once, so batch_episodes must be 1")
        return {
            "episode": self.new_episode(self.buffer_size),
            "advantages": np.zeros(self.buffer_size),
            "baselines_first": self.adaptive and not self.step_by_step,
        }


class ActorCritic(PolicyGradientAgent, AverageRewardAgent):
    """Online actor-critic: after each step, the policy follows its gradient weighted by the critic's TD error.

    :param lam: above 0, actor and critic keep eligibility traces that decay by γλ. None is 0, or 0.8 on a
        network if the agent is `adaptive`.
    :param ent_coef: the weight of the policy's entropy, as a share of |δ|. None is 0, or 0.01 on such a network.
    :param discount_updates: whether step t's update of the policy is also weighted by γᵗ.
    """

    rule = ActorCriticRule
    lam: Fraction | None = None
    ent_coef: NotNegative | None = None
    discount_updates: bool = False

    def automatic_settings(self) -> dict[str, Any]:
        streams = self.adaptive and self._representation.is_network
        lam = 0.8 if streams and (self.rule is ActorCriticRule or "lam" in self.rule.fields) else 0.0
        return super().automatic_settings() | {"lam": lam, "ent_coef": 0.01 if streams else 0.0}

    def choose_rule(self) -> type[Rule]:
        return self.rule_variant(ActorCriticRule, ActorCriticLambdaRule, "lam") if self.lam else self.rule

    def parts(self, actor: Approximator, critic: Approximator) -> dict[str, Any]:
        traced = "traces" in self.choose_rule().fields
        return {"actor_traces": self.new_traces(actor), "traces": self.new_traces(critic)} if traced else {}
