"""Random walks, on which prediction methods are compared."""

from typing import Any

import numpy as np

from rl_envs.finite import FiniteEnv
from rl_envs.mdp import FiniteMDP, cached_if_small, check_size
from rl_envs.problems.chains import chain_text
from rl_envs.settings import number, whole


@cached_if_small
def _table(n_states: int, jump: int, left_reward: float, right_reward: float) -> FiniteMDP:
    check_size(n_states, n_states * 2 * jump)
    states = np.arange(n_states)
    landed = states[:, None, None] + np.r_[-jump:0, 1 : jump + 1]
    left, right = landed < 0, landed >= n_states
    rewards = left * left_reward + right * right_reward
    start = states == (n_states - 1) // 2
    return FiniteMDP.from_branches(start, 0.5 / jump, landed.clip(0, n_states - 1), rewards + 0.0, left | right)


class RandomWalk(FiniteEnv):
    """Start in the middle and step left or right at random until passing an end (Sutton & Barto, example 6.2).

    Actions: only one, so every policy has the same values. States: from 0, so the book's state i is i - 1 here. The
    terminal states have no number: the last observation of an episode is the state beside the end that was passed.

    :param n_states: how many states lie between the ends.
    :param jump: each step goes evenly to one of this many states on either side.
    :param left_reward: the reward for passing the left end.
    :param right_reward: the reward for passing the right end.
    :param render_mode: `"rgb_array"`, `"human"`, `"ansi"` or None.
    """

    action_names = ("step",)

    def __init__(
        self,
        n_states: int = 5,
        jump: int = 1,
        left_reward: float = 0.0,
        right_reward: float = 1.0,
        render_mode: str | None = None,
    ) -> None:
        self.jump = whole("jump", jump, 1)
        self.left_reward, self.right_reward = number("left_reward", left_reward), number("right_reward", right_reward)
        table = _table(whole("n_states", n_states, 1), self.jump, self.left_reward, self.right_reward)
        super().__init__(table, render_mode)

    def text(self) -> str:
        return chain_text(self.state, self.mdp.n_states)


class RandomWalk19(RandomWalk):
    """Nineteen states, with -1 at the left end (Sutton & Barto, example 7.1). It takes `RandomWalk`'s settings."""

    def __init__(self, **settings: Any) -> None:
        preset: dict[str, Any] = {"n_states": 19, "left_reward": -1.0}
        super().__init__(**preset | settings)


class RandomWalk1000(RandomWalk19):
    """A thousand states and jumps of up to 100 (Sutton & Barto, example 9.1). It takes `RandomWalk`'s settings."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**{"n_states": 1000, "jump": 100} | settings)
