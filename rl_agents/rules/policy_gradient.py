"""REINFORCE and actor-critic."""

import math
from typing import Any, ClassVar

from rl_agents.approximators.base import Approximator
from rl_agents.experience import Episode, State, Transition
from rl_agents.rules.base import Rule
from rl_agents.rules.policies import Policy
from rl_agents.rules.traces import Traces
from rl_envs.compiled import Array, Derived, Scratch, compiled, separate
from rl_envs.compiled.primitives import window
from rl_envs.compiled.random import Random


class PolicyRule(Rule, trusted=True):
    """Acts by a stochastic `policy`, and keeps a `critic` of state values."""

    actor: Approximator
    critic: Approximator
    policy: Policy

    def sample(self, state: State, random: Random) -> Any:
        self.policy.prepare_at(state)
        return self.policy.draw(random)

    def best(self, state: State) -> Any:
        return self.policy.mode(self.actor.values(state), state.mask)

    def value(self, state: State) -> float:
        return self.critic.value(state)

    def next_value(self, step: Transition) -> float:
        return 0.0 if step.terminated else self.critic.value(step.next_state)

    def probabilities(self, state: State, out: Array) -> None:
        policy: Any = self.policy
        policy.prepare_at(state)
        for action in range(self.actor.n_outputs):
            out[action] = policy.probabilities[action]


class DiscountingRule(PolicyRule, trusted=True):
    """With `discount_updates`, the update for step t is weighted by γᵗ, as the gradient of v(start) asks."""

    discount_updates: bool
    discount: float = 1.0

    def next_discount(self) -> float:
        discount = self.discount
        if self.discount_updates:
            self.discount *= self.gamma
        return discount


@compiled
def standardize(numbers: Array, deviation: float) -> None:
    """Shift and scale `numbers` to mean 0 and that deviation. If they are all the same, they stay as they are."""
    total = squares = 0.0
    for x in numbers:
        total += x
    mean = total / len(numbers)
    for x in numbers:
        squares += (x - mean) * (x - mean)
    if squares > 1e-20 * mean * mean * len(numbers):
        for t in range(len(numbers)):
            numbers[t] = (numbers[t] - mean) * deviation / math.sqrt(squares / len(numbers))


class ReinforceRule(DiscountingRule, trusted=True):
    per_env = ("episode", "discount")
    episode: Episode
    baseline: bool
    whole_return: bool
    batch_episodes: int
    step_by_step: bool
    bootstrap_truncated: bool
    normalize_returns: bool
    baselines_first: Derived[bool]  # or else the critic has learned from an episode's earlier returns
    advantages: Scratch[Array]

    def update(self, step: Transition) -> None:
        if self.episode.add(step):
            self.learn(self.next_value(step) if self.baseline or self.bootstrap_truncated else 0.0)

    @separate
    def learn(self, tail: float) -> None:
        """θ += α Σₜ (Gₜ - V(sₜ)) ∇log π(aₜ|sₜ), averaged over a batch of episodes. Sutton & Barto, eq. 13.11."""
        episode, optimizer = self.episode, self.actor.optimizer
        episode.compute_returns(self.gamma, tail)
        for t in range(episode.count):
            baseline = self.critic.value(episode.state(t)) if self.baseline else 0.0
            self.advantages[t] = episode.returns[0 if self.whole_return else t] - baseline
            if not self.baselines_first:
                self.teach_critic(t)
        if self.normalize_returns:
            standardize(window(self.advantages, 0, episode.count), optimizer.scale.unit())
        for t in range(episode.count):
            if self.baselines_first:
                self.teach_critic(t)
            weight = self.advantages[t] * (self.next_discount() / self.batch_episodes)
            self.policy.add_gradient(episode.state(t), episode.action(t), weight, optimizer.gradient)
            if self.step_by_step:
                optimizer.step()
        episode.clear()
        if not self.step_by_step:
            optimizer.pending += 1
            if optimizer.pending >= self.batch_episodes:
                optimizer.step()

    def teach_critic(self, t: int) -> None:
        state = self.episode.state(t)
        self.critic.nudge(state, 0, self.episode.returns[t] - self.critic.value(state))

    def end_episode(self) -> None:
        self.episode.clear()
        self.discount = 1.0


class ActorCriticRule(DiscountingRule, trusted=True):
    per_env: ClassVar[tuple[str, ...]] = ("discount",)
    ent_coef: float = 0.0

    def update(self, step: Transition) -> None:
        """w += α δ ∇V(s) and θ += α δ ∇log π(a|s), where δ = r + γ V(s′) - V(s). Sutton & Barto, eq. 13.14."""
        error = self.td_error(step)
        self.critic.nudge(step.state, 0, error)
        self.add_gradient(step, self.next_discount() * error, error, self.actor.optimizer.gradient)
        self.actor.optimizer.step()

    def add_gradient(self, step: Transition, weight: float, error: float, into: Any) -> None:
        """into += weight × ∇(log π(a|s) + c sign(δ) entropy), so that entropy's pull is in proportion to |δ|."""
        self.policy.add_gradient(step.state, step.action, weight, into, weight * math.copysign(self.ent_coef, error))

    def td_error(self, step: Transition) -> float:
        return step.reward + self.gamma * self.next_value(step) - self.critic.value(step.state)

    def end_episode(self) -> None:
        self.discount = 1.0


class ActorCriticLambdaRule(ActorCriticRule, trusted=True):
    per_env = ("discount", "actor_traces", "traces")
    lam: float
    actor_traces: Traces
    traces: Traces

    def update(self, step: Transition) -> None:
        """The same, with a trace of each gradient in its place. Sutton & Barto, section 13.5."""
        error = self.td_error(step)
        self.traces.mark(self.critic, step.state, 0)
        self.add_gradient(step, self.next_discount(), error, self.actor_traces.z)
        self.critic.follow(self.traces.z, error)
        self.actor.optimizer.follow(self.actor_traces.z, error)
        self.traces.decay(self.gamma * self.lam)
        self.actor_traces.decay(self.gamma * self.lam)

    def end_episode(self) -> None:
        self.traces.clear()
        self.actor_traces.clear()
        self.discount = 1.0
