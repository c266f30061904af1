"""An agent as plain data, which is what a file or a copy holds."""

from collections.abc import Collection
from typing import Any, NamedTuple, Self

import numpy as np

from rl_agents import checks
from rl_agents.history import History
from rl_agents.loops.episodes import ENV, GIVEN, Episodes
from rl_agents.loops.learner import Learner
from rl_agents.saving import archive, codec
from rl_agents.saving.migration import description_from_format_1
from rl_agents.saving.replay import REPLAY
from rl_agents.saving.state import fill, slots
from rl_envs.global_random import GlobalRandom

HISTORY, GLOBAL_RANDOM = "history/", "global_random"
OPTIONAL = {"history": HISTORY, "replay_buffer": REPLAY}
DESCRIPTION = (
    *("policy", "observation_space", "action_space", "settings", "policy_defaults", "automatic", "attributes"),
    *("n_envs", "env_id", "env_settings", "env_seed", "following", "position"),
)


class SavedAgent(NamedTuple):
    """`description` has the keys of DESCRIPTION, and `values` every number and array by its path."""

    description: dict[str, Any]
    values: dict[str, Any]

    @classmethod
    def of(
        cls, facts: dict[str, Any], learner: Learner, episodes: Episodes, without: Collection[str], recent: int | None
    ) -> Self:
        """Leave out the OPTIONAL parts named in `without`, and average all but the `recent` episodes of the history."""
        learned, underway = slots(learner)
        left_out = tuple(OPTIONAL[name] for name in without)
        kept = {key: place for key, place in learned.items() if not key.startswith(left_out)}
        source, position = episodes.resume_point() if len(kept) == len(learned) else (None, None)
        values = {key: place.read() for key, place in (kept | underway if source else kept).items()}
        values["clock/steps"] += episodes.unlearned
        if HISTORY not in left_out:
            values |= {HISTORY + name: column for name, column in episodes.history.export(recent).items()}
        if episodes.global_random is not None and not episodes.fused:
            values[GLOBAL_RANDOM] = episodes.global_random.as_array()
        facts = facts | {"observation_space": episodes.spaces[0], "action_space": episodes.spaces[1]}
        facts |= {"n_envs": len(learner.interactions), "env_seed": episodes.env_seed}
        facts |= {"following": source, "position": position}
        return cls({key: facts[key] for key in DESCRIPTION}, values)

    def write(self, target: Any, class_name: str) -> None:
        values = dict(self.values)
        archive.write(target, {"class": class_name, **codec.encode_all(self.description, values)}, values)

    @classmethod
    def read(cls, file: archive.Archive, agent_class: type) -> Self:
        """The contents of an open file of any format, in the present one."""
        file.require_class(agent_class.__name__)
        values, manifest = file.values(), file.manifest
        if manifest["format"] > 1:
            return cls(codec.decode_all(manifest, DESCRIPTION, values), values)
        description = codec.decode_all(manifest, [key for key in DESCRIPTION if key in manifest], values)
        return cls(description_from_format_1(description, [base.__name__ for base in agent_class.__mro__]), values)

    def put_into(self, learner: Learner, episodes: Episodes) -> None:
        """Fill a new agent's learner and episodes, refusing whatever does not fit."""
        description, values = self
        seed, source = description["env_seed"], checks.one_of("following", description["following"], (None, ENV, GIVEN))
        episodes.env_seed = None if seed is None else checks.whole("env_seed", seed)
        episodes.source, episodes.position = source, description["position"]
        learned, underway = slots(learner)
        places = learned | underway if source else learned
        if not any(key.startswith(REPLAY) for key in values):
            places = {key: place for key, place in places.items() if not key.startswith(REPLAY)}
        if (masks := learner.states.masks) is not None and not masks.remembers:
            places = {key: place for key, place in places.items() if not key.startswith("masks/")}
        fill(places, {key: values[key] for key in places})
        learned, underway = slots(learner)  # now that the counts are in, each buffer knows how many rows it needs
        for key, place in (learned | underway).items():
            if key in places and np.shape(values[key]) != np.shape(place.read()):
                raise ValueError(f"{key} must have shape {place.read().shape}, not {values[key].shape}")
        columns = {key.removeprefix(HISTORY): column for key, column in values.items() if key.startswith(HISTORY)}
        episodes.history = History.restore(columns, learner.measures_errors)
        if GLOBAL_RANDOM in values:
            episodes.global_random = GlobalRandom.from_array(np.asarray(values[GLOBAL_RANDOM]))
