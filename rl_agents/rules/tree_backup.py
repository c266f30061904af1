"""n-step tree backup."""

from rl_agents.experience import Episode, State, Transition
from rl_agents.rules.base import ValueRule
from rl_agents.rules.choices import allows, largest
from rl_agents.rules.exploration import epsilon_greedy
from rl_envs.compiled import Array, Scratch


class TreeBackupRule(ValueRule, trusted=True):
    """Learns the values of an ε-greedy target policy π from any behaviour, with no importance sampling."""

    per_env = ("recent",)
    recent: Episode  # the last n steps
    target_epsilon: float
    chances: Scratch[Array]

    def update(self, step: Transition) -> None:
        """Move the oldest Q(s, a) toward its tree-backup return. Sutton & Barto, section 7.5."""
        recent = self.recent
        if recent.add(step):
            for t in range(recent.count if step.terminated or step.truncated else 1):
                state, action = recent.state(t), recent.action(t)
                self.q.nudge(state, action, self.return_from(t, step) - self.q.value(state, action))
            recent.drop_oldest()

    def return_from(self, first: int, last: Transition) -> float:
        """G ← r + γ Σ π(a|s′) Q(s′, a), with the later G in place of Q for the action that was taken. Eq. 7.16."""
        recent = self.recent
        tail = 0.0 if last.terminated else self.expectation(last.next_state, -1, 0.0)
        for t in range(recent.count - 1, first, -1):
            tail = self.expectation(recent.state(t), recent.action(t), recent.reward(t) + self.gamma * tail)
        return recent.reward(first) + self.gamma * tail

    def expectation(self, state: State, taken: int, its_return: float) -> float:
        values = self.q.values(state)
        epsilon_greedy(self.target_epsilon, values, state.mask, self.chances)
        best, shortfall = largest(values, state.mask), 0.0  # measured from the best, ties add no rounding
        for action in range(len(values)):
            if allows(state.mask, action):
                shortfall += self.chances[action] * (best - (its_return if action == taken else values[action]))
        return best - shortfall

    def end_episode(self) -> None:
        self.recent.clear()
