"""DQN: Q-learning on minibatches from a replay buffer, with targets from a slowly changing copy."""

import numpy as np

from rl_agents.approximators.base import BATCH, Approximator
from rl_agents.checks import require_below
from rl_agents.experience import Forms, State, States, Transition
from rl_agents.rules.base import ValueRule
from rl_agents.rules.choices import any_legal, first_best
from rl_agents.rules.replay import Normalizer, ReplayBuffer
from rl_agents.schedules import Clock
from rl_envs.compiled import Array, Derived, Part, Scratch, separate
from rl_envs.compiled.primitives import window


class Minibatch(Part, trusted=True):
    """Up to BATCH samples. A sample's target is `rewards[k] + discounts[k] × max Q_target(next_states[k], ·)`."""

    places: Array  # in the replay buffer
    states: States
    actions: Array
    rewards: Array  # the discounted sum, for n-step targets
    discounts: Array  # 0 where the episode terminated
    next_states: States
    targets: Array
    rows: Array  # 0, 1, 2, ...

    def __init__(self, forms: Forms) -> None:
        self.states, self.next_states, self.rows = States(forms, BATCH), States(forms, BATCH), np.arange(BATCH)
        self.places, self.actions = np.zeros((2, BATCH), np.int64)
        self.rewards, self.discounts, self.targets = np.zeros((3, BATCH))


class DQNRule(ValueRule, trusted=True):
    """Mnih and others (2015), algorithm 1, with SB3's timing of updates."""

    batch_fields = ("collected", "episodes_collected", "latest")
    target: Approximator
    replay_buffer: ReplayBuffer
    minibatch: Scratch[Minibatch]
    normalizer: Scratch[Normalizer]
    clock: Clock
    learning_starts: int
    batch_size: int
    n_steps: int
    tau: float
    double_q: bool
    gradient_steps: int
    steps_per_copy: Derived[int]
    steps_per_training: Derived[int]  # or 0, to train by episodes
    episodes_per_training: Derived[int]
    n_updates: int = 0
    since_copy: int = 0
    collected: int = 0
    episodes_collected: int = 0
    batches_due: int = 0
    loss: Scratch[float] = 0.0
    latest: Array  # for each env, the link to its latest step

    def act(self, state: State) -> int:
        """At random at first, and then ε-greedily."""
        if self.clock.steps < self.learning_starts:
            return any_legal(self.q.n_outputs, state.mask, self.random)
        return self.sample(self.rescaled(state, self.minibatch.states, 0), self.random)

    def update(self, step: Transition) -> None:
        """Store the step, and every so often copy Q to the target network."""
        self.latest[step.env_index] = self.replay_buffer.add(step, self.latest[step.env_index])
        self.since_copy += 1
        if self.since_copy >= self.steps_per_copy:
            self.target.blend(self.q, self.tau)
            self.since_copy = 0
        self.collected += 1
        self.episodes_collected += step.terminated | step.truncated

    @separate
    def gradient_step(self) -> None:
        """Sample a minibatch, and descend the loss on it."""
        self.loss = 0.0
        for first in range(0, self.batch_size, BATCH):
            rows = window(self.minibatch.rows, 0, min(BATCH, self.batch_size - first))
            self.sample_steps(len(rows))
            self.add_loss_gradient(rows)
        self.q.optimizer.step()
        self.n_updates += 1

    def sample_steps(self, n: int) -> None:
        """Fill n rows of the minibatch with random stored steps. Asking memory for all at once overlaps the waits."""
        steps, places = self.replay_buffer.steps, self.minibatch.places
        for k in range(n):
            places[k] = self.random.below(steps.used)
            steps.prefetch(places[k])
        for k in range(n):
            self.copy_step(k)

    def copy_step(self, k: int) -> None:
        """Fill row k of the minibatch from its place, with the rewards of up to `n_steps` from there."""
        buffer, steps, batch = self.replay_buffer, self.replay_buffer.steps, self.minibatch
        first = last = batch.places[k]
        total, discount = self.normalizer.reward(steps.rewards[last]), self.gamma
        for _ in range(self.n_steps - 1):
            if buffer.following[last] == 0:
                break
            last = buffer.following[last] - 1
            total += discount * self.normalizer.reward(steps.rewards[last])
            discount *= self.gamma
        self.rescaled(steps.states.get(first), batch.states, k)
        self.rescaled(steps.next_states.get(last), batch.next_states, k)
        batch.actions[k], batch.rewards[k] = steps.actions.get(first), total
        batch.discounts[k] = discount * (not steps.terminated[last])

    def add_loss_gradient(self, rows: Array) -> None:
        """The gradient of the Huber loss between Q(s, a) and its target."""
        batch = self.minibatch
        self.compute_targets(rows)
        self.q.forward(batch.states, rows)
        for k in range(len(rows)):
            taken = batch.actions[k]
            error = batch.targets[k] - self.q.outputs[k, taken]
            slope = -1.0 if error < -1.0 else 1.0 if error > 1.0 else error
            self.loss += slope * (error - 0.5 * slope) / self.batch_size
            for action in range(self.q.n_outputs):
                self.q.slopes[k, action] = slope / self.batch_size if action == taken else 0.0
        self.q.backward(batch.states, rows)

    def compute_targets(self, rows: Array) -> None:
        """r + γ Q_target(s′, a′) for the a′ that is best by Q_target, or with `double_q` by Q (van Hasselt, 2016)."""
        batch = self.minibatch
        self.target.forward(batch.next_states, rows)
        if self.double_q:
            self.q.forward(batch.next_states, rows)
        chooser = self.q.outputs if self.double_q else self.target.outputs
        for k in range(len(rows)):
            best_next = self.target.outputs[k, first_best(chooser[k], batch.next_states.masks.get(k))]
            batch.targets[k] = batch.rewards[k] + (batch.discounts[k] * best_next if batch.discounts[k] > 0 else 0.0)

    def rescaled(self, state: State, into: States, k: int) -> State:
        """Copy `state` to row k of `into`, as the network is to see it."""
        into.put(k, state)
        self.normalizer.rescale(into.xs.get(k))
        return into.get(k)

    # The rest is when to train: `gradient_steps` times, after every `train_freq` steps or episodes.

    def batch_ready(self) -> bool:
        if self.steps_per_training > 0:
            return self.batches_due > 0 or self.collected >= self.steps_per_training
        return self.batches_due > 0 or self.episodes_collected >= self.episodes_per_training

    def learn_batch(self) -> None:
        if self.batches_due <= 0:
            if self.clock.steps > self.learning_starts:
                self.batches_due = self.collected if self.gradient_steps < 0 else self.gradient_steps
            self.collected = self.episodes_collected = 0
        if self.batches_due > 0:
            self.batches_due -= 1
            if self.replay_buffer.size() > 0:
                self.gradient_step()

    def steps_to_fill_batch(self) -> int:
        return max(self.steps_per_training - self.collected, 1) if self.collected else 0

    def abandon_episode(self) -> None:
        self.latest[:] = 0

    def abandon_batch(self) -> None:
        self.collected = self.episodes_collected = 0

    def links_steps(self) -> bool:
        return self.n_steps > 1

    def check_loaded(self) -> None:
        require_below(self.latest, len(self.replay_buffer.following) + 1, "the replay buffer's links")
