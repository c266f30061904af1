"""Any policy as a table with a row for each state."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_agents.planning.graph import reachable
from rl_agents.planning.masks import masked_model, state_masks
from rl_agents.planning.model import with_model
from rl_agents.planning.solution import Solution
from rl_agents.policies import FunctionPolicy, Policy, SB3Policy, array_axes, as_policy, as_probabilities
from rl_agents.written_policies import array_table, in_numbers
from rl_envs.compiled import Array


def policy_table(policy: Any, problem: Any, deterministic: bool = False) -> Array:
    """The chance of each action in each state, as an array [states, actions].

    :param policy: None for uniform over the legal actions; actions [states] or probabilities [states, actions]; a
        function or a dict from an observation to either; a grid of actions; a Q table; a `Solution`; or anything
        with `predict`.
    :param problem: anything that `model_of` takes.
    :param deterministic: whether a solution or an agent acts as in `predict(deterministic=True)`. Arrays are as given.
    """
    return PolicyReader(problem).probabilities(policy, deterministic)


class PolicyReader:
    """Asks policies about all the states of one problem, and gives them the masks that the env would give there."""

    def __init__(self, problem: Any) -> None:
        self.problem = with_model(problem)
        self.model = masked_model(self.problem)
        self._action_space = spaces.Discrete(self.model.mdp.n_actions)
        self._masks: dict[tuple[str, ...], Array | None] = {}

    def probabilities(self, source: Any, deterministic: bool = False) -> Array:
        """The policy as probabilities [states, actions]."""
        return as_probabilities(self.table(source, deterministic), self.model.mdp.n_actions)

    def table(self, source: Any, deterministic: bool) -> Array:
        """Like `probabilities`, but a deterministic policy may come as one action for each state."""
        mdp, source = self.model.mdp, in_numbers(source, self.problem)
        if isinstance(source, Solution):
            source = source.policy if deterministic or source.stochastic is None else source.stochastic
        if source is None:
            legal = self.masks(("env",))
            legal = np.ones((mdp.n_states, mdp.n_actions)) if legal is None else legal
            return legal / legal.sum(axis=1, keepdims=True)
        is_asked = hasattr(source, "predict") or callable(source) or hasattr(source, "keys")
        if not (is_asked or self._is_by_observation(np.shape(source))):
            return array_table(source, mdp.n_states, mdp.n_actions, legal=mdp.legal)
        policy = as_policy(source, self.model.observation_space, self._action_space)
        if isinstance(policy, FunctionPolicy):
            return self._function_table(policy)
        return np.concatenate([policy.table(batch, deterministic, masks) for batch, masks in self.batches(policy)])

    def _is_by_observation(self, shape: tuple[int, ...]) -> bool:
        """Whether an array of this shape lists the observations, where those are not the states."""
        if self.model.observe is None or not (axes := tuple(array_axes(self.model.observation_space)[0])):
            return False
        n_states = self.model.mdp.n_states
        by_state = shape in ((n_states,), (n_states, self.model.mdp.n_actions))
        return not by_state and (shape[: len(axes)] == axes or shape[:1] == (np.prod(axes),))

    def batches(self, policy: Policy) -> Iterator[tuple[Any, Array | None]]:
        """The observations of all states in order, a batch at a time, each with the masks that `policy` needs."""
        masks, first = self.masks(policy.mask_sources), 0
        for batch in self.model.batches(one_hot=isinstance(policy, SB3Policy)):
            last = first + policy.batch_size(batch)
            yield batch, None if masks is None else masks[first:last]
            first = last

    def masks(self, sources: tuple[str, ...]) -> Array | None:
        """`state_masks`, read only once."""
        if sources not in self._masks:
            self._masks[sources] = state_masks(self.problem, self.model.mdp, sources)
        return self._masks[sources]

    def _function_table(self, policy: FunctionPolicy) -> Array:
        """People leave out the states where no agent ever acts, such as walls and goals. Those stay uniform."""
        table, needed = self.table(None, False), reachable(self.model)
        masks = self.masks(policy.mask_sources)
        batch = self.model.observations(np.flatnonzero(needed))
        table[needed] = policy.probabilities(batch, None if masks is None else masks[needed])
        others = np.flatnonzero(~needed)
        for state, observation in zip(others, policy.each(self.model.observations(others)), strict=True):
            with contextlib.suppress(LookupError, ValueError):
                table[state] = policy.chances(observation)
        return table
