"""A replay buffer, and the rescaling of what is drawn from it."""

import math
from typing import Any

import numpy as np

from rl_agents.checks import require_below
from rl_agents.experience import Forms, Transition, Transitions
from rl_envs.compiled import Array, Part
from rl_envs.compiled.random import Random


class ReplayBuffer(Part, trusted=True):
    """The latest steps. Each knows the one that followed it in its episode, for n-step returns."""

    steps: Transitions
    following: Array  # links: a place plus one, or 0 where there is none
    position: int = 0

    def __init__(self, forms: Forms, capacity: int) -> None:
        self.steps, self.following = Transitions(forms, capacity), np.zeros(capacity, np.int32)

    def add(self, step: Transition, previous: int = 0) -> int:
        """Keep `step`, which follows the one `previous` links to. Return its own link, or 0 if it ends an episode."""
        place = self.position
        if previous > 0 and self.steps.env_indices[previous - 1] == step.env_index:  # unless it has been written over
            self.following[previous - 1] = place + 1
        self.steps.put(place, step)
        self.following[place] = 0
        self.position = place + 1 if place + 1 < len(self.following) else 0
        return 0 if step.terminated or step.truncated else place + 1

    def sample(self, random: Random) -> Transition:
        """Any one of the steps. There must be some."""
        return self.steps.get(random.below(self.steps.used))

    def size(self) -> int:
        """How many steps it holds."""
        return self.steps.used

    def rows_in_use(self) -> int:
        return self.size()

    def check_loaded(self) -> None:
        require_below(self.position, len(self.following), "the position in the replay buffer")
        require_below(self.following, len(self.following) + 1, "the replay buffer's links")


class Normalizer(Part, trusted=True):
    """Rescales stored rewards as SB3's `VecNormalize` would now. Whoever steps the env keeps it up to date."""

    active: bool = False
    reward_scale: float = 1.0
    reward_limit: float = math.inf

    def reward(self, reward: float) -> float:
        return min(max(reward * self.reward_scale, -self.reward_limit), self.reward_limit) if self.active else reward

    def rescale(self, x: Any) -> None:
        """Standardise an observation in place."""


class VectorNormalizer(Normalizer, trusted=True):
    """The same for observations too, where the approximator reads them as they are."""

    means: Array
    scales: Array
    limits: Array

    def __init__(self, length: int) -> None:
        self.means, self.scales, self.limits = np.zeros(length), np.ones(length), np.full(length, np.inf)

    def rescale(self, x: Any) -> None:
        if self.active:
            for j in range(len(x)):
                x[j] = min(max((x[j] - self.means[j]) * self.scales[j], -self.limits[j]), self.limits[j])
