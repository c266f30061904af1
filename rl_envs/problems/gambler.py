"""The gambler's problem."""

import numpy as np

from rl_envs.finite import FiniteEnv
from rl_envs.mdp import FiniteMDP, cached_if_small, check_size
from rl_envs.settings import number, whole


@cached_if_small
def _table(p_heads: float, goal: int, start: int | None) -> FiniteMDP:
    check_size(goal + 1, (goal + 1) * (goal + 2))
    capital, asked = np.arange(goal + 1)[:, None], np.arange(goal // 2 + 1)
    most = np.minimum(capital, goal - capital)
    stake = np.minimum(np.maximum(asked, 1), most)
    after = np.stack([capital + stake, capital - stake], axis=-1)
    won = (after == goal) & (stake > 0)[..., None]
    starts = (most > 0 if start is None else capital == start).ravel()
    chances = [p_heads, 1 - p_heads]
    return FiniteMDP.from_branches(starts / starts.sum(), chances, after, won, after % goal == 0, legal=stake == asked)


class Gambler(FiniteEnv):
    """Stake on coin flips until reaching the goal, which pays 1, or losing all (Sutton & Barto, example 4.3).

    States: the capital, 0 to `goal`. Actions: the stake. Legal stakes run from 1 to the lesser of the capital and
    what is still needed. An illegal stake, 0 included, is changed to the nearest legal one.

    :param p_heads: the chance of winning a flip.
    :param goal: the capital that wins.
    :param start: the first capital. By default it is drawn evenly from 1 to `goal` - 1.
    :param render_mode: `"rgb_array"`, `"human"`, `"ansi"` or None.
    """

    def __init__(
        self, p_heads: float = 0.4, goal: int = 100, start: int | None = None, render_mode: str | None = None
    ) -> None:
        self.p_heads, self.goal = number("p_heads", p_heads, 0, 1), whole("goal", goal, 2)
        start = None if start is None else whole("start", start, 1, self.goal - 1)
        super().__init__(_table(self.p_heads, self.goal, start), render_mode)

    def text(self) -> str:
        return f"capital {self.state} of {self.goal}\n"
