"""An env's table with its best policy, and episodes played in that table."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.diagnosis.report import Step, action_name, shown
from rl_agents.experiments.evaluation import DEFAULT_HORIZON
from rl_agents.planning import ExactScorer, Solution, UnboundedError, solve
from rl_agents.planning.graph import Search
from rl_agents.planning.masks import masked_model
from rl_envs.compiled import Array
from rl_envs.mdp import FiniteMDP
from rl_envs.tabulation import TabulatedEnv

EPISODES, FEWEST_EPISODES, STEPS_IN_ALL, LONGEST_EPISODE = 1000, 20, 1_000_000, 20_000
MOST_MOVES_SHOWN = 8


class SolvedEnv:
    """An episode is an array of outcomes, each an index into the arrays of `mdp`.

    Where the env counts its own steps, that count is a part of the table's state. A *situation* is a state without it.

    :param env: an env that has a table, or the result of `tabulate`.
    """

    count_name = "steps taken"
    """What to call that count among the attributes."""

    def __init__(self, env: gym.Env[Any, Any], horizon: int | None, names: Sequence[str] | None) -> None:
        self.action_names, self.notes = names, list[str]()
        self.tabulated = env.unwrapped if isinstance(env.unwrapped, TabulatedEnv) else None
        self.model = masked_model(env)
        self.mdp = mdp = self.model.mdp
        self.horizon = min(filter(None, (horizon, self.model.time_limit)), default=None)
        try:
            self.best = solve(self.model, 1.0, self.horizon)
        except UnboundedError:
            self.horizon, self.best = DEFAULT_HORIZON, solve(self.model, 1.0, DEFAULT_HORIZON)
            self.notes.append(f"The env has no time limit and its return no bound, so {self.horizon:,} steps are used.")

        search = Search(mdp)
        search.run("spread_forward")
        self.depth, self.reachable = search.depth, (search.depth >= 0) & (search.depth < (self.horizon or np.inf))
        self.legal = np.ones(self.best.q.shape, bool) if mdp.legal is None else mdp.legal
        self.pairs = np.repeat(np.arange(len(mdp.offsets) - 1), np.diff(mdp.offsets))
        self.states, self.actions = np.divmod(self.pairs, mdp.n_actions)
        """The state and the action that each outcome follows."""
        self.possible = (mdp.probabilities > 0) & self.reachable[self.states] & self.legal.ravel()[self.pairs]
        """Which outcomes can happen."""
        self.seen = np.union1d(mdp.start_states, mdp.next_states[self.possible])
        """The states that can be observed, which include those that end an episode."""
        self.counts, self.situations = self.model.steps, np.arange(mdp.n_states)
        self.timeouts = np.zeros(len(self.pairs), bool)
        """Which outcomes follow the last step that the env's own count allows."""
        if self.counts is not None:
            self._read_counter(self.counts)
        self.endings = self.possible & mdp.terminated & ~self.timeouts

        self.score = ExactScorer(self.model, 1.0, self.horizon)
        self.optimal, self.random = self.best.start_value, self.score(None)
        self.episodes = self.play(self.best, self.horizon or LONGEST_EPISODE)
        self.steps = self.horizon or max(DEFAULT_HORIZON, *map(len, self.episodes))
        """The time limit, or else a number of steps that is ample for the best policy."""
        ranked = sorted(self.episodes, key=lambda episode: (mdp.rewards[episode].sum().round(9), -len(episode)))
        self.typical = ranked[len(ranked) // 2]

    def _read_counter(self, counts: Array) -> None:
        assert self.tabulated is not None
        firsts, values = dict[Any, int](), self.tabulated.state_values
        self.situations = np.array([firsts.setdefault(tuple(values(s).items()), s) for s in range(len(counts))])
        is_last = self.possible & (counts[self.states] == counts[self.reachable].max())
        if self.mdp.terminated[is_last].all() or counts[self.reachable].max() + 1 == self.horizon:
            self.timeouts, self.horizon = is_last, int(self.depth[self.reachable].max()) + 1

    def play(self, policy: Solution | Array, steps: int) -> list[Array]:
        """Many episodes of a solution, or of one action for each state. They are the same at every call."""
        mdp, random, steps = self.mdp, np.random.default_rng(0), min(steps, LONGEST_EPISODE)
        count = min(max(STEPS_IN_ALL // (self.horizon or 1), FEWEST_EPISODES), EPISODES)
        timetable, table = (policy.timetable, policy.policy) if isinstance(policy, Solution) else (None, policy)
        states, running = random.choice(mdp.n_states, count, p=mdp.start / mdp.start.sum()), np.arange(count)
        totals, taken = np.append(0, mdp.probabilities.cumsum()), list[Array]()
        while len(running) and len(taken) < steps:
            actions = table[states] if timetable is None else timetable.at(states, (self.horizon or 0) - len(taken))
            first, end = (mdp.offsets[states * mdp.n_actions + actions + k] for k in (0, 1))
            outcomes = (totals.searchsorted(totals[first] + random.random(len(first)), "right") - 1).clip(
                first, end - 1
            )
            taken.append(np.full(count, -1, np.int32))
            taken[-1][running] = outcomes
            goes_on = ~mdp.terminated[outcomes]
            states, running = mdp.next_states[outcomes[goes_on]].astype(np.int64), running[goes_on]
        return [episode[episode >= 0] for episode in np.transpose(taken)]

    def changed(self, rewards: Array, terminated: Array) -> FiniteMDP:
        """The same moves, with another reward and ending for each outcome."""
        mdp = self.mdp
        moves = mdp.n_actions, mdp.start, mdp.offsets, mdp.probabilities, mdp.next_states
        return FiniteMDP(*moves, rewards, terminated, legal=mdp.legal)

    def chance_to_meet(self, outcomes: Array, policy: Array | None = None) -> float:
        """The chance that an episode has one of the outcomes in a mask. By default, under random play."""
        return ExactScorer(self.changed(outcomes, outcomes | self.mdp.terminated), 1.0, self.steps, tol=0)(policy)

    def mean_by_action(self, values: Array) -> Array:
        """The mean of a number for each outcome, as [states, actions]."""
        return np.bincount(self.pairs, self.mdp.probabilities * values).reshape(self.legal.shape)

    @cached_property
    def stake(self) -> float:
        """What a loss is measured against: all that the best policy earns and pays, or its lead over random play."""
        size = np.mean([abs(self.mdp.rewards[episode]).sum() for episode in self.episodes])
        return max(min(float(size) or np.inf, self.optimal - self.random), 1e-6 * abs(self.mdp.rewards).max())

    def observation(self, state: int) -> Any:
        return self.model.observations(int(state))  # type: ignore[arg-type]

    @cached_property
    def looks(self) -> Array:
        """For each state that can be seen, the first with the same observation. Each other state has itself."""
        looks, firsts = np.arange(self.mdp.n_states), dict[Any, int]()
        if self.model.observe is not None:
            looks[self.seen] = [firsts.setdefault(_key(self.observation(state)), state) for state in self.seen]
        return looks

    def attributes(self, state: int) -> dict[str, Any]:
        """What the env keeps in a state."""
        if self.tabulated is None:
            return {"state": state}
        return self.tabulated.state_values(state) | (
            {} if self.counts is None else {self.count_name: self.counts[state]}
        )

    def describe(self, state: int, names: Iterable[str] = ()) -> str:
        """Those attributes of a state in words. By default, all but the count of steps."""
        values = self.attributes(state)
        return ", ".join(
            f"{name}={shown(values.get(name))}" for name in names or filter(self.count_name.__ne__, values)
        )

    def steps_of(self, outcomes: Array) -> list[Step]:
        actions, rewards = self.actions[outcomes].tolist(), self.mdp.rewards[outcomes].tolist()
        return list(map(Step, map(self.observation, self.states[outcomes]), actions, rewards))

    def names(self, actions: Iterable[int]) -> list[str]:
        return [action_name(action, self.action_names) for action in actions]

    def route(self, outcomes: Array) -> str:
        """Some steps in words, as observations joined by actions."""
        seen = list(map(self.observation, [*self.states[outcomes], self.mdp.next_states[outcomes[-1]]]))
        moves = [
            f"action {name} leads to {shown(there)}"
            for name, there in zip(self.names(self.actions[outcomes]), seen[1:], strict=True)
        ]
        if len(moves) > MOST_MOVES_SHOWN:
            moves[MOST_MOVES_SHOWN - 3 : -2] = [f"{len(moves) - MOST_MOVES_SHOWN + 1} more steps follow"]
        return f"from observation {shown(seen[0])}, {', then '.join(moves)}"


def _key(observation: Any) -> Any:
    """A short form of an observation, which equal ones share."""
    if isinstance(observation, Mapping):
        return tuple(_key(observation[name]) for name in sorted(observation))
    if isinstance(observation, tuple | list):
        return tuple(map(_key, observation))
    return hash(observation.tobytes()) if isinstance(observation, np.ndarray) else observation
