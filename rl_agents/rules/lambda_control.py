"""Sarsa(λ) and Watkins's Q(λ)."""

from rl_agents.experience import Transition
from rl_agents.rules.base import CommittingRule
from rl_agents.rules.traces import Traces


class SarsaLambdaRule(CommittingRule, trusted=True):
    per_env = ("next_action", "traces")
    lam: float
    traces: Traces

    def update(self, step: Transition) -> None:
        """Share Sarsa's error among the recent pairs. Sutton & Barto, section 12.7."""
        self.share_error(step, self.next_value(step))
        self.traces.decay(self.gamma * self.lam)

    def share_error(self, step: Transition, next_value: float) -> None:
        error = step.reward + self.gamma * next_value - self.q.value(step.state, step.action)
        self.traces.mark(self.q, step.state, step.action)
        self.traces.credit(self.q, step.state, step.action, error, next_value)

    def end_episode(self) -> None:
        self.next_action = -1
        self.traces.clear()


class QLambdaRule(SarsaLambdaRule, trusted=True):
    def update(self, step: Transition) -> None:
        """Share Q-learning's error, back to the last exploratory action. Sutton & Barto, section 12.10."""
        chosen_next = self.next_value(step)
        best_next = 0.0 if step.terminated else self.value(step.next_state)
        self.share_error(step, best_next)
        if chosen_next == best_next:
            self.traces.decay(self.gamma * self.lam)
        else:
            self.traces.clear()
