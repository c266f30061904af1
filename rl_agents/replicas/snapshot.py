"""Putting an agent and its env back as they were before learning, in compiled code."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from rl_agents.agents.base import Agent
from rl_agents.loops.fused import Simulator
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


def _arrays(values: Iterable[Any]) -> list[Array]:
    return [value for value in values if isinstance(value, np.ndarray) and value.size and value.flags.writeable]


def agent_memory(agent: Agent, roots: Iterable[Part], seen: set[int]) -> list[Any]:
    """All that learning can change: the arrays that `agent` would save, and every number in the parts under `roots`."""
    saved = _arrays(slot.read() for group in slots(agent.learner) for slot in group.values())
    return [*saved, *(part._q for root in roots for part in _parts(root, seen))]


class Snapshot(Part, trusted=True):
    """The memory of a simulator's agent, and every number and writable array of its env.

    :param streams: each run's row of `env_streams`.
    :param spared: parts that carry on from run to run.
    """

    blocks: list[Block]
    dynamics: Dynamics
    random: PCG64
    streams: Array

    def __init__(self, agent: Agent, simulator: Simulator, streams: Array, spared: Collection[Part]) -> None:
        self.dynamics, self.random, self.streams = simulator.dynamics, simulator.random, streams
        seen = set(map(id, spared))
        of_env = list(_parts(simulator.dynamics, seen))
        memory = [*_arrays(getattr(part, name) for part in of_env for name in part.fields), *(p._q for p in of_env)]
        self.blocks = [Block(each) for each in (*memory, *agent_memory(agent, [simulator], seen))]

    def begin(self, run: int) -> None:
        """Go back to the snapshot, and reset the env with the seed of `run`."""
        for i in range(len(self.blocks)):
            self.blocks[i].restore()
        random, stream = self.random, self.streams[run]
        random.high, random.low = stream[0], stream[1]
        random.increment_high, random.increment_low = stream[2], stream[3]
        random.random()
        self.dynamics.reset(random)
