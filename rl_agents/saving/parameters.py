"""An agent's weights and its optimisers' state, in the groups that SB3 has."""

import copy
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from rl_agents.approximators.mlp import MLP
from rl_agents.approximators.statistics import Inputs, Scale
from rl_agents.loops.learner import Learner
from rl_agents.saving import archive
from rl_agents.saving.growth import require_fixed_rows
from rl_agents.saving.state import Slot, replace, slots
from rl_agents.sb3.weights import in_our_terms


class Parameters:
    def __init__(self, learner: Learner) -> None:
        self.spaces = learner.states.observations.space, learner.states.actions.space
        self.learner = learner
        self.places: dict[str, Slot] = {}
        """By "group/name"."""
        self.paths: dict[str, str] = {}
        """Where a saved file has each."""
        is_network = isinstance(learner.estimate, MLP)  # whose outputs depend on the running statistics too
        for key, place in slots(learner)[0].items():
            root, *path = key.split("/")
            if place.name == "weights" or (root == "rule" and path[0] in learner.functions):
                shapes_outputs = place.name == "weights" or (is_network and isinstance(place.part, Inputs | Scale))
                name = f"{'policy' if shapes_outputs else 'policy.optimizer'}/{'.'.join(path)}"
                self.places[name], self.paths[name] = place, key

    def get(self) -> dict[str, dict[str, Any]]:
        groups: dict[str, dict[str, Any]] = {"policy": {}, "policy.optimizer": {}}
        for key, place in self.places.items():
            group, name = key.split("/")
            groups[group][name] = np.array(place.read())[()] if group == "policy" else copy.copy(place.read())
        return groups

    def set(self, given: Any, exact_match: bool, class_name: str) -> None:
        """Take what `get` gave, or a saved file. If any of it does not fit, nothing changes."""
        require_fixed_rows(self.learner, "parameters")
        if isinstance(given, str | os.PathLike) or hasattr(given, "read"):
            with archive.reading(given) as file:
                values = file.values_for(class_name, self.spaces)
                self._put({name: values[path] for name, path in self.paths.items() if path in values}, exact_match)
        elif isinstance(given, Mapping) and all(isinstance(group, Mapping) for group in given.values()):
            given = in_our_terms(
                self.learner, given, self.get()["policy.optimizer"] if "policy.optimizer" in given else {}
            )
            self._put(
                {f"{group}/{name}": value for group in given for name, value in given[group].items()}, exact_match
            )
        else:
            raise ValueError('parameters must have the form that get_parameters gives: {"policy": {name: array}, ...}')

    def _put(self, values: dict[str, Any], exact_match: bool) -> None:
        if unknown := values.keys() - self.places.keys():
            raise ValueError(f"this agent has no parameter {min(unknown)}; it has {', '.join(self.places)}")
        if exact_match and (missing := self.places.keys() - values.keys()):
            raise ValueError(f"parameter {min(missing)} is missing; pass exact_match=False to set only some")
        replace(self.places, values)
