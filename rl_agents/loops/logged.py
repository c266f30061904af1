"""Learning from one step that the caller gives, instead of from an env."""

import copy
from typing import Any, NamedTuple

import numpy as np

from rl_agents import checks
from rl_agents.loops.episodes import Episodes
from rl_agents.loops.learner import Learner
from rl_agents.loops.stepwise import LEARN_BATCH, UPDATE
from rl_agents.spaces.states import StateReader


class LoggedStep(NamedTuple):
    """A step in the env's own terms."""

    observation: Any
    action: Any
    reward: Any
    next_observation: Any
    terminated: Any
    truncated: Any = False
    next_action: Any = None
    mask: Any = None
    next_mask: Any = None


class Update(NamedTuple):
    """The latest step in the first env. `error` is the δ of the latest change to a value estimate."""

    action: Any
    reward: float
    error: float
    terminated: bool
    truncated: bool


def last_update(learner: Learner) -> Update:
    first, states = learner.interactions[0], learner.states
    action = states.actions.to_env(first.action.data[0]) if states.chosen is None else None
    return Update(action, first.reward, learner.estimate.last_error, first.terminated, first.truncated)


def checked_step(step: LoggedStep, states: StateReader) -> LoggedStep:
    """`step` with plain flags, the rule's form of its actions and the masks in force, if it could have happened."""
    observation, action, reward, next_observation, terminated, truncated, next_action, mask, next_mask = step
    terminated, truncated = checks.flag("terminated", terminated), checks.flag("truncated", truncated)
    reward = checks.number("the reward", np.asarray(reward).item() if np.size(reward) == 1 else reward)
    for seen in [observation] if terminated else [observation, next_observation]:
        states.observations.key(seen)
    action, mask = states.actions.from_env(action), states.mask_for(observation, mask)
    next_mask = None if terminated else states.mask_for(next_observation, next_mask)
    next_action = None if next_action is None or terminated else states.actions.from_env(next_action)
    for taken, legal, where in (action, mask, observation), (next_action, next_mask, next_observation):
        if not (taken is None or states.masks is None or states.masks.allow(legal, taken)):
            raise ValueError(f"the action taken at {where!r} is not legal there")
    if states.policies is not None:
        states.policies.require_possible(observation, mask, action)
    return LoggedStep(
        observation, action, reward, next_observation, terminated, truncated, next_action, mask, next_mask
    )


def require_follows(previous: Any, observation: Any, states: StateReader) -> None:
    before, now = states.observations.key(previous), states.observations.key(observation)
    if not (before == now if isinstance(now, int | bytes) else np.allclose(before, now, atol=1e-7)):
        raise ValueError(
            f"the step from {observation!r} does not follow the one before, which led to {previous!r}: mark that one "
            "as terminated or truncated, or give them as separate episodes"
        )


def learn_step(step: LoggedStep, learner: Learner, episodes: Episodes) -> None:
    """Learn from a checked step, which goes on from the last that was given."""
    runner, interaction = learner.stepwise, learner.interactions[0]
    episodes.take_given_steps(learner, new_episode=False)
    if interaction.length and episodes.last_given is not None and learner.rule.links_steps():
        require_follows(episodes.last_given, step.observation, learner.states)
    learner.schedules.refresh()
    runner.clear()
    runner.reset(0, step.observation, step.mask, checked=True)
    runner.work(UPDATE)
    interaction.action.put(0, step.action if learner.states.chosen is None else 0)
    if "next_action" in interaction.rule.fields:
        interaction.rule.next_action = -1 if step.next_action is None else step.next_action  # type: ignore[attr-defined]
    runner.stepped(0, step.next_observation, step.reward, step.terminated, step.truncated, step.next_mask, checked=True)
    runner.work(UPDATE)
    while not runner.work(LEARN_BATCH):
        pass
    episodes.last_given = copy.deepcopy(step.next_observation)
    learner.move_log_to(episodes.history)
    learner.check_weights()
