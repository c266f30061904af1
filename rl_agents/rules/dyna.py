"""Dyna-Q and Dyna-Q+."""

import math

import numpy as np

from rl_agents.checks import require_below
from rl_agents.experience import State, Transition, Transitions
from rl_agents.rules.base import ValueRule
from rl_agents.rules.choices import allows
from rl_agents.rules.outcomes import LatestOutcome
from rl_agents.rules.q_learning import q_learning_update
from rl_envs.compiled import Array, Scratch


class DynaQRule(ValueRule, trusted=True):
    """Q-learning on real steps, and on steps replayed from a model. Sutton & Barto, sections 8.2 and 8.3."""

    planning_steps: int
    kappa: float
    model: Transitions  # the latest outcome of each pair
    frequencies: LatestOutcome  # by `ranks` and action, so that a large table costs only what has been visited
    time: int = 0
    tried_at: Array  # for each pair, the time of its latest real step, or 0 if the model does not have it
    n_visited: int = 0
    visited: Array  # states, in order of discovery
    ranks: Scratch[Array]  # each state's place in `visited`
    n_tried: Array
    tried: Array  # for each state, the actions that the model has

    def update(self, step: Transition) -> None:
        self.time += 1
        q_learning_update(self, step)
        real_error = self.q.last_error
        if self.kappa > 0 and self.n_tried[step.state.x] == 0:
            self.imagine_untried(step.state)
        self.remember(step, self.time)
        for _ in range(self.planning_steps):
            q_learning_update(self, self.simulate())
        self.q.last_error = real_error

    def simulate(self) -> Transition:
        """A state seen before, an action tried there, and what followed, with a bonus of κ√τ for its age."""
        rank = self.random.below(self.n_visited)
        state = self.visited[rank]
        action = self.tried[state, self.random.below(self.n_tried[state])]
        pair = state * self.q.n_outputs + action
        step = self.frequencies.sample(rank * self.q.n_outputs + action, self.model.get(pair), self.random)
        bonus = self.kappa * math.sqrt(self.time - self.tried_at[pair]) if self.kappa > 0 else 0.0
        return Transition(step.state, step.action, step.reward + bonus, step.next_state, step.terminated, False, 0)

    def remember(self, step: Transition, time: int) -> None:
        state, pair = step.state.x, self.q.index(step.state, step.action)
        if self.n_tried[state] == 0:
            self.visited[self.n_visited], self.ranks[state] = state, self.n_visited
            self.n_visited += 1
        if self.tried_at[pair] == 0:
            self.tried[state, self.n_tried[state]] = step.action
            self.n_tried[state] += 1
        self.tried_at[pair] = time
        self.model.put(pair, step)
        self.frequencies.add(self.ranks[state] * self.q.n_outputs + step.action, step)

    def imagine_untried(self, state: State) -> None:
        """Dyna-Q+ also plans with actions never tried, as if they stayed put and paid nothing."""
        for action in range(self.q.n_outputs):
            if allows(state.mask, action):
                self.remember(Transition(state, action, 0.0, state, False, False, 0), 1)

    def check_loaded(self) -> None:
        require_below(self.tried_at, self.time + 1, "the model's times")
        require_below(self.visited, len(self.visited), "the model's states")
        require_below(self.tried, self.q.n_outputs, "the model's actions")
        counts = (self.tried_at.reshape(self.tried.shape) > 0).sum(axis=1)
        if (counts != self.n_tried).any() or self.n_visited != (counts > 0).sum():
            raise ValueError("the model's counts disagree")
        self.ranks[self.visited[: self.n_visited]] = np.arange(self.n_visited)
