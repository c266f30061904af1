"""Estimating a given policy's state values, from its own steps or by importance sampling from another's."""

import math
from typing import Any, Final

from rl_agents.approximators.base import Approximator
from rl_agents.approximators.vectors import Vector
from rl_agents.experience import Episode, State, States, Transition
from rl_agents.rules.base import Rule
from rl_agents.rules.choices import draw, first_best
from rl_agents.rules.monte_carlo import VisitFilter
from rl_agents.rules.traces import Traces
from rl_agents.schedules import Clock
from rl_envs.compiled import Array, Derived, Part, Scratch, separate
from rl_envs.compiled.primitives import window
from rl_envs.compiled.random import Random


class ErrorMeter(Part, trusted=True):
    """Measures the error against the true values of the reachable states, if those are known."""

    states: Derived[States]
    true_values: Derived[Array]
    clock: Clock
    spacing: Derived[int] = 0  # the fewest steps between measurements, so that measuring never outweighs learning
    measured_at: int = 0

    def __init__(self, observations: Any, **fields: Any) -> None:
        """`observations` are those of `states`, as a batch."""
        super().__init__(**fields)
        self.observations = observations

    @separate
    def rms_error(self, v: Approximator) -> float:
        too_soon = self.clock.episodes > 0 and 0 <= self.clock.steps - self.measured_at < self.spacing
        if len(self.true_values) == 0 or too_soon:
            return math.nan
        self.measured_at, total = self.clock.steps, 0.0
        for i in range(len(self.true_values)):
            error = v.value(self.states.get(i)) - self.true_values[i]
            total += error * error
        return math.sqrt(total / len(self.true_values))


class PredictionRule(Rule, trusted=True):
    """Follows the behaviour policy b, and learns `v` for the target policy π."""

    v: Approximator
    n_actions: Final[int]
    error_meter: ErrorMeter

    def act(self, state: State) -> int:
        return draw(window(state.policies, 0, self.n_actions), self.random)

    def target_policy(self, state: State) -> Array:
        return window(state.policies, self.n_actions, self.n_actions)

    def ratio(self, state: State, action: int) -> float:
        """ρ = π(a|s) / b(a|s), which is 1 on-policy."""
        target, behaviour = self.target_policy(state)[action], state.policies[action]
        return 1.0 if target == behaviour else target / behaviour

    def next_value(self, step: Transition) -> float:
        return 0.0 if step.terminated else self.v.value(step.next_state)

    def sample(self, state: State, random: Random) -> int:
        return draw(self.target_policy(state), random)

    def best(self, state: State) -> int:
        return first_best(self.target_policy(state), None)

    def value(self, state: State) -> float:
        return self.v.value(state)

    def probabilities(self, state: State, out: Array) -> None:
        for action in range(self.n_actions):
            out[action] = self.target_policy(state)[action]

    def true_error(self) -> float:
        return self.error_meter.rms_error(self.v)


class EpisodicPredictionRule(PredictionRule, trusted=True):
    per_env = ("episode",)
    episode: Episode

    def end_episode(self) -> None:
        self.episode.clear()


class MonteCarloPredictionRule(EpisodicPredictionRule, trusted=True):
    visits: VisitFilter
    weighted: Final[bool]
    per_decision: Final[bool]
    ratios: Scratch[Array]
    total_ratios: Array  # for each state, the sum of the ratios so far, and their number

    def update(self, step: Transition) -> None:
        if self.episode.add(step):
            self.learn(self.next_value(step))

    @separate
    def learn(self, tail: float) -> None:
        """Move each V(s) toward the return that followed it. Sutton & Barto, section 5.1, and eqs. 5.5 and 5.7."""
        episode, ratio = self.episode, 1.0
        episode.compute_returns(self.gamma, tail)
        for t in range(episode.count - 1, -1, -1):
            ratio *= self.ratio(episode.state(t), episode.action(t))
            self.ratios[t] = ratio
        if self.per_decision:
            self.weight_each_reward(tail)
        self.visits.seen.clear()
        for t in range(episode.count):
            state, ratio = episode.state(t), self.ratios[t]
            if not self.visits.counts(self.v, state, 0):
                continue
            if not self.weighted:
                self.v.nudge(state, 0, ratio * episode.returns[t] - self.v.value(state))
            elif ratio > 0:
                self.v.nudge(state, 0, self.share(state, ratio) * (episode.returns[t] - self.v.value(state)))
        episode.clear()

    def weight_each_reward(self, tail: float) -> None:
        """Gₜ = ρₜ (r + γ Gₜ₊₁), which then needs no further ratio. Section 5.9."""
        episode = self.episode
        for t in range(episode.count - 1, -1, -1):
            tail = self.ratio(episode.state(t), episode.action(t)) * (episode.reward(t) + self.gamma * tail)
            episode.returns[t], self.ratios[t] = tail, 1.0

    def share(self, state: State, ratio: float) -> float:
        """W over the mean W so far: with a step size of 1/n, the step is W / C(s)."""
        totals = self.total_ratios[self.v.index(state, 0)]
        totals[0] += ratio
        totals[1] += 1
        return ratio * totals[1] / totals[0]


class FrozenWeights(Part, trusted=True):
    """The function that TD targets are read from: the one being learned, or a copy refreshed every `interval` steps."""

    v: Approximator
    interval: Derived[int]
    age: int = 0

    def next_value(self, step: Transition) -> float:
        return 0.0 if step.terminated else self.v.value(step.next_state)

    def refresh(self, v: Approximator) -> None:
        if self.interval > 0:
            if self.age <= 0:
                self.v.blend(v, 1.0)
                self.age = self.interval
            self.age -= 1


class TDRule(PredictionRule, trusted=True):
    targets: FrozenWeights

    def update(self, step: Transition) -> None:
        """Move V(s) toward r + γ V(s′). Sutton & Barto, eq. 6.2."""
        self.targets.refresh(self.v)
        error = step.reward + self.gamma * self.targets.next_value(step) - self.v.value(step.state)
        self.v.nudge(step.state, 0, self.ratio(step.state, step.action) * error)


class NStepTDRule(EpisodicPredictionRule, trusted=True):
    targets: FrozenWeights

    def update(self, step: Transition) -> None:
        """Move the oldest V(s) toward n rewards and then γⁿ V. Sutton & Barto, eqs. 7.2 and 7.9."""
        recent = self.episode
        self.targets.refresh(self.v)
        if recent.add(step):
            recent.compute_returns(self.gamma, self.targets.next_value(step))
            for t in range(recent.count if step.terminated or step.truncated else 1):
                ratio, state = 1.0, recent.state(t)
                for later in range(t, recent.count):
                    ratio *= self.ratio(recent.state(later), recent.action(later))
                self.v.nudge(state, 0, ratio * (recent.returns[t] - self.v.value(state)))
            recent.drop_oldest()


class TDLambdaRule(PredictionRule, trusted=True):
    per_env = ("traces",)
    lam: float
    traces: Traces

    def update(self, step: Transition) -> None:
        """Share the TD error among the recent states. Sutton & Barto, section 12.2, and eq. 12.25 off-policy."""
        next_value, ratio = self.next_value(step), self.ratio(step.state, step.action)
        error = step.reward + self.gamma * next_value - self.v.value(step.state)
        self.traces.mark(self.v, step.state, 0)
        self.credit(step, ratio * error, next_value)
        self.traces.decay(ratio * self.gamma * self.lam)

    def credit(self, step: Transition, error: float, next_value: float) -> None:
        self.traces.credit(self.v, step.state, 0, error, next_value)

    def end_episode(self) -> None:
        self.traces.clear()


class BatchTDLambdaRule(TDLambdaRule, trusted=True):
    """Sums δz over `batch_episodes` episodes, and only then changes w. Sutton (1988); Sutton & Barto, section 6.3."""

    batch_episodes: int
    increments: Vector
    episodes_held: int = 0

    def credit(self, step: Transition, error: float, next_value: float) -> None:
        self.increments.add_scaled(self.traces.z, error)
        self.episodes_held += step.terminated | step.truncated
        if self.episodes_held >= self.batch_episodes:
            self.v.follow(self.increments, 1.0)
            self.increments.clear()
            self.episodes_held = 0
        self.v.last_error = error


class LambdaReturnRule(EpisodicPredictionRule, trusted=True):
    """The offline λ-return algorithm. Sutton & Barto, eq. 12.4."""

    lam: float
    recompute: Derived[bool]

    def update(self, step: Transition) -> None:
        episode = self.episode
        if episode.add(step):
            for t in range(episode.count):
                if t == 0 or self.recompute:
                    self.fill_returns(t, self.next_value(step))
                state = episode.state(t)
                self.v.nudge(state, 0, episode.returns[t] - self.v.value(state))
            episode.clear()

    @separate
    def fill_returns(self, first: int, tail: float) -> None:
        """Gₜ = ρ (r + γ ((1 - λ) V(s′) + λ Gₜ₊₁)) + (1 - ρ) V(s), back to step `first`. Eq. 12.22."""
        episode = self.episode
        for t in range(episode.count - 1, first - 1, -1):
            state = episode.state(t)
            ratio, value = self.ratio(state, episode.action(t)), self.v.value(state)
            episode.returns[t] = ratio * (episode.reward(t) + self.gamma * tail) + (1 - ratio) * value
            tail = (1 - self.lam) * value + self.lam * episode.returns[t]
