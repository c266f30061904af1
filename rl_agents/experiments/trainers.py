"""Training a new agent, of this package or another, with pauses to score it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rl_agents.callbacks import Evaluations
from rl_agents.history import History
from rl_envs.wrappers import sb3_class

Evaluate = Callable[[], object]


class Episodes(NamedTuple):
    """The step at which each episode ended, and its return."""

    steps: np.ndarray
    returns: np.ndarray

    def mean_returns(self, starts: Any, ends: Any) -> np.ndarray:
        """The mean return of the episodes that ended in each span of steps, or else of the latest before it."""
        totals, last = np.append(0, self.returns.cumsum()), self.steps.searchsorted(ends, "right")
        first = np.minimum(self.steps.searchsorted(starts, "right"), last - 1)
        return np.where(last == 0, np.nan, (totals[last] - totals[first]) / (last - first))


class Trainer:
    """One run of one of this package's agents. `budget` holds the arguments of `learn`."""

    agent: Any = None
    """The agent, once `train` has made it."""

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

    def train_without_history(self) -> None:
        """`train`, for a caller that will not look at the agent."""
        self.train()

    @property
    def steps(self) -> int:
        return 0 if self.agent is None else self.agent.num_timesteps

    def episodes(self) -> Episodes:
        history = History() if self.agent is None else self.agent.history
        return Episodes(history.timesteps, history.returns)


class GenericTrainer(Trainer):
    """Trains anything with `learn` and `predict` in a single call, so that its schedules span the whole budget.

    It follows the steps through a wrapper, or for SB3 a callback, which also sees into a vector env.
    """

    steps = 0

    def train(self, points: Sequence[int] = (), evaluate: Evaluate = lambda: None, reads_env: bool = True) -> None:
        self._pending, self._evaluate, self._ended = list(points[::-1]), evaluate, list[tuple[int, float]]()
        self.env.reset(seed=self.seed)  # in case the agent does not seed it
        self.env.action_space.seed(self.seed)
        env, total_timesteps = StepListener(self.env), self.budget["total_timesteps"]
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
        return Episodes(*np.reshape(self._ended, (-1, 2)).T)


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
