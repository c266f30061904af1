"""Prioritised sweeping."""

import numpy as np

from rl_agents.approximators.statistics import Scale
from rl_agents.experience import State, Transition
from rl_agents.rules.base import ValueRule
from rl_agents.rules.outcomes import CountedOutcomes
from rl_agents.rules.queues import Predecessors, PriorityQueue


class PrioritizedSweepingRule(ValueRule, trusted=True):
    """Plans backward from the pairs whose values have most to change. Sutton & Barto, section 8.4."""

    outcomes: CountedOutcomes
    predecessors: Predecessors
    queue: PriorityQueue
    planning_steps: int
    threshold: float
    scale: Scale  # the unit of the threshold
    n_updates: int = 0

    def update(self, step: Transition) -> None:
        pair = self.q.index(step.state, step.action)
        self.predecessors.add(self.outcomes, pair, step)
        real_error = self.consider(pair)
        for _ in range(self.planning_steps):
            if self.queue.count > 0:
                self.back_up(self.queue.pop())
        self.q.last_error = real_error

    def back_up(self, pair: int) -> None:
        """Update a pair, and then consider each that the model says can lead to its state."""
        state, action = divmod(pair, self.q.n_outputs)
        self.q.nudge(State(state, None, None), action, self.error(pair))
        self.n_updates += 1
        link = self.predecessors.first[state]
        while link >= 0:
            self.consider(self.predecessors.pair_of(link))
            link = self.predecessors.following[link]

    def consider(self, pair: int) -> float:
        error = self.error(pair)
        if abs(error) > self.threshold * self.scale.unit():
            self.queue.raise_to(pair, abs(error))
        return error

    def error(self, pair: int) -> float:
        """The expected update's: Σ p(s′, r | s, a) (r + γ max Q(s′, ·)) - Q(s, a). Eq. 8.1."""
        model = self.outcomes
        return model.expected_target(pair, model.counts[pair], self.q, self.gamma) - self.q.weights[pair]

    def check_loaded(self) -> None:
        self.outcomes.check_loaded()
        self.predecessors.link_all(self.outcomes)
        if np.any(self.queue.priorities[self.outcomes.totals == 0]):
            raise ValueError("the queue holds a pair that the model lacks")
