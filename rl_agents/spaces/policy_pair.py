"""The behaviour and target policies of a prediction agent, as the probabilities that its rule reads."""

from typing import Any

import numpy as np

from rl_agents.experience import Form
from rl_agents.policies import as_policy, as_probabilities
from rl_agents.spaces.actions import Actions
from rl_agents.spaces.observations import Observations
from rl_agents.written_policies import array_table
from rl_envs.compiled import Array

MAX_TABULATED = 2**24
TRIES = 1000  # for a policy that can only be sampled to show that it draws at random


def _is_asked(policy: Any) -> bool:
    """Whether `policy` is code or a dict, and not None or an array."""
    return hasattr(policy, "predict") or callable(policy) or hasattr(policy, "keys")


def tabulated(name: str, source: Any, observations: Observations, actions: Actions, deterministic: bool) -> Any:
    """`source` as probabilities [observations, actions] where that is exact, and otherwise as it is."""
    if source is None:
        return None
    if _is_asked(source):
        policy = as_policy(source, observations.space, actions.space)
        unknown_model = hasattr(source, "predict") and not policy.knows_probabilities
        if unknown_model or not 0 < observations.size * actions.n <= MAX_TABULATED:
            return source
        try:
            return as_probabilities(policy.table(observations.every(), deterministic), actions.n)
        except (LookupError, ValueError):  # it draws at random, needs masks, or knows only the states that it meets
            return source
    if not (observations.size and actions.n):
        raise ValueError(
            f"{name} must be None, a function or a model; an array needs finite observations and Discrete actions"
        )
    return as_probabilities(array_table(source, observations.size, actions.n, actions.start), actions.n)


class PolicyPair:
    """Gives the behaviour policy's probabilities, and then the target's. Each is None for uniform, a table, or asked.

    A policy that is only sampled counts as certain of the action it gave, which leaves importance sampling unbiased.
    """

    def __init__(
        self, observations: Observations, actions: Actions, sources: list[Any], deterministic: bool, seed: int
    ) -> None:
        """`sources` holds the target alone, or the behaviour policy and then the target."""
        if len(sources) > 1 and not actions.n:
            raise ValueError("importance sampling needs a Discrete action space")
        self.observations, self.actions, self.deterministic = observations, actions, deterministic
        self.sources, self.n = sources, actions.n or 1
        self.policies: list[Any] = [
            None if isinstance(source, np.ndarray) else as_policy(source, observations.space, actions.space, seed)
            for source in sources
        ]
        self.form = Form(np.float64, 2 * self.n)
        self.pure = bool(actions.n) and not any(map(_is_asked, sources))
        """Whether the probabilities follow from the observation and the mask alone."""
        self.chosen: dict[int, Any] | None = None if actions.n else {}
        """Where actions are not Discrete: for each env, the action that was chosen in Python."""
        self._rows: dict[int, Array] = {}

    def action(self, observation: Any, mask: Any = None) -> Any:
        """An action of a target policy that is not a table."""
        return self.policies[-1].act(observation, self.deterministic, mask)[0]

    def largest_ratio(self) -> float:
        """The most by which importance sampling can weight one step."""
        if len(self.sources) == 1:
            return 1.0
        behaviour, target = self.sources
        chances = target if isinstance(target, np.ndarray) else 1 / self.n if target is None else 1.0
        if not isinstance(behaviour, np.ndarray):  # a model's chances are not known, and are taken to be even
            return float(self.n * np.max(chances))
        return max(1.0, float((chances / np.where(behaviour > 0, behaviour, np.inf)).max()))

    def one(self, observation: Any, mask: Any, env_index: int | None = None, terminal: bool = False) -> Array:
        """The probabilities at one observation. With an `env_index`, that env is about to act there."""
        if self.chosen is not None and env_index is not None and not terminal:
            self.chosen[env_index] = self.action(observation, mask)
        if self.chosen is not None or terminal:
            return np.full(2 * self.n, 1 / self.n)
        if not self.pure or mask is not None:
            return self.many(self.observations.stack([observation]), 1, mask if mask is None else mask[None])[0]
        index = self.observations.index(observation) if any(source is not None for source in self.sources) else 0
        if index not in self._rows:
            self._rows[index] = self.many(self.observations.stack([observation]), 1, None)[0]
        return self._rows[index]

    def many(self, batch: Any, n: int, masks: Array | None) -> Array:
        if not self.actions.n:
            return np.ones((n, 2))
        target = self._probabilities(-1, batch, n, masks)
        behaviour = self._probabilities(0, batch, n, masks) if len(self.sources) > 1 else target
        if ((behaviour == 0) & (target > 0)).any():
            raise ValueError("behavior_policy must give some chance to every action that target_policy can take")
        return np.hstack([behaviour, target])

    def require_possible(self, observation: Any, mask: Any, action: int) -> None:
        """Refuse `action` unless the behaviour policy might choose it, as far as can be told."""
        if self.chosen is not None or (first := self.one(observation, mask)[: self.n])[action] > 0:
            return
        is_sampled = len(self.sources) == 1 and not self.pure
        if not (is_sampled and any((self.one(observation, mask)[: self.n] != first).any() for _ in range(TRIES))):
            raise ValueError(
                f"the policy never takes action {action + self.actions.start} at {observation!r}: give the policy that "
                "made these steps as behavior_policy"
            )

    def _probabilities(self, which: int, batch: Any, n: int, masks: Array | None) -> Array:
        """Of the behaviour policy (0) or the target (-1)."""
        source, policy = self.sources[which], self.policies[which]
        if source is None:
            return np.full((n, self.n), 1 / self.n) if masks is None else masks / masks.sum(axis=1, keepdims=True)
        if policy is None:
            return source[self.observations.indices(batch, True)]
        if which == 0 or (policy.knows_probabilities and not self.deterministic):
            return policy.probabilities(batch, masks)
        steps = zip(self.observations.unstack(batch), [None] * n if masks is None else masks, strict=True)
        return as_probabilities(np.array([self.actions.from_env(self.action(*step)) for step in steps]), self.n)
