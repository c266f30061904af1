"""TD methods that stay stable off-policy with linear features: gradient TD and emphatic TD."""

from rl_agents.approximators.base import Approximator
from rl_agents.approximators.vectors import Vector
from rl_agents.experience import Transition
from rl_agents.rules.prediction import PredictionRule
from rl_agents.rules.traces import Traces
from rl_envs.compiled import Scratch


class GradientTDRule(PredictionRule, trusted=True):
    """TD with gradient correction (TDC). Sutton & Barto, section 11.7."""

    u: Approximator  # predicts the TD error from the same features
    direction: Scratch[Vector]

    def update(self, step: Transition) -> None:
        """w += α ρ (δ x - γ (u·x) x′) and u += β ρ (δ - u·x) x."""
        ratio, expected_error = self.ratio(step.state, step.action), self.u.value(step.state)
        error = step.reward + self.gamma * self.next_value(step) - self.v.value(step.state)
        self.v.nudge(step.state, 0, ratio * error)
        if not step.terminated:
            self.direction.clear()
            self.v.add_gradient(step.next_state, 0, 1.0, self.direction)
            self.v.follow(self.direction, -ratio * self.gamma * expected_error)
        self.u.nudge(step.state, 0, ratio * (error - expected_error))
        self.v.last_error = ratio * error


class EmphaticTDRule(PredictionRule, trusted=True):
    """Emphatic TD(λ), with the same interest in every state. Sutton & Barto, sections 11.8 and 12.11."""

    per_env = ("traces", "follow_on")
    lam: float
    traces: Traces
    follow_on: float = 1.0  # F: how much the target policy would have come here from the states before

    def update(self, step: Transition) -> None:
        """z ← ρ (γλ z + M x) and w += α δ z, where the emphasis M is λ + (1 - λ) F. Then F ← 1 + γ ρ F."""
        ratio, emphasis = self.ratio(step.state, step.action), self.lam + (1 - self.lam) * self.follow_on
        error = step.reward + self.gamma * self.next_value(step) - self.v.value(step.state)
        self.v.visit(step.state, 0)
        self.v.add_gradient(step.state, 0, emphasis, self.traces.z)
        self.v.follow(self.traces.z, ratio * error)
        self.traces.decay(ratio * self.gamma * self.lam)
        self.follow_on = 1 + self.gamma * ratio * self.follow_on

    def end_episode(self) -> None:
        self.traces.clear()
        self.follow_on = 1.0
