"""Bandit rules. Each keeps its estimates by state, so a Discrete observation works as a context.

ε-greedy needs no rule of its own: it is Q-learning with γ = 0.
"""

import math
from typing import Final

import numpy as np

from rl_agents.approximators.linear import Table, dot
from rl_agents.approximators.statistics import Scale
from rl_agents.experience import State, Transition
from rl_agents.rules.base import ActionValueRule
from rl_agents.rules.choices import any_best
from rl_agents.rules.exploration import epsilon_greedy
from rl_agents.rules.policy_gradient import PolicyRule
from rl_envs.compiled import Array, Derived, Scratch, compiled, separate
from rl_envs.compiled.primitives import window
from rl_envs.compiled.random import Random, normal_quantile

DRAWS_FOR_PROBABILITIES = 4096
TABULATED = 2048


class ScoringRule(ActionValueRule, trusted=True):
    """Pulls the arm with the highest score, and moves that arm's estimate toward the reward. Eq. 2.3."""

    all_scores: Scratch[Array]
    scale: Scale  # the unit of c, α and the deviations

    def score(self, state: State, action: int, random: Random) -> float:
        raise NotImplementedError

    def scores(self, state: State, random: Random) -> Array:
        scores = window(self.all_scores, 0, self.q.n_outputs)
        for action in range(len(scores)):
            scores[action] = self.score(state, action, random)
        return scores

    def sample(self, state: State, random: Random) -> int:
        return any_best(self.scores(state, random), state.mask, random)

    def probabilities(self, state: State, out: Array) -> None:
        epsilon_greedy(0.0, self.scores(state, self.random), state.mask, out)

    def update(self, step: Transition) -> None:
        self.average(step)

    def average(self, step: Transition) -> None:
        self.q.nudge(step.state, step.action, step.reward - self.q.value(step.state, step.action))


class UCBRule(ScoringRule, trusted=True):
    q: Table
    c: float
    times: Array  # each state's pulls so far: summing the visits would make the logarithm wait for the last pull
    inverse_roots: Derived[Array] = 1 / np.sqrt(np.arange(1, TABULATED + 1))  # roots and logarithms are most of a step
    root_logs: Derived[Array] = np.array([math.sqrt(math.log(t)) for t in range(1, TABULATED + 1)])

    def scores(self, state: State, random: Random) -> Array:
        """Q(a) + c √(ln t / N(a)), and infinity for an arm not yet tried. Sutton & Barto, eq. 2.10."""
        scores = window(self.all_scores, 0, self.q.n_outputs)
        width = self.c * self.scale.unit() * self.root_log(self.times[state.x] + 1)
        for action in range(len(scores)):
            pulls = self.q.visits[self.q.index(state, action)]
            scores[action] = self.q.value(state, action) + self.bonus(width, pulls)
        return scores

    def update(self, step: Transition) -> None:
        self.times[step.state.x] += 1
        self.average(step)

    def root_log(self, t: float) -> float:
        return self.root_logs[int(t) - 1] if 1 <= t <= TABULATED else math.sqrt(math.log(t))

    def bonus(self, width: float, pulls: int) -> float:
        if 1 <= pulls <= TABULATED:
            return width * self.inverse_roots[pulls - 1]
        return width * (1 / math.sqrt(pulls)) if pulls else math.inf


@separate
def gamma_variate(shape: float, random: Random) -> float:
    """A draw from Gamma(shape, 1), for shape ≥ 1. Marsaglia and Tsang (2000)."""
    d = shape - 1 / 3
    while True:
        x = normal_quantile(random.random())
        v = 1 + x / math.sqrt(9 * d)
        v, u = v * v * v, 1 - random.random()
        if v > 0 and (u < 1 - 0.0331 * x * x * x * x or math.log(u) < 0.5 * x * x + d * (1 - v + math.log(v))):
            return d * v
        if not 0 < d < math.inf:
            return math.nan


@compiled
def beta_variate(a: float, b: float, random: Random) -> float:
    x = gamma_variate(a, random)
    return x / (x + gamma_variate(b, random))


class ThompsonRule(ScoringRule, trusted=True):
    """Scores each arm by one draw from the posterior of its mean. Thompson (1933)."""

    q: Table
    bernoulli: Final[bool]
    prior_mean: float
    prior_std: float
    noise_std: float
    estimator: Random

    def score(self, state: State, action: int, random: Random) -> float:
        pulls, mean = self.q.visits[self.q.index(state, action)], self.q.value(state, action)
        if self.bernoulli:
            successes = pulls * min(max(mean, 0.0), 1.0)
            return beta_variate(1 + successes, 1 + pulls - successes, random)
        prior_std, noise_std = self.prior_std * self.scale.unit(), self.noise_std * self.scale.unit()
        from_prior, from_pulls = 1 / (prior_std * prior_std), pulls / (noise_std * noise_std)
        precision = from_prior + from_pulls
        centre = (from_prior * (self.prior_mean + self.scale.origin()) + from_pulls * mean) / precision
        return centre + normal_quantile(random.random()) / math.sqrt(precision)

    def probabilities(self, state: State, out: Array) -> None:
        """These have no closed form, so they are estimated, from the same draws each time."""
        self.estimator.state = 0  # type: ignore[assignment]
        for action in range(self.q.n_outputs):
            out[action] = 0.0
        for _ in range(DRAWS_FOR_PROBABILITIES):
            out[self.sample(state, self.estimator)] += 1 / DRAWS_FOR_PROBABILITIES


class LinUCBRule(ScoringRule, trusted=True):
    """Ridge regression for each arm, with a bonus for its uncertainty. Li, Chu, Langford and Schapire (2010)."""

    alpha: float
    inverses: Array  # for each arm, (λI + Σ x xᵀ)⁻¹
    gain: Scratch[Array]

    def uncertainty(self, state: State, action: int) -> float:
        """xᵀ A⁻¹ x. It leaves A⁻¹ x in `gain`."""
        for i in range(len(self.gain)):
            self.gain[i] = dot(self.inverses[action, i], state.x)
        return max(dot(self.gain, state.x), 0.0)

    def score(self, state: State, action: int, random: Random) -> float:
        return self.q.value(state, action) + self.alpha * self.scale.unit() * math.sqrt(self.uncertainty(state, action))

    def update(self, step: Transition) -> None:
        """Recursive least squares, by the Sherman-Morrison formula."""
        shrink = 1 / (1 + self.uncertainty(step.state, step.action))
        self.q.last_error = error = step.reward - self.q.value(step.state, step.action)
        size = len(self.gain)
        for i in range(size):
            self.q.weights[step.action * size + i] += shrink * self.gain[i] * error
            for j in range(size):
                self.inverses[step.action, i, j] -= shrink * self.gain[i] * self.gain[j]


class GradientBanditRule(PolicyRule, trusted=True):
    baseline: bool

    def update(self, step: Transition) -> None:
        """H += α (R - R̄) ∇log π(A), where R̄ is the mean reward, this one included. Sutton & Barto, eq. 2.12."""
        self.critic.nudge(step.state, 0, step.reward - self.critic.value(step.state))
        weight = step.reward - (self.critic.value(step.state) if self.baseline else 0.0)
        self.policy.add_gradient(step.state, step.action, weight, self.actor.optimizer.gradient)
        self.actor.optimizer.step()
