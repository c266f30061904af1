"""The ways of exploring: how a rule turns its action values into the policy that it follows."""

from typing import Any

from rl_agents.experience import State
from rl_agents.rules.choices import allows, any_best, any_legal, count_legal, count_ties, largest
from rl_agents.schedules import Schedule
from rl_envs.compiled import Array, Part, compiled
from rl_envs.compiled.random import Random


class Exploration(Part, trusted=True):
    """A policy over the values of `rule`, which is a `ValueRule`."""

    def sample(self, rule: Any, state: State, random: Random) -> int:
        """An action to take in `state`."""
        raise NotImplementedError

    def probabilities(self, rule: Any, state: State, out: Array) -> None:
        """Write the probability with which `sample` picks each action."""
        raise NotImplementedError


class EpsilonGreedyExploration(Exploration, trusted=True):
    """With chance ε any legal action, and otherwise a best one. Sutton & Barto, section 2.2."""

    epsilon: Schedule

    def sample(self, rule: Any, state: State, random: Random) -> int:
        if random.random() < self.epsilon.at(rule.visits_to(state) + 1):
            return any_legal(rule.q.n_outputs, state.mask, random)
        return any_best(rule.action_values(state), state.mask, random)

    def probabilities(self, rule: Any, state: State, out: Array) -> None:
        epsilon_greedy(self.epsilon.at(rule.visits_to(state) + 1), rule.action_values(state), state.mask, out)


@compiled
def epsilon_greedy(epsilon: float, values: Array, legal: Any, out: Array) -> None:
    """Write each action's probability: ε is shared among all the legal actions, and 1 - ε among the best."""
    best = largest(values, legal)
    for_all, for_best = epsilon / count_legal(len(values), legal), (1 - epsilon) / count_ties(best, values, legal)
    for action in range(len(values)):
        out[action] = for_all + for_best * (values[action] == best) if allows(legal, action) else 0.0
