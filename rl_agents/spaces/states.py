"""From an env's observations and masks to the states that a rule is shown."""

from typing import Any

import numpy as np

from rl_agents.experience import Form, Forms, States
from rl_agents.spaces.actions import Actions
from rl_agents.spaces.masks import Masks
from rl_agents.spaces.policy_pair import PolicyPair
from rl_agents.spaces.readers import Reader


class StateReader:
    """Fills the parts of a `State`: `reader` gives the numbers for `x`, and `masks` or `policies` the rest.

    A prediction rule is not shown masks, since they are already part of its policies.
    """

    def __init__(self, reader: Reader, actions: Actions, masks: Masks | None, policies: PolicyPair | None) -> None:
        self.reader, self.observations, self.actions = reader, reader.observations, actions
        self.masks, self.policies = masks, policies
        self.mask_source: str | bool = False if masks is None else masks.source
        self.chosen = None if policies is None else policies.chosen
        self.only_x = masks is None and policies is None
        mask = Form() if masks is None or policies is not None else masks.form
        self.forms = Forms(reader.form, mask, actions.form, Form() if policies is None else policies.form)
        """The forms before features are made."""

    def put_rest(
        self, into: States, i: int, observation: Any, mask: Any, env_index: int | None, terminal: bool
    ) -> None:
        """Fill all but `x` in row i, from a mask that has been checked."""
        if self.policies is not None:
            into.policies.data[i] = self.policies.one(observation, mask, env_index, terminal)
        elif mask is not None:
            into.masks.data[i] = mask

    def arrive(self, into: States, i: int, observation: Any, mask: Any, terminal: bool, checked: bool) -> None:
        """`put_rest` for env i, which has come to `observation`. A `mask` of None could not be read."""
        if (masks := self.masks) is not None:
            if terminal or mask is masks.all_legal:
                mask = masks.all_legal
            elif mask is None:
                mask = masks.at_time_limit(observation)
            else:
                mask = masks.remember(observation, mask if checked else masks.checked(mask))
        self.put_rest(into, i, observation, mask, i, terminal)

    def read_terminal(self, observation: Any) -> Any:
        """`x` for a terminal observation. Its value is never used, so it may lie outside the space."""
        try:
            x = self.reader.one(observation)
            return x if type(x) is int or np.isfinite(x).all() else 0
        except (LookupError, TypeError, ValueError):
            return 0

    def mask_for(self, observation: Any, given: Any, *n: int) -> Any:
        """The checked mask of one observation, or the masks of a batch of `n`: those given, or those remembered."""
        if self.masks is None:
            if given is not None and not np.all(given):
                raise ValueError(
                    'this agent was made without masks: pass action_masks="env" or "info" to its constructor'
                )
            return None
        return self.masks.recall(observation, *n) if given is None else self.masks.checked(given, *n)
