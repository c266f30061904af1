"""Action masks: checking them, and remembering them so that `predict` need not be told."""

from typing import Any

import numpy as np

from rl_agents import checks
from rl_agents.experience import Form
from rl_agents.spaces.actions import Actions
from rl_agents.spaces.observations import Observations
from rl_envs.compiled import Array, Derived, Part
from rl_envs.twins import twin_of


class Masks(Part, trusted=True):
    """The masks of one agent. For MultiDiscrete actions, those of the parts come end to end, as in sb3-contrib.

    Where observations have rows, each one's mask is remembered. Once two different masks have been seen at one
    observation, they do not follow from the observation, and none is trusted.
    """

    forbidden: Array  # [observations, actions], with no rows if nothing is remembered
    known: Array
    vary: bool = False
    starts: Derived[Array]  # of each part of an action

    def __init__(self, observations: Observations, actions: Actions, source: str) -> None:
        """`source` is "env" for the env's `action_masks()`, or "info"."""
        if actions.continuous:
            raise ValueError(f"action masks need discrete actions, not {actions.space}")
        self.observations, self.source, self.form = observations, source, Form(np.bool_, actions.n_outputs)
        self.width, self.starts = actions.n_outputs, np.cumsum(actions.counts) - actions.counts
        self.given_width = int(actions.counts.sum())
        self.combined = None if actions.combinations is None else self.starts + actions.combinations
        """For each combined action, where the env's mask has its parts."""
        self.remembers = 0 < observations.n_rows * self.width <= checks.MAX_WEIGHTS
        rows = observations.n_rows if self.remembers else 0
        self.forbidden, self.known = np.zeros((rows, self.width), bool), np.zeros(rows, bool)
        self.all_legal, self.tables = np.ones(self.width, bool), list[Any]()

    def checked(self, masks: Any, *lead: int) -> Array:
        """An env's `masks` as a rule sees them: booleans [*lead, actions]. One mask may stand for a whole batch."""
        width = self.given_width
        if isinstance(masks, tuple) and len(masks) == len(self.starts) > 1 and sum(map(np.size, masks)) == width:
            masks = np.concatenate(masks)  # the form that Gymnasium's `sample` takes
        masks = np.asarray(masks)
        if masks.shape not in ((width,), (*(lead or (1,)), width)):
            raise ValueError(f"an action mask must have shape {(*lead, width)}, not {masks.shape}")
        if masks.dtype != bool and not ((masks == (masks := masks.astype(bool))).all()):
            raise ValueError("an action mask must hold only True and False, or 1 and 0")
        if not np.logical_or.reduceat(masks, self.starts, axis=-1).all():
            raise ValueError("an action mask allows no action")
        masks = masks if self.combined is None else masks[..., self.combined].all(axis=-1)
        return np.broadcast_to(masks, (*lead, self.width)) if lead else masks.reshape(-1)

    def allow(self, masks: Any, actions: Any) -> Any:
        """Whether each of these checked masks allows the rule's action beside it."""
        parts = np.reshape(actions, (*masks.shape[:-1], -1))
        return np.take_along_axis(masks, parts if self.combined is not None else self.starts + parts, -1).all(axis=-1)

    def remember(self, observation: Any, mask: Array) -> Array:
        """Note and return a checked mask."""
        if self.remembers:
            row = self.observations.index(observation)
            if not self.known[row]:
                self.forbidden[row], self.known[row] = ~mask, True
            elif self.forbidden[row].tobytes() != (~mask).tobytes():
                self.forbidden[row], self.vary = ~mask, True
        return mask

    def remember_all(self, batch: Any, masks: Array) -> None:
        """`remember` for a batch."""
        if self.remembers:
            rows = self.observations.indices(batch, True)
            changed = (self.forbidden[rows] == masks)[self.known[rows]].any()
            self.forbidden[rows], self.known[rows] = ~masks, True
            self.vary |= changed or (self.forbidden[rows] == masks).any()

    def read_tables(self, envs: list[Any]) -> None:
        """Where these single envs all have tables, learn all their masks at once."""
        twins: list[Any] = [twin_of(env) for env in envs] if self.remembers else []
        if not twins or None in twins or ([twin.source for twin in twins] == self.tables and not self.vary):
            return
        seen = []
        for twin in {id(twin.source): twin for twin in twins}.values():
            if twin.leaves is not None or (masks := twin.masks(self.source)) is None:
                return
            states = np.arange(len(masks))
            seen.append(
                (self.observations.indices(states if twin.observe is None else twin.observe(states), True), masks)
            )
        for rows, masks in seen:
            self.forbidden[rows], self.known[rows] = ~masks, True
        self.vary = any((self.forbidden[rows] == masks).any() for rows, masks in seen)
        self.tables = [twin.source for twin in twins]

    def forget(self) -> None:
        self.forbidden[:], self.known[:], self.vary, self.tables = False, False, False, []

    def recall(self, observation: Any, n: int | None = None) -> Array:
        """The mask at one observation, or those of a batch of `n`. If one is not known, it is asked for."""
        if self.remembers and not self.vary:
            rows = self.observations.index(observation) if n is None else self.observations.indices(observation, True)
            if self.known[rows].all():
                return ~self.forbidden[rows]
        cause = "they depend on more than the observation" if self.vary else "has not seen this observation's"
        raise ValueError(
            f"this agent learned with action masks, and {cause}: "
            "pass action_masks=, or use sb3-contrib's evaluate_policy, which does"
        )

    def at_time_limit(self, observation: Any) -> Array:
        """The mask of an episode's last observation, in a vector env that reset before it could be read."""
        if not self.remembers or self.vary:
            raise ValueError(
                "this vector env resets before `action_masks()` can be read at a time limit, so the env must also "
                'give its mask as info["action_mask"]'
            )
        return ~self.forbidden[self.observations.index(observation)]  # if it is new, nothing has been learned there
