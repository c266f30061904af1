"""What a rule is shown, and the buffers in which rules keep it."""

from typing import Any, NamedTuple

import numpy as np

from rl_agents import checks
from rl_agents.checks import require_below
from rl_envs.compiled import Array, Derived, Part, Scratch
from rl_envs.compiled.primitives import checked_action, prefetch


class State(NamedTuple):
    """The agent's view of a moment. A rule hands it to its approximator, and need not look inside."""

    x: Any
    """What the approximator reads: an index, the indices of the active features, or a vector."""
    mask: Any = None
    """Which actions are legal, or None if the agent uses no masks."""
    policies: Any = None
    """For prediction, each action's probability under the behaviour policy, and then under the target policy."""


class Transition(NamedTuple):
    """One step. Its arrays are reused by the next step: to keep it, copy it into a buffer."""

    state: State
    action: Any
    reward: float
    next_state: State
    terminated: bool
    truncated: bool
    env_index: int


class Column(Part, trusted=True):
    """Numbered places for one kind of value. This base class holds None in all of them."""

    def get(self, i: Any) -> Any:
        return None

    def put(self, i: int, value: Any) -> None:
        pass

    def is_finite(self, i: int) -> bool:
        return True


class Scalars(Column, trusted=True):
    """A column of numbers."""

    data: Array
    n_choices: Derived[int] = 0

    def __init__(self, data: Array, limit: Any = 0) -> None:
        """Unless `limit` is 0, the values are indices below it. A row's numbers may each have their own."""
        self.data, self.limit, self.n_choices = data, limit, limit if data.ndim == 1 else 0

    def get(self, i: Any) -> Any:
        return self.data[i]

    def put(self, i: int, value: Any) -> None:
        self.data[i] = value

    def put_action(self, i: int, action: Any) -> None:
        self.data[i] = checked_action(action, self.n_choices)

    def check_loaded(self) -> None:
        if np.any(self.limit) and ((self.data < 0) | (self.data >= self.limit)).any():
            raise ValueError(f"stored indices must be at least 0 and below {self.limit}")


class Rows(Scalars, trusted=True):
    """A column of vectors."""

    def put(self, i: int, value: Any) -> None:
        row = self.data[i]
        for j in range(len(row)):
            row[j] = value[j]

    def put_action(self, i: int, action: Any) -> None:
        self.put(i, action)

    def is_finite(self, i: int) -> bool:
        row, finite = self.data[i], True
        for j in range(len(row)):
            finite &= row[j] - row[j] == 0
        return finite


class Form(NamedTuple):
    """The type and size of a value: None if there is no `dtype`, a number if there is no `length`, else a vector."""

    dtype: Any = None
    length: int | None = None
    limit: Any = 0

    def column(self, capacity: int) -> Any:
        if self.dtype is None:
            return Column()
        checks.size("a buffer", capacity * (self.length or 1), checks.MAX_BUFFER_NUMBERS)
        kind: type[Scalars] = Scalars if self.length is None else Rows
        return kind(np.zeros(capacity if self.length is None else (capacity, self.length), self.dtype), self.limit)


class Forms(NamedTuple):
    """The form of each part of a state, and of an action."""

    x: Form
    mask: Form
    action: Form
    policies: Form = Form()


class States(Part, trusted=True):
    """Numbered places for states, as a column for each of their parts."""

    xs: Any
    masks: Any
    policies: Any

    def __init__(self, forms: Forms, capacity: int) -> None:
        self.xs, self.masks, self.policies = (form.column(capacity) for form in (forms.x, forms.mask, forms.policies))

    @classmethod
    def of(cls, xs: Column, masks: Column, policies: Column) -> "States":
        states = cls.__new__(cls)
        states.xs, states.masks, states.policies = xs, masks, policies
        return states

    def get(self, i: Any) -> State:
        return State(self.xs.get(i), self.masks.get(i), self.policies.get(i))

    def put(self, i: int, state: State) -> None:
        self.xs.put(i, state.x)
        self.masks.put(i, state.mask)
        self.policies.put(i, state.policies)


class Episode(Part, trusted=True):
    """The latest steps of an episode, counted from the oldest that is still held."""

    states: States
    actions: Column
    rewards: Array
    returns: Scratch[Array]
    first: int = 0
    count: int = 0

    def __init__(self, forms: Forms, capacity: int) -> None:
        self.states, self.actions = States(forms, capacity), forms.action.column(capacity)
        self.rewards, self.returns = np.zeros(capacity), np.zeros(capacity)

    def place(self, t: int) -> int:
        place = self.first + t
        return place if place < len(self.rewards) else place - len(self.rewards)

    def add(self, step: Transition) -> bool:
        """Keep `step`. Return whether it is time to learn, because the episode is over or there is no more room."""
        place = self.place(self.count)
        self.states.put(place, step.state)
        self.actions.put(place, step.action)
        self.rewards[place] = step.reward
        self.count += 1
        return step.terminated | step.truncated | (self.count == len(self.rewards))

    def state(self, t: int) -> State:
        """The state in which step t began."""
        return self.states.get(self.place(t))

    def action(self, t: int) -> Any:
        """The action of step t."""
        return self.actions.get(self.place(t))

    def reward(self, t: int) -> float:
        """The reward for step t."""
        return self.rewards[self.place(t)]

    def compute_returns(self, gamma: float, tail: float) -> None:
        """Set `returns[t]` to the return from step t on, where `tail` stands for all that follows the last step."""
        for t in range(self.count - 1, -1, -1):
            tail = self.reward(t) + gamma * tail
            self.returns[t] = tail

    def drop_oldest(self) -> None:
        """Forget step 0, so that each later step's number falls by one."""
        self.first, self.count = self.place(1), self.count - 1

    def clear(self) -> None:
        """Forget every step."""
        self.first = self.count = 0

    def rows_in_use(self) -> int:
        return self.first + self.count

    def check_loaded(self) -> None:
        require_below(np.array([self.first, self.count]), len(self.rewards), "an episode's length")


class Transitions(Part, trusted=True):
    """Numbered places for whole steps: a replay buffer, a rollout or a learned model."""

    states: States
    actions: Scalars
    rewards: Array
    next_states: States
    terminated: Array
    truncated: Array
    env_indices: Array
    used: int = 0

    def __init__(self, forms: Forms, capacity: int) -> None:
        self.states, self.next_states = States(forms, capacity), States(forms, capacity)
        self.actions, self.rewards = forms.action.column(capacity), np.zeros(capacity)
        self.terminated, self.truncated = np.zeros(capacity, bool), np.zeros(capacity, bool)
        self.env_indices = np.zeros(capacity, np.uint16)

    def put(self, i: int, step: Transition) -> None:
        self.states.put(i, step.state)
        self.actions.put(i, step.action)
        self.next_states.put(i, step.next_state)
        self.rewards[i], self.env_indices[i] = step.reward, step.env_index
        self.terminated[i], self.truncated[i] = step.terminated, step.truncated
        if i >= self.used:
            self.used = i + 1

    def get(self, i: int) -> Transition:
        state, action, next_state = self.states.get(i), self.actions.get(i), self.next_states.get(i)
        env_index = int(np.int64(self.env_indices[i]))
        return Transition(state, action, self.rewards[i], next_state, self.terminated[i], self.truncated[i], env_index)

    def prefetch(self, i: int) -> None:
        """Start to bring what a rule learns from in step i into the processor's cache."""
        prefetch(self.states.xs.data, i)
        prefetch(self.actions.data, i)
        prefetch(self.rewards, i)
        prefetch(self.next_states.xs.data, i)
        prefetch(self.terminated, i)

    def rows_in_use(self) -> int:
        return self.used

    def check_loaded(self) -> None:
        require_below(self.used, len(self.rewards) + 1, "a buffer's length")
