"""Fitting Q(s, a) to a target for each of a set of stored steps."""

from rl_agents.approximators.base import Approximator
from rl_agents.approximators.linear import dot
from rl_agents.approximators.vectors import Vector
from rl_agents.experience import Transitions
from rl_envs.compiled import Array, Part, separate
from rl_envs.compiled.random import Random

FEWEST_MINIBATCHES = 50
MOST_DESCENTS = 10
NEGLIGIBLE_SHARE = 1e-20  # of the targets' squares


class Regression(Part, trusted=True):
    def fit(self, q: Approximator, steps: Transitions, targets: Array, random: Random) -> None:
        raise NotImplementedError


class MinibatchRegression(Regression, trusted=True):
    """For a network: descend the squared error on random minibatches, which together hold as many steps as are kept."""

    rows: Array

    @separate
    def fit(self, q: Approximator, steps: Transitions, targets: Array, random: Random) -> None:
        rows = self.rows
        for _ in range(max(steps.used // len(rows), min(steps.used, FEWEST_MINIBATCHES))):
            for k in range(len(rows)):
                rows[k] = random.below(steps.used)
            q.forward(steps.states, rows)
            for k in range(len(rows)):
                for action in range(q.n_outputs):
                    error = targets[rows[k]] - q.outputs[k, action] if action == steps.actions.get(rows[k]) else 0.0
                    q.slopes[k, action] = error / len(rows)
            q.backward(steps.states, rows)
            q.optimizer.step()


class LeastSquares(Regression, trusted=True):
    """For a linear function: conjugate gradients from the present weights, with each scaled by its feature's size.

    The first descent takes a table to each pair's mean target, and n descents solve for n features.
    """

    direction: Approximator  # a function like q, whose weights are the direction of descent
    gradient: Vector  # Xᵀ (targets - Xw)
    scaled: Array  # the gradient over `squares`
    squares: Array  # each feature's sum of squares

    @separate
    def fit(self, q: Approximator, steps: Transitions, targets: Array, random: Random) -> None:
        direction, gradient, size = self.direction.weights, self.gradient.values, 0.0
        for i in range(len(gradient)):
            gradient[i] = direction[i] = self.squares[i] = 0.0
        for t in range(steps.used):
            state, action = steps.states.get(t), steps.actions.get(t)
            q.add_gradient(state, action, targets[t] - q.value(state, action), self.gradient)
            q.add_gradient(state, action, 1.0, self)
            size += targets[t] * targets[t]
        slope, turn = self.steepness(), 0.0
        for _ in range(MOST_DESCENTS):
            if not slope > NEGLIGIBLE_SHARE * size:
                break
            for i in range(len(direction)):
                direction[i] = self.scaled[i] + turn * direction[i]
            self.descend(q, steps, slope)
            before, slope = slope, self.steepness()
            turn = slope / before

    def add(self, i: int, feature: float) -> None:
        self.squares[i] += feature * feature

    def steepness(self) -> float:
        for i in range(len(self.scaled)):
            self.scaled[i] = self.gradient.values[i] / self.squares[i] if self.squares[i] > 0 else 0.0
        return dot(self.scaled, self.gradient.values)

    def descend(self, q: Approximator, steps: Transitions, slope: float) -> None:
        """Go to the least squared error along the direction."""
        curvature = 0.0
        for t in range(steps.used):
            change = self.direction.value(steps.states.get(t), steps.actions.get(t))
            curvature += change * change
        length = slope / curvature if curvature > 0 else 0.0
        for i in range(len(q.weights)):
            q.weights[i] += length * self.direction.weights[i]
        for t in range(steps.used):
            state, action = steps.states.get(t), steps.actions.get(t)
            q.add_gradient(state, action, -length * self.direction.value(state, action), self.gradient)
