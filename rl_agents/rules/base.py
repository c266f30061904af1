"""What the loops ask of a rule, and the ε-greedy behaviour that all the value-control rules share."""

import copy
import math
from typing import Any, ClassVar, Self

from rl_agents.approximators.base import Approximator
from rl_agents.component import Component, require_below
from rl_agents.experience import State, Transition
from rl_agents.rules.choices import allows, any_best, any_legal, count_legal, count_ties, first_best, largest
from rl_agents.schedules import Schedule
from rl_envs.compiled import Array
from rl_envs.compiled.random import Random


class Rule(Component, trusted=True):
    """Acts and learns. It knows neither the env nor the kind of approximator."""

    per_env: ClassVar[tuple[str, ...]] = ()
    """Fields that follow one episode, such as traces. Each env of a vector env gets its own copy of them."""
    underway: ClassVar[tuple[str, ...]] = ()
    """Fields that the envs share, but that mean nothing once their episodes are abandoned."""

    gamma: float
    random: Random

    def act(self, state: State) -> Any:
        """The action to take while learning."""
        return self.sample(state, self.random)

    def update(self, step: Transition) -> None:
        """Learn from one step."""
        raise NotImplementedError

    def end_episode(self) -> None:
        """Forget what belonged to the episode that has just terminated or been truncated."""

    def abandon(self) -> None:
        """Forget what belonged to an episode that will never be finished. This runs as Python."""
        self.end_episode()

    def interrupt(self) -> None:
        """The same, but a rule that collects a batch keeps it. This runs as Python."""
        self.abandon()

    def ready(self) -> bool:
        """Whether a batch is waiting for `study`. The loops ask after all the envs have taken a step."""
        return False

    def study(self) -> None:
        """Do one short piece of the work on a batch."""

    def steps_owed(self) -> int:
        """At least how many more steps the batch being collected needs, or 0 if none is begun. This runs as Python."""
        return 0

    def measure(self) -> float:
        """A number to keep in the history beside the episode that has just ended."""
        return math.nan

    def sample(self, state: State, random: Random) -> Any:
        """An action from the current policy. Like the methods below, it changes nothing that was learned."""
        raise NotImplementedError

    def best(self, state: State) -> Any:
        """The action of the deterministic policy."""
        raise NotImplementedError

    def value(self, state: State) -> float:
        raise NotImplementedError

    def probabilities(self, state: State, out: Array) -> None:
        """Write the probability with which `sample` picks each action."""
        raise NotImplementedError

    def action_values(self, state: State) -> Array:
        raise NotImplementedError

    def for_another_env(self) -> Self:
        if not self.per_env:
            return self
        twin = copy.copy(self)
        for name in self.per_env:
            setattr(twin, name, copy.deepcopy(getattr(self, name)))
        return twin


class ValueRule(Rule, trusted=True):
    """Acts ε-greedily on the action values `q`. A subclass needs only `update`."""

    q: Approximator
    epsilon: Schedule

    def action_values(self, state: State) -> Array:
        return self.q.values(state)

    def exploration(self, state: State) -> float:
        return self.epsilon.at(self.q.visits_to(state) + 1)

    def sample(self, state: State, random: Random) -> int:
        if random.random() < self.exploration(state):
            return any_legal(self.q.n_outputs, state.options, random)
        return any_best(self.action_values(state), state.options, random)

    def best(self, state: State) -> int:
        return first_best(self.action_values(state), state.options)

    def value(self, state: State) -> float:
        """max Q(s, ·), over the legal actions."""
        return largest(self.action_values(state), state.options)

    def probabilities(self, state: State, out: Array) -> None:
        self.epsilon_greedy(self.action_values(state), state, out)

    def epsilon_greedy(self, values: Array, state: State, out: Array) -> None:
        """ε is shared among all the legal actions, and 1 - ε among the best."""
        epsilon, best = self.exploration(state), largest(values, state.options)
        for_all = epsilon / count_legal(len(values), state.options)
        for_best = (1 - epsilon) / count_ties(best, values, state.options)
        for action in range(len(values)):
            out[action] = for_all + for_best * (values[action] == best) if allows(state.options, action) else 0.0


class CommittingRule(ValueRule, trusted=True):
    """A rule whose update needs the next action: it chooses that action first, and then takes it."""

    saved = ("next_action",)
    per_env: ClassVar[tuple[str, ...]] = ("next_action",)
    next_action: int = -1

    def act(self, state: State) -> int:
        action, self.next_action = self.commit(state), -1
        return action

    def commit(self, state: State) -> int:
        """The action that will be taken in `state`, which is the next one."""
        if self.next_action < 0:
            self.next_action = self.sample(state, self.random)
        return self.next_action

    def next_value(self, step: Transition) -> float:
        """Q(s′, a′) for the action that will be taken, or 0 if the episode terminated."""
        return 0.0 if step.terminated else self.q.value(step.next_state, self.commit(step.next_state))

    def end_episode(self) -> None:
        self.next_action = -1

    def restored(self) -> None:
        require_below(self.next_action + 1, self.q.n_outputs + 1, "the next action, plus one,")
