"""DQN: Q-learning on minibatches from a replay buffer, with targets from a slowly changing copy."""

import numpy as np

from rl_agents.approximators.base import BATCH, Approximator
from rl_agents.component import Component, require_below
from rl_agents.experience import Forms, State, Transition, Transitions
from rl_agents.rules.base import ValueRule
from rl_agents.rules.choices import any_legal, largest
from rl_agents.schedules import Clock
from rl_envs.compiled import Array, separate
from rl_envs.compiled.primitives import window


class ReplayBuffer(Component, trusted=True):
    """The latest steps. Each knows the one that followed it in its episode, for n-step returns."""

    saved = ("position", "following")
    steps: Transitions
    following: Array  # a place plus one, or 0 where there is none
    position: int = 0

    def __init__(self, forms: Forms, capacity: int) -> None:
        self.steps, self.following = Transitions(forms, capacity), np.zeros(capacity, np.int32)

    def add(self, step: Transition, previous: int) -> int:
        """Keep `step`, which follows the one that `previous` marks. Return its own mark, or 0 if it ends an episode."""
        place = self.position
        if previous > 0 and self.steps.env_indices[previous - 1] == step.env_index:  # unless it has been written over
            self.following[previous - 1] = place + 1
        self.steps.put(place, step)
        self.following[place] = 0
        self.position = place + 1 if place + 1 < len(self.following) else 0
        return 0 if step.terminated or step.truncated else place + 1

    def size(self) -> int:
        return self.steps.used

    def rows_in_use(self) -> int:
        return self.size()

    def restored(self) -> None:
        require_below(self.position, len(self.following), "the position in the replay buffer")
        require_below(self.following, len(self.following) + 1, "the replay buffer's links")


class DQNRule(ValueRule, trusted=True):
    """Mnih and others (2015), with SB3's timing of updates."""

    saved = ("n_updates", "since_copy", "collected", "episodes_collected", "batches_due", "latest")
    underway = ("collected", "episodes_collected", "latest")
    target: Approximator
    replay_buffer: ReplayBuffer
    clock: Clock
    learning_starts: int
    batch_size: int
    n_steps: int
    tau: float
    gradient_steps: int
    steps_per_copy: int
    steps_per_training: int  # or 0, to train by episodes
    episodes_per_training: int
    n_updates: int = 0
    since_copy: int = 0
    collected: int = 0
    episodes_collected: int = 0
    batches_due: int = 0
    loss: float = 0.0
    latest: Array  # for each env, the mark of its latest step
    rows: Array  # this and the rest describe the samples of a minibatch
    last_rows: Array
    actions: Array
    returns: Array
    discounts: Array  # 0 where the episode terminated

    def exploration(self, state: State) -> float:
        return self.epsilon.at(1)

    def act(self, state: State) -> int:
        if self.clock.steps < self.learning_starts:
            return any_legal(self.q.n_outputs, state.options, self.random)
        return self.sample(state, self.random)

    def update(self, step: Transition) -> None:
        self.latest[step.env_index] = self.replay_buffer.add(step, self.latest[step.env_index])
        self.since_copy += 1
        if self.since_copy >= self.steps_per_copy:
            self.target.blend(self.q, self.tau)
            self.since_copy = 0
        self.collected += 1
        self.episodes_collected += step.terminated | step.truncated

    def ready(self) -> bool:
        if self.steps_per_training > 0:
            return self.batches_due > 0 or self.collected >= self.steps_per_training
        return self.batches_due > 0 or self.episodes_collected >= self.episodes_per_training

    def steps_owed(self) -> int:
        return max(self.steps_per_training - self.collected, 1) if self.collected else 0

    def interrupt(self) -> None:
        self.latest[:] = 0

    def abandon(self) -> None:
        self.interrupt()
        self.collected = self.episodes_collected = 0

    @separate
    def study(self) -> None:
        """One minibatch."""
        if self.batches_due <= 0:
            if self.clock.steps > self.learning_starts:
                self.batches_due = self.collected if self.gradient_steps < 0 else self.gradient_steps
            self.collected = self.episodes_collected = 0
        if self.batches_due > 0:
            self.loss = 0.0
            for first in range(0, self.batch_size, BATCH):
                self.differentiate(min(BATCH, self.batch_size - first))
            self.q.optimizer.step()
            self.n_updates += 1
            self.batches_due -= 1

    def differentiate(self, n: int) -> None:
        """For n samples, the gradient of the Huber loss between Q(s, a) and r + γ max Q_target(s′, ·)."""
        steps, rows, last_rows = self.replay_buffer.steps, window(self.rows, 0, n), window(self.last_rows, 0, n)
        for k in range(n):
            self.draw_sample(k)
        self.target.forward(steps.next_states, last_rows)
        self.q.forward(steps.states, rows)
        for k in range(n):
            target, taken = self.returns[k], self.actions[k]
            if self.discounts[k] > 0:
                legal = steps.next_states.options.get(last_rows[k])
                target += self.discounts[k] * largest(self.target.outputs[k], legal)
            error = target - self.q.outputs[k, taken]
            slope = -1.0 if error < -1.0 else 1.0 if error > 1.0 else error
            self.loss += slope * (error - 0.5 * slope) / self.batch_size
            for action in range(self.q.n_outputs):
                self.q.slopes[k, action] = slope / self.batch_size if action == taken else 0.0
        self.q.backward(steps.states, rows)

    def draw_sample(self, k: int) -> None:
        """Pick a stored step, and add up the rewards of up to `n_steps` from there."""
        buffer = self.replay_buffer
        self.rows[k] = last = self.random.below(buffer.steps.used)
        total, discount = buffer.steps.rewards[last], self.gamma
        for _ in range(self.n_steps - 1):
            if buffer.following[last] == 0:
                break
            last = buffer.following[last] - 1
            total += discount * buffer.steps.rewards[last]
            discount *= self.gamma
        self.last_rows[k], self.returns[k] = last, total
        self.actions[k] = buffer.steps.actions.get(self.rows[k])
        self.discounts[k] = discount * (not buffer.steps.terminated[last])

    def restored(self) -> None:
        require_below(self.latest, len(self.replay_buffer.following) + 1, "the replay buffer's links")
