"""A policy's discounted values by Gaussian elimination, quick where states lead only to those numbered nearby."""

import numpy as np

from rl_agents.planning.compiled_mdp import NEGLIGIBLE
from rl_agents.planning.policy_rows import PolicyRows
from rl_agents.planning.transitions import LONG_ROW, Transitions
from rl_envs.compiled import Array, Part, vectorized
from rl_envs.compiled.kernel import run_compiled
from rl_envs.compiled.primitives import window

MAX_BAND_ENTRIES = 25_000_000
ROW_COST = 4  # starting a row takes about as long as this many of its outcomes
VECTOR_GAIN = 2  # elimination does about this many multiplications while a sweep does one


@vectorized
def add_multiple(target: Array, factor: float, source: Array) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


class Band(Part, trusted=True):
    """The equations v = r + γPv of a policy, as it is whenever they are solved, kept as a band around the diagonal."""

    rows: Transitions
    gamma: float
    reward: Array
    v: Array
    band: Array
    below: int = 0  # how far below and above its own number a state can lead
    above: int = 0

    def __init__(self, policy: PolicyRows) -> None:
        self.rows, self.gamma, self.reward, self.v = policy.rows, policy.gamma, policy.reward, policy.v
        self.band = np.zeros(0)

    def sweeps(self) -> float:
        """How many sweeps take as long as `solve`, which must follow this."""
        outcomes = run_compiled(self, "measure")
        n, width = len(self.v), self.below + self.above + 1
        if n * width > MAX_BAND_ENTRIES:
            return np.inf
        return 2 + n * (self.below * (ROW_COST + self.above / VECTOR_GAIN) + width) / (outcomes + n * ROW_COST)

    def solve(self) -> None:
        """Make the policy's `v` exact."""
        self.band = np.zeros(len(self.v) * (self.below + self.above + 1))
        run_compiled(self, "eliminate")

    def measure(self) -> int:
        """Set `below` and `above`, and return the number of outcomes."""
        rows, below, above, outcomes = self.rows, 0, 0, 0
        for state in range(len(self.v)):
            begin, length = rows.begin(state), rows.length(state)
            outcomes += length
            if rows.consecutive[state] and length >= LONG_ROW:
                step = rows.states[begin] - state
                below, above = max(below, -step), max(above, step + length - 1)
                continue
            for k in range(begin, begin + length):
                step = rows.states[k] - state if rows.weights[k] > 0 else 0
                below, above = max(below, -step), max(above, step)
        self.below, self.above = below, above
        return outcomes

    def eliminate(self) -> None:
        """Rewrite each state's equation in terms of later states only, and then solve from the last."""
        rows, band, v, n, above = self.rows, self.band, self.v, len(self.v), self.above
        stride = self.below + above  # the weight of state j in the equation of state i is band[i * stride + below + j]
        for state in range(n):
            origin, constant = state * stride + self.below, self.reward[state]
            for k in range(rows.begin(state), rows.begin(state) + rows.length(state)):
                if rows.weights[k] > 0:
                    band[origin + rows.states[k]] += self.gamma * rows.weights[k]
            for earlier in range(max(0, state - self.below), state):
                weight = band[origin + earlier]
                if weight > NEGLIGIBLE:
                    equation = window(band, earlier * stride + self.below + earlier + 1, above)
                    add_multiple(window(band, origin + earlier + 1, above), weight, equation)
                    constant += weight * v[earlier]
            scale = 1 / (1 - band[origin + state])
            v[state] = constant * scale if abs(constant) > NEGLIGIBLE else 0.0
            for later in range(state + 1, state + 1 + above):
                band[origin + later] *= scale
        for state in range(n - 1, -1, -1):
            value = v[state]
            for later in range(state + 1, min(n, state + 1 + above)):
                value += band[state * stride + self.below + later] * v[later]
            v[state] = value if abs(value) > NEGLIGIBLE else 0.0
