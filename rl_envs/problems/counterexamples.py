"""Two small problems on which learning off-policy goes wrong."""

import numpy as np

from rl_envs.finite import FiniteEnv
from rl_envs.fixed import read_only
from rl_envs.mdp import FiniteMDP
from rl_envs.problems.chains import chain_text


class Baird(FiniteEnv):
    """Baird's star, where off-policy TD with linear features diverges (Sutton & Barto, figure 11.1). It never ends.

    States: 0 to 5 are the upper ones and 6 the lower; any may be the first. Actions: 0 dashed, to an upper state at
    random; 1 solid, to the lower. Rewards: always 0, so every true value is 0.

    The book's experiment has γ = 0.99, and this class's `features` [states, 8], `initial_weights`, and
    `behavior_policy` and `target_policy` [states, actions].

    :param render_mode: `"rgb_array"`, `"human"`, `"ansi"` or None.
    """

    action_names = ("dashed", "solid")
    features = read_only(np.column_stack([np.diag([2.0] * 6 + [1.0]), [1.0] * 6 + [2.0]]))
    initial_weights = read_only(np.array([1.0] * 6 + [10.0, 1.0]))
    behavior_policy = read_only(np.tile([6 / 7, 1 / 7], (7, 1)))
    target_policy = read_only(np.tile([0.0, 1.0], (7, 1)))

    def __init__(self, render_mode: str | None = None) -> None:
        chances = [[1 / 6] * 6 + [0.0], [0.0] * 6 + [1.0]]
        super().__init__(FiniteMDP.from_branches(np.full(7, 1 / 7), chances, np.arange(7), 0.0, False), render_mode)

    def text(self) -> str:
        return chain_text(self.state, 7)


class InfiniteVariance(FiniteEnv):
    """One state, whose ordinary importance-sampling estimate has infinite variance (Sutton & Barto, example 5.5).

    States: 0, and the end, 1. Actions: 0 left, which ends with a reward of 1 one time in ten, and otherwise comes back
    with 0; 1 right, which ends with 0.

    The book's experiment has this class's `behavior_policy` and `target_policy` [states, actions]. The target always
    goes left, and is worth 1.

    :param render_mode: `"rgb_array"`, `"human"`, `"ansi"` or None.
    """

    action_names = ("left", "right")
    behavior_policy = read_only(np.full((2, 2), 0.5))
    target_policy = read_only(np.tile([1.0, 0.0], (2, 1)))

    def __init__(self, render_mode: str | None = None) -> None:
        left, end = [(0.9, 0, 0.0, False), (0.1, 1, 1.0, True)], [(1.0, 1, 0.0, True)]
        super().__init__(FiniteMDP.from_outcomes([[left, end], [end, end]], start=[1, 0]), render_mode)

    def text(self) -> str:
        return chain_text(self.state, 2)
