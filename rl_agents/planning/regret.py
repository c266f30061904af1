"""Exact regret: the sum of the gaps V*(s) - Q*(s, a) over the actions that were taken.

Its expectation is the optimal return less the agent's, and it has none of the noise of the rewards.
"""

from typing import Any

import numpy as np

from rl_agents import checks
from rl_agents.loops.true_state import ExploringStarts, Gaps, Starts
from rl_agents.planning.compiled_mdp import CompiledMDP
from rl_agents.planning.graph import never_ends, reachable
from rl_agents.planning.model import Model, NoModelError, model_of
from rl_agents.planning.problem import Problem
from rl_agents.planning.solver import solve
from rl_envs.bandits.arms import Arms
from rl_envs.compiled import Array
from rl_envs.twins import Twin
from rl_envs.wrappers import only_watches, wrappers_of

ROUNDING = 1e-8  # a smaller gap than this share of the numbers behind it is a tie


class ArmGaps(Gaps, trusted=True):
    """The best arm's mean less this one's, as they are now."""

    def add(self, regret: Any, dynamics: Any, action: Any, elapsed: int) -> None:
        means, best = dynamics.means, dynamics.means[action]
        for other in range(len(means)):
            best = max(best, means[other])
        regret.add(best - means[action])


class TableGaps(CompiledMDP, Gaps, trusted=True):
    """Undiscounted: within the time limit if there is one, and relative to the optimal gain if nothing ever ends."""

    values: Array  # V* with 0, 1, 2, ... steps left. The last row stands for any more.
    limit: int
    gain: float = 0.0

    def __init__(self, model: Model) -> None:
        super().__init__(model.mdp)
        self.limit = model.time_limit or 2**62
        if model.time_limit is not None:
            self.values = _values_by_time_left(model, model.time_limit)
            return
        average, reached = never_ends(model.mdp), reachable(model.mdp)
        best = solve(model, average_reward=average)
        if not np.isfinite(best.v[reached]).all() or (average and not np.allclose(best.gains[reached], best.gain)):
            raise ValueError("here one step can lose an unbounded reward, so regret needs a time limit")
        self.values, self.gain = np.array([best.v]), best.gain if average else 0.0

    def add(self, regret: Any, dynamics: Any, action: Any, elapsed: int) -> None:
        state, left, last = dynamics.observe(), max(self.limit - elapsed, 1), len(self.values) - 1
        pair, after = state * self.n_actions + action, self.values[min(left - 1, last)]
        gap = self.gain + self.values[min(left, last), state]
        size = abs(gap)
        for k in range(self.offsets[pair], self.offsets[pair + 1]):
            term = self.probabilities[k] * (
                self.rewards[k] + (after[self.next_states[k]] if self.continues(k) else 0.0)
            )
            gap, size = gap - term, size + abs(term)
        regret.add(gap if abs(gap) > ROUNDING * size else 0.0)


def _values_by_time_left(model: Model, limit: int) -> Array:
    task, rows = Problem(model, 1.0), [np.zeros(model.mdp.n_states)]
    while len(rows) <= limit and not (len(rows) > 1 and np.array_equal(rows[-1], rows[-2])):
        checks.size("the optimal values at each time left", len(rows) * len(rows[0]), checks.MAX_WEIGHTS)
        rows.append(task.look_ahead(rows[-1])[1].copy())
    return np.array(rows)


class TrueStateParts:
    """Makes the parts for exploring starts and for regret. It keeps them while an env's table stays the same."""

    def __init__(self, exploring_starts: bool, measure_regret: bool) -> None:
        self.exploring_starts, self.measure_regret = exploring_starts, measure_regret
        self._kept: tuple[Any, ...] = ()

    def __call__(self, env: Any, twin: Twin | None) -> tuple[Starts, Gaps]:
        is_bandit = twin is not None and twin.mdp is None and isinstance(twin.dynamics, Arms)
        if is_bandit and all(map(only_watches, wrappers_of(env))):
            return Starts(), ArmGaps() if self.measure_regret else Gaps()
        try:
            model = model_of(env)
            if twin is None or twin.mdp is None:
                raise NoModelError("this env's state cannot be reached")
        except NoModelError as cause:
            name = "exploring_starts" if self.exploring_starts else "measure_regret"
            raise NoModelError(f"{name} needs an env with a table, as rl_envs.tabulate(env) gives: {cause}") from None
        if self._kept[:2] != (model.mdp, model.time_limit):
            starts = ExploringStarts(states=np.flatnonzero(reachable(model.mdp))) if self.exploring_starts else Starts()
            self._kept = model.mdp, model.time_limit, starts, TableGaps(model) if self.measure_regret else Gaps()
        return self._kept[2], self._kept[3]
