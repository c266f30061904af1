"""What both loops do with a step once an env has taken it."""

from typing import Final

import numpy as np

from rl_agents.approximators.features import Features
from rl_agents.approximators.statistics import Statistics
from rl_agents.checks import require_below
from rl_agents.experience import Scalars, State, States, Transition
from rl_agents.loops.true_state import Choice, Regret
from rl_agents.rules.average_reward import Gain
from rl_agents.rules.base import Rule
from rl_agents.schedules import Clock
from rl_envs.compiled import Array, Derived, Part, Scratch
from rl_envs.compiled.primitives import seconds_now

SLICE = 0.05  # compiled code returns to Python after this many seconds, so that Ctrl-C is heard
LOG_SIZE = 32_768


class EpisodeLog(Part, trusted=True):
    """Episodes that have ended since Python last looked."""

    count: int = 0
    returns: Scratch[Array]
    lengths: Scratch[Array]
    timesteps: Scratch[Array]
    errors: Scratch[Array]
    regrets: Scratch[Array]
    env_indices: Scratch[Array]

    def __init__(self, n_envs: int) -> None:
        self.returns, self.errors, self.regrets = (np.empty(LOG_SIZE + n_envs) for _ in range(3))
        self.lengths, self.timesteps = (np.empty(LOG_SIZE + n_envs, np.int64) for _ in range(2))
        self.env_indices = np.empty(LOG_SIZE + n_envs, np.uint16)


class Interaction(Part, trusted=True):
    """An agent's interaction with one env: the present state, and the episode so far.

    The states that it is given hold observations, from which it makes the features that the rule is shown.
    """

    rule: Rule
    features: Features
    statistics: Statistics
    gain: Gain
    choice: Choice
    regret: Regret
    history_interval: Final[int]
    clock: Clock
    log: EpisodeLog
    index: Derived[int]
    bootstrap_truncated: Final[bool]
    now: States
    action: Scalars
    episode_return: float = 0.0
    length: int = 0
    logged_return: Scratch[float] = 0.0  # with a `history_interval`, what has been moved out of `episode_return`
    reward: Scratch[float] = 0.0  # this and the next two are of the latest step
    terminated: Scratch[bool] = False
    truncated: Scratch[bool] = False

    def encode(self, seen: State) -> State:
        return State(self.features.encode(seen.x), seen.mask, seen.policies)

    def observe(self, seen: State) -> None:
        self.now.put(0, self.encode(seen))

    def choose(self) -> None:
        self.action.put_action(0, self.choice.action(self.rule, self.now.get(0), self.length == 0))

    def learn(self, reward: float, seen: State, terminated: bool, truncated: bool) -> None:
        """Show the rule what followed the chosen action. Without `bootstrap_truncated`, a time limit terminates."""
        next_state, is_last = self.encode(seen), terminated | (truncated & (not self.bootstrap_truncated))
        self.clock.steps += 1
        shown = self.gain.before_update(reward)
        step = Transition(self.now.get(0), self.action.get(0), shown, next_state, is_last, truncated, self.index)
        self.statistics.add_reward(step, self.rule.gamma, self.length == 0)
        self.rule.count_step(step)
        self.rule.update(step)
        self.gain.after_update(step)
        self.statistics.add_observation(step.state.x)
        self.now.put(0, next_state)
        self.episode_return += reward
        self.length += 1
        self.note_latest(reward, terminated, truncated)
        if self.history_interval > 0 and self.length % self.history_interval == 0 and not (terminated or truncated):
            self.logged_return = self.episode_return + self.logged_return * (self.length > self.history_interval)
            self.add_to_log()

    def note_latest(self, reward: float, terminated: bool, truncated: bool) -> None:
        self.reward, self.terminated, self.truncated = reward, terminated, truncated

    def end_episode(self) -> None:
        self.rule.end_episode()
        self.add_to_log()
        self.clock.episodes += 1
        self.length = 0

    def return_so_far(self) -> float:
        return self.episode_return + self.logged_return * (0 < self.history_interval <= self.length)

    def add_to_log(self) -> None:
        """Record the episode, or with a `history_interval` its steps since the last record."""
        log, k, interval = self.log, self.log.count, self.history_interval
        length = (self.length - 1) % interval + 1 if interval > 0 else self.length
        log.returns[k], log.lengths[k], log.timesteps[k] = self.episode_return, length, self.clock.steps
        self.regret.move_to(log.regrets, k)
        log.errors[k], log.env_indices[k] = self.rule.true_error(), self.index
        log.count += 1
        self.episode_return = 0.0

    def check_loaded(self) -> None:
        require_below(self.length, 2**61, "an episode's length")


class Loop(Part, trusted=True):
    """The limits that a loop runs to, and its pauses for batch updates."""

    rule: Rule
    clock: Clock
    log: EpisodeLog
    stop_steps: int = 0
    stop_episodes: int = 0

    def must_stop(self) -> bool:
        clock = self.clock
        return (clock.steps >= self.stop_steps) | (clock.episodes >= self.stop_episodes) | (self.log.count >= LOG_SIZE)

    def learn_batch(self, deadline: float) -> bool:
        """Work on the rule's batch. Return whether that finished in time."""
        while self.rule.batch_ready():
            self.rule.learn_batch()
            if seconds_now() > deadline:
                return False
        return True
