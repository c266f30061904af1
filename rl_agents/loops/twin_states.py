"""From what a twin's dynamics observe to the states that a rule is shown, with no Python in between."""

from typing import Any

import numpy as np

from rl_agents.experience import Column, Form, Rows, Scalars, States
from rl_agents.loops.fused import Cast, Clipped, Fixed, Unchanged
from rl_agents.spaces.observations import Observations
from rl_agents.spaces.readers import IndexReader, VectorReader
from rl_agents.spaces.states import StateReader
from rl_envs.compiled import Array
from rl_envs.dynamics import Dynamics
from rl_envs.twins import NoStandIn, Twin
from rl_envs.twins.wrapped.base import Wrapped
from rl_envs.twins.wrapped.numbers import MAX_LOOKUP_NUMBERS
from rl_envs.twins.wrapped.observations import FlattenTwin


class Indexed(Wrapped, trusted=True):
    """Observes the row that a table has for the inner dynamics' numbers. Only a terminal observation may have none."""

    low: Array
    counts: Array
    outside: Array  # the first observation that had none, or NaN
    row: int = 0

    def __init__(self, inner: Dynamics, observations: Observations) -> None:
        self.inner, self.low, self.counts = inner, observations.low.astype(float), np.array(observations.counts)
        self.outside = np.full(len(self.low), np.nan)

    def find_row(self, terminated: bool) -> None:
        seen, row, inside = self.inner.observe(), 0, True
        for j in range(len(self.low)):
            offset = seen[j] - self.low[j]
            inside = inside and 0 <= offset < self.counts[j] and offset == int(offset)
            row = row * self.counts[j] + int(offset) if inside else 0
        self.row = row
        if not (inside or terminated) and np.isnan(self.outside[0]):
            for j in range(len(self.low)):
                self.outside[j] = seen[j]

    def reset(self, random: Any) -> None:
        self.inner.reset(random)
        self.find_row(False)

    def step(self, action: Any, random: Any) -> tuple[float, bool]:
        reward, terminated = self.inner.step(action, random)
        self.find_row(terminated)
        return reward, terminated

    def observe(self) -> int:
        return self.row

    def require_inside(self, observations: Observations) -> None:
        if not np.isnan(self.outside[0]):
            numbers, self.outside[0] = self.outside.tolist(), np.nan
            raise observations.outside(numbers)


class OfTrueState(Rows, trusted=True):
    """The mask of the state that `dynamics` are in, whatever the wrappers around them observe."""

    dynamics: Dynamics

    def __init__(self, masks: Array, dynamics: Dynamics) -> None:
        self.data, self.dynamics = np.array(masks, bool, order="C"), dynamics

    def get(self, i: Any) -> Any:
        return self.data[self.dynamics.observe()]


def require_fit(twin: Twin, states: StateReader) -> None:
    """Refuse a twin whose indices are not within the agent's arrays, as after a space has been edited in place."""
    seen, taken, observations, actions = (
        twin.env.observation_space,
        twin.env.action_space,
        states.observations,
        states.actions,
    )
    if twin.leaves is not None:
        fits = sum(leaf.size for leaf in twin.leaves) == len(observations.low)
    else:
        fits = seen.n == observations.size if observations.is_index else seen == observations.space
    if not (fits and not actions.start and (taken.n == actions.n if actions.n else actions.continuous)):
        raise NoStandIn("the env's spaces are not those that its twin was written for")


def actions_for_twin(states: StateReader) -> Column:
    """The actions that a twin takes, indexed by the rule's."""
    actions = states.actions
    if actions.n:
        return Unchanged()
    return Clipped(data=np.array([actions.low, actions.low, actions.high], actions.space.dtype))


def states_of(twin: Twin, states: StateReader) -> tuple[Dynamics, States]:
    """Dynamics to run, and the states that the agent is to see, indexed by what those dynamics observe."""
    reader, observations, policies = states.reader, states.observations, states.policies
    if observations.grows:
        raise NoStandIn("the table gains a row for each new observation, which takes Python")
    if not reader.pure:
        raise NoStandIn("the feature function runs in Python")
    if policies and not policies.pure:
        raise NoStandIn("the target or behaviour policy runs in Python")
    masks = twin.masks(states.mask_source) if states.masks else None
    if states.masks and (masks is None or (twin.leaves is not None and (policies or states.masks.remembers))):
        raise NoStandIn("the action masks can be read only by stepping the env")
    if twin.leaves is not None:
        return _states_of_numbers(twin, states, masks)
    if twin.mdp is None and twin.observe is None and not observations.is_index:
        return twin.dynamics, _vectors(states, Column(), reader.unchanged)
    size = twin.mdp.n_states if twin.mdp is not None else observations.size
    return twin.dynamics, _looked_up(states, size, twin.observe, masks, reader.unchanged and twin.observe is None)


def _states_of_numbers(twin: Twin, states: StateReader, masks: Array | None) -> tuple[Dynamics, States]:
    """For a twin whose wrappers change observations."""
    reader, observations = states.reader, states.observations
    of_state = Column() if masks is None else OfTrueState(masks, twin.layers()[-1].dynamics)
    needs_rows = states.policies and any(source is not None for source in states.policies.sources)
    if observations.size and (needs_rows or type(reader) is not VectorReader):
        found = _looked_up(states, observations.size, observations.at_rows, None, type(reader) is IndexReader)
        return Indexed(twin.dynamics, observations), States.of(found.xs, of_state, found.policies)
    if type(reader) is VectorReader and reader.one_hot and not observations.is_box:
        twin = FlattenTwin(twin, None, observations.space)
    return twin.dynamics, _vectors(states, of_state, type(reader) is VectorReader)


def _vectors(states: StateReader, masks: Column, is_plain: bool) -> States:
    if not is_plain:
        raise NoStandIn("the agent reads these observations in Python")
    policies = Fixed(data=states.policies.many(None, 1, None)) if states.policies else Column()
    return States.of(Cast(data=states.reader.form.column(1).data), masks, policies)


def _looked_up(states: StateReader, size: int, observe: Any, masks: Array | None, unchanged: bool) -> States:
    """A row for each of `size` indices. `observe` gives their observations, and if `unchanged` they are `x` too."""
    reader, forms, policies = states.reader, states.forms, states.policies
    if unchanged and masks is None and not policies:
        return States.of(Unchanged(), Column(), Column())
    if size * max(len(reader.observations.low), *(form.length or 1 for form in forms)) > MAX_LOOKUP_NUMBERS:
        raise NoStandIn("the env has too many observations to keep the features of them all")
    batch = np.arange(size) if observe is None else observe(np.arange(size))
    xs = Unchanged() if unchanged else _column(reader.many(batch), forms.x)
    return States.of(
        xs, _column(masks, forms.mask), _column(policies.many(batch, size, masks) if policies else None, forms.policies)
    )


def _column(data: Array | None, form: Form) -> Column:
    if data is None or form.dtype is None:
        return Column()
    return (Scalars if data.ndim == 1 else Rows)(data=np.array(data, form.dtype, order="C"))
