"""The compiled loop over the copies of an env."""

import numpy as np

from rl_envs.compiled import Array, Part
from rl_envs.compiled.random import PCG64

ALL_VALID = -1


class RandomStreams(Part, trusted=True):
    """A random stream for each copy, one row of `words` each. `random` draws from the stream of copy `current`."""

    words: Array
    generator: PCG64
    current: int = 0

    def __init__(self, count: int) -> None:
        self.words, self.generator = np.random.default_rng().integers(2**64, size=(count, 5), dtype=np.uint64), PCG64()
        self.words[:, 3] |= np.uint64(1)  # PCG's increment is odd
        self.words[:, 4] = 0  # no half of a draw is left over

    def seed(self, copy: int, seed: int) -> None:
        """Give a copy the stream that a single env has after `reset(seed=seed)`."""
        state = np.random.PCG64(seed).state["state"]
        self.words[copy] = (*divmod(state["state"], 2**64), *divmod(state["inc"], 2**64), 0)

    def load(self) -> PCG64:
        """The current stream as a generator. Call `store` after drawing from it."""
        generator, words = self.generator, self.words[self.current]
        generator.high, generator.low = words[0], words[1]
        generator.increment_high, generator.increment_low = words[2], words[3]
        generator.spare = words[4]
        return generator

    def store(self) -> None:
        generator, words = self.generator, self.words[self.current]
        words[0], words[1], words[4] = generator.high, generator.low, generator.spare

    def random(self) -> float:
        draw = self.load().random()
        self.store()
        return draw


class StepArrays(Part, trusted=True):
    """What goes into a step and comes out of it, with an entry for each copy."""

    n_actions: int
    time_limit: int
    streams: RandomStreams
    selected: Array
    actions: Array
    rewards: Array
    terminated: Array
    truncated: Array
    ended: Array
    elapsed: Array
    episodes: Array

    def __init__(self, count: int, n_actions: int, time_limit: int) -> None:
        self.n_actions, self.time_limit, self.streams = n_actions, time_limit, RandomStreams(count)
        self.selected, self.terminated, self.truncated, self.ended = (np.zeros(count, bool) for _ in range(4))
        self.actions, self.elapsed, self.episodes = (np.zeros(count, np.int64) for _ in range(3))
        self.rewards = np.zeros(count)


class Batch(Part, trusted=True):
    """Resets and steps many copies. Subclasses say how to do so for one."""

    arrays: StepArrays

    def reset_copy(self, copy: int) -> None:
        raise NotImplementedError

    def step_copy(self, copy: int, action: int) -> tuple[float, bool]:
        raise NotImplementedError

    def begin_episode(self, copy: int) -> None:
        arrays = self.arrays
        self.reset_copy(copy)
        arrays.elapsed[copy], arrays.ended[copy] = 0, False
        arrays.episodes[copy] += 1

    def reset(self) -> None:
        """Reset the selected copies."""
        arrays = self.arrays
        for copy in range(len(arrays.selected)):
            if arrays.selected[copy]:
                arrays.streams.current = copy
                self.begin_episode(copy)

    def step(self, all_copies: int) -> int:
        """Step all copies or the selected ones, resetting those that had ended. With a bad action, return its copy."""
        arrays = self.arrays
        bad = 0
        for copy in range(len(arrays.actions)):
            bad += (arrays.actions[copy] < 0) | (arrays.actions[copy] >= arrays.n_actions)
        if bad:
            for copy in range(len(arrays.actions)):
                if not (arrays.ended[copy] or 0 <= arrays.actions[copy] < arrays.n_actions):
                    return copy
        for copy in range(len(arrays.actions)):
            if all_copies or arrays.selected[copy]:
                self.step_or_reset(copy)
        return ALL_VALID

    def step_or_reset(self, copy: int) -> None:
        arrays = self.arrays
        arrays.streams.current = copy
        if arrays.ended[copy]:
            self.begin_episode(copy)
            arrays.rewards[copy], arrays.terminated[copy], arrays.truncated[copy] = 0.0, False, False
        else:
            reward, terminated = self.step_copy(copy, arrays.actions[copy])
            elapsed = arrays.elapsed[copy] + 1
            truncated = elapsed >= arrays.time_limit
            arrays.rewards[copy], arrays.terminated[copy], arrays.truncated[copy] = reward, terminated, truncated
            arrays.elapsed[copy], arrays.ended[copy] = elapsed, terminated | truncated
