"""Bandits with one state: Gaussian arms, which may drift, and Bernoulli arms."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from rl_envs.base import ClassicEnv, DynamicsEnv
from rl_envs.compiled import Array
from rl_envs.compiled.random import Uniform, normal_quantile
from rl_envs.dynamics import Dynamics
from rl_envs.mdp import FiniteMDP, make_read_only
from rl_envs.settings import number, numbers, task_generator, whole
from rl_envs.wording import counted

MAX_ARMS = 1_000_000


class _KeepsItsShape:
    """Guards an array of `Arms`. Compiled code checks no index, so a new value is copied into the old array."""

    def __init__(self, field: Any) -> None:
        self.field = field

    def __set__(self, arms: "Arms", value: Any) -> None:
        name = self.field.name
        if name not in vars(arms):
            self.field.__set__(arms, value)
        elif (value := numbers(name, value)).shape == vars(arms)[name].shape:
            vars(arms)[name][...] = value
        else:
            raise ValueError(f"{name} must keep its shape {vars(arms)[name].shape}; for other arms, make a new env")


class Arms(Dynamics, trusted=True):
    """Each arm's mean reward now and its count of pulls, and the latest pull."""

    means: Array
    pulls: Array
    last_action: int = -1
    last_reward: float = 0.0

    def __init_subclass__(cls, trusted: bool = False) -> None:
        super().__init_subclass__(trusted)
        for name in cls.fields.keys() & {"means", "pulls", "weights", "context"}:
            setattr(cls, name, _KeepsItsShape(cls.fields[name]))

    def __init__(self, means: Array) -> None:
        self.means, self.pulls = means, np.zeros(len(means), np.int64)

    def payout(self, arm: int, random: Uniform) -> float:
        raise NotImplementedError

    def reset(self, random: Uniform) -> None:
        pass

    def step(self, action: int, random: Uniform) -> tuple[float, bool]:
        reward = self.payout(action, random)
        self.pulls[action] += 1
        self.last_action, self.last_reward = action, reward
        return reward, True

    def regret(self, arm: int) -> float:
        best = self.means[0]
        for other in range(1, len(self.means)):
            best = max(best, self.means[other])
        return best - self.means[arm]

    def observe(self) -> Any:
        return 0


class GaussianArms(Arms, trusted=True):
    std: float
    drift: float

    def __init__(self, means: Array, std: float, drift: float) -> None:
        super().__init__(means)
        self.std, self.drift = std, drift

    @property
    def drifts(self) -> bool:
        return self.drift != 0

    def payout(self, arm: int, random: Uniform) -> float:
        if self.drift:
            for other in range(len(self.means)):
                self.means[other] += self.drift * self.noise(random)
        return self.means[arm] + self.std * self.noise(random)

    def noise(self, random: Uniform) -> float:
        return normal_quantile(random.random())


class BernoulliArms(Arms, trusted=True):
    def payout(self, arm: int, random: Uniform) -> float:
        return 1.0 if random.random() < self.means[arm] else 0.0


class BanditEnv(DynamicsEnv):
    """Actions: the arms. Ends: after every pull. Info: `regret`, the best mean less the arm's, and `optimal`."""

    dynamics: Arms
    metadata, _advice = ClassicEnv.metadata, ClassicEnv._advice

    def __init__(self, arms: Arms, render_mode: str | None, observation_space: gym.Space[Any] | None = None) -> None:
        space = spaces.Discrete(1) if observation_space is None else observation_space
        super().__init__(arms, space, spaces.Discrete(len(arms.means)), render_mode)

    def _accept(self, name: str, value: Any) -> Any:
        if name == "means" and self.means.flags.writeable and not self._in_vector_env:
            return value
        if name != "dynamics" or self._in_vector_env:
            return super()._accept(name, value)
        if not (isinstance(value, Arms) and _sizes(value) == _sizes(self.dynamics)):
            raise ValueError("dynamics must keep the number of arms and features; for other arms, make a new env")
        return value

    @property
    def means(self) -> Array:
        """Each arm's mean reward now. It can be set or edited, unless it drifts or depends on a context."""
        recomputed = getattr(self.dynamics, "drifts", False) or self.observation_space.shape
        return make_read_only(self.dynamics.means.view())[0] if recomputed else self.dynamics.means.view()

    @means.setter
    def means(self, means: ArrayLike) -> None:
        self.dynamics.means = self._checked(numbers("means", means))

    @staticmethod
    def _checked(means: Array) -> Array:
        """`means`, if these arms can have them."""
        return means

    def restart(self) -> None:
        self.dynamics.pulls[:] = 0
        self.dynamics.last_action, self.dynamics.last_reward = -1, 0.0

    def info(self, action: int | None) -> dict[str, Any]:
        if action is None:
            return {}
        means = self.dynamics.means
        regret = means.item(means.argmax()) - means.item(action)
        return {"regret": regret, "optimal": regret == 0.0}

    def text(self) -> str:
        arms = self.dynamics
        lines = [
            f"{arm:3} {mean:8.3f} {pulls:8}" + (f"  paid {arms.last_reward:.3f}" if arm == arms.last_action else "")
            for arm, (mean, pulls) in enumerate(zip(arms.means, arms.pulls, strict=True))
        ]
        return "\n".join(["arm     mean    pulls", *lines, ""])


def _sizes(arms: Arms) -> tuple[Any, ...]:
    return arms.means.shape, arms.pulls.shape, np.shape(arms.observe())


def refuse_unused_seed(task_seed: int, name: str, given: Any) -> None:
    """`task_seed` only draws the arms, so it has no effect where they are `given`."""
    if given is not None and task_seed != 0:
        raise ValueError(f"task_seed would be ignored, since it only draws the {name}; give one or the other")


def _checked_means(means: ArrayLike, n_arms: int | None) -> Array:
    array = numbers("means", means)
    if array.ndim != 1 or not 1 <= len(array) <= MAX_ARMS:
        raise ValueError(f"means must list one number for each of 1 to {MAX_ARMS:,} arms")
    if n_arms not in (None, len(array)):
        raise ValueError(f"n_arms is {n_arms!r}, but means lists {counted(len(array), 'arm')}")
    return array


def _arm_count(n_arms: int | None) -> int:
    return 10 if n_arms is None else whole("n_arms", n_arms, 1, MAX_ARMS)


class Bandit(BanditEnv):
    """The ten-armed testbed (Sutton & Barto, section 2.3): a pull pays the arm's mean plus Gaussian noise.

    :param n_arms: how many arms: ten, unless `means` is given.
    :param means: the arms' means. By default they are drawn from the standard normal distribution.
    :param mean: an offset added to every arm's mean.
    :param std: the standard deviation of the noise.
    :param drift: the standard deviation of the random step that every mean takes before each pull.
    :param task_seed: decides the means that are drawn. The seed of `reset` never does.
    :param render_mode: `"rgb_array"`, `"human"`, `"ansi"` or None.
    """

    dynamics: GaussianArms

    def __init__(
        self,
        n_arms: int | None = None,
        means: ArrayLike | None = None,
        mean: float = 0.0,
        std: float = 1.0,
        drift: float = 0.0,
        task_seed: int = 0,
        render_mode: str | None = None,
    ) -> None:
        refuse_unused_seed(task_seed, "means", means)
        if means is None:
            means = task_generator(task_seed).standard_normal(_arm_count(n_arms))
        self._first_means = _checked_means(means, n_arms) + number("mean", mean)
        arms = GaussianArms(self._first_means.copy(), number("std", std, 0), number("drift", drift, 0))
        super().__init__(arms, render_mode)

    def restart(self) -> None:
        super().restart()
        if self.dynamics.drifts:
            self.dynamics.means[:] = self._first_means

    @property
    def mdp(self) -> FiniteMDP:
        """The bandit as a table of one state."""
        if self.dynamics.drifts:
            raise ValueError("a bandit that drifts has no fixed model to plan with; set drift=0")
        ones = np.ones((1, self.n_actions, 1))
        return FiniteMDP.from_branches([1.0], ones, 0, self.means[:, None], True, reward_stds=self.dynamics.std)


class BernoulliBandit(BanditEnv):
    """A pull pays 1 with the arm's probability, and otherwise 0.

    :param n_arms: how many arms: ten, unless `means` is given.
    :param means: the arms' probabilities. By default they are drawn uniformly.
    :param task_seed: decides the probabilities that are drawn. The seed of `reset` never does.
    :param render_mode: `"rgb_array"`, `"human"`, `"ansi"` or None.
    """

    def __init__(
        self,
        n_arms: int | None = None,
        means: ArrayLike | None = None,
        task_seed: int = 0,
        render_mode: str | None = None,
    ) -> None:
        refuse_unused_seed(task_seed, "means", means)
        chances = _checked_means(
            task_generator(task_seed).random(_arm_count(n_arms)) if means is None else means, n_arms
        )
        super().__init__(BernoulliArms(means=self._checked(chances)), render_mode)  # type: ignore[call-arg]

    @staticmethod
    def _checked(means: Array) -> Array:
        if ((means < 0) | (means > 1)).any():
            raise ValueError("the means of a Bernoulli bandit are probabilities, from 0 to 1")
        return means

    @property
    def mdp(self) -> FiniteMDP:
        """The bandit as a table of one state."""
        return FiniteMDP.from_branches([1.0], np.stack([self.means, 1 - self.means], -1)[None], 0, [1.0, 0.0], True)
