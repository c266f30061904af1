"""Fitted Q-iteration."""

from rl_agents.experience import Transition
from rl_agents.rules.base import ValueRule
from rl_agents.rules.regression import Regression
from rl_agents.rules.replay import ReplayBuffer
from rl_agents.wording import counted
from rl_envs.compiled import Array, Derived, Scratch, separate

TOLERANCE = 1e-8  # as a share of the largest target


class FittedQRule(ValueRule, trusted=True):
    """Keeps every step, and repeatedly fits Q to r + γ max Q(s′, ·) on all of them. Ernst and others (2005)."""

    replay_buffer: ReplayBuffer
    regression: Scratch[Regression]
    targets: Scratch[Array]
    n_iterations: int
    learning_starts: int
    clips: Derived[bool]  # whether next values are kept to what the rewards so far could add up to
    lowest_reward: float = 0.0
    highest_reward: float = 0.0
    steps_to_fit: int = 0
    iterations_left: int = 0
    n_updates: int = 0

    def update(self, step: Transition) -> None:
        """Fit at the end of a log, and otherwise whenever the number of steps kept has doubled."""
        if self.steps_to_fit <= 0:
            self.steps_to_fit = max(self.learning_starts, self.replay_buffer.size())
        self.replay_buffer.add(step)
        self.lowest_reward, self.highest_reward = (
            min(self.lowest_reward, step.reward),
            max(self.highest_reward, step.reward),
        )
        self.q.visit(step.state, step.action)
        self.steps_to_fit -= 1
        if self.steps_to_fit == 0:
            self.iterations_left = self.n_iterations

    def expect_log(self, n_steps: int) -> None:
        if n_steps > len(self.targets):
            raise ValueError(
                f"the log has {counted(n_steps, 'step')}, but buffer_size keeps only {len(self.targets):,}"
            )
        self.steps_to_fit = n_steps

    def batch_ready(self) -> bool:
        return self.iterations_left > 0 and self.replay_buffer.size() > 0

    @separate
    def learn_batch(self) -> None:
        """One iteration. They stop early once the targets stand still."""
        steps, change, largest = self.replay_buffer.steps, 0.0, 0.0
        for t in range(steps.used):
            best_next = 0.0 if steps.terminated[t] else self.clipped(self.value(steps.next_states.get(t)))
            target = steps.rewards[t] + self.gamma * best_next
            change, largest = max(change, abs(target - self.targets[t])), max(largest, abs(target))
            self.targets[t] = target
        self.regression.fit(self.q, steps, self.targets, self.random)
        settled = self.iterations_left < self.n_iterations and change <= TOLERANCE * largest
        self.iterations_left = 0 if settled else self.iterations_left - 1
        self.n_updates += 1

    def clipped(self, value: float) -> float:
        if not (self.clips and self.gamma < 1):
            return float(value)
        return min(max(float(value), self.lowest_reward / (1 - self.gamma)), self.highest_reward / (1 - self.gamma))
