"""An agent as plain data, which is what a file or a copy holds."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from rl_agents import checks
from rl_agents.history import History
from rl_agents.loops.episodes import ENV, GIVEN, Episodes
from rl_agents.loops.learner import Learner
from rl_agents.saving import archive, codec
from rl_agents.saving.migration import description_from_format_1, with_frequencies
from rl_agents.saving.replay import REPLAY, resized
from rl_agents.saving.state import fill, slots
from rl_agents.spaces.growing import SAVED, MetObservations
from rl_envs.global_random import GlobalRandom

HISTORY, GLOBAL_RANDOM = "history/", "global_random"
OPTIONAL = {"history": HISTORY, "replay_buffer": REPLAY}
DESCRIPTION = (
    *("policy", "observation_space", "action_space", "settings", "policy_defaults", "automatic", "attributes"),
    *("n_envs", "env_id", "env_settings", "env_seed", "following", "position"),
)
SHAPE_EPISODES = ("n_steps", "buffer_size", "trace", "lam", "measure_regret")  # a change at load ends the episode


def names(given: Iterable[str] | None) -> set[str]:
    return {given} if isinstance(given, str) else set(given or ())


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
        if isinstance(met := learner.states.observations, MetObservations):
            values |= met.export()
        if HISTORY not in left_out:
            values |= {HISTORY + name: column for name, column in episodes.history.export(recent).items()}
        if episodes.global_random is not None and not episodes.fused:
            values[GLOBAL_RANDOM] = episodes.global_random.as_array()
        facts = facts | {"observation_space": episodes.spaces[0], "action_space": episodes.spaces[1]}
        facts |= {"n_envs": len(learner.interactions), "env_seed": episodes.env_seed}
        facts |= {"following": source, "position": position}
        return cls({key: facts[key] for key in DESCRIPTION}, values)

    def leave_out(self, exclude: set[str], optional_settings: list[str]) -> None:
        """Drop the settings among `exclude`. Any other name in it is refused, if a file would hold it."""
        for name in sorted(exclude & {*self.description["settings"], *self.description}):
            if name not in optional_settings:
                raise ValueError(f"{name} cannot be left out: the agent could not be loaded as it is")
            del self.description["settings"][name]

    def keep(self, include: set[str], attributes: dict[str, Any]) -> None:
        """Add the user's `attributes`. Any other name in `include` is refused, unless a file holds it anyway."""
        for name in include - {
            *attributes,
            *self.description["settings"],
            *self.description,
            *OPTIONAL,
            "num_timesteps",
        }:
            raise ValueError(f"{name} cannot be saved: it is not an attribute that you have given this agent")
        for name, value in attributes.items():
            codec.require_savable(name, value)
        self.description["attributes"] = attributes

    def changed(self, settings: dict[str, Any], code: dict[str, Any], attributes: dict[str, Any]) -> Self:
        """With these settings and attributes in place of its own, and with the `code` that a file cannot hold."""
        description, values = self
        before, after = description["settings"], codec.completed(description["settings"] | settings, code)
        reshaped = [name for name in SHAPE_EPISODES if name in settings and after[name] != before.get(name)]
        if "buffer_size" in reshaped and f"{REPLAY}position" in values:
            values = values | resized(values, after["buffer_size"])
        changes = {
            "settings": after,
            "automatic": [name for name in description["automatic"] if name not in settings],
            "attributes": {name: attributes.get(name, value) for name, value in description["attributes"].items()},
            "following": None if reshaped else description["following"],
        }
        return type(self)(description | changes, values)

    def write(self, target: Any, class_name: str) -> None:
        values = dict(self.values)
        archive.write(target, {"class": class_name, **codec.encode_all(self.description, values)}, values)

    @classmethod
    def read(cls, file: archive.Archive, agent_class: type) -> Self:
        """The contents of an open file of any format, in the present one."""
        file.require_class(agent_class.__name__)
        values, manifest, lineage = file.values(), file.manifest, [base.__name__ for base in agent_class.__mro__]
        if manifest["format"] > 1:
            description = codec.decode_all(manifest, DESCRIPTION, values)
            return cls(description, with_frequencies(values) if "DynaQ" in lineage else values)
        description = codec.decode_all(manifest, [key for key in DESCRIPTION if key in manifest], values)
        return cls(description_from_format_1(description, lineage), values)

    def met_observations(self) -> MetObservations | None:
        """The observations that it has rows for, if its table grows."""
        grows = any(key.startswith(SAVED) for key in self.values)
        return MetObservations.restore(self.description["observation_space"], self.values) if grows else None

    def put_into(self, learner: Learner, episodes: Episodes) -> None:
        """Fill a new agent's learner and episodes, refusing whatever does not fit."""
        description, values = self
        if learner.states.observations.grows and f"{SAVED}ends" not in values:
            raise KeyError(f"{SAVED}ends")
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
