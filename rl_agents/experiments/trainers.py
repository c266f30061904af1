"""Training a new agent, of this package or another, with pauses to score it."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rl_agents.callbacks import Evaluations
from rl_agents.history import History
from rl_agents.loops.true_state import RegretSum, TrueStateEnv
from rl_agents.planning.regret import TrueStateParts
from rl_envs.wrappers import sb3_class

Evaluate = Callable[[], object]


class Episodes(NamedTuple):
    """The step at which each episode ended, its return, and if it was measured the regret up to there."""

    steps: np.ndarray
    returns: np.ndarray
    regret: np.ndarray | None = None

    def mean_returns(self, starts: Any, ends: Any, per_step: bool = False) -> np.ndarray:
        """The mean return of the episodes that ended in each span of steps, or else of the latest before it."""
        last = self.steps.searchsorted(ends, "right")
        first = np.minimum(self.steps.searchsorted(starts, "right"), last - 1)
        edges = np.array([np.maximum(first, 0), last]).T
        totals = np.add.reduceat(np.concatenate([self.returns, [0.0]]), edges.ravel())[::2]
        counts = np.append(0, self.steps)[edges] if per_step else edges
        return np.where(last == 0, np.nan, totals / np.maximum(counts[:, 1] - counts[:, 0], 1))

    def cumulative_regret(self, points: Sequence[int]) -> list[float] | None:
        if self.regret is None:
            return None
        return np.append(0, self.regret)[self.steps.searchsorted(points, "right")].tolist()


class Trainer:
    """One run of one of this package's agents. `budget` holds the arguments of `learn`."""

    agent: Any = None
    """The agent, once `train` has made it."""
    shows_visits = True
    """Whether the caller may look at the agent's `visit_counts`."""

    def __init__(self, make: Callable[..., Any], env: Any, seed: int, budget: dict[str, Any]) -> None:
        self.make, self.env, self.seed, self.budget = make, env, seed, budget

    def new_agent(self) -> Any:
        return self.make(env=self.env, seed=self.seed)

    def train(self, points: Sequence[int] = (), evaluate: Evaluate = lambda: None, reads_env: bool = True) -> None:
        """Learn from scratch for the whole budget, and call `evaluate` after each of these numbers of steps.

        Unless `evaluate` reads the env, the fused loop need not bring the env up to date for it.
        """
        agent = self.agent = self.new_agent()
        if not points:
            agent.learn(**self.budget)
        else:
            with agent.learning(**self.budget) as session:
                session.evaluations = Evaluations(() if reads_env else points, evaluate)
                for point in points if reads_env else ():
                    session.advance(point - self.steps)
                    evaluate()
                session.advance()
        agent.learner.check_weights(thoroughly=True)

    def train_without_history(self) -> bool:
        """`train`, for a caller that will not look at the agent. Return whether that did all the later runs too."""
        self.train()
        return False

    def seconds(self) -> float:
        """A clock, by which this run takes as long as its own work did."""
        return time.perf_counter()

    @property
    def steps(self) -> int:
        return 0 if self.agent is None else self.agent.num_timesteps

    def episodes(self) -> Episodes:
        history = History() if self.agent is None else self.agent.history
        measured = self.agent is not None and self.agent.measure_regret
        return Episodes(history.timesteps, history.returns, history.cumulative_regret if measured else None)


class GenericTrainer(Trainer):
    """Trains anything with `learn` and `predict` in a single call, so that its schedules span the whole budget.

    It follows the steps through a wrapper, or for SB3 a callback, which also sees into a vector env.
    """

    steps = 0

    def __init__(self, *arguments: Any, measure_regret: bool = False, history_interval: int = 0) -> None:
        """The keywords are those of this package's agents."""
        super().__init__(*arguments)
        records = measure_regret or history_interval
        self._recorder = Recorder(self.env, measure_regret, history_interval) if records else None

    def train(self, points: Sequence[int] = (), evaluate: Evaluate = lambda: None, reads_env: bool = True) -> None:
        self._pending, self._evaluate, self._ended = list(points[::-1]), evaluate, list[tuple[int, float]]()
        self.env.reset(seed=self.seed)  # in case the agent does not seed it
        self.env.action_space.seed(self.seed)
        env, total_timesteps = StepListener(self._recorder or self.env), self.budget["total_timesteps"]
        agent = self.agent = self.make(env=env, seed=self.seed)
        if not isinstance(agent, sb3_class("BaseAlgorithm", "base_class")):
            env.on_step = self._stepped
            agent.learn(total_timesteps)
            return
        agent.learn(total_timesteps, callback=self._sb3_stepped)
        if not all(weights.isfinite().all() for weights in agent.policy.parameters()):
            raise FloatingPointError("the policy's weights became NaN or infinite")

    def _sb3_stepped(self, variables: dict[str, Any], _: Any) -> bool:
        for info in variables["infos"]:
            self._stepped(info["episode"]["r"] if "episode" in info else None)
        return True

    def _stepped(self, episode_return: float | None) -> None:
        self.steps += 1
        if episode_return is not None:
            self._ended.append((self.steps, episode_return))
        if self._pending and self.steps == self._pending[-1]:
            self._pending.pop()
            self._evaluate()

    def episodes(self) -> Episodes:
        if self._recorder is None:
            return Episodes(*np.reshape(self._ended, (-1, 2)).T)
        steps, returns, regret = np.reshape(self._recorder.rows, (-1, 3)).T
        return Episodes(steps, returns, regret if self._recorder.measures_regret else None)


class Recorder(gym.Wrapper[Any, Any, Any, Any]):
    """Keeps `Episodes`' figures for each episode, or for each `interval` steps of one, for another library's agent."""

    def __init__(self, env: Any, measures_regret: bool, interval: int) -> None:
        super().__init__(env)
        self.measures_regret, self.interval, self.regret, self.rows = (
            measures_regret,
            interval,
            RegretSum(),
            list[Any](),
        )
        self.steps, self.length, self.total = 0, 0, 0.0
        self._step = TrueStateEnv(env, TrueStateParts(False, True), self).step if measures_regret else env.step

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.length, self.total = 0, 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        result = _, reward, terminated, truncated, _ = self._step(action)
        self.steps, self.length, self.total = self.steps + 1, self.length + 1, self.total + float(reward)
        if terminated or truncated or (self.interval and self.length % self.interval == 0):
            self.rows.append((self.steps, self.total, self.regret.total))
            self.total = 0.0
        return result


class StepListener(gym.Wrapper[Any, Any, Any, Any]):
    """Calls `on_step` after each step, with the episode's return if it has ended."""

    on_step: Callable[[float | None], None] | None = None
    _return = 0.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._return = 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        if isinstance(action, np.ndarray) and not action.ndim:  # Gymnasium's toy-text envs cannot take these
            action = action.item()
        result = _, reward, terminated, truncated, _ = self.env.step(action)
        self._return += float(reward)
        if self.on_step is not None:
            self.on_step(self._return if terminated or truncated else None)
        return result
