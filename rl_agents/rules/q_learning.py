"""Q-learning, and its double form."""

from rl_agents.approximators.base import Approximator
from rl_agents.experience import State, Transition
from rl_agents.rules.base import ValueRule
from rl_agents.rules.choices import any_best
from rl_envs.compiled import Array, Scratch, compiled
from rl_envs.compiled.primitives import window


@compiled
def q_learning_update(rule: ValueRule, step: Transition) -> None:
    """Move Q(s, a) toward r + γ max Q(s′, ·). Sutton & Barto, eq. 6.8."""
    best_next = 0.0 if step.terminated else rule.value(step.next_state)
    error = step.reward + rule.gamma * best_next - rule.q.value(step.state, step.action)
    rule.q.nudge(step.state, step.action, error)


class QLearningRule(ValueRule, trusted=True):
    def update(self, step: Transition) -> None:
        q_learning_update(self, step)


class DoubleQLearningRule(ValueRule, trusted=True):
    """Two estimates: one picks the best next action, and the other values it. Sutton & Barto, eq. 6.10."""

    q2: Approximator
    means: Scratch[Array]

    def update(self, step: Transition) -> None:
        learner, judge = (self.q, self.q2) if self.random.happens(0.5) else (self.q2, self.q)
        best_next = 0.0
        if not step.terminated:
            action = any_best(learner.values(step.next_state), step.next_state.mask, self.random)
            best_next = judge.value(step.next_state, action)
        error = step.reward + self.gamma * best_next - learner.value(step.state, step.action)
        learner.nudge(step.state, step.action, error)
        judge.last_error = error

    def action_values(self, state: State) -> Array:
        """The agent acts on the mean of the two."""
        first, second, mean = self.q.values(state), self.q2.values(state), window(self.means, 0, self.q.n_outputs)
        for action in range(len(mean)):
            mean[action] = 0.5 * (first[action] + second[action])
        return mean

    def visits_to(self, state: State) -> int:
        return self.q.visits_to(state) + self.q2.visits_to(state)
