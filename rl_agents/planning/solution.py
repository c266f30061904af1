"""What a planner returns. It acts and answers questions as an agent does."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rl_agents.planning.compiled_mdp import ROUNDING
from rl_agents.planning.model import Model
from rl_agents.planning.observations import StateIndex
from rl_agents.planning.problem import expectation
from rl_agents.policies import as_probabilities
from rl_envs.compiled import Array


class Timetable(NamedTuple):
    """A policy that depends on the steps left, kept as its changes: `keys` are `state * span + steps left`, sorted."""

    keys: Array
    actions: Array
    span: int

    def at(self, states: Array, steps_left: Any) -> Array:
        """The actions in `states`. An episode that outlasts the plan acts as if all the time were left."""
        keys = states * self.span + np.where((steps_left > 0) & (steps_left < self.span), steps_left, self.span - 1)
        return self.actions[np.searchsorted(self.keys, keys, side="right") - 1]

    def count_down(self, steps_left: int) -> Iterator[Array]:
        """The actions in all states with that many steps left, then one fewer, and so on. It is one array, edited."""
        states, lefts = np.divmod(self.keys, self.span)
        table, order = self.at(np.arange(states[-1] + 1), steps_left), lefts.argsort()
        bounds = lefts[order].searchsorted(np.arange(self.span + 1))
        for left in range(steps_left, 0, -1):
            yield table
            if 1 < left < self.span:
                undone = order[bounds[left] : bounds[left + 1]]
                table[states[undone]] = self.actions[undone - 1]


@dataclass(eq=False, repr=False, kw_only=True)
class Solution:
    """Values and a policy, with how far they can be trusted.

    :param model: the problem.
    :param gamma: the discount.
    :param v: each state's value; with a horizon, when all of it is left.
    :param q: the value of each action in each state. Planners that optimise give illegal actions -inf.
    :param policy: one action for each state: an optimal one, or the likeliest under an evaluated policy.
    :param converged: whether `v` is as close to the true values as was asked, or as rounding allows.
    :param error_bound: no finite entry of `v` or `q` is further than this from its true value.
    :param reason: why the planner stopped.
    :param residuals: the largest change of a value in each sweep or improvement.
    :param seconds: the time that each of those took.
    :param backups: how many times each of them updated a state from the states that follow it.
    :param step: what a planner that goes step by step has just done: "start", "sweep", "evaluation" or "improvement".
    :param horizon: the number of steps planned for, if that is limited.
    :param policies: policy iteration's first policy (as probabilities if it is stochastic), and then each improved one.
    :param stochastic: the policy's probabilities [states, actions], if it is not deterministic.
    :param gains: with `average_reward`, the long-run reward for each step, from each state. `v` and `q` are then the
        policy's differential values.
    :param gain_error_bound: no entry of `gains` is further than this from its true value.
    :param timetable: the optimal actions at each step of a horizon.
    """

    model: Model
    gamma: float
    v: Array
    q: Array
    policy: Array
    converged: bool
    error_bound: float
    reason: str
    residuals: Array
    seconds: Array
    backups: Array
    step: str | None = None
    horizon: int | None = None
    policies: list[Array] = field(default_factory=list)
    stochastic: Array | None = None
    gains: Array = field(default_factory=lambda: np.zeros(0))
    gain_error_bound: float = np.inf
    timetable: Timetable | None = None

    @property
    def observation_space(self) -> spaces.Space[Any]:
        """What `predict` takes."""
        return self.model.observation_space

    @property
    def action_space(self) -> spaces.Space[Any]:
        """What `predict` returns."""
        return spaces.Discrete(self.model.mdp.n_actions)

    @property
    def start_value(self) -> float:
        """The value of an episode, averaged over the start states."""
        return float(expectation(self.model.mdp.start, self.v))

    @property
    def gain(self) -> float:
        """The long-run reward for each step, averaged over the start states."""
        if not self.gains.size:
            raise AttributeError("this solution has no gain; plan with average_reward=True")
        return float(np.average(self.gains, weights=self.model.mdp.start))

    @property
    def iterations(self) -> int:
        """How many sweeps and improvement steps were made."""
        return len(self.residuals)

    @cached_property
    def probabilities(self) -> Array:
        """The policy as probabilities [states, actions]."""
        return as_probabilities(self.policy if self.stochastic is None else self.stochastic, self.q.shape[1])

    @cached_property
    def optimal_actions(self) -> Array:
        """A mask [states, actions] of all the legal actions whose `q` ties for best, within the error."""
        legal = True if self.model.mdp.legal is None else self.model.mdp.legal
        q = np.where(legal & ~np.isnan(self.q), self.q, -np.inf)
        best = q.max(axis=1, keepdims=True)
        slack = 2 * self.error_bound if self.converged else 16 * ROUNDING * np.nan_to_num(abs(best), posinf=0.0)
        return legal & (q >= best - slack)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Any, Any]:
        """The action for one observation or a batch, and the next `state`, as in Stable-Baselines3.

        :param observation: what the env returned.
        :param state: where time matters, pass back what the last call returned: it counts the episode's steps.
        :param episode_start: which envs have just been reset.
        :param deterministic: whether a stochastic policy takes its likeliest action.
        """
        if self.timetable is not None or (self.model.steps is not None and self.stochastic is None):
            steps = 0 if state is None else state[0]
            steps = steps if episode_start is None else np.where(episode_start, 0, steps)
            states = self._index.states(observation, self.policy, None if state is None else steps)
            steps = np.broadcast_to(np.ravel(steps), np.size(states)).reshape(np.shape(states))
            if self.timetable is None or self.horizon is None:
                return self.policy[states], (steps + 1,)
            return self.timetable.at(states, self.horizon - steps), (steps + 1,)
        if deterministic or self.stochastic is None:
            return self._look_up(self.policy, observation), state
        totals = self.action_probs(observation).cumsum(axis=-1)
        return (totals <= self._random.random((*totals.shape[:-1], 1)) * totals[..., -1:]).sum(axis=-1), state

    def value(self, observation: Any) -> Any:
        """`v` for one observation or a batch."""
        return self._look_up(self.v, observation)

    def q_values(self, observation: Any) -> Array:
        """`q` for one observation or a batch."""
        return self._look_up(self.q, observation)

    def action_probs(self, observation: Any) -> Array:
        """The policy's probabilities for one observation or a batch."""
        return self._look_up(self.probabilities, observation)

    def set_random_seed(self, seed: int | None = None) -> None:
        """Seed the draws that `predict` makes for a stochastic policy."""
        self._random = np.random.default_rng(seed)

    def _look_up(self, table: Array, observation: Any) -> Any:
        return table.take(self._index.states(observation, table), axis=0)

    @cached_property
    def _index(self) -> StateIndex:
        return StateIndex(self.model, self.v)

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng()

    def __repr__(self) -> str:
        words = ". ".join([self.reason, *self.model.notes])
        if self.gains.size:
            return f"Solution(gain={self.gain:.10g}, gain_error_bound={self.gain_error_bound:.2g}, {words})"
        return f"Solution(start_value={self.start_value:.10g}, error_bound={self.error_bound:.2g}, {words})"

    def _repr_html_(self) -> str:
        from rl_agents.notebook import solution_html

        return solution_html(self)
