"""Two ways to the same runs: build an agent for each, or rewind one agent and its fused loop."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from rl_agents.agents.base import Agent
from rl_agents.experience import Rows
from rl_agents.loops.learner import DivergenceError
from rl_agents.replicas.seeding import env_streams
from rl_agents.replicas.snapshot import Snapshot
from rl_agents.rules.base import Rule
from rl_agents.saving.state import slots
from rl_envs.compiled import Array, Kernel, Part
from rl_envs.finite import NEVER

AgentFactory = Callable[..., Agent]
SEEDED = ("seed", "rule/random/state", "predict/random")


class Trainer:
    """Builds an agent for each run, and calls its `learn`."""

    agent: Agent

    def __init__(self, factory: AgentFactory, env: Any, seeds: Array, budget: dict[str, Any]) -> None:
        self.factory, self.env, self.seeds, self.budget = factory, env, seeds.tolist(), budget

    def build(self, run: int) -> Agent:
        agent = self.factory(env=self.env, seed=self.seeds[run])
        if not isinstance(agent, Agent):
            raise TypeError(f"agent must make one of this package's agents, not {type(agent).__name__}")
        if agent.seed != self.seeds[run]:
            raise ValueError("agent must pass on the seed that it is given, or the runs cannot be repeated")
        return agent

    def train(self, run: int, with_history: bool) -> bool:
        """Leave `agent` as it is at the end of `run`. Return whether its weights stayed finite."""
        self.agent = self.build(run)
        try:
            self.agent.learn(log_interval=None, **self.budget).learner.check_weights(thoroughly=True)
        except DivergenceError:
            return False
        return True


class Rewinder(Trainer):
    """Runs the very loop that `learn` would, from a snapshot of one untrained agent."""

    def adopt(self, agent: Agent, spared: Collection[Part]) -> bool:
        """Get ready to use `agent` for every run. Return whether that gives what new agents would."""
        learner = agent.learner
        if (
            agent.env is not self.env
            or agent.n_envs > 1
            or learner.needs_python
            or type(learner.rule).batch_ready is not Rule.batch_ready
        ):
            return False
        if not _same(_start(agent), _start(self.build(1))):
            return False
        with agent.learning(log_interval=None, **self.budget) as session:
            self.stop_steps, self.stop_episodes = session.end_steps, session.end_episodes
        if (fused := learner.fused) is None or fused.envs[0].twin.steps_allowed() < NEVER // 2:
            return False
        if not set(map(type, fused.envs[0].wrappers)) <= {TimeLimit, OrderEnforcing, PassiveEnvChecker}:
            return False  # a monitor has to be told of each episode
        fused.envs[0].pull(fused.simulators[0])
        fused.loop.stop_steps, fused.loop.stop_episodes = self.stop_steps, self.stop_episodes
        snapshot = Snapshot(agent, fused.simulators[0], env_streams(np.array(self.seeds)), spared)
        self.agent, self.learner = agent, learner
        self.begin, self.advance = Kernel(snapshot, "begin"), fused.compile()
        self.finite = [Kernel(Rows(data=f.weights[None]), "is_finite") for f in learner.functions.values()]
        return True

    def train(self, run: int, with_history: bool) -> bool:
        agent, learner = self.agent, self.learner
        self.begin.call(run)
        learner.rule.random.seed(self.seeds[run], "agent")
        if with_history:
            agent.history.__init__()  # type: ignore[misc]
            agent.set_random_seed(self.seeds[run])
        while True:
            self.advance.call()
            if with_history:
                learner.move_log_to(agent.history)
            for is_finite in self.finite:
                if not is_finite.call(0):
                    return False
            if learner.clock.steps >= self.stop_steps or learner.clock.episodes >= self.stop_episodes:
                learner.end_errors(agent.history)
                return True
            learner.log.count = 0


def _start(agent: Agent) -> dict[str, Any]:
    """All that an untrained agent is, but for its random streams."""
    facts = agent.settings | {key: slot.read() for key, slot in slots(agent.learner)[0].items()}
    return {key: value for key, value in facts.items() if key not in SEEDED} | {"class": type(agent)}


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(value, other[key]) for key, value in one.items())
    return one is other or np.array_equal(one, other)


def trainer_for(factory: AgentFactory, env: Any, seeds: Array, spared: Collection[Part] = (), **budget: Any) -> Trainer:
    """The faster way that applies. `budget` is passed to `learn`, and `spared` parts of the env are never rewound."""
    if not callable(factory):
        raise TypeError('agent must be a function of env= and seed=, such as partial(QLearning, "TabularPolicy")')
    # Any other function might do anything with the seed, so it is called for every run.
    if isinstance(factory, partial) and isinstance(factory.func, type) and len(seeds) > 2:
        rewinder = Rewinder(factory, env, seeds, budget)
        if rewinder.adopt(rewinder.build(0), spared):
            return rewinder
    return Trainer(factory, env, seeds, budget)
