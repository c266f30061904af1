"""Training any agent under one budget, with pauses to look at it."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rl_agents.callbacks import Evaluations
from rl_agents.experiments.agent_factories import is_ours
from rl_envs.wrappers import sb3_class


class Episodes(NamedTuple):
    """Running totals at the end of each episode, or group of episodes: of steps, of episodes and of return."""

    steps: np.ndarray
    counts: np.ndarray
    returns: np.ndarray

    def mean_returns(self, starts: Any, ends: Any) -> np.ndarray:
        """The mean return of the episodes that ended in each span of steps, or else of the latest before it."""
        if not len(self.steps):
            return np.full(len(ends), np.nan)
        last = self.steps.searchsorted(ends, "right") - 1
        before = np.minimum(self.steps.searchsorted(starts, "right"), np.maximum(last, 0)) - 1
        returns, counts = (np.where(before < 0, 0, totals[before]) for totals in (self.returns, self.counts))
        return np.where(last < 0, np.nan, (self.returns[last] - returns) / np.maximum(self.counts[last] - counts, 1))


def learns_in_pieces(model: Any) -> bool:
    """Whether `model.learning` does all that `model.learn` would."""
    return is_ours(model) and type(model).learn.__module__.startswith("rl_agents.")


def is_sb3(model: Any) -> bool:
    """Whether `model` is built on SB3's algorithms. This never imports SB3."""
    return isinstance(model, sb3_class("BaseAlgorithm", "base_class"))


class Trainer:
    """Trains one of this package's agents, which can pause by itself."""

    def __init__(self, make: Callable[..., Any], env: gym.Env[Any, Any], seed: int) -> None:
        self.model = make(env=env, seed=seed)

    @staticmethod
    def alone() -> contextlib.AbstractContextManager[None]:
        """A block in which a run's result does not depend on what else the process is doing."""
        return contextlib.nullcontext()

    def train(self, points: Sequence[int], look: Callable[[], object], quick: bool = False) -> None:
        """Learn for `points[-1]` steps, and call `look` at each of the earlier points. A `quick` one is a glance."""
        with self.model.learning(points[-1]) as session:
            session.evaluations = Evaluations(points[:-1] if quick else (), look)
            for point in () if quick else points[:-1]:
                session.advance(point - self.steps)
                look()
            session.advance()

    @property
    def steps(self) -> int:
        return self.model.num_timesteps

    def episodes(self) -> Episodes:
        history = self.model.history
        if history.n_episodes == len(history):
            return Episodes(history.timesteps, np.arange(1, len(history) + 1), history.returns.cumsum())
        counts = history.episodes
        return Episodes(history.timesteps, counts, (history.returns * np.diff(counts, prepend=0)).cumsum())


class OutsideTrainer(Trainer):
    """Trains anything with `learn` and `predict` in a single call, so that its schedules span the whole budget.

    It follows the steps through a wrapper, or for SB3 a callback, which also sees into a vector env.
    """

    def __init__(self, make: Callable[..., Any], env: gym.Env[Any, Any], seed: int) -> None:
        self._steps, self._ended, self._pending = 0, list[tuple[int, float]](), list[int]()
        self._watched = Watched(env)
        env.action_space.seed(seed)
        super().__init__(make, self._watched, seed)

    @staticmethod
    @contextlib.contextmanager
    def alone() -> Iterator[None]:
        """PyTorch's sums depend on its number of threads."""
        with contextlib.ExitStack() as restore:
            if torch := sys.modules.get("torch"):
                restore.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(1)
            yield

    def train(self, points: Sequence[int], look: Callable[[], object], quick: bool = False) -> None:
        self._pending, self._look = list(points[-2::-1]), look
        if not is_sb3(self.model):
            self._watched.on_step = self._stepped
            self.model.learn(points[-1])
            return
        self.model.learn(points[-1], callback=self._sb3_stepped)
        if not all(weights.isfinite().all() for weights in self.model.policy.parameters()):
            raise FloatingPointError("the policy's weights became NaN or infinite")

    def _sb3_stepped(self, variables: dict[str, Any], _: Any) -> bool:
        for info in variables["infos"]:
            self._stepped(info["episode"]["r"] if "episode" in info else None)
        return True

    def _stepped(self, episode_return: float | None) -> None:
        self._steps += 1
        if episode_return is not None:
            self._ended.append((self._steps, episode_return))
        if self._pending and self._steps == self._pending[-1]:
            self._pending.pop()
            self._look()

    @property
    def steps(self) -> int:
        return self._steps

    def episodes(self) -> Episodes:
        steps, returns = np.reshape(self._ended, (-1, 2)).T
        return Episodes(steps, np.arange(1, len(steps) + 1), returns.cumsum())


class Watched(gym.Wrapper[Any, Any, Any, Any]):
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
