"""Learning from steps that the caller gives, instead of from an env."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rl_agents import checks
from rl_agents.loops.episodes import GIVEN, Episodes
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
    action = states.actions.to_env(first.action.data)[0] if states.chosen is None else None
    return Update(action, first.reward, learner.estimate.last_error, first.terminated, first.truncated)


def checked_step(step: LoggedStep, states: StateReader) -> LoggedStep:
    """`step` with plain flags, the rule's form of its actions and the masks in force, if it could have happened."""
    observation, action, reward, next_observation, terminated, truncated, next_action, mask, next_mask = step
    terminated, truncated = checks.flag("terminated", terminated), checks.flag("truncated", truncated)
    reward = checks.number("the reward", np.asarray(reward).item() if np.size(reward) == 1 else reward)
    for seen in observation, next_observation:
        states.observations.key(seen)
    action, mask = states.actions.from_env(action), states.mask_for(observation, mask)
    next_mask = None if terminated else states.mask_for(next_observation, next_mask)
    next_action = None if next_action is None or terminated else states.actions.from_env(next_action)
    for taken, legal, where in (action, mask, observation), (next_action, next_mask, next_observation):
        if not (taken is None or legal is None or legal[states.masks.starts + taken].all()):  # type: ignore[union-attr]
            raise ValueError(f"the action taken at {where!r} is not legal there")
    if states.policies is not None and not states.policies.could_take(observation, mask, action):
        raise ValueError(
            f"the policy never takes action {step.action!r} at {observation!r}: give the policy that made these steps "
            "as behavior_policy"
        )
    return LoggedStep(
        observation, action, reward, next_observation, terminated, truncated, next_action, mask, next_mask
    )


def require_follows(previous: Any, observation: Any, states: StateReader) -> None:
    before, now = states.observations.key(previous), states.observations.key(observation)
    if not (before == now if isinstance(now, int) else np.allclose(before, now, atol=1e-7)):
        raise ValueError(
            f"the step from {observation!r} does not follow the one before, which led to {previous!r}: mark that one "
            "as terminated or truncated, or give them as separate episodes"
        )


def checked_log(log: Iterable[Sequence[Sequence[Any]]], learner: Learner) -> list[LoggedStep]:
    """The steps of all the episodes, checked. An episode whose last step does not terminate counts as truncated."""
    steps: list[LoggedStep] = []
    linked = learner.rule.links_steps() or "next_action" in learner.rule.fields
    for e, episode in enumerate(log):
        rows = list(episode)
        if not all(hasattr(row, "__len__") and len(row) in (5, 6) for row in rows):
            raise ValueError("each step must be (observation, action, reward, next observation, terminated)")
        for t, (row, following) in enumerate(zip(rows, [*rows[1:], None], strict=False)):
            try:
                step = checked_step(LoggedStep(*row), learner.states)
                if following is None:
                    step = step._replace(truncated=step.truncated or not step.terminated)
                elif linked and not (step.terminated or step.truncated):
                    require_follows(step.next_observation, following[0], learner.states)
                    step = step._replace(next_action=learner.states.actions.from_env(following[1]))
            except ValueError as error:
                raise ValueError(f"in episode {e}, step {t}: {error}") from None
            steps.append(step)
    return steps


def learn_steps(steps: list[LoggedStep], learner: Learner, episodes: Episodes, new_episode: bool) -> None:
    """Learn from checked steps. Unless `new_episode`, the first goes on from the last step that was given."""
    if episodes.learning:
        raise RuntimeError("given steps cannot be learned from during learn")
    runner, interaction = learner.stepwise, learner.interactions[0]
    if episodes.source != GIVEN or (new_episode and interaction.length):
        learner.abandon_episodes()
    elif interaction.length and episodes.last_given is not None and learner.rule.links_steps() and steps:
        require_follows(episodes.last_given, steps[0].observation, learner.states)
    episodes.source = GIVEN
    for step in steps:
        learner.schedules.refresh()
        runner.clear()
        runner.reset(0, step.observation, step.mask)
        runner.work(UPDATE)
        interaction.action.put(0, step.action if learner.states.chosen is None else 0)
        if "next_action" in interaction.rule.fields:
            interaction.rule.next_action = -1 if step.next_action is None else step.next_action  # type: ignore[attr-defined]
        runner.stepped(0, step.next_observation, step.reward, step.terminated, step.truncated, step.next_mask)
        runner.work(UPDATE)
        while not runner.work(LEARN_BATCH):
            pass
        episodes.last_given = copy.deepcopy(step.next_observation)
        learner.move_log_to(episodes.history)
        learner.check_weights()
