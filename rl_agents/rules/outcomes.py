"""What a learned model expects to follow a state and an action."""

import numpy as np

from rl_agents.approximators.base import Approximator
from rl_agents.checks import require_below
from rl_agents.experience import Forms, States, Transition
from rl_agents.rules.choices import largest
from rl_envs.compiled import Array, Part
from rl_envs.compiled.random import Random


class LatestOutcome(Part, trusted=True):
    """The book's model, for an env that is not random: what followed a pair last time will follow it again."""

    def add(self, pair: int, step: Transition) -> None:
        pass

    def sample(self, pair: int, latest: Transition, random: Random) -> Transition:
        return latest


class CountedOutcomes(LatestOutcome, trusted=True):
    """How often each outcome has followed each pair, and its mean reward.

    A pair has room for a fixed number of outcomes. After that a new one takes over the place and the count of the
    rarest, so frequent outcomes stay and recent ones stand for the rest. Metwally, Agrawal and El Abbadi (2005).
    """

    outcomes: Array  # [pair, place]: twice the next state, and one more if the episode terminated
    counts: Array
    rewards: Array
    totals: Array
    next_states: States

    def __init__(self, forms: Forms, n_states: int, n_pairs: int, room: int) -> None:
        self.outcomes, self.counts = np.zeros((n_pairs, room), np.int32), np.zeros((n_pairs, room), np.int64)
        self.rewards, self.totals = np.zeros((n_pairs, room)), np.zeros(n_pairs, np.int64)
        self.next_states = States(forms, n_states)

    def add(self, pair: int, step: Transition) -> None:
        self.count_at(pair, self.place_for(pair, step), step)

    def place_for(self, pair: int, step: Transition) -> int:
        outcome, counts, place = 2 * step.next_state.x + step.terminated, self.counts[pair], 0
        for k in range(len(counts)):
            if counts[k] == 0 or self.outcomes[pair, k] == outcome:
                return k
            if counts[k] < counts[place]:
                place = k
        return place

    def count_at(self, pair: int, place: int, step: Transition) -> None:
        outcome, counts = 2 * step.next_state.x + step.terminated, self.counts[pair]
        counts[place] += 1
        self.totals[pair] += 1
        if self.outcomes[pair, place] == outcome:
            self.rewards[pair, place] += (step.reward - self.rewards[pair, place]) / counts[place]
        else:
            self.outcomes[pair, place], self.rewards[pair, place] = outcome, step.reward
        if not step.terminated:
            self.next_states.put(step.next_state.x, step.next_state)

    def sample(self, pair: int, latest: Transition, random: Random) -> Transition:
        counts, total, place = self.counts[pair], self.totals[pair], 0
        remaining = int(random.random() * total) if counts[0] < total else 0
        while place < len(counts) - 1 and remaining >= counts[place]:
            remaining -= counts[place]
            place += 1
        next_state, terminated = self.next_states.get(self.outcomes[pair, place] >> 1), self.outcomes[pair, place] & 1
        return Transition(latest.state, latest.action, self.rewards[pair, place], next_state, terminated == 1, False, 0)

    def n_outcomes(self, pair: int) -> int:
        counts, n = self.counts[pair], 0
        while n < len(counts) and counts[n] > 0:
            n += 1
        return n

    def next_state(self, pair: int, place: int) -> int:
        """Where an outcome leads, or -1 if it terminates or there is none."""
        outcome = int(self.outcomes[pair, place])
        return -1 if outcome & 1 or self.counts[pair, place] == 0 else outcome >> 1

    def expected_target(self, pair: int, weights: Array, q: Approximator, gamma: float) -> float:
        """The mean of r + γ max Q(s′, ·) over a tried pair's outcomes, with these weights."""
        total, weight = 0.0, 0.0
        for k in range(self.n_outcomes(pair)):
            state, ends = self.next_states.get(self.outcomes[pair, k] >> 1), self.outcomes[pair, k] & 1
            best_next = 0.0 if ends else largest(q.values(state), state.mask)
            total += weights[k] * (self.rewards[pair, k] + gamma * best_next)
            weight += weights[k]
        return total / weight

    def check_loaded(self) -> None:
        require_below(self.outcomes, 2 * len(self.next_states.xs.data), "the model's outcomes")
        if (self.counts < 0).any() or (self.counts.sum(axis=1) != self.totals).any():
            raise ValueError("the model's counts disagree")
