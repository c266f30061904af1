"""A2C and PPO: collect a rollout from all the envs, estimate advantages, and take gradient steps on it."""

import math

import numpy as np

from rl_agents.approximators.base import BATCH
from rl_agents.approximators.optimizers import clipping_scale
from rl_agents.checks import require_below
from rl_agents.experience import Forms, Transition, Transitions
from rl_agents.rules.policy_gradient import PolicyRule
from rl_agents.schedules import Schedule
from rl_envs.compiled import Array, Derived, Part, Scratch, separate
from rl_envs.compiled.primitives import window


class Rollout(Part, trusted=True):
    """Steps in the order they came, their values and advantages, and how far training on them has got."""

    steps: Transitions
    length: Derived[int]
    order: Array
    values: Array
    advantages: Array
    log_probabilities: Array
    later_values: Scratch[Array]  # for each env, while advantages are estimated
    later_advantages: Scratch[Array]
    epoch: int = 0
    position: int = 0

    def __init__(self, forms: Forms, n_steps: int, n_envs: int) -> None:
        self.length = n_steps * n_envs
        capacity = self.length + n_envs  # an env that spends a step on resetting puts the others out of phase
        self.steps, self.order = Transitions(forms, capacity), np.arange(capacity)
        self.values, self.advantages, self.log_probabilities = (np.zeros(capacity) for _ in range(3))
        self.later_values, self.later_advantages = np.zeros(n_envs), np.zeros(n_envs)

    def clear(self) -> None:
        self.steps.used = self.epoch = self.position = 0

    def rows_in_use(self) -> int:
        return self.steps.used

    def check_loaded(self) -> None:
        require_below(self.steps.used, len(self.order), "the rollout's length")
        require_below(self.order, len(self.order), "the rollout's order")
        require_below(self.position, max(self.steps.used, 1), "the position in the rollout")
        require_below(self.steps.env_indices, len(self.later_values), "the rollout's envs")


class Losses(Part, trusted=True):
    """Sums over the latest rollout's samples, for the log."""

    samples: int = 0
    policy: float = 0.0
    value: float = 0.0
    entropy: float = 0.0
    clipped: float = 0.0
    epoch_samples: int = 0
    divergence: float = 0.0  # over the latest epoch alone

    def clear(self) -> None:
        self.samples = 0
        self.policy = self.value = self.entropy = self.clipped = 0.0


class A2CRule(PolicyRule, trusted=True):
    """One gradient step on each rollout. Mnih and others (2016), in the synchronous form that SB3 has."""

    batch_fields = ("rollout",)
    rollout: Rollout
    losses: Scratch[Losses]
    gae_lambda: float
    ent_coef: float
    vf_coef: float
    max_grad_norm: float
    normalize_advantage: bool
    n_updates: int = 0

    def update(self, step: Transition) -> None:
        self.rollout.steps.put(self.rollout.steps.used, step)

    def batch_ready(self) -> bool:
        return self.rollout.steps.used >= self.rollout.length

    def steps_to_fill_batch(self) -> int:
        return -self.rollout.steps.used % self.rollout.length

    def abandon_episode(self) -> None:
        steps = self.rollout.steps
        from_the_end = np.unique(steps.env_indices[: steps.used][::-1], return_index=True)[1]
        steps.truncated[steps.used - 1 - from_the_end] = True  # each env's latest step

    def abandon_batch(self) -> None:
        self.rollout.clear()

    @separate
    def learn_batch(self) -> None:
        self.estimate_advantages()
        batch = window(self.rollout.order, 0, self.rollout.steps.used)
        self.differentiate(batch, len(batch) <= BATCH)
        self.ascend()
        self.n_updates += 1
        self.rollout.clear()

    @separate
    def estimate_advantages(self) -> None:
        """Aₜ = δₜ + γλ Aₜ₊₁, within each env's episode. Schulman and others (2016), eq. 16."""
        rollout, n = self.rollout, self.rollout.steps.used
        self.losses.clear()
        for i in range(n):
            rollout.order[i] = i
        for first in range(0, n, BATCH):
            self.record_estimates(window(rollout.order, first, min(BATCH, n - first)))
        for env in range(len(rollout.later_values)):
            rollout.later_values[env] = math.nan
        for i in range(n - 1, -1, -1):
            step = rollout.steps.get(i)
            next_value, next_advantage = rollout.later_values[step.env_index], rollout.later_advantages[step.env_index]
            if step.terminated or step.truncated or math.isnan(next_value):
                next_value, next_advantage = self.next_value(step), 0.0
            error = step.reward + self.gamma * next_value - rollout.values[i]
            rollout.advantages[i] = error + self.gamma * self.gae_lambda * next_advantage
            rollout.later_values[step.env_index] = rollout.values[i]
            rollout.later_advantages[step.env_index] = rollout.advantages[i]

    def record_estimates(self, rows: Array) -> None:
        """Keep the networks' estimates for these steps, as they are before training on them."""
        self.record_values(rows)

    def record_values(self, rows: Array) -> None:
        self.critic.forward(self.rollout.steps.states, rows)
        for k in range(len(rows)):
            self.rollout.values[rows[k]] = self.critic.outputs[k, 0]

    def policy_weight(self, i: int, advantage: float, log_probability: float) -> float:
        """The derivative of step i's objective, A log π, by log π."""
        self.losses.policy -= advantage * log_probability
        return advantage

    def value_error(self, i: int, value: float) -> float:
        """The return less the value."""
        error = self.rollout.advantages[i] + self.rollout.values[i] - value
        self.losses.value += error * error
        return error

    @separate
    def differentiate(self, batch: Array, critic_is_current: bool) -> None:
        """The gradient of: mean of (policy objective + ent_coef × entropy - vf_coef × (return - value)²).

        With `critic_is_current`, the critic's latest forward pass was on this very batch.
        """
        steps, policy, share = self.rollout.steps, self.policy, 1 / len(batch)
        mean, spread = self.advantage_scale(batch)
        for first in range(0, len(batch), BATCH):
            rows = window(batch, first, min(BATCH, len(batch) - first))
            self.actor.forward(steps.states, rows)
            if not critic_is_current:
                self.critic.forward(steps.states, rows)
            for k in range(len(rows)):
                i = rows[k]
                action, advantage = steps.actions.get(i), (self.rollout.advantages[i] - mean) / spread
                policy.prepare(self.actor.outputs[k], steps.states.masks.get(i))
                weight = share * self.policy_weight(i, advantage, policy.log_probability(action))
                slopes, gradient = self.actor.slopes[k], self.actor.optimizer.gradient
                policy.differentiate(action, weight, share * self.ent_coef, slopes, gradient)
                self.critic.slopes[k, 0] = share * self.vf_coef * 2 * self.value_error(i, self.critic.outputs[k, 0])
                self.losses.entropy -= policy.entropy()
            self.actor.backward(steps.states, rows)
            self.critic.backward(steps.states, rows)
        self.losses.samples += len(batch)

    def advantage_scale(self, batch: Array) -> tuple[float, float]:
        """What to subtract from the batch's advantages, and what to divide them by."""
        if not self.normalize_advantage or len(batch) < 2:
            return 0.0, 1.0
        mean = squares = 0.0
        for k in range(len(batch)):
            mean += self.rollout.advantages[batch[k]]
        mean /= len(batch)
        for k in range(len(batch)):
            deviation = self.rollout.advantages[batch[k]] - mean
            squares += deviation * deviation
        return mean, math.sqrt(squares / (len(batch) - 1)) + 1e-8

    def ascend(self) -> None:
        """Clip the two gradients as one, and step."""
        actor, critic = self.actor.optimizer, self.critic.optimizer
        scale = clipping_scale(actor.gradient.squared_norm() + critic.gradient.squared_norm(), self.max_grad_norm)
        actor.step_scaled(scale)
        critic.step_scaled(scale)


class PPORule(A2CRule, trusted=True):
    """Several epochs of minibatches, with the policy's change clipped. Schulman and others (2017)."""

    batch_size: int
    n_epochs: int
    clip_range: Schedule
    clip_range_vf: Schedule
    clips_values: Derived[bool]
    target_kl: float = math.inf

    @separate
    def learn_batch(self) -> None:
        """One minibatch."""
        rollout, n = self.rollout, self.rollout.steps.used
        if rollout.position == 0:
            if rollout.epoch == 0:
                self.estimate_advantages()
            self.shuffle(window(rollout.order, 0, n))
            self.n_updates += 1
            self.losses.epoch_samples, self.losses.divergence = 0, 0.0
        batch = window(rollout.order, rollout.position, min(self.batch_size, n - rollout.position))
        divergence = self.losses.divergence
        self.differentiate(batch, False)
        self.losses.epoch_samples += len(batch)
        if (self.losses.divergence - divergence) / len(batch) > 1.5 * self.target_kl:
            self.actor.optimizer.gradient.clear()
            self.critic.optimizer.gradient.clear()
            rollout.clear()
            return
        self.ascend()
        rollout.position += len(batch)
        if rollout.position == n:
            rollout.position, rollout.epoch = 0, rollout.epoch + 1
        if rollout.epoch >= self.n_epochs:
            rollout.clear()

    def shuffle(self, order: Array) -> None:
        for i in range(1, len(order)):
            j = self.random.below(i + 1)
            order[i], order[j] = order[j], order[i]

    def record_estimates(self, rows: Array) -> None:
        steps = self.rollout.steps
        self.record_values(rows)
        self.actor.forward(steps.states, rows)
        for k in range(len(rows)):
            self.policy.prepare(self.actor.outputs[k], steps.states.masks.get(rows[k]))
            self.rollout.log_probabilities[rows[k]] = self.policy.log_probability(steps.actions.get(rows[k]))

    def policy_weight(self, i: int, advantage: float, log_probability: float) -> float:
        """The derivative of min(ρ A, clip(ρ, 1 - ε, 1 + ε) A) by log π. Eq. 7."""
        log_ratio, limit = log_probability - self.rollout.log_probabilities[i], self.clip_range.at(1)
        ratio = math.exp(log_ratio)
        free, clipped = ratio * advantage, min(max(ratio, 1 - limit), 1 + limit) * advantage
        self.losses.policy -= min(free, clipped)
        self.losses.divergence += ratio - 1 - log_ratio
        self.losses.clipped += abs(ratio - 1) > limit
        return 0.0 if clipped < free else free

    def value_error(self, i: int, value: float) -> float:
        """The same, but 0 once the value has moved by more than `clip_range_vf`."""
        limit = self.clip_range_vf.at(1) if self.clips_values else math.inf
        change = value - self.rollout.values[i]
        error = self.rollout.advantages[i] - min(max(change, -limit), limit)
        self.losses.value += error * error
        return 0.0 if abs(change) > limit else error
