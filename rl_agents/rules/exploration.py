"""The ways of exploring: how a rule turns its action values into the policy that it follows."""

import math
from typing import Any

from rl_agents.checks import require_below
from rl_agents.experience import State, Transition
from rl_agents.rules.choices import allows, any_best, any_legal, count_legal, count_ties, draw, largest
from rl_agents.schedules import Schedule
from rl_envs.compiled import Array, Derived, Part, Scratch, compiled
from rl_envs.compiled.random import Random


class Exploration(Part, trusted=True):
    """A policy over the values of `rule`, which is a `ValueRule`."""

    def sample(self, rule: Any, state: State, random: Random) -> int:
        """An action to take in `state`."""
        raise NotImplementedError

    def probabilities(self, rule: Any, state: State, out: Array) -> None:
        """Write the probability with which `sample` picks each action."""
        raise NotImplementedError

    def count(self, step: Transition) -> None:
        """Take note of a real step."""


class EpsilonGreedyExploration(Exploration, trusted=True):
    """With chance ε any legal action, and otherwise a best one. Sutton & Barto, section 2.2."""

    epsilon: Schedule

    def sample(self, rule: Any, state: State, random: Random) -> int:
        if self.explores(rule, state, random):
            return any_legal(rule.q.n_outputs, state.mask, random)
        return self.greedy(rule.action_values(state), state, random)

    def explores(self, rule: Any, state: State, random: Random) -> bool:
        return random.happens(self.epsilon.at(rule.visits_to(state) + 1))

    def greedy(self, values: Array, state: State, random: Random) -> int:
        return any_best(values, state.mask, random)

    def probabilities(self, rule: Any, state: State, out: Array) -> None:
        epsilon_greedy(self.epsilon.at(rule.visits_to(state) + 1), rule.action_values(state), state.mask, out)


class TableEpsilonGreedy(EpsilonGreedyExploration, trusted=True):
    """Makes the same choices, but first tries the one that it made in that state before.

    That is usually still the only best action, and the processor goes on with it while this is checked.
    """

    latest: Scratch[Array]  # for each state

    def greedy(self, values: Array, state: State, random: Random) -> int:
        action = int(self.latest[state.x])
        if not (allows(state.mask, action) and count_ties(values[action], values, state.mask) == 1):
            self.latest[state.x] = action = any_best(values, state.mask, random)
        return action


class DrawnExploration(Exploration, trusted=True):
    """Samples by its `probabilities`."""

    chances: Scratch[Array]

    def sample(self, rule: Any, state: State, random: Random) -> int:
        self.probabilities(rule, state, self.chances)
        return draw(self.chances, random)


class SoftmaxExploration(DrawnExploration, trusted=True):
    """π(a) ∝ exp(Q(s, a) / τ), which is also called Boltzmann exploration. At τ = 0 it is greedy."""

    temperature: Schedule

    def probabilities(self, rule: Any, state: State, out: Array) -> None:
        values, temperature = rule.action_values(state), self.temperature.at(rule.visits_to(state) + 1)
        best, total = largest(values, state.mask), 0.0
        for action in range(len(values)):
            weight = 1.0 * (values[action] == best)
            if temperature > 0 and values[action] < best:
                weight = math.exp((float(values[action]) - float(best)) / temperature)
            out[action] = weight if allows(state.mask, action) else 0.0
            total += out[action]
        for action in range(len(values)):
            out[action] = out[action] / total if total > 0 else 0.0


class UCBExploration(Exploration, trusted=True):
    """An action not yet tried in this state, or else the highest Q(s, a) + c √(ln N(s) / N(s, a)). Eq. 2.10."""

    c: Derived[float]
    tries: Array  # N(s, a): real steps, which a table's own count of updates is not
    scores: Scratch[Array]

    def sample(self, rule: Any, state: State, random: Random) -> int:
        return any_best(self.bounds(rule, state), state.mask, random)

    def probabilities(self, rule: Any, state: State, out: Array) -> None:
        epsilon_greedy(0.0, self.bounds(rule, state), state.mask, out)

    def bounds(self, rule: Any, state: State) -> Array:
        values, tries = rule.action_values(state), self.tries[state.x]
        log_time = math.log(tries.sum() + 1)
        for action in range(len(values)):
            n = tries[action]
            self.scores[action] = values[action] + self.c * math.sqrt(log_time / n) if n else math.inf
        return self.scores

    def count(self, step: Transition) -> None:
        self.tries[step.state.x, step.action] += 1

    def check_loaded(self) -> None:
        require_below(self.tries, 2**40, "the counts of tries")


class GivenBehavior(DrawnExploration, trusted=True):
    """Follows a table of probabilities [states, actions], kept to the legal actions."""

    table: Derived[Array]

    def probabilities(self, rule: Any, state: State, out: Array) -> None:
        given, total = self.table[state.x], 0.0
        for action in range(len(given)):
            total += given[action] * allows(state.mask, action)
        for action in range(len(given)):
            share = given[action] / total if total > 0 else 1 / count_legal(len(given), state.mask)
            out[action] = share * allows(state.mask, action)


@compiled
def epsilon_greedy(epsilon: float, values: Array, legal: Any, out: Array) -> None:
    """Write each action's probability: ε is shared among all the legal actions, and 1 - ε among the best."""
    best = largest(values, legal)
    for_all, for_best = epsilon / count_legal(len(values), legal), (1 - epsilon) / count_ties(best, values, legal)
    for action in range(len(values)):
        out[action] = for_all + for_best * (values[action] == best) if allows(legal, action) else 0.0
