"""The stepwise loop: Python steps any env, and makes one compiled call for each step."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from rl_agents.experience import Forms, Scalars, States
from rl_agents.loops.lane import SLICE, Lane, Loop
from rl_envs.compiled import Array, Kernel, Part
from rl_envs.compiled.primitives import processor_seconds

if TYPE_CHECKING:
    from rl_agents.loops.learner import Learner

STEPPED, TERMINATED, TRUNCATED, RESET = 1, 2, 4, 8  # what happened to an env
LEARN, STUDY, CHOOSE = 1, 2, 4  # what to do about it
GO_ON, PAUSED, BAD_REWARD, BAD_OBSERVATION = range(4)


class Mailbox(Part, trusted=True):
    """What Python and the compiled rule hand each other, with a place for each env."""

    events: Array
    rewards: Array
    returns: Array  # an episode's return as a wrapper reports it, or NaN
    arrived: States
    fresh: States
    actions: Scalars
    awaits_reset: Array


class StepwiseLoop(Loop, trusted=True):
    lanes: list[Lane]
    mailbox: Mailbox

    def exchange(self, work: int) -> int:
        mailbox = self.mailbox
        if work & LEARN:
            for i in range(len(self.lanes)):
                if mailbox.events[i] & STEPPED and not math.isfinite(mailbox.rewards[i]):
                    return BAD_REWARD
                if not (mailbox.arrived.xs.is_finite(i) and mailbox.fresh.xs.is_finite(i)):
                    return BAD_OBSERVATION
            for i in range(len(self.lanes)):
                self.deliver(self.lanes[i], i, mailbox.events[i])
                mailbox.events[i] = 0
        if work & STUDY and self.rule.ready() and not self.study(processor_seconds() + SLICE):
            return PAUSED
        if work & CHOOSE:
            if self.must_stop():
                return PAUSED
            for i in range(len(self.lanes)):
                if not mailbox.awaits_reset[i]:
                    self.lanes[i].choose()
                mailbox.actions.put(i, self.lanes[i].action.get(0))
        return GO_ON

    def deliver(self, lane: Lane, i: int, events: int) -> None:
        mailbox = self.mailbox
        if events & STEPPED:
            arrived = mailbox.arrived.get(i)
            lane.learn(
                mailbox.rewards[i], arrived.x, arrived.options, events & TERMINATED != 0, events & TRUNCATED != 0
            )
        if events & (TERMINATED | TRUNCATED):
            if not math.isnan(mailbox.returns[i]):
                lane.episode_return, mailbox.returns[i] = mailbox.returns[i], math.nan
            lane.end_episode()
        if events & RESET:
            fresh = mailbox.fresh.get(i)
            lane.see(fresh.x, fresh.options)


def _fast(array: Array) -> Any:
    """Python reads and writes single numbers several times faster through a memoryview."""
    return array.data if array.ndim == 1 else array


class Post:
    """Python's side of the mailbox. Drivers read actions from it, and write what the envs did."""

    def __init__(self, learner: "Learner") -> None:
        n, self.learner, self.options = len(learner.lanes), learner, learner.options
        forms = Forms(learner.reader.form, learner.options.form, learner.actions.form)
        self.mailbox = box = Mailbox(
            events=np.zeros(n, np.int64),
            rewards=np.zeros(n),
            returns=np.full(n, np.nan),
            arrived=States(forms, n),
            fresh=States(forms, n),
            actions=learner.forms.action.column(n),
            awaits_reset=learner.awaits_reset,
        )
        self.loop = StepwiseLoop(
            rule=learner.rule, clock=learner.clock, log=learner.log, lanes=learner.lanes, mailbox=box
        )
        self.exchange = Kernel(self.loop, "exchange").call
        self.read, self.has_options = learner.reader.one, forms.options.dtype is not None
        self.events, self.rewards = _fast(box.events), _fast(box.rewards)
        self.arrived, self.fresh = _fast(box.arrived.xs.data), _fast(box.fresh.xs.data)
        self.plain_actions = learner.actions.n and not learner.actions.start
        self.chosen = _fast(box.actions.data) if self.plain_actions else _Converted(self)

    def actions(self) -> Array:
        """The action for each env."""
        if self.options.chosen is not None:
            return np.array([self.options.chosen[i] for i in range(len(self.events))])
        return self.learner.actions.to_env(self.mailbox.actions.data)

    def stepped(self, i: int, observation: Any, reward: Any, terminated: Any, truncated: Any, mask: Any = None) -> None:
        self.arrived[i] = self.read(observation)
        try:
            self.rewards[i] = reward
        except TypeError:
            if np.size(reward) != 1 or np.asarray(reward).dtype.kind not in "biuf":
                raise TypeError(f"a reward must be a number, not {reward!r}") from None
            self.rewards[i] = float(np.ravel(reward)[0])
        if self.has_options:
            self.mailbox.arrived.options.data[i] = self.options.one(observation, mask, i, bool(terminated))
        self.events[i] = STEPPED + (TERMINATED if terminated else 0) + (TRUNCATED if truncated else 0)

    def reset(self, i: int, observation: Any, mask: Any = None) -> None:
        self.fresh[i] = self.read(observation)
        if self.has_options:
            self.mailbox.fresh.options.data[i] = self.options.one(observation, mask, i)
        self.events[i] |= RESET

    def send(self, work: int) -> bool:
        """Have the rule do `work`. Return whether it did all of it."""
        return self.understand(self.exchange(work))

    def understand(self, status: int) -> bool:
        if status in (GO_ON, PAUSED):
            return status == GO_ON
        self.learner.check_weights(thoroughly=True)
        rewards = self.mailbox.rewards.copy()
        self.clear()
        if status == BAD_REWARD:
            raise ValueError(
                f"the reward {rewards[~np.isfinite(rewards)][0]} is not finite; that step was not learned from"
            )
        raise ValueError("an observation or its features hold NaN or infinity; that step was not learned from")

    def clear(self) -> None:
        box = self.mailbox
        box.events[:], box.rewards[:], box.returns[:], box.arrived.xs.data[:], box.fresh.xs.data[:] = 0, 0, np.nan, 0, 0


class _Converted:
    """The actions one at a time, for spaces in which the rule's are not the env's."""

    def __init__(self, post: Post) -> None:
        self.post = post

    def __getitem__(self, i: int) -> Any:
        if self.post.options.chosen is not None:
            return self.post.options.chosen[i]
        return self.post.learner.actions.to_env(self.post.mailbox.actions.data[i : i + 1])[0]
