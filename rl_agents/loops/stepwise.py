"""The stepwise loop: Python steps any env, and makes one compiled call for each step."""

import functools
import math
from collections.abc import Callable
from sys import getrefcount
from typing import TYPE_CHECKING, Any

import numpy as np

from rl_agents.drivers.base import Driver
from rl_agents.experience import Column, Scalars, States
from rl_agents.loops.fused import Clipped, Unchanged
from rl_agents.loops.interaction import SLICE, Interaction, Loop
from rl_agents.rules.base import ActionValueRule
from rl_agents.sb3.monitors import ROUNDING
from rl_envs.compiled import Array, Kernel, Part
from rl_envs.compiled.primitives import seconds_now

if TYPE_CHECKING:
    from rl_agents.loops.learner import Learner

STEPPED, TERMINATED, TRUNCATED, RESET = 1, 2, 4, 8  # what happened to an env
UPDATE, LEARN_BATCH, CHOOSE, NEW_SLICE = 1, 2, 4, 8  # what to do about it
GO_ON, PAUSED, BAD_REWARD, BAD_OBSERVATION = range(4)
STEPS_PER_CHECK = 64  # of the time


class StepBuffer(Part, trusted=True):
    """The latest step of each env, on its way between Python and compiled code."""

    events: Array
    rewards: Array
    returns: Array  # an episode's return as a wrapper reports it, or NaN
    next_states: States
    first_states: States  # of the episode after, if the env was reset
    actions: Scalars
    for_env: Column  # clips plain vectors, in a fraction of the time that NumPy takes
    awaits_reset: Array


class StepwiseLoop(Loop, trusted=True):
    interactions: list[Interaction]
    buffer: StepBuffer
    deadline: float = 0.0  # of the slice that `NEW_SLICE` began
    rounds: int = 0

    def work(self, tasks: int) -> int:
        buffer = self.buffer
        if tasks & NEW_SLICE:
            self.deadline, self.rounds = seconds_now() + SLICE, 0
        if tasks & UPDATE:
            for i in range(len(self.interactions)):
                if buffer.events[i] & STEPPED and not math.isfinite(buffer.rewards[i]):
                    return BAD_REWARD
                if not (buffer.next_states.xs.is_finite(i) and buffer.first_states.xs.is_finite(i)):
                    return BAD_OBSERVATION
            for i in range(len(self.interactions)):
                self.update(self.interactions[i], i, buffer.events[i])
                buffer.events[i] = 0
        if tasks & LEARN_BATCH and self.rule.batch_ready() and not self.learn_batch(self.deadline):
            return PAUSED
        if tasks & CHOOSE:
            self.rounds += 1
            if self.must_stop() or (self.rounds % STEPS_PER_CHECK == 0 and seconds_now() > self.deadline):
                return PAUSED
            for i in range(len(self.interactions)):
                if not buffer.awaits_reset[i]:
                    self.interactions[i].choose()
                buffer.actions.put(i, buffer.for_env.get(self.interactions[i].action.get(0)))
        return GO_ON

    def update(self, interaction: Interaction, i: int, events: int) -> None:
        buffer, terminated, truncated = self.buffer, events & TERMINATED != 0, events & TRUNCATED != 0
        if events & STEPPED:
            interaction.learn(buffer.rewards[i], buffer.next_states.get(i), terminated, truncated)
        if terminated or truncated:
            if not math.isnan(buffer.returns[i]):
                interaction.episode_return, buffer.returns[i] = buffer.returns[i], math.nan
            interaction.end_episode()
        if events & RESET:
            interaction.observe(buffer.first_states.get(i))


def _fast(array: Array) -> Any:
    """Python reads and writes single numbers several times faster through a memoryview."""
    return array.data if array.ndim == 1 else array


class StepwiseRunner:
    """Python's side of the stepwise loop. A driver takes actions from it, and tells it what the envs did."""

    def __init__(self, learner: "Learner") -> None:
        n, states = len(learner.interactions), learner.states
        self.learner, self.states, self.observations = learner, states, states.observations
        self.mask_source, self.awaits_reset = states.mask_source, learner.awaits_reset
        actions = states.actions
        self._is_clipped = self._lends_action = states.chosen is None and actions.is_plain_vector
        self.buffer = buffer = StepBuffer(
            events=np.zeros(n, np.int64),
            rewards=np.zeros(n),
            returns=np.full(n, np.nan),
            next_states=States(states.forms, n),
            first_states=States(states.forms, n),
            actions=learner.forms.action.column(n),
            for_env=Clipped(data=np.array([actions.low, actions.low, actions.high]))
            if self._is_clipped
            else Unchanged(),
            awaits_reset=learner.awaits_reset,
        )
        shared: dict[str, Any] = dict(rule=learner.rule, clock=learner.clock, log=learner.log)
        self.loop = StepwiseLoop(interactions=learner.interactions, buffer=buffer, **shared)
        self._work, self._only_x = Kernel(self.loop, "work").call, states.only_x
        self.learn_and_choose = functools.partial(self._work, UPDATE | LEARN_BATCH | CHOOSE)
        self._read, self._takes_as_given = states.reader.for_learning(), states.only_x and states.reader.unchanged
        self.events, self.rewards = _fast(buffer.events), _fast(buffer.rewards)
        self._next_xs, self._first_xs = _fast(buffer.next_states.xs.data), _fast(buffer.first_states.xs.data)
        self.chosen = (
            _fast(buffer.actions.data) if states.actions.unchanged else self if states.chosen is None else states.chosen
        )
        """Indexed by env, its action."""

    def __getitem__(self, i: int) -> Any:
        action = self.buffer.actions.data[i]
        return action.copy() if self._is_clipped else self.states.actions.to_env(action)

    def actions(self) -> Array:
        """The actions of all the envs."""
        if self.states.chosen is not None:
            return np.array([self.chosen[i] for i in range(len(self.events))])
        return self.states.actions.to_env(self.buffer.actions.data)

    def stepped(
        self,
        i: int,
        observation: Any,
        reward: Any,
        terminated: Any,
        truncated: Any,
        mask: Any = None,
        checked: bool = False,
    ) -> None:
        """Take env i's step. Its `mask` is the env's own, unless it has been `checked`."""
        self._next_xs[i] = self.states.read_terminal(observation) if terminated else self._read(observation)
        try:
            self.rewards[i] = reward
        except TypeError:
            if np.size(reward) != 1 or np.asarray(reward).dtype.kind not in "biuf":
                raise TypeError(f"a reward must be a number, not {reward!r}") from None
            self.rewards[i] = float(np.ravel(reward)[0])
        if not self._only_x:
            self.states.arrive(self.buffer.next_states, i, observation, mask, bool(terminated), checked)
        self.events[i] = STEPPED + (TERMINATED if terminated else 0) + (TRUNCATED if truncated else 0)

    def reset(self, i: int, observation: Any, mask: Any = None, checked: bool = False) -> None:
        self._first_xs[i] = self._read(observation)
        if not self._only_x:
            self.states.arrive(self.buffer.first_states, i, observation, mask, False, checked)
        self.events[i] |= RESET

    def last_mask(self, info: Any) -> Any:
        """The mask of an episode's last observation, in a vector env that has already reset, or None if unknown."""
        if self.states.masks is None:
            return None
        matters = isinstance(self.learner.rule, ActionValueRule)  # a state's value does not depend on it
        return info.get("action_mask", None if matters else self.states.masks.all_legal)

    def add_to_return(self, i: int, amount: float) -> None:
        """Count a reward in the history that the rule is not shown."""
        self.learner.interactions[i].episode_return += amount

    def correct_return(self, i: int, recorded: Any) -> None:
        """Put a wrapper's record of the return of env i's ending episode in the history, if it differs."""
        recorded = np.asarray(recorded).item()
        interaction = self.learner.interactions[i]
        if abs(recorded - interaction.episode_return - self.rewards[i]) > ROUNDING and not interaction.history_interval:
            self.buffer.returns[i] = recorded

    def run(self, driver: Driver, stop_steps: int, stop_episodes: int) -> None:
        """Run for a slice of time, or to either limit."""
        self.loop.stop_steps, self.loop.stop_episodes = stop_steps, stop_episodes
        if self.work(LEARN_BATCH | CHOOSE):
            self._check(driver.run(self))

    def step_alone(self, env: Any, restart: Callable[[Any], Any]) -> int:
        """`Driver.run` for one env without masks, with as little Python as can be. `restart` is given the last info.

        It takes two short cuts, each until the env rules it out. Observations and rewards go straight into memoryviews,
        which refuse another type or shape. And an action's array is used again, unless the env keeps or reshapes it.
        """
        chosen, rewards, events, learn_and_choose = self.chosen, self.rewards, self.events, self.learn_and_choose
        form, takes_as_given = self.states.forms.x, self._takes_as_given
        xs, place = (self._next_xs, 0) if form.length is None else (self._next_xs[0].data, slice(None))
        n_rows, lent = form.limit, self._move_action() if self._lends_action else None
        holders = getrefcount(lent)
        try:
            while True:
                observation, reward, terminated, truncated, info = env.step(chosen[0] if lent is None else lent)
                if lent is not None and (getrefcount(lent) > holders or lent.ndim != 1):
                    lent, self._lends_action = None, False
                    self._move_action()
                if terminated or truncated:
                    self.stepped(0, observation, reward, terminated, truncated)
                    restart(info)
                elif takes_as_given:
                    try:
                        xs[place], rewards[0] = observation, reward
                        if n_rows and not 0 <= xs[0] < n_rows:
                            raise ValueError
                        events[0] = STEPPED
                    except (TypeError, ValueError):
                        self._takes_as_given = takes_as_given = False
                    if not takes_as_given:
                        self.stepped(0, observation, reward, False, False)
                else:
                    self.stepped(0, observation, reward, False, False)
                if status := learn_and_choose():
                    return status
        finally:
            if lent is not None:  # a step that raised may have kept it
                self._move_action()

    def _move_action(self) -> Array:
        """Put the only env's action in a new array, and return that."""
        action = self.buffer.actions.data[0].copy()
        self.buffer.actions.data = action[None]
        return action

    def work(self, tasks: int) -> bool:
        """Have the rule do these tasks. Return whether it did all of them."""
        return self._check(self._work(tasks | NEW_SLICE))

    def _check(self, status: int) -> bool:
        if status in (GO_ON, PAUSED):
            return status == GO_ON
        self.learner.check_weights(thoroughly=True)
        rewards = self.buffer.rewards.copy()
        self.clear()
        if status == BAD_REWARD:
            raise ValueError(
                f"the reward {rewards[~np.isfinite(rewards)][0]} is not finite; that step was not learned from"
            )
        raise ValueError("an observation or its features hold NaN or infinity; that step was not learned from")

    def clear(self) -> None:
        buffer = self.buffer
        buffer.events[:], buffer.rewards[:], buffer.returns[:] = 0, 0, np.nan
        buffer.next_states.xs.data[:] = buffer.first_states.xs.data[:] = 0
