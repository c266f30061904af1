"""Making an agent's compiled parts from its settings."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from rl_agents import checks
from rl_agents.approximators.base import Approximator
from rl_agents.approximators.representation import Representation
from rl_agents.approximators.vectors import SparseVector
from rl_agents.experience import Form
from rl_agents.loops.learner import Learner
from rl_agents.rules.average_reward import Gain
from rl_agents.rules.base import ActionValueRule, Rule
from rl_agents.rules.monte_carlo import VisitFilter
from rl_agents.rules.outcomes import CountedOutcomes
from rl_agents.rules.prediction import PredictionRule
from rl_agents.rules.traces import TRACES, Traces
from rl_agents.saving.state import numbers_per_env
from rl_agents.schedules import Clock, Schedule
from rl_agents.schedules.in_use import Schedules
from rl_agents.spaces.actions import Actions
from rl_agents.spaces.growing import table_observations
from rl_agents.spaces.observations import Observations
from rl_agents.spaces.states import StateReader
from rl_envs.compiled.part import Scalar
from rl_envs.compiled.random import Random


def check_number_field(rule: type[Rule], field: Scalar, value: Any) -> None:
    """A field with no value would silently be 0, and an int would silently drop a fraction."""
    name = f"{rule.__name__}.{field.name}"
    if value is None:
        raise TypeError(f"{name} has no value: give the agent a setting such as `{field.name}: float = 0.5`")
    if field.annotation != "float" and field.convert(value) != value:
        raise TypeError(f"{name} is annotated as {field.annotation}, so it cannot hold {value!r}")


def read_spaces(spaces: tuple[Any, Any], rule: type[Rule], is_table: bool) -> tuple[Observations, Actions]:
    """An observation space and an action space, as that rule sees them."""
    actions = Actions(spaces[1], combine=issubclass(rule, ActionValueRule))
    n_columns = 1 if issubclass(rule, PredictionRule) else actions.n_outputs
    return table_observations(spaces[0], n_columns) if is_table else Observations(spaces[0]), actions


class Builder:
    """Makes the parts of one `Learner`. `name` is the agent's, for messages.

    Without a `seed`, networks are left at zero, because learned weights are about to be put in.
    """

    def __init__(
        self,
        name: str,
        representation: Representation,
        states: StateReader,
        n_envs: int,
        seed: int | None,
        clock: Clock,
    ) -> None:
        self.name, self.representation, self.states, self.n_envs, self.seed = name, representation, states, n_envs, seed
        self.actions, self.schedules = states.actions, Schedules(clock)
        action = self.actions.form if states.chosen is None else Form(np.int64, limit=1)
        self.forms = states.forms._replace(x=representation.features.form, action=action)

    @cached_property
    def _generator(self) -> np.random.Generator:
        return np.random.default_rng([self.seed or 0, 1])

    def schedule(self, name: str, setting: Any, high: float = math.inf) -> Schedule:
        """A schedule that follows `setting`, from 0 to `high`."""
        schedule = self.schedules.new(name, setting, high)
        if schedule.counts_visits and not self.representation.is_table:
            raise ValueError(f"{name} by visit count needs a table, which counts visits")
        return schedule

    def approximator(self, role: str, rate_name: str, rate: Any, optimizer: str) -> Approximator:
        if role == "qf" and not self.actions.n:
            raise ValueError(
                f"{self.name} needs a Discrete action space, or a small MultiDiscrete or MultiBinary one, not "
                f"{self.actions.space}"
            )
        if role == "pi" and self.actions.continuous and self.states.observations.grows:
            raise ValueError('a table over so large a space needs discrete actions: use "LinearPolicy" or "MlpPolicy"')
        is_share = self.representation.is_table and optimizer == "direct"  # of the error, so at most 1
        schedule = self.schedule(rate_name, rate, 1.0 if is_share else math.inf)
        n_outputs = 1 if role == "vf" else self.actions.n_outputs
        n_spare = n_outputs if role == "pi" and self.actions.continuous else 0
        generator = self._generator if self.seed is not None and self.representation.is_network else None
        return self.representation.approximator(role, n_outputs, schedule, generator, optimizer, n_spare)

    def traces(self, function: Approximator, kind: str | None) -> Traces:
        representation = self.representation
        kind = kind or ("replacing" if representation.is_binary else "accumulating")
        if kind not in TRACES:
            raise ValueError(f"{self.name} has no {kind} form")
        if kind == "replacing" and not representation.is_binary:
            raise ValueError("replacing traces reset the active features to 1, so they need a table or binary features")
        if kind == "true-online" and (representation.is_network or function.optimizer.rate.counts_visits):
            raise ValueError("true-online traces are derived for a linear function with one step size for all weights")
        return TRACES[kind](z=function.new_vector())

    def visit_filter(self, function: Approximator, first_visit: Any) -> VisitFilter:
        if first_visit and not self.representation.is_table:
            raise ValueError("first_visit needs a table: other approximators cannot tell whether a state has recurred")
        size = len(function.weights) if first_visit else 1
        return VisitFilter(first_only=bool(first_visit), seen=SparseVector(size, np.float64))

    def require_table(self, reason: str) -> None:
        if not self.representation.is_table:
            raise ValueError(f"{reason}, so it needs TabularPolicy; `bins` puts a table over a Box")

    def counted_model(self, q: Approximator) -> CountedOutcomes:
        self.require_table(f"{self.name}'s model lists states")
        room = 16 if len(q.weights) <= 10**6 else 4
        return CountedOutcomes(self.forms, self.representation.features.size, len(q.weights), room)

    def learner(
        self,
        rule_class: type[Rule],
        parts: dict[str, Any],
        settings: dict[str, Any],
        new_gain: Callable[[Approximator], Gain],
    ) -> Learner:
        """Make the rule from `parts`. Its number fields are filled from the settings of the same name."""
        if rule_class.update is Rule.update:
            raise TypeError(f"{rule_class.__name__} needs a method update(self, step)")
        values: dict[str, Any] = {"random": Random()}
        for name, field in rule_class.fields.items():
            if isinstance(field, Scalar) and name not in parts:
                values[name] = rule_class.defaults.get(name) if settings.get(name) is None else settings[name]
                check_number_field(rule_class, field, values[name])
        rule = rule_class(**values | parts)
        for key in self.representation.unused():
            if key in ("optimizer_class", "optimizer_kwargs", "max_grad_norm"):
                raise ValueError(
                    f"{key} is for networks: on {self.representation.policy}, {self.name} steps by w += α δ x"
                )
            raise ValueError(
                f"policy_kwargs[{key!r}] would have no effect on {self.name} with {self.representation.policy}"
            )
        if self.n_envs > 1:
            copied = (self.n_envs - 1) * numbers_per_env(rule)
            checks.size(f"the traces and episode buffers of {self.n_envs:,} envs", copied, checks.MAX_PER_ENV_NUMBERS)
        features, statistics = self.representation.features, self.representation.new_statistics()
        return Learner(
            rule, self.schedules, self.states, features, self.forms, self.n_envs, settings, statistics, new_gain
        )
