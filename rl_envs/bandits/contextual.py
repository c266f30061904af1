"""A bandit whose means are linear in an observed context."""

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from rl_envs.bandits.arms import MAX_ARMS, Arms, BanditEnv, refuse_unused_seed
from rl_envs.compiled import Array
from rl_envs.compiled.random import Uniform, normal_quantile
from rl_envs.mdp import make_read_only
from rl_envs.settings import number, numbers, task_generator, whole

MAX_WEIGHTS = 10_000_000


class LinearArms(Arms, trusted=True):
    weights: Array
    context: Array
    std: float

    def __init__(self, weights: Array, std: float) -> None:
        super().__init__(np.zeros(len(weights)))
        self.weights, self.context, self.std = weights, np.zeros(weights.shape[1], np.float32), std

    def reset(self, random: Uniform) -> None:
        for feature in range(len(self.context)):
            self.context[feature] = 2.0 * random.random() - 1.0
        for arm in range(len(self.means)):
            mean = 0.0
            for feature in range(len(self.context)):
                mean += self.weights[arm, feature] * self.context[feature]
            self.means[arm] = mean

    def payout(self, arm: int, random: Uniform) -> float:
        return self.means[arm] + self.std * normal_quantile(random.random())

    def observe(self) -> Array:
        return self.context


class ContextualBandit(BanditEnv):
    """Each episode shows a context x, uniform on [-1, 1] in each feature. Arm a pays `weights[a] · x` plus noise.

    :param n_arms: how many arms: five, unless `weights` is given.
    :param n_features: the length of a context: four, unless `weights` is given.
    :param weights: shape (arms, features). By default each row is a random vector of length 1.
    :param std: the standard deviation of the Gaussian noise.
    :param task_seed: decides the weights that are drawn. The seed of `reset` never does.
    :param render_mode: `"rgb_array"`, `"human"`, `"ansi"` or None.
    """

    dynamics: LinearArms

    def __init__(
        self,
        n_arms: int | None = None,
        n_features: int | None = None,
        weights: ArrayLike | None = None,
        std: float = 0.1,
        task_seed: int = 0,
        render_mode: str | None = None,
    ) -> None:
        refuse_unused_seed(task_seed, "weights", weights)
        if weights is None:
            n_arms = whole("n_arms", 5 if n_arms is None else n_arms, 1, MAX_ARMS)
            n_features = whole("n_features", 4 if n_features is None else n_features, 1, MAX_WEIGHTS // n_arms)
            directions = task_generator(task_seed).standard_normal((n_arms, n_features))
            weights = directions / np.linalg.norm(directions, axis=1, keepdims=True)
        table = numbers("weights", weights)
        if table.ndim != 2 or not table.size or table.shape != (n_arms or len(table), n_features or table.shape[1]):
            raise ValueError(f"weights must have shape (n_arms, n_features), not {table.shape}")
        arms = LinearArms(table, number("std", std, 0))
        super().__init__(arms, render_mode, spaces.Box(-1.0, 1.0, arms.context.shape, np.float32))

    @property
    def weights(self) -> Array:
        """The true weights, of shape (arms, features). They are read-only."""
        return make_read_only(self.dynamics.weights.view())[0]

    def text(self) -> str:
        return "context " + " ".join(f"{x:+.2f}" for x in self.dynamics.context) + "\n" + super().text()
