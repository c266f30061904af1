"""Monte Carlo control."""

from typing import ClassVar, Final

from rl_agents.approximators.base import Approximator
from rl_agents.approximators.vectors import SparseVector
from rl_agents.experience import Episode, State, Transition
from rl_agents.rules.base import ValueRule
from rl_envs.compiled import Array, Derived, Part, Scratch, separate

LARGEST_RATIO = 1e280  # so that their sums stay finite


class VisitFilter(Part, trusted=True):
    """Decides which of an episode's visits count: all, or only the first to each entry of a table."""

    first_only: Final[bool]
    seen: SparseVector

    def counts(self, f: Approximator, state: State, action: int) -> bool:
        if not self.first_only:
            return True
        before = self.seen.count
        self.seen.slot(f.index(state, action))
        return self.seen.count > before


class MonteCarloRule(ValueRule, trusted=True):
    """With `backward`, it learns from an episode's last step first, which suits a network.

    Going forward, a network has fitted a return before it meets the actions that earned it, and gives them no credit.
    """

    per_env: ClassVar[tuple[str, ...]] = ("episode",)
    episode: Episode
    visits: VisitFilter
    backward: Derived[bool] = False

    def update(self, step: Transition) -> None:
        if self.episode.add(step):
            self.learn(0.0 if step.terminated else self.value(step.next_state))

    @separate
    def learn(self, tail: float) -> None:
        """Move each Q(s, a) toward the return that followed it. Sutton & Barto, section 5.4."""
        episode = self.episode
        episode.compute_returns(self.gamma, tail)
        self.visits.seen.clear()
        for k in range(episode.count):
            t = episode.count - 1 - k if self.backward else k
            state, action = episode.state(t), episode.action(t)
            if self.visits.counts(self.q, state, action):
                self.q.nudge(state, action, episode.returns[t] - self.q.value(state, action))
        episode.clear()

    def end_episode(self) -> None:
        self.episode.clear()


class OffPolicyMonteCarloRule(MonteCarloRule, trusted=True):
    """Learns the greedy policy's values from the steps of its `exploration`, by weighted importance sampling."""

    per_env = ("episode", "behavior_chances")
    behavior_chances: Array  # b(a|s) at each step of the episode
    total_ratios: Array  # C(s, a)
    chances: Scratch[Array]

    def update(self, step: Transition) -> None:
        self.probabilities(step.state, self.chances)
        self.behavior_chances[self.episode.count] = self.chances[step.action]
        if self.episode.add(step):
            self.learn(0.0 if step.terminated else self.value(step.next_state))

    @separate
    def learn(self, tail: float) -> None:
        """Q(s, a) += W / C(s, a) × (G - Q(s, a)), back to the last action that is not greedy. Section 5.7."""
        episode, ratio = self.episode, 1.0
        episode.compute_returns(self.gamma, tail)
        for t in range(episode.count - 1, -1, -1):
            state, action = episode.state(t), episode.action(t)
            pair = self.q.index(state, action)
            self.total_ratios[pair] += ratio
            self.q.visit(state, action)
            self.q.last_error = episode.returns[t] - self.q.weights[pair]
            self.q.weights[pair] += ratio / self.total_ratios[pair] * self.q.last_error
            if action != self.best(state) or not ratio < LARGEST_RATIO * self.behavior_chances[t]:
                break
            ratio /= self.behavior_chances[t]
        episode.clear()
