"""DQN's replay buffer behind SB3's interface."""

import sys
from typing import Any, NamedTuple

import numpy as np

from rl_agents import checks
from rl_agents.approximators.features import Features
from rl_agents.experience import State, Transition
from rl_envs.compiled import Array


class Samples(NamedTuple):
    """As SB3's `ReplayBufferSamples`. A time limit does not count as done."""

    observations: Any
    actions: Any
    next_observations: Any
    dones: Any
    rewards: Any
    discounts: Any = None


class ReplayView:
    """The stored steps of `agent`, in its env's terms. Counts are of steps, whichever env took them."""

    __slots__ = ("_agent",)

    def __init__(self, agent: Any) -> None:
        self._agent = agent

    @property
    def _buffer(self) -> Any:
        return self._agent.live_rule.replay_buffer

    @property
    def buffer_size(self) -> int:
        return self._agent.buffer_size

    @property
    def pos(self) -> int:
        return self._buffer.position

    @property
    def full(self) -> bool:
        return self.size() == self.buffer_size

    def size(self) -> int:
        return self._buffer.size()

    def reset(self) -> None:
        """Forget every step."""
        self._buffer.steps.used = self._buffer.position = 0
        self._agent.live_rule.abandon_episode()

    def add(self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: Any) -> None:
        """Store one step of each env. A `done` is a time limit if its info has "TimeLimit.truncated"."""
        learner, buffer, n = self._agent.learner, self._buffer, self._agent.n_envs
        if learner.states.observations.grows:
            raise ValueError("a table that grows takes given steps through learn_from")
        if not np.size(reward) == np.size(done) == len(infos) == n:
            raise ValueError(f"add takes a reward, a done and an info for each of the agent's {n} envs")
        states, next_states = self._states(obs, n), self._states(next_obs, n)
        actions = [learner.states.actions.from_env(one) for one in np.reshape(action, (n, -1))]
        rewards = [checks.number("a reward", one) for one in np.ravel(reward).tolist()]
        dones = [checks.flag("done", one) for one in np.ravel(done).tolist()]
        for i in range(n):
            truncated = dones[i] and bool(infos[i].get("TimeLimit.truncated"))
            terminated = dones[i] and not (truncated and self._agent.bootstrap_truncated)
            last = buffer.steps.get(place := (buffer.position - n) % self.buffer_size)
            goes_on = place < self.size() and not (last.terminated or last.truncated)
            link = place + 1 if goes_on and np.array_equal(last.next_state.x, states[i].x) else 0
            buffer.add(Transition(states[i], actions[i], rewards[i], next_states[i], terminated, truncated, i), link)
        learner.rule.abandon_episode()

    def _states(self, batch: Any, n: int) -> list[State]:
        learner, states = self._agent.learner, self._agent.learner.states
        batch = batch if states.observations.is_batch(batch) else states.observations.stack([batch])
        with np.errstate(over="ignore"):
            xs = states.reader.many(batch).astype(states.reader.form.dtype)
        if len(xs) != n or not np.isfinite(xs).all():
            raise ValueError(f"add takes a finite observation for each of the agent's {n} envs, not {batch!r}")
        masks = states.mask_for(batch, None, n)
        return [
            State(np.copy(learner.features.encode(xs[i]))[()], None if masks is None else masks[i]) for i in range(n)
        ]

    def sample(self, batch_size: int, env: Any = None) -> Samples:
        """Single steps, drawn with `np.random`: tensors if torch is imported, and otherwise arrays.

        :param batch_size: how many.
        :param env: a `VecNormalize` to apply to them.
        """
        learner, steps = self._agent.learner, self._buffer.steps
        reader, torch = learner.states.reader, sys.modules.get("torch")
        if type(learner.features) is not Features:
            raise ValueError("with bins or features, the buffer holds those and not the observations")
        if not self.size():
            raise ValueError("the replay buffer is empty")
        rows = np.random.randint(self.size(), size=checks.whole("batch_size", batch_size, 1, checks.MAX_BUFFER_NUMBERS))
        seen = [reader.undo(states.xs.data[rows]) for states in (steps.states, steps.next_states)]
        rewards = steps.rewards[rows]
        if env is not None:
            seen, rewards = list(map(env.normalize_obs, seen)), env.normalize_reward(rewards)

        def column(values: Array) -> Any:
            if isinstance(values, dict):
                return {key: column(part) for key, part in values.items()}
            if isinstance(values, tuple):
                return tuple(map(column, values))
            values = values[:, None] if values.ndim == 1 else values
            return values if torch is None else torch.as_tensor(values)

        actions = learner.states.actions.to_env(steps.actions.data[rows])
        numbers = steps.terminated[rows].astype(np.float32), rewards.astype(np.float32)
        return Samples(*map(column, (seen[0], actions, seen[1], *numbers)))
