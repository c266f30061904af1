"""A replay buffer in a file of its own, and moving saved steps into a buffer of another size."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rl_agents.checks import require_below
from rl_agents.loops.learner import Learner
from rl_agents.saving import archive, codec
from rl_agents.saving.growth import require_fixed_rows
from rl_agents.saving.state import Slot, replace, slots

REPLAY = "rule/replay_buffer/"


def _places(learner: Learner) -> dict[str, Slot]:
    return {key: place for key, place in slots(learner)[0].items() if key.startswith(REPLAY)}


def write_replay_buffer(target: Any, learner: Learner, spaces: tuple[Any, Any]) -> None:
    values = {key: place.read() for key, place in _places(learner).items()}
    manifest = codec.encode_all(dict(zip(archive.SPACES, spaces, strict=True)), values)
    archive.write(target, {"class": "replay buffer", **manifest}, values, ".pkl")


def read_replay_buffer(source: Any, learner: Learner, spaces: tuple[Any, Any], capacity: int) -> None:
    require_fixed_rows(learner, "stored steps")
    with archive.reading(source, ".pkl") as file:
        places, steps = _places(learner), resized(file.values_for("replay buffer", spaces), capacity)
        replace(places, {key: steps[key] for key in places})
    learner.rule.abandon_episode()


def resized(values: Mapping[str, Any], capacity: int) -> dict[str, Any]:
    """The replay buffer in `values`, oldest step first, with as many of the latest steps as fit."""
    own = {key: value for key, value in values.items() if key.startswith(REPLAY)}
    links, position = own[f"{REPLAY}following"], own[f"{REPLAY}position"]
    used = len(links)
    if own[f"{REPLAY}steps/used"] != used or any(np.ndim(value) and len(value) != used for value in own.values()):
        raise ValueError("the replay buffer's arrays differ in length")
    require_below(position, used + 1, "the position in the replay buffer")
    require_below(links, used + 1, "the replay buffer's links")
    order = np.roll(np.arange(used), -position)[-capacity:]
    links_now = np.zeros(used + 1, links.dtype)  # a link is a place plus one
    links_now[order + 1] = np.arange(1, len(order) + 1)
    return {key: value[order] for key, value in own.items() if np.ndim(value)} | {
        f"{REPLAY}following": links_now[links[order]],
        f"{REPLAY}position": len(order) % capacity,
        f"{REPLAY}steps/used": len(order),
    }
