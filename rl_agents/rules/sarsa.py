"""Sarsa: one-step, expected and n-step."""

from rl_agents.experience import Episode, State, Transition
from rl_agents.rules.base import CommittingRule, ValueRule
from rl_envs.compiled import Array, Scratch


class SarsaRule(CommittingRule, trusted=True):
    def update(self, step: Transition) -> None:
        """Move Q(s, a) toward r + γ Q(s′, a′). Sutton & Barto, eq. 6.7."""
        error = step.reward + self.gamma * self.next_value(step) - self.q.value(step.state, step.action)
        self.q.nudge(step.state, step.action, error)


class ExpectedSarsaRule(ValueRule, trusted=True):
    chances: Scratch[Array]

    def update(self, step: Transition) -> None:
        """Move Q(s, a) toward r + γ Σ π(a′|s′) Q(s′, a′). Sutton & Barto, eq. 6.9."""
        expected_next = 0.0 if step.terminated else self.expectation(step.next_state)
        error = step.reward + self.gamma * expected_next - self.q.value(step.state, step.action)
        self.q.nudge(step.state, step.action, error)

    def expectation(self, state: State) -> float:
        self.probabilities(state, self.chances)
        values, total = self.q.values_again(state), 0.0
        for action in range(len(values)):
            total += self.chances[action] * values[action]
        return total


class NStepSarsaRule(CommittingRule, trusted=True):
    per_env = ("next_action", "recent")
    recent: Episode  # the last n steps

    def update(self, step: Transition) -> None:
        """Move the oldest Q(s, a) toward n rewards and then γⁿ Q. Sutton & Barto, eq. 7.5."""
        recent, tail = self.recent, self.next_value(step)
        if recent.add(step):
            recent.compute_returns(self.gamma, tail)
            for t in range(recent.count if step.terminated or step.truncated else 1):
                state, action = recent.state(t), recent.action(t)
                self.q.nudge(state, action, recent.returns[t] - self.q.value(state, action))
            recent.drop_oldest()

    def end_episode(self) -> None:
        self.next_action = -1
        self.recent.clear()
