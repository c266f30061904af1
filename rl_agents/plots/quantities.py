"""What an agent knows, as numbers for each state of an env."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents import planning
from rl_agents.planning import Model, Solution
from rl_agents.planning.policies import PolicyReader
from rl_agents.policies import Policy, UnavailableError, policy_in
from rl_agents.saving.origin import remade_env
from rl_envs.bandits import BanditEnv
from rl_envs.compiled import Array
from rl_envs.copying import copy_env
from rl_envs.grids import GridWorld
from rl_envs.wrappers import wrappers_of


def copy_env_for(model: Any, env: Any) -> Any:
    """A private copy of `env`, or of the model's own env if that is None. It is checked against the model."""
    env = getattr(model, "env", None) if env is None else env
    env = remade_env(model) if env is None else env
    if env is None:
        raise ValueError(f"this {type(model).__name__} has no env of its own: pass one, or its id")
    env_copy = copy_env(env)
    if hasattr(model, "predict"):
        policy_in(env_copy, model)
    return env_copy


def first_env(agent: Any) -> Any:
    """The agent's env, or the first in its vector env if that shows them."""
    return getattr(agent.env, "envs", [agent.env])[0]


class Quantities:
    """Reads agents' numbers for the states of `env`. States that cannot be reached, and illegal actions, get NaN.

    :param env: an env with a table of states, or a bandit, whose one state is the present one.
    :param model: the model whose states to read, in place of the env's. A solution may have one where the env has none.
    """

    def __init__(self, env: gym.Env[Any, Any], model: Model | None = None) -> None:
        self.env, self.bare, self._model = env, env.unwrapped, model
        self._table: Any = getattr(self.bare, "mdp", None) if not self.is_bandit else None
        self._adapter: Policy | None = None
        self._truths: dict[float, Array | str] = {}

    @property
    def is_bandit(self) -> bool:
        return isinstance(self.bare, BanditEnv)

    @property
    def outdated(self) -> bool:
        """Whether the env's walls have changed since this was made."""
        return self._table is not None and self._table is not self.bare.mdp  # type: ignore[attr-defined]

    @property
    def has_model(self) -> bool:
        """Whether there are states to read."""
        return not (self.is_bandit or self._obstacle)

    @property
    def model(self) -> Model:
        return self._reader.model

    @cached_property
    def _obstacle(self) -> str:
        """Why there are no states to read, if there are none."""
        if self._model is None and is_changed(self.env):
            return "a wrapper changes the observations or actions, so they cannot be matched to states"
        try:
            if not self.is_bandit:
                planning.model_of(self._model or self.bare)  # a picture starts no tabulation
        except planning.NoModelError as error:
            return str(error)
        return ""

    def read(self, name: str, agent: Any) -> Array:
        """The overlay `name` for `agent`: [states] or [states, actions]. Raises `UnavailableError` if there is none."""
        if self._obstacle:
            raise UnavailableError(self._obstacle)
        try:
            values = np.array(getattr(self, f"_{name}")(agent), float)
            return self._blanked(values, agent, name != "policy")
        except planning.NoModelError as error:
            raise UnavailableError(str(error)) from None

    def _blanked(self, values: Array, agent: Any, illegal_too: bool) -> Array:
        values[np.isinf(values)] = np.nan
        if not self.is_bandit:
            values[self.blank_states] = np.nan
            if values.ndim == 2 and illegal_too:
                legal = self._reader.masks(self._policy_of(agent).mask_sources or ("env",))
                values = values if legal is None else np.where(legal, values, np.nan)
        return values

    @cached_property
    def _reader(self) -> PolicyReader:
        return PolicyReader(self._model or self.bare)

    @cached_property
    def blank_states(self) -> Array:
        """The states that cannot be reached, and a grid's exits, whose tiles show their rewards."""
        blank = ~planning.reachable(self._reader.model)
        if isinstance(grid := self.bare, GridWorld) and len(blank) == grid.cells.size:
            blank |= np.isin(grid.cells, [name for name, tile in grid.tiles.items() if tile.terminal]).ravel()
        return np.flatnonzero(blank)

    def _policy_of(self, agent: Any) -> Policy:
        """The adapter is kept, since a viewer asks about one agent at every frame."""
        if self._adapter is None or self._adapter.source is not agent:
            self._adapter = policy_in(self.env, agent)
        return self._adapter

    def _ask(self, agent: Any, question: Callable[[Policy, Any, Any], Array]) -> Array:
        """The answers to `question(policy, observations, masks)` for all states."""
        policy = self._policy_of(agent)
        if isinstance(self.bare, BanditEnv):
            return question(policy, np.array([self.bare.dynamics.observe()]), None)
        return np.concatenate([question(policy, *batch) for batch in self._reader.batches(policy)])

    def _values(self, agent: Any) -> Array:
        return agent.v if isinstance(agent, Solution) else self._ask(agent, lambda policy, *at: policy.values(*at))

    def _q(self, agent: Any) -> Array:
        if isinstance(agent, Solution):
            return agent.q
        return self._ask(agent, lambda policy, *at: policy.action_values(*at))

    def _policy(self, agent: Any) -> Array:
        if isinstance(agent, Solution):
            ties = agent.optimal_actions
            greedy = agent.stochastic is None and ties[np.arange(len(ties)), agent.policy].all()
            return ties / ties.sum(axis=1, keepdims=True) if greedy else agent.probabilities
        if self.is_bandit or hasattr(agent, "predict"):
            return self._ask(agent, lambda policy, *at: policy.probabilities(*at))
        return self._reader.probabilities(agent)

    def _visits(self, agent: Any) -> Array:
        counts = self._rows(agent, "visit_counts")
        return counts @ np.ones(counts.shape[1]) if counts.ndim == 2 and not self.is_bandit else counts

    def _traces(self, agent: Any) -> Array:
        return self._rows(agent, "traces")

    def _rows(self, agent: Any, name: str) -> Array:
        """An agent's table, which has a row for each observation, with a row for each state."""
        return self._ask(agent, lambda policy, batch, masks: table_rows(policy, name, batch))

    def _error(self, agent: Any) -> Array:
        if isinstance(self.bare, BanditEnv):
            return self._q(agent) - self.bare.means
        with np.errstate(invalid="ignore"):
            return self._values(agent) - self._truth(agent)

    def _truth(self, agent: Any) -> Array:
        """The values that the agent is after: its target policy's if it predicts, and else the optimal ones."""
        gamma = getattr(agent, "gamma", 1.0)
        if gamma not in self._truths:
            try:
                planning.model_of(problem := self._model or self.env)  # a picture starts no tabulation
                if evaluates_a_policy(agent):
                    self._truths[gamma] = planning.policy_evaluation(problem, self._policy(agent), gamma).v
                else:
                    self._truths[gamma] = planning.solve(problem, gamma, getattr(agent, "horizon", None)).v
            except (planning.NoModelError, planning.UnboundedError) as error:
                self._truths[gamma] = str(error)
        if isinstance(truth := self._truths[gamma], str):
            raise UnavailableError(truth)
        return truth


def table_rows(policy: Policy, name: str, batch: Any) -> Array:
    """The rows of one of an agent's tables, such as "visit_counts", for these observations."""
    agent = policy.source
    if not hasattr(agent, "learner") or (table := getattr(agent, name, None)) is None:
        raise UnavailableError(f"{type(agent).__name__} has no table of {name.replace('_', ' ')}")
    learner = agent.learner
    rows = learner.states.reader.many(batch if policy.normalizer is None else policy.normalizer.normalize_obs(batch))
    if rows.ndim > 1:  # the table is over bins
        rows = np.array([learner.features.encode(x) for x in rows])
    if learner.states.observations.grows:  # observations that it has not met have no row yet
        table, rows = np.insert(table, len(table), 0, axis=0), rows.clip(max=len(table))
    return table[rows]


def is_changed(env: gym.Env[Any, Any]) -> bool:
    """Whether a wrapper changes the observations or actions."""
    changes = any(isinstance(wrapper, gym.ObservationWrapper | gym.ActionWrapper) for wrapper in wrappers_of(env))
    return changes or env.observation_space != env.unwrapped.observation_space


def evaluates_a_policy(agent: Any) -> bool:
    """Whether it is a prediction agent, or what policy evaluation gave."""
    is_evaluation = isinstance(agent, Solution) and agent.stochastic is not None and not agent.policies
    return is_evaluation or is_prediction_agent(agent)


def is_prediction_agent(agent: Any) -> bool:
    """Whether the agent evaluates a given policy, instead of seeking the best."""
    return hasattr(agent, "target_policy")
