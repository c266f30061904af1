"""Putting an agent back as it was made, which takes far less time than making another for the next seed."""

from typing import Any

from rl_agents.replicas.snapshot import agent_memory

MAX_BYTES = 2**22  # above this, making a new agent is a small share of a run


class Bookmark:
    """A copy of every number in a new agent's compiled parts."""

    def __init__(self, agent: Any, memory: list[Any]) -> None:
        self.agent, self._pages = agent, [(view, bytes(view)) for view in memory]

    @classmethod
    def of(cls, agent: Any) -> "Bookmark | None":
        """For a built-in agent that has not yet learned. None if it keeps state in Python, or starts at random."""
        learner = agent.learner
        plain = not learner.needs_python and not agent.action_masks
        if (
            not plain
            or agent.policy == "MlpPolicy"
            or learner.measures_errors
            or agent.verbose
            or agent.tensorboard_log
        ):
            return None
        memory = [memoryview(each).cast("B") for each in agent_memory(agent, learner.interactions, {id(learner.log)})]
        return cls(agent, memory) if sum(map(len, memory)) <= MAX_BYTES else None

    def rewind(self, seed: int) -> None:
        """Make the agent what its constructor would give for `seed`. Its next `learn` restarts the history."""
        for view, content in self._pages:
            view[:] = content
        self.agent.set_random_seed(seed)
