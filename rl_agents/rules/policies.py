"""Stochastic policies: a distribution over actions, given by an approximator's outputs."""

import math
from typing import Any

import numpy as np

from rl_agents.approximators.base import Approximator
from rl_agents.experience import State
from rl_agents.rules.choices import allows, draw, first_best, largest
from rl_envs.compiled import Array, Derived, Part, Scratch, compiled
from rl_envs.compiled.primitives import window
from rl_envs.compiled.random import Random, normal_quantile

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
LEAST_LOG_STD = -10.0
WIDEST_BOUNDS = 1e6  # wider ones stand for none


class Policy(Part, trusted=True):
    """`prepare` turns the actor's outputs into a distribution, and the methods after it describe that one."""

    actor: Approximator

    def prepare(self, outputs: Array, legal: Any) -> None:
        raise NotImplementedError

    def draw(self, random: Random) -> Any:
        raise NotImplementedError

    def mode(self, outputs: Array, legal: Any) -> Any:
        raise NotImplementedError

    def log_probability(self, action: Any) -> float:
        raise NotImplementedError

    def entropy(self) -> float:
        raise NotImplementedError

    def differentiate(self, action: Any, weight: float, entropy_weight: float, slopes: Array, into: Any) -> None:
        """Differentiate weight × log π(action) + entropy_weight × entropy: by the outputs into `slopes`, and by any
        weights of the distribution's own into `into`."""
        raise NotImplementedError

    def prepare_at(self, state: State) -> None:
        self.prepare(self.actor.values(state), state.mask)

    def add_gradient(self, state: State, action: Any, weight: float, into: Any, entropy_weight: float = 0.0) -> None:
        """into += weight × ∇log π(action | state) + entropy_weight × ∇entropy."""
        self.prepare(self.actor.values_again(state), state.mask)
        self.differentiate(action, weight, entropy_weight, self.actor.slopes[0], into)
        self.actor.add_slopes(state, into)


@compiled
def softmax(preferences: Array, legal: Any, probabilities: Array, shifted: Array) -> float:
    """Fill `probabilities`, and return the total for which log π = shifted - log(total)."""
    top, total = largest(preferences, legal), 0.0
    for action in range(len(preferences)):
        shifted[action] = preferences[action] - top
        probabilities[action] = math.exp(shifted[action]) if allows(legal, action) else 0.0
        total += probabilities[action]
    for action in range(len(preferences)):
        probabilities[action] *= 1 / total
    return total


class Softmax(Policy, trusted=True):
    """π(a) ∝ exp(preference of a). Sutton & Barto, eq. 13.2. The outputs may be split among several choices."""

    probabilities: Scratch[Array]
    shifted: Scratch[Array]
    totals: Scratch[Array]

    def __init__(self, actor: Approximator, n_choices: int = 1) -> None:
        self.actor, self.totals = actor, np.zeros(n_choices)
        self.probabilities, self.shifted = np.zeros(actor.n_outputs), np.zeros(actor.n_outputs)

    def n_choices(self) -> int:
        return 1

    def part(self, array: Array, choice: int) -> Array:
        return window(array, 0, self.actor.n_outputs)

    def part_of_mask(self, legal: Any, choice: int) -> Any:
        if legal is None:
            return None
        return self.part(legal, choice)

    def picked(self, action: Any, choice: int) -> int:
        return action

    def prepare(self, outputs: Array, legal: Any) -> None:
        for c in range(self.n_choices()):
            probabilities, shifted = self.part(self.probabilities, c), self.part(self.shifted, c)
            self.totals[c] = softmax(self.part(outputs, c), self.part_of_mask(legal, c), probabilities, shifted)

    def draw(self, random: Random) -> Any:
        return draw(self.part(self.probabilities, 0), random)

    def mode(self, outputs: Array, legal: Any) -> Any:
        return first_best(outputs, legal)

    def log_probability(self, action: Any) -> float:
        total = 0.0
        for c in range(self.n_choices()):
            total += self.part(self.shifted, c)[self.picked(action, c)] - math.log(self.totals[c])
        return total

    def mean_shifted(self, choice: int) -> float:
        probabilities, shifted, total = self.part(self.probabilities, choice), self.part(self.shifted, choice), 0.0
        for action in range(len(shifted)):
            total += probabilities[action] * shifted[action]
        return total

    def entropy(self) -> float:
        total = 0.0
        for c in range(self.n_choices()):
            total += math.log(self.totals[c]) - self.mean_shifted(c)
        return total

    def differentiate(self, action: Any, weight: float, entropy_weight: float, slopes: Array, into: Any) -> None:
        """∂log π(a) / ∂h(b) = [a = b] - π(b). Eq. 13.9."""
        for c in range(self.n_choices()):
            probabilities, shifted, out = (
                self.part(self.probabilities, c),
                self.part(self.shifted, c),
                self.part(slopes, c),
            )
            mean = self.mean_shifted(c) if entropy_weight != 0 else 0.0
            for b in range(len(out)):
                score = (b == self.picked(action, c)) - probabilities[b]
                out[b] = weight * score + entropy_weight * probabilities[b] * (mean - shifted[b])


class MultiSoftmax(Softmax, trusted=True):
    """An independent softmax for each component of a MultiDiscrete action."""

    starts: Derived[Array]
    action: Scratch[Array]

    def __init__(self, actor: Approximator, counts: Array) -> None:
        super().__init__(actor, len(counts))
        self.starts, self.action = np.cumsum([0, *counts]), np.zeros(len(counts), np.int64)

    def n_choices(self) -> int:
        return len(self.action)

    def part(self, array: Array, choice: int) -> Array:
        return window(array, self.starts[choice], self.starts[choice + 1] - self.starts[choice])

    def picked(self, action: Any, choice: int) -> int:
        return action[choice]

    def draw(self, random: Random) -> Array:
        for c in range(len(self.action)):
            self.action[c] = draw(self.part(self.probabilities, c), random)
        return self.action

    def mode(self, outputs: Array, legal: Any) -> Array:
        for c in range(len(self.action)):
            self.action[c] = first_best(self.part(outputs, c), self.part_of_mask(legal, c))
        return self.action


class Gaussian(Policy, trusted=True):
    """The outputs are the means, and the actor's last weights are log σ. Sutton & Barto, section 13.7."""

    means: Scratch[Array]
    action: Scratch[Array]
    log_stds: Scratch[Array]
    precisions: Scratch[Array]  # 1 / σ

    def __init__(self, actor: Approximator, size: int | None = None) -> None:
        size = size or actor.n_outputs
        self.actor, self.action, self.precisions = actor, np.zeros(size, np.float32), np.ones(size)
        self.means, self.log_stds = np.zeros((2, size))

    def first_log_std(self) -> int:
        return len(self.actor.weights) - self.actor.n_outputs

    def prepare(self, outputs: Array, legal: Any) -> None:
        for j in range(len(self.action)):
            self.means[j] = outputs[j]
            self.set_log_std(j, self.actor.weights[self.first_log_std() + j])

    def set_log_std(self, j: int, log_std: float) -> None:
        if log_std != self.log_stds[j]:  # through a batch it stays the same
            self.log_stds[j] = log_std
            self.precisions[j] = math.exp(-self.log_stds[j])

    def draw(self, random: Random) -> Array:
        for j in range(len(self.action)):
            self.action[j] = self.means[j] + normal_quantile(random.random()) / self.precisions[j]
        return self.action

    def mode(self, outputs: Array, legal: Any) -> Array:
        for j in range(len(self.action)):
            self.action[j] = outputs[j]
        return self.action

    def log_probability(self, action: Array) -> float:
        total = 0.0
        for j in range(len(self.action)):
            z = (action[j] - self.means[j]) * self.precisions[j]
            total -= 0.5 * z * z + self.log_stds[j] + HALF_LOG_TWO_PI
        return total

    def entropy(self) -> float:
        total = 0.0
        for j in range(len(self.action)):
            total += 0.5 + HALF_LOG_TWO_PI + self.log_stds[j]
        return total

    def differentiate(self, action: Array, weight: float, entropy_weight: float, slopes: Array, into: Any) -> None:
        """By the mean, (a - μ) / σ²; by log σ, (a - μ)² / σ² - 1. Exercise 13.4."""
        for j in range(len(self.action)):
            z = (action[j] - self.means[j]) * self.precisions[j]
            slopes[j] = weight * z * self.precisions[j]
            self.pass_back(j, weight * (z * z - 1) + entropy_weight, slopes, into)

    def pass_back(self, j: int, slope: float, slopes: Array, into: Any) -> None:
        """Finish `differentiate` for one dimension, given the `slope` by its log σ."""
        into.add(self.first_log_std() + j, slope)


class StateDependentGaussian(Gaussian, trusted=True):
    """The first half of the outputs are the means, and σ is the softplus of the second half, log(1 + eˣ).

    It describes an action on a scale from -1 to 1, which is then stretched over the bounds of the action space.
    """

    centers: Derived[Array]
    radii: Derived[Array]
    log_std_slopes: Scratch[Array]

    def __init__(self, actor: Approximator, low: Array, high: Array) -> None:
        low, high = (np.ravel(bound).astype(float) for bound in (low, high))
        bounded = (low < high) & (high - low < WIDEST_BOUNDS)
        low, high = np.where(bounded, low, -1.0), np.where(bounded, high, 1.0)
        super().__init__(actor, len(low))
        self.centers, self.radii, self.log_std_slopes = (high + low) / 2, (high - low) / 2, np.zeros(len(low))

    def prepare(self, outputs: Array, legal: Any) -> None:
        for j in range(len(self.action)):
            x = max(float(outputs[len(self.action) + j]), LEAST_LOG_STD)
            softplus = max(x, 0.0) + math.log1p(math.exp(-abs(x)))
            self.means[j] = self.centers[j] + self.radii[j] * outputs[j]
            self.set_log_std(j, math.log(self.radii[j] * softplus))
            self.log_std_slopes[j] = math.exp(x - softplus) / softplus

    def mode(self, outputs: Array, legal: Any) -> Array:
        for j in range(len(self.action)):
            self.action[j] = self.centers[j] + self.radii[j] * outputs[j]
        return self.action

    def pass_back(self, j: int, slope: float, slopes: Array, into: Any) -> None:
        slopes[j] *= self.radii[j]
        slopes[len(self.action) + j] = slope * self.log_std_slopes[j]
