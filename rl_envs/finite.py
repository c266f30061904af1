"""The Gymnasium env of a `FiniteMDP`."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rl_envs.base import ClassicEnv
from rl_envs.compiled import Array
from rl_envs.compiled.random import normal_quantile
from rl_envs.fixed import FixedDict, FixedList, is_built_in
from rl_envs.mdp import FiniteMDP, Outcome
from rl_envs.settings import whole

NEVER = 2**62


class FiniteEnv(ClassicEnv):
    """Steps through a `FiniteMDP`. Subclasses build the table, and may override `observe` and `text`.

    :param mdp: the table.
    :param render_mode: `"rgb_array"`, `"human"`, `"ansi"` or None.
    :param observation_space: the space of `observe`'s results. Without it, the observation is the state's index.
    :param changes: other tables of the same shape, each keyed by the total number of steps after which it takes over.
    """

    _also_fixed = ("observe",)

    def __init__(
        self,
        mdp: FiniteMDP,
        render_mode: str | None = None,
        observation_space: gym.Space[Any] | None = None,
        changes: Mapping[int, FiniteMDP] | None = None,
    ) -> None:
        self.observes_index = observation_space is None and is_built_in(self.observe)
        space = spaces.Discrete(mdp.n_states) if observation_space is None else observation_space
        super().__init__(space, mdp.n_actions, render_mode)
        later_tables = {whole("a change's step", step, 1, NEVER): later for step, later in (changes or {}).items()}
        self.changes, self.tables = FixedDict(later_tables), FixedDict({0: mdp} | later_tables)
        """Every table, by the total number of steps after which it is in force."""
        if len({(table.n_states, table.n_actions, table.legal is None) for table in self.tables.values()}) > 1:
            raise ValueError("each change needs the same states and actions, and a legal mask if the first has one")
        self.state = int(mdp.start_states[0])
        self.last_action: int | None = None
        self.total_steps, self.next_change = 0, NEVER
        self.set_total_steps(0)
        self._masked = self.mask_table("info") is not None

    def _accept(self, name: str, value: Any) -> Any:
        match None if self._in_vector_env else name:
            case "state":
                return whole(name, value, 0, self._mdp.n_states - 1)
            case "last_action":
                return None if value is None else whole(name, value, 0, self.n_actions - 1)
            case "total_steps":
                self.set_total_steps(value)
                return self.total_steps
        return super()._accept(name, value)

    def restart(self) -> None:
        self.set_total_steps(0)

    def set_total_steps(self, total_steps: int) -> None:
        """Set the step counter, and put in force the table that belongs to it."""
        total_steps = whole("total_steps", total_steps, 0, NEVER - 1)
        next_change = min((step for step in self.changes if step > total_steps), default=NEVER)
        vars(self).update(total_steps=total_steps, next_change=next_change)
        self._mdp = self.tables[max(step for step in self.tables if step <= total_steps)]

    def count_steps(self, steps: int) -> None:
        """Advance the step counter."""
        self.set_total_steps(self.total_steps + steps)

    @property
    def mdp(self) -> FiniteMDP:
        """The table now in force."""
        return self._mdp

    @property
    def P(self) -> Mapping[int, dict[int, list[Outcome]]]:
        """The table in the form of Gymnasium's toy-text envs, read-only: `P[s][a]` lists the outcomes."""
        return _Outcomes(self._mdp)

    @property
    def initial_state_distrib(self) -> Array:
        """The start probabilities, under Gymnasium's name."""
        return self._mdp.start

    def observe(self, states: Any) -> Any:
        """The observation of a state, or a batch of them for an array of states. It depends on nothing else."""
        return states

    @property
    def has_masks(self) -> bool:
        """Whether any action is ever illegal. Agents skip masking if not."""
        return self._mdp.legal is not None

    def action_masks(self) -> Array:
        """Which actions are legal now."""
        legal = self._mdp.legal
        return np.ones(self.n_actions, bool) if legal is None else legal[self.state].copy()

    def mask_table(self, source: str | bool) -> Array | None:
        """Each state's mask, as `action_masks()` gives it if `source` is "env", or as `info` does if it is "info"."""
        return self._mdp.legal

    def text(self) -> str:
        return f"state {self.state} of {self._mdp.n_states}\n"

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Begin an episode in a start state, or in the one whose index is `options["state"]`."""
        given = None
        if options and "state" in options and is_built_in(self.reset):
            options = dict(options)
            given = whole("the option 'state'", options.pop("state"), 0, self._mdp.n_states - 1)
        self._begin_episode(seed, options)
        mdp, attributes = self._mdp, self.__dict__
        choice = bisect_right(mdp.start_thresholds, self.np_random.random()) if len(mdp.start_states) > 1 else 0
        attributes["state"], attributes["last_action"] = mdp.start_states.item(choice) if given is None else given, None
        if self.render_mode == "human":
            self.render()
        return self.state if self.observes_index else self.observe(self.state), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not (type(action) is int and 0 <= action < self.n_actions and self.episodes):
            action = self.checked(action)
        attributes, outcome = self.__dict__, self.state * self.n_actions + action
        offsets, thresholds, next_states, rewards, ends, reward_stds = self._mdp.views
        if thresholds is not None:
            draw = (self._np_random or self.np_random).random()  # the property is slower
            outcome = bisect_right(thresholds, draw, offsets[outcome], offsets[outcome + 1])
        state, reward = next_states[outcome], rewards[outcome]
        if reward_stds is not None:
            reward += reward_stds[outcome] * normal_quantile(self.np_random.random())
        attributes["state"], attributes["last_action"], attributes["total_steps"] = state, action, self.total_steps + 1
        if self.changes and self.total_steps == self.next_change:
            self.set_total_steps(self.total_steps)
        if attributes["render_mode"] == "human":
            self.render()
        observation = state if self.observes_index else self.observe(state)
        return observation, reward, ends[outcome], False, self._info() if self._masked else {}

    def _info(self) -> dict[str, Any]:
        return {"action_mask": self._info_mask().astype(np.int8)} if self._masked else {}

    def _info_mask(self) -> Array:
        return self.action_masks()


class _Outcomes(Mapping[int, dict[int, list[Outcome]]]):
    def __init__(self, mdp: FiniteMDP) -> None:
        self._mdp = mdp

    def __getitem__(self, state: int) -> dict[int, list[Outcome]]:
        if not 0 <= state < len(self):
            raise KeyError(state)
        return FixedDict((a, FixedList(self._mdp.outcomes(state, a))) for a in range(self._mdp.n_actions))

    def __setitem__(self, state: int, outcomes: Any) -> None:
        FixedDict()[state] = outcomes  # which explains why not

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return self._mdp.n_states
