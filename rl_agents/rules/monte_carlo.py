"""Monte Carlo control."""

from typing import Final

from rl_agents.approximators.base import Approximator
from rl_agents.approximators.vectors import SparseVector
from rl_agents.experience import Episode, State, Transition
from rl_agents.rules.base import ValueRule
from rl_envs.compiled import Part, separate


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
    per_env = ("episode",)
    episode: Episode
    visits: VisitFilter

    def update(self, step: Transition) -> None:
        if self.episode.add(step):
            self.learn(0.0 if step.terminated else self.value(step.next_state))

    @separate
    def learn(self, tail: float) -> None:
        """Move each Q(s, a) toward the return that followed it. Sutton & Barto, section 5.4."""
        episode = self.episode
        episode.compute_returns(self.gamma, tail)
        self.visits.seen.clear()
        for t in range(episode.count):
            state, action = episode.state(t), episode.action(t)
            if self.visits.counts(self.q, state, action):
                self.q.nudge(state, action, episode.returns[t] - self.q.value(state, action))
        episode.clear()

    def end_episode(self) -> None:
        self.episode.clear()
