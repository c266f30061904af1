"""Putting an agent and its env back as they were before learning, in compiled code."""

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from rl_agents.loops.fused import Simulator
from rl_agents.loops.learner import Learner
from rl_agents.loops.true_state import Starts
from rl_agents.saving.state import slots
from rl_envs.compiled import Array, Part
from rl_envs.compiled.packing import SavedMemory, parts_under
from rl_envs.compiled.random import PCG64, Random, first_state
from rl_envs.dynamics import Dynamics


def changed_by_learning(learner: Learner, simulator: Simulator, kept: Collection[Part]) -> list[Any]:
    """The arrays that an agent would save, those of its env, and every number in both, less the parts `kept`."""
    seen = set(map(id, kept))
    of_env, of_agent = list(parts_under(simulator.dynamics, seen)), list(parts_under(simulator, seen))
    values = [getattr(part, name) for part in of_env for name in part.fields]
    values += [slot.read() for group in slots(learner) for slot in group.values()]
    arrays = [value for value in values if isinstance(value, np.ndarray) and value.size and value.flags.writeable]
    return [*arrays, *(part._q for part in of_env + of_agent)]


class Snapshot(Part, trusted=True):
    """What `memories` hold before a simulator's first step."""

    memory: SavedMemory
    dynamics: Dynamics
    starts: Starts
    random: PCG64
    agents_random: Random
    streams: Array = np.zeros((0, 5), np.uint64)
    """Each run's row of `run_streams`."""

    def __init__(self, simulator: Simulator, memories: Sequence[Any]) -> None:
        self.memory, self.dynamics, self.starts = SavedMemory.of(memories), simulator.dynamics, simulator.starts
        self.random, self.agents_random = simulator.random, simulator.interaction.rule.random

    def restore(self, run: int) -> None:
        """Go back to the snapshot, seed the agent for `run`, and reset the env with the same seed."""
        self.memory.restore(0)
        random, stream = self.random, self.streams[run]
        random.high, random.low = stream[0], stream[1]
        random.increment_high, random.increment_low = stream[2], stream[3]
        random.spare, self.agents_random.state = np.uint64(0), stream[4]
        random.random()
        self.dynamics.reset(random)
        self.starts.move(self.dynamics, random)


def run_streams(seeds: Sequence[int]) -> Array:
    """For each seed, its row of `env_streams` and then the first state of the agent's stream."""
    agents = np.array([first_state(seed, "agent") for seed in seeds], np.uint64)
    return np.column_stack([env_streams(np.array(seeds)), agents])


def _hasher(constant: int, multiplier: int) -> Callable[[Array], Array]:
    def hashed(words: Array) -> Array:
        nonlocal constant
        words, constant = words ^ np.uint32(constant), constant * multiplier % 2**32
        words = words * np.uint32(constant)
        return words ^ (words >> 16)

    return hashed


def env_streams(seeds: Array) -> Array:
    """For each seed, `np.random.PCG64(seed)` one draw before its start: the halves of its state and its increment.

    This is NumPy's `SeedSequence` for many seeds at once. One at a time, it takes as long as a whole bandit run.
    """
    hashed = _hasher(0x43B0D7E5, 0x931E8875)
    pool = [hashed(words.astype(np.uint32)) for words in (seeds, seeds >> 32, 0 * seeds, 0 * seeds)]
    for source, target in itertools.permutations(range(4), 2):
        mixed = 0xCA01F9DD * pool[target] - 0x4973F715 * hashed(pool[source])
        pool[target] = mixed ^ (mixed >> 16)
    hashed = _hasher(0x8B51F9DD, 0x58F38DED)
    halves = np.array([hashed(words) for words in pool * 2], np.uint64)
    high, low, sequence_high, sequence_low = halves[::2] | halves[1::2] << 32
    increment_high, increment_low = sequence_high << 1 | sequence_low >> 63, sequence_low << 1 | 1
    low = low + increment_low
    return np.stack([high + increment_high + (low < increment_low), low, increment_high, increment_low], axis=1)
