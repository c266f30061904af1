"""The compiled loop that shows a log's steps to the rule."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rl_agents.experience import Scalars, States
from rl_agents.logs.steps import Steps
from rl_agents.loops.episodes import Episodes
from rl_agents.loops.interaction import SLICE, Interaction, Loop
from rl_agents.loops.learner import Learner
from rl_agents.loops.stepwise import STEPS_PER_CHECK
from rl_envs.compiled import Array, Kernel
from rl_envs.compiled.primitives import seconds_now

MOST_PASSES = 100_000
TOLERANCE = 1e-8  # as a share of the largest weight


class LogLoop(Loop, trusted=True):
    """Its arrays are those of `Steps`."""

    interaction: Interaction
    states: States
    fresh: Array
    arrival: Array
    actions: Scalars
    next_actions: Array
    rewards: Array
    terminated: Array
    truncated: Array
    row: int = 0

    def run(self) -> None:
        """Run for a slice of time, or to either limit."""
        deadline = seconds_now() + SLICE
        while self.learn_batch(deadline) and self.row < len(self.rewards) and not self.must_stop():
            self.learn(self.row)
            self.row += 1
            if self.row % STEPS_PER_CHECK == 0 and seconds_now() > deadline:
                return

    def learn(self, i: int) -> None:
        interaction = self.interaction
        if self.fresh[i]:
            interaction.observe(self.states.get(self.arrival[i] - 1))
        interaction.action.put(0, self.actions.get(i))
        self.give_next_action(i)
        interaction.learn(self.rewards[i], self.states.get(self.arrival[i]), self.terminated[i], self.truncated[i])
        if self.terminated[i] or self.truncated[i]:
            interaction.end_episode()

    def give_next_action(self, i: int) -> None:
        pass


class CommittingLogLoop(LogLoop, trusted=True):
    """For a rule that would otherwise choose its next action itself."""

    rule: Any

    def give_next_action(self, i: int) -> None:
        self.rule.next_action = self.next_actions[i]


def learn_log(steps: Steps, learner: Learner, episodes: Episodes, passes: int | None) -> None:
    """Show the rule the steps that many times, or with None until a pass leaves the weights as they were."""
    if passes is None and learner.rule.batch_fields:
        raise ValueError("an agent that learns from random minibatches never settles, so passes must be a number")
    learner.rule.expect_log(steps.n)
    episodes.take_given_steps(learner, new_episode=True)
    episodes.last_given = None
    actions = learner.forms.action.column(steps.n)
    actions.data[:] = steps.actions
    shared = ("states", "fresh", "arrival", "next_actions", "rewards", "terminated", "truncated")
    parts: dict[str, Any] = {name: getattr(steps, name) for name in shared} | {"interaction": learner.interactions[0]}
    kind = CommittingLogLoop if "next_action" in learner.rule.fields else LogLoop
    loop = kind(rule=learner.rule, clock=learner.clock, log=learner.log, actions=actions, **parts)
    one_pass = functools.partial(_one_pass, loop, Kernel(loop, "run").call, learner, episodes)
    if passes is None:
        _until_settled(one_pass, learner)
    for _ in range(passes or 0):
        one_pass()
    learner.end_errors(episodes.history)


def _until_settled(one_pass: Callable[[], None], learner: Learner) -> None:
    before = None
    for _ in range(MOST_PASSES):
        one_pass()
        if not getattr(learner.rule, "episodes_held", 0):
            weights = np.concatenate([function.weights for function in learner.functions.values()])
            if before is not None and np.abs(weights - before).max() <= TOLERANCE * np.abs(weights).max():
                return
            before = weights
    raise RuntimeError(f"the weights still change after {MOST_PASSES:,} passes: try another learning_rate")


def _one_pass(loop: LogLoop, run: Callable[[], Any], learner: Learner, episodes: Episodes) -> None:
    loop.row = 0
    while loop.row < len(loop.rewards) or learner.rule.batch_ready():
        loop.stop_steps, loop.stop_episodes = learner.schedules.refresh()
        try:
            run()
        finally:
            learner.move_log_to(episodes.history)
        learner.check_weights()
