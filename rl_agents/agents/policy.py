"""Agents that learn a stochastic policy by following its gradient."""

from typing import Any, ClassVar

from rl_agents.agents.base import Agent
from rl_agents.agents.settings import Count, Fraction
from rl_agents.approximators.base import Approximator
from rl_agents.drivers.base import Driver
from rl_agents.rules.base import Rule
from rl_agents.rules.policies import Gaussian, MultiSoftmax, Policy, Softmax
from rl_agents.rules.policy_gradient import ActorCriticLambdaRule, ActorCriticRule, ReinforceRule
from rl_agents.schedules import Rate

__all__ = ["PolicyGradientAgent", "REINFORCE", "ActorCritic"]


class PolicyAgent(Agent):
    """Has a softmax policy over discrete actions, or a Gaussian one over a Box, and a critic."""

    def policy_parts(self, actor: Approximator, critic: Approximator) -> dict[str, Any]:
        actions = self._builder.actions
        if actions.continuous:
            policy: Policy = Gaussian(actor)
        else:
            policy = Softmax(actor) if actions.n else MultiSoftmax(actor, actions.counts)
        return {"actor": actor, "critic": critic, "policy": policy}


class PolicyGradientAgent(PolicyAgent):
    """Base of REINFORCE and actor-critic. For an algorithm of your own, subclass it and set `rule` to a `PolicyRule`.

    :param critic_learning_rate: the step size of the state values. None suits the policy.
    """

    optimizer: ClassVar[str] = "SGD"
    critic_learning_rate: Rate | None = None

    def automatic_settings(self) -> dict[str, Any]:
        return {
            "learning_rate": self.by_policy(0.01, 0.01, 1e-4),
            "critic_learning_rate": self.by_policy(0.1, 0.1, 1e-3),
        }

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
    whole_return: bool = False
    discount_updates: bool = False
    batch_episodes: Count = 1
    step_by_step: bool = False
    buffer_size: Count = 10_000

    def automatic_settings(self) -> dict[str, Any]:
        return {
            "learning_rate": self.by_policy(0.015, 0.01, 1e-3),
            "critic_learning_rate": self.by_policy(0.2, 0.1, 1e-3),
        }

    def dependent_settings(self, driver: Driver | None) -> dict[str, Any]:
        return super().dependent_settings(driver) | {"bootstrap_truncated": self.baseline and self.gamma < 1}

    def parts(self, actor: Approximator, critic: Approximator) -> dict[str, Any]:
        if self.step_by_step and self.batch_episodes > 1:
            raise ValueError("step_by_step updates at once, so batch_episodes must be 1")
        return {"episode": self.new_episode(self.buffer_size)}


class ActorCritic(PolicyGradientAgent):
    """Online actor-critic: after each step, the policy follows its gradient weighted by the critic's TD error.

    :param lam: above 0, actor and critic keep eligibility traces that decay by γλ.
    :param discount_updates: whether step t's update of the policy is also weighted by γᵗ.
    """

    rule = ActorCriticRule
    lam: Fraction = 0.0
    discount_updates: bool = False

    def choose_rule(self) -> type[Rule]:
        return self.rule_variant(ActorCriticRule, ActorCriticLambdaRule, "lam") if self.lam else self.rule

    def parts(self, actor: Approximator, critic: Approximator) -> dict[str, Any]:
        traced = "traces" in self.choose_rule().fields
        return {"actor_traces": self.new_traces(actor), "traces": self.new_traces(critic)} if traced else {}
