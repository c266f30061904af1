"""What the loops ask of a rule, and what all the rules that learn action values share."""

import copy
import math
from typing import Any, ClassVar, Self

from rl_agents.approximators.base import Approximator
from rl_agents.checks import require_below
from rl_agents.experience import State, Transition
from rl_agents.rules.choices import first_best, largest
from rl_agents.rules.exploration import Exploration
from rl_envs.compiled import Array, Part
from rl_envs.compiled.random import Random


class Rule(Part, trusted=True):
    """Acts and learns. It knows neither the env nor the kind of approximator.

    Its annotated fields are saved with the agent, unless they are marked as `Scratch` or `Derived`.
    """

    per_env: ClassVar[tuple[str, ...]] = ()
    """Fields that follow one episode, such as traces. Each env of a vector env gets its own copy of them."""
    batch_fields: ClassVar[tuple[str, ...]] = ()
    """Fields that hold the batch being collected, which all the envs share."""

    gamma: float
    random: Random

    def act(self, state: State) -> Any:
        """The action to take while learning."""
        return self.sample(state, self.random)

    def update(self, step: Transition) -> None:
        """Learn from one step."""
        raise NotImplementedError

    def count_step(self, step: Transition) -> None:
        """Take note of a real step, for the sake of exploring. It comes before `update`."""

    def expect_log(self, n_steps: int) -> None:
        """Hear that a log of that many steps is about to be given. This runs as Python."""

    def end_episode(self) -> None:
        """Forget what belonged to the episode that has just terminated or been truncated."""

    def abandon_episode(self) -> None:
        """Forget what belonged to an episode that will never be finished. This runs as Python."""
        self.end_episode()

    def abandon_batch(self) -> None:
        """Drop the batch being collected. This runs as Python."""

    def links_steps(self) -> bool:
        """Whether an update depends on the steps before it in its episode. This runs as Python."""
        return any(not isinstance(getattr(self, name), int | float) for name in (*self.per_env, *self.batch_fields))

    def batch_ready(self) -> bool:
        """Whether a batch is waiting for `learn_batch`. The loops ask after all the envs have taken a step."""
        return False

    def learn_batch(self) -> None:
        """Do one short piece of the work on a batch, such as one minibatch."""

    def steps_to_fill_batch(self) -> int:
        """At least how many more steps the batch being collected needs, or 0 if none is begun. This runs as Python."""
        return 0

    def true_error(self) -> float:
        """The error against the true values, for the history, or NaN if it is not measured now."""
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
        """A rule that shares everything with this one but its `per_env` fields."""
        if not self.per_env:
            return self
        other = copy.copy(self)
        for name in self.per_env:
            setattr(other, name, copy.deepcopy(getattr(self, name)))
        return other


class ActionValueRule(Rule, trusted=True):
    """Learns the action values `q`. Its deterministic policy is greedy."""

    q: Approximator

    def action_values(self, state: State) -> Array:
        return self.q.values(state)

    def best(self, state: State) -> int:
        return first_best(self.action_values(state), state.mask)

    def value(self, state: State) -> float:
        """max Q(s, ·), over the legal actions."""
        return largest(self.action_values(state), state.mask)


class ValueRule(ActionValueRule, trusted=True):
    """Acts on `q` as its `exploration` says. A subclass needs only `update`."""

    exploration: Exploration

    def sample(self, state: State, random: Random) -> int:
        return self.exploration.sample(self, state, random)

    def probabilities(self, state: State, out: Array) -> None:
        self.exploration.probabilities(self, state, out)

    def count_step(self, step: Transition) -> None:
        self.exploration.count(step)

    def visits_to(self, state: State) -> int:
        """How many updates there have been in `state`, where a table counts them."""
        return self.q.visits_to(state)


class CommittingRule(ValueRule, trusted=True):
    """A rule whose update needs the next action: it chooses that action first, and then takes it."""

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

    def check_loaded(self) -> None:
        require_below(self.next_action + 1, self.q.n_outputs + 1, "the next action, plus one,")
