"""What an agent knows about any observations of an env, which needs no model."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.planning import Solution, reachable
from rl_agents.plots.coordinates import Coordinates
from rl_agents.plots.quantities import Quantities, table_rows
from rl_agents.policies import Policy, UnavailableError, policy_in
from rl_envs.compiled import Array

BATCH = 2048


class Observed:
    """Reads an agent's numbers at points of `coordinates`.

    A point gets NaN if the env's model says that it is never met or, without a model, if the agent has a table and has
    never updated it there. Where the env masks actions, so does a point whose mask is not known.

    :param agent: the agent that will be read, or one like it: a solution brings its own model.
    """

    def __init__(self, env: gym.Env[Any, Any], coordinates: Coordinates, agent: Any) -> None:
        self.env, self.coordinates = env, coordinates
        self.states = Quantities(env, agent.model if isinstance(agent, Solution) else None)

    def read(self, name: str, agent: Any, points: Array) -> Array:
        """As in `Quantities.read`, by point. Where actions are not Discrete, "policy" gives the actions themselves."""
        if self.states.has_model:
            values, states = self.states.read(name, agent), _look_up(self._states, points)
            return _spread(values[states[states >= 0]], states >= 0)
        if name == "error":
            raise UnavailableError("the true values are unknown, as the env has no model")
        policy = policy_in(self.env, agent)
        batches = np.split(points, range(BATCH, len(points), BATCH))
        return np.concatenate([self._ask(name, policy, batch) for batch in batches])

    @cached_property
    def _states(self) -> dict[bytes, int]:
        """The state at each point. Of several that look alike, the first."""
        model = self.states.model
        states = np.flatnonzero(reachable(model))[::-1]
        return _index(self.coordinates.points(model.observations(states)), states.tolist())

    @cached_property
    def _sampled(self) -> dict[bytes, int]:
        return _index(self.coordinates.sampled, range(len(self.coordinates.sampled)))

    def _ask(self, name: str, policy: Policy, points: Array) -> Array:
        agent, batch = policy.source, self.coordinates.observations(points)
        known, masks = np.ones(len(points), bool), None
        if name == "visits" or (hasattr(agent, "visit_counts") and agent.num_timesteps):
            visits = table_rows(policy, "visit_counts", batch).reshape(len(points), -1).sum(axis=1)
            known = visits > 0
        if name in ("visits", "traces"):
            return _spread((visits if name == "visits" else table_rows(policy, name, batch))[known], known)
        uses_masks = policy.mask_sources and (name != "values" or hasattr(agent, "q_values"))
        if uses_masks and self.coordinates.sample.masks[0] is not None:
            has_mask, masks = self._masks(agent, points, batch)
            known &= has_mask
        asked = known if known.any() else np.arange(len(known)) == 0  # one answer gives the shape of the rest
        answers = _answers(
            name, policy, self.coordinates.observations(points[asked]), masks if masks is None else masks[asked]
        )
        if name == "q" and masks is not None:
            answers = np.where(masks[asked], answers, np.nan)
        return _spread(answers[known[asked]], known)

    def _masks(self, agent: Any, points: Array, batch: Any) -> tuple[Array, Array]:
        """Which points' masks are known, from the sample or from the agent's own memory, and those masks."""
        steps = _look_up(self._sampled, points)
        known, masks = steps >= 0, np.array(self.coordinates.sample.masks)[steps]
        memory = agent.learner.states.masks if hasattr(agent, "learner") else None
        if memory is not None and memory.remembers and memory.combined is None:
            rows = memory.observations.indices(batch, True)
            masks = np.where(memory.known[rows, None], ~memory.forbidden[rows], masks)
            known |= memory.known[rows]
        return known, masks


def _answers(name: str, policy: Policy, batch: Any, masks: Array | None) -> Array:
    if name == "values":
        return policy.values(batch, masks)
    if name == "q":
        return policy.action_values(batch, masks)
    if policy.discrete and (policy.knows_probabilities or not hasattr(policy.source, "predict")):
        return policy.probabilities(batch, masks)
    if policy.discrete:
        return np.eye(policy.action_space.n)[policy.table(batch, True, masks)]
    if policy.source is None or policy.recurrent or policy.action_space.shape is None:
        raise UnavailableError(f"{policy.name} has no one action of {policy.action_space} for each observation")
    count = policy.batch_size(batch)
    if policy.knows_probabilities:  # ours and SB3's take batches
        return np.reshape(policy.act(batch, True, masks)[0], (count, -1))
    return np.reshape([policy.act(one, True)[0] for one in policy.each(batch)], (count, -1))


def _keys(points: Array) -> list[bytes]:
    rounded = np.ascontiguousarray(points.round(4) + 0.0)
    return rounded.view(f"V{rounded.strides[0]}")[:, 0].tolist()


def _index(points: Array, numbers: Sequence[int]) -> dict[bytes, int]:
    return dict(zip(_keys(points), numbers, strict=True))


def _look_up(index: dict[bytes, int], points: Array) -> Array:
    return np.array([index.get(key, -1) for key in _keys(points)])


def _spread(rows: Array, where: Array) -> Array:
    """`rows` at the places that `where` marks, and NaN at the others."""
    spread = np.full((len(where), *rows.shape[1:]), np.nan)
    spread[where] = rows
    return spread
