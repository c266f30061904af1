"""Least-squares TD."""

from rl_agents.approximators.vectors import Vector
from rl_agents.experience import Transition
from rl_agents.rules.prediction import PredictionRule
from rl_agents.rules.traces import Traces
from rl_envs.compiled import Array, Scratch, vectorized


@vectorized
def add_multiple(into: Array, row: Array, scale: float) -> None:
    for j in range(len(into)):
        into[j] += scale * row[j]


class LSTDRule(PredictionRule, trusted=True):
    """Keeps w = A⁻¹ b, for A = εI + Σ z (x - γx′)ᵀ and b = Σ z r. At λ = 0, z = ρx. Sutton & Barto, section 9.8."""

    per_env = ("traces",)
    lam: float
    traces: Traces
    inverse: Array  # A⁻¹
    difference: Scratch[Vector]  # x - γx′
    row: Scratch[Array]  # (x - γx′)ᵀ A⁻¹

    def update(self, step: Transition) -> None:
        ratio = self.ratio(step.state, step.action)
        self.v.last_error = error = step.reward + self.gamma * self.next_value(step) - self.v.value(step.state)
        self.traces.mark(self.v, step.state, 0)
        self.difference.clear()
        self.v.add_gradient(step.state, 0, ratio, self.difference)
        if not step.terminated:
            self.v.add_gradient(step.next_state, 0, -ratio * self.gamma, self.difference)
        self.solve_again(ratio * error)
        self.traces.decay(ratio * self.gamma * self.lam)

    def solve_again(self, error: float) -> None:
        """Bring A⁻¹ and w up to date with one more step, by the Sherman-Morrison formula. Eq. 9.22."""
        inverse, difference, row, z = self.inverse, self.difference, self.row, self.traces.z
        for j in range(len(row)):
            row[j] = 0.0
        for k in range(difference.count):
            add_multiple(row, inverse[difference.index(k)], difference.values[k])
        divisor = 1 + self.times_traces(row, z)
        for i in range(len(row)):
            gain = self.times_traces(inverse[i], z) / divisor
            if gain != 0:
                self.v.weights[i] += gain * error
                add_multiple(inverse[i], row, -gain)

    def times_traces(self, row: Array, z: Vector) -> float:
        total = 0.0
        for k in range(z.count):
            total += row[z.index(k)] * z.values[k]
        return total

    def end_episode(self) -> None:
        self.traces.clear()
