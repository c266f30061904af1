"""Putting an agent and its env back as they were before learning, in compiled code."""

import itertools
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from rl_agents.loops.fused import Simulator
from rl_agents.loops.learner import Learner
from rl_agents.loops.true_state import Starts
from rl_agents.saving.state import slots
from rl_envs.compiled import Array, Part, separate
from rl_envs.compiled.random import PCG64
from rl_envs.dynamics import Dynamics


class Block(Part, trusted=True):
    """Some memory, and a copy of what it held."""

    live: Array
    kept: Array

    def __init__(self, memory: Any) -> None:
        self.live = np.frombuffer(memory, np.uint8)
        self.kept = self.live.copy()

    @separate  # never inlined: the compiler takes it that writing to an array cannot change a field
    def restore(self) -> None:
        live, kept = self.live, self.kept
        for i in range(len(live)):
            live[i] = kept[i]


def _parts(part: Part, seen: set[int]) -> Iterator[Part]:
    """`part` and all the parts under it, except those in `seen`."""
    if id(part) not in seen:
        seen.add(id(part))
        yield part
        for value in map(vars(part).get, part.fields):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, Part):
                    yield from _parts(child, seen)


class Snapshot(Part, trusted=True):
    """All that learning can change: the arrays that an agent would save, those of its env, and every number in both.

    :param kept: parts that carry on from run to run.
    """

    blocks: list[Block]
    dynamics: Dynamics
    starts: Starts
    random: PCG64
    streams: Array
    """Each run's row of `env_streams`."""

    def __init__(self, learner: Learner, simulator: Simulator, kept: Collection[Part]) -> None:
        self.dynamics, self.random, seen = simulator.dynamics, simulator.random, set(map(id, kept))
        self.starts = simulator.starts
        of_env, of_agent = list(_parts(simulator.dynamics, seen)), list(_parts(simulator, seen))
        values = [getattr(part, name) for part in of_env for name in part.fields]
        values += [slot.read() for group in slots(learner) for slot in group.values()]
        arrays = [value for value in values if isinstance(value, np.ndarray) and value.size and value.flags.writeable]
        self.blocks = [Block(memory) for memory in (*arrays, *(part._q for part in of_env + of_agent))]

    def restore(self, run: int) -> None:
        """Go back to the snapshot, and reset the env with the seed of `run`."""
        for i in range(len(self.blocks)):
            self.blocks[i].restore()
        random, stream = self.random, self.streams[run]
        random.high, random.low = stream[0], stream[1]
        random.increment_high, random.increment_low = stream[2], stream[3]
        random.spare = np.uint64(0)
        random.random()
        self.dynamics.reset(random)
        self.starts.move(self.dynamics, random)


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
