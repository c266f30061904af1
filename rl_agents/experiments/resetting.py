"""Resetting one agent for each seed, which takes far less time than making another."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Self

import numpy as np

from rl_agents.agents.base import Agent
from rl_agents.experience import Rows
from rl_agents.experiments.snapshot import Snapshot, changed_by_learning, run_streams
from rl_agents.experiments.trainers import Evaluate, Trainer
from rl_agents.history import History
from rl_agents.loops.session import Session
from rl_agents.loops.twin_states import Indexed
from rl_agents.rules.base import Rule
from rl_agents.saving.state import slots
from rl_envs.compiled import Kernel, Part
from rl_envs.finite import NEVER

RANDOM_STREAMS = ("rule/random/state", "predict/random")


class ResettingTrainer(Trainer):
    """Runs the very loop that `learn` would, each time from a snapshot of one untrained agent and its env."""

    _snapshot: Snapshot | None = None
    _offset = 0.0  # of `seconds` from the true time

    @classmethod
    def if_safe(
        cls, make: Callable[..., Agent], env: Any, budget: dict[str, Any], kept: Collection[Part]
    ) -> Self | None:
        """A trainer, if its runs are those that new agents would give. `env` must be one that runs may share."""
        agent = make(env=env, seed=0)
        learner = agent.learner
        logs = agent.verbose or agent.tensorboard_log
        learns_from_batches = type(learner.rule).batch_ready is not Rule.batch_ready
        if logs or learns_from_batches or learner.needs_python or not _start_alike(agent, make(env=env, seed=1)):
            return None
        with agent.learning(**budget) as session:
            if learner.fused is None:
                return None
        [fused_env] = learner.fused.envs
        changes_over_time = fused_env.twin.steps_allowed() < NEVER // 2
        is_watched = fused_env.recorders.wrappers or isinstance(learner.fused.simulators[0].dynamics, Indexed)
        return None if changes_over_time or is_watched else cls(session, kept)

    def __init__(self, session: Session, kept: Collection[Part]) -> None:
        """`session` has prepared its agent's fused loop, and has taken no step."""
        self.agent, self.env, self._session = session.model, session.model.env, session
        self._learner, self._fused, self._kept = session.learner, session.learner.fused, kept
        [fused_env], [self._simulator] = self._fused.envs, self._fused.simulators
        fused_env.pull(self._simulator)
        self._fused.loop.stop_episodes = session.end_episodes

    def reset_for_each(self, seeds: Sequence[int]) -> Iterator[Self]:
        """Yield this trainer once for each seed. It then trains as a new agent and env with that seed would."""
        self._streams = run_streams(seeds)
        for self._run, self.seed in enumerate(seeds):
            yield self

    def train(self, points: Sequence[int] = (), evaluate: Evaluate = lambda: None, reads_env: bool = True) -> None:
        self._reset()
        history = self._begin(History())
        try:
            for point in points:
                self._run_to(point, history)
                evaluate()
            self._run_to(self._session.end_steps, history)
        finally:
            self._learner.move_log_to(history)
        self._end(history)

    def train_without_history(self) -> bool:
        self._reset()
        self._run_to(self._session.end_steps, None)
        return False

    def seconds(self) -> float:
        return time.perf_counter() + self._offset

    @contextlib.contextmanager
    def _untimed(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._offset -= time.perf_counter() - started

    def _reset(self) -> None:
        if self._snapshot is None:  # not before, since interleaved runs need none of this
            with self._untimed():
                simulator, functions = self._simulator, self._learner.functions.values()
                self._snapshot = Snapshot(simulator, changed_by_learning(self._learner, simulator, self._kept))
                self._restore, self._run_loop = Kernel(self._snapshot, "restore").call, self._fused.compile().call
                self._are_finite = [Kernel(Rows(data=f.weights[None]), "is_finite").call for f in functions]
        if self._snapshot.streams is not self._streams:
            self._snapshot.streams = self._streams
        self._restore(self._run)

    def _begin(self, history: History) -> History:
        self._session.episodes.history = history
        vars(self.agent)["seed"] = self.seed  # assigning it would take as long as a short run
        self._learner.prediction_random.seed(self.seed, "predict")
        return history

    def _end(self, history: History) -> None:
        self._learner.gain.require_continuing()
        self._learner.end_errors(history)

    def _run_to(self, steps: int, history: History | None) -> None:
        learner, self._fused.loop.stop_steps = self._learner, steps
        while True:
            self._run_loop()  # it also returns after a slice of time, or when its log of episodes is full
            for is_finite in self._are_finite:
                if not is_finite(0):
                    learner.check_weights(thoroughly=True)
            if learner.clock.steps >= steps or learner.clock.episodes >= self._session.end_episodes:
                return
            if history is not None:
                learner.move_log_to(history)
            learner.log.count = 0


def _start_alike(*agents: Agent) -> bool:
    """Whether two new agents differ only in their random streams. A network's first weights depend on its seed."""
    one, other = (slots(agent.learner)[0] for agent in agents)
    return all(np.array_equal(one[key].read(), other[key].read()) for key in one if key not in RANDOM_STREAMS)
